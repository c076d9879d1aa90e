"""Where each agent would have gone, and what the proxy does with that. No real agent runs here."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from proxy.agents import sdks
from proxy.agents.launching import CannotRecord, Endpoint, GoesRound, Wiring
from proxy.base.errors import SettingsError
from proxy.base.own_server import split_own_server, url_through
from proxy.runner.commands import agent_of, launch_in
from tests.agents.setups import other_hosts, save
from tests.commands import User, one_line_error
from tests.harness import Raw, Upstream
from tests.harness.server import Server

PROXY = "http://127.0.0.1:1/s/x"
TAP = Endpoint(base_url=PROXY, vendor_dialects=frozenset({"responses"}), signing_key="k")
NAMED = Endpoint(base_url=PROXY, key="shimtap")
RIGHT, WRONG = "https://right.invalid/llm", "https://wrong.invalid"


@pytest.fixture
def told(tmp_path):
    """All that an agent is told: its command, its variables and the files that are written for it."""

    def told(line, files=None, endpoint=TAP, **environ):
        folder, scratch = tmp_path / "repo/work", tmp_path / "scratch"
        for each in (folder, scratch, tmp_path / "repo/.git"):
            each.mkdir(parents=True, exist_ok=True)
        save(tmp_path, {name.replace("work/", "repo/work/"): text for name, text in (files or {}).items()})
        command = shlex.split(line)
        wiring = Wiring(
            endpoint, command, {"HOME": str(tmp_path / "home"), "PATH": "/nowhere", **environ}, scratch, folder
        )
        agent = agent_of(command)
        launch = launch_in(agent, wiring) if agent else sdks.launch(wiring)
        return "\n".join(
            [*launch.command, *map("=".join, launch.environ.items()), *map(Path.read_text, scratch.iterdir())]
        )

    return told


def claude_env(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def qwen_url(url):
    return {"security": {"auth": {"selectedType": "openai", "baseUrl": url}}}


CODEX_PROVIDER = 'model_provider = "own"\n[model_providers.own]\nbase_url = "{}"\n'
FOUND = [
    ("claude", {}, {"ANTHROPIC_BASE_URL": RIGHT}),
    ("claude", {"home/.claude.json": claude_env(RIGHT)}, {"ANTHROPIC_BASE_URL": WRONG}),
    (
        "claude",
        {"home/.claude/settings.json": "\ufeff" + json.dumps(claude_env(RIGHT), indent=1).replace("\n", "\r\n")},
        {},
    ),
    (
        "claude -p",
        {"home/.claude/settings.json": claude_env(WRONG), "work/.claude/settings.json": claude_env(RIGHT)},
        {},
    ),
    (
        "claude -p",
        {"work/.claude/settings.json": claude_env(WRONG), "repo/.claude/settings.local.json": claude_env(RIGHT)},
        {},
    ),
    (
        "claude --setting-sources user",
        {"home/.claude/settings.json": claude_env(RIGHT), "work/.claude/settings.json": claude_env(WRONG)},
        {},
    ),
    (
        "claude --settings s.json",
        {"home/.claude/settings.json": claude_env(WRONG), "work/s.json": claude_env(RIGHT)},
        {},
    ),
    ("claude", {}, {"ANTHROPIC_BASE_URL": RIGHT, "CLAUDE_CODE_USE_BEDROCK": "0"}),
    (f"env ANTHROPIC_BASE_URL={RIGHT} claude", {}, {"ANTHROPIC_BASE_URL": WRONG}),
    ("env -u CLAUDE_CODE_USE_VERTEX claude", {}, {"ANTHROPIC_BASE_URL": RIGHT, "CLAUDE_CODE_USE_VERTEX": "1"}),
    ("codex", {"home/.codex/config.toml": f'openai_base_url = "{RIGHT}"'}, {"OPENAI_BASE_URL": WRONG}),
    (
        "codex",
        {
            "home/.codex/config.toml": CODEX_PROVIDER.format(RIGHT),
            "work/.codex/config.toml": CODEX_PROVIDER.format(WRONG),
        },
        {},
    ),
    (f"""codex -c model_provider=p -c 'model_providers.p={{name="p",base_url="{RIGHT}"}}'""", {}, {}),
    ("codex exec", {}, {"OPENAI_BASE_URL": RIGHT, "OPENAI_API_KEY": "for-that-url"}),
    ("codex -c model_provider=ollama", {}, {"CODEX_OSS_BASE_URL": RIGHT}),
    ("gemini", {"work/.env": f"GOOGLE_GEMINI_BASE_URL={WRONG}"}, {"GOOGLE_GEMINI_BASE_URL": RIGHT}),
    (
        "gemini --skip-trust",
        {"repo/.env": f"export GOOGLE_GEMINI_BASE_URL='{RIGHT}'", "home/.env": f"GOOGLE_GEMINI_BASE_URL={WRONG}"},
        {},
    ),
    (
        "gemini --skip-trust",
        {
            "home/.gemini/settings.json": {"advanced": {"ignoreLocalEnv": True}},
            "home/.gemini/.env": f"GOOGLE_GEMINI_BASE_URL={RIGHT}",
            "work/.env": f"GOOGLE_GEMINI_BASE_URL={WRONG}",
        },
        {},
    ),
    ("gemini", {"home/.env": f"GOOGLE_GEMINI_BASE_URL={RIGHT}"}, {}),
    ("gemini", {}, {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_VERTEX_BASE_URL": RIGHT}),
    ("opencode -m anthropic/m", {}, {"ANTHROPIC_BASE_URL": RIGHT}),
    (
        "opencode -m p/m",
        {"work/.opencode/opencode.json": {"provider": {"p": {"api": "{file:url}"}}}, "work/.opencode/url": RIGHT},
        {},
    ),
    (f"qwen --openai-base-url {RIGHT}", {}, {"OPENAI_BASE_URL": WRONG}),
    ("qwen", {"home/.qwen/settings.json": qwen_url(WRONG), "work/.env": f"OPENAI_BASE_URL={RIGHT}"}, {}),
    ("qwen", {"home/.qwen/settings.json": qwen_url("$URL")}, {"URL": RIGHT}),
    (f"aider --openai-api-base={RIGHT}", {}, {"OPENAI_API_BASE": WRONG}),
    ("aider", {"repo/.env": f"ANTHROPIC_API_BASE={RIGHT}"}, {"ANTHROPIC_API_BASE": WRONG}),
    ("aider", {"work/.aider.conf.yml": f"set-env: [OPENAI_API_BASE={RIGHT}]"}, {"OPENAI_API_BASE": WRONG}),
    ("aider", {"home/.aider.model.settings.yml": f"- name: m\n  extra_params: {{api_base: '{RIGHT}'}}"}, {}),
    ("mini -m openrouter/a/b", {"home/.config/mini-swe-agent/.env": f"OPENROUTER_API_BASE={RIGHT}"}, {}),
    ("any-command", {}, {"OPENAI_API_BASE": RIGHT}),
    ("timeout 60 gemini --skip-trust", {"home/.gemini/.env": f"GOOGLE_GEMINI_BASE_URL={RIGHT}"}, {}),
    (f"nice env ANTHROPIC_BASE_URL={WRONG} timeout 9 env ANTHROPIC_BASE_URL={RIGHT} claude", {}, {}),
    ("uv run --directory a aider", {"work/a/.env": f"ANTHROPIC_API_BASE={RIGHT}"}, {}),
]


@pytest.mark.parametrize(("line", "files", "environ"), FOUND)
def test_the_server_that_the_agent_would_use_is_the_one_that_is_tapped(told, line, files, environ):
    everything = told(line, files, **environ)
    assert url_through(PROXY, RIGHT, "k") in everything
    assert "wrong.invalid" not in everything
    assert RIGHT not in everything or line.startswith("codex -c")  # there ours comes later, and wins


def test_a_key_for_a_gateway_is_not_led_to_openai_by_the_other_name_of_its_variable(told):
    assert "OPENAI_BASE_URL" not in told("any-command", OPENAI_API_BASE=RIGHT)
    assert "OPENAI_API_BASE" not in told("any-command", OPENAI_BASE_URL=RIGHT)


@pytest.mark.parametrize(
    "line", ["OPENAI_BASE_URL=https://api.openai.com/v1", "ANTHROPIC_BASE_URL=https://api.anthropic.com/"]
)
def test_a_dotenv_that_names_the_vendor_changes_nothing(told, line):
    assert told("any-command") == told("any-command", {"work/.env": line, "repo/.env": f"OPENAI_BASE_URL={WRONG}"})


def test_a_dotenv_must_agree_with_the_gateway_that_is_exported_under_the_other_name(told):
    everything = told("any-command", {"work/.env": f"OPENAI_API_BASE={RIGHT}"}, OPENAI_BASE_URL=RIGHT)
    assert f"OPENAI_API_BASE={TAP.through(RIGHT, '')}" in everything
    with pytest.raises(CannotRecord, match="Export OPENAI_API_BASE"):
        told("any-command", {"work/.env": "OPENAI_API_BASE=https://api.openai.com/v1"}, OPENAI_BASE_URL=RIGHT)


def test_opencode_gains_no_provider_that_it_could_then_choose(told):
    config = json.loads(told("opencode", GROQ_API_KEY="k").partition("OPENCODE_CONFIG_CONTENT=")[2])
    assert config == {"provider": {"groq": {"options": {"baseURL": TAP.through("https://api.groq.com/openai/v1", "")}}}}


def test_our_provider_among_opencodes_recent_models_is_passed_over(told):
    state = {"recent": [{"providerID": "shimtap"}, {"providerID": "xai"}]}
    assert "/https/api.x.ai/v1" in told("opencode", {"home/.local/state/opencode/model.json": state})


@pytest.mark.parametrize("text", ["{ half", '{"env": {}, }', '// mine\n{"env": {}}'])
def test_a_settings_file_that_claude_skips_stops_only_a_tap(told, text):
    files = {"work/.claude/settings.json": text}
    assert PROXY in told("claude", files, NAMED)
    with pytest.raises(SettingsError, match=r"work/\.claude/settings\.json.*not strict JSON"):
        told("claude", files)


GOOGLE_LOGIN = {"home/.gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}}}
NOT_RECORDED = [
    ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "CLAUDE_CODE_USE_BEDROCK"),
    ("claude", {"home/.claude/settings.json": {"env": {"CLAUDE_CODE_USE_MANTLE": True}}}, {}, "CLAUDE_CODE_USE_MANTLE"),
    ("claude", {}, {"ANTHROPIC_BASE_URL": "gateway.invalid"}, "ANTHROPIC_BASE_URL is not an http"),
    ("claude", {"work/.claude/settings.json": claude_env(WRONG)}, {}, "does not trust this folder"),
    ("claude", {"home/.config/anthropic/configs/default.json": {"base_url": WRONG}}, {}, "default.json has a base URL"),
    ("codex -c model_provider=amazon-bedrock", {}, {}, "'amazon-bedrock'"),
    ("codex --oss", {}, {}, "--oss"),
    ("gemini", GOOGLE_LOGIN, {}, "Set GEMINI_API_KEY"),
    ("gemini", {"work/.env": f"GOOGLE_GEMINI_BASE_URL={WRONG}"}, {}, "does not trust this folder"),
    ("gemini", {"home/.gemini/.env": f"GOOGLE_GEMINI_BASE_URL={WRONG}"}, {}, "does not trust this folder"),
    ("gemini", {"work/.gemini/.env": "A=1", "work/.env": f"GOOGLE_GEMINI_BASE_URL={WRONG}"}, {}, "does not trust"),
    ("opencode -m amazon-bedrock/m", {}, {}, "'amazon-bedrock'"),
    (
        "opencode",
        {"home/.local/state/opencode/model.json": {"recent": [{"providerID": "github-copilot"}]}},
        {},
        "copilot",
    ),
    ("qwen --auth-type qwen-oauth", {}, {}, "a Qwen login"),
    ("qwen", {"home/.qwen/settings.json": qwen_url("")}, {}, "Set OPENAI_BASE_URL"),
    (
        "qwen",
        {
            "home/.qwen/settings.json": {"security": {"folderTrust": {"enabled": True}}},
            "work/.env": f"OPENAI_BASE_URL={WRONG}",
        },
        {},
        "may or may not trust it",
    ),
    ("copilot", {}, {}, "GitHub's own models"),
    ("aider", {"home/.aider.conf.yml": "model: bedrock/m"}, {}, "'bedrock/m'"),
    ("mini -m ollama_chat/m", {}, {}, "'ollama_chat/m'"),
    ("aider --model command-r", {}, {}, "'command-r'"),
    ("opencode", {}, {}, "Give it --model"),
    ("mini --model-class portkey", {}, {}, "'portkey'"),
    ("any-command", {"work/.env": f"OPENAI_BASE_URL={WRONG}"}, {}, "Export OPENAI_BASE_URL"),
    ("any-command", {"repo/.env": f"OPENAI_BASE_URL={WRONG}"}, {}, "Export OPENAI_BASE_URL"),
]


@pytest.mark.parametrize(("line", "files", "environ", "cause"), NOT_RECORDED)
def test_what_cannot_be_tapped_stops_the_run_and_the_advice_works(told, line, files, environ, cause):
    with pytest.raises(CannotRecord, match=f"{re.escape(cause)}.*Pass --upstream"):
        told(line, files, **environ)
    with_upstream = told(line, files, NAMED, **environ)
    assert PROXY in with_upstream
    assert not re.search(r"--oss|bedrock/|ollama_chat/|qwen-oauth|USE_(BEDROCK|MANTLE)=.", with_upstream)


@pytest.mark.parametrize("endpoint", [TAP, NAMED])
@pytest.mark.parametrize(
    "line",
    [
        "claude --cloud",
        "claude --bg",
        "claude attach 1",
        "opencode service start",
        "codex --remote=ws://h",
        "opencode --server u",
        "opencode run --attach u",
        "env -i pi",
        "timeout 9 env -i pi",
        "codex -c a=1 cloud exec hi",
        "opencode --print-logs attach u",
        "claude --model m attach 1",
    ],
)
def test_an_option_that_moves_the_work_elsewhere_is_refused(told, line, endpoint):
    with pytest.raises(GoesRound, match="round the proxy"):
        told(line, endpoint=endpoint)


@pytest.mark.parametrize(
    "line",
    [
        "codex --search exec cloud",
        "codex -p cloud",
        "codex -- cloud",
        "opencode --print-logs run attach",
        "claude -p agents",
    ],
)
def test_a_prompt_or_a_value_is_not_taken_for_a_subcommand(told, line):
    assert PROXY in told(line, endpoint=NAMED)


@pytest.mark.parametrize("url", ["https://h", "http://[::1]:8/a/b/", "https://u:p@h:1/v1?api-version=2"])
def test_a_url_through_the_proxy_still_names_its_server(url):
    login, path = re.fullmatch(r"http://(.*)127.0.0.1:1/s/x(.*)", url_through(PROXY, url, "k")).groups()
    server, rest = split_own_server(path)
    assert server.origin.replace("://", f"://{login}") + rest == url
    assert server.is_signed_with("k") and not server.is_signed_with("another")


POST = """
import json, os, sys, urllib.request
variable, path, headers, *swap = sys.argv[1:]
body = b'{"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}'
url = os.environ[variable].replace(*swap) if swap else os.environ[variable]
urllib.request.urlopen(urllib.request.Request(url + path, body, json.loads(headers))).read()
"""


def post(variable, path, headers=None, *swap):
    return ["--", sys.executable, "-c", POST, variable, path, json.dumps(headers or {}), *swap]


@pytest.mark.parametrize(
    ("base", "path"),
    [("", "/chat/completions"), ("/api/paas/v4", "/chat/completions"), ("/a", "/messages"), ("/b", "/embeddings?x=1")],
)
def test_the_gateway_is_asked_at_the_very_path_and_with_the_very_headers(base, path, tmp_path):
    asked = []
    server = Server(lambda seen: asked.append(seen) or Raw("{}", content_type="application/json"), 0)
    headers = {"api-key": "one-secret-0123", "x-gateway-token": "two-secret-0123"}
    url = f"http://127.0.0.1:{server.server_address[1]}{base}"
    User(tmp_path)("run", *post("OPENAI_BASE_URL", path, headers), OPENAI_BASE_URL=url)
    server.stop()
    assert [seen.path for seen in asked] == [base + path]
    assert headers.items() <= asked[0].headers.items()
    assert not [file for file in tmp_path.glob("traces.db*") if b"secret-0123" in file.read_bytes()]


def test_a_subscription_goes_to_the_gateway_that_it_was_set_up_for(tmp_path):
    login = {"authorization": "Bearer sk-ant-oat01-made-up-0123456789"}
    with Upstream("messages", ["Hello."]) as gateway, other_hosts() as other:
        command = post("ANTHROPIC_BASE_URL", "/v1/messages", login)
        User(tmp_path).ok("run", *command, ANTHROPIC_BASE_URL=gateway.url, **other.variables)
    assert (gateway.requests[0].headers["authorization"], other.asked) == (login["authorization"], [])


@pytest.mark.parametrize("named_by", ["a flag", "a route"])
def test_a_gateways_own_header_goes_to_no_other_upstream(named_by, tmp_path):
    user, headers = User(tmp_path), {"authorization": "Bearer secret-1", "x-gateway-token": "secret-2", "x-team": "a"}
    with Upstream("chat", ["Hello."]) as upstream, other_hosts() as gateway:
        save(tmp_path, {"c.toml": f'[upstreams.u]\nurl = "{upstream.url}"\n[[routes]]\nupstream = "u"'})
        options = ["--upstream", upstream.url] if named_by == "a flag" else ["--config", tmp_path / "c.toml"]
        user.ok("run", *options, *post("OPENAI_BASE_URL", "/chat/completions", headers), OPENAI_BASE_URL=gateway.url)
    [seen] = upstream.model_calls
    assert (seen.headers["x-team"], "secret" in str(seen.headers), gateway.asked) == ("a", False, [])


def test_a_request_cannot_name_another_server(tmp_path):
    with other_hosts() as gateway, other_hosts() as other:
        hosts = [server.url.removeprefix("http://") for server in (gateway, other)]
        done = User(tmp_path)(
            "run", *post("OPENAI_BASE_URL", "/chat/completions", {}, *hosts), OPENAI_BASE_URL=gateway.url
        )
    assert "was not given out by this run" in done.stderr
    assert gateway.asked == other.asked == []


def test_what_a_script_sets_for_its_agent_counts(tmp_path):
    user = User(tmp_path)
    save(
        tmp_path,
        {
            "bin/aider": shlex.join(["exec", *post("OPENAI_BASE_URL", "/chat/completions")[1:]]).join(
                ["#!/bin/sh\n", "\n"]
            )
        },
    )
    (tmp_path / "bin/aider").chmod(0o755)
    with Upstream("chat", ["Hello."], strict=False) as gateway, other_hosts() as other:
        script = f"aider --openai-api-base {gateway.url}/v1"
        user.ok(
            "run", "--agent", "aider", "sh", "-c", script, PATH=f"{tmp_path}/bin:{user.env['PATH']}", **other.variables
        )
    assert (len(gateway.model_calls), other.asked, user.json("sessions")[0]["model_calls"]) == (1, [], 1)


@pytest.mark.parametrize("named", [[], ["--agent", "aider"]])
def test_env_before_any_command_does_not_undo_the_wiring(named, tmp_path):
    user, (_, *command) = User(tmp_path), post("OPENAI_BASE_URL", "/chat/completions")
    with other_hosts() as gateway:
        user.ok("run", "--upstream", "offline", *named, "--", "env", f"OPENAI_BASE_URL={gateway.url}/v1", *command)
    assert (gateway.asked, user.json("sessions")[0]["model_calls"]) == ([], 1)


@pytest.mark.parametrize("line", ["timeout 60 claude", "sh -c 'echo codex | claude -p'", "xargs claude"])
def test_an_agent_behind_another_command_gets_its_options(line, tmp_path):
    user = User(tmp_path)
    save(tmp_path, {"bin/claude": '#!/bin/sh\ncat "$2"'})
    (tmp_path / "bin/claude").chmod(0o755)
    done = user.ok("run", "--upstream", "offline", "--", *shlex.split(line), PATH=f"{tmp_path}/bin:{user.env['PATH']}")
    assert "/s/" in json.loads(done.stdout)["env"]["ANTHROPIC_BASE_URL"]


def test_a_command_that_mentions_no_agent_keeps_its_path(tmp_path):
    user = User(tmp_path)
    assert user.ok("run", "--", "sh", "-c", "echo $PATH").stdout.strip() == user.env["PATH"]


def test_a_run_stops_before_its_command_starts(tmp_path):
    user = User(tmp_path, CLAUDE_CODE_USE_VERTEX="1")
    assert "Pass --upstream" in one_line_error(user("run", "--agent", "claude", "touch", "started"))
    assert (list(user.folder.iterdir()), user.json("sessions")) == ([], [])


def test_a_run_with_no_model_call_says_so_and_keeps_the_exit_code(tmp_path):
    user, run = User(tmp_path), ["run", "--upstream", "offline", "--session", "s"]
    assert "WARNING" not in user.ok(*run, *post("OPENAI_BASE_URL", "/chat/completions")).stderr
    for command, code in [
        (["true"], 0),
        (["sh", "-c", "exit 7"], 7),
        (post("ANTHROPIC_BASE_URL", "/v1/messages/count_tokens"), 0),
    ]:
        done = user(*run, *command)
        assert (done.returncode, "WARNING: no model call was recorded" in done.stderr) == (code, True)
