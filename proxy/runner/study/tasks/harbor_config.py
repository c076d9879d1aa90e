"""The part of Harbor's task.toml that bears on a run, and what in it we cannot do."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

_FROM_THE_HOST = re.compile(r"\$\{(\w+)(?::-(.*))?}")  # with a default, or without
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}

_Seconds = Annotated[float, Meta(gt=0)]


class _Phase(Struct, kw_only=True):
    timeout_sec: _Seconds | None = None
    user: str | int | None = None
    env: dict[str, str] = {}
    network_mode: str = "public"

    @property
    def user_name(self) -> str | None:
        return None if self.user is None else str(self.user)

    @property
    def variables(self) -> dict[str, str]:
        """The phase's variables. A `${NAME:-default}` gets its default, since the user's value may be a key."""
        return {name: _FROM_THE_HOST.sub(r"\2", value) for name, value in self.env.items()}


class _Verifier(_Phase):
    environment_mode: str = "shared"
    environment: Any = None


class _Environment(_Phase):
    build_timeout_sec: _Seconds = 600
    docker_image: Annotated[str, Meta(pattern=r"^\w")] | None = None
    workdir: str | None = None
    cpus: float | None = None
    memory_mb: int | None = None
    memory: Annotated[str, Meta(pattern=r"^\d+(\.\d+)?[KMGkmg]$")] | None = None  # the older form, such as 2G
    allow_internet: bool = True
    os: str = "linux"
    gpus: int = 0
    tpu: Any = None
    mcp_servers: list[Any] = []
    skills_dir: str | None = None
    healthcheck: Any = None

    @property
    def megabytes(self) -> int | None:
        if self.memory and not self.memory_mb:
            return round(float(self.memory[:-1]) * _MEGABYTES[self.memory[-1].upper()])
        return self.memory_mb


class Config(Struct):
    agent: _Phase = field(default_factory=_Phase)
    solution: _Phase = field(default_factory=_Phase)
    verifier: _Verifier = field(default_factory=_Verifier)
    environment: _Environment = field(default_factory=_Environment)
    steps: list[Any] = []

    @property
    def phases(self) -> tuple[_Phase, ...]:
        return self.environment, self.agent, self.solution, self.verifier

    @property
    def allows_network(self) -> bool:
        return self.environment.allow_internet and all(phase.network_mode == "public" for phase in self.phases)


def unsupported(config: Config, folder: Path) -> Iterator[str]:
    environment, verifier = config.environment, config.verifier
    features = {
        "several services (docker-compose)": any(folder.glob("environment/*compose.y*ml")),
        "several steps": config.steps or (folder / "steps").is_dir(),
        "GPUs": environment.gpus,
        "a TPU": environment.tpu,
        "Windows": environment.os.lower() != "linux",
        "MCP servers": environment.mcp_servers,
        "skills": environment.skills_dir,
        "a health check": environment.healthcheck,
        "a separate container for its tests": verifier.environment_mode != "shared" or verifier.environment,
        "a list of allowed hosts": any(phase.network_mode == "allowlist" for phase in config.phases),
    }
    yield from (feature for feature, is_needed in features.items() if is_needed)
    for phase in config.phases:
        asked = filter(None, map(_FROM_THE_HOST.fullmatch, phase.env.values()))
        yield from (f"your variable {each[1]}" for each in asked if each[2] is None)
