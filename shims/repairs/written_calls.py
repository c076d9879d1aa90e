"""Read the calls out of text that begins with one."""

from dataclasses import dataclass, field

from shims.jsonio import Malformed, dumps_text
from shims.model import Mistake, Request, ToolCall
from shims.repairs.markers import MarkerWatch
from shims.repairs.names import tool_meant
from shims.repairs.text_forms import BARE_JSON, FORMS, WrittenCall, read_calls
from shims.repairs.value_types import TypeMender

_END_OF_THOUGHT = "</think>"


@dataclass(slots=True)
class Reading:
    pieces: list[ToolCall | str] = field(default_factory=list)  # calls, and the text around them
    mistake: Mistake | None = None  # the first call that cannot be taken; it and all after it stay text

    @property
    def calls(self) -> list[ToolCall]:
        return [piece for piece in self.pieces if isinstance(piece, ToolCall)]


def read_written_calls(text: str, request: Request) -> Reading:
    reading, rest = Reading(), text
    while rest:
        try:
            calls, end = _calls_at_start(rest, request)
        except Malformed as error:
            reading.pieces.append(rest)
            reading.mistake = Mistake(str(error), rest)
            break
        prose, rest = _split_at_next_call(rest[end:], request)
        if _END_OF_THOUGHT in prose and "<think>" not in prose:
            # The template opened a thought, so the calls so far were only a plan.
            reading.pieces = [text[: len(text) - len(rest)]]
        else:
            reading.pieces += [*calls, prose]
    return reading


def _calls_at_start(text: str, request: Request) -> tuple[list[ToolCall], int]:
    forms = [BARE_JSON] if text.lstrip().startswith("{") else list(FORMS.values())
    found = read_calls(text, 0, forms)
    if found is None:
        raise Malformed("it is in no form that is known")
    written, end = found
    markup = text[:end].strip()
    if any(markup in result.text for message in request.messages for result in message.results):
        raise Malformed("it only repeats a tool's result")
    return [_call(each, request) for each in written], end


def _call(written: WrittenCall, request: Request) -> ToolCall:
    name, arguments = written
    schemas = {tool.name: tool.schema for tool in request.tools}
    meant = tool_meant(name, schemas)
    if meant is None:
        raise Malformed(f"there is no tool named {name}")
    return ToolCall("", meant, dumps_text(TypeMender(schemas[meant]).arguments(arguments)))


def _split_at_next_call(text: str, request: Request) -> tuple[str, str]:
    watch = MarkerWatch([tool.name for tool in request.tools], whole_reply=False)
    prose = watch.feed(text)
    return (prose, watch.flush()) if watch.has_found else (text, "")
