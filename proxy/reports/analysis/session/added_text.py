"""What each request added to its conversation, and who wrote it."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

from proxy.reports.analysis.timeline import Step
from proxy.reports.analysis.timeline.contents import Turn
from proxy.reports.analysis.timeline.news import news_of, repeats_compaction, without
from shims.model import Media, Part

# `assistant` and `result` are history from before the recording; `command` is a slash command with its output.
Author = Literal["user", "injected", "command", "summary", "system", "assistant", "result"]


@dataclass
class Attachment:
    mime: str
    name: str
    url: str  # never fetched
    data: str  # base64


@dataclass
class AddedText:
    """One thing that a request added to the conversation."""

    by: Author
    text: str
    media: list[Attachment] = field(default_factory=list)


def attachments(parts: Collection[Part]) -> list[Attachment]:
    media = [part for part in parts if isinstance(part, Media)]
    return [Attachment(part.mime, part.name or part.file_id, part.url, part.data) for part in media]


def added_by(step: Step) -> list[AddedText]:
    """The text that a call added, apart from the reply and the results that are shown with the call before it."""
    if not step.thread:  # a side call repeats the conversation, and its own question comes last
        return [added for turn in step.turns[-1:] for added in added_in(turn)]
    found = [added for _, pieces in added_turns(step) for added in pieces]
    for added in found:
        if added.by == "user" and repeats_compaction(added.text, step):
            added.by = "summary"
    return found


def added_turns(step: Step) -> Iterator[tuple[Turn, list[AddedText]]]:
    """Each message that holds something new, with the pieces of it that are new."""
    shown = {id(use.result) for asker in step.askers for use in asker.uses}
    for come, gone in news_of(step):
        turns = _without_echoes(come, shown) if step.previous else come
        old = [added for turn in gone for added in added_in(turn)]
        left = Counter(map(_content, old))
        for turn in turns:
            if new := without(added_in(turn, shown), left, key=_content):
                yield turn, [_without_old_start(added, old) for added in new]


def _without_old_start(added: AddedText, old: list[AddedText]) -> AddedText:
    """Some dialects join the user's next words to a message that got no answer."""
    for earlier in old:
        if added.by == earlier.by == "user" and added.text.startswith(start := f"{earlier.text}\n\n"):
            return AddedText("user", added.text.removeprefix(start), added.media[len(earlier.media) :])
    return added


def _without_echoes(turns: list[Turn], shown: Collection[int]) -> list[Turn]:
    """A reply stays if it asked for a result that no recorded reply did, so that no result lacks its command."""
    loose = {result.call_id for turn in turns for result in turn.message.results if id(result) not in shown}
    return [
        turn
        for turn in turns
        if turn.message.role != "assistant" or any(call.id in loose for call in turn.message.calls)
    ]


def _content(added: AddedText) -> tuple[str, ...]:
    return added.by, added.text, *(each.data or each.url for each in added.media)


def added_in(turn: Turn, shown: Collection[int] = ()) -> Iterator[AddedText]:
    """`shown` holds the identities of results to leave out."""
    message, text = turn.message, turn.text
    for result in message.results:
        if id(result) not in shown:
            yield AddedText("result", result.text, attachments(result.content))
    yield from (AddedText("injected", block) for block in text.injected)
    yield from (AddedText("summary", summary) for summary in text.summaries)
    if text.commands:
        yield AddedText("command", "\n".join(text.commands))
    calls = [f"{call.name} {call.arguments}" for call in message.calls]
    own = "\n".join(filter(None, [text.own, *calls]))
    media = attachments(message.parts)
    if own or media:
        yield AddedText(message.role, own, media)
