"""The same dialect on both sides: the client's own request goes on, and the upstream's own bytes come back."""

import json

import httpx
import pytest

from tests.harness import DIALECTS, Proxy, Raw, Say, Upstream
from tests.harness.prompts import body_of, events_in, path_of
from tests.relay.lab import notes_of, recorded

HISTORY = {"gemini": "contents", "chat": "messages", "messages": "messages", "responses": "input"}
NEW_ITEM = {
    "gemini": {"role": "user", "parts": [{"hologram": {}}]},
    "chat": {"role": "user", "content": [{"type": "hologram"}]},
    "messages": {"role": "user", "content": [{"type": "hologram"}]},
    "responses": {"type": "compaction", "encrypted_content": "x"},
}


@pytest.mark.kind(31)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_unknown_fields_items_and_headers_pass(lab, dialect):
    vendor = lab.script(dialect, lambda seen: Raw(vendor.render(Say("Hi"), seen).chunks, headers={"request-id": "r1"}))
    vendor.strict = False
    news = {"next_year": {"a": [1]}, HISTORY[dialect]: [NEW_ITEM[dialect]]}
    headers = {"anthropic-beta": "a,b", "anthropic-version": "2031-01-01", "x-next-year": "1"}
    answer = lab.post(dialect, dialect, headers=headers | {"x-shimtap-session": "ours"}, **news)

    [seen] = vendor.requests
    assert news.items() <= seen.body.items() and headers.items() <= seen.headers.items()
    assert "x-shimtap-session" not in seen.headers
    assert (answer.status_code, answer.headers["request-id"]) == (200, "r1")


def test_a_translation_passes_none_of_them_and_says_so(lab):
    vendor = lab.script("chat", "Hi")
    lab.post("messages", "chat", headers={"anthropic-beta": "a"}, next_year=1).raise_for_status()
    assert "anthropic-beta" not in vendor.requests[0].headers
    assert "dropped: field next_year" in notes_of(lab.record)


@pytest.mark.kind(31)
def test_a_request_that_cannot_be_understood_is_forwarded_and_stored(lab):
    vendor = lab.script("chat", "Hi")
    vendor.strict = False
    assert lab.post("chat", "chat", messages=[{"role": "oracle"}]).status_code == 200
    assert vendor.requests[0].body["messages"] == [{"role": "oracle"}]
    assert "unread" in notes_of(lab.record) and b"oracle" in lab.record.bodies["client_request"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_with_nothing_to_patch_both_legs_are_the_same_bytes(dialect):
    doc = body_of(dialect, stream=True) | ({"stream_options": {"include_usage": True}} if dialect == "chat" else {})
    body = json.dumps(doc, indent=3).encode()
    with (
        Upstream(dialect, [Say("Hi", [("f", {})], "Hmm.")]) as upstream,
        Proxy("--upstream", upstream.url, "--upstream-dialect", dialect, "--decoding", "off") as proxy,
    ):
        answer = httpx.post(proxy.url + path_of(dialect, stream=True), content=body, trust_env=False)
        bodies = recorded(proxy)[0].bodies
    assert upstream.requests[0].raw == bodies["client_request"] == bodies["upstream_request.0"] == body
    assert answer.content == bodies["client_response"] == bodies["upstream_response.0"]


@pytest.mark.kind(36)
def test_usage_is_recorded_but_not_shown_to_a_client_that_did_not_ask(lab):
    lab.script("chat", "Hi")
    events = events_in(lab.post("chat", "chat", stream=True).content)
    assert "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"]) == "Hi"
    assert all(event["choices"] for event in events)
    assert lab.record.call.input_tokens == 120


def test_a_whole_reply_to_a_request_for_a_stream_is_made_one(lab, sdks):
    whole = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
    lab.script("chat", Raw(json.dumps(whole), content_type="application/json"))
    assert sdks["chat"].ask(lab.model("chat"), stream=True).text == "Hi"


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_reply_that_cannot_be_understood_is_passed_on_and_stored(lab, dialect, stream):
    body = b'data: {"novel": "Hi"}\n\n' if stream else b'{"novel": "Hi"}'
    lab.script(dialect, Raw(body, content_type="text/event-stream" if stream else "application/json"))
    answer = lab.post(dialect, dialect, stream=stream)
    assert (answer.status_code, answer.content, lab.record.call.outcome) == (200, body, "ok")
    assert "unread" in notes_of(lab.record) and lab.record.bodies["client_response"] == body
