"""Tool definitions, tool choice and structured output across dialects."""

import json

import pytest

from shims.fitting.fit import Untranslatable
from tests.shims.conversations import calling, chat, function, gemini, others, responses, result, tool_result, tool_use
from tests.shims.pipeline import DONE, carry, decode, delta, fragment, translate

CLOSED = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
OPEN = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string"}}, "required": ["a"]}
PATCH = {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "syntax": "lark", "definition": "x: y"}}
GOALS = {"type": "namespace", "name": "goals", "tools": [{"type": "function", "name": "get", "parameters": OPEN}]}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": OPEN}


@pytest.mark.kind(13)
@pytest.mark.parametrize("field", ["parameters", "parametersJsonSchema"])
@pytest.mark.parametrize("upstream", others("gemini"))
def test_both_of_geminis_schema_fields_become_json_schema(upstream, field):
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "nullable": True}}}
    doc = gemini(tools=[{"functionDeclarations": [{"name": "f", field: schema}, {"name": "g"}]}])
    assert translate("gemini", upstream, doc).seen.tools == {
        "f": {"type": "object", "properties": {"type": {"type": ["string", "null"]}}},
        "g": {"type": "object", "properties": {}},
    }


@pytest.mark.kind(14)
def test_gemini_gets_the_whole_json_schema():
    properties = {"a": {"const": 1}, "b": {"type": ["string", "null"]}, "c": {"$ref": "#/$defs/C"}}
    schema = {"$schema": "x", "type": "object", "properties": properties, "$defs": {"C": {}}}
    [tool] = translate("chat", "gemini", chat(tools=[function(parameters=schema)])).body["tools"]
    assert tool["functionDeclarations"] == [{"name": "f", "parametersJsonSchema": schema}]


@pytest.mark.kind(16)
@pytest.mark.parametrize(
    ("schema", "asked", "strict"), [(CLOSED, None, False), (CLOSED, True, True), (OPEN, True, False)]
)
def test_a_tool_is_strict_only_if_asked_and_possible(schema, asked, strict):
    sent = translate("chat", "responses", chat(tools=[function(parameters=schema, strict=asked)]))
    assert (sent.body["tools"][0]["strict"], sent.seen.tools) == (strict, {"f": schema})
    assert ("strict" in sent.notes) == (schema is OPEN)


@pytest.mark.kind(17)
@pytest.mark.parametrize("upstream", others("responses"))
def test_codex_tools_of_every_kind_are_offered_as_functions(upstream):
    doc = responses(
        {"type": "additional_tools", "tools": [PATCH, SEARCH, {"type": "web_search"}]},
        {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": "*** Begin"},
        {"type": "tool_search_call", "call_id": "b", "execution": "client", "arguments": {"a": "goal"}},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "patched"},
        {"type": "tool_search_output", "call_id": "b", "execution": "client", "tools": [GOALS]},
    )
    sent = translate("responses", upstream, doc)
    assert list(sent.seen.tools) == ["apply_patch", "tool_search", "goals__get"]
    assert "x: y" in sent.seen.tools["apply_patch"]["properties"]["input"]["description"]
    assert [(call.args, call.result) for call in sent.seen.calls] == [
        ({"input": "*** Begin"}, "patched"),
        ({"a": "goal"}, "These tools are now available: goals__get."),
    ]
    assert "dropped: hosted tool web_search" in sent.notes


@pytest.mark.kind(17)
def test_a_call_returns_as_the_kind_of_item_that_codex_declared():
    request = decode("responses", responses(tools=[PATCH, GOALS, SEARCH]))
    calls = {"apply_patch": '{"input":"*** Begin\\n"}', "goals__get": "{}", "tool_search": '{"a":"x"}'}
    reads = [*(fragment(arguments, name, id=name) for name, arguments in calls.items()), delta("tool_calls"), DONE]
    events = carry("chat", "responses", reads, request=request).events
    patch, goal, search = (event["item"] for event in events if event["type"] == "response.output_item.done")
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "*** Begin\n")
    assert (goal["type"], goal["namespace"], goal["name"]) == ("function_call", "goals", "get")
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"a": "x"})


@pytest.mark.kind(18)
@pytest.mark.parametrize("upstream", ["gemini", "chat", "messages", "responses"])
@pytest.mark.parametrize("name", ["n" * 130, "1srv.tool:x"])
def test_a_name_that_the_upstream_refuses_is_changed_and_restored(upstream, name):
    choice = {"type": "function", "function": {"name": name}}
    doc = chat(calling("a", name=name), result("a"), tools=[function(name), function(name + "2")], tool_choice=choice)
    sent = translate("chat", upstream, doc)
    fitted = sent.seen.calls[0].name
    assert list(map(sent.names.get, sent.seen.tools)) == [name, name + "2"]
    assert json.dumps(sent.body).count(f'"{fitted}"') >= 3
    reads = [fragment("{}", fitted), delta("tool_calls")]
    assert carry("chat", "messages", reads, names=sent.names).calls == [(name, "{}")]


@pytest.mark.parametrize(
    ("upstream", "field", "required", "none"),
    [
        ("messages", "tool_choice", {"type": "any"}, {"type": "none"}),
        ("responses", "tool_choice", "required", "none"),
        ("gemini", "toolConfig", *({"functionCallingConfig": {"mode": mode}} for mode in ("ANY", "NONE"))),
    ],
)
def test_tool_choice_is_carried(upstream, field, required, none):
    for mode, sent in (("required", required), ("none", none)):
        assert translate("chat", upstream, chat(tools=[function()], tool_choice=mode)).body[field] == sent


def test_a_choice_among_some_tools_offers_only_those():
    config = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a", "c"]}}
    sent = translate(
        "gemini", "chat", gemini(tools={"functionDeclarations": [{"name": n} for n in "abc"]}, toolConfig=config)
    )
    assert (list(sent.seen.tools), sent.body["tool_choice"]) == (["a", "c"], "required")


@pytest.mark.kind(25)
@pytest.mark.parametrize("upstream", others("gemini"))
def test_a_demand_for_json_becomes_structured_output(upstream):
    config = {"responseMimeType": "application/json", "responseJsonSchema": {**CLOSED, "type": "OBJECT"}}
    assert translate("gemini", upstream, gemini(generationConfig=config)).seen.schema == CLOSED


def test_deferred_tools_are_offered_and_references_are_text():
    reference = [{"type": "tool_reference", "tool_name": "late"}]
    doc = chat(
        tool_use(), tool_result(reference), tools=[{"name": "late", "input_schema": OPEN, "defer_loading": True}]
    )
    seen = translate("messages", "chat", doc).seen
    assert (seen.tools, seen.results) == ({"late": OPEN}, ["The tool late is now available."])


@pytest.mark.parametrize(
    ("client", "doc", "why"),
    [
        ("gemini", gemini(tools=[{"googleSearch": {}}]), "exists to use googleSearch"),
        ("gemini", gemini(tools=[{"urlContext": {}}]), "exists to use urlContext"),
        ("messages", chat(tools=[{"type": "web_search_20250305", "name": "web_search"}]), "exists to use web_search"),
        ("responses", responses(tools=[PATCH, {"type": "web_search"}], tool_choice={"type": "web_search"}), "exists"),
        ("responses", responses(conversation="conv_1"), "'conversation' points at"),
        ("responses", responses({"type": "item_reference", "id": "msg_1"}), "'item_reference' points at"),
    ],
)
def test_a_request_that_only_its_own_vendor_can_answer_is_refused(client, doc, why):
    with pytest.raises(Untranslatable, match=why):
        translate(client, "chat", doc)
