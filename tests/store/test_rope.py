import random

import pytest
from xxhash import xxh3_64_hexdigest

from proxy.store.rope import Rope, Span


def common(a, b):
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


@pytest.mark.slow
def test_a_rope_behaves_as_its_bytes_do_after_any_edits():
    noise, pairs = random.Random(0), [(Rope(), b"")]

    def text():
        return bytes(noise.choices(b"ab", k=40)) * noise.choice([0, 1, 50, 3000]) + noise.choice([b"", b"}"])

    for _ in range(400):
        rope, plain = noise.choice(pairs[-6:])
        head = noise.choice([len(plain), noise.randint(0, len(plain))])
        tail, middle = noise.randint(0, min(len(plain) - head, 100_000)), text()
        edited, expected = rope.with_middle(head, middle, tail), plain[:head] + middle + plain[len(plain) - tail :]
        if noise.random() < 0.2:
            edited, expected = Rope(Span(rope, tail, len(plain)), middle), plain[tail:] + middle
        assert (bytes(edited), len(edited)) == (expected, len(expected))
        if noise.random() < 0.5:
            assert edited.checksum == xxh3_64_hexdigest(expected)

        other, other_plain = noise.choice(pairs[-6:])
        limit, place = min(len(edited), len(other)), noise.randint(0, len(edited))
        assert edited.shared_start(other) == common(expected, other_plain)
        assert edited.shared_end(other, limit) == common(expected[::-1], other_plain[::-1])
        assert edited.find(b"}", place) == expected.find(b"}", place)
        assert edited.rfind(b"}", place) == expected.rfind(b"}", 0, place)
        pairs.append((edited, expected))
