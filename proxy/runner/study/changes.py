"""What a run did to its folder, as a unified diff."""

import io
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from proxy.base.diff import unified

_SKIPPED = frozenset({".git", "__pycache__", "node_modules", ".venv", ".pytest_cache"})
_DEEPEST = 100  # os.walk recurses, and an agent can nest folders without end
_LARGEST_TEXT_BYTES = 200_000
_ENOUGH_CHARACTERS = 200_000  # far more than is kept


@dataclass(frozen=True, slots=True)
class Content:
    identity: str
    text: str | None = None  # None for what cannot be shown by its lines


Snapshot = dict[str, Content]
_ABSENT = Content("", "")


def snapshot(folder: Path) -> Snapshot:
    found = {}
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if os.path.islink(Path(parent, name))]
        folders[:] = set(folders) - _SKIPPED if len(Path(parent).parts) < _DEEPEST else []
        for path in (Path(parent, name) for name in (*files, *links)):
            found[os.fsencode(path.relative_to(folder)).decode(errors="replace")] = _content(path)
    return found


def diff(before: Snapshot, after: Snapshot) -> str:
    changed = sorted(name for name in before | after if before.get(name) != after.get(name))
    text = ""
    for done, name in enumerate(changed):
        if len(text) > _ENOUGH_CHARACTERS:
            return f"{text}{len(changed) - done:,} more files differ\n"
        text += "".join(_file_diff(name, before.get(name, _ABSENT), after.get(name, _ABSENT)))
    return text


def _content(path: Path) -> Content:
    """A link is never followed and a pipe never opened: the agent chose where they lead."""
    try:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return Content("link", f"link to {os.readlink(path)!a}\n")
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_TEXT_BYTES:
            return Content(f"{status.st_size} {status.st_mtime_ns}")
        data = path.read_bytes()
    except OSError:
        return Content("unreadable")
    return Content(xxh3_64_hexdigest(data), None if b"\0" in data else data.decode(errors="replace"))


def _file_diff(name: str, old: Content, new: Content) -> Iterator[str]:
    yield "--- /dev/null\n" if old is _ABSENT else f"--- a/{name}\n"
    yield "+++ /dev/null\n" if new is _ABSENT else f"+++ b/{name}\n"
    if old.text is None or new.text is None:
        yield "(not text, or too large to show)\n"
        return
    for line in unified(io.StringIO(old.text).readlines(), io.StringIO(new.text).readlines(), context=3):
        if line.endswith("\n"):
            yield line
        elif line.startswith("@@"):
            yield f"{line}\n"
        else:
            yield f"{line}\n\\ No newline at end of file\n"
