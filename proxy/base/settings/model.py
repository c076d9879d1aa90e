"""Every setting, with its default."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    Field,
    InstanceOf,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from proxy.base.settings.agents import AgentTable
from proxy.base.settings.replay import Criteria, Faults
from proxy.base.settings.tables import PriceTable, RouteTable, UpstreamTable, check_fallbacks
from proxy.base.settings.values import OFFLINE, DialectName, HeaderText, Names, Pattern, ProfileName, Secret, is_url
from proxy.base.table_values import AgentName
from proxy.base.variant import Variant, load_variant
from shims.model import Sampling

_WORDS = (
    *("upstream_dialect", "profile", "on_overflow", "repair", "tool_calls", "decoding"),
    *("on_miss", "on_drift", "pace"),
)


def default_db() -> str:
    return str(platformdirs.user_data_path("shimtap", False) / "traces.db")


class Settings(BaseSettings):
    """docs/reference/settings.md describes each."""

    model_config = SettingsConfigDict(env_prefix="SHIMTAP_", extra="forbid", env_ignore_empty=True)

    db: str = Field(default_factory=default_db)
    session: str | None = None

    upstream: str | None = None
    upstream_dialect: DialectName | None = None  # None: it follows from the URL
    upstream_key: Secret | None = None
    profile: ProfileName | None = None
    key_header: HeaderText | None = None
    model: str | None = None
    upstreams: dict[str, UpstreamTable] = {}
    routes: list[RouteTable] = []
    agents: dict[AgentName, AgentTable] = {}

    context_window: int | None = Field(default=None, gt=0)
    on_overflow: Literal["error", "trim"] | None = None  # None leaves it to what is known of the agent
    repair: Literal["on", "off"] = "on"
    tool_calls: Literal["auto", "native", "prompted"] = "auto"
    forward_login: bool = False
    variant: Annotated[InstanceOf[Variant] | None, NoDecode] = None

    decoding: Literal["greedy", "off"] = "greedy"
    temperature: float = Field(0, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    seed: int = 7

    host: str = "127.0.0.1"
    port: int = Field(8787, ge=0, le=65535)
    access_token: Secret | None = None
    allowed_hosts: Names = []

    header_wait: float = Field(20, gt=0)
    keepalive: float = Field(10, gt=0)
    idle_timeout: float = Field(600, gt=0)
    drain_timeout: float = Field(30, ge=0)
    max_body_mb: int = Field(64, gt=0)
    max_in_flight_mb: int = Field(256, gt=0)

    max_calls: int | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=0)
    max_cost: float | None = Field(default=None, ge=0)
    prices: dict[str, PriceTable] = {}  # by model name or shell-style pattern

    otel_content: bool = False

    replay: str | None = None
    on_miss: Literal["error", "live"] = "error"
    on_drift: Literal["serve", "live"] = "serve"
    fail_on: Criteria = []
    diffs: bool = False
    faults: Faults = []
    until: int | None = Field(default=None, ge=0)
    strict: bool = False
    pace: Literal["instant", "recorded"] = "instant"
    replay_failures: bool = False
    workdir: str | None = None
    masks: list[Pattern] = []

    @property
    def forced_sampling(self) -> Sampling:
        if self.decoding == "off":
            return {}
        values = {"temperature": self.temperature, "top_p": self.top_p, "seed": self.seed}
        return {name: int(value) if value == int(value) else value for name, value in values.items()}

    @property
    def upstreams_in_use(self) -> list[str]:
        """The names or URLs that a call can go to: those that it is routed to, and then their fallbacks."""
        routed = [name for name in (self.upstream, *(route.upstream for route in self.routes)) if name]
        tables = [self.upstreams[name] for name in routed if name in self.upstreams]
        return [*routed, *(fallback.upstream for table in tables for fallback in table.fallbacks)]

    @field_validator("upstream", mode="before")
    @classmethod
    def _offline_in_any_case(cls, value: Any) -> Any:
        return OFFLINE if isinstance(value, str) and value.lower() == OFFLINE else value

    @field_validator("variant", mode="before")
    @classmethod
    def _variant_from_its_file(cls, value: Any) -> Variant | None:
        if isinstance(value, str | Path):
            return load_variant(value)
        if value is None or isinstance(value, Variant):
            return value
        raise ValueError("must be the path of a variant's file")

    @field_validator(*_WORDS, mode="before")
    @classmethod
    def _word_in_any_case(cls, value: Any) -> Any:
        if isinstance(value, bool):  # TOML's own way to say so
            return "on" if value else "off"
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        known = ", ".join(self.upstreams) or "none"
        if self.upstream not in (None, OFFLINE, *self.upstreams) and not is_url(self.upstream or ""):
            raise ValueError(f"upstream: must be an http(s):// URL, 'offline' or a configured upstream ({known})")
        for number, route in enumerate(self.routes):
            if route.upstream not in (OFFLINE, *self.upstreams):
                raise ValueError(f"routes.{number}.upstream: '{route.upstream}' is not a configured upstream ({known})")
        check_fallbacks(self.upstreams)
        return self

    @model_validator(mode="after")
    def _replay_is_complete(self) -> Self:
        needs_replay = {
            "until": self.until is not None,
            "strict": self.strict,
            "replay_failures": self.replay_failures,
            "on_drift": self.on_drift == "live",
            "fail_on": bool(set(self.fail_on) - {"check"}),
            "diffs": self.diffs,
        }
        goes_live = {
            "until": self.until is not None,
            "on_miss": self.on_miss == "live",
            "on_drift": self.on_drift == "live",
        }
        for name, is_set in needs_replay.items():
            if is_set and not self.replay:
                raise ValueError(f"{name}: means something only with --replay")
        for name, is_set in goes_live.items():
            if is_set and self.replay and not self.upstream:
                raise ValueError(f"{name}: needs an --upstream to go live on")
        return self
