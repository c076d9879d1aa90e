"""Typed reads of untrusted JSON. Absent and null give the empty value; a wrong type is an error naming the field."""

import math
from collections.abc import Mapping
from typing import Any

from shims.jsonio import Malformed, dumps_text
from shims.model import Json, Sampling

_JSON_TYPES = {dict: "an object", list: "a list", str: "a string", bool: "a boolean"}
_MAX_COUNT = 10**12


def _wrong(key: str, wanted: str, value: Any) -> Malformed:
    return Malformed(f"'{key}' must be {wanted}, not {_JSON_TYPES.get(type(value), value)}")


def string(doc: Json, key: str) -> str:
    value = doc.get(key)
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise _wrong(key, "a string", value)


def required(doc: Json, key: str, owner: str) -> str:
    if value := string(doc, key):
        return value
    raise Malformed(f"{owner} needs '{key}'")


def obj(doc: Json, key: str) -> Json:
    value = doc.get(key)
    if type(value) is dict:
        return value
    if value is None:
        return {}
    raise _wrong(key, "an object", value)


def objects(doc: Json, key: str) -> list[Json]:
    """A list of objects. A single object stands for a list of one."""
    value = doc.get(key)
    if value is None:
        return []
    if type(value) is dict:
        return [value]
    if type(value) is not list:
        raise _wrong(key, "a list of objects", value)
    for item in value:
        if type(item) is not dict:
            raise _wrong(f"{key}[]", "an object", item)
    return value


def blocks(doc: Json, key: str, text_type: str = "text") -> list[Json]:
    """Content blocks, where a bare string is short for one text block."""
    value = doc.get(key)
    return [{"type": text_type, "text": value}] if type(value) is str else objects(doc, key)


def strings(doc: Json, key: str) -> list[str]:
    value = doc.get(key) or []
    if type(value) is str:
        return [value]
    if type(value) is not list or any(type(item) is not str for item in value):
        raise _wrong(key, "a list of strings", value)
    return value


def integer(doc: Json, key: str) -> int | None:
    value = doc.get(key)
    if value is None or type(value) is int:
        return value
    if type(value) is float and value.is_integer():
        return int(value)
    raise _wrong(key, "a whole number", value)


def count(doc: Json, *keys: str) -> int | None:
    """The first of these that is a plausible token count. Odd usage is not worth failing a reply for."""
    for key in keys:
        value = doc.get(key)
        if (type(value) is int or type(value) is float) and 0 <= value < _MAX_COUNT:
            return int(value)
    return None


def flag(doc: Json, key: str) -> bool | None:
    value = doc.get(key)
    if value is None or type(value) is bool:
        return value
    raise _wrong(key, "true or false", value)


def json_text(doc: Json, key: str) -> str:
    """Tool arguments as text, which some servers and clients send as an object."""
    value = doc.get(key)
    if value is None:
        return ""
    return value if type(value) is str else dumps_text(value)


def sampling(doc: Json, knobs: Mapping[str, str]) -> Sampling:
    """The sampling values in `doc`; `knobs` maps our names to the dialect's."""
    found = {}
    for name, key in knobs.items():
        if (value := doc.get(key)) is not None:
            if type(value) is not int and not (type(value) is float and math.isfinite(value)):
                raise _wrong(key, "a number", value)
            found[name] = value
    return found


def present(**values: Any) -> Json:
    """An object of those fields that have something to say."""
    return {key: value for key, value in values.items() if value is not None and value not in ("", [], {})}
