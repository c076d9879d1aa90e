"""Read the calls out of text that begins with one."""

import re
from dataclasses import dataclass, field

from shims.jsonio import Malformed, dumps_text
from shims.model import Mistake, Request, Text, ToolCall, ToolResult
from shims.reply.repairs import thoughts
from shims.reply.repairs.markers import MarkerWatch
from shims.reply.repairs.names import tool_meant
from shims.reply.repairs.text_forms import BARE_JSON, FORMS, WrittenCall, read_calls
from shims.reply.repairs.value_types import TypeRepairer

_BARE_OPENING = re.compile(r"\s*(?:\[\s*)?\{")
# What a tool adds to the lines that it shows, and a model leaves out: file names, numbers, signs, escapes, spaces.
_LAYOUT = re.compile(r"(?:^|\\n)[ \t]*+(?:(?:[\w./-]++:)?\d++[\t:|\u2192]|[>+-])?|[\s\\]", re.MULTILINE)


class _NotMeant(Malformed):
    """The text has the look of a call, but the model was not trying to make one."""


@dataclass(slots=True)
class Reading:
    pieces: list[ToolCall | str] = field(default_factory=list)  # calls, and the text around them
    slips: list[str] = field(default_factory=list)  # what was mended in those calls
    mistake: Mistake | None = None  # the first call that cannot be taken; it and all after it stay text

    @property
    def calls(self) -> list[ToolCall]:
        return [piece for piece in self.pieces if isinstance(piece, ToolCall)]


def read_written_calls(text: str, request: Request) -> Reading:
    reading, rest = Reading(), text
    while rest:
        try:
            found, end = _calls_at_start(rest, request)
        except Malformed as error:
            if (end_of_thought := thoughts.end_of_unopened(rest)) is None:
                reading.pieces.append(rest)
                reading.mistake = None if isinstance(error, _NotMeant) else Mistake(str(error), rest)
                break
            _, rest = _split_at_next_call(rest[end_of_thought:], request)
        else:
            prose, rest = _split_at_next_call(rest[end:], request)
            if thoughts.end_of_unopened(prose) is None:
                reading.pieces += [*found.calls, prose]
                reading.slips += found.slips
                continue
        reading = Reading([text[: len(text) - len(rest)]])  # the calls so far were only a plan
    return reading


def _calls_at_start(text: str, request: Request) -> tuple[Reading, int]:
    is_bare = _BARE_OPENING.match(text)
    found = read_calls(text, 0, [BARE_JSON] if is_bare else list(FORMS.values()))
    if found is None:
        raise _NotMeant if is_bare else Malformed("it is in no form that is known")
    written, end = found
    if _is_repeated(text[:end], request):
        raise _NotMeant
    reading = Reading()
    for each in written:
        _add_call(each, request, reading)
    return reading, end


def _is_repeated(markup: str, request: Request) -> bool:
    """Whether the model has only copied it from a tool's result or from the user's words."""
    opening, plain = markup.split()[0][:6].partition('"')[0], _LAYOUT.sub("", markup)
    parts = (part for message in request.messages if message.role != "assistant" for part in message.parts)
    texts = (part.text for part in parts if isinstance(part, Text | ToolResult))
    return any(opening in text and plain in _LAYOUT.sub("", text) for text in texts)


def _add_call(written: WrittenCall, request: Request, reading: Reading) -> None:
    schemas = {tool.name: tool.schema for tool in request.tools}
    name = tool_meant(written.name, schemas)
    if name is None:
        raise Malformed(f"there is no tool named {written.name}")
    if (choice := request.tool_choice) and choice.names and name not in choice.names:
        raise Malformed(f"only {' or '.join(choice.names)} may be called now")
    mender = TypeRepairer(schemas[name])
    reading.pieces.append(ToolCall("", name, dumps_text(mender.arguments(written.arguments))))
    if written.was_loose:
        reading.slips.append(f"the arguments of {name} were not quite JSON")
    if name != written.name:
        reading.slips.append(f"the tool's name from {written.name!r} to {name}")
    if mender.changes:
        reading.slips.append(f"in the call of {name}, by its schema: {mender.summary}")


def _split_at_next_call(text: str, request: Request) -> tuple[str, str]:
    watch = MarkerWatch([tool.name for tool in request.tools], whole_reply=False)
    prose = watch.feed(text)
    return (prose, watch.flush()) if watch.has_found else (text, "")
