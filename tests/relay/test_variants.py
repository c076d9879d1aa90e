"""A variant's edits beside the relay's other features."""

import json

import httpx
import pytest

from proxy.base.records import CLIENT_REQUEST
from tests.harness import DIALECTS, Fail, Proxy, Say, Upstream
from tests.harness.prompts import body_of, key_header, path_of
from tests.relay.lab import notes_of, recorded
from tests.relay.test_logins import HEADERS
from tests.shims.conversations import calling, chat, function, result

LEAN = 'drop_tools = ["web*", "absent"]\nappend_system = "Be brief."\nmax_result_tokens = 300\n'
LONG = "start " + "word " * 3000 + "end"
TOOLS = [function("read"), function("web_fetch")]


@pytest.fixture
def lean(tmp_path):
    (tmp_path / "lean.toml").write_text(LEAN)
    return tmp_path / "lean.toml"


def serving(upstream, dialect, lean, *options):
    return Proxy("--upstream", upstream.url, "--upstream-dialect", dialect, "--variant", lean, *options)


def post(proxy, dialect, body, path=None, headers=None):
    url = f"{proxy.url}/s/one{path or path_of(dialect)}"
    answer = httpx.post(url, json=body, headers=headers or key_header(dialect, "dummy"), trust_env=False)
    return answer.raise_for_status().json()


def loop(turns, **fields):
    history = [each for n in range(turns) for each in (calling(f"c{n}", name="read"), result(f"c{n}", f"{n} {LONG}"))]
    return chat(*history, tools=TOOLS, **fields)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_model_and_the_reports_get_the_edited_request_and_the_record_keeps_the_clients(dialect, lean):
    with Upstream(dialect, lambda seen: "Fine.") as upstream, serving(upstream, dialect, lean) as proxy:
        post(proxy, "chat", loop(1, user="me"))
        [record] = recorded(proxy)
        proxy.wait_for("variant lean: drop_tools 'absent' matched nothing")
        page = httpx.get(f"{proxy.url}/sessions/{record.call.session_id}", trust_env=False).text
    [seen] = upstream.model_calls
    assert (list(seen.tools), seen.system, len(seen.results[0]) < 2000) == (["read"], "Be brief.", True)
    assert ("user" in seen.body) == (dialect == "chat")
    assert json.loads(record.bodies[CLIENT_REQUEST]) == loop(1, user="me")
    assert "edited: drop_tools 'web*': dropped web_fetch" in notes_of(record)
    report = proxy.json("show", "one")
    assert (report["summary"]["variant"], report["variant"]["text"]) == ("lean", LEAN)
    assert [tool["name"] for tool in report["breakdown"]["tools"]] == ["read"]
    assert report["findings"][0]["text"] == "Warning: in the variant lean, drop_tools 'absent' matched nothing"
    assert "max_result_tokens = 300" in page
    assert proxy.cli("prompts", "show", "--raw").stdout == "Be brief."


def test_a_trim_and_tools_as_text_start_from_the_edited_request(lean):
    options = ["--context-window", 2000, "--on-overflow", "trim", "--tool-calls", "prompted"]
    with Upstream("chat", lambda seen: "Fine.") as upstream, serving(upstream, "chat", lean, *options) as proxy:
        post(proxy, "chat", loop(3))
        post(proxy, "chat", loop(8))
        assert [bool(record.call.trimmed) for record in recorded(proxy, count=2)] == [False, True]
    for seen in upstream.model_calls:
        assert ('"read"' in seen.system, "web_fetch" in seen.system, "Be brief." in seen.system) == (True, False, True)
        assert "characters were cut" in seen.user_texts[-1]


def test_a_fallback_gets_the_edits_once(lean, tmp_path):
    with Upstream("chat", lambda seen: Fail(503)) as down, Upstream("messages", [Say("Fine.")]) as spare:
        config = tmp_path / "config.toml"
        config.write_text(
            f'upstream = "a"\n[upstreams.a]\nurl = "{down.url}"\nfallbacks = ["b"]\n'
            f'[upstreams.b]\nurl = "{spare.url}"\ndialect = "messages"\n'
        )
        with Proxy("--config", config, "--variant", lean) as proxy:
            post(proxy, "chat", loop(1))
    assert [(seen.system, list(seen.tools)) for seen in spare.model_calls] == [("Be brief.", ["read"])]


@pytest.mark.parametrize("dialect", ["responses", "chat"])
def test_a_chain_is_edited_once_and_replays(dialect, lean, tmp_path):
    def converse(proxy):
        previous = None
        for text in ("One.", "Two.", "Three."):
            asked = [{"role": "developer", "content": "Rules."}] * (not previous) + [{"role": "user", "content": text}]
            previous = post(proxy, "responses", {"model": "m", "input": asked, "previous_response_id": previous})["id"]

    with Upstream(dialect, lambda seen: "Fine.") as upstream, serving(upstream, dialect, lean) as proxy:
        converse(proxy)
    assert [seen.system.count("Be brief.") for seen in upstream.model_calls] == [1, 1, 1]
    assert proxy.cli("export", "one", "-o", tmp_path / "one.jsonl").returncode == 0
    with Proxy("--replay", tmp_path / "one.jsonl", "--strict", "--variant", lean) as replaying:
        converse(replaying)
    assert replaying.process.returncode == 0
    assert "was not made with it" not in replaying.log


def test_a_token_count_and_a_subscriptions_call_are_left_alone(lean):
    body = body_of("messages") | {"system": "Rules."}
    login = HEADERS["messages"] | {"user-agent": "claude-cli/2.1.0", "anthropic-version": "2023-06-01"}
    turn = body | {"tools": [{"name": "web_fetch", "input_schema": {"type": "object"}}]}
    with Upstream("messages", ["Fine."]) as upstream, serving(upstream, "messages", lean, "--forward-login") as proxy:
        assert "a subscription's traffic is never edited" in proxy.log
        post(
            proxy, "messages", {key: body[key] for key in ("model", "system", "messages")}, "/v1/messages/count_tokens"
        )
        post(proxy, "messages", turn, headers=login)
        proxy.wait_for("not made: .*--disallowedTools")
    assert [seen.body["system"] for seen in upstream.requests if seen.kind == "count"] == ["Rules."]
    assert upstream.model_calls[0].body == turn
    assert [finding["kind"] for finding in proxy.json("show", "one")["findings"]] == ["not_edited"]


def test_a_prompt_that_names_another_working_folder_is_warned_of(tmp_path):
    (tmp_path / "copied.md").write_text("Be brief.\nWorking directory: /then")
    (tmp_path / "copied.toml").write_text('system_prompt = "copied.md"')
    with Proxy("--upstream", "offline", "--variant", tmp_path / "copied.toml") as proxy:
        for folder in ("/then", "/now"):
            system = {"role": "system", "content": f"Working directory: {folder}"}
            post(proxy, "chat", {"model": "m", "messages": [system, {"role": "user", "content": "Hi"}]})
    [finding] = proxy.json("show", "one")["findings"]
    assert (finding["kind"], finding["calls"]) == ("other_folder", [2])
