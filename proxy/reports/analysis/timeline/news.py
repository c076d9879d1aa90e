"""What is new in a request.

That is a matter of position, since a user may well say "yes" twice. A request that extends the one before it adds what
follows that. One whose history was edited is cut in two, where the model last spoke:

    earlier: the old history, compacted or rewritten  |  latest: what has happened since the model's reply

All of the latest part is new, unless a call that got no answer has sent it already. In the earlier part, only what the
previous request lacked is new, such as a summary.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from proxy.reports.analysis.timeline.contents import Turn
from proxy.reports.analysis.timeline.steps import Step, shared_length
from shims.model import Message

_MIN_SUMMARY = 40  # characters; a shorter reply could be in the user's words by chance

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


class Stretch(NamedTuple):
    """New messages, and the old ones that they may be edited copies of."""

    come: list[Turn]
    gone: list[Turn]


def news_of(step: Step) -> list[Stretch]:
    previous, turns = step.previous, step.turns
    if not previous:
        return [Stretch(turns, [])]
    if _extends(step, previous):
        return [Stretch(turns[step.shared :], [])]
    compacted = _only_compacted(step, previous)
    sent = previous.turns + compacted
    cut = _start_of_latest(step, previous)
    waiting = _since_last_reply(sent) if compacted or not previous.answered else []
    kept = min(step.shared, cut)
    return [Stretch(compacted, []), _difference(turns[kept:cut], sent[kept:]), _difference(turns[cut:], waiting)]


def start_of_echo(step: Step) -> int | None:
    """Where an edited history repeats the previous call's reply. No message from there on was in that call."""
    previous = step.previous
    if not (previous and previous.answered) or _extends(step, previous):
        return None
    after_echo = _after_echo(step, previous)
    return after_echo - 1 if after_echo else None


def without(items: Iterable[_Item], left: Counter[_Key], key: Callable[[_Item], _Key]) -> list[_Item]:
    """Each count in `left` cancels the first item with that key, and is used up by it."""
    kept = []
    for item in items:
        if left[key(item)]:
            left[key(item)] -= 1
        else:
            kept.append(item)
    return kept


def repeats_compaction(text: str, step: Step) -> bool:
    """Recognises a summary by its text, for agents whose way of marking one is not known."""
    if not (step.compaction and text):
        return False
    summary = step.compaction.reply.text.strip()
    return text == summary or (len(summary) >= _MIN_SUMMARY and summary in text)


def _extends(step: Step, previous: Step) -> bool:
    """A window of equal messages can slide onto itself, so after an answer only a reply shows that the history grew."""
    has_reply = any(turn.message.role == "assistant" for turn in step.transcript.turns[step.shared : step.length])
    return step.shared == previous.length and (has_reply or not previous.answered)


def _difference(new: list[Turn], old: list[Turn]) -> Stretch:
    return Stretch(without(new, Counter(map(id, old)), id), without(old, Counter(map(id, new)), id))


def _only_compacted(step: Step, previous: Step) -> list[Turn]:
    """What came after the previous call, and was summed up before any turn could send it."""
    compaction = step.compaction
    if not compaction or shared_length(previous, compaction) < previous.length:
        return []
    return compaction.turns[previous.length : -1]  # the last one asks for the summary


def _since_last_reply(turns: list[Turn]) -> list[Turn]:
    return turns[_after_last(turns, lambda turn: turn.message.role == "assistant") :]


def _start_of_latest(step: Step, previous: Step) -> int:
    turns, asker = step.turns, step.answered_before
    if asker and (after_echo := _after_echo(step, asker)):
        return after_echo
    # An agent may ask again as it did before, or restate its task once it has compacted a request that was refused.
    is_repeated = step.shared == step.length == previous.length
    if is_repeated or (step.compaction and previous.call.outcome == "error"):
        return step.length
    if after_summary := _after_last(turns, lambda turn: _is_summary(turn, step)):
        text = turns[after_summary - 1].text
        shares_a_message = bool(text.summaries and text.own)  # with the user's next words
        return after_summary - 1 if shares_a_message else after_summary
    return max(_after_last(turns, _is_input) - 1, 0)


def _after_last(turns: list[Turn], is_sought: Callable[[Turn], bool]) -> int:
    """Zero if there is none."""
    return next((at + 1 for at in reversed(range(len(turns))) if is_sought(turns[at])), 0)


def _after_echo(step: Step, asker: Step) -> int:
    return _after_last(step.turns, lambda turn: _echoes(turn.message, asker.reply))


def _echoes(message: Message, reply: Message) -> bool:
    if message.role != "assistant":
        return False
    if reply.calls:  # a client may give them ids of its own, and write their arguments anew
        return [call.name for call in message.calls] == [call.name for call in reply.calls]
    return not message.calls and message.text.strip() == reply.text.strip()


def _is_summary(turn: Turn, step: Step) -> bool:
    return bool(turn.text.summaries) or repeats_compaction(turn.text.own, step)


def _is_input(turn: Turn) -> bool:
    """Whether it is more than context that the agent added."""
    return turn.message.role == "user" and bool(turn.text.own or turn.text.commands or turn.message.results)
