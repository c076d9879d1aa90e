"""Where the packages `proxy` and `shims` are.

Many projects have a module of one of those names, so the wheel keeps ours out of sight, in `shimtap/_lib`. In a
checkout they lie beside this package. Only shimtap's own processes have that folder on their path, at its head.
"""

import sys
from pathlib import Path

_PACKAGE = Path(__file__).absolute().parent
_INSTALLED = _PACKAGE / "_lib"

PRIVATE_PACKAGES = str(_INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent)


def command_for(module: str) -> list[str]:
    """A command that calls the `main` of a private module, whatever the working folder and PYTHONPATH hold."""
    start = f"import sys; sys.path.insert(0, sys.argv[1]); from {module} import main; main()"
    return [sys.executable, "-P", "-c", start, PRIVATE_PACKAGES]
