"""The tables of the config file: upstreams, routes and prices."""

from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
)

from proxy.settings.values import DialectName, HeaderText, ProfileName, Url


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class UpstreamTable(_Table):
    url: Url
    dialect: DialectName = "chat"
    profile: ProfileName | None = None
    key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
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
    model: str  # a shell-style pattern
    upstream: str
    upstream_model: str | None = None


class PriceTable(_Table):
    """US dollars for a million tokens. Cache reads and writes cost the same as other input unless they are given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    cache_write_1h: float | None = Field(default=None, ge=0)  # the same as other writes unless it is given
