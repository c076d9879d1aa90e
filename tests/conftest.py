import pytest

pytest.register_assert_rewrite("tests.harness")
pytest_plugins = ["tests.tiers"]


def pytest_configure(config):
    config.addinivalue_line("markers", "kind(*numbers): guards against these entries of tests/known_failures.md")
