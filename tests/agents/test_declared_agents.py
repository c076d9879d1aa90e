"""Agents that the config declares: a toy, and Cline with the table that the manual gives for it."""

import json
import re
import sys

import pytest

from tests.agents.setups import other_hosts, save
from tests.commands import User, one_line_error
from tests.harness import Proxy, Say, Upstream, run_command
from tests.harness.environment import ROOT
from tests.study.lab import DONE, write_task

READY_TABLES = "".join(re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/reference/agents.md").read_text()))
TOY = """
import json, os, subprocess, sys, time, urllib.request
if "--version" in sys.argv:
    sys.exit(print("Toy v1.2.3 (test)"))
system = f"You are Toy. Run {time.time_ns()}. Working directory: {os.getcwd()}"
messages = [{"role": "system", "content": system}, {"role": "user", "content": f"<<{os.getpid()}>>{sys.argv[-1]}"}]
body = json.dumps({"model": os.environ["TOY_MODEL"], "messages": messages}).encode()
headers = {"authorization": "Bearer " + os.environ["TOY_KEY"], "user-agent": "some-sdk/9"}
request = urllib.request.Request(os.environ["TOY_URL"] + "/chat/completions", body, headers)
with urllib.request.urlopen(request) as reply:
    subprocess.run(json.load(reply)["choices"][0]["message"]["content"], shell=True)
"""
TABLE = """
[agents.toy]
headless = "toy --yes {prompt}"
env = { TOY_URL = "{url}/v1", TOY_MODEL = "{model}", TOY_KEY = "{key}" }
"""
RULES = """
version = "toy --version"
system_prompt = "You are Toy"
injected = '<<\\d+>>'
volatile = 'Run \\d+'
"""


def user_with(base, config, program=TOY):
    user = User(base, SHIMTAP_CONFIG=str(base / "config.toml"))
    save(base, {"config.toml": config, "bin/toy": f"#!{sys.executable} -S\n{program}"})
    (base / "bin/toy").chmod(0o755)
    user.env["PATH"] = f"{base / 'bin'}:{user.env['PATH']}"
    return user


@pytest.fixture
def upstream():
    with Upstream("chat", lambda seen: "touch done.txt") as upstream:
        yield upstream


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("start", [["toy", "Hi."], ["--agent", "toy", "sh", "-c", "toy Hi."]])
def test_the_shortest_table_records_it_under_its_own_name(start, upstream, tmp_path):
    user = user_with(tmp_path, TABLE)
    user.ok("run", "--upstream", upstream.url, "--model", "m", *start, TOY_KEY="theirs", TOY_URL="http://127.0.0.1:9")
    assert [(seen.model, seen.key) for seen in upstream.requests] == [("m", "shimtap")]
    assert json.loads(user.ok("show", "last", "--call", 1).stdout)["agent"] == "toy"
    assert len(user.json("prompts", "toy")) == 1


@pytest.mark.slow
def test_its_rules_hold_in_prompts_compare_and_replay(upstream, tmp_path):
    user = user_with(tmp_path / "first", TABLE + RULES)
    for name in ("a", "b"):
        user.ok("run", "--upstream", upstream.url, "--model", "m", "--session", name, "toy", "Hi.")
    [version] = user.json("prompts", "toy")
    assert version["agent_versions"] == ["1.2.3"]
    assert [(run["agent"], run["agent_version"]) for run in user.json("compare", "a", "b")] == [("toy", "1.2.3")] * 2
    [call] = user.json("show", "a")["calls"]
    assert [each["text"] for each in call["said"] if each["by"] == "user"] == ["Hi."]

    user.ok("export", "a", "-o", tmp_path / "a.jsonl")
    later = user_with(tmp_path / "later", TABLE + RULES)
    later.ok("run", "--replay", tmp_path / "a.jsonl", "--fail-on", "results,prompt,tools,unused", "toy", "Hi.")
    assert (later.folder / "done.txt").exists()
    assert later("run", "--replay", tmp_path / "a.jsonl", "toy", "Something else.").returncode != 0


@pytest.mark.parametrize("sign", ['system_prompt = "You are Toy"', "user_agent = 'some-sdk/(\\d+)'"])
def test_serve_knows_it_by_its_signs(sign, upstream, tmp_path):
    user = user_with(tmp_path, TABLE + sign)
    with Proxy("--upstream", upstream.url, "--config", tmp_path / "config.toml") as proxy:
        wired = {"TOY_URL": f"{proxy.url}/v1", "TOY_MODEL": "m", "TOY_KEY": "k"}
        assert run_command(["toy", "Hi."], user.folder, user.env | wired).returncode == 0
        assert [session["agent"] for session in proxy.json("sessions")] == ["toy"]


def test_with_no_upstream_it_is_tapped_at_its_own_server_or_not_started(upstream, tmp_path):
    user = user_with(tmp_path, TABLE)
    assert "Set TOY_URL to record it. Pass --upstream" in one_line_error(user("run", "toy", "Hi."))
    user.ok("run", "toy", "Hi.", TOY_URL=f"{upstream.url}/v1", TOY_KEY="theirs", TOY_MODEL="own")
    assert [(seen.model, seen.key) for seen in upstream.requests] == [("own", "theirs")]
    assert [(session["agent"], session["model_calls"]) for session in user.json("sessions")] == [("toy", 1)]


def test_an_sdks_variable_with_no_value_stops_the_tap_too(tmp_path):
    user = user_with(tmp_path, TABLE.replace("TOY_URL", "OPENAI_BASE_URL"), "")
    assert "Set OPENAI_BASE_URL to record it" in one_line_error(user("run", "toy", "Hi."))


def test_its_gateways_header_goes_to_no_other_upstream(upstream, tmp_path):
    user = user_with(tmp_path, TABLE, TOY.replace('"user-agent"', '"x-gateway-token": "secret", "x-team"'))
    with other_hosts() as gateway:
        user.ok("run", "--upstream", upstream.url, "toy", "Hi.", TOY_URL=f"{gateway.url}/llm/v1")
    [seen] = upstream.model_calls
    assert ("x-team" in seen.headers, "x-gateway-token" in seen.headers, gateway.asked) == (True, False, [])


@pytest.mark.parametrize("wrapper", ["timeout 60", "uv run --with rich"])
def test_arguments_go_to_it_and_not_to_its_wrapper(wrapper, tmp_path):
    config = f'[agents.mine]\nheadless = "{wrapper} toy {{prompt}}"\nargs = "--ours"'
    user = user_with(tmp_path, config, "import sys; print(*sys.argv[1:])")
    save(tmp_path, {"bin/uv": '#!/bin/sh\nshift 3; exec "$@"'})
    (tmp_path / "bin/uv").chmod(0o755)
    assert user.ok("run", "--upstream", "offline", "--", *wrapper.split(), "toy", "Hi.").stdout == "--ours Hi.\n"


@pytest.mark.parametrize("starter", [[], [sys.executable]])
def test_arguments_follow_the_subcommand_and_files_last_for_the_run(starter, tmp_path):
    config = """
    [agents.other-name]
    headless = ["toy", "chat", "{prompt}"]
    args = "--file {dir}/a/b.json"
    files."a/b.json" = '{"home": "${HOME}", "a": {"window": {window}}}'
    """
    user = user_with(tmp_path, config, "import sys; print(*sys.argv[1:], open(sys.argv[3]).read())")
    done = user.ok(
        "run", "--upstream", "offline", "--context-window", 9000, *starter, tmp_path / "bin/toy", "chat", "Hi."
    )
    file = re.fullmatch(r'chat --file (\S+) Hi\. \{"home": "\$\{HOME}", "a": \{"window": 9000}}\n', done.stdout)[1]
    assert not (tmp_path / file).exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('headless = "toy --yes"', "agents.toy.headless: must be a command that says where the prompt goes"),
        ('headless = "toy \'{prompt}"', "agents.toy.headless: cannot read the command"),
        ('headles = "toy {prompt}"', "agents.toy.headles: no such setting"),
        ('env = { A = "{ulr}/v1" }', "agents.toy.env.A: {ulr} is none of {url}"),
        ('env = { A = "${url}/v1" }', "agents.toy.env.A: write {url}, not ${url}"),
        ('env = { A = "{{url}}/v1" }', "agents.toy.env.A: write {url}, not {{url}}"),
        ('env = { A = "{base-url}/v1" }', "agents.toy.env.A: {base-url} is none of {url}"),
        ('files.a = "{{ key }}"', "agents.toy.files.a: write {key}, not {{ key }}"),
        ('files.settings.json = "{}"', "agents.toy.files.settings: must be text; quote a name that has a dot"),
        ('files."a\\u0000" = ""', "or holds a NUL"),
        (f'files.{"a" * 256} = ""', "is too long for a file's name"),
        ('env = { "A=B" = "x" }', "agents.toy.env.A=B: is not the name of a variable"),
        ("env = { A = 1 }", "agents.toy.env.A: Input should be a valid string"),
        ('args = ["-v", "{prompt}"]', "agents.toy.args.1: {prompt} is none of"),
        ('files = { "../x" = "" }', "agents.toy.files.../x: must be a path inside {dir}"),
        ('files = { "~/x" = "" }', "agents.toy.files.~/x: must be a path inside {dir}"),
        ('files = { a = "", "a/b" = "" }', "agents.toy.files: a is both a file and a folder"),
        ('user_agent = "("', "agents.toy.user_agent: '(' is not a regular expression"),
        ('injected = ["a*"]', "agents.toy.injected.0: 'a*' matches where there is no text"),
        ('folder = "cwd"', "agents.toy.folder: needs a group"),
        ('[agents."My agent"]', "agents.My agent: must be up to 40 small letters"),
        ("[agents.claude]", "agents.claude: shimtap has an agent of this name already"),
    ],
)
def test_a_mistake_in_the_table_names_its_place(line, message, tmp_path):
    assert message in one_line_error(user_with(tmp_path, f"[agents.toy]\n{line}")("run", "toy"))


