"""What one call costs the store: bytes kept, bytes written, transactions and processor time.

Usage: scripts/isolated .venv-dev/bin/python -m bench.storage   (Linux, with PostgreSQL's server programs)
"""

import io
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stderr
from itertools import cycle, islice
from pathlib import Path

import psutil
import psycopg

from bench.targets import running
from bench.workload import PATHS, Workload
from tests.harness import Proxy
from tests.store.postgres import Postgres
from tests.store.traffic import bytes_on_disk, http, outcomes

CLIENTS, TURNS = 16, 75
CALLS = CLIENTS * TURNS

_COUNTERS = {
    "kB kept": "pg_database_size(current_database()) / 1e3",
    "kB written": "(pg_current_wal_lsn() - '0/0') / 1e3",
    "transactions": "pg_current_xact_id()::text::bigint",
    "rows written": "(SELECT sum(n_tup_ins + n_tup_upd) FROM pg_stat_user_tables)",
}

Figures = dict[str, float]


def cpu_ms(process: psutil.Process) -> float:
    """With that of the children that have ended."""
    return sum(process.cpu_times()[:4]) * 1000


def serve_all(db: str, instances: int, upstream: str, conversations: list[list[bytes]]) -> Figures:
    """Replies are paced, so that each call is written as it begins and again as it ends, as real ones are."""
    with redirect_stderr(io.StringIO()), ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as pool:
        options = ("--upstream", upstream, "--model", "paced:3")
        proxies = [stack.enter_context(Proxy(*options, db=db)) for _ in range(instances)]
        processes = [psutil.Process(proxy.process.pid) for proxy in proxies]

        def converse(bodies: list[bytes]) -> None:
            for proxy, body in zip(cycle(proxies), bodies):
                http.post(proxy.url + PATHS["gemini"], content=body).raise_for_status()

        before = sum(map(cpu_ms, processes))
        list(pool.map(converse, conversations))
        return {
            "proxy CPU ms": sum(map(cpu_ms, processes)) - before,
            "kB written": sum(process.io_counters().write_bytes for process in processes) / 1e3,
        }


def on_sqlite(upstream: str, conversations: list[list[bytes]]) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        db = str(Path(folder, "traces.db"))
        figures = serve_all(db, 1, upstream, conversations)
        assert outcomes(db) == ["ok"] * CALLS
        return figures | {"kB kept": bytes_on_disk(db) / 1e3}


def on_postgres(instances: int, upstream: str, conversations: list[list[bytes]]) -> Figures:
    with Postgres() as server:
        db = server.new_database()
        postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))

        def counters() -> Figures:
            time.sleep(1)  # a backend reports its statistics as it exits
            with psycopg.connect(db) as connection:
                values = connection.execute(f"SELECT {', '.join(_COUNTERS.values())}").fetchone()
            cpu = sum(map(cpu_ms, [postmaster, *postmaster.children()]))
            return {"database CPU ms": cpu} | {n: float(v or 0) for n, v in zip(_COUNTERS, values, strict=True)}

        before = counters()
        figures = serve_all(db, instances, upstream, conversations)
        figures |= {name: value - before[name] for name, value in counters().items()}
        assert outcomes(db) == ["ok"] * CALLS
        return figures


def main() -> None:
    workload = Workload(seed=1)
    conversations = [list(islice(workload.conversation("gemini", 50, 1000), TURNS)) for _ in range(CLIENTS)]
    with running("upstream") as upstream:
        columns = {
            "SQLite": on_sqlite(upstream.url, conversations),
            "PostgreSQL": on_postgres(1, upstream.url, conversations),
            "PostgreSQL, 3 instances": on_postgres(3, upstream.url, conversations),
        }
    sent = sum(len(body) for bodies in conversations for body in bodies)
    print(f"{CALLS} calls of {sent / CALLS / 1e3:.0f} kB on average\n")
    print(f"| per call | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for name in (*_COUNTERS, "proxy CPU ms", "database CPU ms"):
        cells = (f"{figures[name] / CALLS:.1f}" if name in figures else "-" for figures in columns.values())
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
