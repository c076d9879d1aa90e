"""Answer an agent from a recording or a script.

Two runs of one task never send the same bytes, so a request is reduced to `MatchKeys`: its story (the kind of call,
what the user asked and the replies so far), which must be the same, and its context (system prompt, tools, tool
results), which may drift. `RecordedReplies` hands out each recorded reply once, to a request with its story. `Player`
decides what becomes of a miss or of drift, and keeps the `ReplayReport`.
"""
