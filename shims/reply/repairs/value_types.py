"""Give a call's values the types that the tool's schema declares. A value that the schema takes is never touched."""

import re
from typing import Any

from shims.jsonio import Malformed
from shims.model import Json
from shims.reply.repairs.loose_json import loose_value
from shims.reply.repairs.names import same_but_for_spelling

_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_WRAPPERS = ("arguments", "parameters", "args", "input")
_ONE_ITEM = re.compile(r"[^\s,\[\]]+")  # anything else may be meant as several
_MAX_ALTERNATIVES = 64
_MAX_EXACT_FLOAT = 2**53


class TypeRepairer:
    """Walks one call's arguments beside their schema, and lists what it changes."""

    def __init__(self, schema: Json, *, wants_integers: bool = False) -> None:
        """`wants_integers` is for a client that declares `number` and then parses an integer."""
        self.changes: list[str] = []
        self._root = schema
        self._wants_integers = wants_integers

    @property
    def summary(self) -> str:
        return ", ".join(dict.fromkeys(self.changes))

    def arguments(self, arguments: Json) -> Json:
        mended: Json = self._value(self._unwrapped(arguments), self._root, "")
        return mended

    def _unwrapped(self, arguments: Json) -> Json:
        properties = _properties(self._root)
        if len(arguments) != 1:
            return arguments
        [(key, inner)] = arguments.items()
        is_wrapper = key in _WRAPPERS and key not in properties and isinstance(inner, dict)
        if not (is_wrapper and inner and inner.keys() <= properties.keys()):
            return arguments
        self.changes.append(f"the arguments out of '{key}'")
        return dict(inner)

    def _value(self, value: Any, schema: Any, path: str) -> Any:
        alternatives = self._alternatives(schema)
        allowed = _allowed_types(alternatives)
        if allowed is None:
            return value
        if not self._takes(allowed, value):
            converted = _converted(value, allowed)
            if converted is value or not self._takes(allowed, converted):
                return value
            self.changes.append(f"{path} from {_type_of(value)} to {_type_of(converted)}")
            value = converted
        fitting = [each for each in alternatives if _type_of(value) in _types_of(each)]
        return self._inside(value, fitting[0], path) if len(fitting) == 1 else value

    def _takes(self, allowed: set[str], value: Any) -> bool:
        if type(value) is int:
            return bool(allowed & {"integer", "number"})
        return _type_of(value) in allowed and not (self._wants_integers and _is_whole_float(value))

    def _inside(self, value: Any, schema: Json, path: str) -> Any:
        if isinstance(value, dict):
            return self._object(value, schema, path)
        if isinstance(value, list) and "prefixItems" not in schema:
            return [self._value(item, schema.get("items"), f"{path}[]") for item in value]
        choices = schema.get("enum")
        if isinstance(value, str) and isinstance(choices, list) and value not in choices:
            meant = [choice for choice in choices if isinstance(choice, str) and choice.lower() == value.lower()]
            if len(meant) == 1:
                self.changes.append(f"{path} to the listed spelling")
                return meant[0]
        return value

    def _object(self, value: Json, schema: Json, path: str) -> Json:
        properties, required = _properties(schema), schema.get("required")
        takes_other_keys = schema.get("additionalProperties") not in (None, False) or "patternProperties" in schema
        mended: Json = {}
        for key, item in value.items():
            if key not in properties and not takes_other_keys:
                key = self._key_meant(key, properties, taken={*value, *mended})
            place = f"{path}.{key}".removeprefix(".")
            is_required = isinstance(required, list) and key in required
            if item is None and not is_required and self._refuses_null(properties.get(key)):
                self.changes.append(f"{place} from null to absent")
            else:
                mended[key] = self._value(item, properties.get(key, schema.get("additionalProperties")), place)
        return mended

    def _key_meant(self, key: str, properties: Json, taken: set[str]) -> str:
        meant = same_but_for_spelling(key, properties)
        if len(meant) != 1 or meant[0] in taken:
            return key
        self.changes.append(f"the name {key} to {meant[0]}")
        return meant[0]

    def _refuses_null(self, schema: Any) -> bool:
        allowed = _allowed_types(self._alternatives(schema))
        return allowed is not None and "null" not in allowed

    def _alternatives(self, schema: Any) -> list[Json]:
        """The plain schemas of which a value must fit one. An empty one stands for whatever cannot be followed."""
        waiting, plain = [schema], list[Json]()
        for _ in range(_MAX_ALTERNATIVES):
            if not waiting:
                return plain
            node = waiting.pop()
            if not isinstance(node, dict):
                plain.append({})
            elif "type" in node:
                plain.append(node)
            elif isinstance(options := node.get("anyOf") or node.get("oneOf"), list):
                waiting += options
            elif isinstance(parts := node.get("allOf"), list) and len(parts) == 1:
                waiting += parts
            elif "$ref" in node:
                waiting.append(self._referred(node["$ref"]))
            else:
                plain.append(node)
        return [{}]

    def _referred(self, reference: Any) -> Any:
        if not str(reference).startswith("#"):
            return None
        node: Any = self._root
        for step in reference.split("/")[1:]:
            node = node.get(step) if isinstance(node, dict) else None
        return node


def _properties(schema: Json) -> Json:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _type_of(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def _types_of(schema: Json) -> set[str]:
    """Empty if the schema does not say."""
    declared, choices = schema.get("type"), schema.get("enum")
    if declared is None:
        return set(map(_type_of, choices)) if isinstance(choices, list) else set()
    names = {str(name).lower() for name in (declared if isinstance(declared, list) else [declared])}
    return names | {"null"} if schema.get("nullable") else names


def _allowed_types(alternatives: list[Json]) -> set[str] | None:
    """None if any type is."""
    each = [_types_of(alternative) for alternative in alternatives]
    return set().union(*each) if each and all(each) else None


def _is_whole_float(value: Any) -> bool:
    return type(value) is float and value.is_integer() and abs(value) < _MAX_EXACT_FLOAT


def _converted(value: Any, allowed: set[str]) -> Any:
    """The same value in another type, or the value itself if there is none."""
    if isinstance(value, str):
        return _from_text(value, allowed)
    if _is_whole_float(value) and allowed & {"integer", "number"}:
        return int(value)
    if type(value) in (int, bool) and "string" in allowed:  # a fraction has lost its spelling: 3.10 is not "3.1"
        return str(value).lower()
    if type(value) is int and value in (0, 1) and "boolean" in allowed:
        return bool(value)
    may_mean_none = value is None or value is False or value == {}
    return [value] if "array" in allowed and not may_mean_none else value


def _from_text(text: str, allowed: set[str]) -> Any:
    word = text.strip().lower()
    try:
        spelled: Any = _WORDS[word] if word in _WORDS else loose_value(text)
    except Malformed:
        spelled = text
    if _is_whole_float(spelled):
        spelled = int(spelled)
    is_number = type(spelled) is int and "number" in allowed
    if is_number or _type_of(spelled) in allowed:
        return spelled
    is_one_item = _ONE_ITEM.fullmatch(text) and word not in _WORDS
    return [text] if "array" in allowed and is_one_item else text
