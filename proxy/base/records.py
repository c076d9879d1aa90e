"""What is recorded, as the rest of the program sees it. Times are epoch milliseconds; durations end in `_ms`."""

import secrets
import time
from collections.abc import Container
from typing import Literal

from msgspec import Struct, field

from shims.dialect import RouteKind
from shims.model import Failure, Reply, Sampling, Usage
from shims.notes import Note

Outcome = Literal["ok", "error", "cut", "cancelled", "pending", "interrupted"]
Source = Literal["live", "offline", "replay", "local"]  # local: the proxy answered or refused by itself
NamedBy = Literal["user", "agent", "inferred"]
Purpose = Literal[
    "main",
    "subagent",
    "classifier",
    "next_speaker",
    "loop_check",
    "edit_fixer",
    "compaction",
    "title",
    "commit_message",
    "web_search",
    "token_count",
    "unknown",
]
Headers = dict[str, str]
Chunks = list[tuple[float, int]]  # for each read or write: milliseconds since the call began, and its size

CLIENT_REQUEST, CLIENT_RESPONSE, DETAIL = "client_request", "client_response", "detail"
EDITED_REQUEST = "edited_request"  # the client's request with a variant's edits, if any were made
DAMAGED = "damaged"  # the kind of `Caution` that stands for bytes which the store cannot give back
LIMIT_REACHED = "session_budget"  # the code of the `Failure` with which the breaker refuses a call

_LARGEST_CLOCK_STEP_MS = 26 * 3600 * 1000  # as from one time zone to any other

_latest_id_time = 0  # in microseconds


def upstream_request(attempt: int) -> str:
    return f"upstream_request.{attempt}"


def upstream_response(attempt: int) -> str:
    return f"upstream_response.{attempt}"


