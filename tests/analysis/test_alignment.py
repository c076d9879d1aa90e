import random

import pytest

from proxy.base.diff import changes_between
from proxy.reports.analysis.text_diff import Row, diff_rows


@pytest.mark.parametrize("seed", range(40))
def test_the_changes_turn_the_old_into_the_new(seed):
    rng = random.Random(seed)
    kinds = rng.choice([2, 20, 2000])
    old = [rng.randrange(kinds) for _ in range(rng.randrange(400))]
    new = list(old)
    for _ in range(rng.randrange(12)):
        at = rng.randrange(len(new) + 1)
        new[at : at + rng.randrange(30)] = [rng.randrange(kinds) for _ in range(rng.randrange(30))]
    patched = list(old)
    for change in reversed(list(changes_between(old, new))):
        patched[change.old.start : change.old.stop] = new[change.new.start : change.new.stop]
    assert patched == new
    assert list(changes_between(old, old)) == []


def test_a_long_insertion_among_blank_lines_is_one_change():
    old = [line for number in range(200) for line in (f"rule {number}", "")]
    section = [line for number in range(300) for line in (f"new {number}", "")]
    [change] = changes_between(old, old[:50] + section + old[50:])
    assert (len(change.old), len(change.new)) == (0, 600)


def test_rows_have_context_and_gaps():
    rows = diff_rows("\n".join("abcdefghijkl"), "\n".join("abcDefghijKl"))
    assert "".join(row.new or "." for row in rows) == "bcDef.ijKl"
    assert Row("changed", "be brief now", "be long now").marked()[1] == [
        ("be ", False),
        ("long", True),
        (" now", False),
    ]
