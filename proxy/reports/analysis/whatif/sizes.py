"""The tokens that each call of a session would have had with a variant's edits.

A request is cut into pieces in the order in which providers cache them: its tools, its system text with the opening
messages, and then each reply with what follows it. Each piece is estimated as it was sent and as it would have been.

An estimate is turned into the upstream's tokens by a scale, which differs between prose, code and logs. So a piece
keeps the scale that it had when it was first sent: what the upstream's count grew by, for what the estimate grew by.

The cache is taken to reach as far into the pieces as it did in the recording. That keeps the real hits and misses.
A side call is not edited, but one that repeats the conversation, as a compaction does, finds it in the cache only as
far as the first edit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

from msgspec.structs import replace

from proxy.agents.editing import EDITED_PURPOSES, with_edits
from proxy.base.records import Call, Purpose
from proxy.reports.analysis.text_diff import message_text
from proxy.reports.analysis.timeline import Step, shared_length
from proxy.reports.analysis.timeline.contents import Preamble, Turn
from shims.model import Request
from shims.request.edits.edits import Edits
from shims.tokens import request_tokens, text_tokens, tool_text

_FURTHEST_SCALE = 4  # times the call's own. Beyond that, the count grew by something that the request does not show.
_MOST_REASONING = 0.1  # of the growth. A provider may or may not count earlier reasoning as input.

_Turns = tuple[Turn, ...]


@dataclass(frozen=True, slots=True)
class _Content:
    """One piece of a request: the tools of a preamble, its system text with some turns, or only turns."""

    tools: Preamble | None = None
    system: Preamble | None = None
    turns: _Turns = ()
    is_translated: bool = False  # then deferred tools are offered too; else only once they have been searched for

    def as_request(self) -> Request:
        """A piece with no system text is marked as going on from one, so that no prompt is added to it."""
        tools = self.tools.tools if self.tools else []
        return Request(
            "",
            system=self.system.system if self.system else [],
            messages=[turn.message for turn in self.turns],
            tools=[tool for tool in tools if self.is_translated or not tool.deferred],
            continues="" if self.system else "earlier",
        )


@dataclass(frozen=True, slots=True)
class _Piece:
    tokens: float  # as it was sent
    change: float


class Resizer:
    """Works out the counts that calls would have had under some edits. Give it one session's steps, in order."""

    def __init__(self, edits: Edits) -> None:
        self.matched: set[str] = set()  # the labels of the edits that changed something
        self._edits = edits
        self._sent: dict[_Content, int] = {}
        self._edited: dict[_Content, Request] = {}
        self._edited_tokens: dict[_Content, int] = {}
        self._latest: dict[tuple[str | None, Purpose], tuple[Step, Step | None]] = {}  # by model, as `resized` got them
        self._scales: dict[tuple[str | None, _Content], float] = {}  # by the model too, which has its own tokenizer

    def resized(self, step: Step, call: Call, unedited: Step | None = None) -> Call:
        """`call` is the step's, with a count. `unedited` is the step as the agent wrote it, if that differs."""
        if not step.length:
            return call
        if not call.input_tokens:
            if call.purpose in EDITED_PURPOSES:  # a failed call saves nothing, but shows which edits match
                for content in _as_written(step, unedited):
                    self._with_edits(content, call.agent)
            return call
        if call.purpose in EDITED_PURPOSES:
            changed = self._edited_call(step, call, unedited)
        else:
            changed = self._side_call(step, call)
        self._latest[call.model, call.purpose] = step, unedited
        return changed

    def _edited_call(self, step: Step, call: Call, unedited: Step | None) -> Call:
        assert call.input_tokens
        pieces = self._pieces(step, call.input_tokens, unedited)
        cached = min(call.cached_tokens or 0, call.input_tokens)
        written = min(call.cache_write_tokens or 0, call.input_tokens - cached)
        total = max(round(call.input_tokens + sum(piece.change for piece in pieces)), 1)
        new_cached = _moved(cached, call.input_tokens, pieces)
        new_written = _moved(cached + written, call.input_tokens, pieces) - new_cached
        return replace(_with_cache(call, new_cached, new_written), input_tokens=total)

    def _side_call(self, step: Step, call: Call) -> Call:
        """Resize a side call. Its input stays the same, and only the cached part changes."""
        earlier = [pair for (model, _), pair in self._latest.items() if model == call.model]
        if call.cached_tokens is None or not any(each.call.cached_tokens for each, _ in [(step, None), *earlier]):
            return call
        before = max((self._in_common(step, _as_requests(other)) for other, _ in earlier), default=0)
        reach = max((self._in_common(step, self._as_edited(*pair)) for pair in earlier), default=0)
        if reach == before:
            return call
        cached = min(call.cached_tokens, reach) if reach < before else max(call.cached_tokens, reach)
        written = (call.cache_write_tokens or 0) + call.cached_tokens - cached
        return _with_cache(call, cached, max(written, 0))

    def _as_edited(self, step: Step, unedited: Step | None) -> list[Request]:
        if step.call.purpose not in EDITED_PURPOSES:
            return _as_requests(step)
        return [self._edited[content] for content in _as_written(step, unedited)]

    def _in_common(self, step: Step, pieces: list[Request]) -> int:
        """The tokens at the start of a step's request with which these pieces begin too."""
        tokens = 0.0
        for content, other in zip(_contents(step, step.turns), pieces, strict=False):
            scale = self._scales.get((step.call.model, content), step.scale)
            ours, theirs = _text(content.as_request()), _text(other)
            if ours != theirs:
                tokens += scale * text_tokens(commonprefix([ours, theirs]))  # noqa: RUF071
                break
            tokens += scale * self._as_sent(content)
        return min(round(tokens), step.call.input_tokens or 0)

    def _pieces(self, step: Step, counted: int, unedited: Step | None) -> list[_Piece]:
        sent = _contents(step, step.turns)
        written = _as_written(step, unedited)
        trimmed = {id(result): saved for result, saved in step.trimmed}
        savings = [_saved_by_trimming(content, trimmed) for content in sent]
        sizes = [max(self._as_sent(content) - saved, 0) for content, saved in zip(sent, savings, strict=True)]
        new_scale = self._scale_of_growth(step, counted, sum(sizes))
        pieces = []
        for content, own, size, saved in zip(sent, written, sizes, savings, strict=False):
            scale = self._scales.setdefault((step.call.model, content), new_scale)
            if step.has_other_text:  # its count is itself an estimate, made with this one scale
                scale = step.scale
            change = self._with_edits(own, step.call.agent) - size
            pieces.append(_Piece(size * scale, 0 if saved else change * scale))
        return pieces

    def _scale_of_growth(self, step: Step, counted: int, estimate: int) -> float:
        """The upstream's tokens for each estimated one in what is new in this call, or else in the whole call."""
        whole = counted / max(estimate, 1)
        before = step.answered_before
        if not (before and before.call.input_tokens and _only_grew(before, step)):
            return whole
        growth = counted - before.call.input_tokens
        added = estimate - sum(map(self._as_sent, _contents(before, before.turns)))
        if added <= 0 or (before.call.reasoning_tokens or 0) > _MOST_REASONING * growth:
            return whole
        scale = growth / added
        return scale if whole / _FURTHEST_SCALE < scale < whole * _FURTHEST_SCALE else whole

    def _as_sent(self, content: _Content) -> int:
        if content not in self._sent:
            self._sent[content] = request_tokens(content.as_request())
        return self._sent[content]

    def _with_edits(self, content: _Content, agent: str | None) -> int:
        if content not in self._edited:
            request, labels = with_edits(content.as_request(), agent, self._edits)
            self.matched.update(labels)
            self._edited[content], self._edited_tokens[content] = request, request_tokens(request)
        return self._edited_tokens[content]


