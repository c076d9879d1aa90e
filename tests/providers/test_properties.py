"""Seeded properties of plain schemas and of the search, with no network."""

import random

import pytest
from jsonschema import Draft202012Validator

from proxy.base.records import now_ms
from proxy.store.database import Database
from proxy.store.workarounds import ModelKey, forget_workarounds, read_workarounds, write_workarounds
from shims.errors.workarounds.candidate import CandidateRequest
from shims.errors.workarounds.changes import AlwaysCapAt, OnlyEfforts, Scope, Without, WithoutField, Workaround, adapted
from shims.errors.workarounds.learned import RequestKey
from shims.errors.workarounds.search import Search, SearchLimits
from shims.fitting import plain_schemas
from shims.jsonio import dumps
from shims.model import Failure, Request
from shims.profile import Feature, Profile
from shims.registry import DIALECTS
from tests.harness.rules import subschemas
from tests.store.fixtures import location, postgres  # noqa: F401

LEAVES = [
    {"type": "string", "pattern": "^a"},
    {"type": ["integer", "null"], "minimum": 1},
    {"type": ["integer", "string"]},
    {"const": "a"},
    {"$ref": "#/$defs/node"},
    True,
]


def any_object(rng, depth):
    names = rng.sample(["a", "b", "type", "pattern"], rng.randint(0, 3))
    properties = {name: any_schema(rng, depth - 1) for name in names}
    return {
        "type": "object",
        "properties": properties,
        "required": names[:1],
        "additionalProperties": False,
    }


def any_schema(rng, depth):
    kind = rng.choice(["leaf", "object", "array", "anyOf", "oneOf", "allOf"]) if depth > 0 else "leaf"
    if kind == "leaf":
        return rng.choice(LEAVES)
    if kind == "array":
        return {"type": "array", "items": any_schema(rng, depth - 1), "maxItems": 2}
    return any_object(rng, depth) if kind == "object" else {kind: [any_schema(rng, depth - 1) for _ in range(2)]}


def any_value(rng, depth):
    kind = rng.choice(["a", "b", 1, 5, dict, dict, list]) if depth else rng.choice(["a", 1])
    if kind is dict:
        return {
            name: any_value(rng, depth - 1) for name in rng.sample(["a", "b", "type", "pattern"], rng.randint(0, 3))
        }
    return [any_value(rng, depth - 1)] if kind is list else kind


@pytest.mark.parametrize("seed", range(4))
def test_a_plainer_schema_takes_every_value_that_the_whole_one_declares(seed):
    rng = random.Random(seed)
    taken = 0
    for _ in range(60):
        root = {rng.choice(["anyOf", "oneOf", "allOf"]): [any_object(rng, 2), any_object(rng, 2)]}
        schema = {"type": "object", **root, "$defs": {"node": any_object(rng, 1)}}
        before = dumps(schema)
        plainest = plain_schemas.plainest(schema)
        forms = [plainest, plain_schemas.with_object_root(schema), plain_schemas.without_patterns(schema)]
        assert dumps(schema) == before
        assert {key for node in subschemas(plainest) for key in node} <= set(plain_schemas._KNOWN_EVERYWHERE)
        for value in filter(Draft202012Validator(schema).is_valid, [any_value(rng, 2) for _ in range(60)]):
            taken += 1
            assert all(Draft202012Validator(form).is_valid(value) for form in forms), (schema, value)
    assert taken > 30


def test_references_that_describe_a_huge_tree_stay_small():
    def level(number):
        return {"properties": {name: {"$ref": f"#/$defs/{number + 1}"} for name in "abcdef"}}

    schema = {**level(0), "$defs": {str(number): level(number) for number in range(1, 30)}}
    assert len(dumps(plain_schemas.plainest(schema))) < 100_000


@pytest.mark.parametrize("junk", [None, 7, "x", [], [7], {"a": 7}, [{"required": [[]]}], {"$ref": "#"}])
def test_a_keyword_of_the_wrong_type_breaks_nothing(junk):
    for key in ("properties", "required", "items", "type", "anyOf", "allOf", "$ref", "description", "pattern"):
        schema = {"oneOf": [{"type": "object", key: junk}, {"type": "object"}], key: junk}
        assert plain_schemas.with_object_root(schema)["type"] == "object"
        assert isinstance(plain_schemas.plainest(plain_schemas.without_patterns(schema)), dict)


@pytest.mark.parametrize(
    ("words", "dropped"),
    [
        ("temperature is deprecated", ["temperature"]),
        ("unknown field stream_options", ["stream_options"]),
        ("unknown field 'verbosity'", []),
        ("max_tokens: at most 8192", []),
        ("Nein", []),
    ],
)
def test_an_agents_call_to_its_own_vendor_loses_only_what_we_added(words, dropped):
    doc = {"temperature": 0, "stream_options": {}, "verbosity": "low"}
    request = Request("m", max_tokens=32000)

    def draft(workarounds):
        profile = adapted(Profile(), workarounds)
        body = dumps({key: doc[key] for key in sorted(doc.keys() - profile.refused)})
        sampling = {"temperature": 0}
        rules = DIALECTS["chat"].refusals
        facts = {"request": request, "model": "m", "profile": profile, "sampling": sampling, "forced": sampling}
        return CandidateRequest(
            **facts, body=body + b" " * bool(profile.max_output_tokens), refusals=rules, is_tap=True
        )

    limits = SearchLimits(may_reshape=False, may_prompt=False, may_trim=False, window=None)
    search = Search(RequestKey(request, "s", doc, 0), [], None, limits, draft)
    tried = []
    while search.advance(Failure(400, words)):
        tried += [str(each.change) for each in search.workarounds]
    assert tried == dropped


def test_workarounds_are_stored_until_they_expire_or_are_forgotten(location):  # noqa: F811
    database = Database(location, create=True)
    changes = [WithoutField("seed"), Without(Feature.IMAGES), OnlyEfforts(("low",)), AlwaysCapAt(9)]
    now, last_week = (RequestKey(Request("m"), "s", None, at) for at in (now_ms(), now_ms() - 8 * 86_400_000))
    fresh, stale = (
        [key.named(Workaround(c, Scope.MODEL, is_stated=True), "No \0\ud83d") for c in changes]
        for key in (now, last_week)
    )
    model_keys = [ModelKey("http://a", model, "chat") for model in "abc"]
    for model_key, learned in zip([*model_keys, model_keys[0]], [stale, stale, fresh, fresh + stale], strict=True):
        write_workarounds(database, model_key, learned)
    assert read_workarounds(database) == {model_keys[0]: fresh, model_keys[2]: fresh}
    forget_workarounds(database, model_keys[:1])
    assert list(read_workarounds(database)) == model_keys[2:]
    database.close()
