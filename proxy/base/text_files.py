"""Files that a person saved. Windows editors add a byte-order mark, and PowerShell's `>` writes UTF-16."""

import codecs
import io
from pathlib import Path

from proxy.base.errors import SettingsError


def open_text(path: Path, errors: str = "strict") -> io.TextIOWrapper:
    """The text has no byte-order mark, and its lines end in LF."""
    file = path.open("rb")
    is_utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", errors)


def read_text(path: Path) -> str:
    try:
        with open_text(path.expanduser()) as file:
            return file.read()
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise SettingsError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
