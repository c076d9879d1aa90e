"""The trace store, on SQLite or PostgreSQL.

Three tables hold the traces. `sessions` groups calls. `calls` has one narrow row for each request, with all that
lists and totals need. `bodies` has the bytes: both legs of the wire, and the call's `Detail`. A request is stored as
its difference from an earlier one of the same session, so a conversation costs what is new in it, and a session can be
deleted without a look at any other. `figures` keeps what reports have worked out from those three.

`Recorder` writes, off the request's path and in batches. `Archive` reads. `deltas` packs a body, `bodies` unpacks it
as a `Rope`, and `audit` keeps new bodies from resting on damaged ones.
"""
