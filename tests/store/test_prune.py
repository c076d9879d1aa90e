import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.base.records import CLIENT_REQUEST, now_ms
from proxy.store.owner import this_process
from tests.harness import Proxy
from tests.store.traffic import bytes_on_disk, chat, health, new_record, noise, stored, write

DAY = 86_400_000


@pytest.fixture
def shimtap(archive, location):
    """Four sessions of about 750 kB, idle for as many days as their names say."""
    for days in (40, 20, 10, 1):
        bodies = [{CLIENT_REQUEST: noise(100_000, f"{days} {n}").encode()} for n in range(10)]
        write(archive.database, f"idle-{days}", [new_record(b, started_at=now_ms() - days * DAY) for b in bodies])
    return Proxy("--upstream", "offline", db=location)


def names(report):
    return [share["session"] for share in report["sessions"]]


def test_by_age_sparing_a_session_with_a_call_in_flight(shimtap, archive):
    waiting = new_record({CLIENT_REQUEST: b""}, started_at=1, outcome="pending", owner=this_process())
    write(archive.database, "busy", [waiting])
    report = shimtap.json("prune", "--older-than", "2w")
    assert (names(report), report["calls"]) == (["idle-40", "idle-20"], 20)
    assert [session.name for session in archive.sessions()] == ["idle-1", "idle-10", "busy"]
    assert len(stored(shimtap.db)) == 21


def test_by_size_as_the_dry_run_foretold(shimtap, archive):
    foretold = shimtap.json("prune", "--max-size", "2MB", "--dry-run")
    assert len(archive.sessions()) == 4
    report = shimtap.json("prune", "--max-size", "2MB")
    assert names(report) == names(foretold) == ["idle-40", "idle-20"]
    assert report["bytes_after"] == pytest.approx(foretold["bytes_after"], rel=0.1)
    assert report["bytes_before"] > 3_000_000
    if archive.database.path:
        assert report["bytes_after"] <= bytes_on_disk(shimtap.db) < 2_000_000
    assert names(shimtap.json("prune", "--max-size", "2MB")) == []


def test_by_name_but_never_by_a_prefix(shimtap, archive):
    assert "Deleted 2 sessions" in shimtap.cli("prune", "--session", "idle-1", "--session", "idle-40").stdout
    again = shimtap.cli("prune", "--session", "idle-1")
    assert (again.returncode, "'idle-10', give its whole name" in again.stderr) == (1, True)
    assert [session.name for session in archive.sessions()] == ["idle-10", "idle-20"]


@pytest.mark.parametrize(
    "args", [(), ("--older-than", "30"), ("--older-than", "6M"), ("--max-size", "-1GB"), ("--session", "none")]
)
def test_a_mistake_gets_one_line(args):
    shimtap = Proxy()
    done = shimtap.cli("prune", *args)
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:9]) == (1, 1, "shimtap: ")
    assert not shimtap.db.exists()


@pytest.mark.slow
def test_pruning_the_very_sessions_that_are_being_served(shimtap):
    enough = threading.Event()

    def converse(session):
        turns = 0
        while not enough.is_set():
            turns += 1
            chat(shimtap, noise(5000, session) + "more " * turns, session).raise_for_status()
        chat(shimtap, noise(5000, session), session).raise_for_status()
        return turns + 1

    with shimtap, ThreadPoolExecutor() as pool:
        talks = [pool.submit(converse, session) for session in "ab"]
        try:
            reports = [shimtap.json("prune", "--older-than", "1h", "--session", session) for session in "aba"]
        finally:
            enough.set()
        sent = sum(talk.result() for talk in talks)
        assert health(shimtap)["missed_calls"] == 0
    assert "recording is failing" not in shimtap.log
    records = stored(shimtap.db)
    assert {record.call.outcome for record in records} == {"ok"}
    assert 2 <= len(records) < sent
    assert ["aba"[n] in names(report) for n, report in enumerate(reports)] == [True] * 3
