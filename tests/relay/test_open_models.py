"""Small windows, slips and missing tool calling, through the running proxy."""

import json

import httpx
import pytest

from proxy.base.settings import Settings
from proxy.relay.policy.knowledge import ModelKnowledge
from proxy.relay.upstreams.routing import Upstreams
from shims.dialect import Route
from shims.dialects.chat import DIALECT as CHAT
from tests.harness import DIALECTS, Fail, Proxy, Raw, Say, Upstream, Usage
from tests.harness.prompts import SCHEMA, body_of, events_in, path_of
from tests.harness.sdks import ERRORS, SDKS
from tests.harness.slips import TEXT_FORMS, chat_stream, piece
from tests.relay.lab import notes_of, recorded

BROKEN = '{"path": "a" "b"'
READ = ("read", {"path": "a.txt"})
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
GEMINI_CLI = {"user-agent": "GeminiCLI/0.72.0/m"}


class Bench:
    """A proxy with no flag but --upstream and --model, in front of a scripted chat server."""

    def __init__(self, *flags, publishes=None, env=None):
        self.upstream = Upstream("chat")
        self.upstream.publishes = publishes or {}
        self.flags, self.env = flags, env

    def __enter__(self):
        self.upstream.__enter__()
        self.proxy = Proxy("--upstream", self.upstream.url, "--model", "open", *self.flags, env=self.env).__enter__()
        self.http = httpx.Client(trust_env=False, timeout=60)
        return self

    def __exit__(self, *exception):
        self.http.close()
        self.proxy.__exit__()
        self.upstream.__exit__()

    def begin(self, session, *replies):
        self.session = session
        self.url = f"{self.proxy.url}/s/{session}"
        self.upstream.requests.clear()
        self.upstream.script = replies[0] if callable(replies[0]) else list(replies)
        return self

    def chat(self, headers=None, **fields):
        return self.http.post(self.url + path_of("chat"), json=body_of("chat") | fields, headers=headers)

    @property
    def record(self):
        return recorded(self.proxy, self.session)[-1]


@pytest.fixture(scope="module")
def shared():
    with Bench() as bench:
        yield bench


@pytest.fixture
def begin(shared, request):
    return lambda *replies: shared.begin(f"s{abs(hash(request.node.name))}", *replies)


every_client = pytest.mark.parametrize(("client", "stream"), [(each, s) for each in DIALECTS for s in (True, False)])


@every_client
def test_a_slip_is_mended_noted_and_counted(begin, client, stream):
    bench = begin(Say("Reading.", [("functions.READ", "{'path': 'a.txt', 'limit': '5',}")]))
    heard = SDKS[client](bench.url).ask("open", stream)
    assert (heard.text, heard.calls) == ("Reading.", [("read", {"path": "a.txt", "limit": 5})])
    assert bench.record.call.repairs == notes_of(bench.record).count("repaired: ") == 3
    assert bench.http.get(f"{bench.proxy.url}/api/sessions/{bench.session}").json()["summary"]["repairs"] == 3


@every_client
def test_the_model_hears_of_a_call_past_repair_and_makes_it_again(begin, client, stream):
    other = ("read", {"path": "b.txt"})
    bench = begin(Say("Reading.", [other, ("read", BROKEN)]), Say(calls=[other, READ]))
    heard = SDKS[client](bench.url).ask("open", stream)
    assert (heard.text, heard.calls) == ("Reading." if stream else "", [other, READ])
    accepted, error = bench.upstream.model_calls[1].results
    assert "accepted" in accepted and "was not run" in error and BROKEN in error
    call = bench.record.call
    assert (call.outcome, call.repairs, call.tool_calls, call.input_tokens) == ("ok", 1, 2, 240)


