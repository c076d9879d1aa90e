"""The forms in which models write tool calls, as their chat templates teach them. To add one, add an entry."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from shims.jsonio import Malformed, is_json
from shims.model import Json
from shims.reply.repairs.loose_json import loose_arguments, loose_value
from shims.wire.json_extent import JsonExtent


class WrittenCall(NamedTuple):
    name: str
    arguments: Json
    was_loose: bool = False  # its JSON was only nearly right
    is_tagged: bool = False  # its values stood between tags, with nothing in them escaped


BodyReader = Callable[[str, int, str], tuple[list[WrittenCall], int]]  # from the text, a position and the head's name

_NAME = r"(?P<name>[\w.:/-]++)"
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_KEYS_OF_A_CALL = {"name", "id", "type", "function", *_ARGUMENT_KEYS}
_BEFORE_ANOTHER_OBJECT = re.compile(r'\s*+[;,]?\s*+(?=\{\s*+"name")')


@dataclass(frozen=True, slots=True)
class TextForm:
    markers: tuple[str, ...]  # one of these begins each call
    head: str  # a pattern, from the marker to the body; its group `name` is the tool
    body: BodyReader  # gives the calls and where they end, or raises `Malformed`
    tail: str  # a pattern for what closes the call


def _json_at(text: str, position: int) -> tuple[str, int]:
    end = JsonExtent().end_in(text, position) if text.startswith(("{", "["), position) else None
    if end is None:
        raise Malformed("its JSON is not complete")
    return text[position:end], end


def _named_objects(text: str, position: int, name: str) -> tuple[list[WrittenCall], int]:
    """{"name": ..., "arguments": ...}, a list of those, or several in a row."""
    calls: list[WrittenCall] = []
    while True:
        written, end = _json_at(text, position)
        value, was_loose = loose_value(written), not is_json(written)
        objects = value if isinstance(value, list) and value else [value]
        calls += [WrittenCall(*_named_object(each), was_loose) for each in objects]
        if not (gap := _BEFORE_ANOTHER_OBJECT.match(text, end)):
            return calls, end
        position = gap.end()


def _named_object(call: object) -> tuple[str, Json]:
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call["function"]
    if not (isinstance(call, dict) and isinstance(call.get("name"), str) and call.keys() <= _KEYS_OF_A_CALL):
        raise Malformed('it is not an object of "name" and "arguments"')
    arguments, *others = [call[key] for key in _ARGUMENT_KEYS if key in call] or [{}]
    if any(other != arguments for other in others):
        raise Malformed("it has two different sets of arguments")
    if isinstance(arguments, str):
        arguments = loose_arguments(arguments)
    if not isinstance(arguments, dict):
        raise Malformed("its arguments are not an object")
    return call["name"], arguments


def _object(text: str, position: int, name: str) -> tuple[list[WrittenCall], int]:
    written, end = _json_at(text, position)
    arguments = loose_value(written)
    if not isinstance(arguments, dict):
        raise Malformed("its arguments are not an object")
    return [WrittenCall(name, arguments, not is_json(written))], end


def _tagged(opening: str, closing: str) -> BodyReader:
    """One pair of tags for each argument. Values are bare text, which the tool's schema later gives a type.

    Nothing escapes a tag inside a value. So opening and closing tags must take turns, or the value has no one end.
    """
    opens_next, closes, either = map(re.compile, (rf"\s*+{opening}", closing, f"{opening}|{closing}"))

    def read(text: str, position: int, name: str) -> tuple[list[WrittenCall], int]:
        arguments = {}
        while opened := opens_next.match(text, position):
            closed = either.search(text, opened.end())
            if not (closed and closes.fullmatch(closed[0])):
                raise Malformed("an argument is not closed, or holds a tag that opens one")
            if opened[1] in arguments:
                raise Malformed(f"the argument {opened[1]} is given twice")
            arguments[opened[1]] = text[opened.end() : closed.start()]
            position = closed.end()
        if arguments and (later := either.search(text, position)) and closes.fullmatch(later[0]):
            raise Malformed("an argument holds the tag that closes it")
        return [WrittenCall(name, arguments, is_tagged=True)], position

    return read


def _deepseek(words: str) -> str:
    return "<\uff5c" + words.replace(" ", "\u2581") + "\uff5c>"


_DSML = "\uff5cDSML\uff5c"
_INVOKE_BLOCKS = ("function_calls", "minimax:tool_call", f"{_DSML}function_calls", f"{_DSML}tool_calls")
_JSON_TAGS = ("tool_call", "tool_calls", "function_call", "tools", "TOOLCALL")
_DEEPSEEK_HEAD = rf"(?:{_deepseek('tool calls begin')}\s*)?{_deepseek('tool call begin')}"
_DEEPSEEK_TAIL = rf"\s*{_deepseek('tool call end')}(?:\s*{_deepseek('tool calls end')})?"
_DEEPSEEK_MARKERS = (_deepseek("tool calls begin"), _deepseek("tool call begin"))
_HARMONY_ROLES = ("<|start|>assistant", "")
_HARMONY_CHANNELS = ("<|channel|>commentary", "<|channel|>analysis")

# A server may swallow the last closing tag as its stop token, so where JSON shows its own end the tag is optional.
FORMS = {
    "Hermes and Qwen": TextForm(
        tuple(f"<{tag}>" for tag in _JSON_TAGS),
        rf"<(?:{'|'.join(_JSON_TAGS)})>\s*(?=[{{\[])",
        _named_objects,
        rf"[\s}}]*(?:</(?:{'|'.join(_JSON_TAGS)})>|\Z)",
    ),
    "Qwen-Coder": TextForm(
        ("<tool_call>", "<function="),
        rf"(?:<tool_call>\s*)?<function={_NAME}>(?!\s*\{{)",
        _tagged(r"<parameter=([^<>\n]+)>\n?", r"\n?</parameter>"),
        r"\s*</function>(?:\s*</tool_call>)?",
    ),
    "Llama's function tag": TextForm(
        ("<tool_call>", "<function="),
        rf"(?:<tool_call>\s*)?<function={_NAME}>\s*",
        _object,
        r"\s*</function>(?:\s*</tool_call>)?",
    ),
    "Llama": TextForm(("<|python_tag|>",), r"<\|python_tag\|>\s*", _named_objects, r"(?:<\|eo[mt]_id\|>)?"),
    "GLM": TextForm(
        ("<tool_call>",),
        rf"<tool_call>\s*{_NAME}(?=\s*(?:<arg_key>|</tool_call>))",
        _tagged(r"<arg_key>([^<>\n]+)</arg_key>\s*<arg_value>", "</arg_value>"),
        r"\s*</tool_call>",
    ),
    "Mistral's list": TextForm(("[TOOL_CALLS]",), r"\[TOOL_CALLS\]\s*(?=[{\[])", _named_objects, ""),
    "Mistral": TextForm(
        ("[TOOL_CALLS]",), rf"\[TOOL_CALLS\]\s*{_NAME}(?:\[CALL_ID\]\w+)?(?:\[ARGS\]\s*|\s*(?=\{{))", _object, ""
    ),
    "Kimi": TextForm(
        ("<|tool_calls_section_begin|>", "<|tool_call_begin|>"),
        rf"(?:<\|tool_calls_section_begin\|>\s*)?<\|tool_call_begin\|>\s*{_NAME}\s*<\|tool_call_argument_begin\|>\s*",
        _object,
        r"\s*<\|tool_call_end\|>(?:\s*<\|tool_calls_section_end\|>)?",
    ),
    "DeepSeek V3": TextForm(
        _DEEPSEEK_MARKERS,
        rf"{_DEEPSEEK_HEAD}function{_deepseek('tool sep')}{_NAME}\s*```json\s*",
        _object,
        rf"\s*```{_DEEPSEEK_TAIL}",
    ),
    "DeepSeek V3.1": TextForm(
        _DEEPSEEK_MARKERS, rf"{_DEEPSEEK_HEAD}{_NAME}{_deepseek('tool sep')}\s*", _object, _DEEPSEEK_TAIL
    ),
    "DeepSeek V3.2 and MiniMax": TextForm(
        (*(f"<{block}>" for block in _INVOKE_BLOCKS), '<invoke name="', f'<{_DSML}invoke name="'),
        rf'(?:<(?:{"|".join(_INVOKE_BLOCKS)})>\s*)?<(?:{_DSML})?invoke name="{_NAME}">',
        _tagged(rf'<(?:{_DSML})?parameter name="([^"]+)"[^<>]*>', rf"</(?:{_DSML})?parameter>"),
        rf"\s*</(?:{_DSML})?invoke>(?:\s*</(?:{'|'.join(_INVOKE_BLOCKS)})>)?",
    ),
    "gpt-oss": TextForm(
        (
            "<|start|>assistant to=",
            *(f"{role}{channel} to=" for role in _HARMONY_ROLES for channel in _HARMONY_CHANNELS),
        ),
        rf"(?:<\|start\|>assistant)?(?:<\|channel\|>\w+)? to={_NAME}(?:<\|\w+\|>|[\w ]){{0,60}}?<\|message\|>\s*",
        _object,
        r"\s*(?:<\|(?:call|end)\|>|\Z)",
    ),
}
# With no marker of its own, this one is a call only as the whole of a reply.
BARE_JSON = TextForm(
    ('{"name"', '[{"name"', '{"type":"function"'),  # white space aside
    r'\s*(?=(?:\[\s*)?\{\s*(?:"type"\s*:\s*"function"\s*,\s*(?:"function"\s*:\s*\{\s*)?)?'
    r'"name"\s*:\s*"[^"]*"\s*,\s*"(?:arguments|parameters)")',
    _named_objects,
    r"\s*\Z",
)


def read_calls(text: str, position: int, forms: list[TextForm]) -> tuple[list[WrittenCall], int] | None:
    """The calls that begin here, and their end. None if none begins; `Malformed` if one does and is broken."""
    for form in forms:
        if head := re.compile(form.head).match(text, position):
            calls, end = form.body(text, head.end(), head.groupdict().get("name", ""))
            tail = re.compile(form.tail).match(text, end)
            if not tail:
                raise Malformed("it does not close as it should")
            return calls, tail.end()
    return None
