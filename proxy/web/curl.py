"""A recorded request as a shell command. Every recorded word is quoted, so pasting it runs nothing but curl."""

from shlex import quote
from typing import Literal
from urllib.parse import quote_plus

from proxy.analysis.call.report import leg_bytes
from proxy.errors import NotFound
from proxy.records import Call
from proxy.secrets import REMOVED
from proxy.store.archive import Archive
from proxy.terminal import printable

Leg = Literal["client", "upstream"]

_LEFT_TO_CURL = ("host", "connection", "content-length", "transfer-encoding", "content-encoding", "accept-encoding")
_KEY = '"$API_KEY"'


def curl_command(archive: Archive, call: Call, leg: Leg, proxy_url: str) -> str:
    detail = archive.detail(call)
    if leg == "client":
        url, headers = proxy_url.rstrip("/") + call.path, detail.request_headers
    elif detail.attempts:
        url, headers = detail.attempts[-1].url, detail.attempts[-1].request_headers
    else:
        raise NotFound(f"call {call.id} went to no upstream: its source is {call.source}")

    address = _KEY.join(map(_word, url.split(quote_plus(REMOVED))))
    lines = [f"curl --no-buffer --globoff -X {_word(call.method)} --url {address}"]
    for name, value in headers.items():
        if name not in _LEFT_TO_CURL and not name.startswith("@"):  # curl would read the file of that name
            scheme = "Bearer " if name == "authorization" else ""
            lines.append(
                f"-H {_word(f'{name}: {scheme}')}{_KEY}" if value == REMOVED else f"-H {_word(f'{name}: {value}')}"
            )
    body = leg_bytes(archive, call, f"{leg}-request").decode(errors="replace")
    if body:
        # A here-document, since one argument cannot hold a long conversation.
        end = "BODY"
        while end in body:
            end += "_"
        lines.append(f"--data-binary @- <<'{end}'\n{_pastable(body)}\n{end}")
    return " \\\n  ".join(lines) + "\n"


def _word(text: str) -> str:
    return quote(printable(text)) if text else ""


def _pastable(body: str) -> str:
    """A terminal would act on a control character. As a JSON escape it means the same to the server."""
    controls = {char for char in set(body) if printable(char) != char}
    return body.replace("\r", " ").translate({ord(char): f"\\u{ord(char):04x}" for char in controls})
