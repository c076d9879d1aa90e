"""The two legs of a call, as its page shows them."""

import re
from dataclasses import dataclass
from typing import Any

from proxy.base import records
from proxy.base.errors import DamagedBody
from proxy.base.records import Call, Detail, Headers
from proxy.store.archive import Archive
from shims.jsonio import Malformed, loads_bounded

_SHOWN_BYTES = 200_000
_EVENT_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)


@dataclass
class Payload:
    """A request or a response, in the most readable form that it has."""

    headers: Headers
    raw_url: str
    size: int | None = None  # None if no body was recorded
    doc: Any = None  # None if it is neither JSON nor an event stream
    events: bool = False
    text: str = ""


@dataclass
class Leg:
    title: str
    dialect: str | None
    target: str
    status: int | None
    request: Payload
    response: Payload
    curl_url: str | None


def legs_of(archive: Archive, call: Call, detail: Detail) -> list[Leg]:
    """The client's leg, then each attempt at the upstream, the last first."""
    base = f"/api/calls/{call.id}"

    def payload(slot: str, headers: Headers, leg: str) -> Payload:
        found = Payload(headers, f"{base}/raw/{leg}")
        try:
            _fill(found, archive.body(call, slot))
        except DamagedBody as error:
            found.text = str(error)
        return found

    request = payload(records.CLIENT_REQUEST, detail.request_headers, "client-request")
    response = payload(records.CLIENT_RESPONSE, detail.response_headers, "client-response")
    target = f"{call.method} {call.path}"
    legs = [Leg("Client", call.client_dialect, target, call.status, request, response, f"{base}/curl/client")]
    for index, attempt in reversed(list(enumerate(detail.attempts))):
        which = f"?attempt={index + 1}"
        request = payload(records.upstream_request(index), attempt.request_headers, f"upstream-request{which}")
        response = payload(records.upstream_response(index), attempt.response_headers, f"upstream-response{which}")
        target = f"{call.method} {attempt.url}"
        if attempt is detail.attempts[-1]:
            leg = Leg(
                "Upstream", call.upstream_dialect, target, attempt.status, request, response, f"{base}/curl/upstream"
            )
        else:  # it may have gone to another upstream, whose dialect is not recorded
            leg = Leg(_earlier_attempt(detail, index), None, target, attempt.status, request, response, None)
        legs.append(leg)
    return legs


def _fill(payload: Payload, body: bytes | None) -> None:
    if body is None:
        return
    payload.size = len(body)
    payload.doc = _parsed(body)
    if payload.doc is not None:
        return
    if events := _EVENT_DATA.findall(body):
        payload.doc = [_parsed(data) or _text(data) for data in events]
        payload.events = True
    else:
        payload.text = _text(body)


def _parsed(data: bytes) -> Any:
    try:
        return loads_bounded(data)
    except Malformed:
        return None


def _text(data: bytes) -> str:
    return data[:_SHOWN_BYTES].decode(errors="backslashreplace")


def _earlier_attempt(detail: records.Detail, index: int) -> str:
    """The title of a failed attempt, with the reason why another followed."""
    title = f"Upstream, failed attempt {index + 1}"
    reason = detail.attempts[index + 1].reason
    return f"{title}: {reason}" if reason else title
