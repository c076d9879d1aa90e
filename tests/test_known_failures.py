import re

from tests.harness.environment import ROOT


def test_each_known_failure_has_a_test():
    listed = re.findall(r"^(\d+)\. ", (ROOT / "tests/known_failures.md").read_text(encoding="utf-8"), re.MULTILINE)
    sources = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/*/test_*.py"))
    marked = {number for mark in re.findall(r"mark\.kind\((.+)\)", sources) for number in mark.split(", ")}
    assert listed and marked == set(listed)
