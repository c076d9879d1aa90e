"""Finding tasks. Each layout has a file, with `recognizes` and `load`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from proxy.base.errors import SettingsError
from proxy.base.terminal import printable
from proxy.runner.study.tasks import exercism, harbor, scripted
from proxy.runner.study.tasks.task import Task

BUILT_IN = Path(__file__).parent.with_name("builtin")

_WHAT_A_TASK_IS = f"a task is a folder that holds {scripted.PROMPT}, {harbor.CONFIG} or {exercism.CONFIG}"
_DEPTH_OF_SYSTEM_FOLDERS = len(Path("/usr/local").parts)
_TRACKS = ("practice", "exercises/practice", "*/exercises/practice")  # where Exercism's exercises lie


def load_tasks(places: list[Path]) -> list[Task]:
    """Each place is a task or a folder of tasks. The error names the mistakes of all of them at once."""
    loaded = []
    mistakes = []
    for folder in dict.fromkeys(folder for place in places or [BUILT_IN] for folder in _task_folders(place)):
        try:
            loaded.append(_load(folder))
        except SettingsError as mistake:
            mistakes.append(str(mistake))
        except OSError as error:
            mistakes.append(f"cannot read {error.filename}: {error.strerror}")
    tasks: dict[str, Task] = {}
    for task in exercism.told_apart(loaded):
        if task.name in tasks:
            mistakes.append(f"{tasks[task.name].folder} and {task.folder} have the same name")
        tasks[task.name] = replace(task, name=printable(task.name))
    if mistakes:
        raise SettingsError("; ".join(mistakes))
    return list(tasks.values())


def _load(folder: Path) -> Task:
    if not (folder / scripted.PROMPT).exists():
        if exercism.recognizes(folder):
            return exercism.load(folder)
        if harbor.recognizes(folder):
            return harbor.load(folder)
    return scripted.load(folder)


def _task_folders(place: Path) -> list[Path]:
    place = Path(os.path.abspath(place.expanduser()))
    if not place.is_dir():
        raise SettingsError(f"{place} is not a folder; {_WHAT_A_TASK_IS}")
    try:
        if _is_surely_a_task(place):
            return [place]
        holders = [place, *(track for pattern in _TRACKS for track in sorted(place.glob(pattern)))]
        inner = [entry for holder in holders for entry in sorted(holder.iterdir())]
        inner = [entry for entry in inner if entry.is_dir() and not entry.name.startswith(".")]
        if scripted.recognizes(place) and not any(map(_is_surely_a_task, inner)):
            return [place]
        found = [entry for entry in inner if _is_surely_a_task(entry) or scripted.recognizes(entry)]
    except OSError as error:
        raise SettingsError(f"cannot read {error.filename}: {error.strerror}") from None
    if not found:
        raise SettingsError(f"{place} holds no task; {_WHAT_A_TASK_IS}")
    return found


def _is_surely_a_task(folder: Path) -> bool:
    return (folder / scripted.PROMPT).exists() or exercism.recognizes(folder) or harbor.recognizes(folder)


def hiding_places(places: list[Path], tasks: Iterable[Task]) -> tuple[Path, ...]:
    """What a sandbox must not show even within a system folder: the tasks, and what lies beside them."""
    places = [Path(os.path.abspath(place.expanduser())) for place in places]
    beside = [place.parent for place in places if len(place.parent.parts) > _DEPTH_OF_SYSTEM_FOLDERS]
    neighbours = [task.folder / each for task in tasks for each in task.neighbours]
    return BUILT_IN, *places, *beside, *neighbours
