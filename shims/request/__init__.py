"""A request on its way upstream. Start at `outgoing.py`."""
