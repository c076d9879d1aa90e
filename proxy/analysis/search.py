"""Search in what was said. Bodies are compressed, so this reads sessions one by one, for a bounded time."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from proxy.analysis.session.cache import message_text
from proxy.analysis.session.report import said_by
from proxy.analysis.timeline import Timeline, read_timeline
from proxy.analysis.timeline.contents import Preamble
from proxy.records import Session
from proxy.store.archive import Archive
from proxy.store.selection import Selection

_PATIENCE_S = 2.0
_HITS_PER_SESSION = 3
_AROUND = 70


@dataclass
class Hit:
    call: int
    where: str
    before: str
    match: str
    after: str


@dataclass
class Found:
    session: Session
    hits: list[Hit]  # empty if only the session's name matched


def search(archive: Archive, among: Selection, words: str, limit: int, offset: int) -> tuple[list[Found], int | None]:
    """The sessions that hold the words, whatever their case, and the offset to go on from if any are left."""
    sessions = among.sessions(archive, offset=offset)
    pattern = re.compile(re.escape(words), re.IGNORECASE)
    deadline = time.monotonic() + _PATIENCE_S
    found = []
    for count, session in enumerate(sessions, 1):
        hits = _hits(read_timeline(archive, session), pattern)
        if hits or pattern.search(session.name):
            found.append(Found(session, hits))
        if count < len(sessions) and (len(found) == limit or time.monotonic() > deadline):
            return found, offset + count
    return found, None


def _hits(timeline: Timeline, pattern: re.Pattern[str]) -> list[Hit]:
    hits: list[Hit] = []
    seen: set[str] = set()  # side calls repeat what the user said
    for number, where, text in _texts(timeline):
        if (match := pattern.search(text)) and text not in seen:
            seen.add(text)
            start, end = match.span()
            hits.append(Hit(number, where, text[max(start - _AROUND, 0) : start], match[0], text[end : end + _AROUND]))
            if len(hits) == _HITS_PER_SESSION:
                break
    return hits


def _texts(timeline: Timeline) -> Iterator[tuple[int, str, str]]:
    """Each text, with the call at which the session's page shows it."""
    preambles: dict[Preamble, int] = {}
    for step in timeline.steps:
        preambles.setdefault(step.preamble, step.number)
        for said in said_by(step):
            yield step.number, "context" if said.by == "injected" else said.by, said.text
        yield step.number, "reply", message_text(step.reply)
        yield from ((step.number, use.call.name, use.result.text) for use in step.uses if use.result)
        if step.detail.failure:
            yield step.number, "error", step.detail.failure.message
    for preamble, number in preambles.items():
        yield from ((number, "system prompt", text) for text in preamble.system)
        yield from ((number, "tool schema", f"{tool.name}: {tool.description}") for tool in preamble.tools)