@pytest.mark.parametrize("client", DIALECTS)
def test_a_model_that_keeps_failing_ends_in_an_error_that_is_not_worth_a_retry(begin, client):
    bench = begin(lambda seen: Say(calls=[("read", BROKEN)]))
    with pytest.raises(ERRORS, match="cannot be used"):
        SDKS[client](bench.url).ask("open", True)
    assert [len(seen.results) for seen in bench.upstream.model_calls] == [0, 1, 2]
    assert (bench.record.detail.failure.status, bench.record.call.input_tokens) == (400, 360)


def test_a_call_cut_at_the_cap_is_not_asked_for_again(begin):
    bench = begin(Say(calls=[("read", '{"path": "a')], usage=Usage(input=120, output=64)))
    [choice] = bench.chat(tools=TOOLS, max_tokens=64).json()["choices"]
    assert (choice["finish_reason"], choice["message"].get("tool_calls")) == ("length", None)


def test_a_repairing_tap_keeps_a_healthy_replys_bytes(begin):
    reply = chat_stream({"content": "a <"}, {"content": " b", "new": 1}, piece('{"path":', "read"), piece(' "a"}'))
    bench = begin(reply)
    answer = bench.chat(tools=TOOLS, stream=True, stream_options={"include_usage": True})
    assert (answer.content, bench.record.call.repairs) == (b"".join(reply.chunks), 0)


@pytest.mark.parametrize("flags", [["--model", "open", "--repair", "off"], []], ids=["repairs off", "no model chosen"])
def test_a_tap_is_otherwise_left_alone(flags):
    reply = chat_stream(piece("{'path': 'a'}", "READ"))
    with Upstream("chat", [reply]) as upstream, Proxy("--upstream", upstream.url, *flags) as proxy:
        body = body_of("chat", stream=True) | {"tools": TOOLS, "stream_options": {"include_usage": True}}
        assert httpx.post(proxy.url + path_of("chat"), json=body, trust_env=False).content == b"".join(reply.chunks)


def test_a_call_in_a_fence_is_a_finding(begin):
    bench = begin(f"```\n{TEXT_FORMS['hermes']([READ])}```")
    assert SDKS["messages"](bench.url).ask("open", True).calls == []
    assert "looks like a tool call" in bench.proxy.cli("show", bench.session).stdout


def test_slow_arguments_bring_more_than_pings():
    slow = chat_stream(piece('{"path": "', "read"), *[piece("a")] * 8, piece('"}'))
    with Bench(env={"SHIMTAP_HEADER_WAIT": "0.01", "SHIMTAP_KEEPALIVE": "0.01"}) as bench:
        bench.begin("slow", lambda seen: Raw(slow.chunks, delays=0.05))
        heard = SDKS["messages"](bench.url).ask("open", True)
        events = [event["type"] for event in events_in(bench.record.bodies["client_response"])]
    assert (heard.text, heard.calls) == ("", [("read", {"path": "a" * 8})])
    assert "ping" in events and "ping " * 4 not in " ".join(events)


# No tool calling.

LARGE_TOOLS = [{"type": "function", "function": {"name": "read", "description": "Reads. " * 300, "parameters": SCHEMA}}]


def without_tool_calling(when_offered):
    def model(seen):
        if seen.tools:
            return when_offered
        assert '"name":"read"' in seen.system and not seen.calls
        answered = "<tool_response>\nalpha\n</tool_response>" in seen.user_texts
        return "It says alpha." if answered else TEXT_FORMS["hermes"]([READ])

    return model