@pytest.mark.slow
def test_a_study_needs_the_headless_command_and_notices_a_changed_table(upstream, tmp_path):
    user = user_with(tmp_path, "[agents.toy]")
    write_task(user.folder / "tasks/done", DONE)
    study = ["study", "run", "tasks", "--name", "s", "--agent", "toy", "--upstream", upstream.url, "--yes"]
    assert "agents.toy.headless" in one_line_error(user(*study))
    save(tmp_path, {"config.toml": TABLE})
    user.ok(*study)
    assert [cell["passed"] > 0 for cell in user.json("study", "report", "s")["cells"]] == [True]
    save(tmp_path, {"config.toml": TABLE + 'args = "--other"'})
    assert "toy" in one_line_error(user(*study))


def test_cline_finishes_a_task_in_a_study_and_replays_with_its_settings_untouched(tmp_path):
    def script(seen):
        if not seen.calls:
            return Say(calls=[("run_commands", {"commands": ["touch done.txt"]})])
        return Say(calls=[("submit_and_exit", {"summary": "The file is made.", "verified": True})])

    user = User(tmp_path, "cline", SHIMTAP_CONFIG=str(tmp_path / "config.toml"))
    write_task(user.folder / "tasks/done", DONE)
    save(tmp_path, {"config.toml": READY_TABLES})
    with Upstream("chat", script) as upstream:
        options = ["--agent", "cline", "--upstream", upstream.url, "--model", "m", "--repeat", 1, "--yes"]
        user.ok("study", "run", "tasks", "--name", "s", *options)
    [cell] = user.json("study", "report", "s")["cells"]
    assert (cell["agent"], cell["passed"], upstream.refusals) == ("cline", 1, [])
    [session] = user.json("sessions")
    assert (session["agent"], session["agent_version"]) == ("cline", "3.0.76")

    with other_hosts() as own:
        provider = {"provider": "openai-compatible", "baseUrl": own.url, "apiKey": "theirs", "model": "n"}
        theirs = {"version": 1, "providers": {"openai-compatible": {"settings": provider}}}
        save(user.home, {".cline/data/settings/providers.json": theirs})
        user.ok("run", "--replay", session["session"], "--", "cline", "--yolo", DONE["prompt.txt"])
    assert (user.folder / "done.txt").exists() and own.asked == []
    assert json.loads((user.home / ".cline/data/settings/providers.json").read_text()) == theirs
