"""The real agents finish on vendors that enforce the rules of today's hosted models, and rules of their own."""

import pytest

from tests.harness import AGENTS, EditTask, Proxy, Say, Upstream, house_rules, run_agent
from tests.harness.agents import NATIVE
from tests.harness.rules import require
from tests.harness.tasks import ImageTask, Task, call
from tests.providers.scenes import openai_with_both_dialects


def in_words_of_its_own(seen):
    odd = b'"$schema"' in seen.raw or b'"additionalProperties"' in seen.raw
    require(not odd and "top_p" not in seen.sampling and (seen.max_tokens or 0) <= 16384, "Fehler 7731")


def finish(task, vendor, *serve_args, model=None):
    with vendor, Proxy("--upstream", vendor.url, *serve_args) as proxy:
        result = run_agent(task.agent, proxy.url, task.prompt, task.folder, model)
        assert (result.returncode, task.final in result.stdout) == (0, True), result.stderr + str(vendor.refusals)
        [session] = proxy.json("sessions")
        assert list(session["outcomes"]) == ["ok"], vendor.refusals


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_on_a_current_openai_model_with_no_dialect_named(agent, tmp_path):
    task = EditTask(agent, tmp_path)
    front, _, on_responses = openai_with_both_dialects(task)
    finish(task, front, "--model", "gpt-6-sol")
    task.check()
    assert len(on_responses.model_calls[-1].signatures) == 3


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_on_a_text_only_model_with_every_rule_of_chat_providers(agent, tmp_path):
    class Blind(ImageTask):
        def step(self, seen):
            if not seen.calls:
                return super().step(seen)
            require(b"image/png file left out" in seen.raw, "The image left no marker")
            return Say(self.final)

    rules = [
        *(house_rules.text_only, house_rules.kimi_thinking, house_rules.glm_efforts),
        *(house_rules.alternating_roles, house_rules.cap_of(8192), house_rules.balance_of(6000)),
    ]
    task = Blind(agent, tmp_path)
    finish(task, Upstream("chat", task, house_rules=rules), "--model", "strict")


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_on_a_model_of_its_own_dialect_that_refuses_in_new_words(agent, tmp_path):
    task = EditTask(agent, tmp_path)
    vendor = Upstream(NATIVE[agent], task, house_rules=[in_words_of_its_own])
    finish(task, vendor, "--upstream-dialect", NATIVE[agent], "--model", "other")
    task.check()
    assert vendor.refusals


def test_codex_on_ollamas_responses_endpoint(tmp_path):
    task = EditTask("codex", tmp_path)
    vendor = Upstream("responses", task, house_rules=[house_rules.ollama_responses])
    finish(task, vendor, "--upstream-dialect", "responses", "--model", "gpt-oss:20b")
    task.check()
    assert len(vendor.refusals) == 1


def test_claude_code_searches_for_a_tool_on_a_current_gemini_model(tmp_path):
    class Search(Task):
        prompt = "Load a tool."
        final = "The tool is loaded."

        def step(self, seen):
            if seen.calls:
                return Say(self.final)
            return Say(calls=[call(seen, "ToolSearch", query="select:WebFetch")], reasoning="I need it.")

    task = Search("claude", tmp_path)
    vendor = Upstream("gemini", task, house_rules=[house_rules.gemini_always_thinking])
    finish(task, vendor, "--upstream-dialect", "gemini", "--model", "gemini-3.8-flash")
    assert vendor.refusals == []
    assert [content["role"] for content in vendor.model_calls[-1].body["contents"][-2:]] == ["user", "user"]


def test_a_codex_subagent_gets_its_task(tmp_path):
    class Delegation(Task):
        prompt = "Have a subagent count."
        final = "The subagent has its task."

        def step(self, seen):
            if any("NEW_TASK" in text for text in seen.user_texts):
                handed_over.append("\n".join(seen.user_texts))
                return Say("One, two, three.")
            name = {name.rpartition("__")[2]: name for name in seen.tools}
            if not seen.calls:
                spawn = {"task_name": "count", "message": "Count to three.", "fork_turns": "none"}
                return Say(calls=[call(seen, name["spawn_agent"], **spawn)])
            return Say(self.final) if handed_over else Say(calls=[call(seen, name["wait_agent"])])

    handed_over = []
    task = Delegation("codex", tmp_path)
    with Upstream("chat", task) as vendor, Proxy("--upstream", vendor.url) as proxy:
        result = run_agent("codex", proxy.url, task.prompt, tmp_path)
    assert task.final in result.stdout, result.stderr + str(vendor.refusals)
    assert "Count to three." in handed_over[0]
