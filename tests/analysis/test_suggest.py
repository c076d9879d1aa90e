"""`show --suggest` writes a variant whose savings a rerun bears out."""

import re
import shlex

import httpx
import pytest

from proxy.base.variant import load_variant
from tests.harness import Proxy, Say, Upstream
from tests.harness.replies import Usage
from tests.shims.conversations import calling, chat, function, result

NAMES = ("read", "odd[1]", "mcp__tracker__list", "mcp__tracker__add", "mcp__wiki__get", "mcp__wiki__put")
TOOLS = [function(name, description="Does a thing with some words. " * 60) for name in NAMES]


def counting(tool):
    def reply(seen):
        calls = [] if seen.calls else [(tool, {})]
        return Say("Fine.", calls, usage=Usage(len(seen.raw) // 4, 5))

    return reply


def converse(proxy, session, tool):
    for history in ([], [calling("a", name=tool, arguments="{}"), result("a", "Some lines of a log. " * 3000)]):
        url = f"{proxy.url}/s/{session}/v1/chat/completions"
        httpx.post(url, json=chat(*history, tools=TOOLS), trust_env=False).raise_for_status()


@pytest.mark.slow
def test_a_suggestion_spares_what_any_session_called_and_a_rerun_saves_what_it_says():
    sessions = {"one": "read", "two": "mcp__wiki__get"}
    with Upstream("chat") as upstream:
        upstream.strict = False  # of the odd name
        proxy = Proxy("--upstream", upstream.url)
        with proxy:
            for session, tool in sessions.items():
                upstream.script = counting(tool)
                converse(proxy, session, tool)
        done = proxy.cli("show", "one", "two", "--suggest", "lean.toml")
        variant = load_variant(proxy.folder / "lean.toml")
        proxy.args += ["--variant", "lean.toml"]
        with proxy:
            for session, tool in sessions.items():
                upstream.script = counting(tool)
                converse(proxy, f"lean-{session}", tool)

    assert done.stdout == variant.text
    assert set(variant.edits.drop_tools) == {"mcp__tracker__*", "mcp__wiki__put", "odd[[]1]"}
    assert variant.edits.max_result_tokens == 4000
    inputs = {each["session"]: each["input_tokens"] for each in proxy.json("sessions")}
    real = sum(inputs[name] - inputs[f"lean-{name}"] for name in sessions)
    by_line = [int(figure.replace(",", "")) for figure in re.findall(r"# saves ([\d,]+) input", variant.text)]
    assert (len(by_line), sum(by_line)) == (4, pytest.approx(real, rel=0.1))
    [whatif] = re.findall(r"#   shimtap (whatif .*)", variant.text)
    assert proxy.cli(*shlex.split(whatif)).returncode == 0
    assert "`drop_tools`" in proxy.cli("show", "one").stdout

    (proxy.folder / "lean.toml").write_text("# mine")
    again = proxy.cli("show", "one", "--suggest", "lean.toml")
    assert (again.returncode, (proxy.folder / "lean.toml").read_text()) == (1, "# mine")
    assert "lean.toml exists" in again.stderr
    assert "nothing to suggest" in proxy.cli("show", "lean-one", "lean-two", "--suggest", "more.toml").stderr
    assert not (proxy.folder / "more.toml").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("user_agent", "core"), [("claude-cli/2.1.0", "Edit"), ("some-new-agent/1.0", "edit_file")])
def test_the_tools_that_an_agent_cannot_do_without_are_only_comments(user_agent, core):
    with Upstream("chat", counting("look")) as upstream, Proxy("--upstream", upstream.url) as proxy:
        for session, unused in {"spare": [core, "draw"], "bare": [core]}.items():
            tools = [function(name, description="Does a thing with some words. " * 200) for name in ("look", *unused)]
            url, headers = f"{proxy.url}/s/{session}/v1/chat/completions", {"user-agent": user_agent}
            httpx.post(url, json=chat(tools=tools), headers=headers, trust_env=False).raise_for_status()

    suggestion = proxy.json("show", "spare", "--suggest", "lean.toml")
    variant = load_variant(proxy.folder / "lean.toml")
    assert variant.edits.drop_tools == ("draw",)
    assert re.search(rf'# "{core}", +# would save [\d,]+ input', variant.text)
    assert suggestion["total"] == suggestion["drop_tools"]["draw"]
    assert "nothing to suggest" in proxy.cli("show", "bare", "--suggest", "more.toml").stderr
