"""What an upstream's response headers mean to us, and which of them go on to the client."""

import re
import time
from email.utils import parsedate_to_datetime

from proxy.base.records import Headers
from proxy.relay.upstreams.upstream import HOP_HEADERS

RETRY_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")

_NOT_FOR_CLIENTS = HOP_HEADERS | {"date", "server", "alt-svc", "set-cookie", "location"}


def for_client(headers: Headers, *, verbatim: bool) -> Headers:
    """A client of another dialect would understand only those about retrying."""
    if not verbatim:
        return {name: headers[name] for name in RETRY_HEADERS if name in headers}
    return {
        name: value
        for name, value in headers.items()
        if name not in _NOT_FOR_CLIENTS and not name.startswith("access-control-")
    }


def retry_delay(headers: Headers) -> float | None:
    """The wait that the headers ask for, in seconds."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) / per_second
    try:
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None
