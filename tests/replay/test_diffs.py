"""What is drift, and its diffs."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.agents.volatile import Masker
from proxy.base.diff import unified
from proxy.replay.drift import DriftFinder, TextPair
from proxy.replay.keys import TextLocation

LINES = st.lists(st.sampled_from(["a", "b", "c", "", "-d"]) | st.integers(0, 200).map(str), max_size=200)


def patched(old, diff):
    new, position = [], 0
    for line in diff:
        if header := re.fullmatch(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", line):
            old_start, old_size, new_start, new_size = map(int, header.groups(default="1"))
            new += old[position : old_start - bool(old_size)]
            position = old_start - bool(old_size)
            assert len(new) == new_start - bool(new_size)
            continue
        if line[0] in " -":
            assert old[position] == line[1:]
            position += 1
        if line[0] in " +":
            new.append(line[1:])
    return new + old[position:]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=200)
@given(LINES, LINES, LINES, LINES, st.integers(0, 3))
def test_a_diff_turns_the_old_lines_into_the_new(start, old, new, end, context):
    old, new = start + old + end, start + new + end
    assert patched(old, unified(old, new, context)) == new


def test_a_long_insertion_and_a_far_change_are_all_that_a_diff_holds():
    old = [f"line {n}" for n in range(5000)]
    new = [*old[:10], *["inserted"] * 500, *old[10:4000], "changed", *old[4001:]]
    changes = [line for line in unified(old, new, context=1) if line[0] in "+-"]
    assert changes == [*["+inserted"] * 500, "-line 4000", "+changed"]


def test_the_order_of_skills_in_a_tool_is_no_drift_but_another_skill_is():
    def tool(*skills):
        return f"Activates a skill (Available: {', '.join(map(repr, skills))}).\n{json.dumps(skills, indent=1)}"

    finder, place = DriftFinder("gemini", Masker("gemini"), frozenset()), TextLocation("tools", "tool activate_skill")
    assert not finder.drift_in(TextPair(place, tool("a", "b"), tool("b", "a")))
    assert finder.drift_in(TextPair(place, tool("a", "b"), tool("c", "a")))
