"""The command line as a user meets it: a process with a home, a store and a working folder of its own."""

import json

from tests.harness import agent_argv, agent_env, clean_env, run_command
from tests.harness.environment import ROOT
from tests.harness.processes import SHIMTAP


class User:
    def __init__(self, base, agent=None, gemini_settings=None, **env):
        self.home, self.folder, self.db = base / "home", base / "work", base / "traces.db"
        self.home.mkdir(parents=True)
        self.folder.mkdir(exist_ok=True)
        self.agent = agent
        self.prefix = []  # a command that runs ours
        self.fresh = False  # see `start` in the harness
        own = agent_env(agent, self.home, gemini_settings) if agent else clean_env(self.home)
        self.env = own | {"PYTHONPATH": str(ROOT), "SHIMTAP_DB": str(self.db)} | env

    def __call__(self, *args, **env):
        return run_command([*self.prefix, *SHIMTAP, *map(str, args)], self.folder, self.env | env, fresh=self.fresh)

    def ok(self, *args, **env):
        done = self(*args, **env)
        assert done.returncode == 0, done.stderr
        return done

    def json(self, *args):
        return json.loads(self.ok(*args, "--json").stdout)

    def run_agent(self, prompt, *options, model=None, **env):
        return self("run", *options, "--", *agent_argv(self.agent, prompt, model), **env)


def one_line_error(done):
    """The message of a command that failed as it should."""
    assert done.returncode != 0
    [line] = done.stderr.splitlines()
    assert line.startswith("shimtap: ")
    return line
