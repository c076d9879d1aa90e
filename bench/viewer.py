"""How fast the viewer's heaviest pages open in Chromium, and what drawing them does to calls in flight.

Usage: scripts/isolated .venv-dev/bin/python -m bench.viewer   (needs chromium on PATH)
"""

import statistics
import threading
import time
from itertools import islice

import httpx
from msgspec.structs import replace

from bench.targets import running
from bench.workload import PATHS, Workload
from proxy.base.records import CLIENT_REQUEST, first_id_at
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.rows import call_row, session_row
from tests.web.browser import chromium

TURNS = 500
SESSIONS, CALLS_EACH = 995, 100
REPEATS = 7

# From the start of navigation until the loaded page has been drawn, and until the server's first byte.
_TIMING = """window.timing = new Promise((done) => addEventListener("load", () => requestAnimationFrame(() =>
    setTimeout(() => done([performance.now(), performance.getEntriesByType("navigation")[0].responseStart])))))"""


def fill(location: str) -> None:
    """Copy the start of the long session until 100,000 calls are stored. A list reads only each one's first body."""
    database = Database(location)
    archive = Archive(database)
    original = archive.session("long")
    calls, bodies = archive.calls(original)[:CALLS_EACH], tables.bodies
    [body] = archive.rows(bodies.select().where(bodies.c.call_id == calls[0].id, bodies.c.slot == CLIENT_REQUEST))
    with database.writing() as connection:
        for number in range(1, SESSIONS + 1):
            at = original.started_at - number * 60_000
            session = replace(original, id=first_id_at(at), name=f"copy-{number}", started_at=at, last_at=at)
            copies = [replace(call, id=first_id_at(at + n), session_id=session.id) for n, call in enumerate(calls)]
            connection.execute(tables.sessions.insert(), session_row(session))
            connection.execute(tables.calls.insert(), [call_row(call) for call in copies])
            connection.execute(bodies.insert(), {**body._mapping, "call_id": copies[0].id})
    database.close()


def call_times_ms(http: httpx.Client, bodies: list[bytes]) -> str:
    times = [http.post(f"/s/probe{PATHS['gemini']}", content=body).elapsed.total_seconds() * 1000 for body in bodies]
    return f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"


def main() -> None:
    workload = Workload(1)
    with (
        running("upstream") as upstream,
        running("shimtap", upstream.url) as proxy,
        httpx.Client(base_url=proxy.url, timeout=120, trust_env=False) as http,
    ):
        for body in islice(workload.conversation("gemini", 46, 10_000), TURNS):
            http.post(f"/s/long{PATHS['gemini']}", content=body).raise_for_status()
        fill(str(proxy.folder / "traces.db"))
        print(f"{TURNS + SESSIONS * CALLS_EACH:,} calls stored; the long session's last request is {len(body):,} bytes")
        began = time.perf_counter()
        last_call = http.get("/api/sessions/long").json()["calls"][-1]["id"]
        print(f"the first request after a start, which loads the viewer: {time.perf_counter() - began:.2f} s\n")

        print(f"| page | first load | median of {REPEATS} | of which the server |\n|---|--:|--:|--:|")
        pages = {
            "the list": "/",
            "the list, filtered": "/?outcome=ok&model=bench",
            f"a session of {TURNS} calls": "/sessions/long",
            "its last call": f"/calls/{last_call}",
        }
        with chromium() as browser:
            page, timings = browser.new_page(), []
            page.add_init_script(_TIMING)
            page.goto(f"{proxy.url}/healthz")  # starts Chromium's renderer
            for name, path in pages.items():
                timings.clear()
                for _ in range(REPEATS):
                    page.goto(proxy.url + path)
                    timings.append(page.evaluate("timing"))
                drawn, served = (statistics.median(column) for column in zip(*timings, strict=True))
                print(f"| {name} | {timings[0][0]:.0f} ms | {drawn:.0f} ms | {served:.0f} ms |")

        print(f"\n100 small calls, alone: {call_times_ms(http, workload.small_calls(100))}")
        done = threading.Event()

        def browse() -> None:
            while not done.is_set():
                http.get("/sessions/long").raise_for_status()

        reader = threading.Thread(target=browse)
        reader.start()
        print(f"while the long session is drawn over and over: {call_times_ms(http, workload.small_calls(100))}")
        done.set()
        reader.join()


if __name__ == "__main__":
    main()
