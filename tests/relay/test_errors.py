"""Failures reach the client in its own dialect, and are never shown as success."""

import json
import socket

import pytest

from tests.harness import DIALECTS, Cut, Fail, Proxy, Raw, Say
from tests.harness.prompts import body_of, events_in, path_of
from tests.harness.sdks import ERRORS
from tests.harness.wire import data_event, named_event
from tests.relay.lab import CROSSINGS, ROUTES, recorded

OVERLOADED = {"code": 503, "message": "Overloaded", "type": "overloaded_error"}
IN_STREAM = {
    "gemini": json.dumps({"error": OVERLOADED}).encode(),
    "chat": data_event({"choices": [], "error": OVERLOADED}),
    "messages": named_event("error", error=OVERLOADED),
    "responses": named_event("response.failed", response={"status": "failed", "error": OVERLOADED}),
}
TERMINATORS = (b"[DONE]", b"message_stop", b"response.completed", b'"STOP"')


@pytest.mark.kind(41)
@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_a_rate_limit_keeps_its_delay_and_is_not_retried(lab, client, upstream):
    vendor = lab.script(upstream, Fail(429, "Slow down", {"retry-after": "30"}))
    answer = lab.post(client, upstream, stream=True)
    assert (answer.status_code, answer.headers["retry-after"], len(vendor.requests)) == (429, "30", 1)
    assert answer.json()["error"]["message"] == "Slow down"
    assert client != "gemini" or upstream == "gemini" or answer.json()["error"]["details"][0]["retryDelay"] == "30s"
    assert (lab.record.call.outcome, lab.record.call.status) == ("error", 429)


@pytest.mark.kind(41)
@pytest.mark.parametrize(
    "error", [{"message": "x", "details": [{"retryDelay": "6.2s"}]}, {"message": "Please try again in 6200ms."}]
)
def test_a_delay_in_the_body_becomes_a_header(lab, error):
    lab.script("gemini", Fail(429, body={"error": error}))
    assert lab.post("messages", "gemini").headers["retry-after"] == "7"


@pytest.mark.parametrize(("client", "status"), [("messages", 529), ("chat", 503), ("gemini", 503)])
def test_an_overloaded_server_has_a_status_that_the_client_knows(lab, client, status):
    vendor = lab.script("messages", Fail(529))
    assert (lab.post(client, "messages").status_code, len(vendor.requests)) == (status, 1)


@pytest.mark.kind(40)
@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_an_error_that_opens_a_stream_is_a_real_status(lab, client, upstream):
    lab.script(upstream, Raw(IN_STREAM[upstream]))
    answer = lab.post(client, upstream, stream=True)
    assert (answer.status_code, answer.json()["error"]["message"]) == (503, "Overloaded")


@pytest.mark.slow(keep=3)
@pytest.mark.kind(40)
@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_an_error_in_mid_stream_is_the_clients_own_and_ends_it(lab, sdks, client, upstream):
    def half_then_error(seen):
        opening = vendor.render(Cut(Say("A long answer"), after=3 if upstream != "responses" else 4), seen)
        return Raw([*opening.chunks, IN_STREAM[upstream]], delays=[0] * len(opening.chunks) + [0.02])

    vendor = lab.script(upstream, half_then_error)
    answer = lab.post(client, upstream, stream=True)
    assert answer.status_code == 200 and b"Overloaded" in answer.content
    assert not any(mark in answer.content for mark in TERMINATORS)
    assert lab.record.call.outcome == "error" and lab.record.detail.reply.message.text.startswith("A lon")
    if (client, upstream) != ("responses", "responses"):  # this upstream's event is too bare for the SDK
        with pytest.raises(ERRORS, match="Overloaded"):
            sdks[client].ask(lab.model(upstream), stream=True)


@pytest.mark.parametrize("client", DIALECTS)
def test_a_reset_connection_is_recorded_as_cut_with_what_had_come(lab, client):
    lab.script("chat", Cut(Say("A long answer"), reset=True))
    assert b"broke in mid-reply" in lab.post(client, "chat", stream=True).content
    assert (lab.record.call.outcome, lab.record.detail.reply.message.text) == ("cut", "A lon")


OVERFLOWS = [
    Fail(400, "Too much.", code="context_length_exceeded"),
    Fail(400, "This model's maximum context length is 8192 tokens. However, your request has 9000 input tokens."),
    Fail(500, body={"error": {"code": 500, "message": "the request is too big", "type": "exceed_context_size_error"}}),
    Fail(400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
    Fail(400, "prompt is too long: 9000 tokens > 8192 maximum"),
]


@pytest.mark.kind(42)
@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_context_overflow_is_put_in_each_clients_terms(lab, overflow):
    lab.script("chat", lambda seen: overflow)
    claude, opencode, codex = (lab.post(client, "chat", stream=True) for client in ("messages", "chat", "responses"))
    assert claude.status_code == 400 and "prompt is too long" in claude.json()["error"]["message"]
    assert (opencode.status_code, opencode.json()["error"]["code"]) == (400, "context_length_exceeded")
    failed = events_in(codex.content)[-1]
    assert (failed["type"], failed["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")


@pytest.mark.kind(18)
def test_a_name_that_is_too_long_is_not_an_overflow(lab):
    message = "Invalid 'tools[0].function.name': string too long. Expected a string with maximum length 64."
    lab.script("chat", Fail(400, message))
    assert lab.post("messages", "chat").json()["error"]["message"] == message


@pytest.mark.parametrize("client", ["chat", "gemini"])
@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        (Raw("<html><h1>Bad gateway</h1></html>", 502, "text/html"), 502, "answered 502: Bad gateway"),
        (Raw("<html>Sign in</html>", 200, "text/html"), 502, "Sign in"),
        (Raw("", 200), 502, "ended before"),
        (Raw("", 307, headers={"location": "/elsewhere"}), 502, "redirects to /elsewhere"),
        (Raw('{"error":{"code":429,"message":"Busy"}}', 200, "application/json"), 429, "Busy"),
    ],
)
def test_an_answer_that_is_no_reply_is_explained(lab, client, reply, status, words):
    vendor = lab.script("chat", reply)
    answer = lab.post(client, "chat", stream=True)
    assert (answer.status_code, len(vendor.requests)) == (status, 1)
    assert words in answer.json()["error"]["message"]


def test_an_upstream_that_is_down_is_named(lab):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unserved.getsockname()[1]}"
        with Proxy("--upstream", url) as proxy:
            answer = lab.http.post(proxy.url + path_of("gemini"), json=body_of("gemini"))
            assert answer.status_code == 502 and f"cannot reach the upstream {url}" in answer.text
            assert recorded(proxy)[0].call.outcome == "error"


@pytest.mark.parametrize("client", DIALECTS)
@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"{}", b"\xff\xfe", b'{"contents":7,"messages":7,"input":7}', b"[" * 9999]
)
def test_a_malformed_request_is_a_400_with_its_cause(lab, client, body):
    answer = lab.http.post(lab.url(path_of(client)), content=body)
    assert answer.status_code == 400 and answer.json()["error"]["message"].startswith("shimtap: ")


@pytest.mark.parametrize("upstream", [upstream for client, upstream in CROSSINGS if client == "gemini"])
def test_a_hosted_search_is_refused_rather_than_invented(lab, upstream):
    answer = lab.post("gemini", upstream, tools=[{"googleSearch": {}}])
    assert answer.status_code == 400 and "googleSearch" in answer.text
    assert lab.upstreams[upstream].requests == []
