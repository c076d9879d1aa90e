"""A recording's model calls, and the search among them for a story.

Each request repeats the history, so decoding all of them takes quadratic time. One is decoded only when a search comes
to it. What the record says of its length and its parent tells the search where to look.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from cachetools import LRUCache

from proxy import agents
from proxy.agents.volatile import Masker, working_folder
from proxy.base.errors import NotFound, RecordingError
from proxy.base.records import CLIENT_REQUEST, CLIENT_RESPONSE, Session
from proxy.replay.interruptions import Interruptions
from proxy.replay.keys import KeyMaker, MatchKeys, Story
from proxy.store.archive import Archive, decode_request
from proxy.store.database import Database
from proxy.store.recording.file import read_ropes
from proxy.store.rope import RopeRecord
from shims.model import Request

_PLAYABLE = ("ok", "error", "cut", "cancelled")
_UNFINISHED = ("cut", "cancelled")
_LOOK_AHEAD = 64  # calls; those with one story run side by side, and so are recorded close together
_REMEMBERED_CHARACTERS = 2**24


@dataclass(slots=True, eq=False)
class RecordedCall:
    """A model call that can be played again."""

    number: int  # as `show` counts
    record: RopeRecord  # with the client's two bodies only
    parent: "RecordedCall | None"  # the call whose messages this one's begin with
    # These are known once its request has been decoded.
    story: Story | None = None
    folder: str | None = None

    @property
    def was_given_up(self) -> bool:
        return self.record.call.outcome == "cancelled"


def _open_recording(reference: str, database: Database) -> tuple[Session, Iterator[RopeRecord]]:
    if Path(reference).is_file():
        return read_ropes(Path(reference))
    archive = Archive(database)
    try:
        session = archive.session(reference)
    except NotFound as error:
        raise NotFound(f"cannot replay '{reference}': it is not a file, and there is {error}") from None
    return session, archive.records(archive.calls(session))


class Recording:
    """The playable calls of one session, found by their stories. For one thread at a time."""

    def __init__(self, reference: str, database: Database, masks: list[str]) -> None:
        self.session, records = _open_recording(reference, database)
        self.calls = _playable_calls(records)
        if all(call.was_given_up for call in self.calls):
            raise RecordingError(f"cannot replay '{reference}': it has no answered model call")
        self.first_main = next((call for call in self.calls if call.record.call.purpose == "main"), self.calls[0])

        self._by_turns: dict[int, list[RecordedCall]] = defaultdict(list)
        for call in self.calls:
            self._by_turns[call.record.call.turns].append(call)
        self._by_reply_id = {call.record.call.reply_id: call for call in self.calls if call.record.call.reply_id}
        unfinished = (call.record.detail.reply for call in self.calls if call.record.call.outcome in _UNFINISHED)
        self._interruptions = Interruptions(reply.message for reply in unfinished if reply)
        self._masks = masks
        self.key_maker = lru_cache(32)(self._new_key_maker)
        self._keys: LRUCache[RecordedCall, MatchKeys] = LRUCache(_REMEMBERED_CHARACTERS, _size)
        self._last_request: tuple[RecordedCall, Request] | None = None
        self._folder = self._first_folder()
        self.folders = frozenset({self._folder})  # of the calls that have been decoded

    def keys(self, call: RecordedCall) -> MatchKeys:
        if call not in self._keys:
            self._keys[call] = self._new_keys(call)
        return self._keys[call]

    def story(self, call: RecordedCall) -> Story:
        if call.story is None:
            call.story = self.keys(call).story
        return call.story

    def find(self, story: Story, turns: int, is_wanted: Callable[[RecordedCall], bool]) -> list[RecordedCall]:
        """The first wanted call with this story, and those close after it. `turns` is their likely length."""

        def fits(call: RecordedCall) -> bool:
            its_story = self.story(call)
            return len(its_story) == len(story) and its_story == story and is_wanted(call)

        for likely in (iter(self._by_turns.get(turns, ())), self.along(story)):
            if first := next(filter(fits, likely), None):
                return [first, *filter(fits, islice(likely, _LOOK_AHEAD))]
        return []

    def along(self, story: Story) -> Iterator[RecordedCall]:
        """The calls that lead up to this story or have it, and the first of each branch that goes another way."""
        # How much of the story each leading call has. The first entry, the kind of call, may change on the way.
        shared: dict[RecordedCall | None, int] = {None: 1}
        for call in self.calls:
            if call.parent in shared:
                start, its_story = shared[call.parent], self.story(call)
                if its_story[start:] == story[start : len(its_story)]:
                    shared[call] = max(len(its_story), start)
                yield call

    def was_made_again(self, call: RecordedCall) -> bool:
        return bool(self.find(self.story(call), call.record.call.turns, lambda other: other.number > call.number))

    def _new_key_maker(self, agent: str | None, folders: frozenset[str | None]) -> KeyMaker:
        return KeyMaker(agent, Masker(agent, folders, self._masks), self._interruptions)

    def _new_keys(self, call: RecordedCall) -> MatchKeys:
        request = self._request(call)
        if request is None:
            return MatchKeys((), {})
        # The agent is recognised again, since the shimtap that wrote the record may not have known it.
        headers = call.record.detail.request_headers
        caller = agents.recognize(headers, request)
        call.folder = self._folder
        if not self.session.run:
            call.folder = working_folder(caller.name, request) or self._folder  # side calls do not name it
            self.folders |= {call.folder}
        return self.key_maker(caller.name, frozenset({call.folder})).keys(caller.purpose(request, headers), request)

    def _first_folder(self) -> str | None:
        if self.session.run:
            return self.session.run.folder
        request = self._request(self.first_main)
        if request is None:
            return None
        return working_folder(agents.recognize(self.first_main.record.detail.request_headers, request).name, request)

    def _request(self, call: RecordedCall) -> Request | None:
        """A recorded call's request, with any conversation that it continues spelled out."""
        request = _decoded(call)
        later = []
        position = call.number
        while request and (earlier := self._by_reply_id.get(request.continues)) and earlier.number < position:
            if not earlier.record.detail.reply:
                break
            later.append((request, earlier.record.detail.reply.message))
            position = earlier.number
            if self._last_request and self._last_request[0] is earlier:
                request = self._last_request[1]
            else:
                request = _decoded(earlier)
        if request is None:
            return None
        for continuation, answer in reversed(later):
            request = continuation.after(request, answer)
        self._last_request = (call, request)
        return request


def _playable_calls(records: Iterable[RopeRecord]) -> list[RecordedCall]:
    by_id: dict[str | None, RecordedCall] = {}
    for number, record in enumerate(records, 1):
        if _is_playable(record):
            record.bodies = {slot: record.bodies[slot] for slot in {CLIENT_REQUEST, CLIENT_RESPONSE} & {*record.bodies}}
            record.detail.attempts = []
            by_id[record.call.id] = RecordedCall(number, record, by_id.get(record.call.parent_id))
    return list(by_id.values())


def _is_playable(record: RopeRecord) -> bool:
    call = record.call
    was_refused_here = call.source == "local" and call.outcome != "ok"
    was_understood = CLIENT_REQUEST in record.bodies and all(note.kind != "unread" for note in record.detail.notes)
    return call.kind == "generate" and not was_refused_here and was_understood and call.outcome in _PLAYABLE


def _decoded(call: RecordedCall) -> Request | None:
    return decode_request(call.record.call, bytes(call.record.bodies[CLIENT_REQUEST]))


def _size(keys: MatchKeys) -> int:
    """Roughly in bytes, and never too large to be kept."""
    return min(sum(len(text) + 300 for text in keys.context.values()), _REMEMBERED_CHARACTERS // 2)
