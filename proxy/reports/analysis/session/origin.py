"""How a session began: what was first asked, where, and after which other session."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

from proxy.agents.volatile import working_folder
from proxy.base.errors import DamagedBody
from proxy.base.records import Call, Session
from proxy.base.settings import Settings
from proxy.base.terminal import one_line
from proxy.reports.analysis.kept import kept
from proxy.reports.analysis.timeline import Timeline
from proxy.reports.analysis.timeline.contents import Turn
from proxy.store.archive import Archive
from proxy.store.overview import continued_session, first_main_call
from proxy.store.selection import Sieve
from shims.model import Request

_MAX_REQUEST_BYTES = 2**20  # a list must not wait for fifty huge requests
_WIDTH = 160


@dataclass(frozen=True)
class SessionStart:
    first_prompt: str | None = None  # its start, on one line
    folder: str | None = None  # as the agent told the model
    continues: str | None = None  # the name of the session whose conversation this one resumed


def read_origin(archive: Archive, session: Session) -> SessionStart:
    first = first_main_call(archive, session)
    if not first:
        return SessionStart()
    return replace(_read(archive, first), continues=continued_session(archive, first))


def folders(archive: Archive, sessions: list[Session], settings: Settings) -> dict[str, str | None]:
    """Each session's folder by its id: where `run` started the agent, or else where the agent says that it works."""
    of_runs = {session.id: session.run.folder for session in sessions if session.run and session.run.folder}
    others = [session for session in sessions if session.id not in of_runs]
    starts = kept(archive, others, settings, "start", SessionStart, partial(read_origin, archive))
    return {session_id: start.folder for session_id, start in starts.items()} | of_runs


def in_folder(folder: str, settings: Settings) -> Sieve:
    """Lets through the sessions that worked in this folder or below it."""
    path = os.path.expanduser(folder)
    spellings = {os.path.abspath(path), os.path.realpath(path)}

    def is_inside(worked_in: str | None) -> bool:
        return worked_in is not None and any(map(PurePath(worked_in).is_relative_to, spellings))

    def sieve(archive: Archive, sessions: list[Session]) -> list[Session]:
        found = folders(archive, sessions, settings)
        return [session for session in sessions if is_inside(found.get(session.id))]

    return sieve


def origin_of(timeline: Timeline) -> SessionStart:
    first = next((step for step in timeline.steps if step.call.purpose == "main"), None)
    if not first:
        return SessionStart()
    return replace(_origin(first.call.agent, first.preamble.system, first.turns), continues=timeline.continues)


def _read(archive: Archive, call: Call) -> SessionStart:
    if call.request_bytes > _MAX_REQUEST_BYTES:
        return SessionStart()
    try:
        request = archive.request(call) or Request("")
    except DamagedBody:  # the session's own report names it
        return SessionStart()
    return _origin(call.agent, request.system, [Turn(call.agent, message) for message in request.messages])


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
