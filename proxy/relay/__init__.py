"""The way of one call.

    Inbound -> decode -> lineage and session -> Outbound -> source -> Passage -> Outlet -> client
                                                    \\__________ Trace __________/ -> Recorder

`Relay` holds what lasts between calls and `Exchange` runs one. The request is decoded once. `Lineage` finds the
earlier calls that its history echoes, which gives it a session and its reasoning state back. `outbound` then patches
the client's own JSON (same dialect: a tap) or writes a new one. A source answers with bytes: the upstream, a
recording or the offline stand-in, all alike. `Passage` turns those into the client's bytes, and `Outlet` decides when
headers and keep-alives go out. The reply's last bytes are held until the `Trace` is committed.
"""
