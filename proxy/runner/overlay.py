"""A view of an agent's folder that holds our settings too, and through which all that the agent saves still arrives.

The view links the folder's entries, so most writes go straight through. What the agent adds or replaces is carried
back several times a second, and not only at the end, so that it survives a crash of ours.
"""

import logging
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from proxy.agents import jsonc
from proxy.agents.launching import Overlay
from proxy.base.errors import SettingsError
from proxy.runner.settings_edit import with_changes
from shims.jsonio import dumps, merged
from shims.model import Json

log = logging.getLogger("shimtap")
_CARRY_EVERY_S = 0.1


@contextmanager
def mounted(overlay: Overlay, place: Path) -> Iterator[None]:
    try:
        view = _View(overlay, place)
    except OSError as error:
        raise SettingsError(f"cannot prepare {error.filename}: {error.strerror}") from None
    over = threading.Event()

    def keep_carrying() -> None:
        while not over.wait(_CARRY_EVERY_S):
            view.carry_back()  # a file that is half written now is whole by the next time

    carrier = threading.Thread(target=keep_carrying, daemon=True)
    carrier.start()
    try:
        yield
    finally:
        over.set()
        carrier.join()
        for problem in view.carry_back():
            log.error("what the agent saved did not reach %s", problem)


class _View:
    def __init__(self, overlay: Overlay, place: Path) -> None:
        self._real = overlay.folder.absolute()
        self._place = place
        self._settings: dict[Path, Json] = {}  # as each file was when it was last carried back
        self._carried: dict[Path, tuple[int, int]] = {}  # the time and size of each file then
        self._new: set[Path] = set()  # the files that the real folder has only through us

        for name in overlay.subfolders:
            (self._real / name).mkdir(parents=True, exist_ok=True)
        for name, ours in overlay.settings.items():
            self._add_settings(Path(name), ours)
        for folder in {parent for path in self._settings for parent in path.parents}:
            (self._real / folder).mkdir(parents=True, exist_ok=True)
            for name in os.listdir(self._real / folder):
                self._link(folder / name)
        for name in overlay.logins:
            self._link(Path(name))

    def carry_back(self) -> list[str]:
        """Returns what could not be carried, and why."""
        problems = []
        files = dict(self._own_files())
        for path, stamp in files.items():
            if self._carried.get(path) == stamp:
                continue
            try:
                self._carry(path)
            except (OSError, SettingsError) as error:
                problems.append(f"{self._real / path}: {error}")
            else:
                self._carried[path] = stamp
        for path in self._new - files.keys():  # such as a lock or a draft
            self._new.remove(path)
            self._carried.pop(path, None)
            with suppress(OSError):
                (self._real / path).unlink()
        return problems

    def _add_settings(self, path: Path, ours: Json) -> None:
        self._settings[path] = merged(jsonc.read(self._real / path), ours)
        (self._place / path).parent.mkdir(parents=True, exist_ok=True)
        if self._settings[path]:
            (self._place / path).write_bytes(dumps(self._settings[path]))

    def _link(self, path: Path) -> None:
        link, target = self._place / path, self._real / path
        if not (os.path.lexists(link) or path in self._settings):
            link.symlink_to(target, target.is_dir())

    def _own_files(self, folder: Path = Path()) -> Iterator[tuple[Path, tuple[int, int]]]:
        """The view's files and links, but not the links that we made. Each comes with its time and size."""
        with suppress(FileNotFoundError), os.scandir(self._place / folder) as entries:
            for entry in entries:
                path = folder / entry.name
                with suppress(FileNotFoundError):  # the agent is at work meanwhile
                    if entry.is_dir(follow_symlinks=False):
                        yield from self._own_files(path)
                    elif not (entry.is_symlink() and Path(entry).readlink() == self._real / path):
                        status = entry.stat(follow_symlinks=False)
                        yield path, (status.st_mtime_ns, status.st_size)

    def _carry(self, path: Path) -> None:
        saved, real = self._place / path, self._real / path
        if path in self._settings:
            self._carry_settings(path)
            return
        if not os.path.lexists(real):
            self._new.add(path)
        if saved.is_symlink():
            real.parent.mkdir(parents=True, exist_ok=True)
            real.unlink(missing_ok=True)
            real.symlink_to(saved.readlink())
            return
        with _replacing(real) as draft:
            shutil.copy(saved, draft)

    def _carry_settings(self, path: Path) -> None:
        """Only the keys that the agent changed, so that ours stay out and another run's stay in."""
        saved = jsonc.read_text(self._place / path)
        if not saved.strip():  # emptied in order to be written
            return
        # A path that the agent saved must still lead somewhere once the view is gone.
        now = jsonc.parse(saved.replace(str(self._place), str(self._real)), path)
        if dumps(now) == dumps(self._settings[path]):
            return
        real = self._real / path
        with _alone_in(real.parent), _replacing(real) as draft:
            text = jsonc.read_text(real)
            jsonc.parse(text, real)  # a file that is broken is left for its owner to mend
            draft.write_bytes(with_changes(text, self._settings[path], now).encode())
            shutil.copymode(real if real.exists() else self._place / path, draft)
        self._settings[path] = now


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    """A draft that takes the file's place in one step. A link, as into a repository of dotfiles, stays a link."""
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.getpid()}.shimtap")
    try:
        draft.touch(0o600)
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Keeps other runs from changing the folder's settings meanwhile."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
