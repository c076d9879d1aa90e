"""Arguments are changed only where the tool's schema refuses them."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from shims.model import Tool
from shims.reply.repairs.value_types import TypeRepairer
from tests.harness import Raw, Upstream
from tests.harness.environment import ROOT
from tests.shims.sloppy import calling, calls_of

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def having(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def delivered(schema, sent):
    [(_, arguments)] = calls_of(calling(json.dumps(sent), tools=[Tool("Note", "", schema)]))
    return arguments


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (having(id=STRING), {"_id": "abc"}),
        (having(id=STRING), {"arguments": {"id": "abc"}}),
        (having(id=INTEGER), {"id": 3.0}),
        (having(id=STRING | {"nullable": True}), {"id": None}),
        (having(id={"anyOf": [STRING, INTEGER], "nullable": True}), {"id": None}),
        (having(id={"enum": ["a"], "nullable": True}), {"id": None}),
        (having(id={"$ref": "#/$defs/s", "nullable": True}) | {"$defs": {"s": STRING}}, {"id": None}),
        (having(id={"enum": [1, "a"]}), {"id": 1.0}),
        (having() | {"patternProperties": {"^x": STRING}, "additionalProperties": INTEGER}, {"x": "1"}),
        (
            having(id={"$ref": "#/$defs/s", **INTEGER})
            | {"$defs": {"s": STRING}, "$schema": "http://json-schema.org/draft-07/schema#"},
            {"id": "1"},
        ),
    ],
)
def test_what_the_schema_accepts_stays_even_beside_a_repair(schema, sent):
    schema = schema | {"properties": schema["properties"] | {"count": INTEGER}}
    assert json.dumps(delivered(schema, sent)) == json.dumps(sent)
    assert json.dumps(delivered(schema, sent | {"count": "3"})) == json.dumps(sent | {"count": 3})


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        (having(["text"], text=STRING), {"Text": 1}, {"text": "1"}),
        (having(text=STRING) | {"additionalProperties": False}, {"Text": "a"}, {"text": "a"}),
        (having(["text"], text=STRING), {"arguments": {"text": "a"}}, {"text": "a"}),
        (having(mode={"enum": ["Read", "Write"]}), {"mode": "read"}, {"mode": "Read"}),
        (having(a=having(id=STRING, n=INTEGER)), {"a": '{"_id": "x", "n": "1"}'}, {"a": {"_id": "x", "n": 1}}),
        (having(a={"anyOf": [having(n=INTEGER), {"type": "null"}]}), {"a": {"n": "1"}}, {"a": {"n": 1}}),
    ],
)
def test_what_the_schema_refuses_is_repaired(schema, sent, meant):
    assert delivered(schema, sent) == meant


DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(30)} | {"30": {}}


@pytest.mark.parametrize(
    "odd", [{"$ref": "#/properties/odd"}, {"$ref": "#/$defs/0"}, {"$ref": "#/no"}, {"type": "word"}, {"pattern": "("}]
)
def test_a_schema_that_cannot_be_applied_proves_nothing(odd):
    sent = {"odd": "a", "count": "3"}
    assert delivered(having(odd=odd, count=INTEGER) | {"$defs": DOUBLING}, sent) == sent


def test_a_remote_reference_is_never_fetched():
    with Upstream("chat", lambda seen: Raw("{}")) as server:
        sent = {"far": "a", "count": "3"}
        assert delivered(having(far={"$ref": f"{server.url}/schema"}, count=INTEGER), sent) == sent
        assert server.requests == []


def test_a_healthy_call_does_not_load_the_validator():
    program = f"""
import sys
from shims.reply.repairs.value_types import TypeRepairer
for value in (3, "3"):
    TypeRepairer({having(n=INTEGER)}).repaired({{"n": value, "other": None}})
    print("jsonschema" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).split() == [b"False", b"True"]


# Few keys and values, all close to each other, so that schemas and arguments often meet.
keys = st.sampled_from(["id", "_id", "ID", "x", "arguments"])
scalars = st.sampled_from([None, True, 0, 1, 1.0, 2.5, "1", "a", "A", "true", "null", "[1]", '{"id": 1}'])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2), max_leaves=3
)
types = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
plain_keywords = [
    st.fixed_dictionaries({"type": types | st.lists(types, min_size=1, max_size=3, unique=True)}),
    st.fixed_dictionaries({"enum": st.lists(scalars, min_size=1, max_size=3)}),
    st.fixed_dictionaries({"const": scalars}),
    st.just({"nullable": True}),
]


def objects(inner):
    optional = {
        "required": st.lists(keys, max_size=1),
        "additionalProperties": st.booleans() | inner,
        "patternProperties": st.dictionaries(st.sampled_from(["^_", "id"]), inner, max_size=1),
    }
    return st.fixed_dictionaries(
        {"type": st.just("object"), "properties": st.dictionaries(keys, inner, max_size=3)}, optional=optional
    )


def composed(inner):
    several = st.dictionaries(
        st.sampled_from(["anyOf", "oneOf", "allOf", "prefixItems"]), st.lists(inner, min_size=1, max_size=2), max_size=1
    )
    one = st.dictionaries(st.sampled_from(["items", "not"]), inner, max_size=1)
    return objects(inner) | st.builds(dict.__or__, several | one, st.one_of(st.just({}), *plain_keywords))


plain = st.one_of(plain_keywords)
schemas = st.recursive(plain | st.just({"$ref": "#/$defs/shared"}), composed, max_leaves=4)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(objects(schemas), plain, st.lists(st.dictionaries(keys, values, max_size=2), min_size=6, max_size=6))
def test_arguments_that_a_real_validator_accepts_are_never_changed(schema, shared, candidates):
    schema |= {"$defs": {"shared": shared}}
    validator, repairer = Draft202012Validator(schema), TypeRepairer(schema)
    for sent in candidates:
        before = json.dumps(sent)
        repaired, changes = repairer.repaired(sent)
        assert (json.dumps(repaired) != before) == bool(changes)
        assert not (changes and validator.is_valid(sent))