def _contents(step: Step, turns: Sequence[Turn]) -> list[_Content]:
    groups: list[list[Turn]] = [[]]
    for turn in turns:
        if turn.message.role == "assistant":
            groups.append([])
        groups[-1].append(turn)
    opening, *later = map(tuple, groups)
    tools = _Content(tools=step.preamble, is_translated=step.call.upstream_dialect != step.call.client_dialect)
    return [tools, _Content(system=step.preamble, turns=opening), *(_Content(turns=group) for group in later)]


def _as_written(step: Step, unedited: Step | None) -> list[_Content]:
    """The pieces as the agent wrote them. They are counted off, since the recorded edits may have removed a message."""
    sent = _contents(step, step.turns)
    return _contents(unedited, unedited.transcript.turns)[: len(sent)] if unedited else sent


def with_input(call: Call, tokens: int) -> Call:
    """The call with another count of input, of which the same shares are read from and written to the cache."""
    growth = tokens / (call.input_tokens or tokens or 1)
    cached, written = (int((count or 0) * growth) for count in (call.cached_tokens, call.cache_write_tokens))
    return replace(_with_cache(call, cached, written), input_tokens=tokens)


def _with_cache(call: Call, cached: int, written: int) -> Call:
    """An unknown count stays unknown, and a call that wrote nothing to the cache still writes nothing."""
    if call.cached_tokens is not None:
        call = replace(call, cached_tokens=cached)
    if not call.cache_write_tokens:
        return call
    for_an_hour = call.cache_write_1h_tokens
    if for_an_hour:
        for_an_hour = round(for_an_hour * written / call.cache_write_tokens)
    return replace(call, cache_write_tokens=written, cache_write_1h_tokens=for_an_hour)


def _as_requests(step: Step) -> list[Request]:
    return [content.as_request() for content in _contents(step, step.turns)]


def _text(piece: Request) -> str:
    return "\n".join([*map(tool_text, piece.tools), *piece.system, *map(message_text, piece.messages)])


def _saved_by_trimming(content: _Content, trimmed: dict[int, int]) -> int:
    if not trimmed:
        return 0
    return sum(trimmed.get(id(result), 0) for turn in content.turns for result in turn.message.results)


def _only_grew(before: Step, step: Step) -> bool:
    is_same_setting = before.preamble is step.preamble and before.call.model == step.call.model
    is_trimmed = before.call.trimmed or step.call.trimmed
    return is_same_setting and not is_trimmed and shared_length(before, step) == before.length


def _moved(position: int, counted: int, pieces: list[_Piece]) -> int:
    """Where this position in a request of `counted` tokens would be after the changes."""
    ahead = position / counted * sum(piece.tokens for piece in pieces)
    moved: float = position
    for piece in pieces:
        if ahead <= 0:
            break
        moved += piece.change * ahead / max(piece.tokens, ahead)
        ahead -= piece.tokens
    return max(round(moved), 0)
