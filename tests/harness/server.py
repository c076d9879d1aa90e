"""A loopback HTTP/1.1 server that turns each request into a `Seen` and plays back a `Raw`."""

import contextlib
import itertools
import select
import socket
import socketserver
import struct
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler

from .seen import Seen


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, answer, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.answer = answer
        self.open = set()
        self.connections = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def process_request(self, request, address):
        self.connections += 1
        self.open.add(request)
        super().process_request(request, address)

    def shutdown_request(self, request):
        self.open.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in self.open.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, self.read_body())
        reply = self.server.answer(seen)
        try:
            self.play(reply)
        except OSError:
            self.close_connection = True
            seen.hung_up.set()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = serve

    def read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def play(self, raw):
        self.pause(raw.wait)
        self.send_response(raw.status)
        for name, value in {"content-type": raw.content_type, "transfer-encoding": "chunked", **raw.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        chunks = [raw.chunks] if isinstance(raw.chunks, bytes | str) else raw.chunks
        listed = isinstance(raw.delays, list | tuple)
        delays = itertools.chain(raw.delays, itertools.repeat(0)) if listed else itertools.repeat(raw.delays)
        for chunk, delay in zip(chunks, delays, strict=False):
            self.pause(delay)
            if data := chunk.encode() if isinstance(chunk, str) else chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if raw.reset:
            self.reset()
        else:
            self.wfile.write(b"0\r\n\r\n")

    def pause(self, seconds):
        # A client that awaits a reply sends nothing, so a readable socket is a closed one.
        if seconds:
            poll = select.poll()
            poll.register(self.connection, select.POLLIN)
            if poll.poll(min(seconds, 3600) * 1000):
                raise ConnectionResetError

    def reset(self):
        time.sleep(0.1)  # a reset can discard what the client has not read yet
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
        self.close_connection = True

    def log_message(self, *args):
        pass
