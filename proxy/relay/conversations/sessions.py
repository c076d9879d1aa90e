"""Which session a call belongs to, when neither the user nor the agent has said.

A request that continues a conversation joins that conversation's session. That leaves the calls that begin one: a
subagent, a side call, or the first turn after a classifier or a compaction. Those are placed among the same client's
recent calls, which are read from the store so that every instance gives the same answer.
"""

import asyncio
import time
from contextlib import suppress

from proxy.base.errors import StoreError
from proxy.base.records import Call
from proxy.store.archive import Archive
from proxy.store.conversations import ConversationQueries
from proxy.store.database import Database
from shims.jsonio import parse_object
from shims.model import Request, Text

_WINDOW_MS = 30 * 60 * 1000
_OPENING_WINDOW_MS = 2 * 60 * 1000
_RECENT_CALLS = 40
_OPENERS = ("classifier", "title")  # these can come before a session's first turn
_MIN_HINT = 12


def fresh_name(call_id: str, agent: str | None) -> str:
    return f"{agent or 'session'}-{time.strftime('%Y%m%d-%H%M%S')}-{call_id[-6:]}"


async def infer(database: Database, call: Call, request: Request | None, *, known_agent: bool) -> str:
    """The session of a call that goes on with no conversation."""
    if known_agent or call.purpose != "main":
        with suppress(StoreError):
            if related := await asyncio.to_thread(_among_recent, ConversationQueries(database), call, request):
                return related
    return fresh_name(call.id, call.agent)


def _among_recent(queries: ConversationQueries, call: Call, request: Request | None) -> str | None:
    archive = queries.archive
    recent = queries.of_client(call.client, call.started_at - _WINDOW_MS, _RECENT_CALLS)
    begins = request is not None and all(message.role != "assistant" for message in request.messages)
    if call.purpose == "main":
        relative = _before_first_turn(archive, call, request if begins else None, recent)
    elif call.purpose in _OPENERS and begins:
        relative = None
    else:
        delegator = _delegator(archive, request, recent) if request else None
        relative = delegator or next(iter(recent), None)
    session = archive.session_with_id(relative.session_id) if relative else None
    return session.name if session else None


def _before_first_turn(archive: Archive, call: Call, opening: Request | None, recent: list[Call]) -> Call | None:
    """The call that led up to a main turn whose history we have not seen. `opening` is set if it has no history."""
    answered: set[str] = set()  # sessions with a main turn later than the call in hand
    candidates = []
    for earlier in recent:
        if earlier.purpose == "main" and earlier.outcome in ("ok", "pending"):
            answered.add(earlier.session_id)
        elif earlier.session_id not in answered:
            candidates.append(earlier)
    for earlier in candidates:
        if earlier.thread == call.thread or earlier.purpose == "compaction":
            return earlier
    just_before = [c for c in candidates if call.started_at - c.started_at < _OPENING_WINDOW_MS]
    openers = [c for c in just_before if c.session_id not in answered and c.purpose in _OPENERS]
    return next((c for c in openers if opening and _quotes(archive.request(c), opening)), None)


def _quotes(opener: Request | None, opening: Request) -> bool:
    """Whether a side call is about this first turn, and not about another that the same client began meanwhile."""
    said = [part.text.strip() for turn in opening.messages for part in turn.parts if isinstance(part, Text)]
    if not (opener and said):
        return False
    quoted = [part.text.strip() for turn in opener.messages for part in turn.parts if isinstance(part, Text)]
    return said[-1] in quoted or (len(said[-1]) >= _MIN_HINT and any(said[-1] in text for text in quoted))


def _delegator(archive: Archive, request: Request, recent: list[Call]) -> Call | None:
    """The recent call whose tool arguments this request quotes, as a subagent quotes its task."""
    text = "\n".join(message.text for message in request.messages[:3])
    callers = [call for call in recent if call.tool_calls]
    details = archive.details(callers)
    for call in callers:
        reply = details[call.id].reply
        for tool_call in reply.message.calls if reply else ():
            values = (parse_object(tool_call.arguments) or {}).values()
            if any(isinstance(value, str) and len(value) >= _MIN_HINT and value in text for value in values):
                return call
    return None
