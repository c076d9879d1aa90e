"""An order for a machine that shares no disk and no store with ours.

It takes along the files of its task and its variant, but neither the upstream's key nor the address of the store. What
it records goes into a store of its own, and comes back as a recording.
"""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Generic, NamedTuple

from pydantic import SecretStr

import proxy
from proxy.base.errors import SettingsError
from proxy.runner.study.order import Order, Site
from proxy.runner.study.plan import Plan
from proxy.runner.study.workers.errands import T
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.importing import import_session
from proxy.store.recording.file import read_ropes, recording_lines

_TASKS = PurePosixPath("set/tasks")  # deep enough for a task's ../../neighbour
_VARIANTS = PurePosixPath("variants")


class _File(NamedTuple):
    path: PurePosixPath  # within the parcel
    mode: int
    content: bytes | None  # None for a folder


@dataclass(frozen=True)
class Returned(Generic[T]):
    result: T
    recordings: list[bytes]

    def store_in(self, db: str) -> None:
        """Import the recordings into a store. Doing this twice changes nothing."""
        for recording in self.recordings:
            with TemporaryDirectory(prefix="shimtap-") as folder, closing(Database(db, create=True)) as database:
                file = Path(folder, "run.jsonl")
                file.write_bytes(recording)
                import_session(Archive(database), *read_ropes(file))


@dataclass(frozen=True)
class Parcel(Order[Returned[T]]):
    order: Order[T]
    files: list[_File]
    version: str

    def carry_out(self, site: Site) -> Returned[T]:
        if self.version != proxy.__version__:
            raise SettingsError(f"it has shimtap {proxy.__version__}, and this study needs {self.version}")
        for file in self.files:
            _unpack(file, site.scratch)
        store = site.scratch / "traces.db"
        result = replace(self.order, plan=_moved(self.plan, site.scratch, store)).carry_out(site)
        return Returned(result, list(_recordings_in(store)) if store.exists() else [])


def packed(order: Order[T]) -> Parcel[T]:
    plan = order.plan
    places = {_VARIANTS / name: variant.files for name, variant in plan.variants.items() if variant.files}
    for task in plan.tasks.values():
        places |= {_TASKS / task.folder.name / part: task.folder / part for part in (".", *task.neighbours)}
    try:
        files = [file for target, source in places.items() for file in _files_of(source, target)]
    except OSError as error:
        raise SettingsError(f"cannot read {error.filename}: {error.strerror}") from None
    private = {"db": "", "upstream_key": None, "access_token": None}
    plan = replace(plan, settings=plan.settings.model_copy(update=private))
    return Parcel(plan, replace(order, plan=plan), files, proxy.__version__)


def _files_of(source: Path, target: PurePosixPath) -> Iterator[_File]:
    """Links are followed, as they are when a run's folder is set up."""
    if source.is_file():
        yield _File(target, source.stat().st_mode, source.read_bytes())
    elif source.is_dir() and not source.parent.resolve().is_relative_to(source.resolve()):
        yield _File(target, 0, None)
        for entry in source.iterdir():
            yield from _files_of(entry, target / entry.name)


def _unpack(file: _File, folder: Path) -> None:
    path = Path(os.path.normpath(folder / file.path))
    if file.content is None:
        path.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        path.write_bytes(file.content)
        path.chmod(file.mode)


def _moved(plan: Plan, folder: Path, store: Path) -> Plan:
    key = os.environ.get("SHIMTAP_UPSTREAM_KEY", "").strip()
    own = {"db": str(store), "upstream_key": SecretStr(key) if key else None}
    tasks = {name: replace(task, folder=folder / _TASKS / task.folder.name) for name, task in plan.tasks.items()}
    variants = {
        name: replace(variant, files=variant.files and folder / _VARIANTS / name)
        for name, variant in plan.variants.items()
    }
    return replace(plan, tasks=tasks, variants=variants, settings=plan.settings.model_copy(update=own))


def _recordings_in(store: Path) -> Iterator[bytes]:
    with closing(Database(str(store))) as database:
        archive = Archive(database)
        for session in archive.sessions():
            yield b"".join(recording_lines(session, archive.records(archive.calls(session))))
