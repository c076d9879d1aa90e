"""Search in what was said. Bodies are compressed, so this reads sessions one by one, for a bounded time."""

import math
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise, starmap
from string import whitespace

from proxy.base.records import Session
from proxy.reports.analysis.session.actions import argument_texts
from proxy.reports.analysis.session.added_text import added_by
from proxy.reports.analysis.text_diff import json_lines
from proxy.reports.analysis.timeline import Step, Timeline, read_timeline
from proxy.reports.analysis.timeline.contents import Preamble
from proxy.store.archive import Archive
from proxy.store.selection import Selection
from shims.model import Reasoning

_PATIENCE_S = 2.0
_HITS_PER_SESSION = 3
_AROUND = 70
_TERM = re.compile(r'["“]([^"“”]+)["”]|(\S+)')
# A page shows a reply without its Markdown, so a phrase that was copied from there lacks these.
_INLINE_MARKS = "*`~"
_BLOCK_MARKS = "-#>|"
_ITEM_NUMBER = r"(?:(?<=\s)\d{1,3}[.)]\s++)?"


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


@dataclass
class _Text:
    """A text as the session's page shows it."""

    call: int
    where: str
    text: str
    is_standing: bool = False  # the agent sends it whatever the task


def terms(query: str) -> list[str]:
    """Each word, and each phrase between quotes. A phrase with quotes of its own falls apart into words."""
    found = (" ".join((phrase or word.strip('"“”') or word).split()) for phrase, word in _TERM.findall(query))
    return list(dict.fromkeys(filter(None, found)))


def search(
    archive: Archive,
    among: Selection,
    query: str,
    limit: int | None,
    offset: int,
    patience_s: float | None = _PATIENCE_S,
) -> Results:
    """The sessions that hold every term, whatever its case."""
    sessions = among.sessions(archive, offset=offset)
    patterns = [_pattern(term) for term in terms(query)]
    deadline = math.inf if patience_s is None else time.monotonic() + patience_s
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


def _pattern(term: str) -> re.Pattern[str]:
    """Marks may stand between any two characters. Each stretch of them is taken whole, so no search backtracks."""
    parts = [re.escape(term[0])]
    for before, char in pairwise(term):
        if before == " ":
            parts.append(rf"{_any_but(char, _INLINE_MARKS + _BLOCK_MARKS + whitespace)}{_ITEM_NUMBER}")
        parts.append(_any_but(char, _INLINE_MARKS))
        parts.append(r"\s" if char == " " else re.escape(char))
    return re.compile("".join(parts), re.IGNORECASE)


def _any_but(char: str, marks: str) -> str:
    return f"[{re.escape(marks.replace(char, ''))}]{{0,200}}+"


def _search_session(timeline: Timeline, patterns: list[re.Pattern[str]]) -> Found | None:
    in_name = {pattern for pattern in patterns if pattern.search(timeline.session.name)}
    matched = [(text, matches) for text in _distinct_texts(timeline) if (matches := _matches(text.text, patterns))]
    if in_name.union(match.re for _, matches in matched for match in matches) != set(patterns):
        return None
    # A long prompt holds most common words somewhere, so alone it counts only where they share a line.
    if not (in_name or any(not text.is_standing or _share_line(text.text, patterns) for text, _ in matched)):
        return None
    matched.sort(key=lambda entry: (entry[0].is_standing, -len(entry[1])))
    return Found(timeline.session, [_hit(text, matches) for text, matches in matched[:_HITS_PER_SESSION]])


def _matches(text: str, patterns: list[re.Pattern[str]]) -> list[re.Match[str]]:
    return [match for pattern in patterns if (match := pattern.search(text))]


def _share_line(text: str, patterns: list[re.Pattern[str]]) -> bool:
    return len(patterns) == 1 or any(all(pattern.search(line) for pattern in patterns) for line in text.split("\n"))


def _hit(text: _Text, matches: list[re.Match[str]]) -> Hit:
    longest = max(matches, key=lambda match: len(match[0]))
    start, end = longest.span()
    before, after = text.text[:start], text.text[end:]
    if len(before) > _AROUND:
        before = "…" + before[-_AROUND:]
    if len(after) > _AROUND:
        after = after[:_AROUND] + "…"
    return Hit(text.call, text.where, before, longest[0], after)


def _distinct_texts(timeline: Timeline) -> Iterable[_Text]:
    """Each only where it first comes, since side calls repeat what the user said."""
    first_senders: dict[Preamble, int] = {}
    for step in timeline.steps:
        first_senders.setdefault(step.preamble, step.number)
    texts: dict[str, _Text] = {}
    for text in chain(*map(_texts_of_call, timeline.steps), *starmap(_texts_of_prompt, first_senders.items())):
        texts.setdefault(text.text, text)
    return texts.values()


def _texts_of_call(step: Step) -> Iterator[_Text]:
    at_call = partial(_Text, step.number)
    for added in added_by(step):
        where = "context" if added.by == "injected" else added.by
        yield at_call(where, added.text, is_standing=added.by in ("injected", "system"))
    yield from (at_call("reasoning", part.text) for part in step.reply.parts if isinstance(part, Reasoning))
    yield at_call("reply", step.reply.text)
    for use in step.uses:
        yield at_call("tool call", _call_text(use.call.name, use.call.arguments))
        if use.result:
            yield at_call(use.call.name, use.result.text)
    for call in step.built_in_calls:
        yield at_call("tool call", _call_text(call.name, call.arguments))
        yield at_call(call.name, call.result or "")
    if step.detail.failure:
        yield at_call("error", step.detail.failure.message)


def _call_text(tool: str, arguments: str) -> str:
    return "\n".join([tool, *(f"{name}: {value}" for name, value in argument_texts(arguments))])


def _texts_of_prompt(preamble: Preamble, call: int) -> Iterator[_Text]:
    yield from (_Text(call, "system prompt", text, is_standing=True) for text in preamble.system)
    for tool in preamble.tools:
        text = f"{tool.name}: {tool.description}\n{json_lines(tool.schema)}"
        yield _Text(call, "tool schema", text, is_standing=True)
