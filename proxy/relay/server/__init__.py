"""All that listens: the ASGI app, who may use it, and the limits on what they may send."""
