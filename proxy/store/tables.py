"""The schema. `records` says what the columns mean; any change here needs a migration."""

from sqlalchemy import BigInteger, Index, LargeBinary, MetaData, Table, text
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

metadata = MetaData()


class _Row(SQLModel, registry=registry(metadata=metadata)):
    """Keeps our tables out of SQLModel's shared metadata, which belongs to the program that we may run inside."""


def _sparse_index(column: str) -> Index:
    filled = text(f"{column} IS NOT NULL")
    return Index(f"calls_by_{column}", column, sqlite_where=filled, postgresql_where=filled)


class SessionRow(_Row, table=True):
    __tablename__ = "sessions"

    id: str = Field(primary_key=True)
    name: str = Field(unique=True)
    named_by: str
    started_at: int = Field(sa_type=BigInteger)
    last_at: int = Field(sa_type=BigInteger, index=True)
    agent: str | None
    agent_version: str | None
    parent: str | None
    tags: str  # JSON
    run: str | None  # JSON
    variant: str | None  # JSON


class CallRow(_Row, table=True):
    __tablename__ = "calls"
    __table_args__ = (
        Index("calls_by_session", "session_id", "id"),
        *map(_sparse_index, ("thread", "handle", "answer", "reply_id", "owner")),
    )

    id: str = Field(primary_key=True)
    session_id: str = Field(foreign_key="sessions.id", ondelete="CASCADE")
    started_at: int = Field(sa_type=BigInteger)
    kind: str
    method: str
    path: str
    agent: str | None
    agent_version: str | None
    purpose: str
    client_dialect: str
    upstream_dialect: str | None
    upstream: str | None
    source: str
    requested_model: str | None
    model: str | None
    stream: bool
    outcome: str
    status: int | None
    input_tokens: int | None = Field(sa_type=BigInteger)
    cached_tokens: int | None = Field(sa_type=BigInteger)
    cache_write_tokens: int | None = Field(sa_type=BigInteger)
    cache_write_1h_tokens: int | None = Field(sa_type=BigInteger)
    output_tokens: int | None = Field(sa_type=BigInteger)
    reasoning_tokens: int | None = Field(sa_type=BigInteger)
    billed_cost: float | None
    tier: str | None
    request_bytes: int = Field(sa_type=BigInteger)
    response_bytes: int = Field(sa_type=BigInteger)
    ttfb_ms: float | None
    ttft_ms: float | None
    total_ms: float | None
    tool_calls: int
    plan_calls: int
    subagents: int
    repairs: int
    trimmed: int
    fallback: bool
    login: str | None
    turns: int
    preamble: str | None
    thread: str | None
    parent_id: str | None
    handle: str | None
    answer: str | None
    reply_id: str | None
    client: str | None
    owner: str | None


class BodyRow(_Row, table=True):
    """Bytes, packed as `deltas` describes."""

    __tablename__ = "bodies"

    call_id: str = Field(primary_key=True, foreign_key="calls.id", ondelete="CASCADE")
    slot: str = Field(primary_key=True)
    base_call_id: str | None
    base_slot: str | None
    head: int
    tail: int
    twin_start: int | None
    twin_end: int | None
    checksum: str
    data: bytes = Field(sa_type=LargeBinary)


class FiguresRow(_Row, table=True):
    """Something that was worked out from a session. Any row can be deleted with no loss."""

    __tablename__ = "figures"

    session_id: str = Field(primary_key=True, foreign_key="sessions.id", ondelete="CASCADE")
    kind: str = Field(primary_key=True)
    stamp: str
    data: bytes = Field(sa_type=LargeBinary)


class WorkaroundRow(_Row, table=True):
    """What was learned from an upstream's refusals. It belongs to no session, so it is neither exported nor pruned."""

    __tablename__ = "workarounds"

    upstream: str = Field(primary_key=True)
    model: str = Field(primary_key=True)
    situation: str = Field(primary_key=True)
    learnt: str  # JSON
    learnt_at: int = Field(sa_type=BigInteger)
    expires_at: int = Field(sa_type=BigInteger)


class StudyRow(_Row, table=True):
    """A study and its trials belong to no session, so they are neither exported nor pruned."""

    __tablename__ = "studies"

    name: str = Field(primary_key=True)
    started_at: int = Field(sa_type=BigInteger)
    terms: str  # JSON


class TrialRow(_Row, table=True):
    __tablename__ = "trials"

    study: str = Field(primary_key=True, foreign_key="studies.name", ondelete="CASCADE")
    task: str = Field(primary_key=True)
    agent: str = Field(primary_key=True)
    model: str = Field(primary_key=True)
    variant: str = Field(primary_key=True)
    repeat: int = Field(primary_key=True)
    attempt: int = Field(primary_key=True)
    state: str
    reason: str
    flags: str  # JSON
    session: str | None
    owner: str | None
    seen_at: int | None = Field(sa_type=BigInteger)
    version: str | None
    install_bytes: int | None = Field(sa_type=BigInteger)


sessions: Table = metadata.tables["sessions"]
calls: Table = metadata.tables["calls"]
bodies: Table = metadata.tables["bodies"]
figures: Table = metadata.tables["figures"]
workarounds: Table = metadata.tables["workarounds"]
studies: Table = metadata.tables["studies"]
trials: Table = metadata.tables["trials"]
