"""TCP connections carried over one pair of pipes.

Pipes are all that reaches into every kind of sandbox, even a container in the virtual machine of a Mac. Both ends run
this file. The inner one gets its text as `python -c`, so it may use only the standard library.

The inner end prints its port, and from then on both send frames: a connection's number, a length, and that many bytes.
A frame with a new number opens a connection, and an empty one closes it.
"""

import os
import socket
import struct
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

_HEADER = struct.Struct("!II")
_LARGEST_FRAME = 1 << 16


class Tunnel:
    """One end of the tunnel. The outer end has a `target`, the only port that connections lead to."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self.target = 0  # a port on loopback
        self._incoming = incoming
        self._outgoing = outgoing
        self._sending = threading.Lock()
        self._queues: dict[int, SimpleQueue[bytes]] = {}  # so that a slow reader holds up no other connection
        self._latest = 0

    def receive(self) -> None:
        """Serve the other end's frames until it is gone."""
        while len(header := self._incoming.read(_HEADER.size)) == _HEADER.size:
            number, size = _HEADER.unpack(header)
            data = self._incoming.read(min(size, _LARGEST_FRAME))
            if number > self._latest:
                self._latest = number
                self._connect(number)
            elif queue := self._queues.get(number):
                queue.put(data)
        for queue in list(self._queues.values()):
            queue.put(b"")

    def accept(self, listener: socket.socket) -> None:
        while True:
            connection, _ = listener.accept()
            self._latest += 1
            self._queues[self._latest] = SimpleQueue()
            self._send(self._latest, b"")
            self._carry(self._latest, connection)

    def _connect(self, number: int) -> None:
        try:
            connection = socket.create_connection(("127.0.0.1", self.target))
        except OSError:
            self._send(number, b"")
        else:
            self._queues[number] = SimpleQueue()
            self._carry(number, connection)

    def _carry(self, number: int, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for direction in (self._from_socket, self._to_socket):
            threading.Thread(target=direction, args=(number, connection), daemon=True).start()

    def _from_socket(self, number: int, connection: socket.socket) -> None:
        with suppress(OSError):
            while data := connection.recv(_LARGEST_FRAME):
                self._send(number, data)
        self._send(number, b"")

    def _to_socket(self, number: int, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            while data := self._queues[number].get():
                connection.sendall(data)
            connection.shutdown(socket.SHUT_RDWR)
        del self._queues[number]

    def _send(self, number: int, data: bytes) -> None:
        with self._sending, suppress(OSError, ValueError):  # the other end is gone, which `receive` sees
            self._outgoing.write(_HEADER.pack(number, len(data)) + data)
            self._outgoing.flush()


def _serve_inside() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    tunnel = Tunnel(sys.stdin.buffer, sys.stdout.buffer)
    threading.Thread(target=tunnel.accept, args=(listener,), daemon=True).start()
    tunnel.receive()
    os._exit(0)


if __name__ == "__main__":
    _serve_inside()
