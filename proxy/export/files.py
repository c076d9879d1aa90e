"""Where an export goes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from proxy.base.errors import ShimtapError


@contextmanager
def draft_of(path: Path) -> Iterator[IO[bytes]]:
    """A file that becomes `path` once it is finished. A failure leaves any file that was there as it was."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
            with path.open("wb") as stream, tempfile.TemporaryFile() as draft:
                yield draft
                draft.seek(0)
                shutil.copyfileobj(draft, stream)
            return
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".shimtap-") as folder:
            with Path(folder, "export").open("wb") as file:
                yield file
            os.replace(file.name, path.resolve())
    except OSError as error:
        raise ShimtapError(f"cannot write {path}: {error.strerror}") from None
