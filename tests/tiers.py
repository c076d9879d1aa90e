"""The quick tier, and the rest.

With no tests named, pytest runs the quick tier. It leaves out:

- a test that asks the harness's `need` for more than Python. It stops there, whether or not that is installed.
- a test that is marked `slow`, as one should be that takes more than a second or so. `slow(keep=2)` keeps two cases.
- all but the first case of a test that takes a fixture, since each case then starts or calls a proxy, as a rule.

The cases that are kept are the first, and a seeded choice of the others. Whoever names tests, by path, -k, -m or --lf,
gets all that they named, unless they add --quick.
"""

import random
from collections import defaultdict
from pathlib import Path

import pytest

from tests.harness import environment

LEFT_OUT = "left for --all"
CASES_WITH_FIXTURES = 1


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too, and those that need more than Python")
    parser.addoption("--quick", action="store_true", help="of the tests that are named, run only the quick tier")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow(keep=0): not in the quick tier, but for so many of its cases")
    option = config.option
    if option.all and option.quick:
        raise pytest.UsageError("give --all or --quick, not both")
    are_named = option.file_or_dir or option.keyword or option.markexpr or config.getoption("lf", False)
    environment.quick_tier = option.quick or not (option.all or are_named)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """One file gains little from workers, and they would hide what -s prints."""
    paths = {Path(name.partition("::")[0]) for name in config.option.file_or_dir}
    is_one_file = len(paths) == 1 and paths.pop().is_file()
    return 0 if is_one_file or config.option.capture == "no" else None


def pytest_collection_modifyitems(config, items):
    if environment.quick_tier:
        slow = slow_among(items)
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


def slow_among(items):
    cases_by_test = defaultdict(list)
    for item in items:
        if (keep := cases_to_keep(item)) is not None:
            cases_by_test[item.nodeid.partition("[")[0], keep].append(item)
    slow = set()
    for (test, keep), (first, *others) in cases_by_test.items():
        random.Random(test).shuffle(others)  # the same in every run and worker
        slow.update([first, *others][keep:])
    return slow


def cases_to_keep(item):
    """None for all of them."""
    if marker := item.get_closest_marker("slow"):
        return marker.kwargs.get("keep", 0)
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    has_fixtures = bool(set(item.fixturenames) - set(parameters))
    return CASES_WITH_FIXTURES if has_fixtures else None


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report):
    if report.skipped and environment.NOT_QUICK in str(report.longrepr):
        return LEFT_OUT, "", LEFT_OUT.upper()
    return None


def pytest_terminal_summary(terminalreporter):
    if environment.quick_tier:
        terminalreporter.write_line("This was the quick tier. `scripts/test --all` runs every test.")
