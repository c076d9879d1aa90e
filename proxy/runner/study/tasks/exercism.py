"""An exercise of Exercism's, as Aider's polyglot benchmark has them.

The agent gets the exercise without its hidden folders, which hold the answer. The check runs in another folder, on the
original files with only the agent's solution put in, so nothing that it did to the tests counts.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

import msgspec

from proxy.base.errors import SettingsError
from proxy.base.text_files import read_text
from proxy.runner.sandbox.walls import View, Walls
from proxy.runner.study.tasks.files import all_files, copy_files, digest_of
from proxy.runner.study.tasks.languages import BY_SUFFIX, Language
from proxy.runner.study.tasks.task import SHORTEST_SCRIPT_LIMIT_S, Task, read_prompt
from proxy.runner.workspace import ScriptResult, Workspace

CONFIG = ".meta/config.json"

_DOCS = ("introduction.md", "instructions.md", "instructions.append.md")
_RUST_MANIFEST = ".meta/Cargo-example.toml"  # of an answer that has dependencies
_REQUEST = (
    "Solve this exercise by editing {solution}. Keep the names that are there, since the tests in {tests} use them. "
    "Your solution will be judged by the original tests, so changing them does not help."
)


class _Files(msgspec.Struct, frozen=True):
    solution: tuple[str, ...]
    test: tuple[str, ...]
    example: tuple[str, ...] = ()


class _Config(msgspec.Struct):
    files: _Files


@dataclass(frozen=True, kw_only=True)
class Exercise(Task):
    check_name = "the exercise's own tests"
    answer_names = (".meta", ".approaches")

    language: Language
    files: _Files

    @property
    def work_name(self) -> str:
        return f"work/{self.folder.name}"  # the C++ track's build goes by its folder's name

    def walls_for(self, walls: Walls | None) -> Walls | None:
        if walls and self.language.needs_network and not walls.allows_network:
            raise SettingsError(f"the tests of {self.language.name} download packages, so they need --allow-network")
        return walls

    def is_test(self, file: str) -> bool:
        return file in self.files.test or super().is_test(file)

    def set_up(self, space: Workspace, timeout_s: float) -> None:
        self._lay_out(space.work)

    def solve(self, space: Workspace, timeout_s: float) -> None:
        for example in map(Path, self.files.example):
            (space.work / self._place_of(example)).write_bytes((self.folder / example).read_bytes())
        if (manifest := self.folder / _RUST_MANIFEST).exists():
            (space.work / "Cargo.toml").write_bytes(manifest.read_bytes())

    def check(self, space: Workspace, timeout_s: float) -> ScriptResult:
        folder = Path(mkdtemp(prefix="check-", dir=space.root), self.folder.name)
        self._lay_out(folder)
        copy_files(space.work, folder, self._solution_in(space.work))
        tests = [PurePosixPath(test).stem for test in self.files.test]
        launch = space.walled(["bash", "-c", self.language.command, "check", *tests], View(folder))
        result = space.run(launch, max(timeout_s, SHORTEST_SCRIPT_LIMIT_S), folder)
        if result.exit_code == 0 and not re.search(self.language.success, result.output, re.MULTILINE):
            return ScriptResult(1, f"{result.output}\nthe tests did not all run")
        return result

    def _lay_out(self, target: Path) -> None:
        shown = [file for file in all_files(self.folder) if not self._is_hidden(file.relative_to(self.folder))]
        copy_files(self.folder, target, shown)
        for test in (target / name for name in self.files.test if self.language.skip_mark):
            test.write_bytes(re.sub(self.language.skip_mark.encode(), b"", test.read_bytes()))

    def _is_hidden(self, file: Path) -> bool:
        return any(folder.startswith(".") for folder in file.parent.parts) or file.as_posix() in self.files.example

    def _solution_in(self, work: Path) -> Iterator[Path]:
        """The agent's source files. Links are left out, since one could lead to the answer."""
        sources = work.glob(self.language.sources) if self.language.sources else ()
        names = (path.relative_to(work).as_posix() for path in sources)
        added = [name for name in names if not (self.is_test(name) or (self.folder / name).exists())]
        for path in (work / name for name in (*self.files.solution, *added)):
            if path.is_file() and os.path.realpath(path) == str(path):
                yield path

    def _place_of(self, example: Path) -> Path:
        """Where an answer goes: `Hand.java` keeps its name, and `example.h` takes that of its stub."""
        stubs = [Path(stub) for stub in self.files.solution if stub.endswith(example.suffix)]
        stub = stubs[0] if stubs else Path(self.files.solution[0])
        return stub if stubs and example.name.startswith(("example.", "proof.")) else stub.with_name(example.name)


def recognizes(folder: Path) -> bool:
    return (folder / CONFIG).exists()


def load(folder: Path) -> Task:
    files = _files_of(folder)
    language = BY_SUFFIX.get(Path(files.test[0]).suffix)
    if language is None:
        known = ", ".join(each.name for each in BY_SUFFIX.values())
        raise SettingsError(f"{folder}: shimtap cannot run the tests in {files.test[0]}; it can those of {known}")
    docs = [folder / ".docs" / name for name in _DOCS]
    texts = [read_prompt(doc, "a file") for doc in docs if doc.name == "instructions.md" or doc.exists()]
    request = _REQUEST.format(solution=" and ".join(files.solution), tests=" and ".join(files.test))
    return Exercise(
        name=folder.name,
        folder=folder,
        prompt="\n\n".join([*texts, request]),
        digest=digest_of(folder, all_files(folder)),
        has_solution=bool(files.example),
        language=language,
        files=files,
    )


def told_apart(tasks: list[Task]) -> list[Task]:
    """Tracks share their exercises' names, so with several languages each name begins with its own."""
    if len({task.language for task in tasks if isinstance(task, Exercise)}) < 2:
        return tasks
    return [
        replace(each, name=f"{each.language.name}-{each.name}") if isinstance(each, Exercise) else each
        for each in tasks
    ]


def _files_of(folder: Path) -> _Files:
    try:
        files = msgspec.json.decode(read_text(folder / CONFIG), type=_Config).files
    except msgspec.DecodeError as error:
        raise SettingsError(f"{folder / CONFIG}: {error}") from None
    if not (files.solution and files.test):
        raise SettingsError(f"{folder / CONFIG}: `files` must name a solution and a test")
    for name in (*files.solution, *files.test, *files.example):
        if os.path.isabs(name) or ".." in Path(name).parts:
            raise SettingsError(f"{folder / CONFIG} names {name}, which is outside the exercise")
        if name not in files.solution and not (folder / name).is_file():
            raise SettingsError(f"{folder / CONFIG} names {name}, which is not there")
    return files
