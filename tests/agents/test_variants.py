"""Each edit of a variant reaches the model of each real agent, and the session replays."""

import json
import sys

import pytest
import tomli_w

from tests.agents.setups import save
from tests.commands import User
from tests.harness import AGENTS, NATIVE, Say, SubagentTask, Upstream, Usage, mcp_server, side_reply
from tests.harness.tasks import Task, call, shell

MODELS = {"gemini": "gemini-3.8-flash"}
CONTEXT_FILES = {"gemini": "GEMINI.md", "claude": "CLAUDE.md", "codex": "AGENTS.md", "opencode": "AGENTS.md"}
DROPPED = {"gemini": "web_fetch", "claude": "Write", "codex": "spawn_agent", "opencode": "webfetch"}
KEY = "made-up-saver-key-4711"
LEAN = f"""
append_system = "Do not explain your edits."
replace = [{{ old = "Always run the full suite.", new = "Run one test." }}]
max_result_tokens = 200
env = {{ SAVER = "is-on", SAVER_KEY = "{KEY}" }}
"""


class LongOutput(Task):
    prompt = "Count to a thousand."
    final = "I have counted."

    def prepare(self, folder):
        (folder / CONTEXT_FILES[self.agent]).write_text("# Rules\n\nAlways run the full suite.\n")

    def step(self, seen):
        if not seen.results:
            return Say(calls=[shell(seen, "seq 1000; echo saver-$SAVER")], reasoning="Counting.")
        return Say(self.final)


def run(user, task, dialect, *options):
    with Upstream(dialect, task) as upstream:
        named = ["--upstream", upstream.url, "--upstream-dialect", dialect]
        done = user.run_agent(task.prompt, *named, *options, model=MODELS.get(user.agent))
    assert (done.returncode, upstream.refusals) == (0, []), done.stderr
    assert task.final in done.stdout
    return done, upstream.model_calls


def turns_in(calls):
    return [seen for seen in calls if seen.tools]


@pytest.mark.parametrize("agent", AGENTS)
def test_each_edit_reaches_the_model_and_the_session_replays(agent, tmp_path):
    user = User(tmp_path / "then", agent)
    task = LongOutput(agent, user.folder)
    lean, short = tmp_path / "lean.toml", tmp_path / "short.toml"
    lean.write_text(f'drop_tools = ["{DROPPED[agent]}"]{LEAN}')
    done, calls = run(user, task, NATIVE[agent], "--variant", lean, "--session", "lean")
    assert "matched nothing" not in done.stderr
    for seen in turns_in(calls):
        assert not [name for name in seen.tools if name.endswith(DROPPED[agent])]
        assert seen.system.count("Do not explain your edits.") == 1
        assert (b"Run one test." in seen.raw, b"Always run the full suite." in seen.raw) == (True, False)
    [result] = turns_in(calls)[-1].results
    assert ("characters were cut" in result, "saver-is-on" in result, len(result) < 800) == (True, True, True)
    assert not [seen for seen in calls if not seen.tools and b"Do not explain" in seen.raw]
    report = user.json("show", "lean")
    assert len(report["variant"]["matched"]) == 4
    assert "cache_break" not in [finding["kind"] for finding in report["findings"]]

    # What `prompts` prints is what the model got, and it can be given back as the whole prompt.
    prompt = user.ok("prompts", "show", "lean", "--raw").stdout
    assert "Do not explain your edits." in prompt
    (tmp_path / "short.md").write_text(prompt + "Be brief.")
    short.write_text('system_prompt = "short.md"')
    _, calls = run(user, task, NATIVE[agent], "--variant", short, "--session", "short")
    assert turns_in(calls)[0].system_parts[-1] == prompt + "Be brief."
    assert user.ok("prompts", "show", "short", "--raw").stdout == prompt + "Be brief."

    for name, options in (("lean", ["--variant", lean]), ("short", [])):
        file = tmp_path / f"{name}.jsonl"
        user.ok("export", name, "-o", file)
        assert json.loads(file.read_text().splitlines()[0])["session"]["variant"]["name"] == name
        assert KEY not in file.read_text()
        other = User(tmp_path / name, agent)
        LongOutput(agent, other.folder)
        done = other.run_agent(task.prompt, "--replay", file, "--strict", *options, model=MODELS.get(agent))
        assert (done.returncode, task.final in done.stdout) == (0, True), done.stderr


def test_a_translated_subagent_is_edited_too_and_args_reach_the_agent(tmp_path):
    user = User(tmp_path, "gemini")
    variant = tmp_path / "sub.toml"
    variant.write_text('append_system = "Do not explain."\n[agents.gemini]\nargs = ["--include-directories", "../x"]')
    (tmp_path / "x").mkdir()
    _, calls = run(user, SubagentTask("gemini", user.folder), "chat", "--variant", variant)
    assert ["complete_task" in seen.tools for seen in turns_in(calls)] == [False, True, True, False]
    assert all(seen.system.endswith("Do not explain.") for seen in turns_in(calls))
    assert str(tmp_path / "x").encode() in turns_in(calls)[0].raw


