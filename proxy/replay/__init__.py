"""Answer an agent from a recording.

Two runs of one task never send the same bytes, so a request is reduced to a `View`: its story (the kind of call, what
the user asked and the replies so far), which must be the same, and its context (system prompt, tools, tool results),
which may drift. `Player` hands out each recorded reply once, to a request with its story, and keeps the account.
"""
