"""Starting one of our own modules in another process."""

import os
import sys


def command_for(module: str) -> list[str]:
    """A command that calls the module's `main`.

    It imports from where this process does, whatever its folder and PYTHONPATH: `proxy` is not on an interpreter's own
    path, and the user's project may have a module of that name. No variable carries the path, so no agent inherits it.
    """
    path = [os.path.abspath(entry) for entry in sys.path]
    return [sys.executable, "-c", f"import sys; sys.path[:] = {path!a}; from {module} import main; main()"]
