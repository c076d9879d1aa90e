"""Each test here runs on the real server and on its stand-in. `only` narrows a test to some kinds of server."""

from contextlib import ExitStack

import pytest

from tests.harness import real_servers, scripted_servers
from tests.servers.asking import WINDOW

KINDS = ("Ollama", "LlamaCpp", "LlamaCppRouter")
MAKERS = ("real", "scripted")


def pytest_configure(config):
    config.addinivalue_line("markers", "only(*kinds): the kinds of model server that a test is about")


def pytest_generate_tests(metafunc):
    if "server" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        names = [f"{maker} {kind}" for kind in (only.args if only else KINDS) for maker in MAKERS]
        metafunc.parametrize("server", names, indirect=True)


@pytest.fixture(scope="package")
def real_server():
    """Each is started once, when a test first needs it."""
    started = {}

    def of_kind(kind):
        if kind not in started:
            started[kind] = stack.enter_context(getattr(real_servers, kind)(WINDOW))
        return started[kind]

    with ExitStack() as stack:
        yield of_kind


@pytest.fixture
def server(request, real_server):
    maker, kind = request.param.split()
    if maker == "real":
        yield real_server(kind)
    else:
        with getattr(scripted_servers, kind)(WINDOW) as stand_in:
            yield stand_in
