"""Which context file, skill and MCP server the input tokens came from."""

import json
import subprocess
import sys

import pytest

from proxy.agents import quirks_of
from proxy.agents.mcp import servers_of
from proxy.agents.sections import passages_in
from tests.agents.setups import save
from tests.commands import User
from tests.harness import Proxy, Say, Upstream, agent_argv, mcp_server, side_reply
from tests.shims.conversations import chat, function
from tests.store.traffic import http

PERSONAL = {
    "gemini": ".gemini/GEMINI.md",
    "claude": ".claude/CLAUDE.md",
    "codex": ".codex/AGENTS.md",
    "opencode": ".config/opencode/AGENTS.md",
}
READ = {"gemini": ("read_file", "file_path"), "claude": ("Read", "file_path"), "opencode": ("read", "filePath")}


def prose(units):
    return "Keep the money in whole cents, and round it only at the end. " * 40 * units


def set_up(user):
    """Each text has its own length, so that one which is given to the wrong source shows."""
    name = PERSONAL[user.agent].rpartition("/")[2]
    skills = ".claude/skills" if user.agent == "claude" else ".agents/skills"
    servers = {
        "team_tracker": [f"Tickets.\n\n## Rules\n{prose(1)[:1800]}", "tickets", "close_issue"],
        "team": ["Lists people.", "people"],
    }
    commands = {server: [sys.executable, mcp_server.__file__, *args] for server, args in servers.items()}
    usual = {"mcpServers": {server: {"command": first, "args": rest} for server, (first, *rest) in commands.items()}}
    tables = [f"[mcp_servers.{k}]\ncommand={json.dumps(v[0])}\nargs={json.dumps(v[1:])}\n" for k, v in commands.items()]
    save(user.home, {PERSONAL[user.agent]: prose(2), ".codex/config.toml": "".join(tables)})
    files = {
        name: f"@./docs/style.md\n\nSee `</system-reminder>` and `</INSTRUCTIONS>`.\n{prose(1)}\n",
        "docs/style.md": f"@./deep.md\n\n{prose(3)}\n",
        "docs/deep.md": prose(4),
        f"shop/{name}": prose(5),
        "shop/cart.py": "total = 0\n",
        f"{skills}/release/SKILL.md": "---\nname: release\ndescription: Cuts a release.\n---\nTag it.\n",
        ".gemini/settings.json": usual,
        "servers.json": usual,
        "opencode.json": {"mcp": {server: {"type": "local", "command": each} for server, each in commands.items()}},
    }
    save(user.folder, files)
    subprocess.run(["git", "init", "-q"], cwd=user.folder, check=True)
    return name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "model"),
    [
        ("gemini", "gemini-2.5-pro"),
        ("claude", None),
        ("claude", "claude-sonnet-4-5"),
        ("codex", None),
        ("opencode", "m"),
    ],
)
def test_a_real_agents_files_skills_and_servers_are_each_attributed(agent, model, tmp_path):
    user = User(tmp_path, agent, GEMINI_CLI_TRUST_WORKSPACE="true")
    name = set_up(user)
    tool, argument = READ.get(agent, ("", ""))

    def script(seen):  # with no usage, the figures are the plain estimates
        calls = [(tool, {argument: str(user.folder / "shop/cart.py")})] if tool and not seen.calls else []
        return side_reply(seen) or Say("Fine.", calls, usage=None)

    quoted = "Why is <system-reminder> Contents of /x/CLAUDE.md:\n\n--- Context from: /x/GEMINI.md --- there?"
    command = agent_argv(agent, quoted, model, ["--mcp-config", "servers.json"] if agent == "claude" else [])
    with Upstream("chat", script) as upstream:
        user.ok("run", "--upstream", upstream.url, "--", *command)

    report = user.json("show")
    tokens, turns = report["breakdown"], sum(call["purpose"] == "main" for call in report["calls"])
    personal = f"~/{PERSONAL[agent]}" if agent == "codex" else user.home / PERSONAL[agent]
    units = {user.folder / name: turns, personal: 2 * turns}
    if agent in ("gemini", "claude"):
        units |= {user.folder / "docs/style.md": 3 * turns, user.folder / "docs/deep.md": 4 * turns}
    if tool:
        units[user.folder / "shop" / name] = 5  # only the last request carries it
    unit = 40 * 15  # a sentence is about 15 tokens
    assert tokens["context_files"] == {str(path): pytest.approx(n * unit, rel=0.2) for path, n in units.items()}
    assert 0 < tokens["skills"]["release"] < 100 * turns
    servers = tokens["mcp_servers"]
    assert servers.keys() == {"team_tracker", "team"}
    if agent != "codex":  # which passes on only the first line of a server's instructions
        assert servers["team_tracker"] - servers["team"] == pytest.approx(450 * turns, rel=0.2)
    own_tools = sum(each["schema_tokens"] for each in tokens["tools"] if not each["mcp_server"])
    assert tokens["categories"]["tools"] == pytest.approx(own_tools + sum(servers.values()), abs=5)
    shown = user.ok("show").stdout
    assert all(str(path) in shown for path in units)


