"""A sandbox of podman's or Docker's containers. The gate is one, and the others share its network.

With no image of the task's, each command has a container of its own, which shows the system's programs. A task's image
is one container for the agent and the check alike. The agent's install is mounted, so the image need not hold it.
"""

import os
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from proxy.agents.launching import Launch
from proxy.runner.sandbox.images import KIT, Engine, TaskImage
from proxy.runner.sandbox.programs import path_inside, shared_libraries, spelled_out
from proxy.runner.sandbox.walls import (
    SYSTEM_FOLDERS,
    SYSTEM_PATH,
    Held,
    Mount,
    Sandbox,
    SandboxFailed,
    View,
    Walls,
    own_python,
    system_files,
)

_READY = "shimtap-ready"
# The shell reaps orphans, and outlives a killed cat. The first echo ends any line that an entrypoint has left open.
_WAIT = f"echo; echo {_READY}; until cat >/dev/null; do :; done"
# The agent is wired for the run's home, and a task may be about the image's, so the one becomes a link to the other.
# The image's programs come before those that were brought in.
_IN_IMAGE = """
[ -w ~ ] && cp -R "$0"/. ~ && rm -r "$0" && ln -s ~ "$0"
export HOME="$0" PATH="$PATH:$1"
shift && exec "$@"
"""
# Libraries of the agent's that the image may lack, as Node's libstdc++. The loader looks in /usr/lib last.
_LENT = f"{KIT}/lent"
_LINK_WHAT_IS_MISSING = f'for file in {_LENT}/*; do ls /usr/lib*/"${{file##*/}}" || ln -s "$file" /usr/lib/; done; true'
_OF_THIS_MACHINE = ("HOME", "PATH", "PWD", "TMPDIR")


