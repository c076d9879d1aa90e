"""How calls hang together: which earlier calls a request echoes or names, and which session it belongs to.

Recent calls are found in memory and the rest in the store, so all of it works across a restart and between instances.
"""
