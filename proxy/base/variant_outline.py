"""What a study keeps of a variant, so that its report can look for the variant in the recorded calls."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

if TYPE_CHECKING:  # every command that opens the store imports this module
    from proxy.base.variant import Variant

_WORD = re.compile(r"[^\W\d_]+")
_LINE_END = re.compile(r"\n|\\n")  # a tool's result may be JSON
_TELLING_LETTERS = 20  # a shorter line could be anywhere by chance
_MOST = 500  # names, and lines
_BYTES_OF_A_FILE = 100_000


class Outline(Struct, omit_defaults=True):
    """An outline holds no value of `env` or `args` and no file's text, since these may have a credential in them."""

    edits: list[str] = []  # their labels
    has_launch_changes: bool = False  # `env` or `args`
    names: list[str] = []  # of the files and folders in `files`
    lines: list[str] = []  # `line_digests` of those files

    @property
    def changes_the_agent(self) -> bool:
        return bool(self.names) or self.has_launch_changes


def outline_of(variant: "Variant") -> Outline:
    found = variant.files.rglob("*") if variant.files else ()
    paths = sorted(found, key=lambda path: (len(path.parts), path))[:_MOST]  # the outermost first
    files = [path for path in paths if path.is_file()]
    lines = [digest for file in files for digest in list(line_digests(_start_of(file)))[: _MOST // len(files)]]
    return Outline(
        edits=variant.edits.labels,
        has_launch_changes=variant.has_launch_changes,
        names=sorted({path.name for path in paths}),
        lines=sorted(set(lines)),
    )


def line_digests(text: str) -> Iterator[str]:
    """A digest of each long line's letters alone, since a tool that reads a file numbers and indents its lines."""
    for line in _LINE_END.split(text):
        letters = "".join(_WORD.findall(line))
        if len(letters) >= _TELLING_LETTERS:
            yield xxh3_64_hexdigest(letters.encode())


def _start_of(file: Path) -> str:
    with file.open("rb") as opened:
        return opened.read(_BYTES_OF_A_FILE).decode(errors="replace")
