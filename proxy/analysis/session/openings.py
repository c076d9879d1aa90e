"""What the user first asked in each session, which says more in a list than a generated name does."""

import threading

from cachetools import LRUCache

from proxy.analysis.timeline.contents import Turn
from proxy.records import Call, Session
from proxy.store.archive import Archive
from proxy.store.overview import first_main_calls
from proxy.terminal import one_line

_MAX_REQUEST_BYTES = 2**20  # a list must not wait for fifty huge requests
_WIDTH = 160

_known: LRUCache[str, str] = LRUCache(10_000)  # by call id
_known_lock = threading.Lock()


def openings(archive: Archive, sessions: list[Session]) -> dict[str, str]:
    """By session id."""
    calls = [call for call in first_main_calls(archive, sessions).values() if call.request_bytes <= _MAX_REQUEST_BYTES]
    with _known_lock:
        _known.update({call.id: _opening(archive, call) for call in calls if call.id not in _known})
        return {call.session_id: _known.get(call.id, "") for call in calls}


def _opening(archive: Archive, call: Call) -> str:
    request = archive.request(call)
    asked = (Turn(call.agent, m).split[0] for m in (request.messages if request else ()) if m.role == "user")
    return one_line(next(filter(None, asked), ""), _WIDTH)
