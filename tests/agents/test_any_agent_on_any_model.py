"""Each real agent finishes a task with parallel calls on each upstream dialect, whose rules are enforced."""

import pytest

from tests.harness import AGENTS, DIALECTS, EditTask, Proxy, Upstream, run_agent

CODEX_SHAPES = {"code mode": None, "custom tool": "gpt-5.5", "plain functions": "some-model"}


def finish_task(agent, dialect, folder, model):
    task = EditTask(agent, folder)
    task.prepare(folder)
    with Upstream(dialect, task) as upstream, Proxy("--upstream", upstream.url, "--upstream-dialect", dialect) as proxy:
        result = run_agent(agent, proxy.url, task.prompt, folder, model)
        assert upstream.refusals == upstream.lost_signatures == []
        assert result.returncode == 0, result.stderr + proxy.log
        assert task.final in result.stdout
        task.check(folder)

        [session] = proxy.json("sessions")
        assert session["agent"] == agent
        assert session["outcomes"] == {"ok": len(upstream.model_calls)}
        assert session["tool_calls"] == len(upstream.model_calls[-1].calls) == 4
        assert (session["input_tokens"], session["output_tokens"]) == (upstream.usage.input, upstream.usage.output)
        assert all(seen.sampling["temperature"] == 0 for seen in upstream.model_calls)
        assert len(upstream.model_calls[-1].reasoning or upstream.model_calls[-1].signatures) == 3


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("agent", AGENTS)
def test_agent_finishes_its_task(agent, dialect, tmp_path):
    finish_task(agent, dialect, tmp_path, "gemini-3.8-flash" if agent == "gemini" else None)


@pytest.mark.slow
@pytest.mark.parametrize("shape", CODEX_SHAPES)
def test_each_request_shape_of_codex_works_on_chat(shape, tmp_path):
    finish_task("codex", "chat", tmp_path, CODEX_SHAPES[shape])
