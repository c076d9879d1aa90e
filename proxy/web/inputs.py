"""What pages and /api/ take from a request."""

from datetime import date
from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from proxy.base.settings import Settings
from proxy.reports.analysis.compare import Comparison, chosen_sessions, compare
from proxy.store.archive import Archive
from proxy.store.selection import Selection

# A form sends its empty fields too.
_Day = Annotated[date | None, BeforeValidator(lambda value: value or None)]


class _Filters(BaseModel):
    q: Annotated[str, AfterValidator(str.strip)] = Field(
        "", description="Words that must all be in what was said or in the name; quote a phrase"
    )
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
        agents = [self.agent] if self.agent else []
        tags = [self.tag] if self.tag else []
        return Selection(agents, tags, self.model, self.outcome, self.since, self.until)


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


Store = Annotated[Archive, Depends(_archive)]
Config = Annotated[Settings, Depends(_settings)]
Filters = Annotated[_Filters, Query()]
Compared = Annotated[_Compared, Query()]
Place = Annotated[_PagePosition, Query()]
