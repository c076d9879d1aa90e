"""Plainer forms of a JSON Schema, for upstreams that refuse the whole.

Each still takes all that the original declares. What it can no longer enforce or offer, it says in a description.
"""

from typing import Any
from urllib.parse import unquote

from shims.fitting.schemas import rewrite
from shims.jsonio import dumps, dumps_text
from shims.model import Json

_UNIONS = ("anyOf", "oneOf")
_REFUSED_AT_ROOT = (*_UNIONS, "allOf", "not", "enum", "$ref")
_KNOWN_EVERYWHERE = ("type", "description", "properties", "required", "items", "enum")
_SAYS_NOTHING = ("$schema", "$id", "$comment", "$defs", "definitions", "title", "additionalProperties")
_OR_NULL = {"description": "May be null."}
MAX_EXPANSIONS = 200  # references can describe a tree that is exponentially larger than their text
MAX_DEPTH = 24


def describe(node: Json, keys: list[str]) -> Json:
    """Move these keywords of `node` into its description."""
    if keys:
        said = ", ".join(f"{key}: {_spelled(node.pop(key))}" for key in keys)
        node["description"] = f"{node.get('description', '')} ({said})".lstrip()
    return node


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else dumps_text(value)


def with_object_root(schema: Json) -> Json:
    """One object that has the properties of every alternative, in place of a union at the root."""
    if not any(key in schema for key in _REFUSED_AT_ROOT):
        return schema
    root = _Flattener(schema).merged(schema, depth=0)
    describe(root, [key for key in _REFUSED_AT_ROOT if key in root])
    return {"properties": {}, **root, "type": "object"}


def without_patterns(schema: Json, holding: tuple[str, ...] = ("",)) -> Json:
    """The schema without the regular expressions that hold one of these texts."""
    spelled = dumps(schema)
    if b'"pattern' not in spelled or not any(text.encode() in spelled for text in holding):
        return schema

    def is_refused(pattern: Any) -> bool:
        return isinstance(pattern, str) and any(text in pattern for text in holding)

    def change(node: Json) -> Json:
        if is_refused(node.get("pattern")):
            describe(node, ["pattern"])
        if any(map(is_refused, _object_in(node, "patternProperties"))):
            node.pop("additionalProperties", None)  # it would now forbid the names that the patterns allowed
            describe(node, ["patternProperties"])
        return node

    changed = rewrite(schema, change)
    return schema if changed == schema else rewrite(changed, _any_for_one)


def _any_for_one(node: Json) -> Json:
    """Turn `oneOf` into `anyOf`, since more than one alternative may fit once the patterns are gone."""
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    return node


def with_properties(schema: Json) -> Json:
    """Every object lists its properties, if only none. That changes nothing of what the schema accepts."""

    def change(node: Json) -> Json:
        types = node.get("type")
        if types == "object" or (isinstance(types, list) and "object" in types):
            node.setdefault("properties", {})
        return node

    return rewrite(schema, change)


def plainest(schema: Json) -> Json:
    """The schema in the keywords that every server knows, with references spelled out and unions merged."""
    return _Flattener(schema).plain(schema, depth=0)


def _object_in(node: Json, key: str) -> Json:
    value = node.get(key)
    return value if isinstance(value, dict) else {}


def _list_in(node: Json, key: str) -> list[Any]:
    value = node.get(key)
    return value if isinstance(value, list) else []


def _required(node: Json) -> list[str]:
    return [name for name in _list_in(node, "required") if isinstance(name, str)]


def _is_object(node: Json) -> bool:
    return node.get("type") == "object" or "properties" in node or "required" in node


