"""Where the packages `proxy` and `shims` are.

Many projects have a module of one of those names, so the wheel keeps ours out of sight, in `shimtap/_lib`. In a
checkout they lie beside this package. Only shimtap's own processes have that folder on their path, at its head.
"""

from pathlib import Path

_PACKAGE = Path(__file__).absolute().parent
_INSTALLED = _PACKAGE / "_lib"

PRIVATE_PACKAGES = str(_INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent)
