import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest


@pytest.fixture
def answer_server(tmp_path_factory):
    """The port of a server on loopback that stands for the network. Its /answer is 42."""
    folder = tmp_path_factory.mktemp("web")
    (folder / "answer").write_text("42")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
