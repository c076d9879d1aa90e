"""TCP keep-alive, which tells a model that is thinking from a connection that has died."""

import socket
from contextlib import suppress

# A dead connection is given up after two minutes. macOS calls the first of these TCP_KEEPALIVE.
_TIMING = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 6}


def keep_alive(connection: socket.socket) -> None:
    with suppress(OSError):  # some sandboxes lack these options, and a call works without them
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TIMING.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
