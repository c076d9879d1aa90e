"""What a study needs of a task, whatever its layout."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from proxy.base.errors import SettingsError, ShimtapError
from proxy.base.text_files import read_text
from proxy.runner.sandbox.images import TaskImage
from proxy.runner.sandbox.walls import Walls
from proxy.runner.study.tasks.files import copy_files
from proxy.runner.workspace import ScriptResult, Workspace

SHORTEST_SCRIPT_LIMIT_S = 120

_LONGEST_PROMPT_BYTES = 100_000  # it is one argument of a command, which Linux limits to 128 kB
_TEST = re.compile(
    r"(?i:(^|/)(tests?|specs?|__tests__)/|(^|/)(conftest\.|tests?[_.])|[_.](test|spec)s?\.\w+$)|Tests?\.\w+$"
)


class NoVerdict(ShimtapError):
    """The check ran, but said neither yes nor no."""


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A task in any layout. Every path is derived from `folder`, so a copy works on another machine."""

    check_name: ClassVar[str]  # for the session's record
    answer_names: ClassVar[tuple[str, ...]]  # what an agent would look for, to cheat
    is_walled_by_default: ClassVar[bool] = True

    name: str
    folder: Path
    prompt: str
    digest: str  # of all that decides how a run goes
    has_check: bool = True
    has_solution: bool = True
    asks_for_no_change: bool = False  # so it rightly passes untouched
    neighbours: tuple[str, ...] = ()  # what its scripts use beside its folder, by relative paths
    timeout_s: float | None = None  # its own limit for the agent

    @property
    def image(self) -> TaskImage | None:
        return None

    @property
    def work_name(self) -> str:
        """The name of the folder that the agent works in."""
        return "work"

    def walls_for(self, walls: Walls | None) -> Walls | None:
        """The walls that the task runs in, given those that the user asked for. Raises if it cannot run so."""
        return walls

    def is_test(self, file: str) -> bool:
        return bool(_TEST.search(file))

    def add_files(self, space: Workspace, folder: Path) -> None:
        """Copy a variant's files over the working folder, once that is set up."""
        copy_files(folder, space.work)

    @abstractmethod
    def set_up(self, space: Workspace, timeout_s: float) -> None: ...

    @abstractmethod
    def solve(self, space: Workspace, timeout_s: float) -> None:
        """Do what an agent should, with the reference answer."""

    @abstractmethod
    def check(self, space: Workspace, timeout_s: float) -> ScriptResult:
        """Exit code 0 is a pass. May raise `NoVerdict`."""


def read_prompt(file: Path, place_for_bulk: str) -> str:
    prompt = read_text(file).strip()
    if not prompt:
        raise SettingsError(f"{file} is empty")
    if "\0" in prompt:
        raise SettingsError(f"{file} is not text; save it as UTF-8")
    if len(prompt.encode()) > _LONGEST_PROMPT_BYTES:
        raise SettingsError(f"{file} is over {_LONGEST_PROMPT_BYTES:,} bytes; move the bulk into {place_for_bulk}")
    return prompt
