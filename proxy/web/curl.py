"""A recorded request as a shell command. Every recorded word is quoted, so pasting it runs nothing but curl.

The record holds no credential. The API key comes from $API_KEY, and any other secret from a variable of its own.
"""

import re
from collections.abc import Iterator
from shlex import quote
from typing import Literal
from urllib.parse import quote_plus

from proxy.base.errors import NotFound
from proxy.base.inbound import KEY_HEADERS, KEY_PARAMETERS, SESSION_HEADER, TOKEN_HEADER
from proxy.base.records import Call, Headers
from proxy.base.secrets import REMOVED
from proxy.base.terminal import printable
from proxy.reports.analysis.call.report import leg_bytes
from proxy.store.archive import Archive
from shims.registry import DIALECTS

Side = Literal["client", "upstream"]

_LEFT_TO_CURL = ("host", "connection", "content-length", "transfer-encoding", "content-encoding", "accept-encoding")
_KEY = '"$API_KEY"'
_TOKEN = '"${SHIMTAP_ACCESS_TOKEN:-$API_KEY}"'
_REMOVED_PARAMETER = re.compile(rf"(?<=[?&])([^?&=]*)={re.escape(quote_plus(REMOVED))}")


def curl_command(archive: Archive, call: Call, side: Side, proxy_url: str, *, needs_token: bool) -> str:
    detail = archive.detail(call)
    if side == "client":
        url = proxy_url.rstrip("/") + call.path
        headers = list(_client_headers(call, detail.request_headers, needs_token))
    elif detail.attempts:
        url = detail.attempts[-1].url
        headers = list(_headers(detail.attempts[-1].request_headers, call.upstream_dialect))
    else:
        raise NotFound(f"call {call.id} went to no upstream: its source is {call.source}")

    lines = [f"curl --no-buffer --globoff -X {_word(call.method)} --url {_address(url)}"]
    lines += [f"-H {header}" for header in headers]
    if body := leg_bytes(archive, call, f"{side}-request").decode(errors="replace"):
        lines.append(f"--data-binary @- {_here_document(body)}")
    return " \\\n  ".join(lines) + "\n"


def _client_headers(call: Call, recorded: Headers, needs_token: bool) -> Iterator[str]:
    # A session of its own, whatever the agent's headers say, so that trying a call does not change its record.
    headers = recorded | {SESSION_HEADER: f"curl-{call.id[-6:]}"}
    # A key in the query leaves no trace in the record, and nor does the access token.
    if not recorded.keys() & KEY_HEADERS and call.client_dialect in DIALECTS:
        headers[DIALECTS[call.client_dialect].key_header] = REMOVED
    yield from _headers(headers, call.client_dialect)
    if needs_token:
        yield _word(f"{TOKEN_HEADER}: ") + _TOKEN


def _headers(headers: Headers, dialect: str | None) -> Iterator[str]:
    usual = [DIALECTS[dialect].key_header] if dialect in DIALECTS else []
    key_header = next((name for name in (*usual, *KEY_HEADERS) if name in headers), None)
    for name, value in headers.items():
        if name in _LEFT_TO_CURL or name.startswith("@"):  # curl would read the file of that name
            continue
        if name == key_header:
            yield _word("authorization: Bearer " if name == "authorization" else f"{name}: ") + _KEY
        elif value == REMOVED:
            yield _word(f"{name}: ") + _variable("HEADER", name)  # curl leaves out a header with no value
        else:
            yield _word(f"{name}: {value}")


def _address(url: str) -> str:
    words, done = [], 0
    for removed in _REMOVED_PARAMETER.finditer(url):
        words.append(_word(url[done : removed.end(1) + 1]))
        words.append(_KEY if removed[1] in KEY_PARAMETERS else _variable("QUERY", removed[1]))
        done = removed.end()
    return "".join(words) + _word(url[done:])


def _variable(prefix: str, name: str) -> str:
    """The prefix keeps a recorded name from reaching the user's other variables."""
    return f'"${prefix}_{re.sub("[^A-Z0-9]", "_", name.upper())}"'


def _word(text: str) -> str:
    return quote(printable(text)) if text else ""


def _here_document(body: str) -> str:
    """The body goes to standard input, since one argument cannot hold a long conversation."""
    longest = max(map(len, re.findall("BODY_*", body)), default=0)
    end = "BODY".ljust(longest + 1, "_")
    return f"<<'{end}'\n{_pastable(body)}\n{end}"


def _pastable(body: str) -> str:
    """A terminal would act on a control character. As a JSON escape it means the same to the server."""
    controls = {char for char in set(body) if printable(char) != char}
    return body.replace("\r", " ").translate({ord(char): f"\\u{ord(char):04x}" for char in controls})