class Containers(Sandbox):
    def __init__(self, walls: Walls, image: TaskImage | None = None, package: str | None = None) -> None:
        """`package` is the agent as npm names it, for a machine whose own programs do not run on Linux."""
        self._engine = Engine(walls.kind)
        self._image = self._engine.prepare(image) if image else None
        self._system = self._engine.empty_image() if self.runs_our_programs else self._engine.kit_image(package)
        self._name = f"shimtap-{secrets.token_hex(6)}"
        self._held: dict[str, Held] = {}
        self._first_files: list[Path] = []
        self._own: str | None = None  # the container of the task's image
        self._entrypoint: Held | None = None

        options = [] if walls.allows_network else ["--network", "none"]
        python = "python3"
        if self.runs_our_programs:
            python = str(own_python())
            view = View(Path("/"), readable=tuple(spelled_out([python], {})[1]))
            options += _mount_options(view.mounts(Walls(walls.kind), system_files())[1:])
        super().__init__(walls, self._run_command(self._name, [*options, "--cap-drop", "ALL", self._system, python]))

    @property
    def _folder(self) -> str:
        """The working folder in the task's own container."""
        assert self._image and self._image.folder
        return self._image.folder

    def folder_inside(self, folder: Path) -> str:
        return self._folder if self._image else str(folder)

    def enclose(self, launch: Launch, view: View) -> Launch:
        if self._image:
            return self._in_own_image(launch, view)
        mounts = view.mounts(self.walls, system_files() if self.runs_our_programs else [])
        options = [*_mount_options(mounts), "--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
        if self._engine.name == "docker":  # or what it writes would belong to root
            options += ["--user", f"{os.getuid()}:{os.getgid()}"]
        path = path_inside(launch.environ, mounts) if self.runs_our_programs else f"{KIT}/bin:{SYSTEM_PATH}"
        container = self._start([*options, "--env", f"PATH={SYSTEM_PATH}", self._system])
        self._make_links(container, mounts)
        command = ["env", "--", *launch.command]
        return self._exec(container, command, launch.environ | {"PATH": path}, str(view.folder))

    def in_image(self, command: list[str], environ: dict[str, str] | None = None, user: str | None = None) -> Launch:
        """A command in the task's own container, as it is now."""
        return self._exec(self._own_container(), command, environ or {}, self._folder, user)

    def as_root(self, script: str, *words: str) -> str:
        """Run a short script as root in the task's own container, and return its output."""
        return self._engine("exec", "--user", "0", self._own_container(), "sh", "-c", script, *words)

    def copy_in(self, folder: Path, target: str) -> None:
        self.as_root('mkdir -p "$0"', target)
        self._engine("cp", f"{folder}/.", f"{self._own_container()}:{target}")

    def begin_with(self, files: Path) -> None:
        """Have these files put into the working folder when the task's own container starts."""
        self._first_files.append(files)

    def end_commands(self) -> None:
        """The first process of a container is spared, and keeps it alive."""
        for name in list(self._held):
            user = ["--user", "0"] if name == self._own else []
            self._engine("exec", *user, name, "sh", "-c", "kill -9 -1; true")

    def _release(self) -> None:
        names = list(reversed(self._held))
        for name in names:
            self._held.pop(name).close()
        if self._entrypoint:
            self._entrypoint.close()
        super()._release()
        if names:
            with suppress(SandboxFailed):  # those that ended with their input are gone already
                self._engine("rm", "--force", "--volumes", *names, self._name)

    def _in_own_image(self, launch: Launch, view: View) -> Launch:
        assert self._image
        mounts = view.mounts(self.walls, [])
        shown = [mount for mount in mounts if mount.access != "write"]
        programs = [mount.path for mount in shown if mount.path.is_file()]
        if self._own is None:
            self._bring_in(shown, programs, view.writable)

        def moved(word: str) -> str:
            return _beside_image(Path(word)) if any(Path(word).is_relative_to(each.path) for each in shown) else word

        path = [*map(Path, path_inside(launch.environ, mounts).split(":"))]
        path += [each.parent for each in programs if each.parent.name == "bin"]
        prelude = ["sh", "-c", _IN_IMAGE, launch.environ["HOME"], ":".join([*map(_beside_image, path), f"{KIT}/bin"])]
        environ = {name: value for name, value in launch.environ.items() if name not in _OF_THIS_MACHINE}
        return self.in_image([*prelude, *map(moved, launch.command)], environ, self._image.user)

    def _bring_in(self, shown: list[Mount], programs: list[Path], folders: Iterable[Path]) -> None:
        """The run's own folders are copied, since the image's user may be one who could not open them."""
        libraries = {library.name: library.resolve() for each in programs for library in shared_libraries(each)}
        lent = [word for name, path in libraries.items() for word in ("--volume", f"{path}:{_LENT}/{name}:ro")]
        container = self._own_container([*_mount_options(shown, beside_image=True), *lent])
        self._make_links(container, shown, _beside_image)
        if libraries:
            self.as_root(_LINK_WHAT_IS_MISSING)
        above = {parent for each in shown for parent in Path(_beside_image(each.path)).parents}
        self.as_root('chmod a+x "$@"; true', "sh", *map(str, above))  # an install may lie under /root
        for folder in folders:
            self.copy_in(folder, str(folder))
            self.as_root('chmod -R a+rwX "$0" && chmod a+rwx "$0"/..', str(folder))

    def _make_links(self, container: str, mounts: list[Mount], place: Callable[[Path], str] = str) -> None:
        for link in (path for path, access in mounts if access == "link"):
            script = 'mkdir -p "${1%/*}" && ln -sf "$0" "$1"'
            self._engine("exec", "--user", "0", container, "sh", "-c", script, place(link.resolve()), place(link))

    def _own_container(self, mounts: Iterable[str] = ()) -> str:
        image = self._image
        assert image
        if self._own is None:
            options = [*mounts, *_environ_options(image.environ)]
            if image.cpus:
                options += ["--cpus", str(min(image.cpus, os.cpu_count() or 1))]
            if image.memory_mb:
                options += ["--memory", f"{image.memory_mb}m"]
            if not self.runs_our_programs:
                options += ["--volumes-from", f"{self._name}:ro"]
            self._own = self._start([*options, image.name])
            if image.entrypoint:
                self._run_entrypoint(self._own, image.entrypoint)
            self.as_root('mkdir -p -m 777 "$0" /logs/agent /logs/artifacts; chmod -R 777 /logs', self._folder)
            for files in self._first_files:
                self.copy_in(files, self._folder)
                self._hand_over(path.relative_to(files) for path in files.rglob("*"))
        return self._own

    def _run_entrypoint(self, container: str, entrypoint: tuple[str, ...]) -> None:
        """Returns once it has reached the command that it is given, so that what it starts is there for the agent."""
        command = [self._engine.program, "exec", "--interactive", container, *entrypoint, "sh", "-c", _WAIT]
        self._entrypoint = Held("the image's ENTRYPOINT", command, ready=_READY)
        self._entrypoint.discard_output()

    def _hand_over(self, paths: Iterable[Path]) -> None:
        """Give copied files to the agent's user, since they arrive as root's."""
        assert self._image and self._own
        user = self._image.user or self._engine("exec", self._own, "id", "-u").strip()
        if user not in ("0", "root") and (names := b"\0".join(map(bytes, paths))):
            options = ["--interactive", "--user", "0", "--workdir", self._folder]
            self._engine("exec", *options, self._own, "xargs", "-0", "chown", "-h", user, "--", given=names)

    def _start(self, options: list[str]) -> str:
        """Start a container whose first process is our shell, since only that one outlives `end_commands`."""
        name = f"{self._name}-{len(self._held) + 1}"
        network = ["--network", f"container:{self._name}"]
        command = self._run_command(name, [*network, "--entrypoint", "sh", *options, "-c", _WAIT])
        self._held[name] = Held(f"a {self._engine.name} container", command, ready=_READY)
        return name

    def _run_command(self, name: str, options: list[str]) -> list[str]:
        lasting = ["--rm", "--interactive", "--log-driver", "none", "--name", name]
        return [self._engine.program, "run", *lasting, *self._engine.overruled_defaults, *options]

    def _exec(
        self, container: str, command: list[str], environ: dict[str, str], folder: str, user: str | None = None
    ) -> Launch:
        options = ["--interactive", "--workdir", folder, *_environ_options(environ)]
        if os.isatty(0) and os.isatty(1):
            options.append("--tty")
        if user:
            options += ["--user", user]
        return Launch([self._engine.program, "exec", *options, container, *command], self._engine.environ)


def _beside_image(path: Path) -> str:
    """Where a path is mounted in a task's image. A system path is moved, or it would cover the image's own."""
    return f"{KIT}{path}" if any(map(path.is_relative_to, SYSTEM_FOLDERS)) else str(path)


def _mount_options(mounts: list[Mount], *, beside_image: bool = False) -> list[str]:
    options = []
    for path, access in mounts:
        target = _beside_image(path) if beside_image else str(path)
        if ":" in target:
            raise SandboxFailed(f"a container cannot be given {path}, since its name holds a colon")
        if access == "none" and path.is_dir():
            options += ["--tmpfs", f"{target}:ro"]
        elif access == "none":
            options += ["--volume", f"{os.devnull}:{target}:ro"]
        elif access != "link":
            options += ["--volume", f"{path}:{target}:{'rw' if access == 'write' else 'ro'}"]
    return options


def _environ_options(environ: dict[str, str]) -> list[str]:
    return [word for name, value in environ.items() for word in ("--env", f"{name}={value}")]
