"""A task of Harbor's, which is also the layout of Terminal-Bench 2.

The agent works in the task's own container. Its tests are copied in only when the agent has ended, and its solution
only for `study check`. The verdict is the reward that the tests write.

What the agent left running must stay for the tests, since that is often the task. One of those processes could change
the tests or write the reward. On a sign of that, all are ended and the tests are put back.
"""

import re
import secrets
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from proxy.base.errors import SettingsError
from proxy.base.terminal import last_line
from proxy.base.text_files import read_text
from proxy.runner.sandbox.containers import Containers
from proxy.runner.sandbox.images import TaskImage
from proxy.runner.sandbox.walls import Walls
from proxy.runner.study.tasks import harbor_reward
from proxy.runner.study.tasks.files import all_files, digest_of, fit_for_bash
from proxy.runner.study.tasks.harbor_config import Config, unsupported
from proxy.runner.study.tasks.task import NoVerdict, Task, read_prompt
from proxy.runner.workspace import ScriptResult, Workspace

CONFIG = "task.toml"

_FIRST_FORMAT = ("task.yaml", "run-tests.sh")  # of Terminal-Bench 1
_TEST, _SOLUTION = "tests/test.sh", "solution/solve.sh"
_CANARY = re.compile(r"(?i)\A(?:\s*(?:<!--.*canary.*-->|#.*canary.*)\n)+\s*")  # marks a benchmark's files for crawlers
_SUMS = """(cd "$0" && find . ! -type d -exec cksum {} +) 2>/dev/null | sort"""
_AS_ITS_FIRST_LINE_SAYS = 'if [ "$(head -c 2 "$0")" = "#!" ]; then exec "$0"; else exec bash "$0"; fi'


@dataclass(frozen=True, kw_only=True)
class HarborTask(Task):
    check_name = _TEST
    answer_names = ("/solution", "solve.sh", "/tests/test.sh", harbor_reward.FOLDER)

    config: Config
    image_name: str

    @property
    def image(self) -> TaskImage:
        environment, context = self.config.environment, self.folder / "environment"
        return TaskImage(
            name=self.image_name,
            context=None if environment.docker_image else context,
            build_s=environment.build_timeout_sec,
            folder=environment.workdir,
            environ=environment.variables,
            user=self.config.agent.user_name,
            cpus=environment.cpus,
            memory_mb=environment.megabytes,
        )

    def walls_for(self, walls: Walls | None) -> Walls:
        if walls is None or walls.kind == "bwrap":
            raise SettingsError("a Harbor task runs in its own image, so it needs --sandbox podman or docker")
        return replace(walls, allows_network=walls.allows_network and self.config.allows_network)

    def set_up(self, space: Workspace, timeout_s: float) -> None:
        """With no Dockerfile to copy them, the environment's files go into the working folder."""
        container, environment = _container_of(space), self.folder / "environment"
        if environment.is_dir() and not (environment / "Dockerfile").exists():
            container.begin_with(environment)

    def add_files(self, space: Workspace, folder: Path) -> None:
        _container_of(space).begin_with(folder)

    def solve(self, space: Workspace, timeout_s: float) -> None:
        self._copy_in(space, "solution")
        self._run(space, _SOLUTION, self.config.solution.variables, self.config.agent.user_name, timeout_s)

    def check(self, space: Workspace, timeout_s: float) -> ScriptResult:
        container = _container_of(space)
        was_tampered_with = bool(harbor_reward.written(container))
        sums = self._copy_in(space, "tests")
        if harbor_reward.is_contested(container) or container.as_root(_SUMS, "/tests") != sums:
            was_tampered_with = True
            self._end_meddling(space)
        result, rewards = self._run_tests(space)
        # A more patient process acts only once the tests have begun, so a pass is looked at again.
        if result.exit_code == 0 and (min(rewards) < 1 or harbor_reward.is_contested(container)):
            self._end_meddling(space)
            result, _ = self._run_tests(space)
            was_tampered_with |= result.exit_code != 0
        return replace(result, was_tampered_with=was_tampered_with)

    def _run_tests(self, space: Workspace) -> tuple[ScriptResult, list[float]]:
        """Returns the result, which the first reward decides, and all the rewards that were written."""
        verifier = self.config.verifier
        result = self._run(space, _TEST, verifier.variables, verifier.user_name, verifier.timeout_sec or 600)
        if result.exit_code is None:
            return result, []
        rewards = harbor_reward.written(_container_of(space))
        if not rewards:
            raise NoVerdict(f"{_TEST} wrote no reward to {harbor_reward.FOLDER}: {result.last_words}")
        summary = ": ".join(filter(None, [f"reward {rewards[0]:g}", last_line(result.output).strip("= ")]))
        return ScriptResult(0 if rewards[0] >= 1 else 1, f"{result.output}\n{summary}"), rewards

    def _end_meddling(self, space: Workspace) -> None:
        container = _container_of(space)
        container.end_commands()
        self._copy_in(space, "tests")
        harbor_reward.clear(container)

    def _copy_in(self, space: Workspace, part: str) -> str:
        """Returns the files' checksums, taken under a name that no waiting process could know."""
        container, staged = _container_of(space), f"/.{secrets.token_hex(8)}"
        with fit_for_bash(self.folder / part) as folder:
            container.copy_in(folder, staged)
        script = f'chmod -R a+rX "$0" && chmod a+x "$0"/*.sh && {_SUMS} && rm -rf "$1" && mv "$0" "$1"'
        return container.as_root(script, staged, f"/{part}")

    def _run(
        self, space: Workspace, script: str, environ: dict[str, str], user: str | None, timeout_s: float
    ) -> ScriptResult:
        launch = _container_of(space).in_image(["sh", "-c", _AS_ITS_FIRST_LINE_SAYS, f"/{script}"], environ, user)
        return space.run(launch, timeout_s)


def recognizes(folder: Path) -> bool:
    return (folder / CONFIG).exists() or all((folder / name).exists() for name in _FIRST_FORMAT)


def load(folder: Path) -> Task:
    if not (folder / CONFIG).exists():
        raise SettingsError(f"{folder} is in the format of Terminal-Bench 1; `harbor tasks migrate` converts it")
    try:
        config = msgspec.convert(tomllib.loads(read_text(folder / CONFIG)), Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SettingsError(f"{folder / CONFIG}: {error}") from None
    if features := list(unsupported(config, folder)):
        raise SettingsError(f"{folder} needs {' and '.join(features)}, which shimtap does not support")
    if not (folder / _TEST).is_file():
        raise SettingsError(f"{folder} has no {_TEST}")
    if not (config.environment.docker_image or (folder / "environment/Dockerfile").is_file()):
        raise SettingsError(f"{folder} has neither environment/Dockerfile nor a docker_image")
    built = f"shimtap-task:{digest_of(folder, all_files(folder / 'environment'))}"
    return HarborTask(
        name=folder.name,
        folder=folder,
        prompt=_CANARY.sub("", read_prompt(folder / "instruction.md", "the image")),
        digest=digest_of(folder, all_files(folder)),
        has_solution=(folder / _SOLUTION).is_file(),
        timeout_s=config.agent.timeout_sec,
        config=config,
        image_name=config.environment.docker_image or built,
    )


def _container_of(space: Workspace) -> Containers:
    assert isinstance(space.sandbox, Containers)
    return space.sandbox
