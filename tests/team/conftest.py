from tests.store.fixtures import archive, location, postgres  # noqa: F401
