"""What pages and /api/ take from a request."""

from datetime import date
from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from pydantic import BaseModel, BeforeValidator, Field

from proxy.settings import Settings
from proxy.store.archive import Archive
from proxy.store.selection import Selection

# A form sends its empty fields too.
_Day = Annotated[date | None, BeforeValidator(lambda value: value or None)]


class _Filters(BaseModel):
    q: str = Field("", description="Words to find in what was said, or in the name")
    agent: str = ""
    model: str = ""
    tag: str = Field("", description="KEY or KEY=VALUE")
    outcome: Literal["", "ok", "failed"] = ""
    since: _Day = None
    until: _Day = None
    offset: int = Field(0, ge=0, lt=2**31)
    limit: int = Field(50, ge=1, le=1000)

    @property
    def selection(self) -> Selection:
        agents, tags = ([value] if value else [] for value in (self.agent, self.tag))
        return Selection(agents, tags, self.model, self.outcome, self.since, self.until)


class _Compared(BaseModel):
    session: list[str] = Field([], max_length=200)
    agent: list[str] = []
    tag: list[str] = []
    price_as: str = ""


def _archive(request: Request) -> Archive:
    return Archive(request.app.state.database)


def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


Store = Annotated[Archive, Depends(_archive)]
Config = Annotated[Settings, Depends(_settings)]
Filters = Annotated[_Filters, Query()]
Compared = Annotated[_Compared, Query()]
