"""How a session began: what was first asked, where, and after which other session."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache

from proxy.agents.volatile import working_folder
from proxy.base.errors import DamagedBody
from proxy.base.records import Call, Session
from proxy.base.terminal import one_line
from proxy.reports.analysis.timeline import Timeline
from proxy.reports.analysis.timeline.contents import Turn
from proxy.store.archive import Archive
from proxy.store.overview import continued_sessions, first_main_calls
from shims.model import Request

_MAX_REQUEST_BYTES = 2**20  # a list must not wait for fifty huge requests
_WIDTH = 160


@dataclass(frozen=True)
class SessionStart:
    first_prompt: str | None = None  # its start, on one line
    folder: str | None = None  # as the agent told the model
    continues: str | None = None  # the name of the session whose conversation this one resumed


# A recorded request never changes, so the viewer reads each only once.
_by_call: LRUCache[str, SessionStart] = LRUCache(10_000)
_by_call_lock = threading.Lock()


def origins(archive: Archive, sessions: list[Session]) -> dict[str, SessionStart]:
    """By session id, for the sessions that have a main turn."""
    firsts = first_main_calls(archive, sessions)
    continued = continued_sessions(archive, list(firsts.values()))
    return {
        session_id: replace(_remembered(archive, call), continues=continued.get(call.id))
        for session_id, call in firsts.items()
    }


def origin_of(timeline: Timeline) -> SessionStart:
    first = next((step for step in timeline.steps if step.call.purpose == "main"), None)
    if not first:
        return SessionStart()
    return replace(_origin(first.call.agent, first.preamble.system, first.turns), continues=timeline.continues)


def _remembered(archive: Archive, call: Call) -> SessionStart:
    if call.request_bytes > _MAX_REQUEST_BYTES:
        return SessionStart()
    with _by_call_lock:
        if call.id not in _by_call:
            try:
                request = archive.request(call) or Request("")
            except DamagedBody:  # the session's own report names it
                return SessionStart()
            turns = [Turn(call.agent, message) for message in request.messages]
            _by_call[call.id] = _origin(call.agent, request.system, turns)
        return _by_call[call.id]


def _origin(agent: str | None, system: list[str], turns: Sequence[Turn]) -> SessionStart:
    request = Request("", system, [turn.message for turn in turns])
    return SessionStart(_first_prompt(turns), working_folder(agent, request))


def _first_prompt(turns: Sequence[Turn]) -> str | None:
    """What comes before the last reply was asked in some earlier session."""
    replies = [position for position, turn in enumerate(turns) if turn.message.role == "assistant"]
    since_last_reply = turns[max(replies, default=0) :]
    for turn in (*since_last_reply, *turns):
        if turn.message.role == "user" and turn.text.own:
            return one_line(turn.text.own, _WIDTH)
    return None
