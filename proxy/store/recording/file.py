"""The recording file: JSON Lines, described in docs/reference/replay.md."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from proxy.base.errors import RecordingError
from proxy.base.records import Call, Detail, Record, Session
from proxy.base.text_files import open_text
from proxy.store.recording.pieces import Joiner, Piece, Splitter
from proxy.store.rope import RopeRecord
from shims import fields
from shims.jsonio import Malformed, dumps, loads_bounded, parse_object
from shims.model import ToolCall
from shims.registry import DIALECTS

FORMAT: Literal["shimtap-recording"] = "shimtap-recording"
VERSION = 1

_ID = re.compile(r"[0-9a-f]{24}")
_SLOT = re.compile(r"client_(request|response)|edited_request|upstream_(request|response)\.[0-9]{1,3}")
_LATEST_TIME = 253_402_000_000_000  # in the year 9999
# A call's bodies may be this much, and so many times the file before them. An agent that repeats itself stays below.
_CALL_BYTES = 2**20
_MAX_EXPANSION = 500
_MAX_CALL_BYTES = 640 * 2**20
_SMALL_COUNTS = ("status", "tool_calls", "plan_calls", "subagents", "turns", "repairs", "trimmed")


class _Header(Struct, tag="session"):
    format: str
    version: int
    session: Session


class _CallLine(Struct, tag="call"):
    call: Call
    detail: Detail


class _BodyLine(Struct, tag="body"):
    slot: str
    xxh3: str
    pieces: list[Piece]


class _EndLine(Struct, tag="end"):
    calls: int
    bodies: int


_Line = _Header | _CallLine | _BodyLine | _EndLine


def recording_lines(session: Session, records: Iterable[RopeRecord]) -> Iterator[bytes]:
    """The same session always gives the same lines, and a longer one only adds some."""
    splitter, calls, bodies = Splitter(), 0, 0
    yield dumps(_Header(FORMAT, VERSION, session)) + b"\n"
    for record in records:
        yield dumps(_CallLine(record.call, record.detail)) + b"\n"
        for slot, body in sorted(record.bodies.items()):
            yield dumps(_BodyLine(slot, body.checksum, splitter.split(slot, body))) + b"\n"
        calls, bodies = calls + 1, bodies + len(record.bodies)
    yield dumps(_EndLine(calls, bodies)) + b"\n"


def read_recording(path: Path) -> tuple[Session, Iterator[Record]]:
    """The records are read as they are asked for, so damage raises `RecordingError` only when it is reached."""
    session, records = read_ropes(path)
    return session, map(RopeRecord.whole, records)


def read_ropes(path: Path) -> tuple[Session, Iterator[RopeRecord]]:
    """As `read_recording`, in time and memory that follow the size of the file rather than that of its bodies."""
    lines = _parsed_lines(path)
    number, _, header = next(lines, (1, 0, None))
    with _at(path, number):
        if not isinstance(header, _Header):
            raise Malformed("not a shimtap recording")
        _check_session(header.session)
    return header.session, _records(path, lines)


@contextmanager
def _at(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except (Malformed, msgspec.ValidationError, UnicodeEncodeError) as error:
        raise RecordingError(f"{path}, line {number}: {error}") from None


def _parsed_lines(path: Path) -> Iterator[tuple[int, int, _Line]]:
    """Each with its number, and the size of the file up to its end."""
    try:
        with open_text(path, errors="replace") as text:
            size = 0
            for number, line in enumerate(text, 1):
                if line.strip():
                    with _at(path, number):
                        parsed = _parse(line, first=not size)
                    size += len(line)
                    yield number, size, parsed
    except OSError as error:
        raise RecordingError(f"cannot read {path}: {error.strerror}") from None


def _parse(line: str, first: bool) -> _Line:
    if first:
        header = parse_object(line) or {}
        if header.get("format") != FORMAT:
            raise Malformed("not a shimtap recording, or its first line is damaged")
        if (fields.integer(header, "version") or 0) > VERSION:
            raise Malformed(f"format version {header.get('version')} needs a newer shimtap; this one reads {VERSION}")
    parsed: _Line = msgspec.convert(loads_bounded(line), _Line)
    return parsed


def _records(path: Path, lines: Iterator[tuple[int, int, _Line]]) -> Iterator[RopeRecord]:
    joiner, ids, bodies = Joiner(), set[str](), 0
    record: RopeRecord | None = None
    ended, number = False, 1
    for number, size, line in lines:
        if record and not isinstance(line, _BodyLine):
            yield record
            record = None
        with _at(path, number):
            if ended:
                raise Malformed("there is more after the end of the recording")
            if isinstance(line, _CallLine):
                _check_call(line, ids)
                record = RopeRecord(line.call, line.detail, {})
                ids.add(line.call.id)
            elif isinstance(line, _BodyLine) and record and _SLOT.fullmatch(line.slot):
                room = min(_CALL_BYTES + _MAX_EXPANSION * size, _MAX_CALL_BYTES) - sum(map(len, record.bodies.values()))
                body = record.bodies[line.slot] = joiner.join(line.pieces, room)
                bodies += 1
                if body.checksum != line.xxh3:
                    raise Malformed("the body does not match its checksum")
            elif not isinstance(line, _EndLine):
                raise Malformed("this line is out of place")
            elif (line.calls, line.bodies) != (len(ids), bodies):
                raise Malformed(f"expected {line.calls} calls and {line.bodies} bodies, found {len(ids)} and {bodies}")
            ended = isinstance(line, _EndLine)
    if not ended:
        raise RecordingError(f"{path}, line {number}: the file is cut short after this line")


def _check_session(session: Session) -> None:
    if not (_ID.fullmatch(session.id) and session.name):
        raise Malformed("the session has no valid id or name")
    if not all(0 <= time < _LATEST_TIME for time in (session.started_at, session.last_at)):
        raise Malformed("the session's times are out of range")


def _check_call(line: _CallLine, earlier: set[str]) -> None:
    call, reply = line.call, line.detail.reply
    if not _ID.fullmatch(call.id) or call.id in earlier:
        raise Malformed("the call's id is not valid, or is repeated")
    if call.client_dialect not in DIALECTS:
        raise Malformed(f"unknown dialect '{call.client_dialect}'")
    for name, value in msgspec.structs.asdict(call).items():
        if type(value) in (int, float) and not 0 <= value < (2**31 if name in _SMALL_COUNTS else _LATEST_TIME):
            raise Malformed(f"{name} is out of range")
    if not 0 <= (line.detail.window or 0) < 2**31:
        raise Malformed("window is out of range")
    keys = (call.preamble, call.thread, call.parent_id, call.handle, call.answer, call.client, call.upstream_dialect)
    if not all(key.isascii() and key.isalnum() for key in keys if key):
        raise Malformed("one of the call's keys is not valid")
    if reply and call.outcome == "ok":
        calls = [part for part in reply.parts if isinstance(part, ToolCall)]
        if reply.end.stop == "error" or any(parse_object(part.arguments) is None for part in calls):
            raise Malformed("the call is marked ok, but its reply is not whole")
