"""One conversation, session or process must not reach into another."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Fail, Proxy, Say, Upstream, clean_env
from tests.harness.environment import ROOT
from tests.harness.prompts import body_of, path_of
from tests.relay.lab import Lab, archive_of, notes_of


class Run:
    """A three-turn chat conversation that is the same in every run of one test."""

    def __init__(self, lab, prefix="", upstream="chat"):
        self.lab, self.prefix, self.model = lab, prefix, lab.model(upstream)
        self.messages = [{"role": "user", "content": lab.session}]

    def turn(self):
        body = {"model": self.model, "messages": self.messages}
        answer = self.lab.http.post(self.lab.proxy.url + self.prefix + path_of("chat"), json=body)
        if answer.is_success:
            self.messages += [answer.json()["choices"][0]["message"], {"role": "user", "content": "Go on."}]
        return answer


def counting(seen):
    return f"Reply {len(seen.assistant_texts)}."


def sessions_of(lab, upstream="chat"):
    """The test's calls, by session."""
    by_session = {}
    for call in archive_of(lab.proxy).find_calls():
        if call.model == lab.model(upstream):
            by_session.setdefault(call.session_id, []).append(call)
    return list(by_session.values())


def is_one_chain(calls):
    return [call.parent_id for call in calls] == [None, *(call.id for call in calls[:-1])]


@pytest.mark.parametrize("upstream", ["chat", "messages"])
def test_identical_named_runs_keep_their_own_parents(lab, upstream):
    lab.script(upstream, counting)
    runs = [Run(lab, f"/s/{lab.session}{name}", upstream) for name in "ab"]
    for _ in range(3):
        for run in runs:
            run.turn()
    assert [is_one_chain(calls) for calls in sessions_of(lab, upstream)] == [True, True]
    assert len(json.loads(lab.proxy.cli("export", f"{lab.session}a", "--format", "atif").stdout)["steps"]) == 6


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("together", [False, True], ids=["in turns", "at once"])
@pytest.mark.parametrize("clients", [8, 40], ids=["in memory", "more than it holds"])
def test_identical_unnamed_clients_each_go_on_with_a_conversation_of_their_own(lab, together, clients):
    lab.script("chat", counting)
    runs = [Run(lab) for _ in range(clients)]
    with ThreadPoolExecutor(8 if together else 1) as pool:
        for _ in range(3):
            list(pool.map(Run.turn, runs))
    assert [(len(calls), is_one_chain(calls)) for calls in sessions_of(lab)] == [(3, True)] * clients


def test_they_still_do_after_a_restart():
    with Lab() as lab:
        lab.script("chat", counting)
        runs = [Run(lab) for _ in range(3)]
        for run in [*runs, runs[0]]:
            run.turn()
        lab.restart()
        for run in [*runs[1:], *runs]:
            run.turn()
    assert [(len(calls), is_one_chain(calls)) for calls in sessions_of(lab)] == [(3, True)] * 3


def test_a_failed_turn_leaves_its_conversation_free_for_the_retry(lab):
    lab.script("chat", "Hi.", "Hi.", Fail(503), "Bye.", "Bye.")
    first, second = Run(lab), Run(lab)
    for run in (first, second, first, first, second):
        run.turn()
    assert sorted([call.outcome for call in calls] for calls in sessions_of(lab)) == [
        ["ok", "error", "ok"],
        ["ok", "ok"],
    ]


def test_an_unnamed_client_does_not_join_a_named_run_that_is_the_same(lab):
    lab.script("chat", counting)
    unnamed, named = Run(lab), Run(lab, f"/s/{lab.session}")
    for run in (unnamed, named, unnamed, named):
        run.turn()
    assert [(len(calls), is_one_chain(calls)) for calls in sessions_of(lab)] == [(2, True)] * 2


def test_a_conversation_resumed_under_a_new_name_has_its_parent_in_the_old_session(lab):
    lab.script("chat", counting)
    run = Run(lab, f"/s/{lab.session}")
    run.turn()
    run.prefix += "-resumed"
    run.turn()
    [old], [new] = sessions_of(lab)
    assert new.parent_id == old.id


