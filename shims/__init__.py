"""Translation between wire dialects, as pure functions and small state machines.

Each dialect is written once, to and from the normalized model, so no code knows a pair of dialects:

    client JSON -> decode -> Request -> fit -> encode -> upstream JSON
    client bytes <- Writer <- events <- Reader <- Framer <- upstream bytes

There is no I/O, clock or randomness here. The same history always gives the same bytes, and a longer history only
appends to them; provider caches, reasoning signatures and replay all rest on that. Whatever cannot be carried over
as it is leaves a `Note`.
"""
