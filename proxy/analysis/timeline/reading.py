"""Read a timeline from the store without decoding every request.

Every request repeats its conversation, so only the last of each conversation is decoded, and one for each distinct
preamble; the others are prefixes.
"""

from xxhash import xxh3_128_digest

from proxy.analysis.timeline.contents import Preamble, Transcript, Turn
from proxy.analysis.timeline.steps import Step, Timeline
from proxy.analysis.timeline.threads import link
from proxy.errors import NotFound
from proxy.records import Call, Session
from proxy.store.archive import Archive
from shims.jsonio import dumps
from shims.model import Message, Request


def read_timeline(archive: Archive, session: Session) -> Timeline:
    calls = archive.calls(session)
    details = archive.details(calls)
    contents = _Contents(archive, calls)
    steps = []
    for number, call in enumerate(calls, 1):
        preamble, transcript = contents.of(call)
        length = min(call.turns, len(transcript.turns))
        steps.append(Step(number, call, details[call.id], preamble, transcript, length))
    return Timeline(session, steps, link(steps))


def read_step(archive: Archive, call_id: str) -> tuple[Timeline, Step]:
    call = archive.call(call_id)
    if session := archive.session_with_id(call.session_id):
        timeline = read_timeline(archive, session)
        for step in timeline.steps:
            if step.call.id == call.id:
                return timeline, step
    raise NotFound(f"call {call.id} has just been pruned")


class _Contents:
    """What the calls of one session sent, with each distinct piece held once."""

    def __init__(self, archive: Archive, calls: list[Call]) -> None:
        self._conversing = {call.id: call for call in calls if call.kind == "generate" and call.thread}
        self._tips = _tips(self._conversing)
        self._turns: dict[bytes, Turn] = {}
        self._transcripts: dict[str, Transcript] = {}  # by the id of a tip
        self._preambles: dict[str | None, Preamble] = {}
        self._nothing = Preamble(None, [], []), Transcript([])
        for call in self._conversing.values():  # in order, in which the archive reads fastest
            self._read(archive, call)

    def of(self, call: Call) -> tuple[Preamble, Transcript]:
        if call.id not in self._conversing:
            return self._nothing
        return self._preambles[call.preamble], self._transcripts[self._tips[call.thread].id]

    def _read(self, archive: Archive, call: Call) -> None:
        is_tip = self._tips[call.thread] is call
        if not is_tip and call.preamble in self._preambles:
            return
        request = archive.request(call) or Request("")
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
