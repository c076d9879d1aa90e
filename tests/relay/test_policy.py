"""One policy for each destination, and one way to send again: what holds where the relay's features meet."""

import json
from itertools import pairwise

import pytest

from proxy.relay.sources.retrying import MAX_ATTEMPTS
from shims.dialect import Route
from shims.jsonio import dumps
from shims.notes import Notes
from shims.profile import Profile
from shims.registry import DIALECTS
from shims.request.outgoing import ClientRequest, Target, encoded, patched
from shims.request.resume.checkpoints import Checkpoints
from shims.request.steps.prompted import ToolsAsText
from shims.request.steps.trim import plan_trim
from tests.harness import Fail, Say, Usage
from tests.harness.prompts import SCHEMA
from tests.harness.replies import Unparsed
from tests.harness.slips import TEXT_FORMS
from tests.relay.lab import notes_of
from tests.relay.site import (
    BROKEN,
    LARGE_TOOLS,
    READ,
    TOOLS,
    WITH_FALLBACK,
    listing,
    ollama,
    site,
    tool_loop,
    words,
)

OWN_FIELD = {"chat_template_kwargs": {"enable_thinking": False}}
WRITTEN_CALL = TEXT_FORMS["hermes"]([READ])


def cautions_of(record):
    return {caution.kind: caution.text for caution in record.detail.warnings}


# Every further request passes the budget and the fallbacks, counts against one limit, and is recorded.


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("outage", [429, 503])
def test_an_outage_during_a_correction_goes_to_the_fallback(stream, outage):
    with site(config=WITH_FALLBACK) as at:
        at.first.script, at.second.script = [Say(calls=[BROKEN]), Fail(outage)], [Say(calls=[READ])]
        answer = at.post(stream=stream, tools=TOOLS)
        record = at.record()
    assert answer.status_code == 200 and "a.txt" in answer.text and "error" not in answer.text
    assert "was not run" in at.second.model_calls[0].results[0]
    assert [attempt.status for attempt in record.detail.attempts] == [200, outage, 200]
    assert [bool(attempt.reason) for attempt in record.detail.attempts] == [False, True, True]
    assert (record.call.fallback, record.call.repairs, record.call.input_tokens) == (True, 1, 240)


def test_with_no_fallback_the_client_hears_of_that_outage_and_may_try_again():
    with site() as at:
        at.first.script = [Say(calls=[BROKEN]), Fail(429, "Slow down", {"retry-after": "7"})]
        answer = at.post(tools=TOOLS)
        assert at.record().call.input_tokens == 120
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "7") and "x-should-retry" not in answer.headers


def test_a_good_reply_stands_if_its_follow_up_fails_everywhere():
    with site(config=WITH_FALLBACK) as at:
        at.first.script, at.second.script = [Say("I cannot.", usage=Usage(20, 5)), Fail(503)], [Fail(503)]
        assert "I cannot." in at.post(tools=LARGE_TOOLS).text
        call = at.record().call
    assert (call.outcome, call.upstream, call.fallback) == ("ok", at.first.url, False)


def test_a_correction_is_stopped_by_the_tokens_that_its_own_call_has_spent():
    with site("--max-tokens", 100) as at:
        at.first.script = lambda seen: Say(calls=[BROKEN])
        assert "--max-tokens" in at.post(tools=TOOLS).text and len(at.first.model_calls) == 1


def test_a_correction_is_no_further_call_for_the_limit_on_calls_or_for_a_fault():
    with site("--max-calls", 1, "--fault", "2:503") as at:
        at.first.script = [Say(calls=[BROKEN]), Say(calls=[READ])]
        assert [at.post(tools=TOOLS).status_code for _ in range(3)] == [200, 503, 400]


