"""The calls of providers' built-in tools in one session. They are in the raw bytes only, which few reports need."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from proxy.base.errors import DamagedBody
from proxy.base.records import CLIENT_REQUEST, CLIENT_RESPONSE, Call, Detail, upstream_response
from proxy.store.archive import Archive
from shims.jsonio import Malformed, parse_object
from shims.registry import DIALECTS
from shims.wire.built_in import BuiltInCall

ByCall = Mapping[str, list[BuiltInCall]]  # by the id of the call whose reply made them


def read_built_in(archive: Archive, calls: list[Call], details: dict[str, Detail]) -> ByCall:
    calls = [call for call in calls if call.kind == "generate"]
    slots = {call.id: reply_slot(details[call.id]) for call in calls}
    found = {call.id: calls_in(call, slots[call.id], reply) for call, reply in archive.bodies(calls, slots)}
    add_results(found, calls, lambda call: archive.body(call, CLIENT_REQUEST))
    return found


def reply_slot(detail: Detail) -> str:
    """A translation leaves these calls out, so the upstream's own bytes are read, if there was an upstream."""
    return upstream_response(len(detail.attempts) - 1) if detail.attempts else CLIENT_RESPONSE


def calls_in(call: Call, slot: str, reply: bytes) -> list[BuiltInCall]:
    name = call.client_dialect if slot == CLIENT_RESPONSE else call.upstream_dialect
    dialect = DIALECTS.get(name or "")
    return dialect.built_in.calls_in(reply) if dialect else []


def add_results(found: ByCall, calls: Iterable[Call], request_of: Callable[[Call], bytes | None]) -> None:
    """Add the results of built-in calls that the client ran. A late request holds them all, so it is read first."""
    results: dict[str, str] = {}
    unread: list[Call] = []  # the later calls, the nearest last
    for call in reversed(list(calls)):
        for use in found.get(call.id, ()):
            if use.run_by_client and use.result is None:
                while unread and use.id not in results:
                    results |= _results_in(unread.pop(), request_of)
                use.result = results.get(use.id)
        unread.append(call)


def _results_in(call: Call, request_of: Callable[[Call], bytes | None]) -> dict[str, str]:
    with suppress(DamagedBody, Malformed):  # a finding names the damage
        doc = parse_object((request_of(call) or b"").decode(errors="replace"))
        if doc and call.client_dialect in DIALECTS:
            return DIALECTS[call.client_dialect].built_in.results(doc)
    return {}
