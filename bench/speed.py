"""shimtap beside its peers. Run it through scripts/bench; it prints Markdown."""

import argparse
import os
import platform
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import psutil

from bench.load import chunk_delays, median_ms, timings
from bench.tables import row, table
from bench.targets import Target, running
from bench.workload import PATHS, Workload

PEERS = ("llm-rosetta", "LiteLLM")
PASS_THROUGH = "NeMo Relay"
CLIENTS = 16
ROUNDS = 5
PACE_MS = 20
PACED_STREAMS = (16, 64, 128)


def resident_mb(target: Target) -> float:
    return psutil.Process(target.pid).memory_info().rss / 1e6


def recorded(target: Target) -> int:
    with closing(sqlite3.connect(target.folder / "traces.db")) as store:
        return store.execute("SELECT count(*) FROM calls WHERE outcome = 'ok'").fetchone()[0]


def side_by_side(upstream: Target, peers: tuple[str, ...]) -> None:
    """In rounds, each of which visits every target, so that a machine whose speed wanders favours none."""
    work, names = Workload(1), ("upstream", "bare relay", "shimtap", *peers)
    rounds, sent = {name: [] for name in names}, 0
    with ExitStack() as stack:
        targets = {name: stack.enter_context(running(name, upstream.url)) for name in names}
        for _ in range(1 + ROUNDS):  # the first warms up
            kinds = [work.calls(60), work.small_calls(40), work.calls(10, first_kb=2000, last_kb=2200)]
            crowd, slow = work.conversations(CLIENTS, 20), work.small_calls(1, f"paced:{PACE_MS} ")
            sent += sum(map(len, [*kinds, crowd, slow]))
            for name, target in targets.items():
                # The upstream and the bare relay translate nothing, so they give the chat stream that the others read.
                url = target.url + PATHS["chat" if name in ("upstream", "bare relay") else "gemini"]
                times = [median_ms(url, bodies) for bodies in kinds]
                delays = chunk_delays(url, slow)
                rounds[name].append([*times, statistics.median(delays), max(delays), timings(url, crowd, CLIENTS)[1]])
        if recorded(targets["shimtap"]) != sent:
            raise RuntimeError("shimtap did not record every call")

    medians = {name: [statistics.median(each) for each in zip(*rounds[name][1:], strict=True)] for name in names}
    added = {
        name: [ms - alone for ms, alone in zip(medians[name], medians["upstream"][:3], strict=False)] for name in names
    }
    headings = ("170-250 kB, ms", "small, ms", "2 MB, ms", "paced chunk, ms", f"calls/s at {CLIENTS} clients")
    table("Gemini client, chat upstream: median time added to a call", "", *headings)
    for name, (*times, delay, worst, rate) in medians.items():
        shown = [f"({ms:.1f} in all)" for ms in times] if name == "upstream" else added[name]
        row(name, *shown, f"{delay:.1f} (worst {worst:.1f})", round(rate))
    if peers:
        latency = min(added[peer][0] for peer in peers) / added["shimtap"][0]
        rate = medians["shimtap"][-1] / max(medians[peer][-1] for peer in peers)
        print(f"\nAgainst the best peer: 1/{latency:.1f} of its added time, and {rate:.1f} times its calls/s.")


def tap(upstream: Target, peers: tuple[str, ...]) -> None:
    """Beside a pass-through in Rust, which translates and records nothing."""
    work, names = Workload(7), ("upstream", "shimtap", *([PASS_THROUGH] if peers else []))
    rounds, sent = {name: [] for name in names}, 0
    with ExitStack() as stack:
        targets = {name: stack.enter_context(running(name, upstream.url)) for name in names}
        for _ in range(1 + ROUNDS):
            alone, crowd = work.calls(60, "chat"), work.conversations(CLIENTS, 20, "chat")
            sent += len(alone) + len(crowd)
            for name, target in targets.items():
                url = target.url + PATHS["chat"]
                rounds[name].append([median_ms(url, alone), timings(url, crowd, CLIENTS)[1]])
        if recorded(targets["shimtap"]) != sent:
            raise RuntimeError("shimtap did not record every call")

    medians = {name: [statistics.median(each) for each in zip(*rounds[name][1:], strict=True)] for name in names}
    table("Chat client, chat upstream: a tap", "", "170-250 kB, ms added", f"calls/s at {CLIENTS} clients")
    for name in names[1:]:
        row(name, medians[name][0] - medians["upstream"][0], round(medians[name][1]))
    if peers:
        print(f"\nAgainst {PASS_THROUGH}: {medians['shimtap'][1] / medians[PASS_THROUGH][1]:.2f} times its calls/s.")


