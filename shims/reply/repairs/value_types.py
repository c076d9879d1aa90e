"""Give a call's values the types and names that the tool's schema declares.

The walk here knows the common keywords, and only proposes changes. Each is made only if a real validator refuses that
very place in the arguments, so whatever the schema accepts stays as it is, whichever keywords it uses. A healthy call
brings no proposal, and so never waits for the validator.

A change can uncover another mistake, as a list written as text does when it becomes a list. So the arguments are
walked and judged again until nothing changes.
"""

import re
from functools import cached_property
from typing import Any

from shims.jsonio import Malformed
from shims.model import Json
from shims.reply.repairs.loose_json import loose_value
from shims.reply.repairs.names import same_but_for_spelling
from shims.reply.repairs.validation import Path, Validator

_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_NUMBERS = {"integer", "number"}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_WRAPPERS = ("arguments", "parameters", "args", "input")
_ONE_ITEM = re.compile(r"[^\s,\[\]]+")  # anything else may be meant as several
_MAX_ALTERNATIVES = 64
_MAX_WALKS = 6
_MAX_EXACT_FLOAT = 2**53


class TypeRepairer:
    """Repairs the arguments of one tool's calls."""

    def __init__(self, schema: Json, *, wants_integers: bool = False) -> None:
        """`wants_integers` is for a client that declares `number` and then parses an integer."""
        self.schema = schema
        self._validator = Validator(schema)
        self._wants_integers = wants_integers

    def repaired(self, arguments: Json) -> tuple[Json, str]:
        """The arguments, and what was changed in them."""
        changes: list[str] = []
        for _ in range(_MAX_WALKS):
            walk = _Walk(self.schema, arguments, self._validator, wants_integers=self._wants_integers)
            arguments = walk.result()
            if not walk.changes:
                break
            changes += walk.changes
        return arguments, ", ".join(dict.fromkeys(changes))


class _Walk:
    """Goes once through the arguments beside their schema. It does not look inside what it has changed."""

    def __init__(self, schema: Json, arguments: Json, validator: Validator, *, wants_integers: bool) -> None:
        self.changes: list[str] = []
        self._root = schema
        self._arguments = arguments
        self._validator = validator
        self._wants_integers = wants_integers

    def result(self) -> Json:
        result: Json = self._unwrapped() or self._value(self._arguments, self._root, ())
        return result

    @cached_property
    def _refused(self) -> set[Path]:
        return self._validator.refused_places(self._arguments)

    def _unwrapped(self) -> Json | None:
        if len(self._arguments) != 1:
            return None
        properties = properties_of(self._root)
        [(key, inner)] = self._arguments.items()
        is_wrapper = key in _WRAPPERS and key not in properties and isinstance(inner, dict)
        if not (is_wrapper and inner and inner.keys() <= properties.keys() and () in self._refused):
            return None
        self.changes.append(f"the arguments out of '{key}'")
        return dict(inner)

    def _value(self, value: Any, schema: Any, path: Path) -> Any:
        alternatives = self._alternatives(schema)
        allowed = _allowed_types(alternatives)
        if allowed is None:
            return value
        if self._wants_integers and _is_whole_float(value) and allowed & _NUMBERS:
            return self._changed(value, int(value), path)  # the same number, so it needs no refusal
        if _takes(allowed, value):
            fitting = [each for each in alternatives if _type_of(value) in _types_of(each)]
            return self._inside(value, fitting[0], path) if len(fitting) == 1 else value
        converted = _converted(value, allowed)
        if not path or not _takes(allowed, converted) or path not in self._refused:
            return value
        return self._changed(value, converted, path)

    def _changed(self, value: Any, converted: Any, path: Path) -> Any:
        self.changes.append(f"{_named(path)} from {_type_of(value)} to {_type_of(converted)}")
        return converted

    def _inside(self, value: Any, schema: Json, path: Path) -> Any:
        if isinstance(value, dict):
            return self._object(value, schema, path)
        if isinstance(value, list) and "prefixItems" not in schema:
            return [self._value(item, schema.get("items"), (*path, place)) for place, item in enumerate(value)]
        choices = schema.get("enum")
        if isinstance(value, str) and isinstance(choices, list) and value not in choices:
            meant = [choice for choice in choices if isinstance(choice, str) and choice.lower() == value.lower()]
            if len(meant) == 1 and path in self._refused:
                self.changes.append(f"{_named(path)} to the listed spelling")
                return meant[0]
        return value

    def _object(self, value: Json, schema: Json, path: Path) -> Json:
        properties = properties_of(schema)
        repaired: Json = {}
        for key, item in value.items():
            place = (*path, key)
            meant = None if key in properties else _key_meant(key, schema)
            may_be_left_out = item is None and key not in _required(schema)
            if meant and meant not in value and meant not in repaired and path in self._refused:
                self.changes.append(f"the name {key} to {meant}")
                repaired[meant] = item
            elif may_be_left_out and self._refuses_null(properties.get(key)) and place in self._refused:
                self.changes.append(f"{_named(place)} from null to absent")
            else:
                repaired[key] = self._value(item, properties.get(key, schema.get("additionalProperties")), place)
        return repaired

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
            if isinstance(node, dict) and node.get("nullable"):  # OpenAPI's keyword, which the validator does not know
                plain.append({"type": "null"})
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


def properties_of(schema: Json) -> Json:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _required(schema: Json) -> list[Any]:
    required = schema.get("required")
    return required if isinstance(required, list) else []


def _key_meant(key: str, schema: Json) -> str | None:
    """The property that an undeclared key misspells, if the schema needs that property or forbids the key."""
    is_closed = schema.get("additionalProperties") is False
    if "patternProperties" in schema or schema.get("additionalProperties"):
        return None
    meant = same_but_for_spelling(key, properties_of(schema))
    return meant[0] if len(meant) == 1 and (is_closed or meant[0] in _required(schema)) else None


def _named(path: Path) -> str:
    return "".join("[]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def _takes(allowed: set[str], value: Any) -> bool:
    if type(value) is int or _is_whole_float(value):
        return bool(allowed & _NUMBERS)
    return _type_of(value) in allowed


def _type_of(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def _types_of(schema: Json) -> set[str]:
    """Empty if the schema does not say."""
    declared, choices = schema.get("type"), schema.get("enum")
    if declared is None:
        return set(map(_type_of, choices)) if isinstance(choices, list) else set()
    return set(map(str, declared)) if isinstance(declared, list) else {str(declared)}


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