def test_refusals_outages_and_corrections_share_one_limit():
    def picky(seen):
        if seen.sampling:
            return Fail(400, f"{next(iter(seen.sampling))} is not supported")
        return Fail(503) if seen.results and len(at.second.model_calls) == 0 else Say(calls=[BROKEN])

    with site(config=WITH_FALLBACK) as at:
        at.first.script = at.second.script = picky
        assert at.post(tools=TOOLS).status_code == 400
        sent = len(at.first.model_calls + at.second.model_calls)
        assert sent == len(at.record().detail.attempts) == MAX_ATTEMPTS


# The window and the cap are worked out once, whatever the request holds.

ON_A_ROUTE = 'upstreams.first = {{ url = "{first}" }}\nroutes = [{{ upstream = "first", upstream_model = "open" }}]\n'


@pytest.mark.parametrize("mode", ["auto", "native", "prompted"])
@pytest.mark.parametrize("client", ["chat", "messages"])
def test_the_servers_cap_holds_from_the_first_request_on_a_route(mode, client):
    tools = {"chat": TOOLS, "messages": [{"name": "read", "input_schema": {"type": "object"}}]}[client]
    with site("--tool-calls", mode, config=ON_A_ROUTE, publishes=listing(65536, cap=4000)) as at:
        for fields in ({}, {"tools": tools}, {}):
            at.post(client, max_tokens=32000, **fields).raise_for_status()
    assert [seen.max_tokens for seen in at.first.model_calls] == [4000] * 3


# A cut prompt is not a model without tools.


