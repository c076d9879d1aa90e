"""A session's replies as a script."""

import tomllib
from collections.abc import Iterable, Iterator

import tomli_w

from proxy.agents.volatile import working_folder
from proxy.base.errors import NothingToExport
from proxy.base.records import CLIENT_REQUEST, Session
from proxy.replay.renaming import Names
from proxy.replay.script import WORKING_FOLDER
from proxy.store.archive import decode_request
from proxy.store.rope import RopeRecord
from shims.jsonio import parse_object
from shims.model import Json, Message


def script_of(session: Session, records: Iterable[RopeRecord]) -> Iterator[bytes]:
    """Side calls and failed ones are left out, and so is reasoning."""
    names = None
    for record in records:
        call, reply = record.call, record.detail.reply
        if not (reply and call.outcome == "ok" and call.purpose in ("main", "subagent")):
            continue
        gap = "\n" if names else ""
        names = names or _folder_as_placeholder(session, record)
        yield (gap + _turn(reply.message, names, subagent=call.purpose == "subagent")).encode(errors="replace")
    if names is None:
        raise NothingToExport(f"{session.name} has no answered turn, and a script needs one")


def _folder_as_placeholder(session: Session, first: RopeRecord) -> Names:
    folder = None
    if session.run:
        folder = session.run.folder
    elif request := decode_request(first.call, bytes(first.bodies.get(CLIENT_REQUEST, b""))):
        folder = working_folder(first.call.agent, request)
    folder = (folder or "").rstrip("/")
    return Names({folder: WORKING_FOLDER} if folder else {})


def _turn(reply: Message, names: Names, *, subagent: bool) -> str:
    own: Json = {"subagent": True} if subagent else {}
    if reply.text or not reply.calls:
        own["text"] = names.in_text(reply.text)
    text = "[[turn]]\n" + _toml(own)
    for call in reply.calls:
        text += "[[turn.call]]\n" + _toml({"name": call.name}) + _arguments(names.in_arguments(call.arguments))
    return text


def _arguments(arguments: str) -> str:
    value = parse_object(arguments)
    if not value:
        return ""
    try:
        return _toml({"turn": {"call": {"arguments": value}}})
    except TypeError:  # a null, which TOML does not have
        return _toml({"arguments": arguments})


def _toml(table: Json) -> str:
    """Text keeps its lines, unless that would lose its carriage returns."""
    readable = tomli_w.dumps(table, multiline_strings=True)
    return readable if tomllib.loads(readable) == table else tomli_w.dumps(table)
