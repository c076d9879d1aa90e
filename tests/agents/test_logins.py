"""Claude Code and Codex with made-up subscription logins, against a stand-in for their vendor."""

import base64
import json
import re
import time
from datetime import UTC, datetime

import pytest

from tests.commands import User
from tests.harness import NATIVE, EditTask, Fail, Proxy, Raw, Say, Upstream, Usage, agent_argv, run_command
from tests.harness.server import Server

ACCOUNT = "7c1f0e52-made-up-account-3b9d"
CLAUDE_TOKEN = "sk-ant-oat01-made-up-0123456789abcdef"
ALLOWANCE = {
    "claude": lambda used: {"anthropic-ratelimit-unified-5h-utilization": str(used / 100)},
    "codex": lambda used: {"x-codex-primary-used-percent": str(used), "x-codex-primary-window-minutes": "300"},
}


def unsigned_jwt():
    login = {"chatgpt_plan_type": "plus", "chatgpt_account_id": ACCOUNT}
    parts = ({"alg": "none"}, {"exp": int(time.time()) + 86_400, "https://api.openai.com/auth": login}, "made up")
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)


def accounts(seen):
    """Codex asks about the account before anything else, and not through the proxy."""
    account = {
        "id": ACCOUNT,
        "workspace_backend_origin": "https://vendor.invalid",
        "account_routing_override": "NO_CONSTRAINT",
    }
    if "/wham/accounts/check" in seen.path:
        return Raw(json.dumps({"accounts": [account]}), content_type="application/json")
    return Raw("{}", 404, "application/json")


@pytest.fixture(scope="module")
def account_service():
    server = Server(accounts, 0)
    yield f"http://localhost:{server.server_address[1]}"
    server.stop()


def sign_in(user, account_service):
    """Returns the token."""
    if user.agent == "claude":
        user.env["CLAUDE_CODE_OAUTH_TOKEN"] = CLAUDE_TOKEN
        return CLAUDE_TOKEN
    token = unsigned_jwt()
    tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": ACCOUNT}
    login = {"auth_mode": "chatgpt", "last_refresh": datetime.now(UTC).isoformat(), "tokens": tokens}
    (user.home / ".codex").mkdir()
    (user.home / ".codex/auth.json").write_text(json.dumps(login))
    (user.home / ".codex/config.toml").write_text(f'chatgpt_base_url = "{account_service}"\n')
    return token


class Vendor(Upstream):
    """Takes only the login, refuses the fields that shimtap would force, and says how much of the allowance is used."""

    def __init__(self, agent, task, token):
        def script(seen):
            if seen.kind != "generate":
                return Fail(404)
            return Fail(400, f"Unsupported parameter: {seen.sampling}") if seen.sampling else task(seen)

        super().__init__(NATIVE[agent], script, key=token)
        self.agent = agent

    def speak(self, turn):
        raw = super().speak(turn)
        raw.headers = ALLOWANCE[self.agent](10 + len(self.model_calls))
        return raw


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_subscription_is_recorded_untouched_and_replays_with_no_login(agent, account_service, tmp_path):
    user = User(tmp_path / "then", agent)
    token, task = sign_in(user, account_service), EditTask(agent, user.folder)
    with Vendor(agent, task, token) as vendor:
        gateway = ["--upstream", vendor.url, "--upstream-dialect", NATIVE[agent], "--forward-login"]
        done = user.run_agent(task.prompt, *gateway, "--session", "s")
    assert (done.returncode, vendor.refusals) == (0, []), done.stderr
    task.check()
    assert "used about 3% of the subscription's 5h allowance" in done.stderr

    calls = [call["number"] for call in user.json("show", "s")["calls"] if call["purpose"] == "main"]
    sent = [user.ok("show", "s", "--call", number, "--raw", "client-request").stdout.encode() for number in calls]
    assert sent == [seen.raw for seen in vendor.model_calls]

    recording = tmp_path / "s.jsonl"
    user.ok("export", "s", "--no-mask", "-o", recording)
    for file in (recording, *user.db.parent.glob("traces.db*")):
        assert token.encode() not in file.read_bytes()
        assert ACCOUNT.encode() not in file.read_bytes()

    later = User(tmp_path / "later", agent)
    again = EditTask(agent, later.folder)
    # Not --strict, since both offer more with a login: a tool for images, or for tasks in the cloud.
    done = later.run_agent(again.prompt, "--replay", recording, "--fail-on", "results,unused")
    assert done.returncode == 0, done.stderr
    again.check()


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_another_upstream_never_sees_the_login(agent, account_service, tmp_path):
    user = User(tmp_path, agent)
    token = sign_in(user, account_service)
    with Upstream(NATIVE[agent], lambda seen: "Hello." if seen.kind == "generate" else Fail(404)) as upstream:
        user.ok("run", "--upstream", upstream.url, "--upstream-dialect", NATIVE[agent], "--", *agent_argv(agent, "Hi."))
    assert {seen.key for seen in upstream.model_calls} == {"shimtap"}
    assert not [seen for seen in upstream.requests if token in str(seen.headers) or ACCOUNT in str(seen.headers)]


@pytest.mark.parametrize(("agent", "title"), [("claude", "Claude Code"), ("codex", "Codex")])
def test_the_line_that_serve_prints_carries_a_login_and_the_access_token(agent, title, account_service, tmp_path):
    access = {"SHIMTAP_ACCESS_TOKEN": "an-access-token-123"}
    user = User(tmp_path, agent, **access)
    with Vendor(agent, lambda seen: "Hello.", sign_in(user, account_service)) as vendor:
        vendor.strict = False  # here Codex sends an item that the public API does not have
        gateway = ["--upstream", vendor.url, "--upstream-dialect", NATIVE[agent], "--forward-login"]
        with Proxy(*gateway, env=access) as proxy:
            line = re.search(rf"{title}, with a subscription\n(.*)", proxy.log)[1]
            start = f"{line}; claude -p" if agent == "claude" else f"{line} exec --skip-git-repo-check"
            done = run_command(["sh", "-c", f"{start} Hi."], user.folder, user.env)
    assert done.stdout.strip() == "Hello.", done.stderr
    assert not [seen for seen in vendor.requests if "an-access-token" in str(seen.headers)]


def test_on_a_tap_codex_leaves_compaction_to_the_server_and_that_replays(tmp_path):
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "all-so-far"}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    events = [
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {
            "type": "response.completed",
            "response": {"id": "r", "status": "completed", "output": [item], "usage": usage},
        },
    ]

    def script(seen):
        if b"compaction_trigger" in seen.raw:
            return Raw([f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events])
        if b"all-so-far" in seen.raw:
            return "Done."
        return Say(calls=[("exec", {"input": "text(1)"})], usage=Usage(390_000, 10))

    user = User(tmp_path, "codex")
    with Upstream("responses", script, strict=False) as upstream:
        done = user.run_agent("Go.", "--upstream", upstream.url, "--upstream-dialect", "responses", "--session", "s")
    assert done.returncode == 0, done.stderr
    assert "provider: openai" in done.stderr
    calls = user.json("show", "s")["calls"]
    assert [call["purpose"] for call in calls] == ["main", "compaction", "main"]
    assert [each["by"] for each in calls[2]["said"] if each["by"] in ("user", "summary")] == ["summary"]
    assert user.run_agent("Go.", "--replay", "s", "--strict").returncode == 0
