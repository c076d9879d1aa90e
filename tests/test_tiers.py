import sys

import pytest

from tests.harness import clean_env, run_command
from tests.harness.environment import ROOT

TESTS = """
import pytest
from tests.harness import need

def test_plain():
    pass

@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("case", range(5))
def test_long(case):
    pass

@pytest.mark.parametrize("case", range(4))
def test_table(case):
    pass

@pytest.mark.parametrize("case", range(4))
def test_with_a_fixture(case, tmp_path):
    pass

def test_with_what_is_installed():
    need(True, "a program")

def test_with_what_is_missing():
    need(False, "a program")
"""


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize(
    ("arguments", "env", "summary"),
    [
        ([], {}, "8 passed, 6 deselected, 2 left for --all"),
        (["--quick", "test_it.py"], {}, "8 passed, 6 deselected, 2 left for --all"),
        (["-p", "xdist", "-n", "2"], {}, "8 passed, 2 left for --all"),
        (["--all"], {}, "15 passed, 1 skipped"),
        (["--all"], {"SHIMTAP_TEST_REQUIRE_ALL": "1"}, "1 failed, 15 passed"),
        (["test_it.py"], {}, "15 passed, 1 skipped"),
        (["-p", "xdist", "-n", "2", "-k", "long"], {}, "5 passed"),
    ],
    ids=["bare", "quick", "workers", "all", "in CI", "a path", "a word"],
)
def test_what_a_command_runs(arguments, env, summary, tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    env = clean_env(tmp_path / "home") | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | env
    done = run_command([sys.executable, "-m", "pytest", "-q", "-p", "tests.tiers", *arguments], tmp_path, env)
    assert done.stdout.splitlines()[-1].partition(" in ")[0] == summary, done.stdout + done.stderr