@pytest.mark.parametrize(
    ("flags", "publishes", "when_offered", "native_tries"),
    [
        (["--tool-calls", "prompted", "--repair", "off"], {}, None, 0),
        (
            [],
            {
                "/props": {
                    "default_generation_settings": {"n_ctx": 8192},
                    "chat_template_caps": {"supports_tools": False},
                }
            },
            None,
            0,
        ),
        ([], {}, Fail(400, "registry.example/open does not support tools"), 1),
        ([], {}, Say("I cannot read files.", usage=Usage(input=20, output=5)), 1),
    ],
    ids=["told", "published", "refused", "dropped in silence"],
)
def test_a_model_without_tool_calling_gets_its_tools_as_text(flags, publishes, when_offered, native_tries):
    with Bench(*flags, publishes=publishes) as bench:
        bench.begin("s", without_tool_calling(when_offered))
        said = bench.chat(tools=LARGE_TOOLS).json()["choices"][0]["message"]
        [call] = said["tool_calls"]
        history = [*body_of("chat")["messages"], said, {"role": "tool", "tool_call_id": call["id"], "content": "alpha"}]
        last = bench.chat(tools=LARGE_TOOLS, messages=history).json()["choices"][0]["message"]
        assert (said["content"], json.loads(call["function"]["arguments"])) == (None, READ[1])
        assert (last["content"], bench.record.call.repairs) == ("It says alpha.", 0)
        assert sum(bool(seen.tools) for seen in bench.upstream.model_calls) == native_tries
        assert bench.proxy.log.count("takes no tools") == (not flags)


def test_a_broken_written_call_is_asked_for_again():
    with Bench("--tool-calls", "prompted") as bench:
        bench.begin("s", TEXT_FORMS["hermes"]([("open", {})]), TEXT_FORMS["hermes"]([READ]))
        assert SDKS["gemini"](bench.url).ask("open", True).calls == [READ]
        assert "there is no tool named open" in bench.upstream.model_calls[1].user_texts[-1]


def test_native_keeps_to_native_and_says_that_the_tools_were_dropped():
    with Bench("--tool-calls", "native") as bench:
        bench.begin("s", Say("I cannot.", usage=Usage(input=20, output=5)))
        assert bench.chat(tools=LARGE_TOOLS).json()["choices"][0]["message"]["content"] == "I cannot."
        assert [caution.kind for caution in bench.record.detail.warnings] == ["tools_dropped"]
        assert "--tool-calls prompted" in bench.proxy.log


# The window.

SERVERS = {
    "llama.cpp": {"/v1/models": {"data": [{"id": "a.gguf", "meta": {"n_ctx": 32768, "n_ctx_train": 131072}}]}},
    "llama.cpp's router": {"/props": {"default_generation_settings": {"n_ctx": 32768}}},
    "vLLM": {"/v1/models": {"data": [{"id": "other", "max_model_len": 4096}, {"id": "open", "max_model_len": 32768}]}},
    "Ollama": {"/api/ps": {"models": [{"name": "open:latest", "context_length": 32768}]}},
    "LM Studio": {
        "/api/v1/models": {
            "models": [
                {
                    "key": "open",
                    "max_context_length": 131072,
                    "loaded_instances": [{"config": {"context_length": 32768}}],
                }
            ]
        }
    },
    "older LM Studio": {
        "/api/v0/models": {"data": [{"id": "open", "max_context_length": 131072, "loaded_context_length": 32768}]}
    },
    "OpenRouter": {
        "/v1/models": {"data": [{"id": "open", "context_length": 131072, "top_provider": {"context_length": 32768}}]}
    },
}
SILENT = {
    "nothing": {},
    "only the trained size": {"/v1/models": {"data": [{"id": "open", "meta": {"n_ctx_train": 131072}}]}},
    "another model": {"/api/ps": {"models": [{"name": "open:70b", "context_length": 4096}]}},
    "nonsense": {
        "/props": [],
        "/api/ps": {"models": [7, {"name": "open", "context_length": "x"}]},
        "/v1/models": {"data": 3},
    },
}


@pytest.mark.parametrize("server", [*SERVERS, *SILENT])
def test_the_loaded_window_is_found_where_each_server_gives_it(server):
    with Upstream("chat") as upstream:
        upstream.publishes = (SERVERS | SILENT)[server]
        destination = Upstreams(Settings(upstream=f"{upstream.url}/v1", model="open")).choose(
            CHAT, Route("generate"), ""
        )
        facts = ModelKnowledge(None, None).facts_before_serving(destination, load=False)
    assert facts.window == (32768 if server in SERVERS else None)