def cutting_at(window):
    """Like Ollama, which counts only what it has kept."""
    return lambda seen: Say("Hm.", usage=Usage(min(len(seen.raw) // 4, window), 5))


@pytest.mark.parametrize(
    ("publishes", "counted"), [({}, 4096), ({}, 2050), (listing(5000), 4980), (listing(5000), 2500)]
)
def test_a_cut_prompt_does_not_turn_native_tools_off(publishes, counted):
    tools = [{"type": "function", "function": {"name": "read", "description": words(6000), "parameters": SCHEMA}}]
    with site(publishes=publishes) as at:
        at.first.script = cutting_at(counted)
        for _ in range(2):
            at.post(tools=tools, messages=[{"role": "user", "content": words(3500)}]).raise_for_status()
        assert list(cautions_of(at.record())) == ["input_lost"]
    assert ["tools" in seen.body for seen in at.first.model_calls] == [True, True]


def test_no_finding_advises_prompted_tools_once_auto_has_switched():
    with site() as at:
        at.first.script = lambda seen: Say("I cannot.", usage=Usage(20, 5)) if seen.tools else WRITTEN_CALL
        for _ in range(2):
            assert "a.txt" in at.post(tools=LARGE_TOOLS).text
        assert "--tool-calls prompted" not in at.proxy.cli("show", "s").stdout + at.proxy.log


def test_native_overrules_what_auto_has_learned():
    with site() as at:
        at.first.script = [Fail(400, "open does not support tools"), WRITTEN_CALL, Say(calls=[READ])]
        at.post(tools=TOOLS).raise_for_status()
        at.proxy.__exit__()
        at.proxy.args += ["--tool-calls", "native"]
        at.proxy.__enter__()
        at.post(tools=TOOLS).raise_for_status()
        assert at.first.model_calls[-1].tools and not at.record().detail.warnings


def test_tools_as_text_are_not_kept_if_they_changed_nothing():
    with site() as at:
        at.first.script = lambda seen: Say("Hello.", usage=Usage(20, 5))
        for _ in range(2):
            at.post(tools=LARGE_TOOLS).raise_for_status()
    assert [bool(seen.tools) for seen in at.first.model_calls] == [True, False, True]


# A request is judged against a known window.


def test_a_prompt_that_ollama_would_cut_is_an_overflow_until_its_window_is_enlarged():
    long = [{"role": "user", "content": words(12_000)}]
    with site(publishes=ollama(4096)) as at:
        at.first.script = cutting_at(10**6)
        error = at.post("messages", messages=long).json()["error"]["message"]
        assert "prompt is too long" in error and "OLLAMA_CONTEXT_LENGTH" in error and at.first.model_calls == []
        at.first.publishes = ollama(32768)
        assert at.post("messages", messages=long).status_code == 200 and not at.record().detail.warnings


def test_a_prompt_a_little_over_the_window_is_sent_and_gets_a_warning():
    with site(publishes=ollama(8192)) as at:
        at.first.script = cutting_at(8100)
        at.post(messages=[{"role": "user", "content": words(9658)}]).raise_for_status()
        assert "8,192" in cautions_of(at.record())["input_lost"]
        at.post(messages=[{"role": "user", "content": words(7000)}]).raise_for_status()
        assert not at.record().detail.warnings


@pytest.mark.parametrize(("turns", "status"), [(4, 400), (1, 500)])
def test_a_template_that_misses_the_users_words_shows_an_overflow_only_near_the_window(turns, status):
    with site(publishes=ollama(8192)) as at:
        at.first.script = lambda seen: Fail(500, "no user query found in messages")
        answer = at.post(tools=TOOLS, messages=tool_loop(turns, 2100))
    assert (answer.status_code, "context_length_exceeded" in answer.text) == (status, status == 400)


# A tap stays a tap.

UNCHOSEN = 'upstream = "first"\nupstreams.first = {{ url = "{first}" }}\n'


def test_a_trim_keeps_a_taps_own_fields_and_turns_no_repairs_on():
    sloppy = Say(calls=[("READ", "{'path': 'a'}")])
    with site("--on-overflow", "trim", "--context-window", 8000, config=UNCHOSEN) as at:
        at.first.script = [sloppy]
        answer = at.post(tools=TOOLS, messages=tool_loop(6, 2000), headers={"x-own": "1"}, **OWN_FIELD)
        record = at.record()
    [seen] = at.first.model_calls
    assert seen.body | OWN_FIELD == seen.body and seen.headers["x-own"] == "1" and "removed to fit" in seen.results[0]
    assert '"READ"' in answer.text and record.call.repairs == 0 < record.call.trimmed and "trimmed" in notes_of(record)


@pytest.mark.parametrize(
    ("flags", "script"),
    [([], [Say(calls=[BROKEN]), Say(calls=[READ])]), (["--tool-calls", "prompted"], [WRITTEN_CALL])],
    ids=["a correction", "tools as text"],
)
def test_other_steps_keep_a_taps_own_fields_too(flags, script):
    with site(*flags) as at:
        at.first.script = script
        [call] = at.post(tools=TOOLS, **OWN_FIELD).json()["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == READ[1]
    assert all(seen.body | OWN_FIELD == seen.body for seen in at.first.model_calls)


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("steps", ["trim", "text", "trim text"])
def test_a_step_makes_the_same_change_in_each_dialects_own_json(name, steps):
    dialect, route = DIALECTS[name], Route("generate", model="m", shape="whole")
    target = Target(dialect, "m", Profile())
    chat = DIALECTS["chat"].decode({"model": "m", "messages": tool_loop(5, 300), "tools": TOOLS}, route, Notes())
    doc = encoded(chat, target, Notes(), Checkpoints())[0] | {"own": 1}
    before, request = dumps(doc), dialect.decode(doc, route, Notes())
    steps = [{"trim": plan_trim(request, 1000), "text": ToolsAsText()}[word] for word in steps.split()]

    sent = json.loads(patched(ClientRequest(route, before, doc, request), target, steps).body)
    for step in steps:
        request = step(request, Notes())
    wanted = encoded(request, target, Notes(), Checkpoints())[0]
    assert dialect.decode(sent, route, Notes()) == dialect.decode(wanted, route, Notes())
    assert sent["own"] == 1 and dumps(doc) == before != dumps(sent)


def test_a_trimmed_result_keeps_its_cache_mark():
    mark = {"cache_control": {"type": "ephemeral"}}
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": "long", **mark},
        {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "long", **mark}]},
    ]
    doc = {"messages": [{"role": "user", "content": results}]}
    DIALECTS["messages"].replace_results(doc, {0: "short", 1: "short"})
    assert dumps(doc).count(b"ephemeral") == dumps(doc).count(b"short") == 2


# Where corrections, fallbacks and taps meet.

TOOLS_OF = {
    "messages": [{"name": "read", "input_schema": SCHEMA}],
    "responses": [{"type": "function", "name": "read", "parameters": SCHEMA}],
}
LLAMA_CPP = {"/props": {"default_generation_settings": {"n_ctx": 32768}}}


def test_a_correction_keeps_a_responses_input_that_is_a_string():
    with site(dialect="responses") as at:
        at.first.script = [Unparsed("ollama"), Say(calls=[READ])]
        answer = at.post("responses", tools=TOOLS_OF["responses"], input="Read my diary")
    assert answer.status_code == 200, answer.text
    assert b"Read my diary" in at.first.model_calls[1].raw


def test_a_correction_takes_no_reasoning_state_to_the_fallback():
    with site(config=WITH_FALLBACK, dialect="messages") as at:
        at.first.script, at.second.script = [Say(reasoning="Hm", calls=[BROKEN]), Fail(503)], [Say(calls=[READ])]
        at.post(stream=True, tools=TOOLS, reasoning_effort="high").raise_for_status()
    assert at.second.model_calls and not at.second.refusals and not at.second.model_calls[0].signatures


@pytest.mark.parametrize("status", [401, 404])
def test_a_fallback_that_is_set_up_wrongly_leaves_the_outage_retryable(status):
    with site(config=WITH_FALLBACK) as at:
        at.first.script, at.second.script = [Fail(429)], [Fail(status)]
        assert at.post().status_code == 429


@pytest.mark.parametrize("stream", [False, True])
def test_a_good_answer_is_given_once_when_the_tools_seem_dropped(stream):
    with site() as at:
        at.first.script = lambda seen: Say("Paris.", usage=Usage(20, 5))
        answer = at.post(stream=stream, tools=LARGE_TOOLS)
    assert answer.text.count("Par") == 1


@pytest.mark.parametrize("server", ["ollama", "llama.cpp"])
@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_a_parse_error_in_mid_stream_is_corrected_on_a_tap(dialect, server):
    with site(dialect=dialect, publishes=ollama(32768) if server == "ollama" else LLAMA_CPP) as at:
        at.first.script = [Unparsed(server, text="Reading."), Say(calls=[READ])]
        at.post(dialect, stream=True, tools=TOOLS_OF[dialect])
    assert len(at.first.model_calls) == 2


@pytest.mark.parametrize("error", ["EOF", "unexpected end of JSON input", "Failed to parse JSON: bad gateway page"])
def test_a_gateways_502_is_an_outage_and_no_mistake(error):
    with site(config=WITH_FALLBACK) as at:
        at.first.script = lambda seen: Fail(502, error)
        assert at.post(tools=TOOLS).status_code == 200


def test_nothing_is_trimmed_for_a_window_that_has_been_enlarged():
    with site("--on-overflow", "trim", publishes=ollama(4096)) as at:
        at.post()
        at.first.publishes = ollama(65536)
        at.post(tools=TOOLS, messages=tool_loop(8, 1000))
    assert not any("removed to fit" in result for result in at.first.model_calls[-1].results)


def test_the_window_is_asked_for_again_only_when_a_trim_takes_more():
    with site("--on-overflow", "trim", publishes=ollama(8192)) as at:
        at.post()
        trims = []
        for turns in range(7, 14):
            at.first.probes.clear()
            at.post(tools=TOOLS, messages=tool_loop(turns, 1000)).raise_for_status()
            trims.append((at.record().call.trimmed, bool(at.first.probes)))
    counts = [count for count, _ in trims]
    assert 1 < len(set(counts)) < len(counts)
    assert [asked for _, asked in trims] == [now > before for before, now in pairwise([0, *counts])]
