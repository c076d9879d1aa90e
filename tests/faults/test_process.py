"""The proxy is killed, or asked to stop."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest

from tests.harness import Proxy, Say, Upstream
from tests.store.traffic import CHAT, chat, chat_body, eventually, http, noise, outcomes, stored


@pytest.mark.slow
def test_kill_under_load_loses_no_answered_call(location):
    answered = []

    def script(seen):
        return Say(seen.user_texts[0][:20], wait=math.inf if seen.user_texts == ["stall"] else 0)

    def converse(client):
        with suppress(httpx.TransportError):
            for turn in count():
                prompt = f"{client}/{turn} {noise(20_000, client)}"
                with http.stream("POST", proxy.url + CHAT, json=chat_body(prompt, stream=True)) as reply:
                    # A client may act on the stop reason without waiting for the end of the body.
                    if any('"finish_reason":"stop"' in line for line in reply.iter_lines()):
                        answered.append(reply.request.content)

    with Upstream("gemini", script, keep=False) as upstream, ThreadPoolExecutor(9) as pool:
        with Proxy("--upstream", upstream.url, "--upstream-dialect", "gemini", db=location) as proxy:
            pool.submit(chat, proxy, "stall")
            eventually(lambda: outcomes(location) == ["pending"])
            clients = [pool.submit(converse, client) for client in range(8)]
            eventually(lambda: len(answered) > 150)
            proxy.process.kill()
            for client in clients:
                client.result()
        records = stored(location)
        assert set(answered) <= {record.bodies["client_request"] for record in records if record.call.outcome == "ok"}
        assert records[0].call.outcome == "interrupted"
        assert {record.call.outcome for record in records} == {"ok", "interrupted"}
        with proxy:
            assert chat(proxy).status_code == 200
            assert len(stored(location)) == len(records) + 1


@pytest.mark.slow
def test_sigterm_lets_calls_in_flight_finish():
    slow = Upstream("chat", lambda seen: Say("worth the wait", wait=1, gap=0.1))
    with slow, Proxy("--upstream", slow.url, fresh=True) as proxy, ThreadPoolExecutor() as pool:
        replies = [pool.submit(chat, proxy, stream=stream) for stream in (True, False)]
        eventually(lambda: len(slow.requests) == 2)
        proxy.process.terminate()
        assert replies[0].result().text.endswith("data: [DONE]\n\n")
        assert "worth the wait" in replies[1].result().text
        assert proxy.process.wait(30) == 0
    assert outcomes(proxy.db) == ["ok", "ok"]


@pytest.mark.slow
@pytest.mark.parametrize("drain_timeout", ["0.2", "600"], ids=["time runs out", "asked twice"])
def test_a_drain_that_is_cut_short_records_what_it_interrupts(drain_timeout):
    stalled, env = Upstream("chat", [Say(wait=math.inf)]), {"SHIMTAP_DRAIN_TIMEOUT": drain_timeout}

    def is_deaf():
        with suppress(httpx.TransportError):
            return not http.get(f"{proxy.url}/healthz")
        return True

    with stalled, Proxy("--upstream", stalled.url, env=env, fresh=True) as proxy, ThreadPoolExecutor() as pool:
        reply = pool.submit(chat, proxy)
        eventually(lambda: stalled.requests)
        proxy.process.terminate()
        eventually(is_deaf)
        if drain_timeout == "600":
            proxy.process.terminate()
        assert proxy.process.wait(30) == 0
        assert reply.result().status_code == 503
    assert outcomes(proxy.db) == ["interrupted"]
    assert "Traceback" not in proxy.log
