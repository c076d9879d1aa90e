"""Our own layout: prompt.txt, and optionally files/, setup.sh, check.sh and solution.sh."""

import hashlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from proxy.base.errors import SettingsError
from proxy.base.text_files import read_text
from proxy.runner.child import locate
from proxy.runner.sandbox.walls import View
from proxy.runner.study.tasks.files import all_files, copy_files, digest_of, files_under, fit_for_bash
from proxy.runner.study.tasks.task import SHORTEST_SCRIPT_LIMIT_S, Task, read_prompt
from proxy.runner.workspace import ScriptResult, Workspace

PROMPT, FILES, SETUP, CHECK, SOLUTION = "prompt.txt", "files", "setup.sh", "check.sh", "solution.sh"

_NEEDS_WEB_SERVER = "web"  # a marker in the scenarios of tamnd/tomo-labs
_COMMAND = re.compile(r"(?m)^(?!\s*(?::\s*)?(?:#.*)?$)")  # a line that is more than a comment or a colon
_NEIGHBOUR = re.compile(r"(?<!\.\./)(?:\.\./){1,2}\w[\w.-]*")
_PARENT_VARIABLE = re.compile(r"(\w+)=[^\n;]*?/((?:\.\./)?\.\.)/?(?![\w./])")  # SUITE="$(cd "$HERE/../.." && pwd)"


@dataclass(frozen=True, kw_only=True)
class ScriptedTask(Task):
    check_name = CHECK
    answer_names = (CHECK, SOLUTION)
    is_walled_by_default = False

    def set_up(self, space: Workspace, timeout_s: float) -> None:
        """The script is its author's code and not the agent's, and may need the network, so it runs outside."""
        copy_files(self.folder / FILES, space.work)
        if not (self.folder / SETUP).exists():
            return
        with fit_for_bash(self.folder, self.neighbours) as folder:
            launch = space.outside(["bash", str(folder / SETUP), str(space.work)])
            result = space.run(launch, max(timeout_s, SHORTEST_SCRIPT_LIMIT_S))
        if result.exit_code != 0:
            raise SettingsError(f"{self.folder / SETUP} failed: {result.last_words}")

    def solve(self, space: Workspace, timeout_s: float) -> None:
        if (result := self._run_walled(SOLUTION, space, timeout_s)).exit_code != 0:
            raise SettingsError(f"{self.folder / SOLUTION} failed: {result.last_words}")

    def check(self, space: Workspace, timeout_s: float) -> ScriptResult:
        space.work.mkdir(parents=True, exist_ok=True)  # the agent may have removed it
        return self._run_walled(CHECK, space, timeout_s)

    def _run_walled(self, script: str, space: Workspace, timeout_s: float) -> ScriptResult:
        with fit_for_bash(self.folder, self.neighbours, is_secret=space.sandbox is not None) as folder:
            neighbours = [Path(os.path.normpath(folder / each)) for each in self.neighbours]
            answers = () if script == SOLUTION else (folder / SOLUTION,)  # a check runs the agent's code
            view = View(space.work, readable=(folder, *neighbours), hidden=answers)
            launch = space.walled(["bash", str(folder / script), str(space.work)], view)
            return space.run(launch, max(timeout_s, SHORTEST_SCRIPT_LIMIT_S))


def recognizes(folder: Path) -> bool:
    return any(_meant_as(entry.name) for entry in folder.iterdir())


def load(folder: Path) -> Task:
    _check_layout(folder)
    prompt = read_prompt(folder / PROMPT, f"{FILES}/")
    texts = {script.name: read_text(script) for script in sorted(folder.glob("*.sh"))}
    scripts = {name: text for name, text in texts.items() if name in (SETUP, CHECK)}
    for name, text in scripts.items():
        _check_syntax(folder / name, text)
    neighbours = _neighbours(folder, "\n".join(texts.values()))
    others = [file for place in (".", *neighbours) for file in all_files(folder / place)]
    others = [file for file in others if file != folder / PROMPT and not file.is_relative_to(folder / FILES)]
    return ScriptedTask(
        name=folder.name,
        folder=folder,
        prompt=prompt,
        digest=f"{_digest_of_parts(folder, prompt, scripts)}.{digest_of(folder, others)}",
        has_check=CHECK in texts,
        has_solution=SOLUTION in texts,
        asks_for_no_change=SOLUTION in texts and not _COMMAND.search(texts[SOLUTION]),
        neighbours=neighbours,
    )


def _digest_of_parts(folder: Path, prompt: str, scripts: dict[str, str]) -> str:
    """The first half of a task's digest. Stored studies may have only this half, so it must not change."""
    digest = hashlib.sha256(prompt.encode())
    for name, text in scripts.items():
        digest.update(f"\0{name}\0{text}".encode())
    for path in files_under(folder / FILES):
        digest.update(b"\0" + os.fsencode(path.relative_to(folder).as_posix()))
        if not path.is_dir():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _neighbours(folder: Path, scripts: str) -> tuple[str, ...]:
    """What the scripts name as ../NAME or ../../NAME, if it is there and holds neither the task nor the user's home."""
    for variable, parent in _PARENT_VARIABLE.findall(scripts):
        scripts = re.sub(rf'\$\{{?{variable}}}?"?/', f"{parent}/", scripts)
    places = {name: (folder / name).resolve() for name in sorted(_NEIGHBOUR.findall(scripts))}
    ours = (folder.resolve(), Path.home())
    return tuple(
        name
        for name, place in places.items()
        if place.exists() and not any(each.is_relative_to(place) for each in ours)
    )


def _meant_as(name: str) -> str | None:
    """The part of a task that a name such as Check.sh, prompt.md or check.sh.txt stands for."""
    stem, _, ending = name.lower().partition(".")
    for part in (PROMPT, FILES, SETUP, CHECK):
        if stem == part.partition(".")[0] and ending in ("", "txt", "sh", "md", "py", "bash", "txt.txt", "sh.txt"):
            return part
    return None


def _check_layout(folder: Path) -> None:
    names = os.listdir(folder)
    for name in names:
        part = _meant_as(name)
        if part and part not in names and (part != FILES or (folder / name).is_dir()):
            raise SettingsError(f"{folder / name} would be ignored; name it {part}")
    if (folder / _NEEDS_WEB_SERVER).is_file():
        raise SettingsError(f"{folder} needs its scenario's web server, which shimtap does not provide")
    if PROMPT not in names:
        raise SettingsError(f"{folder} has no {PROMPT}")
    if FILES in names and not (folder / FILES).is_dir():
        raise SettingsError(f"{folder / FILES} must be a folder")
    if CHECK not in names and (folder / FILES / CHECK).exists():
        raise SettingsError(f"{folder / FILES / CHECK} would be given to the agent; move it up, beside {PROMPT}")


def _check_syntax(script: Path, text: str) -> None:
    if "\0" in text:
        raise SettingsError(f"{script} is not text; save it as UTF-8")
    if script.name == CHECK and not text.strip():
        raise SettingsError(f"{script} is empty, so every run would pass")
    # Only parsed, so a script's own `shopt -s extglob` has no effect yet.
    parsed = subprocess.run([locate("bash"), "-O", "extglob", "-n"], input=text.encode(), capture_output=True)
    if parsed.returncode:
        complaint = parsed.stderr.decode(errors="replace").partition("\n")[0]
        raise SettingsError(f"{script}: {complaint.partition(': ')[2]}")
