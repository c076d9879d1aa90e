import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.store.deltas import Packer, apply
from proxy.store.rope import Rope

pieces = st.binary(max_size=200) | st.builds(lambda unit, n: unit * n, st.binary(max_size=3), st.integers(0, 300))
edits = st.tuples(st.floats(0, 1), st.integers(0, 400), pieces, st.integers(0, 8))


class Shelf:
    """Packs bodies, and unpacks them from the deltas alone."""

    def __init__(self, memory=2**24):
        self.packer, self.deltas = Packer(memory), {}

    def put(self, body):
        key = (str(len(self.deltas)), "request")
        self.deltas[key], _ = self.packer.in_lane(("session", "request"), key, body, None)
        return key

    def chain(self, key):
        return [*self.chain(self.deltas[key].base), self.deltas[key]] if key else []

    def get(self, key):
        body = Rope()
        for delta in self.chain(key):
            body = apply(body, delta)
        return bytes(body)

    def cost(self, key):
        return len(self.deltas[key].data)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(pieces, st.lists(edits, max_size=15), st.sampled_from([1, 10_000, 2**24]))
def test_any_edit_of_any_earlier_body_comes_back(first, changes, memory):
    bodies = [first]
    for place, removed, added, back in changes:
        base = bodies[max(len(bodies) - 1 - back, 0)]
        at = int(place * len(base))
        bodies.append(base[:at] + added + base[at + removed :])
    shelf = Shelf(memory)
    keys = [shelf.put(body) for body in bodies]
    assert [shelf.get(key) for key in keys] == bodies


def test_changes_at_both_ends_of_a_large_body_cost_little():
    shelf, history = Shelf(), random.Random(0).randbytes(8 * 2**20)
    shelf.put(b"Monday" + history)
    key = shelf.put(body := b"Tuesday" + history + b"and more")
    assert shelf.get(key) == body
    assert shelf.cost(key) < len(body) / 100


def test_side_calls_do_not_displace_the_conversation():
    shelf, source = Shelf(), random.Random(0)
    shelf.put(conversation := source.randbytes(100_000))
    for _ in range(4):
        shelf.put(source.randbytes(5000))
    assert shelf.cost(shelf.put(conversation + b"next")) < 100


@pytest.mark.slow
def test_chains_are_capped():
    shelf, text = Shelf(), random.Random(0).randbytes(7000)
    keys = {shelf.put(text[:size]): size for size in range(1000, 7000, 10)}
    assert 200 < max(len(shelf.chain(key)) for key in keys) < 260
    assert all(shelf.get(key) == text[:size] for key, size in keys.items())
