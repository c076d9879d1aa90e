from contextlib import closing

import pytest

from proxy.store.archive import Archive
from proxy.store.database import Database
from tests.store.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """A place for a new store, of each kind in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "traces.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def archive(location):
    with closing(Database(location, create=True)) as database:
        yield Archive(database)
