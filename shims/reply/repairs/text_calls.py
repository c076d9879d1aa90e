"""Tool calls that a model wrote as text, because its server has no parser for them or because it was asked to."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from shims.model import Content, End, Mistake, Request, Text, ToolCall
from shims.notes import Notes
from shims.reply.repairs.calls import Limits
from shims.reply.repairs.markers import MarkerWatch
from shims.reply.repairs.written_calls import Reading, read_written_calls

_UNMARKED_CALL = re.compile(r'"name"\s*:\s*"([^"\n]{1,200})"\s*,\s*"(?:arguments|parameters)"\s*:')
_CURE = (
    "If it was meant as one, give the server this model's tool parser (vLLM: --tool-call-parser; llama-server: "
    "--jinja), or use --tool-calls prompted"
)


class TextCalls:
    """An event filter. Text passes until a call begins; from there all waits, since a native call may yet follow.

    A written call is taken only if it is well formed, names an offered tool and is not being quoted, in a reply that
    ends normally and has no native call.
    """

    def __init__(self, request: Request, notes: Notes, *, limits: Limits, expected: bool) -> None:
        """`expected`: the model was asked for this form, so a broken call is a mistake and not just text."""
        self._request = request
        self._tools = {tool.name: tool for tool in request.tools}
        self._notes = notes
        self._expected = expected
        self._limits = limits
        self._watch = MarkerWatch(self._tools, whole_reply=request.output is None)
        self._said: list[str] = []
        self._held: list[Content] = []
        self._phase = ""
        self._takes_calls = not (request.tool_choice and request.tool_choice.mode == "none")

    def feed(self, event: Content) -> list[Content]:
        if isinstance(event, Text):
            self._said.append(event.text)
            self._phase = event.phase
        if isinstance(event, ToolCall) and self._takes_calls:
            self._takes_calls = False
            return [*self._release(), event]
        if not self._takes_calls:
            return [event]
        if self._watch.has_found:
            self._held.append(event)
            return []
        if not isinstance(event, Text):
            return [*self._as_events(self._watch.flush()), event]
        passed = self._watch.feed(event.text)
        return [event] if passed is event.text else self._as_events(passed)

    def close(self, end: End) -> tuple[list[Content], End]:
        may_take = self._takes_calls and self._watch.has_found and end.stop in ("end", "tool_calls")
        held = self._release()
        text = "".join([event.text for event in held if isinstance(event, Text)])
        reading = read_written_calls(text, self._request) if may_take else Reading()
        if reading.mistake and self._limits.reached_by(end.usage):
            self._notes.repair("a call written as text was cut off at the model's limit, so it is a length stop")
            return held, replace(end, stop="length")
        self._note_repairs(reading)
        if reading.mistake and self._expected:
            return list(reading.calls), end.with_mistake(reading.mistake)
        if reading.mistake or (not reading.calls and self._looks_like_a_call("".join(self._said))):
            self._caution(reading.mistake)
        if not reading.calls:
            return held, end
        others = [event for event in held if not isinstance(event, Text)]
        return [*self._events_of(reading), *others], replace(end, stop="tool_calls")

    def _note_repairs(self, reading: Reading) -> None:
        as_text = [f"the call of {call.name} was written as text" for call in reading.calls]
        for slip in reading.slips if self._expected else as_text:
            self._notes.repair(slip)

    def _events_of(self, reading: Reading) -> Iterator[Content]:
        for piece in reading.pieces:
            if isinstance(piece, ToolCall):
                yield piece
            elif piece.strip():
                yield Text(piece, self._phase)

    def _caution(self, mistake: Mistake | None) -> None:
        why = f" ({mistake.why})" if mistake else ""
        text = f"the reply has text that looks like a tool call, and was not run{why}. {_CURE}"
        self._notes.caution("call_as_text", text)

    def _looks_like_a_call(self, text: str) -> bool:
        return MarkerWatch.any_call_in(text) or any(name in self._tools for name in _UNMARKED_CALL.findall(text))

    def _release(self) -> list[Content]:
        held, self._held = self._held, []
        return [*self._as_events(self._watch.flush()), *held]

    def _as_events(self, text: str) -> list[Content]:
        return [Text(text, self._phase)] if text else []