class Searching(Task):
    prompt, final = "Look for tools.", "I have looked."

    def step(self, seen):
        usage = Usage(len(seen.raw) // 4, 5)
        if not seen.results:
            return Say(
                calls=[call(seen, "ToolSearch", query="select:WebFetch,mcp__tracker__add,mcp__wiki__get")], usage=usage
            )
        return Say(self.final, usage=usage)


@pytest.mark.parametrize("model", [None, "claude-sonnet-4-5"], ids=["in a system message", "in a user's message"])
def test_a_tool_that_claude_code_only_names_until_it_is_loaded_is_dropped_too(model, tmp_path):
    user = User(tmp_path, "claude")
    servers = {"tracker": ["add", "list"], "wiki": ["get"]}
    commands = {
        name: {"command": sys.executable, "args": [mcp_server.__file__, "", *servers[name]]} for name in servers
    }
    (user.folder / ".mcp.json").write_text(json.dumps({"mcpServers": commands}))
    (tmp_path / "lean.toml").write_text('drop_tools = ["mcp__tracker__*", "WebFetch"]\nargs = "--mcp-config .mcp.json"')
    task = Searching("claude", user.folder)
    with Upstream("messages", task) as upstream:
        named = ["--upstream", upstream.url, "--upstream-dialect", "messages", "--variant", tmp_path / "lean.toml"]
        done = user.run_agent(task.prompt, *named, model=model)
    assert (done.returncode, upstream.refusals) == (0, []), done.stderr

    first, second = turns_in(upstream.model_calls)
    lines = set("\n".join([first.system, *first.user_texts]).splitlines())
    assert lines >= {"WebSearch", "mcp__wiki__get"}
    assert not lines & {"WebFetch", "mcp__tracker__add", "mcp__tracker__list"}
    assert second.tools.keys() - first.tools.keys() == {"mcp__wiki__get"}
    (tmp_path / "none.toml").write_text("")
    assert user.json("whatif", "last", "--variant", tmp_path / "none.toml")["saved_input_tokens"] < 0


@pytest.mark.parametrize(
    ("agent", "use"),
    [
        ("claude", ("ToolSearch", {"query": "select:mcp__wiki__add"})),
        ("codex", ("exec", {"input": "await tools.mcp__wiki__add({})"})),
        ("qwen", ("tool_call", {"name": "mcp__wiki__add", "arguments": {}})),
    ],
)
def test_a_server_that_is_only_listed_is_suggested_unless_the_model_reached_for_it(agent, use, tmp_path):
    user = User(tmp_path, agent)
    server = {"command": sys.executable, "args": [mcp_server.__file__, "Helps.", "add", "list"]}
    servers = {"tracker": server, "wiki": server}
    settings = {
        ".claude.json": {"mcpServers": servers},
        ".codex/config.toml": tomli_w.dumps({"mcp_servers": servers}),
        ".qwen/settings.json": {"mcpServers": servers},
    }
    save(user.home, settings)

    def reply(seen):
        return side_reply(seen) or Say("Done.", [] if seen.calls else [use], usage=Usage(len(seen.raw) // 4, 5))

    dialect = "messages" if agent == "claude" else "chat"
    with Upstream(dialect, reply) as upstream:
        named = ["--upstream", upstream.url, "--upstream-dialect", dialect, *["--model", "m"] * (dialect == "chat")]
        assert user.run_agent("Say so.", *named).returncode == 0
    suggested = user.json("show", "last", "--suggest", "lean.toml")["drop_tools"]
    assert [pattern for pattern in suggested if pattern.endswith("__*") and "mcp" in pattern] == ["mcp__tracker__*"]


@pytest.mark.parametrize(
    ("agent", "model", "instructions"),
    [("codex", None, "Helps."), ("codex", None, ""), ("codex", "gpt-5.5", "Helps."), ("qwen", None, "Helps.")],
)
def test_a_dropped_server_leaves_the_list_of_tools_to_load(agent, model, instructions, tmp_path):
    user = User(tmp_path, agent)
    server = {"command": sys.executable, "args": [mcp_server.__file__, instructions, "add"]}
    servers = {"tracker": server, "wiki": server}
    settings = {
        ".codex/config.toml": tomli_w.dumps({"mcp_servers": servers}),
        ".qwen/settings.json": {"mcpServers": servers},
        "lean.toml": 'drop_tools = ["mcp__tracker__*"]',
    }
    save(user.home, settings)
    with Upstream("chat", lambda seen: "Done.") as upstream:
        named = ["--upstream", upstream.url, "--model", "m", "--variant", user.home / "lean.toml"]
        done = user.run_agent("Say so.", *named, model=model)
    assert done.returncode == 0 and "matched nothing" not in done.stderr, done.stderr
    sent = turns_in(upstream.model_calls)[0].raw
    assert (b"mcp__wiki" in sent, b"mcp__tracker" in sent) == (True, False)
