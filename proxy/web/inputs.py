"""What pages and /api/ take from a request."""

import shlex
from dataclasses import replace
from datetime import date
from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from proxy.base.days import parse_day
from proxy.base.settings import Settings
from proxy.base.settings.model import default_db
from proxy.reports.analysis.compare import Comparison, chosen_sessions, compare
from proxy.reports.analysis.session.origin import in_folder
from proxy.store.archive import Archive
from proxy.store.selection import Selection

# A form sends its empty fields too.
_Day = Annotated[date | None, BeforeValidator(lambda value: parse_day(value) if value else None)]
_Words = Annotated[list[str], AfterValidator(lambda words: list(dict.fromkeys(filter(None, words))))]


class _SessionFilters(BaseModel):
    agent: str = ""
    model: str = ""
    tag: _Words = Field([], description="KEY or KEY=VALUE; a session must have all that are given", max_length=20)
    folder: str = Field("", description="Work in this folder, or below it", pattern=r"^[^\x00]*$")
    since: _Day = Field(None, description="A date, `today`, or days ago as in `7d`")
    until: _Day = None

    def selection(self, settings: Settings) -> Selection:
        return Selection(
            agents=[self.agent] if self.agent else [],
            models=[self.model] if self.model else [],
            tags=self.tag,
            since=self.since,
            until=self.until,
            sieve=in_folder(self.folder, settings) if self.folder else None,
        )


class _Filters(_SessionFilters):
    q: Annotated[str, AfterValidator(str.strip)] = Field(
        "", description="Words that must all be in what was said or in the name; quote a phrase"
    )
    outcome: Literal["", "ok", "failed"] = ""
    runs: Literal["", "all"] = Field("", description="For the page, which otherwise has only a study's latest runs")
    offset: int = Field(0, ge=0, lt=2**31)
    limit: int = Field(50, ge=1, le=1000)

    def selection(self, settings: Settings) -> Selection:
        return replace(super().selection(settings), outcome=self.outcome)


class _UsageFilters(_SessionFilters):
    by: _Words = Field([], description="day, week, month, agent, model, folder, session, purpose, variant, or a tag")
    price_as: str = ""


class _Compared(BaseModel):
    session: list[str] = Field([], max_length=200)
    agent: list[str] = []
    tag: list[str] = []
    price_as: str = ""
    by: list[str] = Field([], description="Tags to group by, or `agent` or `model`. The default is the agent")

    def comparison(self, archive: Archive, settings: Settings) -> Comparison:
        sessions = chosen_sessions(archive, self.session, self.agent, self.tag)
        return compare(archive, sessions, settings, self.price_as or None, list(filter(None, self.by)))


class _PagePosition(BaseModel):
    """Where in a session's page the reader is."""

    call: int = 1
    onward: bool = False
    q: str = ""  # the search that led here
    price_as: str = ""


def _archive(request: Request) -> Archive:
    return Archive(request.app.state.database)


def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


def _db_flag(request: Request) -> str:
    """What makes a suggested command use this server's store."""
    if _settings(request).db == default_db():
        return ""
    return f" --db {shlex.quote(request.app.state.database.name)}"


Store = Annotated[Archive, Depends(_archive)]
Config = Annotated[Settings, Depends(_settings)]
DbFlag = Annotated[str, Depends(_db_flag)]
Filters = Annotated[_Filters, Query()]
UsageFilters = Annotated[_UsageFilters, Query()]
Compared = Annotated[_Compared, Query()]
Place = Annotated[_PagePosition, Query()]
