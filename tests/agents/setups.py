"""A user's own setup of an agent, and a listener that stands for every host that it should not reach."""

import json
import socketserver
import threading
from contextlib import contextmanager


def save(base, files):
    """`files` are texts or JSON, by their paths under `base`."""
    for name, content in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(content if isinstance(content, str) else json.dumps(content))


def filled(value, **urls):
    """With each URL in the place of its name in capitals, at any depth."""
    text = json.dumps(value)
    for name, url in urls.items():
        text = text.replace(f"<{name.upper()}>", url)
    return json.loads(text)


class _Refusing(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.asked.append(self.rfile.readline().decode(errors="replace").strip())
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")


@contextmanager
def other_hosts():
    """With its `variables` it is the HTTP proxy for all but loopback. `asked` has the first line of each request."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Refusing) as server:
        server.daemon_threads = True
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_address[1]}"
        server.variables = {"HTTPS_PROXY": server.url, "HTTP_PROXY": server.url, "NO_PROXY": "127.0.0.1,localhost"}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
