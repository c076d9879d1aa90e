"""Told nothing but the upstream and the model, each agent finishes a task that reads twice the model's window."""

from functools import partial

import pytest

from tests.agents.log_task import LogTask
from tests.commands import User
from tests.harness.scripted_servers import LlamaCpp, Ollama, Vllm

SERVERS = {"llama.cpp": partial(LlamaCpp, takes_tools=True), "ollama": Ollama, "vllm": Vllm}


@pytest.mark.parametrize(
    ("agent", "window", "server", "tokens_a_log"),
    [
        ("gemini", 32_768, "llama.cpp", 6000),
        ("claude", 32_768, "vllm", 4000),
        ("claude", 40_960, "llama.cpp", 10_000),
        ("codex", 32_768, "ollama", 6000),
        ("opencode", 40_960, "llama.cpp", 9000),
        ("opencode2", 40_960, "llama.cpp", 9000),
        ("qwen", 40_960, "vllm", 4000),
        ("pi", 32_768, "llama.cpp", 6000),
        ("copilot", 40_960, "vllm", 4000),
    ],
)
def test_it_reads_twice_the_window(agent, window, server, tokens_a_log, tmp_path):
    user = User(tmp_path, agent)
    task = LogTask(user.folder, 2 * window, tokens_a_log)
    name = "tooled" if server == "ollama" else "small"
    with SERVERS[server](window, task) as model:
        done = user.run_agent(task.prompt, "--upstream", model.url, "--model", name, "--max-calls", 80)
    assert server != "ollama" or model.dropped == 0
    assert (done.returncode, model.refusals) == (0, []), done.stdout + done.stderr
    assert task.final in done.stdout
    task.check()

    report = user.json("show", "last")
    compactions = [call for call in report["calls"] if call["purpose"] == "compaction"]
    if agent == "gemini":
        assert report["summary"]["trims"] > 0 and "trimmed call" in done.stderr
    else:
        assert report["summary"]["trims"] == 0 < len(compactions)
        said = [each for call in report["calls"] if call["purpose"] == "main" for each in call["said"]]
        assert [each["text"].strip('"') for each in said if each["by"] == "user"] == [task.prompt]