def paced(upstream: Target, peers: tuple[str, ...]) -> None:
    """As real models write: each chunk comes by itself, so none shares the cost of a read or a write."""
    headings = ("streams", "chunk delay, ms", "99th percentile, ms", "processor time a chunk, µs")
    table(f"Streams at once, with chunks {PACE_MS} ms apart", "", *headings)
    work = Workload(6)
    for name in ("bare relay", "shimtap", *peers):
        with running(name, upstream.url) as target:
            url, process = target.url + PATHS["chat" if name == "bare relay" else "gemini"], psutil.Process(target.pid)
            chunk_delays(url, work.small_calls(1, "paced:1 "))  # warms up
            for streams in PACED_STREAMS:
                before = sum(process.cpu_times()[:2])
                delays = chunk_delays(url, work.small_calls(streams, f"paced:{PACE_MS} "))
                per_chunk = (sum(process.cpu_times()[:2]) - before) / len(delays) * 1e6
                row(name, streams, statistics.median(delays), statistics.quantiles(delays, n=100)[-1], round(per_chunk))


def routes(upstream: Target, peers: tuple[str, ...]) -> None:
    table("Every route: median ms added to a 170-250 kB call", "client", *(f"to {name}" for name in PATHS))
    work, added = Workload(2), {client: [] for client in PATHS}
    for dialect in PATHS:
        with running("shimtap", upstream.url, dialect) as target:
            for client, path in PATHS.items():
                bodies = work.calls(60, client)
                added[client].append(
                    median_ms(target.url + path, bodies) - median_ms(upstream.url + PATHS[dialect], bodies)
                )
    for client, figures in added.items():
        row(client, *figures)


def growth(upstream: Target, peers: tuple[str, ...]) -> None:
    table("Growth with the request", "size", "ms added", "ms per 100 kB")
    work = Workload(3)
    with running("shimtap", upstream.url) as target:
        for size in (200, 500, 1000, 2000):
            bodies = work.calls(20, first_kb=size - 40, last_kb=size + 100)
            added = median_ms(target.url + PATHS["gemini"], bodies) - median_ms(upstream.url + PATHS["chat"], bodies)
            row(f"{size} kB", added, added / size * 100)


def unrelated(upstream: Target, peers: tuple[str, ...]) -> None:
    table("Requests that continue no earlier one, so that each is stored whole", "ms added", "calls/s")
    work = Workload(5)
    bodies = [body for _ in range(520) for body in work.calls(1, first_kb=210)]
    with running("shimtap", upstream.url) as target:
        url, alone = target.url + PATHS["gemini"], median_ms(upstream.url + PATHS["chat"], bodies[:200])
        row(median_ms(url, bodies[:200]) - alone, round(timings(url, bodies[200:], CLIENTS)[1]))


def footprint(upstream: Target, peers: tuple[str, ...]) -> None:
    table("Footprint", "", "measured")
    starts, helps = [], []
    for _ in range(5):
        with running("shimtap", upstream.url) as target:
            starts.append(target.ready_s)
            idle = resident_mb(target)
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "proxy", "--help"], check=True, capture_output=True)
        helps.append(time.perf_counter() - began)
    row("ready, on a new store (median of 5)", f"{statistics.median(starts):.2f} s")
    row("`--help` (median of 5)", f"{statistics.median(helps):.2f} s")
    row("resident memory, idle", f"{idle:.0f} MB")

    work, memory = Workload(4), []
    with running("shimtap", upstream.url) as target:
        for batch in range(1, 21):
            timings(target.url + PATHS["gemini"], work.calls(1000), CLIENTS)
            memory += [f"{resident_mb(target):.0f}"] if batch % 5 == 0 else []
        row("after 5, 10, 15 and 20 thousand calls", f"{', '.join(memory)} MB; {recorded(target):,} recorded")
    with running("shimtap", upstream.url) as target:
        times, _ = timings(target.url + PATHS["gemini"], work.small_calls(500, "paced:100 "), 500)
        outcome = f"{len(times)} complete and {recorded(target)} recorded; the slowest took {max(times) / 1000:.1f} s"
        row("500 streams of 10 s at once", f"{outcome}; {resident_mb(target):.0f} MB")


PARTS = {part.__name__: part for part in (side_by_side, tap, paced, routes, growth, unrelated, footprint)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}")
    with running("upstream") as upstream:
        for name in arguments.parts or PARTS:
            PARTS[name](upstream, () if arguments.no_peers else PEERS)


if __name__ == "__main__":
    main()
