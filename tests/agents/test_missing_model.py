"""With no --model, each agent asks a local server for a model of its own vendor."""

import pytest

from tests.commands import User
from tests.harness import AGENTS
from tests.harness.scripted_servers import Ollama


@pytest.mark.parametrize("agent", AGENTS)
def test_it_soon_gives_up_and_the_user_reads_which_models_there_are(agent, tmp_path):
    with Ollama(65_536) as server:
        done = User(tmp_path, agent).run_agent("Say hi.", "--upstream", server.url)
    assert "tooled:latest, small:latest" in " ".join((done.stdout + done.stderr).split())
    assert len(server.model_calls) <= 2  # its turn, and at most one side call
