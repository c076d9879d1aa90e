"""History is stored once."""

import json

import pytest

from tests.harness import Proxy, Upstream
from tests.store.traffic import CHAT, GEMINI, bytes_on_disk, http, noise, stored


def request(path, texts):
    if path == CHAT:
        turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
        return {"model": "m", "messages": turns, "stream": True}
    return {"contents": [{"role": ("user", "model")[n % 2], "parts": [{"text": text}]} for n, text in enumerate(texts)]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prefix", "path", "asked"),
    [("/s/named", GEMINI, 3900), ("", GEMINI, 100), ("", CHAT, 3900), ("/s/named", CHAT, 100)],
    ids=["named, translated", "inferred, translated, long replies", "inferred, tap", "named, tap, long replies"],
)
def test_200_turns_take_at_most_a_twentieth_of_what_was_sent(prefix, path, asked):
    texts, sent, largest = [], [], 0
    replies = [noise(4000 - asked, f"reply {turn}") for turn in range(200)]
    with Upstream("chat", replies, keep=False) as upstream, Proxy("--upstream", upstream.url) as proxy:
        for turn, reply in enumerate(replies):
            texts.append(noise(asked, turn))
            sent.append(json.dumps(request(path, texts)).encode())
            http.post(proxy.url + prefix + path, content=sent[-1]).raise_for_status()
            texts.append(reply)
            largest = max(largest, bytes_on_disk(proxy.db))
    records, total = stored(proxy.db), sum(map(len, sent))
    print(f"{largest / total:.2%} while serving, {bytes_on_disk(proxy.db) / total:.2%} at rest")
    assert max(largest, bytes_on_disk(proxy.db)) <= 0.05 * total
    assert len({record.call.session_id for record in records}) == 1
    assert [record.bodies["client_request"] for record in records] == sent
