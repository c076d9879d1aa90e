"""Records in, reports out, off the request's path. `rendering` and `proxy.web` put the reports before people.

`timeline/` reads a session's calls into conversations, and the rest build on it: `session/` and `call/` report on one
of each, `prompts/` on the system prompts in a store, and `compare` and `search` on several sessions.
"""