def asking_for(schema):
    return {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": schema}}


@pytest.mark.parametrize(
    "message",
    [
        "Invalid schema for response_format 'response': In context=(), 'oneOf' is not permitted.",
        "response_format: the keyword uniqueItems is unsupported",
        "json_schema did not compile",
    ],
)
def test_one_bad_schema_lowers_no_other_request(lab, message):
    vendor = lab.script("chat", lambda seen: Fail(400, message) if "bad" in (seen.schema or {}) else "{}")
    assert lab.post("gemini", "chat", **asking_for({"type": "object", "bad": 1})).status_code == 200
    assert lab.post("gemini", "chat", **asking_for({"type": "object"})).status_code == 200
    formats = [seen.body["response_format"]["type"] for seen in vendor.model_calls]
    assert formats == ["json_schema", "json_object", "json_schema"]


def test_a_model_without_the_feature_is_asked_for_it_once(lab):
    vendor = lab.script("chat", lambda seen: Fail(400, "json_schema is not supported") if seen.schema else "{}")
    for _ in range(2):
        lab.post("gemini", "chat", **asking_for({"type": "object"})).raise_for_status()
    assert [bool(seen.schema) for seen in vendor.model_calls] == [True, False, False]


def test_a_bad_tool_costs_strict_mode_in_its_own_conversation_only(lab):
    def strict(seen):
        return seen.body["tools"][0]["function"].get("strict", False)

    failure = Fail(400, "Invalid schema for function 'f': the keyword 'not' cannot be used with strict")
    vendor = lab.script("chat", lambda seen: failure if strict(seen) and "not" in seen.tools["f"] else "Hi")
    closed = {"type": "object", "properties": {}, "additionalProperties": False}
    for session, schema in [("bad", closed | {"not": {}}), ("bad", closed | {"not": {}}), ("good", closed)]:
        tools = [{"type": "function", "name": "f", "parameters": schema, "strict": True}]
        body = body_of("responses", lab.model("chat")) | {"tools": tools}
        lab.http.post(f"{lab.url('')}{session}/v1/responses", json=body).raise_for_status()
    assert [strict(seen) for seen in vendor.model_calls] == [True, False, False, True]


def test_a_refusal_met_in_translation_leaves_a_taps_own_field_alone(lab):
    refusal = Fail(400, "parallel_tool_calls is not supported")
    vendor = lab.script("chat", refusal, "Hi", "Hi")
    lab.post("responses", "chat", parallel_tool_calls=False, tools=[{"type": "function", "name": "f"}])
    tools = [{"type": "function", "function": {"name": "f"}}]
    lab.post("chat", "chat", parallel_tool_calls=False, tools=tools)
    assert ["parallel_tool_calls" in seen.body for seen in vendor.model_calls] == [True, False, True]
    assert "parallel_tool_calls" not in notes_of(lab.record)


def test_a_tap_passes_every_value_of_a_repeated_header(lab):
    vendor = lab.script("messages", Say("Hi"))
    headers = [("x-api-key", "dummy"), ("anthropic-beta", "one,two"), ("anthropic-beta", "three")]
    lab.http.post(lab.url(path_of("messages")), json=body_of("messages", lab.model("messages")), headers=headers)
    assert vendor.requests[0].headers["anthropic-beta"] == "one,two, three"


EMBEDDED = """
import gc, logging, signal, sys, urllib.request

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    levels = [logging.getLogger(name).level for name in ("", "uvicorn.error", "opentelemetry")]
    return gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval(), handlers, levels

before = state()
from sqlmodel import SQLModel
from proxy.app import Service
from proxy.relay.server.background import in_background
from proxy.base.settings import Settings

logging.basicConfig(level=0, stream=sys.stdout)
before[-1][0] = 0
service = Service(Settings(db="traces.db", port=0, upstream=sys.argv[1]))
with in_background(service):
    urllib.request.urlopen(service.url + "/v1/chat/completions", sys.argv[2].encode()).read()
    assert state() == before, (state(), before)
    assert not SQLModel.metadata.tables
"""


@pytest.mark.slow
def test_a_proxy_in_someone_elses_process_changes_nothing_global_and_logs_no_key(tmp_path):
    with Upstream("chat", ["Hi"]) as upstream:
        command = [sys.executable, "-c", EMBEDDED, f"{upstream.url}?code=made-up-key", json.dumps(body_of("chat"))]
        env = clean_env(tmp_path) | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert upstream.requests[0].path.endswith("?code=made-up-key")
    assert "/v1/chat/completions" in done.stdout and "made-up-key" not in done.stdout


def test_a_base_url_explains_itself_and_a_session_may_be_named_like_a_version(lab):
    with Proxy("--upstream", "offline") as proxy:
        for path in ("/v1", "/v1beta/", "/s/x/v1"):
            assert "base URL" in lab.http.get(proxy.url + path).json()["message"]
        lab.http.post(f"{proxy.url}/s/v2/v1/chat/completions", json=body_of("chat")).raise_for_status()
        assert [lab.http.get(f"{proxy.url}{root}/sessions/v2").status_code for root in ("", "/api")] == [200, 200]
        assert [session["session"] for session in proxy.json("sessions")] == ["v2"]
