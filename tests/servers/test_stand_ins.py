"""What shimtap relies on in Ollama and llama.cpp, with no proxy in between. The stand-ins must do the same."""

from functools import partial

import pytest

from tests.servers.asking import (
    TOOLS,
    WINDOW,
    chat,
    counted,
    fill_the_cache,
    filler,
    get,
    schemas_that_the_model_reads,
)


def test_the_model_answers(server):
    assert "Paris" in chat(server).json()["choices"][0]["message"]["content"]


@pytest.mark.only("Ollama")
def test_ollama_gives_a_window_only_once_the_model_is_loaded(server):
    server.unload()
    assert get(server, "/api/ps").json() == {"models": []}
    assert {entry["id"] for entry in get(server, "/v1/models").json()["data"]} == {"small:latest", "tooled:latest"}
    chat(server, model="Small").raise_for_status()
    [loaded] = get(server, "/api/ps").json()["models"]
    assert (loaded["name"], loaded["context_length"]) == ("small:latest", WINDOW)


@pytest.mark.only("Ollama")
def test_ollama_lists_models_that_share_weights_under_the_name_that_came_first(server):
    server.unload()
    for model in ("small", "tooled"):
        chat(server, model=model, max_tokens=1).raise_for_status()
    assert [loaded["name"] for loaded in get(server, "/api/ps").json()["models"]] == ["small:latest"]


@pytest.mark.only("Ollama")
def test_ollama_drops_the_oldest_messages_and_then_cuts_the_last(server):
    assert counted(chat(server, filler(2 * WINDOW), "Done.", "Thanks.")) < 50
    assert counted(chat(server, filler(2 * WINDOW), max_tokens=1)) == WINDOW


@pytest.mark.only("Ollama")
def test_ollama_refuses_tools_that_the_template_has_no_place_for(server):
    refusal = chat(server, tools=TOOLS)
    assert refusal.status_code == 400
    assert refusal.json()["error"]["message"].endswith("/small:latest does not support tools")


@pytest.mark.only("Ollama")
def test_ollama_keeps_seven_keywords_of_a_property(server):
    kept = {"type": "object", "description": "d", "required": ["a"], "properties": {"a": {"enum": [1]}}}
    listed = {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/N"}}]}
    lost = {"$ref": "#/$defs/N", "oneOf": [{"type": "string"}], "allOf": [{"type": "string"}], "const": "c"}
    properties = {"kept": {**kept, "minProperties": 1}, "listed": listed, "lost": lost}
    root = {"type": "object", "$defs": {"N": {"type": "integer"}}}
    tool = {"name": "t", "parameters": {**root, "properties": properties, "anyOf": [{"required": ["kept"]}]}}
    [read] = schemas_that_the_model_reads(server, [{"type": "function", "function": tool}])
    assert read == {**root, "properties": {"kept": kept, "listed": listed, "lost": {}}}


@pytest.mark.only("Ollama", "LlamaCppRouter")
def test_a_server_of_several_models_refuses_a_name_that_it_lacks(server):
    refusal = chat(server, model="claude-opus-5")
    assert refusal.status_code == (404 if type(server).__name__ == "Ollama" else 400)
    assert refusal.json()["error"]["message"] == "model 'claude-opus-5' not found"


@pytest.mark.only("LlamaCpp")
def test_llama_cpp_answers_to_any_name_and_gives_its_window_twice(server):
    assert chat(server, model="claude-opus-5").is_success
    [entry] = get(server, "/v1/models").json()["data"]
    assert (entry["id"], entry["meta"]["n_ctx"], "status" in entry) == ("small", WINDOW, False)
    assert get(server, "/props?model=any&autoload=false").json()["default_generation_settings"]["n_ctx"] == WINDOW


@pytest.mark.only("LlamaCppRouter")
def test_the_router_loads_a_model_to_say_its_window_unless_told_not_to(server):
    server.unload()
    assert get(server, "/props").json()["default_generation_settings"]["n_ctx"] == 0
    assert get(server, "/props?model=small&autoload=false").status_code == 400
    [entry] = get(server, "/v1/models").json()["data"]
    assert (entry["status"]["value"], "meta" in entry) == ("unloaded", False)
    assert get(server, "/props?model=small").json()["default_generation_settings"]["n_ctx"] == WINDOW
    [entry] = get(server, "/v1/models").json()["data"]
    assert (entry["status"]["value"], entry["meta"]["n_ctx"]) == ("loaded", WINDOW)


@pytest.mark.only("LlamaCpp", "LlamaCppRouter")
def test_llama_cpp_refuses_a_prompt_that_is_too_long(server):
    refusal = chat(server, filler(2 * WINDOW))
    error = refusal.json()["error"]
    assert (refusal.status_code, error["type"], error["n_ctx"]) == (400, "exceed_context_size_error", WINDOW)
    assert error["n_prompt_tokens"] == pytest.approx(2 * WINDOW, rel=0.1)
    assert f"exceeds the available context size ({WINDOW} tokens)" in error["message"]


@pytest.mark.only("LlamaCpp")
def test_llama_cpp_leaves_out_tools_that_the_template_has_no_place_for(server):
    assert get(server, "/props").json()["chat_template_caps"]["supports_tools"] is False
    assert counted(chat(server, tools=TOOLS)) == counted(chat(server))


@pytest.mark.only("LlamaCpp")
def test_calls_that_each_fit_fail_when_they_fill_the_shared_cache(server):
    failed = [answer for answer in fill_the_cache(server, partial(chat, server)) if not answer.is_success]
    assert len(failed) > 1
    for answer in failed:
        assert (answer.status_code, answer.json()["error"]["message"]) == (500, "Context size has been exceeded.")
