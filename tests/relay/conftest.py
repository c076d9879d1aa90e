import pytest

from tests.harness.sdks import SDKS
from tests.relay.lab import Lab


@pytest.fixture(scope="package")
def running_lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def lab(running_lab):
    return running_lab.afresh()


@pytest.fixture(scope="package")
def sdks(running_lab):
    return {dialect: sdk(f"{running_lab.proxy.url}/s/sdk") for dialect, sdk in SDKS.items()}
