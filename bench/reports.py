"""How long reports take on a store of 100,000 calls, in processor seconds, the first time and from then on.

Usage: scripts/isolated .venv-dev/bin/python -m bench.reports [STORE]   (a store that exists is measured again)
"""

import statistics
import sys
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import httpx
from msgspec.structs import asdict, replace
from sqlalchemy import Connection

from bench.start import processor_seconds
from bench.tables import row, table
from bench.targets import ROOT, running
from bench.workload import PATHS, Workload
from proxy.base.records import CLIENT_REQUEST, DETAIL, Call, Run, Session, first_id_at, now_ms
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.rows import call_row, session_row
from proxy.store.studies import Conditions, Trial
from shims.jsonio import dumps_text

SESSIONS, CALLS_EACH, STUDY_RUNS, REPEATS = 2000, 50, 1000, 5
TASKS, AGENTS = [f"task-{n}" for n in range(25)], ["a", "b", "c", "d"]
MODELS = ("gpt-5", "claude-sonnet-4-5", "gemini-2.5-pro")
HOUR_MS, CALL_MS = 3_600_000, 60_000

COMMANDS = {
    "`study report`, 1,000 runs": ["study", "report", "bench"],
    "`prompts`, 2,000 sessions": ["prompts"],
    "`usage --by day --by model`, the whole store": ["usage", "--by", "day", "--by", "model"],
    "`usage --by session`, the whole store": ["usage", "--by", "session"],
    "`sessions --all`": ["sessions", "--all"],
}


def build(db: Path) -> None:
    """Record one conversation through a proxy, and copy its rows. No report reads the other legs' bodies."""
    with running("upstream") as upstream, running("shimtap", upstream.url) as proxy:
        for body in islice(Workload(1).conversation("gemini", 46, 10_000), CALLS_EACH):
            httpx.post(f"{proxy.url}/s/one{PATHS['gemini']}", content=body, trust_env=False).raise_for_status()
        with closing(Database(str(proxy.folder / "traces.db"))) as recorded:
            archive = Archive(recorded)
            original = archive.session("one")
            calls = archive.calls(original)
            read = tables.bodies.select().where(tables.bodies.c.slot.in_([CLIENT_REQUEST, DETAIL]))
            bodies = [dict(body._mapping) for body in archive.rows(read)]
    with closing(Database(str(db), create=True)) as database, database.writing() as connection:
        terms = Conditions(tasks=dict.fromkeys(TASKS, ""), agents=dict.fromkeys(AGENTS, ""), unchecked=[], settings={})
        connection.execute(tables.studies.insert(), {"name": "bench", "started_at": 0, "terms": dumps_text(terms)})
        for number in range(SESSIONS):
            at = now_ms() - (number + 1) * HOUR_MS
            session = replace(original, id=first_id_at(at), name=f"copy-{number}", started_at=at)
            session.last_at = at + CALLS_EACH * CALL_MS
            if number < STUDY_RUNS:
                add_trial(connection, session, number)
            add_session(connection, session, calls, bodies)


def add_trial(connection: Connection, session: Session, number: int) -> None:
    repeat, cell = divmod(number, len(TASKS) * len(AGENTS))
    task, agent = TASKS[cell % len(TASKS)], AGENTS[cell // len(TASKS)]
    state = "passed" if number % 3 else "failed"
    session.tags = {"study": "bench", "task": task, "agent": agent}
    session.run = Run([agent], "/work", exit_code=0, wall_ms=1000, check="check.sh", verdict=state)
    trial = Trial(study="bench", task=task, agent=agent, model="", repeat=repeat + 1, state=state, session=session.name)
    connection.execute(tables.trials.insert(), asdict(trial) | {"flags": "[]"})


def add_session(connection: Connection, session: Session, calls: list[Call], bodies: list[dict]) -> None:
    times = [session.started_at + number * CALL_MS for number in range(len(calls))]
    ids = {call.id: first_id_at(at) for call, at in zip(calls, times, strict=True)}
    copies = [
        replace(call, id=ids[call.id], parent_id=ids.get(call.parent_id), session_id=session.id, started_at=at)
        for call, at in zip(calls, times, strict=True)
    ]
    for number, call in enumerate(copies):
        call.model = MODELS[number % len(MODELS)]
    moved = [body | {key: ids.get(body[key]) for key in ("call_id", "base_call_id")} for body in bodies]
    connection.execute(tables.sessions.insert(), session_row(session))
    connection.execute(tables.calls.insert(), list(map(call_row, copies)))
    connection.execute(tables.bodies.insert(), moved)


def beyond_start_up(db: Path, home: Path, words: list[str]) -> float:
    """The start-up is measured afresh each time, since a shared machine's speed drifts."""
    start_up = processor_seconds(ROOT, home, home / "empty.db", ["sessions"])
    return processor_seconds(ROOT, home, db, words) - start_up


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        db = Path(sys.argv[1]).absolute() if sys.argv[1:] else home / "traces.db"
        if not db.exists():
            build(db)
        Database(str(home / "empty.db"), create=True).close()
        table("Beyond start-up", "", "the first time, s", f"then, median of {REPEATS}, s")
        for name, words in COMMANDS.items():
            with closing(Database(str(db))) as database, database.writing() as connection:
                connection.execute(tables.figures.delete())
            first, *later = (beyond_start_up(db, home, words) for _ in range(REPEATS + 1))
            row(name, f"{first:.1f}", f"{statistics.median(later):.2f}")


if __name__ == "__main__":
    main()
