"""The two legs of a call, as its page shows them."""

import re
from dataclasses import dataclass
from typing import Any

from proxy import records
from proxy.records import Call, Detail, Headers
from proxy.store.archive import Archive
from shims.jsonio import Malformed, loads_bounded

_SHOWN_BYTES = 200_000
_EVENT_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)


@dataclass
class Payload:
    headers: Headers
    size: int | None  # None if no body was recorded
    doc: Any  # None if it is neither JSON nor an event stream
    events: bool
    text: str
    raw_url: str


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
        body = archive.body(call, slot)
        doc = _parsed(body or b"")
        events = [_parsed(data) or _text(data) for data in _EVENT_DATA.findall(body or b"")] if doc is None else []
        text = "" if doc is not None or events else _text(body or b"")
        return Payload(
            headers, None if body is None else len(body), events or doc, bool(events), text, f"{base}/raw/{leg}"
        )

    request = payload(records.CLIENT_REQUEST, detail.request_headers, "client-request")
    response = payload(records.CLIENT_RESPONSE, detail.response_headers, "client-response")
    target = f"{call.method} {call.path}"
    legs = [Leg("Client", call.client_dialect, target, call.status, request, response, f"{base}/curl/client")]
    for index, attempt in reversed(list(enumerate(detail.attempts))):
        which, is_last = f"?attempt={index + 1}", index + 1 == len(detail.attempts)
        request = payload(records.upstream_request(index), attempt.request_headers, f"upstream-request{which}")
        response = payload(records.upstream_response(index), attempt.response_headers, f"upstream-response{which}")
        title = "Upstream" if is_last else f"Upstream, refused attempt {index + 1}"
        curl_url = f"{base}/curl/upstream" if is_last else None
        target = f"{call.method} {attempt.url}"
        legs.append(Leg(title, call.upstream_dialect, target, attempt.status, request, response, curl_url))
    return legs


def _parsed(data: bytes) -> Any:
    try:
        return loads_bounded(data)
    except Malformed:
        return None


def _text(data: bytes) -> str:
    return data[:_SHOWN_BYTES].decode(errors="backslashreplace")
