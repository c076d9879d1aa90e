"""Damage in the store stays with the calls that it touches, and is named."""

import json
from itertools import pairwise

import pytest

from proxy.base import records
from proxy.base.errors import DamagedBody
from proxy.base.records import CLIENT_REQUEST, DETAIL
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.recorder import Recorder
from tests.harness import Proxy, Upstream
from tests.store.traffic import CHAT, eventually, http, new_entry, new_record, noise, write

BODIES = tables.bodies.c


def damage(database, call, slot=CLIENT_REQUEST, **values):
    with database.writing() as connection:
        is_it = (BODIES.call_id == call.id) & (BODIES.slot == slot)
        assert connection.execute(tables.bodies.update().where(is_it).values(values or {"data": b"rot"})).rowcount


def growing(count, size=3000):
    made = [new_record({CLIENT_REQUEST: noise(size * turn, 0).encode()}) for turn in range(1, count + 1)]
    for earlier, later in pairwise(made):
        later.call.parent_id = earlier.call.id
    return made


def is_readable(database, record):
    try:
        return Archive(database).body(record.call, CLIENT_REQUEST) == record.bodies[CLIENT_REQUEST]
    except DamagedBody:
        return False


def test_each_kind_of_damage_names_its_session_and_call_and_spares_the_others(archive):
    too_large = b"\x28\xb5\x2f\xfd\xe0" + (2**50).to_bytes(8, "little") + b"\1\0\0"
    kinds = [{"data": b"rot"}, {"data": b""}, {"data": too_large}, {"head": -1}, {"tail": 10**9}, {"checksum": "0"}]
    kinds += [{"base_call_id": "gone"}, {"twin_start": 0, "twin_end": 9}, "a circle"]
    for number, kind in enumerate(kinds):
        first, second = growing(2)
        write(archive.database, f"s{number}", [first, second])
        damage(archive.database, second.call, **({"base_call_id": second.call.id} if kind == "a circle" else kind))
        with pytest.raises(DamagedBody, match=f"client request of call {second.call.id} in session 's{number}'"):
            Archive(archive.database).record(second.call)
        assert is_readable(archive.database, first)


def test_a_damaged_detail_or_session_row_hides_nothing_else(archive):
    first, second = growing(2)
    write(archive.database, "s", [first, second])
    damage(archive.database, first.call, DETAIL)
    with archive.database.writing() as connection:
        connection.execute(tables.sessions.update().values(tags="{", run="[]"))
    details = archive.details(archive.calls(archive.session("s")))
    assert [[warning.kind for warning in detail.warnings] for detail in details.values()] == [["damaged"], []]


@pytest.mark.parametrize("size", [3000, 300_000], ids=["small", "worth fetching"])
@pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
def test_calls_recorded_after_the_damage_do_not_rest_on_it(archive, size, restarts):
    database, made = archive.database, growing(5, size)
    writer = Recorder(database)
    for record in made[:3]:
        writer.put(new_entry("s"), record)
    eventually(lambda: len(archive.find_calls()) == 3)
    damage(database, made[0].call)
    if restarts:
        writer.close()
        writer = Recorder(database)
    for record in made[3:]:
        writer.put(new_entry("s"), record)
    eventually(lambda: is_readable(database, made[3]) and is_readable(database, made[4]))
    writer.close()
    assert not is_readable(database, made[0])


@pytest.mark.slow
def test_the_viewer_the_reports_and_an_export_go_on_and_say_what_is_damaged():
    def ask(session, *texts):
        messages = [{"role": "system", "content": f"You are {session}. " * 30}]
        messages += [
            {"role": role, "content": text} for text, role in zip(texts, ["user", "assistant"] * 9, strict=False)
        ]
        http.post(f"{proxy.url}/s/{session}{CHAT}", json={"model": "m", "messages": messages}).raise_for_status()

    with Upstream("gemini", lambda seen: "yes") as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, "--upstream-dialect", "gemini") as proxy:
            ask("sound", "a needle")
            ask("harmed", "one")
            archive = Archive(Database(str(proxy.db)))
            [call] = archive.calls(harmed := archive.session("harmed"))
            for slot in (CLIENT_REQUEST, DETAIL):
                damage(archive.database, call, slot)
            ask("harmed", "one", "yes", "the later question")
            for page in ("/", "/?q=needle", "/prompts", f"/sessions/{harmed.id}", "/api/sessions"):
                assert http.get(proxy.url + page).status_code == 200, page
            assert "sound" in http.get(f"{proxy.url}/?q=needle").text
    assert proxy.cli("prompts").returncode == 0
    for form in ("jsonl", "atif", "html"):
        done = proxy.cli("export", "harmed", "--format", form)
        assert f"client request of call {call.id} in session 'harmed' is damaged" in done.stderr
        assert "the later question" in done.stdout
    assert json.loads(proxy.cli("export", "harmed").stdout.splitlines()[-1])["calls"] == 2


def test_a_step_back_of_the_clock_does_not_reorder_a_session(archive, monkeypatch):
    def step_back():
        now = records.time.time_ns()
        monkeypatch.setattr(records.time, "time_ns", lambda: now - 3600 * 10**9)

    made = [new_record({})]
    step_back()
    made += [new_record({}), new_record({})]
    write(archive.database, "s", made)

    step_back()
    monkeypatch.setattr(records, "_latest_id_time", 0)  # as in a new process
    Recorder(archive.database).close()
    made.append(new_record({}))
    write(archive.database, "s", made[-1:])
    assert archive.calls(archive.session("s")) == [record.call for record in made]
