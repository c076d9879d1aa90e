import pytest

from tests.analysis.toy_agent import laboratory


@pytest.fixture(scope="module")
def lab():
    with laboratory() as running:
        yield running


@pytest.fixture
def agent(lab, request):
    """In a session named after the test, with a task of its own."""
    return lab.agent(request.node.name).user(f"The task is {request.node.name}.")