class _Flattener:
    """Spells out one schema's references and combinations, within a bound on the size of the result."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._expansions = 0

    def plain(self, schema: Any, depth: int, inside: tuple[str, ...] = ()) -> Json:
        if not isinstance(schema, dict) or depth > MAX_DEPTH:
            return {}
        reference = schema.get("$ref")
        if isinstance(reference, str):
            if reference in inside:
                return {"description": f"Again a {reference.rpartition('/')[2]}, as above."}
            inside = (*inside, reference)
        node = {key: value for key, value in self.merged(schema, depth).items() if key not in _SAYS_NOTHING}
        if "const" in node:
            node["enum"] = [node.pop("const")]
        _choose_one_type(node)
        if not isinstance(node.get("items", {}), dict):
            describe(node, ["items"])
        describe(node, [key for key in node if key not in _KNOWN_EVERYWHERE])
        if "properties" in node:
            children = _object_in(node, "properties").items()
            node["properties"] = {name: self.plain(child, depth + 1, inside) for name, child in children}
        if "items" in node or node.get("type") == "array":
            node["items"] = self.plain(node.get("items"), depth + 1, inside)
        return node

    def merged(self, node: Json, depth: int) -> Json:
        """A copy of `node` that has taken in its reference, its `allOf`, and any union that one schema can say."""
        node = dict(node)
        if depth > MAX_DEPTH:
            return node
        members = [self._target(node.pop("$ref"))] if "$ref" in node else []
        members += _list_in(node, "allOf")
        node.pop("allOf", None)
        for member in self._all_merged(members, depth):
            node = both(node, member)
        for key in _UNIONS:
            listed = self._all_merged(_list_in(node, key), depth)
            options = [option for option in listed if option.get("type") != "null"]
            if joined := _either(options):
                del node[key]
                node = both(node, joined)
                if len(options) < len(listed):
                    node = both(node, _OR_NULL)
            elif listed:
                node[key] = listed
        return node

    def _all_merged(self, nodes: list[Any], depth: int) -> list[Json]:
        return [self.merged(node, depth + 1) if isinstance(node, dict) else {} for node in nodes]

    def _target(self, reference: Any) -> Any:
        self._expansions += 1
        if self._expansions > MAX_EXPANSIONS or not isinstance(reference, str):
            return {}
        return resolve(self._root, reference)


def resolve(root: Json, reference: str) -> Json:
    """Empty for a reference that leads nowhere, or out of this schema."""
    start, *steps = unquote(reference).split("/")
    target: Any = root if start == "#" else {}
    for step in steps:
        if isinstance(target, list):
            target = {str(position): item for position, item in enumerate(target)}
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def _choose_one_type(node: Json) -> None:
    if not isinstance(node.get("type"), list):
        return
    types = [name for name in node["type"] if name != "null"]
    if len(types) == 1:
        if "null" in node["type"]:
            node.update(both(node, _OR_NULL))
        node["type"] = types[0]
    else:
        describe(node, ["type"])


def both(node: Json, other: Json) -> Json:
    """One schema that says what these two do. Where they differ, the first counts."""
    joined = {**other, **node}
    if properties := {**_object_in(other, "properties"), **_object_in(node, "properties")}:
        joined["properties"] = properties
    if required := list(dict.fromkeys([*_required(node), *_required(other)])):
        joined["required"] = required
    if "description" in node and other.get("description", node["description"]) != node["description"]:
        joined["description"] = f"{node['description']} {other['description']}"
    return joined


def _either(options: list[Json]) -> Json | None:
    """One schema for all of these, if they are objects or there is only one."""
    if len(options) == 1:
        return options[0]
    if not options or not all(map(_is_object, options)):
        return None
    variants: dict[str, list[Any]] = {}
    for option in options:
        for name, child in _object_in(option, "properties").items():
            if child not in variants.setdefault(name, []):
                variants[name].append(child)
    forms = " or ".join(f"({', '.join(_required(option)) or 'nothing'})" for option in options)
    return {
        "type": "object",
        "description": f"Needs {forms}.",
        "properties": {name: same[0] if len(same) == 1 else {"anyOf": same} for name, same in variants.items()},
        "required": [name for name in _required(options[0]) if all(name in _required(each) for each in options)],
    }
