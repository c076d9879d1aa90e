"""A task is a folder: prompt.txt, and optionally files/, setup.sh and check.sh."""

import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from proxy.base.errors import SettingsError
from proxy.base.terminal import printable
from proxy.base.text_files import read_text
from proxy.runner.child import locate

BUILT_IN = Path(__file__).with_name("builtin")
PROMPT, FILES, SETUP, CHECK = "prompt.txt", "files", "setup.sh", "check.sh"

_LONGEST_PROMPT_BYTES = 100_000  # it is one argument of a command, which Linux limits to 128 kB
_LITTER = ("__pycache__", ".DS_Store", "Thumbs.db", "desktop.ini")  # pip and file managers leave these behind


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    folder: Path
    prompt: str
    digest: str  # of all that decides how a run goes

    def has(self, part: str) -> bool:
        return (self.folder / part).exists()

    def copy_files(self, work: Path) -> None:
        """Links are followed, so that no run can write through one into the task or into another run."""
        for source in _files_under(self.folder / FILES):
            target = work / source.relative_to(self.folder / FILES)
            if source.is_dir():
                target.mkdir()
            else:
                shutil.copy(source, target)
                target.chmod(target.stat().st_mode | stat.S_IWUSR)  # an installed task may be read-only

    @contextmanager
    def script(self, name: str) -> Iterator[Path]:
        """The script as bash can read it. If it was saved on Windows, that is in a corrected copy of the folder."""
        scripts = {path.name: read_text(path).encode() for path in self.folder.glob("*.sh")}
        if all((self.folder / file).read_bytes() == text for file, text in scripts.items()):
            yield self.folder / name
            return
        with TemporaryDirectory(prefix="shimtap-task-") as copy:
            for entry in self.folder.iterdir():
                if entry.name in scripts:
                    Path(copy, entry.name).write_bytes(scripts[entry.name])
                    shutil.copymode(entry, Path(copy, entry.name))
                else:
                    Path(copy, entry.name).symlink_to(entry)
            yield Path(copy, name)


def load_tasks(places: list[Path]) -> list[Task]:
    """Each place is a task or a folder of tasks. The error names the mistakes of all of them at once."""
    tasks: dict[str, Task] = {}
    mistakes = []
    for folder in dict.fromkeys(folder for place in places or [BUILT_IN] for folder in _task_folders(place)):
        try:
            task = _load(folder)
        except SettingsError as mistake:
            mistakes.append(str(mistake))
            continue
        except OSError as error:
            mistakes.append(f"cannot read {error.filename}: {error.strerror}")
            continue
        if task.name in tasks:
            mistakes.append(f"{tasks[task.name].folder} and {folder} have the same name")
        tasks[task.name] = task
    if mistakes:
        raise SettingsError("; ".join(mistakes))
    return list(tasks.values())


def _task_folders(place: Path) -> list[Path]:
    place = Path(os.path.abspath(place.expanduser()))
    if not place.is_dir():
        raise SettingsError(f"{place} is not a folder; a task is a folder that holds {PROMPT}")
    try:
        holds_tasks = any(place.glob(f"*/{PROMPT}")) and not (place / PROMPT).exists()
        if _looks_like_a_task(place) and not holds_tasks:
            return [place]
        inner = sorted(entry for entry in place.iterdir() if entry.is_dir() and not entry.name.startswith("."))
        found = list(filter(_looks_like_a_task, inner))
    except OSError as error:
        raise SettingsError(f"cannot read {error.filename}: {error.strerror}") from None
    if not found:
        raise SettingsError(f"{place} holds no task; a task is a folder that holds {PROMPT}")
    return found


def _looks_like_a_task(folder: Path) -> bool:
    return any(_meant_as(entry.name) for entry in folder.iterdir())


def _meant_as(name: str) -> str | None:
    """The part of a task that a name such as Check.sh, prompt.md or check.sh.txt stands for."""
    stem, _, ending = name.lower().partition(".")
    for part in (PROMPT, FILES, SETUP, CHECK):
        if stem == part.partition(".")[0] and ending in ("", "txt", "sh", "md", "py", "bash", "txt.txt", "sh.txt"):
            return part
    return None


def _load(folder: Path) -> Task:
    _check_layout(folder)
    prompt = read_text(folder / PROMPT).strip()
    if not prompt:
        raise SettingsError(f"{folder / PROMPT} is empty")
    if "\0" in prompt:
        raise SettingsError(f"{folder / PROMPT} is not text; save it as UTF-8")
    if len(prompt.encode()) > _LONGEST_PROMPT_BYTES:
        raise SettingsError(f"{folder / PROMPT} is over {_LONGEST_PROMPT_BYTES:,} bytes; move the bulk into {FILES}/")

    digest = hashlib.sha256(prompt.encode())
    for script in sorted(folder.glob("*.sh")):
        text = read_text(script)
        if script.name in (SETUP, CHECK):
            _check_syntax(script, text)
            digest.update(f"\0{script.name}\0{text}".encode())
    for path in _files_under(folder / FILES):
        digest.update(b"\0" + os.fsencode(path.relative_to(folder).as_posix()))
        if not path.is_dir():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return Task(printable(folder.name), folder, prompt, digest.hexdigest()[:16])


def _check_layout(folder: Path) -> None:
    names = os.listdir(folder)
    for name in names:
        part = _meant_as(name)
        if part and part not in names and (part != FILES or (folder / name).is_dir()):
            raise SettingsError(f"{folder / name} would be ignored; name it {part}")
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


def _files_under(folder: Path) -> Iterator[Path]:
    """With the folders, each before what it holds."""
    if not folder.is_dir():
        return
    for entry in sorted(folder.iterdir()):
        if entry.name in _LITTER:
            continue
        if not (entry.is_file() or entry.is_dir()):
            raise SettingsError(f"{entry} is neither a file nor a folder, or is a link that leads nowhere")
        if entry.is_symlink() and folder.resolve().is_relative_to(entry.resolve()):
            raise SettingsError(f"{entry} is a link to a folder that holds it")
        yield entry
        yield from _files_under(entry)