def request_slot(slots: Container[str]) -> str:
    """Of a call's bodies, the one that says what its model was asked."""
    return EDITED_REQUEST if EDITED_REQUEST in slots else CLIENT_REQUEST


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_id() -> str:
    """24 hex digits, unique across machines and in order of time. They keep their order if the clock steps back."""
    global _latest_id_time
    _latest_id_time = max(time.time_ns() // 1000, _latest_id_time + 1)
    return f"{_latest_id_time:014x}{secrets.token_hex(5)}"


def keep_ids_after(earlier_id: str) -> None:
    """Make new ids sort after one of another process, whose clock may be ahead. One far in the future is ignored."""
    global _latest_id_time
    if first_id_at(now_ms()) < earlier_id < first_id_at(now_ms() + _LARGEST_CLOCK_STEP_MS):
        _latest_id_time = max(int(earlier_id[:14], 16), _latest_id_time)


def first_id_at(epoch_ms: int) -> str:
    return f"{epoch_ms * 1000:014x}"


class Evidence(Struct, omit_defaults=True):
    """What a run of a study left behind, each part cut to a stated size."""

    output: str = ""  # the agent's
    check_output: str = ""
    diff: str = ""  # of the working folder


class Run(Struct, omit_defaults=True):
    """What `shimtap run` knows of the command that it ran."""

    command: list[str]
    folder: str
    home: str | None = None
    exit_code: int | None = None
    wall_ms: float | None = None
    peak_memory_bytes: int | None = None
    check: str | None = None
    check_passed: bool | None = None
    verdict: str | None = None  # a study's, which also weighs a crash and the limits: a `State` of its trial
    interrupted_check: bool = False  # a signal ended the check, so it has no verdict
    timed_out_s: float | None = None  # the time limit, if that ended the command
    # What the agent was told of its model. A replay must tell it the same.
    model: str | None = None
    window: int | None = None
    output_cap: int | None = None
    evidence: Evidence | None = None


class RecordedVariant(Struct):
    name: str
    digest: str
    text: str  # of its file, without credentials
    edits: list[str]  # their labels, by which the notes of calls name them


class Session(Struct, kw_only=True):
    id: str
    name: str
    named_by: NamedBy
    started_at: int
    last_at: int
    agent: str | None = None
    agent_version: str | None = None
    parent: str | None = None  # the session that this one replays or forks
    tags: dict[str, str] = {}
    run: Run | None = None
    variant: RecordedVariant | None = None  # the latest that it ran with


class Call(Struct, kw_only=True):
    id: str
    session_id: str = ""
    started_at: int
    kind: RouteKind
    method: str
    path: str
    agent: str | None = None
    agent_version: str | None = None
    purpose: Purpose = "unknown"
    client_dialect: str
    upstream_dialect: str | None = None
    upstream: str | None = None
    source: Source = "local"
    requested_model: str | None = None
    model: str | None = None
    stream: bool = False
    outcome: Outcome = "pending"
    status: int | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # those of them that were written for an hour, which costs more
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    billed_cost: float | None = None  # in US dollars, as the provider itself said
    tier: str | None = None  # the service tier that answered, if it has prices of its own
    request_bytes: int = 0
    response_bytes: int = 0
    ttfb_ms: float | None = None
    ttft_ms: float | None = None
    total_ms: float | None = None
    # Counted in the reply, never in history, so each tool call counts once.
    tool_calls: int = 0
    plan_calls: int = 0
    subagents: int = 0
    repairs: int = 0  # made to the reply
    trimmed: int = 0  # tool results that were replaced to fit the window
    fallback: bool = False  # answered by a fallback upstream
    login: str | None = None  # the kind of credential, such as "subscription"
    # How calls hang together; relay/lineage.py makes and uses these.
    turns: int = 0  # messages in the request
    preamble: str | None = None  # digest of the system prompt and tools
    thread: str | None = None  # digest of the messages
    parent_id: str | None = None  # the call whose messages this one's begin with
    handle: str | None = None  # finds the reply from the ids or signatures that a client echoes
    answer: str | None = None  # finds it from its content
    reply_id: str | None = None  # finds it from `previous_response_id`
    client: str | None = None  # digest of who sent it
    owner: str | None = None  # the process that is serving it, until it ends

    @property
    def usage(self) -> Usage:
        return Usage(*(getattr(self, name) for name in Usage.__struct_fields__))

    def set_usage(self, usage: Usage) -> None:
        for name in Usage.__struct_fields__:
            setattr(self, name, getattr(usage, name))


class Attempt(Struct, omit_defaults=True):
    """One request to an upstream."""

    url: str
    request_headers: Headers
    started_ms: float
    status: int | None = None
    response_headers: Headers = {}
    chunks: Chunks = []
    reason: str = ""  # why it was made, if it is not the call's first


class Drift(Struct, frozen=True):
    """A difference between a replayed request and the recorded one that did not stop them from matching."""

    what: str
    diff: str


class Caution(Struct, frozen=True):
    """Something about a call that its user should know, though the call went through."""

    kind: str
    text: str


class Detail(Struct, omit_defaults=True):
    request_headers: Headers = {}
    response_headers: Headers = {}
    asked: Sampling = {}  # the decoding that the client asked for
    sent: Sampling = {}  # and that the upstream got
    notes: list[Note] = []
    attempts: list[Attempt] = []
    chunks: Chunks = []
    reply: Reply | None = None
    failure: Failure | None = None
    issuer: str = ""  # whose reasoning state the reply holds
    counted_tokens: int | None = None  # the answer to a token count
    replay_of: str = ""
    drift: list[Drift] = []
    has_other_edits: bool = False  # it was replayed with other edits than the request that the recording counted
    window: int | None = None  # the model's context window in tokens, if it was known
    warnings: list[Caution] = []


class Record(Struct):
    """One call, whole. A body that is absent was never sent."""

    call: Call
    detail: Detail = field(default_factory=Detail)
    bodies: dict[str, bytes] = {}
