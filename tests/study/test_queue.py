from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from proxy.base.errors import SettingsError
from proxy.store import studies
from proxy.store.database import Database
from proxy.store.studies import Conditions, Queue, Slot
from tests.harness import Upstream
from tests.store.postgres import Postgres
from tests.study.lab import Researcher, answer, toy, wait_until

CONDITIONS = Conditions(tasks={"t": "1"}, agents={"a": ""}, unchecked=[], settings={"timeout": "60 s"})
SLOTS = [Slot("t", "a", "m", repeat) for repeat in range(1, 11)]


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def queue(request, tmp_path):
    place = tmp_path / "db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    with closing(Database(str(place), create=True)) as database:
        yield Queue(database, "s")


def test_of_many_who_register_and_claim_at_once_one_gets_each_run(queue):
    def take_all(_):
        queue.register(CONDITIONS, SLOTS)
        return [trial.slot for trial in queue.trials() if queue.claim(trial)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(slot for taken in pool.map(take_all, range(4)) for slot in taken) == SLOTS


def test_a_silent_machine_loses_its_run_and_cannot_score_it(queue, monkeypatch):
    queue.register(CONDITIONS, SLOTS[:1])
    [trial] = queue.trials()
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(studies, "this_process", lambda: "another-host/1/1")
        assert queue.claim(trial)
    queue.free_abandoned()
    assert queue.renew(trial)

    monkeypatch.setattr(studies, "LEASE_MS", -1)
    queue.free_abandoned()
    assert not queue.renew(trial)
    assert not queue.settle(trial, "passed")
    assert [(trial.attempt, trial.state) for trial in queue.trials()] == [(1, "interrupted"), (2, "waiting")]


def test_terms_can_be_corrected_until_a_run_is_scored_and_then_only_added_to(queue):
    queue.register(replace(CONDITIONS, tasks={"t": "0"}), [Slot("t", "a", "mistyped", 1), SLOTS[0]])
    for trial in queue.trials():
        assert queue.claim(trial) and queue.settle(trial, "refused")
    queue.register(CONDITIONS, SLOTS[:1])
    [trial] = [trial for trial in queue.trials() if trial.state == "waiting"]
    assert queue.claim(trial) and queue.settle(trial, "failed")

    queue.register(replace(CONDITIONS, tasks={"u": "2"}), [SLOTS[0], Slot("u", "a", "m", 1)])
    assert [trial.task for trial in queue.trials() if trial.state == "waiting"] == ["u"]
    with pytest.raises(SettingsError, match="the task 't' has changed; timeout was 60 s and is now 5 s"):
        queue.register(replace(CONDITIONS, tasks={"t": "3"}, settings={"timeout": "5 s"}), SLOTS)


def test_two_processes_on_postgres_share_a_study(postgres, tmp_path):
    def model(seen):
        wait_until(lambda: len(upstream.model_calls) >= 2)  # each process holds one run, so both take part
        return answer()

    store = postgres.new_database()
    users = [Researcher(tmp_path / name, SHIMTAP_DB=store) for name in ("here", "there")]
    with Upstream("chat", model) as upstream:
        processes = [user.start(upstream, *toy("a"), *toy("b"), "--repeat", 2) for user in users]
        logs = [process.communicate(timeout=200)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], logs
    assert sorted(seen.system for seen in upstream.model_calls) == ["a", "a", "b", "b"]
    shares = [log.count(": passed") for log in logs]
    assert sum(shares) == 4 and min(shares) >= 1
    assert all("4 of 4 runs done, 4 passed, 440 tokens" in log for log in logs)
    assert [(cell["agent"], cell["runs"], cell["passed"]) for cell in users[0].report()["cells"]] == [
        ("a", 2, 2),
        ("b", 2, 2),
    ]
