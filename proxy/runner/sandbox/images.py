"""The images that containers start from, and the engine that keeps them."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from proxy.base.terminal import last_line
from proxy.runner.child import locate
from proxy.runner.sandbox.walls import SYSTEM_PATH, SandboxFailed

KIT = "/.shimtap"  # in a container: what was brought in for the agent

_EMPTY = "shimtap-empty:1"
_TOOLS = "node:22-bookworm"  # has Python, bash and git too
_BUILDING_S = 1800
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY")


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskImage:
    """The container that a task brings."""

    name: str
    context: Path | None = None  # holds the Dockerfile that it is built from, if it is not to be pulled
    build_s: float = 600
    folder: str | None = None  # None: the image's own
    entrypoint: tuple[str, ...] = ()
    environ: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    cpus: float | None = None
    memory_mb: int | None = None


class Engine:
    """podman or docker, through the commands that they share."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.program = locate(name)
        self.environ = dict(os.environ)  # the user's, which says where its images and its daemon are
        self.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), SYSTEM_PATH])  # a build needs iptables, in sbin

    def __call__(self, *words: str, given: bytes = b"", timeout_s: float = 300) -> str:
        try:
            done = subprocess.run(
                [self.program, *words], input=given, env=self.environ, capture_output=True, timeout=timeout_s
            )
        except subprocess.TimeoutExpired:
            raise SandboxFailed(f"{self.name} {words[0]} did not end in {timeout_s:g} s") from None
        if done.returncode:
            raise SandboxFailed(f"{self.name} {words[0]}: {last_line(done.stderr.decode(errors='replace'))}")
        return done.stdout.decode(errors="replace")

    @property
    def overruled_defaults(self) -> list[str]:
        """Options of `run` that hold whatever the engine's own config says.

        That config could pass on the user's variables, or a proxy's password. With the host's processes or an init,
        ending all that runs in a container would end the user's programs, or the container itself.
        """
        options = ["--init=false", "--ipc", "private", "--security-opt", "label=disable"]
        if self.name == "podman":
            return [*options, "--pid", "private", "--env-host=false", "--http-proxy=false"]
        return options + [f"--env={name}=" for each in _PROXY_VARIABLES for name in (each, each.lower())]

    def has(self, image: str) -> bool:
        return bool(self("images", "--quiet", image).strip())

    def prepare(self, image: TaskImage) -> TaskImage:
        """Build or pull the image, unless it is there. Returns it with its own folder and entrypoint filled in."""
        if not self.has(image.name):
            making = ["build", "--tag", image.name, str(image.context)] if image.context else ["pull", image.name]
            try:
                self(*making, timeout_s=image.build_s)
            except SandboxFailed as error:
                raise SandboxFailed(f"{image.context or image.name}: {error}") from None
        [facts] = json.loads(self("image", "inspect", image.name))
        folder = image.folder or facts["Config"].get("WorkingDir") or "/"
        return replace(image, folder=folder, entrypoint=tuple(facts["Config"].get("Entrypoint") or ()))

    def empty_image(self) -> str:
        """The image for Linux, into which the system's programs are mounted, so that nothing is downloaded."""
        if not self.has(_EMPTY):
            folder = tarfile.TarInfo("tmp")
            folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
                archive.addfile(folder)
            self("import", "-", _EMPTY, given=packed.getvalue())
        return _EMPTY

    def kit_image(self, package: str | None) -> str:
        """The image for a Mac, whose programs cannot run in a container. The agent is installed in it."""
        lines = [f"FROM {_TOOLS}", f"RUN mkdir -p {KIT}/bin && cp $(command -v node) {KIT}/bin/"]
        if package:
            lines.append("RUN " + json.dumps(["npm", "install", "--global", "--prefix", KIT, package]))
        recipe = "\n".join([*lines, f"VOLUME {KIT}\n"])
        name = f"shimtap-kit:{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"
        with TemporaryDirectory(prefix="shimtap-kit-") as context:
            Path(context, "Dockerfile").write_text(recipe, "utf-8")
            self.prepare(TaskImage(name=name, context=Path(context), build_s=_BUILDING_S))
        return name
