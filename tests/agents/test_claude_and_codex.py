"""What only Claude Code or Codex does, on a chat-completions model: context overflow, tool search and namespaces."""

from contextlib import contextmanager

from tests.harness import EditTask, Fail, Proxy, Say, Upstream, run_agent, side_reply
from tests.harness.tasks import call

# llama.cpp's words, which neither agent knows.
OVERFLOW = Fail(500, body={"error": {"message": "request exceeds the available context size", "type": "server_error"}})


@contextmanager
def agent_run(agent, script, prompt, folder, model=None, env=None):
    with Upstream("chat", script) as upstream, Proxy("--upstream", upstream.url, env=env) as proxy:
        result = run_agent(agent, proxy.url, prompt, folder, model)
        assert upstream.refusals == []
        yield result, upstream


def test_claude_code_compacts_on_overflow_and_goes_on(tmp_path):
    task = EditTask("claude", tmp_path)

    def script(seen):
        if "Respond with TEXT ONLY" in seen.user_texts[-1]:
            return "<summary>SUMMARY-MARK: the files are joined.</summary>"
        if any("SUMMARY-MARK" in text for text in seen.user_texts):
            return "Done after compacting."
        return OVERFLOW if len(seen.calls) == 4 else task(seen)

    with agent_run("claude", script, task.prompt, tmp_path) as (result, _):
        assert (result.returncode, result.stdout.strip()) == (0, "Done after compacting.")
        task.check()


def test_codex_knows_an_overflow_and_does_not_retry(tmp_path):
    with agent_run("codex", lambda seen: OVERFLOW, "Hello.", tmp_path) as (result, upstream):
        assert "context window" in result.stderr and "ran out of room" in result.stderr
        assert (result.returncode, len(upstream.model_calls)) == (1, 1)


def test_claude_code_loads_a_deferred_tool_and_calls_it(tmp_path):
    def script(seen):
        if not seen.calls:
            assert "CronList" not in seen.tools
            return side_reply(seen) or Say(calls=[call(seen, "ToolSearch", query="select:CronList")])
        return Say(calls=[call(seen, "CronList")]) if len(seen.calls) == 1 else "Listed."

    with agent_run("claude", script, "List the jobs.", tmp_path) as (result, upstream):
        found, listed = upstream.model_calls[-1].results
        assert result.stdout.strip() == "Listed."
        assert "CronList is now available" in found and "No scheduled jobs" in listed


def test_codex_runs_a_namespaced_tool(tmp_path):
    def script(seen):
        return "Asked." if seen.calls else Say(calls=[call(seen, "goals__get_goal")])

    with agent_run("codex", script, "What is the goal?", tmp_path, "some-model") as (result, upstream):
        assert result.stdout.strip() == "Asked."
        assert '"goal":null' in upstream.model_calls[-1].results[0]


def test_codex_finds_a_tool_by_search_and_runs_it(tmp_path):
    def script(seen):
        if not seen.calls:
            assert "goals__get_goal" not in seen.tools
            return Say(calls=[call(seen, "tool_search", query="get goal")])
        return Say(calls=[call(seen, "goals__get_goal")]) if len(seen.calls) == 1 else "Found."

    with agent_run("codex", script, "What is the goal?", tmp_path, "gpt-5.5") as (result, upstream):
        found, answer = upstream.model_calls[-1].results
        assert result.stdout.strip() == "Found."
        assert "goals__get_goal" in found and '"goal":null' in answer


def test_neither_is_disturbed_by_keepalives(tmp_path):
    env = {"SHIMTAP_HEADER_WAIT": "0.02", "SHIMTAP_KEEPALIVE": "0.02"}
    for agent in ("claude", "codex"):
        with agent_run(agent, [Say("Hello.", wait=0.2, gap=0.05)], "Hi.", tmp_path, env=env) as (result, _):
            assert (result.returncode, result.stdout.strip()) == (0, "Hello.")
