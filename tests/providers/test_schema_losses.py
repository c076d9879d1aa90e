"""Schemas for servers that refuse an object with no properties, or that drop keywords as Ollama does."""

import copy
import json

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from shims.fitting.inlined_schemas import inlined
from tests.harness import Proxy, Upstream, house_rules
from tests.harness.prompts import SCHEMA, body_of, path_of
from tests.harness.scripted_servers import Ollama
from tests.providers.scenes import attempts_of
from tests.relay.lab import notes_of

PLACE = {"type": "object", "properties": {"line": {"type": "integer"}}, "required": ["line"]}
TO_PLACE = {"$ref": "#/$defs/Place"}


def tool_in(dialect, schema):
    if dialect == "messages":
        return {"name": "go", "input_schema": schema}
    function = {"name": "go", "parameters": schema}
    return {"type": "function", **({"function": function} if dialect == "chat" else function)}


@pytest.mark.parametrize("client", ["chat", "messages"])
@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'go': In context=(), object schema missing properties.",
        '[{"code": "invalid_type", "path": [0, "function", "parameters", "properties"], "message": "Required"}]',
        "Bad request",
    ],
)
def test_an_object_gets_the_properties_that_an_upstream_demands(lab, client, words):
    vendor = lab.script("chat", lambda seen: "Hi")
    vendor.house_rules = [house_rules.objects_with_properties(words)]
    bare, empty = {"type": "object"}, {"type": "object", "properties": {}}
    for schema, sent in [(bare, empty), ({**bare, "properties": {"properties": bare}}, {"properties": empty})]:
        accepted = attempts_of(lab, vendor, client, tools=[tool_in(client, schema)])[-1].tools["go"]
        assert sent in (accepted, accepted["properties"])
    assert "properties" in notes_of(lab.record)


def with_argument(argument, **definitions):
    return {"type": "object", "properties": {"a": argument}, "$defs": {"Place": PLACE, **definitions}}


@pytest.mark.parametrize(
    ("argument", "as_read"),
    [
        (TO_PLACE, PLACE),
        ({**TO_PLACE, "description": "Where."}, {**PLACE, "description": "Where."}),
        ({"allOf": [TO_PLACE], "default": 1}, {**PLACE, "description": "(default: 1)"}),
        ({"anyOf": [TO_PLACE, {"type": "null"}]}, {"anyOf": [PLACE, {"type": "null"}]}),
        ({"oneOf": [{"const": "up"}, TO_PLACE]}, {"anyOf": [{"enum": ["up"]}, PLACE]}),
        ({"type": "array", "items": TO_PLACE}, {"type": "array", "items": PLACE}),
        ({"$ref": "#/$defs/Place/properties/line"}, {"type": "integer"}),
        ({"$ref": "#"}, {"type": "object", "description": "Again a set of arguments, as above."}),
        ({"$ref": "other.json"}, {"description": "($ref: other.json)"}),
        (
            {"type": "object", "additionalProperties": {"type": "integer"}},
            {"type": "object", "description": '(additionalProperties: {"type":"integer"})'},
        ),
    ],
)
def test_what_ollama_would_drop_is_said_in_what_it_keeps(argument, as_read):
    assert Ollama.parameters_as_read(inlined(with_argument(argument)))["properties"]["a"] == as_read


def test_alternatives_at_the_root_become_its_properties():
    schema = {"anyOf": [PLACE, SCHEMA]}
    assert list(Ollama.parameters_as_read(inlined(schema))["properties"]) == ["line", "path", "limit"]


def test_a_schema_that_would_grow_without_bound_keeps_its_definitions():
    def pair(level):
        return {"type": "object", "properties": {name: {"$ref": f"#/$defs/D{level + 1}"} for name in "ab"}}

    schema = with_argument({"$ref": "#/$defs/D0"}, **{f"D{level}": pair(level) for level in range(40)})
    result = inlined(schema)
    assert result["$defs"] == schema["$defs"] and len(json.dumps(result)) < 50_000


LEAVES = st.sampled_from([{"type": "integer"}, {"const": "up"}, {"type": "null"}, TO_PLACE, {"$ref": "#/$defs/Own"}])
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(lambda each: {"type": "array", "items": each}, inner)
        | st.builds(lambda each: {"type": "object", "properties": {"a": each}}, inner)
        | st.dictionaries(st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1), min_size=1)
    ),
    max_leaves=5,
)
VALUES = st.recursive(
    st.sampled_from([1, "up", None, {"line": 1}]),
    lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"a": inner}),
    max_leaves=3,
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(SCHEMAS, SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
def test_nothing_is_left_to_drop_and_all_that_was_valid_still_is(argument, own, values):
    schema = with_argument(argument, Own={"type": "array", "items": own})
    before = copy.deepcopy(schema)
    result = inlined(schema)
    assert schema == before
    assert Ollama.parameters_as_read(result)["properties"] == result["properties"]
    for value in values:
        if Draft202012Validator(schema).is_valid({"a": value}):
            assert Draft202012Validator(result).is_valid({"a": value})


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
def test_a_tap_to_ollama_changes_only_the_schemas_that_need_it(dialect):
    def body_with(schema):
        return json.dumps(body_of(dialect) | {"tools": [tool_in(dialect, schema)]}, indent=1).encode()

    plain = {**SCHEMA, "additionalProperties": False, "minProperties": 1}
    flags = ("--upstream-dialect", dialect, "--profile", "ollama", "--decoding", "off")
    with Upstream(dialect, lambda seen: "Hi") as server, Proxy("--upstream", server.url, *flags) as proxy:
        for schema in (plain, with_argument(TO_PLACE)):
            httpx.post(proxy.url + path_of(dialect), content=body_with(schema), trust_env=False).raise_for_status()
    untouched, changed = server.model_calls
    assert untouched.raw == body_with(plain)
    assert changed.body == json.loads(body_with({"type": "object", "properties": {"a": PLACE}}))
