import pytest

from tests.relay.lab import Lab


@pytest.fixture(scope="package")
def running_lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def lab(running_lab):
    for upstream in running_lab.upstreams.values():
        upstream.house_rules = ()
    return running_lab.afresh()