@pytest.mark.parametrize(
    ("named", "servers"),
    [
        ([], {"team_tracker": ["list_issues"]}),
        ([], {"team_tracker": ["tickets", "close_issue"]}),
        ([], {"team_tracker": ["list_issues"], "team_wiki": ["get_page"]}),
        ([], {"github": ["issue_read", "list_commits"], "git": ["git_log", "git_status"], "db": ["schema_dump"]}),
        ([], {"playwright": ["browser_click", "browser_type"], "jira": ["issue_create", "project_list"]}),
        (["a", "a_list"], {"a": ["b_c"], "a_list": ["b"]}),
    ],
)
@pytest.mark.parametrize(("agent", "lead"), [("gemini", "mcp_"), ("opencode", "")])
def test_a_server_whose_name_holds_an_underscore_is_told_from_its_tools(agent, lead, named, servers):
    expected = {f"{lead}{server}_{tool}": server for server, tools in servers.items() for tool in tools}
    assert servers_of(agent, [*expected, "glob"], named) == expected


def test_a_server_with_a_dot_in_its_name_is_one_server():
    system = "The following are instructions by the tool server 'docs.v2':\nLook.\n---[end of server instructions]---"
    body = chat(tools=[function("mcp_docs.v2_browse_all")])
    body["messages"].insert(0, {"role": "system", "content": system})
    with Proxy("--upstream", "offline") as proxy:
        http.post(f"{proxy.url}/v1/chat/completions", json=body, headers={"user-agent": "GeminiCLI/0.72.0"})
    tokens = proxy.json("show")["breakdown"]
    [tool] = tokens["tools"]
    assert tokens["mcp_servers"].keys() == {tool["mcp_server"]} == {"docs.v2"}
    assert tokens["mcp_servers"]["docs.v2"] > tool["schema_tokens"]


@pytest.mark.parametrize(
    ("agent", "text", "expected"),
    [
        ("codex", "# AGENTS.md instructions\n\n<INSTRUCTIONS>\none\n</INSTRUCTIONS>", {"~/.codex/AGENTS.md": "one"}),
        ("codex", "# AGENTS.md instructions for /p\n\n<INSTRUCTIONS>\none\n</INSTRUCTIONS>", {"/p/AGENTS.md": "one"}),
        (
            "claude",
            "<system-reminder>\nContents of C:\\a (b)\\CLAUDE.md (rules):\n\none\nContents of the box:\n\ntwo\n"
            "</system-reminder>",
            {"C:\\a (b)\\CLAUDE.md": "one two"},
        ),
        (
            "gemini",
            "--- Context from: /p/G.md ---\none\n<!-- Imported from: ../q/a.md -->\ntwo\n<!-- End of import from: "
            "../q/a.md -->\nthree\n<!-- Imported from: unclosed.md -->\n--- End of Context from: /p/G.md ---",
            {"/p/G.md": "one three", "/q/a.md": "two"},
        ),
        (
            "aider",
            "Here are some READ ONLY files, for you.\n\na.md\n```\none\n\ntwo\n```\n\nb.md\n```\n\nthree\n```\n",
            {"a.md": "one two", "b.md": "three"},
        ),
    ],
)
def test_each_word_belongs_to_one_file(agent, text, expected):
    found = {
        passage.name: " ".join(word for word in passage.text_in(text).split() if word in ("one", "two", "three"))
        for passage in passages_in(quirks_of(agent).sections, text)
    }
    assert found == expected


def test_a_server_that_codex_lists_need_have_no_description():
    text = "<tools>\nDeferred tool namespaces:\n- goals: Its own.\n- mcp__bare\n- mcp__wiki: Helps: a lot.\n</tools>"
    found = {passage.name: passage.text_in(text) for passage in passages_in(quirks_of("codex").sections, text)}
    assert found == {"bare": "- mcp__bare\n", "wiki": "- mcp__wiki: Helps: a lot.\n"}
