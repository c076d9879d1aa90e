import os
import random
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.runner.sandbox.tunnel import Tunnel


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)


def in_thread(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


@pytest.fixture
def ends():
    """The outer end, and the address inside that leads to it."""
    (up_in, up_out), (down_in, down_out) = os.pipe(), os.pipe()
    with (
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server,
        open(up_out, "wb") as up,
        open(down_out, "wb") as down,
    ):
        inner, outer = Tunnel(os.fdopen(down_in, "rb"), up), Tunnel(os.fdopen(up_in, "rb"), down)
        outer.target = server.server_address[1]
        listener = socket.create_server(("127.0.0.1", 0))
        for work in ([server.serve_forever], [inner.receive], [outer.receive], [inner.accept, listener]):
            in_thread(*work)
        yield outer, listener.getsockname()
        server.shutdown()


def test_many_connections_each_get_their_own_bytes(ends):
    def echoed(seed):
        generator = random.Random(seed)
        sent = generator.randbytes(generator.choice([1, 100, 65_536, 65_537, 1_000_000]))
        with socket.create_connection(ends[1]) as connection, connection.makefile("rb") as incoming:
            in_thread(connection.sendall, sent)
            return incoming.read(len(sent)) == sent

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(echoed, range(40)))


def test_with_no_target_a_connection_is_closed(ends):
    outer, address = ends
    outer.target = 0
    with socket.create_connection(address, timeout=30) as connection:
        assert connection.recv(1) == b""
