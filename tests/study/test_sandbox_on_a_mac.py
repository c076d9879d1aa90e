"""What a sandbox decides on a machine whose own programs do not run in a container."""

import sys
from pathlib import Path

import pytest

from proxy.agents import AGENTS
from proxy.agents.declared import agent_from
from proxy.agents.launching import Launch
from proxy.base.errors import SettingsError
from proxy.base.settings.agents import AgentTable
from proxy.runner.sandbox import package_to_install
from proxy.runner.sandbox.agent import with_the_image_s_program
from proxy.runner.sandbox.walls import View
from tests.harness.environment import ROOT


@pytest.mark.parametrize("name", AGENTS)
def test_only_a_package_that_the_tests_take_from_npm_is_installed_from_there(name):
    agent = AGENTS[name]
    if f'"{agent.package}"' in (ROOT / "tests/npm/package.json").read_text():
        assert package_to_install(agent) == agent.package
    else:
        with pytest.raises(SettingsError, match=f"does not have {agent.title}"):
            package_to_install(agent)


def test_the_name_of_a_declared_agent_is_no_package():
    assert package_to_install(agent_from("mine", AgentTable())) is None


def test_a_script_of_the_user_s_keeps_its_path_and_a_program_does_not(tmp_path):
    def inside(program, agent=None):
        view = View(tmp_path / "work", readable=(Path(program),))
        launch, view = with_the_image_s_program(Launch([str(program), "hi"]), agent, view)
        return launch.command, view.readable

    script, launcher = tmp_path / "go.sh", tmp_path / "codex"
    for each in (script, launcher):
        each.write_text("#!/bin/sh\n")
    assert inside(script) == ([str(script), "hi"], (script,))
    assert inside(launcher, AGENTS["codex"]) == (["codex", "hi"], ())
    assert inside(sys.executable) == ([Path(sys.executable).name, "hi"], ())
