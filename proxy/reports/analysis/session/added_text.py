"""What each request added to its conversation, and who wrote it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

from proxy.reports.analysis.timeline import Step
from proxy.reports.analysis.timeline.contents import Turn
from shims.model import Media, Part

# `assistant` and `result` are history from before the recording; `command` is a slash command with its output.
Author = Literal["user", "injected", "command", "summary", "system", "assistant", "result"]

_MIN_SUMMARY = 40  # characters; a shorter reply could be in the user's words by chance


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
    """Without the reply and the results that are shown with the call before it."""
    if not step.thread:  # a side call repeats the conversation, and its own question comes last
        return [added for turn in step.turns[-1:] for added in added_in(turn)]
    fresh, shown = step.fresh, set()
    if asker := step.answered_before:
        fresh = [turn for turn in fresh if turn.message.role != "assistant"]
        shown = {id(use.result) for use in asker.uses}
    found = [added for turn in fresh for added in added_in(turn, shown)]
    for added in found:
        if added.by == "user" and _repeats_compaction(added.text, step):
            added.by = "summary"
    return found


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


def _repeats_compaction(text: str, step: Step) -> bool:
    """Recognises a summary by its text, for agents whose way of marking one is not known."""
    if not step.compaction:
        return False
    summary = step.compaction.reply.text.strip()
    return text == summary or (len(summary) >= _MIN_SUMMARY and summary in text)
