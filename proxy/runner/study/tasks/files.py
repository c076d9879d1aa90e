"""Listing, copying and summing up the files of a task."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from proxy.base.errors import SettingsError
from proxy.base.text_files import read_text

_LITTER = ("__pycache__", ".DS_Store", "Thumbs.db", "desktop.ini")  # pip and file managers leave these behind
_CHANGING = (".git", ".pytest_cache", ".mypy_cache", ".ruff_cache")  # by being used
_STORE_ENDINGS = (".db", ".db-wal", ".db-shm")


def files_under(folder: Path) -> Iterator[Path]:
    """Every file and folder below this one, with each folder before what it holds."""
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
        yield from files_under(entry)


def all_files(place: Path) -> Iterator[Path]:
    """Every plain file at or below a place. Odd entries, for which `files_under` raises, are passed over."""
    if place.is_file():
        yield place
    for parent, folders, names in os.walk(place):
        folders[:] = sorted(set(folders) - {*_LITTER, *_CHANGING})
        paths = (Path(parent, name) for name in sorted(names) if name not in _LITTER)
        yield from filter(Path.is_file, paths)


def digest_of(folder: Path, files: Iterable[Path]) -> str:
    """A digest of the files, with each script as bash will get it. A store in the task's folder is left out."""
    digest = hashlib.sha256()
    for path in files:
        if path.parent == folder and path.name.endswith(_STORE_ENDINGS):
            continue
        digest.update(b"\0" + os.fsencode(os.path.relpath(path, folder)))
        with path.open("rb") as file:
            script = _corrected(path)
            digest.update((hashlib.sha256(script) if script else hashlib.file_digest(file, "sha256")).digest())
    return digest.hexdigest()[:16]


def copy_files(folder: Path, target: Path, files: Iterable[Path] | None = None) -> None:
    """Links are followed, so that no run can write through one into the task or into another run."""
    try:
        for source in files_under(folder) if files is None else files:
            copy = target / source.relative_to(folder)
            if source.is_dir():
                copy.mkdir(parents=True, exist_ok=True)
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            shutil.copy(source, copy)
            copy.chmod(copy.stat().st_mode | stat.S_IWUSR)  # an installed task may be read-only
    except OSError as error:
        raise SettingsError(f"cannot copy {error.filename}: {error.strerror}") from None


@contextmanager
def fit_for_bash(folder: Path, neighbours: Iterable[str] = (), *, is_secret: bool = False) -> Iterator[Path]:
    """The folder itself, or a corrected copy of it if its scripts were saved on Windows.

    A secret one is at a path that nobody could have known, so no link that an agent has left leads into it.
    """
    scripts = {path.name: text for path in folder.glob("*.sh") if (text := _corrected(path))}
    is_fit = all((folder / name).read_bytes() == text for name, text in scripts.items())
    links = [entry for entry in folder.iterdir() if entry.is_symlink()]  # a sandbox does not show where they lead
    if is_fit and not is_secret:
        yield folder
        return
    with TemporaryDirectory(prefix="shimtap-task-") as root:
        moved = Path(root, folder.parent.name or "tasks", folder.name)  # deep enough for a ../../neighbour
        moved.parent.mkdir()
        if is_fit and not links:
            moved.symlink_to(folder)
        else:
            places = [folder, *(link for link in links if not folder.resolve().is_relative_to(link.resolve()))]
            copy_files(folder, moved, (file for place in places for file in all_files(place)))
            for name, text in scripts.items():
                (moved / name).write_bytes(text)
        for neighbour in neighbours:
            Path(os.path.normpath(moved / neighbour)).symlink_to((folder / neighbour).resolve())
        yield moved


def _corrected(path: Path) -> bytes | None:
    with suppress(SettingsError):
        return read_text(path).encode() if path.suffix == ".sh" else None
    return None