@pytest.mark.parametrize(("flags", "window"), [([], 32768), (["--context-window", "20000"], 20000)])
def test_each_dialects_listing_gives_the_window(flags, window):
    with Bench(*flags, publishes=SERVERS["vLLM"]) as bench:
        url = bench.proxy.url
        assert bench.http.get(f"{url}/v1/models").json()["data"][0]["context_length"] == window
        assert bench.http.get(f"{url}/v1beta/models/open").json()["inputTokenLimit"] == window
        assert (
            bench.http.get(f"{url}/v1/models", headers={"x-api-key": "k"}).json()["data"][0]["max_input_tokens"]
            == window
        )


def small_model(window, bytes_per_token, *, cuts=False):
    def model(seen):
        tokens = len(seen.raw) // bytes_per_token
        if tokens > window and not cuts:
            return Fail(400, f"the request exceeds the available context size ({window} tokens)")
        return Say(calls=[READ], usage=Usage(input=min(tokens, window), output=10))

    return model


def read_logs(bench, turns, headers=None):
    """A tool loop whose every result is a tenth of 32k tokens. Returns the last response."""
    history = body_of("chat")["messages"]
    for turn in range(turns):
        answer = bench.chat(headers, tools=TOOLS, messages=history)
        if not answer.is_success:
            break
        said = answer.json()["choices"][0]["message"]
        log = f"log {turn}\n" + "all is well in the service\n" * 480
        history += [said, {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": log}]
    return answer


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize(
    ("publishes", "bytes_per_token", "refusals"),
    [(SERVERS["vLLM"], 4, 0), (SERVERS["vLLM"], 2, 0), ({}, 4, 1)],
    ids=["window known", "dense text", "window unknown"],
)
def test_gemini_cli_is_trimmed_in_large_steps(publishes, bytes_per_token, refusals):
    with Bench(publishes=publishes) as bench:
        bench.begin("s", small_model(32768, bytes_per_token))
        assert read_logs(bench, 24, GEMINI_CLI).is_success
        records = recorded(bench.proxy, "s", 24)
    sent = bench.upstream.model_calls
    assert len(sent) - 24 == refusals
    assert all("is well" in seen.results[-1] and seen.user_texts == sent[0].user_texts for seen in sent[1:])
    trimmed = [record.call.trimmed for record in records]
    assert trimmed == sorted(trimmed) and 1 < len(set(trimmed)) <= 24 // bytes_per_token + 1
    assert sum("removed to fit" in result for result in sent[-1].results) == trimmed[-1]
    assert f"trimmed: the {trimmed[-1]} oldest tool results" in notes_of(records[-1])


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize(
    ("flags", "headers", "status"),
    [([], {}, 400), (["--on-overflow", "trim"], {}, 200), (["--on-overflow", "error"], GEMINI_CLI, 400)],
)
def test_other_clients_get_the_error_unless_the_user_says_otherwise(flags, headers, status):
    with Bench(*flags, publishes=SERVERS["vLLM"]) as bench:
        assert read_logs(bench.begin("s", small_model(32768, 4)), 14, headers).status_code == status


def test_a_server_that_cuts_the_prompt_in_silence_is_named_with_its_cure():
    with Bench() as bench:
        read_logs(bench.begin("s", small_model(4096, 4, cuts=True)), 6)
        cautions = [[each.kind for each in record.detail.warnings] for record in recorded(bench.proxy, "s", 6)]
        assert (cautions[:2], cautions[-2:]) == ([[], []], [["input_lost"]] * 2)
        assert bench.proxy.log.count("larger window") == 1
        assert "larger window" in bench.proxy.cli("show", "s").stdout
