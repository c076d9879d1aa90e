"""A recording's model calls, each ready to be played once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from proxy.agents.volatile import working_folder
from proxy.errors import NotFound
from proxy.recording.file import read_recording
from proxy.records import CLIENT_REQUEST, CLIENT_RESPONSE, Record, Session
from proxy.replay.view import View, Viewer
from proxy.store.archive import Archive, decode_request
from proxy.store.database import Database
from shims.model import Message, Request

_PLAYABLE = ("ok", "error", "cut")  # a call that the client gave up has no whole reply


@dataclass(frozen=True, slots=True, eq=False)
class Take:
    number: int  # as `show` counts
    record: Record  # with no body but the client's response
    view: View
    folder: str | None


def open_recording(reference: str, database: Database) -> tuple[Session, Iterator[Record]]:
    if Path(reference).is_file():
        return read_recording(Path(reference))
    archive = Archive(database)
    try:
        session = archive.session(reference)
    except NotFound as error:
        raise NotFound(f"cannot replay '{reference}': it is not a file, and there is {error}") from None
    return session, map(archive.record, archive.calls(session))


def load_takes(
    session: Session, records: Iterator[Record], viewer: Callable[[str | None, str | None], Viewer], failures: bool
) -> list[Take]:
    """`viewer` takes an agent and its folder. Failed calls that were made again are left out, unless `failures`."""
    takes: list[Take] = []
    continuable: dict[str, tuple[Request, Message]] = {}
    folder = session.run.folder if session.run else None
    for number, record in enumerate(records, 1):
        call, reply = record.call, record.detail.reply
        request = decode_request(call, record.bodies.get(CLIENT_REQUEST))
        if request is None or call.kind != "generate" or call.source == "local" or call.outcome not in _PLAYABLE:
            continue
        if request.continues in continuable:
            request = request.after(*continuable[request.continues])
        if call.reply_id and reply:
            continuable[call.reply_id] = (request, reply.message)
        # Side calls do not name the folder, so the latest that did stands.
        folder = session.run.folder if session.run else working_folder(call.agent, request) or folder
        record.bodies = {slot: body for slot, body in record.bodies.items() if slot == CLIENT_RESPONSE}
        takes.append(Take(number, record, viewer(call.agent, folder).view(call, request), folder))
    last_of_story = {take.view.story: take for take in takes}
    return [t for t in takes if failures or t.record.call.outcome == "ok" or last_of_story[t.view.story] is t]
