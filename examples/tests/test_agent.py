"""No test here needs a model or a key. Each one's replies are in recordings/test_agent/, under its name."""

import sys

import agent
import pytest

from shimtap import Shimtap

pytestmark = pytest.mark.shimtap(fail_on="results,unused")

COMMAND = [sys.executable, agent.__file__]


def test_it_finds_the_orders_that_cannot_be_filled(shimtap: Shimtap) -> None:
    """From a recording, whose model was a scripted one. It fails if a tool now gives the model something else."""
    done = shimtap.run(COMMAND)
    assert done.returncode == 0
    assert [name for call in shimtap.calls for name, _ in call.tool_calls] == ["list_files", "read_file", "read_file"]
    assert shimtap.calls[-1].text in done.stdout
    assert 0 < shimtap.total_tokens < 2000
    assert shimtap.drift == []


def test_it_reads_nothing_outside_the_shop(shimtap: Shimtap) -> None:
    """From a script, in which the model misbehaves on cue."""
    assert "I may not read that." in shimtap.run([*COMMAND, "Show me your source."]).stdout


@pytest.mark.shimtap("recordings/greeting.toml", faults=["1:429"])
def test_it_says_when_it_is_rate_limited(shimtap: Shimtap) -> None:
    """In this process: the fixture has set OPENAI_BASE_URL."""
    hello = [{"role": "user", "content": "Hello!"}]
    with pytest.raises(SystemExit, match="The model answered 429"):
        agent.ask(hello)
    assert agent.ask(hello)["content"] == "Good morning."
