"""Read a timeline from the store without decoding every request.

Every request repeats its conversation, so only the last of each conversation is decoded, and one for each distinct
preamble; the others are prefixes.
"""

from collections.abc import Callable
from functools import cache

from xxhash import xxh3_128_digest

from proxy.base.errors import DamagedBody, NotFound
from proxy.base.records import DAMAGED, Call, Caution, Detail, Session
from proxy.reports.analysis.timeline.built_in import ByCall, read_built_in
from proxy.reports.analysis.timeline.contents import Preamble, Transcript, Turn
from proxy.reports.analysis.timeline.replays import scale_as_recorded
from proxy.reports.analysis.timeline.steps import Step, Timeline
from proxy.reports.analysis.timeline.threads import link
from proxy.store.archive import Archive
from proxy.store.overview import continued_session
from shims.jsonio import dumps
from shims.model import Message, Request

ReadRequest = Callable[[Call], Request | None]  # may raise `DamagedBody`


def read_timeline(archive: Archive, session: Session) -> Timeline:
    calls = archive.calls(session)
    steps = _steps(archive, calls)
    scale_as_recorded(steps, lambda call_id: _with_call(archive, call_id))
    return Timeline(session, steps, link(steps), _continued(archive, calls))


def _steps(archive: Archive, calls: list[Call]) -> list[Step]:
    details = archive.details(calls)
    return steps_of(calls, details, archive.request, cache(lambda: read_built_in(archive, calls, details)))


def steps_of(
    calls: list[Call], details: dict[str, Detail], request_of: ReadRequest, built_in: Callable[[], ByCall]
) -> list[Step]:
    """A step for each call. The steps are not yet linked into threads."""
    contents = _Contents(request_of, calls)
    steps = []
    for number, call in enumerate(calls, 1):
        preamble, transcript = contents.of(call)
        if damage := contents.damage.get(call.id):
            details[call.id].warnings.append(Caution(DAMAGED, damage))
        length = min(call.turns, len(transcript.turns))
        steps.append(Step(number, call, details[call.id], preamble, transcript, length, built_in))
    return steps


def read_step(archive: Archive, call_id: str) -> tuple[Timeline, Step]:
    call = archive.call(call_id)
    if session := archive.session_with_id(call.session_id):
        timeline = read_timeline(archive, session)
        for step in timeline.steps:
            if step.call.id == call.id:
                return timeline, step
    raise NotFound(f"call {call.id} has just been pruned")


def _with_call(archive: Archive, call_id: str) -> list[Step]:
    """The steps of the session that has this call. A recording may be a file, and not in the store."""
    try:
        session = archive.session_with_id(archive.call(call_id).session_id)
    except NotFound:
        return []
    return _steps(archive, archive.calls(session)) if session else []


def _continued(archive: Archive, calls: list[Call]) -> str | None:
    first = next((call for call in calls if call.purpose == "main"), None)
    return continued_session(archive, first) if first else None


class _Contents:
    """What the calls of one session sent, with each distinct piece held once."""

    def __init__(self, request_of: ReadRequest, calls: list[Call]) -> None:
        self.damage: dict[str, str] = {}  # by call id
        self._request_of = request_of
        self._turns: dict[bytes, Turn] = {}
        self._transcripts: dict[str, Transcript] = {}  # by call id
        self._preambles: dict[str | None, Preamble] = {}
        self._nothing = Preamble(None, [], []), Transcript([])
        unread = [call for call in calls if call.kind == "generate" and call.thread]
        while unread:  # the calls before a damaged one need another call to stand for them
            self._read_all(unread)
            unread = [call for call in unread if call.id not in self._transcripts and call.id not in self.damage]

    def of(self, call: Call) -> tuple[Preamble, Transcript]:
        no_preamble, no_transcript = self._nothing
        if call.id not in self._transcripts:
            return no_preamble, no_transcript
        return self._preambles.get(call.preamble, no_preamble), self._transcripts[call.id]

    def _read_all(self, calls: list[Call]) -> None:
        tips = _tips({call.id: call for call in calls})
        for call in calls:  # in order, in which the archive reads fastest
            is_tip = tips[call.thread] is call
            if call.id not in self.damage and (is_tip or call.preamble not in self._preambles):
                self._read(call, is_tip)
        for call in calls:
            if transcript := self._transcripts.get(tips[call.thread].id):
                self._transcripts[call.id] = transcript

    def _read(self, call: Call, is_tip: bool) -> None:
        try:
            request = self._request_of(call) or Request("")
        except DamagedBody as error:
            self.damage[call.id] = str(error)
            return
        self._preambles.setdefault(call.preamble, Preamble(call.agent, request.system, request.tools))
        if is_tip:
            self._transcripts[call.id] = Transcript([self._turn(call, message) for message in request.messages])

    def _turn(self, call: Call, message: Message) -> Turn:
        return self._turns.setdefault(xxh3_128_digest(dumps(message)), Turn(call.agent, message))


def _tips(calls: dict[str, Call]) -> dict[str | None, Call]:
    """For each digest of messages, the latest call whose messages begin with those."""
    tips: dict[str | None, Call] = {}
    for call in reversed(calls.values()):
        tip = tips.setdefault(call.thread, call)
        if parent := calls.get(call.parent_id or ""):
            tips.setdefault(parent.thread, tip)
    return tips
