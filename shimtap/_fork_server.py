"""The near end of `proxy.runner.study.workers.server`, which forks a process for each order of a study.

It is in this package because a Dask worker uses it too, and `proxy` must not be imported in a process of the user's.
"""

import socket
import subprocess
import threading
from contextlib import suppress
from weakref import WeakSet

from shimtap._location import command_for


class Forked:
    """One order that is under way. Our death stops it, since that closes the channel."""

    def __init__(self, channel: socket.socket, order: bytes) -> None:
        self.ended = threading.Event()
        self.answer = b""  # stays empty if its processes are killed
        self._channel = channel
        with suppress(OSError):
            channel.sendall(order)
        threading.Thread(target=self._receive, daemon=True).start()

    def stop(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def _receive(self) -> None:
        with suppress(OSError), self._channel, self._channel.makefile("rb") as incoming:
            self.answer = incoming.read()
        self.ended.set()


class ForkServer:
    """A thread-safe handle on a fork server, which is started when it is first needed, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: socket.socket | None = None
        self._started: WeakSet[Forked] = WeakSet()

    def start(self, order: bytes) -> Forked:
        ours, theirs = socket.socketpair()
        with self._lock, theirs, suppress(OSError):  # it has just died, which shows as an order with no answer
            socket.send_fds(self._running(), [b"."], [theirs.fileno()])
        forked = Forked(ours, order)
        self._started.add(forked)
        return forked

    def close(self) -> None:
        """Stops what is under way, and waits for it."""
        for forked in list(self._started):
            forked.stop()
        if self._requests and self._process:
            self._requests.close()
            self._process.wait()

    def _running(self) -> socket.socket:
        if not (self._requests and self._process and self._process.poll() is None):
            self._requests, theirs = socket.socketpair()
            command = command_for("proxy.runner.study.workers.server")
            with theirs:  # in a session of its own, since Ctrl-C is for us
                self._process = subprocess.Popen(
                    command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
                )
        return self._requests
