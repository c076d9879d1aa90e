"""Settings: flags first, then SHIMTAP_* variables, then a TOML file."""

import codecs
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict
from pydantic_settings import SettingsError as UnreadableVariable

from proxy.errors import SettingsError
from shims.profile import PROFILES
from shims.registry import DIALECTS

OFFLINE = "offline"


def _one_of(choices: dict[str, Any]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(f"'{name}' is not one of {', '.join(choices)}")
        return name

    return AfterValidator(check)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in text
    except ValueError:
        return False


def _url(text: str) -> str:
    if text != OFFLINE and not _is_url(text):
        raise ValueError("must be an http:// or https:// URL")
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from None
    return text


def _header_text(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be printable text on one line")
    return text


def _secret(value: Any) -> Any:
    return _header_text(value.strip()) if isinstance(value, str) else value


def _comma_separated(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


DialectName = Annotated[str, _one_of(DIALECTS)]
ProfileName = Annotated[str, _one_of(PROFILES)]
HeaderText = Annotated[str, AfterValidator(_header_text)]
Secret = Annotated[SecretStr, BeforeValidator(_secret)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class UpstreamTable(_Table):
    url: Annotated[str, AfterValidator(_url)]
    dialect: DialectName = "chat"
    profile: ProfileName | None = None
    key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    headers: dict[HeaderText, HeaderText] = {}
    body: dict[str, Any] = {}
    # These override the profile's rules.
    max_output_tokens: int | None = Field(default=None, gt=0)
    reasoning_field: Literal["echo", "none", "reasoning", "reasoning_content", "content"] | None = None
    cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    think_tags: bool | None = None
    translate: bool | None = None
    refused: list[str] = []


class RouteTable(_Table):
    model: str  # a shell-style pattern
    upstream: str
    upstream_model: str | None = None


class PriceTable(_Table):
    """US dollars for a million tokens. Cache reads and writes cost the same as other input unless they are given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class Settings(BaseSettings):
    """docs/settings.md describes each."""

    model_config = SettingsConfigDict(env_prefix="SHIMTAP_", extra="forbid", env_ignore_empty=True)

    db: str = Field(default_factory=lambda: str(platformdirs.user_data_path("shimtap", False) / "traces.db"))
    session: str | None = None

    upstream: str | None = None
    upstream_dialect: DialectName = "chat"
    upstream_key: Secret | None = None
    profile: ProfileName | None = None
    model: str | None = None
    upstreams: dict[str, UpstreamTable] = {}
    routes: list[RouteTable] = []

    decoding: Literal["greedy", "off"] = "greedy"
    temperature: float = Field(0, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    seed: int = 7

    host: str = "127.0.0.1"
    port: int = Field(8787, ge=0, le=65535)
    access_token: Secret | None = None
    allowed_hosts: Annotated[list[str], NoDecode, BeforeValidator(_comma_separated)] = []

    header_wait: float = Field(20, gt=0)
    keepalive: float = Field(10, gt=0)
    idle_timeout: float = Field(600, gt=0)
    drain_timeout: float = Field(30, ge=0)
    max_body_mb: int = Field(64, gt=0)

    max_calls: int | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=0)
    max_cost: float | None = Field(default=None, ge=0)
    prices: dict[str, PriceTable] = {}  # by model name or shell-style pattern

    otel_content: bool = False

    replay: str | None = None
    on_miss: Literal["error", "live"] = "error"
    until: int | None = Field(default=None, ge=0)
    strict: bool = False
    pace: Literal["instant", "recorded"] = "instant"
    replay_failures: bool = False
    workdir: str | None = None
    masks: list[Annotated[str, AfterValidator(_pattern)]] = []

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        known = ", ".join(self.upstreams) or "none"
        if self.upstream not in (None, OFFLINE, *self.upstreams) and not _is_url(self.upstream or ""):
            raise ValueError(f"upstream: must be an http(s):// URL, 'offline' or a configured upstream ({known})")
        for name in ("until", "strict", "replay_failures"):
            if not self.replay and getattr(self, name) is not None and getattr(self, name) is not False:
                raise ValueError(f"{name}: means something only with --replay")
        if self.replay and not self.upstream and (self.until is not None or self.on_miss == "live"):
            raise ValueError(f"{'on_miss' if self.until is None else 'until'}: needs an --upstream to go live on")
        for number, route in enumerate(self.routes):
            if route.upstream not in (OFFLINE, *self.upstreams):
                raise ValueError(f"routes.{number}.upstream: '{route.upstream}' is not a configured upstream ({known})")
        return self


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    flags = {name: value for name, value in flags.items() if value is not None}
    path = config or (Path(named) if (named := os.environ.get("SHIMTAP_CONFIG")) else None)
    default_path = platformdirs.user_config_path("shimtap", False) / "config.toml"
    path = path or (default_path if default_path.exists() else None)
    from_file = _read_toml(path) if path else {}
    try:
        from_env = EnvSettingsSource(Settings)()
    except UnreadableVariable as error:
        name = re.findall(r'"(\w+)"', str(error))[0]
        raise SettingsError(f"SHIMTAP_{name.upper()}: must be JSON") from None
    if "upstream" in flags or "upstream" in from_env:
        from_file.pop("routes", None)  # an upstream named for this run takes every call
    try:
        return Settings(**{**from_file, **from_env, **flags})
    except ValidationError as error:
        problem = error.errors()[0]
        message = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        message = message.removeprefix("Value error, ")
        key = ".".join(map(str, problem["loc"]))
        if not key:
            key, _, message = message.partition(": ")
        name = key.partition(".")[0]
        flag, variable = f"--{name.replace('_', '-')}", f"SHIMTAP_{name.upper()}"
        where = flag if name in flags else variable if name in from_env else f"{path}: {key}"
        raise SettingsError(f"{where}: {message}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.expanduser().read_bytes()
        # Windows editors add a byte-order mark, and PowerShell writes UTF-16.
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        table = tomllib.loads(re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig")))
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise SettingsError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None
    if "upstream_key" in table:
        raise SettingsError(f"{path}: upstream_key: set SHIMTAP_UPSTREAM_KEY instead, so that no file holds the key")
    return table
