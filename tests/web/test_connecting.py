"""The commands that the viewer hands out, run in a shell against a proxy with and without an access token."""

import json
import subprocess
import sys

import pytest

from tests.analysis.toy_agent import laboratory

TOKEN = "a-made-up-access-token"
CHAT = "/v1/chat/completions", {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
GEMINI = "/v1beta/models/m:generateContent", {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
ASK = f"import openai; print(openai.OpenAI().chat.completions.create(**{CHAT[1]}))"


@pytest.fixture(scope="module")
def guarded():
    with laboratory(env={"SHIMTAP_ACCESS_TOKEN": TOKEN}) as lab:
        yield lab


def get(lab, path):
    return lab.http.get(lab.proxy.url + path, auth=("me", TOKEN)).raise_for_status()


def shell(lab, command, **variables):
    lab.upstream.script[:] = ["Again."]
    return subprocess.run(["sh", "-c", command], env=lab.proxy.env | variables, capture_output=True, text=True).stdout


def curl_of(lab, session, request, query="", **headers):
    path, body = request
    lab.upstream.script[:] = ["Hello."]
    headers["x-shimtap-session"] = session
    lab.http.post(lab.proxy.url + path + query, json=body, headers=headers).raise_for_status()
    call = get(lab, f"/api/sessions/{session}").json()["calls"][0]["id"]
    return get(lab, f"/api/calls/{call}/curl/client").text


def test_the_empty_page_has_lines_that_work_with_a_token(browser):
    with laboratory(env={"SHIMTAP_ACCESS_TOKEN": TOKEN}) as lab:
        page = browser.new_page(http_credentials={"username": "me", "password": TOKEN})
        page.goto(lab.proxy.url)
        assert TOKEN not in page.content()
        lines = page.locator(".recipes pre").last.inner_text()
        page.close()
        assert "Again." in shell(lab, f'{lines}\n{sys.executable} -c "{ASK}"', SHIMTAP_ACCESS_TOKEN=TOKEN)


@pytest.mark.parametrize(
    ("session", "request_", "query", "headers"),
    [
        ("as-key", CHAT, "", {"authorization": f"Bearer {TOKEN}"}),
        ("in-query", GEMINI, f"?key={TOKEN}", {}),
        ("in-header", CHAT, "", {"x-shimtap-token": TOKEN}),
    ],
)
def test_curl_gets_past_the_access_token(guarded, session, request_, query, headers):
    command = curl_of(guarded, session, request_, query, **headers)
    assert TOKEN not in command
    assert "Again." in shell(guarded, command, API_KEY=TOKEN)
    assert TOKEN not in json.dumps(guarded.upstream.requests[-1].headers)
    assert "Again." in shell(guarded, command, API_KEY="my-own-key", SHIMTAP_ACCESS_TOKEN=TOKEN)
    assert get(guarded, f"/api/sessions/{session}").json()["summary"]["requests"] == 1


def test_curl_has_a_key_where_the_client_had_it_in_the_query(lab):
    command = curl_of(lab, "query", CHAT, "?key=the-clients-own-key")
    assert "Again." in shell(lab, command, API_KEY="my-own-key")
    assert lab.upstream.requests[-1].key == "my-own-key"


def test_only_the_keys_own_header_gets_the_key(lab):
    headers = {"authorization": "Bearer the-clients-own-key", "x-team-secret": "a-secret-of-the-team"}
    command = curl_of(lab, "secrets", CHAT, **headers)
    assert command.count("$API_KEY") == 1
    assert "Again." in shell(lab, command, API_KEY="my-own-key")
    assert "x-team-secret" not in lab.upstream.requests[-1].headers
    assert "Again." in shell(lab, command, API_KEY="my-own-key", HEADER_X_TEAM_SECRET="mine")
    assert lab.upstream.requests[-1].headers["x-team-secret"] == "mine"


def test_curl_adds_no_call_to_a_session_that_the_agent_named_or_that_was_inferred(lab):
    for headers in ({"user-agent": "claude-cli/2.1.0", "x-claude-code-session-id": "agents-own"}, {}):
        lab.upstream.script[:] = ["Hello."]
        lab.http.post(lab.proxy.url + CHAT[0], json=CHAT[1], headers=headers)
        report = lab.report("last")
        assert "Again." in shell(lab, lab.get(f"/api/calls/{report['calls'][-1]['id']}/curl/client").text)
        assert lab.report(report["id"])["summary"]["requests"] == report["summary"]["requests"]
