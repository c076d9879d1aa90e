"""JSON in and out: msgspec for speed, and the standard library for lone surrogates, which agents do send."""

import gc
import json
import re
from typing import Any, NoReturn, TypeVar

import msgspec

MAX_DEPTH = 128
MAX_VALUES = 1_000_000

T = TypeVar("T")

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class Malformed(ValueError):
    """Input that does not follow its format. The message names the cause."""


class NotJson(Malformed):
    """Text that is not JSON at all, as opposed to JSON of the wrong form."""


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def loads(data: bytes | str) -> Any:
    try:
        try:
            return _decode(data)
        except ValueError:
            return json.loads(data, parse_constant=_refuse_constant)
    except ValueError as error:
        raise NotJson(f"not valid JSON: {error}") from None
    except RecursionError:
        raise _too_deep() from None


def loads_bounded(data: bytes | str) -> Any:
    """Parse JSON that will be walked or written again, refusing depth that would exhaust the stack there."""
    _check_size(data)
    doc = loads(data)
    level = [doc]
    for _ in range(MAX_DEPTH + 1):
        if not (level := gc.get_referents(*level)):  # all that these objects and lists hold, at the speed of C
            return doc
    raise _too_deep()


def _check_size(data: bytes | str) -> None:
    """A parsed value takes up to thirty times the room of its text, so their number is limited before parsing."""
    if len(data) < 3 * MAX_VALUES:
        return
    text = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    if most_values(text) > MAX_VALUES and most_values(_STRING.sub(b"", text, MAX_VALUES)) > MAX_VALUES:
        raise Malformed(f"JSON has more than the limit of {MAX_VALUES:,} values")


def most_values(text: bytes) -> int:
    """JSON has no more values than this."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def _too_deep() -> Malformed:
    return Malformed(f"JSON is nested deeper than the limit of {MAX_DEPTH} levels")


def loads_as(data: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError):
        try:
            return msgspec.convert(loads(data), shape)
        except msgspec.ValidationError as error:
            raise Malformed(str(error)) from None


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-8", "backslashreplace")  # writes a lone surrogate as its JSON escape


def dumps_text(value: Any) -> str:
    return dumps(value).decode()


def is_json(text: str) -> bool:
    try:
        loads_bounded(text)
    except Malformed:
        return False
    return True


def parse_object(text: str) -> dict[str, Any] | None:
    """The JSON object that `text` spells, or None."""
    try:
        value = loads_bounded(text) if len(text) > 2 * MAX_DEPTH else loads(text)
    except Malformed:
        return None
    return value if isinstance(value, dict) else None


def canonical(arguments: str) -> str:
    """Tool arguments in one spelling, since clients write them out again in their own."""
    value = parse_object(arguments or "{}")
    return arguments if value is None else json.dumps(value, ensure_ascii=False, sort_keys=True)


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A copy of `base` with `changes` laid over it. Objects are merged, and any other value is replaced."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            value = merged(base[key], value)
        result[key] = value
    return result
