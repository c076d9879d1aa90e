"""Search in what was said. Bodies are compressed, so this reads sessions one by one, for a bounded time."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from proxy.analysis.session.actions import argument_texts
from proxy.analysis.session.said import said_by
from proxy.analysis.timeline import Step, Timeline, read_timeline
from proxy.analysis.timeline.contents import Preamble
from proxy.records import Session
from proxy.store.archive import Archive
from proxy.store.selection import Selection
from shims.jsonio import dumps_text
from shims.model import Reasoning

_PATIENCE_S = 2.0
_HITS_PER_SESSION = 3
_AROUND = 70
_TERM = re.compile(r'["“]([^"“”]+)["”]|(\S+)')
_BETWEEN_WORDS = r"[*`]{0,3}\s+[*`]{0,3}"  # a page shows a reply without its marks of bold and code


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


@dataclass
class Results:
    found: list[Found] = field(default_factory=list)
    next_offset: int | None = None  # to go on from, if any sessions are left
    damaged: list[str] = field(default_factory=list)  # sessions that could be searched only in part


def terms(query: str) -> list[str]:
    """Each word, and each phrase between quotes."""
    found = (" ".join((phrase or word).split()) for phrase, word in _TERM.findall(query))
    return list(dict.fromkeys(filter(None, found)))


def search(archive: Archive, among: Selection, query: str, limit: int, offset: int) -> Results:
    """The sessions that hold every term, whatever its case."""
    sessions = among.sessions(archive, offset=offset)
    patterns = [re.compile(_BETWEEN_WORDS.join(map(re.escape, term.split())), re.IGNORECASE) for term in terms(query)]
    deadline = time.monotonic() + _PATIENCE_S
    results = Results()
    for count, session in enumerate(sessions, 1):
        timeline = read_timeline(archive, session)
        if found := _search_session(timeline, patterns):
            results.found.append(found)
        if any(step.is_damaged for step in timeline.steps):
            results.damaged.append(session.name)
        has_enough = len(results.found) == limit or time.monotonic() > deadline
        if has_enough and count < len(sessions):
            results.next_offset = offset + count
            break
    return results


def _search_session(timeline: Timeline, patterns: list[re.Pattern[str]]) -> Found | None:
    """The hits are in the texts that hold the most terms."""
    missing = {pattern for pattern in patterns if not pattern.search(timeline.session.name)}
    ranked: list[tuple[int, Hit]] = []
    seen: set[str] = set()  # side calls repeat what the user said
    for number, where, text in _texts(timeline):
        if text in seen:
            continue
        seen.add(text)
        if matches := [match for pattern in patterns if (match := pattern.search(text))]:
            missing -= {match.re for match in matches}
            ranked.append((len(matches), _hit(number, where, max(matches, key=lambda match: len(match[0])))))
    if missing:
        return None
    ranked.sort(key=lambda entry: -entry[0])
    return Found(timeline.session, [hit for _, hit in ranked[:_HITS_PER_SESSION]])


def _hit(number: int, where: str, match: re.Match[str]) -> Hit:
    start, end = match.span()
    return Hit(
        number, where, match.string[max(start - _AROUND, 0) : start], match[0], match.string[end : end + _AROUND]
    )


def _texts(timeline: Timeline) -> Iterator[tuple[int, str, str]]:
    """Each text as the session's page shows it, with the call at which it does."""
    preambles: dict[Preamble, int] = {}
    for step in timeline.steps:
        preambles.setdefault(step.preamble, step.number)
        yield from ((step.number, where, text) for where, text in _conversation_texts(step))
    for preamble, number in preambles.items():
        yield from ((number, "system prompt", text) for text in preamble.system)
        for tool in preamble.tools:
            yield number, "tool schema", f"{tool.name}: {tool.description}"
            yield number, "tool schema", dumps_text(tool.schema)


def _conversation_texts(step: Step) -> Iterator[tuple[str, str]]:
    for said in said_by(step):
        yield "context" if said.by == "injected" else said.by, said.text
    yield from (("reasoning", part.text) for part in step.reply.parts if isinstance(part, Reasoning))
    yield "reply", step.reply.text
    for use in step.uses:
        arguments = [f"{name}: {value}" for name, value in argument_texts(use.call.arguments)]
        yield "tool call", "\n".join([use.call.name, *arguments])
        if use.result:
            yield use.call.name, use.result.text
    if step.detail.failure:
        yield "error", step.detail.failure.message
