"""The real agents, with no flag but --upstream and --model, on models that make mistakes or have no tool calling."""

import pytest

from tests.commands import User
from tests.harness import EditTask, Upstream
from tests.harness.replies import Unparsed
from tests.harness.slips import Sloppy, Toolless

MAIN_AGENTS = ("gemini", "claude", "codex", "opencode")


def finish(tmp_path, agent, model_for):
    user = User(tmp_path, agent)
    task = EditTask(agent, user.folder)
    with Upstream("chat", model := model_for(task)) as upstream:
        done = user.run_agent(task.prompt, "--upstream", upstream.url, "--model", "open")
    assert (done.returncode, upstream.refusals) == (0, []), done.stderr
    assert task.final in done.stdout
    task.check()
    return model, done, user.json("sessions")[0]


@pytest.mark.parametrize("agent", MAIN_AGENTS)
def test_on_a_model_that_gets_every_turn_wrong(tmp_path, agent):
    model, done, summary = finish(tmp_path, agent, Sloppy)
    assert model.corrected and summary["tool_calls"] == 4 and " failed" not in done.stderr.rpartition("shimtap: ")[2]
    assert summary["repairs"] >= 7 and f"{summary['repairs']} repairs" in done.stderr


@pytest.mark.parametrize(
    ("agent", "refuses"), [("gemini", True), ("claude", False), ("codex", False), ("opencode", True)]
)
def test_on_a_model_with_no_tool_calling(tmp_path, agent, refuses):
    _, done, summary = finish(tmp_path, agent, lambda task: Toolless(task, refuses=refuses))
    assert (summary["tool_calls"], summary["repairs"], done.stderr.count("takes no tools")) == (4, 0, 1)


@pytest.mark.parametrize("said", ["", "Reading."], ids=["status 500", "in mid-stream"])
@pytest.mark.parametrize("agent", MAIN_AGENTS)
def test_an_agent_does_not_repeat_a_call_that_the_server_can_never_parse(tmp_path, agent, said):
    with Upstream("chat", lambda seen: Unparsed("ollama", text=said) if seen.tools else "Hi") as upstream:
        done = User(tmp_path, agent).run_agent("Read a.txt", "--upstream", upstream.url, "--model", "open")
    asked = [seen for seen in upstream.model_calls if seen.tools]
    assert "cannot be used" in done.stdout + done.stderr
    tries = 2 if said and agent == "claude" else 1  # after any error in mid-stream, it asks once more without a stream
    assert len(asked) == 3 * tries
