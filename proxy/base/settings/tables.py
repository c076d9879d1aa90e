"""The tables of the config file: upstreams, routes and prices."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from proxy.base.records import Purpose
from proxy.base.settings.values import OFFLINE, DialectName, HeaderText, ProfileName, Url
from proxy.base.table_values import listed


def _named(value: Any) -> Any:
    return {"upstream": value} if isinstance(value, str) else value


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class FallbackTable(_Table):
    upstream: str
    model: str | None = None  # if not the one that the first upstream was asked for


class UpstreamTable(_Table):
    url: Url
    dialect: DialectName | None = None  # None: it follows from the URL
    profile: ProfileName | None = None
    key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    key_header: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_-]+$")
    fallbacks: Annotated[list[Annotated[FallbackTable, BeforeValidator(_named)]], BeforeValidator(listed)] = []
    headers: dict[HeaderText, HeaderText] = {}
    body: dict[str, Any] = {}
    # These override the profile's rules.
    context_window: int | None = Field(default=None, gt=0)
    max_output_tokens: int | None = Field(default=None, gt=0)
    reasoning_field: Literal["echo", "none", "reasoning", "reasoning_content", "content"] | None = None
    cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    think_tags: bool | None = None
    translate: bool | None = None
    refused: list[str] = []


class RouteTable(_Table):
    model: str = "*"  # a shell-style pattern
    purpose: Annotated[list[Purpose], BeforeValidator(listed)] = []  # empty: calls of any purpose
    upstream: str
    upstream_model: str | None = None


class PriceTable(_Table):
    """US dollars for a million tokens. Cache reads and writes cost the same as other input unless they are given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    cache_write_1h: float | None = Field(default=None, ge=0)  # the same as other writes unless it is given


def check_fallbacks(upstreams: Mapping[str, UpstreamTable]) -> None:
    for name, table in upstreams.items():
        for fallback in table.fallbacks:
            if fallback.upstream not in (OFFLINE, *upstreams):
                known = ", ".join(upstreams)
                raise ValueError(
                    f"upstreams.{name}.fallbacks: '{fallback.upstream}' is not a configured upstream ({known})"
                )
            if fallback.upstream == name and not fallback.model:
                raise ValueError(f"upstreams.{name}.fallbacks: it can fall back on itself only with another model")
