"""A tool's schema for Ollama, which keeps seven keywords of each property and drops the rest with no error.

A property whose type lies behind `$ref`, `allOf`, `oneOf` or `const` reaches the model as `{}`. A schema that has such
a property is rewritten in the seven keywords, with the others said in descriptions. Any other schema is left alone.
"""

import re
from typing import Any

from shims.fitting.plain_schemas import MAX_DEPTH, MAX_EXPANSIONS, both, describe, resolve, with_object_root
from shims.jsonio import dumps
from shims.model import Json

_KEPT = ("type", "description", "properties", "required", "items", "enum", "anyOf")
_DEFINITIONS = ("$defs", "definitions")
_SAYS_NOTHING = ("$schema", "$id", "$comment", "title", *_DEFINITIONS)
_HIDES_A_TYPE = re.compile(
    rb'"(\$ref|allOf|oneOf|prefixItems)":["\[]|"const":[^{]|"(additional|pattern)Properties":\{"'
)


def inlined(schema: Json) -> Json:
    if "anyOf" not in schema and not _HIDES_A_TYPE.search(dumps(schema)):
        return schema
    inliner = _Inliner(schema)
    root = with_object_root(inliner.inline(schema, depth=0, inside=("#",)))
    if inliner.gave_up:  # Ollama keeps these at the root, where the model can look them up
        root["$defs"] = schema.get("$defs") or schema.get("definitions") or {}
    return root


class _Inliner:
    """Spells out one schema's references, within a bound on the size of the result."""

    def __init__(self, root: Json) -> None:
        self.gave_up = False
        self._root = root
        self._expansions = 0

    def inline(self, schema: Any, depth: int, inside: tuple[str, ...]) -> Json:
        """`inside` are the references that are being spelled out."""
        if not isinstance(schema, dict):
            return {}
        node = self._with_children_inlined(schema, depth + 1, inside)
        members = node.pop("allOf", [])
        if isinstance(reference := node.pop("$ref", None), str):
            members = [self._referred_to(reference, depth, inside), *members]
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        if "const" in node:
            node["enum"] = [node.pop("const")]
        describe(node, [key for key in node if key not in _KEPT])
        for member in members:
            node = both(node, member)
        return node

    def _with_children_inlined(self, schema: Json, depth: int, inside: tuple[str, ...]) -> Json:
        node: Json = {}
        for key, value in schema.items():
            if key in ("properties", "patternProperties") and isinstance(value, dict):
                node[key] = {name: self.inline(child, depth, inside) for name, child in value.items()}
            elif key in ("anyOf", "oneOf", "allOf", "prefixItems", "items") and isinstance(value, list):
                node[key] = [self.inline(child, depth, inside) for child in value]
            elif key in ("items", "additionalProperties") and isinstance(value, dict):
                node[key] = self.inline(value, depth, inside)
            elif key not in (*_SAYS_NOTHING, "additionalProperties", "allOf"):
                node[key] = value
        return node

    def _referred_to(self, reference: str, depth: int, inside: tuple[str, ...]) -> Json:
        target = resolve(self._root, reference)
        its_type = {"type": target["type"]} if "type" in target else {}
        if reference in inside:
            name = reference.rpartition("/")[2] if "/" in reference else "set of arguments"
            return {**its_type, "description": f"Again a {name}, as above."}
        self._expansions += 1
        if target and self._expansions <= MAX_EXPANSIONS and depth <= MAX_DEPTH:
            return self.inline(target, depth + 1, (*inside, reference))
        self.gave_up = self.gave_up or bool(target)
        return describe({**its_type, "$ref": reference}, ["$ref"])
