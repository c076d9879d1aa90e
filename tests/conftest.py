import gc
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.harness")
pytest_plugins = ["tests.tiers"]

# httpx loads every certificate authority for each new client, which takes far longer than a call. No test needs one,
# so it is given a folder that has none.
os.environ.pop("SSL_CERT_FILE", None)
os.environ["SSL_CERT_DIR"] = str(Path(__file__).parent)


def pytest_configure(config):
    config.addinivalue_line("markers", "kind(*numbers): guards against these entries of tests/known_failures.md")
    gc.disable()  # the SDKs' imports make millions of objects that are never garbage


def pytest_collection_finish():
    gc.freeze()
    gc.enable()
