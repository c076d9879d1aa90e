"""A sandbox of Linux namespaces, which shows the system's own programs and needs no image."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from proxy.agents.launching import Launch
from proxy.runner.child import locate
from proxy.runner.sandbox.programs import path_inside
from proxy.runner.sandbox.walls import Mount, Sandbox, View, Walls, own_python, system_files

_FOR_NAMES = (Path("/etc/hosts"), Path("/etc/resolv.conf"))


class Bubblewrap(Sandbox):
    """Commands enter the gate's namespaces and make their own within them, so none can outlive the gate."""

    shows_processes = True

    def __init__(self, walls: Walls) -> None:
        self._bwrap = locate("bwrap")
        network = [] if walls.allows_network else ["--unshare-net"]
        # No --dev here: for that bubblewrap nests a second user namespace, from which the network cannot be entered.
        everything = ["--dev-bind", "/", "/", "--proc", "/proc"]
        super().__init__(
            walls, [self._bwrap, "--unshare-pid", *network, "--die-with-parent", *everything, str(own_python())]
        )
        [self._first] = psutil.Process(self._gate.process.pid).children()
        [self._listener] = self._first.children()
        self._enter = [locate("nsenter"), "--target", str(self._first.pid), "--mount", "--pid"]
        if os.geteuid() != 0:
            self._enter += ["--user", "--preserve-credentials"]
        if not walls.allows_network:
            self._enter.append("--net")

    def enclose(self, launch: Launch, view: View) -> Launch:
        mounts = view.mounts(self.walls, [*system_files(), *_FOR_NAMES])
        options = [
            *("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"),
            "--new-session",  # or it could type into the user's terminal
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
            *(word for mount in mounts for word in _options_for(mount)),
            *("--chdir", str(view.folder)),
        ]
        environ = launch.environ | {"PATH": path_inside(launch.environ, mounts)}
        # `env` exits with 127 if the program is missing, where bubblewrap would exit with 1.
        return Launch([*self._enter, self._bwrap, *options, "/usr/bin/env", "--", *launch.command], environ)

    def end_commands(self) -> None:
        """A command whose own bubblewrap has ended is adopted by the gate's first process."""
        with suppress(psutil.Error):
            for process in set(self._first.children(recursive=True)) - {self._listener}:
                with suppress(psutil.Error):
                    process.kill()


def _options_for(mount: Mount) -> list[str]:
    path = str(mount.path)
    if mount.access == "link":
        return ["--symlink", str(mount.path.resolve()), path]
    if mount.access == "none":
        return ["--tmpfs", path] if mount.path.is_dir() else ["--ro-bind", os.devnull, path]
    return ["--bind" if mount.access == "write" else "--ro-bind", path, path]
