"""A recorded request's tools and settings, in the client's own words."""

from contextlib import suppress

from proxy.base.records import Call
from proxy.store.archive import Archive
from shims.jsonio import Malformed, loads_bounded
from shims.registry import DIALECTS
from shims.wire.declared import Declared


def read_declared(archive: Archive, call: Call) -> Declared:
    """Empty for a request that is no conversation, or is not understood."""
    dialect = DIALECTS.get(call.client_dialect)
    if dialect and call.kind in ("generate", "count"):
        with suppress(Malformed):
            doc = loads_bounded(archive.request_body(call) or b"")
            if isinstance(doc, dict):
                return dialect.declared(doc)
    return Declared([], {})
