"""Tool calls that a model wrote as text, because its server has no parser for them or because it was asked to."""

import re

from msgspec.structs import replace

from shims.model import Content, End, Mistake, Request, Text, ToolCall
from shims.notes import Notes
from shims.reply.repairs import thoughts
from shims.reply.repairs.calls import Limits
from shims.reply.repairs.markers import MarkerWatch, any_call_in
from shims.reply.repairs.written_calls import Reading, read_written_calls

_UNMARKED_CALL = re.compile(r'"name"\s*:\s*"([^"\n]{1,200})"\s*,\s*"(?:arguments|parameters)"\s*:')
_CURE = (
    "If it was meant as one, give the server this model's tool parser (vLLM: --tool-call-parser; llama-server: "
    "--jinja), or use --tool-calls prompted"
)


class TextCalls:
    """An event filter. Text passes until a call begins; from there all waits, since only the end shows what it was.

    Written calls are taken only if they begin where `placement` allows and end the reply as `written_calls` demands,
    and only from a reply that ends normally and has no native call. Any other is left as text, with a caution.
    """

    def __init__(self, request: Request, notes: Notes, *, limits: Limits, expected: bool) -> None:
        """`expected`: the model was asked for this form, so a broken call is a mistake and not just text."""
        self._request = request
        self._tools = {tool.name for tool in request.tools}
        self._notes = notes
        self._expected = expected
        self._limits = limits
        self._watch = MarkerWatch(self._tools, whole_reply=request.output is None)
        self._said: list[str] = []
        self._held: list[Content] = []
        self._phase = ""
        self._takes_calls = not (request.tool_choice and request.tool_choice.mode == "none")

    def feed(self, events: list[Content]) -> list[Content]:
        passed: list[Content] = []
        for event in events:
            if type(event) is Text:
                self._said.append(event.text)
                self._phase = event.phase
                if self._watch.lets_pass(event.text):
                    passed.append(event)
                    continue
            passed += self._watched(event)
        return passed

    def close(self, end: End) -> tuple[list[Content], End]:
        may_take = self._takes_calls and self._watch.has_found and end.stop in ("end", "tool_calls")
        held = self._release()
        text = "".join([event.text for event in held if isinstance(event, Text)])
        reading = read_written_calls(text, self._request) if may_take else Reading()
        if reading.mistake and self._limits.reached_by(end.usage):
            self._notes.repair("a call written as text was cut off at the model's limit, so it is a length stop")
            return held, replace(end, stop="length")
        if reading.mistake and self._expected:
            return [], end.with_mistake(reading.mistake)
        said = "".join(self._said)
        if not reading.calls:
            self._caution_about(said, reading.mistake)
            return held, end
        answer = thoughts.END.split(said.removesuffix(text) + reading.before)[-1]  # a thought may plan these calls
        self._caution_about(answer, None)
        self._note_repairs(reading)
        others = [event for event in held if not isinstance(event, Text)]
        return [*self._as_events(reading.before), *reading.calls, *others], replace(end, stop="tool_calls")

    def _watched(self, event: Content) -> list[Content]:
        if isinstance(event, ToolCall):
            self._takes_calls = False
        if not self._takes_calls:
            return [*self._release(), event]
        if self._watch.has_found:
            self._held.append(event)
            return []
        if isinstance(event, Text):
            return self._as_events(self._watch.feed(event.text))
        return [*self._as_events(self._watch.flush()), event]

    def _note_repairs(self, reading: Reading) -> None:
        as_text = [f"the call of {call.name} was written as text" for call in reading.calls]
        for repair in reading.repairs if self._expected else as_text:
            self._notes.repair(repair)

    def _caution_about(self, text: str, mistake: Mistake | None) -> None:
        if mistake or any_call_in(text) or not self._tools.isdisjoint(_UNMARKED_CALL.findall(text)):
            why = f" ({mistake.why})" if mistake else ""
            caution = f"the reply has text that looks like a tool call, and was not run{why}. {_CURE}"
            self._notes.caution("call_as_text", caution)

    def _release(self) -> list[Content]:
        held, self._held = self._held, []
        return [*self._as_events(self._watch.flush()), *held]

    def _as_events(self, text: str) -> list[Content]:
        return [Text(text, self._phase)] if text else []
