"""An agent as a study starts it: a known one by its name, or any command under a label."""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from proxy.agents import AGENTS
from proxy.agents.agent import Agent
from proxy.agents.declared import version_of
from proxy.agents.launching import Launch
from proxy.base.errors import SettingsError
from proxy.base.settings.agents import AgentTable
from proxy.runner.child import locate
from proxy.runner.commands import agent_of, files_named, is_script
from proxy.runner.study.installs import Install, install_of

_NAME = re.compile(r"\w[\w.@+-]{0,59}")
_NAME_RULE = "up to 60 letters, digits, dots, dashes and underscores"
_PLACEHOLDER = re.compile(r"\{(\w+)}")
_SOURCE_ENDINGS = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")


@dataclass(frozen=True, slots=True)
class AgentSpec:
    """An agent of a study. Its program is looked for only on the machine that runs it."""

    name: str
    command: tuple[str, ...] = ()  # the user's own, with {prompt} and perhaps {model}
    digest: str = ""  # of that command as it was typed, which may hold a credential
    is_declared: bool = False  # the command is the config's, and `run` wires it by the same table

    @property
    def program(self) -> str:
        return self.command[0] if self.command else self.name

    @property
    def agent(self) -> Agent | None:
        return agent_of(list(self.command)) if self.command and not self.is_declared else AGENTS[self.name]

    @property
    def is_told_its_model(self) -> bool:
        return not self.command or self.is_declared or any("{model}" in word for word in self.command)

    def launch(self, prompt: str, model: str) -> Launch:
        """The command for one task. Call this before leaving the folder that the study was started in."""
        if not self.command:
            return AGENTS[self.name].headless(prompt, model or None)
        model = model or ("default" if self.is_declared else "")
        return Launch(filled(located(self.command), prompt=prompt, model=model))

    def install(self) -> Install:
        program = locate(self.program)
        if self.is_declared and (table := AGENTS[self.name].table):
            return Install(version_of(table, os.environ))
        agent = agent_of([self.program])
        return install_of(agent, program) if agent else Install()

    def digest_with_scripts(self) -> str:
        """A digest of the command and of the scripts that it names. A data file may change, and is left out."""
        if not self.command:
            return ""
        scripts = [file.read_bytes() for file in files_named(self.command) if _is_source(file)]
        return f"{self.digest}.{short_digest(repr(scripts))}"


def checked_name(name: str, what: str) -> str:
    if not _NAME.fullmatch(name):
        raise SettingsError(f"{what} '{name}' must be {_NAME_RULE}")
    return name


def agent_specs(given: list[str]) -> dict[str, AgentSpec]:
    agents: dict[str, AgentSpec] = {}
    for spec in map(_agent_spec, given):
        if agents.setdefault(spec.name, spec) != spec:
            raise SettingsError(f"--agent: '{spec.name}' is given twice, with different commands")
    return agents


def command_of(flag: str, text: str) -> list[str]:
    """Split a typed command. It will run in another folder, so the files that it names get absolute paths."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise SettingsError(f"{flag}: cannot read the command: {str(error).lower()}") from None
    if not words:
        raise SettingsError(f"{flag}: the command is empty")
    program = os.path.expanduser(words[0])
    return [os.path.abspath(program) if os.sep in program else program, *map(_anchored, words[1:])]


def located(command: Sequence[str]) -> list[str]:
    return [os.path.abspath(locate(command[0])), *command[1:]] if command else []


def filled(words: Sequence[str], **values: object) -> list[str]:
    """The words with each `{name}` replaced by its value. Other braces stay as they are."""
    return [_PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), word) for word in words]


def short_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _agent_spec(text: str) -> AgentSpec:
    label, has_command, command = text.partition("=")
    if not has_command:
        agent = agent_of([], text)
        assert agent
        return _declared_agent(agent.name, agent.table) if agent.table else AgentSpec(agent.name)
    checked_name(label, "--agent: the label")
    if "{prompt}" not in command:
        raise SettingsError(f"--agent: the command of '{label}' must say where the prompt goes, with {{prompt}}")
    return AgentSpec(label, tuple(command_of("--agent", command)), short_digest(command))


def _declared_agent(name: str, table: AgentTable) -> AgentSpec:
    where = f"agents.{name}.headless"
    if not table.headless:
        raise SettingsError(f"{where}: a study needs this command")
    digest = short_digest(table.model_dump_json(include={"headless", "env", "args", "files"}))
    return AgentSpec(name, tuple(command_of(where, shlex.join(table.headless))), digest, is_declared=True)


def _anchored(word: str) -> str:
    looks_like_a_file = "." in word or "/" in word  # a word such as `run` may be a file here by chance
    path = os.path.expanduser(word)
    return os.path.abspath(path) if looks_like_a_file and os.path.isfile(path) else word


def _is_source(file: Path) -> bool:
    return file.suffix in _SOURCE_ENDINGS or (os.access(file, os.X_OK) and is_script(file))
