"""What a study is to do: which runs, in which order, and under which conditions."""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass

from proxy.agents import AGENTS
from proxy.agents.declared import version_of
from proxy.agents.launching import Launch
from proxy.base.errors import SettingsError
from proxy.base.settings import Settings
from proxy.base.settings.agents import AgentTable
from proxy.base.wording import exact
from proxy.runner.child import locate
from proxy.runner.commands import agent_of
from proxy.runner.study.installs import Install, install_of
from proxy.runner.study.task import CHECK, Task
from proxy.runner.study.workspace import Workspace
from proxy.store.studies import Conditions, Slot, Trial

_NAME = re.compile(r"\w[\w.@+-]{0,59}")
_NAME_RULE = "up to 60 letters, digits, dots, dashes and underscores"
_PLACEHOLDER = re.compile(r"\{(\w+)}")
_CONDITIONS = ("max_calls", "max_tokens", "max_cost", "context_window", "on_overflow", "repair", "tool_calls")


@dataclass(frozen=True, slots=True)
class AgentSpec:
    """An agent as a study starts it: a known one by its name, or any command under a label."""

    name: str
    command: tuple[str, ...] = ()  # the user's own, with {prompt} and perhaps {model}
    digest: str = ""  # of that command as it was typed, which may hold a credential
    is_declared: bool = False  # the command is the config's, and `run` wires it by the same table

    def launch(self, prompt: str, model: str) -> Launch:
        if self.command:
            return Launch(filled(self.command, prompt=prompt, model=model or ("default" if self.is_declared else "")))
        return AGENTS[self.name].headless(prompt, model or None)

    def install(self) -> Install:
        if self.is_declared and (table := AGENTS[self.name].table):
            return Install(version_of(table, os.environ))
        program = self.command[0] if self.command else self.name
        agent = agent_of([program])
        return install_of(agent, locate(program)) if agent else Install()


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    name: str
    tasks: dict[str, Task]
    agents: dict[str, AgentSpec]
    models: list[str]  # an empty name leaves the choice to the agent
    repeat: int
    timeout_s: float
    wrap: list[str]
    tags: dict[str, str]
    settings: Settings

    @property
    def has_fresh_home(self) -> bool:
        """Otherwise the agent needs its login, which is in the user's home."""
        return self.settings.upstream is not None and not self.settings.forward_login

    def slots(self) -> list[Slot]:
        """A whole round before any repeat, with the agents side by side, and each of them first in its turn."""
        slots = []
        contenders = [(agent, model) for model in self.models for agent in self.agents]
        for repeat in range(self.repeat):
            for position, task in enumerate(self.tasks):
                first = (repeat + position) % len(contenders)
                turned = contenders[first:] + contenders[:first]
                slots += [Slot(task, agent, model, repeat + 1) for agent, model in turned]
        return slots

    def conditions(self) -> Conditions:
        """The upstream's address and the sandbox are not among them, since they differ from machine to machine."""
        settings = self.settings
        forced = " ".join(f"{name}={exact(value)}" for name, value in sorted(settings.forced_sampling.items()))
        compared = {
            "decoding": forced or "the agent's own",
            "timeout": f"{self.timeout_s:g} s",
            "home": "fresh" if self.has_fresh_home else "the user's",
        }
        for name in _CONDITIONS:
            value = getattr(settings, name)
            compared[name] = "not set" if value is None else str(value)
        return Conditions(
            tasks={name: task.digest for name, task in self.tasks.items()},
            agents={name: spec.digest for name, spec in self.agents.items()},
            unchecked=[name for name, task in self.tasks.items() if not task.has(CHECK)],
            settings=compared,
        )


@dataclass(frozen=True, slots=True)
class Assignment:
    """What a worker is given."""

    plan: Plan
    trial: Trial
    space: Workspace


def study_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise SettingsError(f"--name: '{name}' must be {_NAME_RULE}")
    return name


def agent_specs(given: list[str]) -> dict[str, AgentSpec]:
    agents: dict[str, AgentSpec] = {}
    for spec in map(_agent_spec, given):
        if agents.setdefault(spec.name, spec) != spec:
            raise SettingsError(f"--agent: '{spec.name}' is given twice, with different commands")
    return agents


def command_of(flag: str, text: str) -> list[str]:
    """It will be run in another folder, so its program and the files that it names get their whole paths."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise SettingsError(f"{flag}: cannot read the command: {str(error).lower()}") from None
    if not words:
        raise SettingsError(f"{flag}: the command is empty")
    return [os.path.abspath(locate(os.path.expanduser(words[0]))), *map(_anchored, words[1:])]


def filled(words: tuple[str, ...] | list[str], **values: object) -> list[str]:
    """Other braces stay as they are."""
    return [_PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), word) for word in words]


def _agent_spec(text: str) -> AgentSpec:
    label, has_command, command = text.partition("=")
    if not has_command:
        agent = agent_of([], text)
        assert agent
        if agent.table:
            return _declared_agent(agent.name, agent.table)
        locate(agent.name)
        return AgentSpec(agent.name)
    if not _NAME.fullmatch(label):
        raise SettingsError(f"--agent: the label '{label}' must be {_NAME_RULE}")
    if "{prompt}" not in command:
        raise SettingsError(f"--agent: the command of '{label}' must say where the prompt goes, with {{prompt}}")
    digest = hashlib.sha256(os.fsencode(command)).hexdigest()[:16]
    return AgentSpec(label, tuple(command_of("--agent", command)), digest)


def _declared_agent(name: str, table: AgentTable) -> AgentSpec:
    where = f"agents.{name}.headless"
    if not table.headless:
        raise SettingsError(f"{where}: a study needs this command")
    digest = hashlib.sha256(table.model_dump_json(include={"headless", "env", "args", "files"}).encode()).hexdigest()
    return AgentSpec(name, tuple(command_of(where, shlex.join(table.headless))), digest[:16], is_declared=True)


def _anchored(word: str) -> str:
    looks_like_a_file = "." in word or "/" in word  # a word such as `run` may be a file here by chance
    path = os.path.expanduser(word)
    return os.path.abspath(path) if looks_like_a_file and os.path.isfile(path) else word
