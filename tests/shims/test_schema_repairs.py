"""Arguments are changed only where the tool's schema refuses them."""

import json
import random
import subprocess
import sys

import pytest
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
KEYS = ["id", "_id", "x", "arguments"]
SCALARS = [None, True, 0, 1, 1.0, 2.5, "1", "a", "A", "true", "null", "[1]", '{"id": 1}']
TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]


def any_value(dice, depth):
    inner = [any_value(dice, depth - 1) for _ in range(2 * bool(depth))]
    return dice.choice([dice.choice(SCALARS), inner, dict(zip(dice.sample(KEYS, 2), inner, strict=False))])


def any_object(dice, depth):
    schema = {"type": "object", "properties": {key: any_schema(dice, depth) for key in dice.sample(KEYS, 2)}}
    optional = {
        "required": [dice.choice(KEYS)],
        "additionalProperties": dice.choice([False, any_schema(dice, depth)]),
        "patternProperties": {dice.choice(["^_", "id", "."]): any_schema(dice, depth)},
    }
    return schema | {key: value for key, value in optional.items() if dice.random() < 0.4}


def any_schema(dice, depth):
    parts = [
        lambda: {"type": dice.choice(TYPES)},
        lambda: {"type": dice.sample(TYPES, 2)},
        lambda: {"enum": dice.sample(SCALARS, 3)},
        lambda: {"const": dice.choice(SCALARS)},
        lambda: {"nullable": True},
    ]
    if depth:
        parts += [
            lambda: {"$ref": "#/$defs/shared"},
            lambda: any_object(dice, depth - 1),
            lambda: {dice.choice(["items", "not"]): any_schema(dice, depth - 1)},
            lambda: {
                dice.choice(["anyOf", "oneOf", "allOf"]): [
                    any_schema(dice, depth - 1) for _ in range(dice.randint(1, 2))
                ]
            },
        ]
    return {key: value for part in dice.sample(parts, dice.randint(1, 2)) for key, value in part().items()}


def test_arguments_that_a_real_validator_accepts_are_never_changed():
    dice, outcomes = random.Random(0), set()
    for _ in range(150):
        schema = any_object(dice, 2) | {"$defs": {"shared": any_schema(dice, 0)}}
        validator, repairer = Draft202012Validator(schema), TypeRepairer(schema)
        for _ in range(30):
            sent = {key: any_value(dice, dice.randint(0, 2)) for key in dice.sample(KEYS, dice.randint(1, 2))}
            before, is_valid = json.dumps(sent), validator.is_valid(sent)
            is_changed = json.dumps(repairer.repaired(sent)[0]) != before
            assert not (is_valid and is_changed), (schema, sent)
            outcomes.add((is_valid, is_changed))
    assert len(outcomes) == 3
