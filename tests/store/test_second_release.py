"""What users stored with the second release (store revision 0002) still opens, reports, resumes and replays.

That release made the files in second_release/ from the project there and scripted upstreams. Never make them again.
The store has four sessions, each named for what happened in it: `learnt` (top_p was refused by name), `unproven` (a
refusal that named nothing), `fallback` and `trimmed`. It also has the study `half`, killed in the third of four runs.
Beside it are its `sessions --json`, the study's report, the export of `trimmed`, `fallback` as a script, and
the headings of its CSV files.
"""

import json
import shutil
import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.recording.file import read_recording
from proxy.store.selection import Selection
from tests.commands import User
from tests.harness import Say, Upstream
from tests.store.postgres import copy_to_postgres
from tests.store.traffic import stored

FILES = Path(__file__).parent / "second_release"
SUMMARIES = json.loads((FILES / "sessions.json").read_text())
REPORT = json.loads((FILES / "study.json").read_text())
COLUMNS = json.loads((FILES / "columns.json").read_text())
AGENT = ["--", "python3", "agent.py", "Read the book."]
LEARNT_AT = 1798227885836


def change(user, statement, *values):
    with closing(sqlite3.connect(user.db)) as connection, connection:
        connection.execute(statement, values)


@pytest.fixture
def user(tmp_path):
    """Someone who made the store on this machine."""
    user = User(tmp_path)
    shutil.copytree(FILES / "project", user.folder, dirs_exist_ok=True)
    shutil.copy(FILES / "traces.db", user.db)
    for table in ("calls", "trials"):
        change(user, f"UPDATE {table} SET owner = replace(owner, 'laptop', ?)", socket.gethostname())
    return user


def as_if_just_learnt(user, refusal, upstream):
    """Workarounds expire, and are kept under an address with a port."""
    with closing(sqlite3.connect(user.db)) as connection:
        [(old,)] = connection.execute("SELECT learnt FROM workarounds WHERE instr(learnt, ?)", [refusal])
    age = int(time.time() * 1000) - LEARNT_AT
    new = json.dumps([entry | {"expires_at": entry["expires_at"] + age} for entry in json.loads(old)])
    statement = "UPDATE workarounds SET upstream = ?, learnt = ?, expires_at = expires_at + ? WHERE learnt = ?"
    change(user, statement, f"{upstream.url}/v1", new, age, old)


def assert_reported_as_before(now, before):
    """Fields may be added, and estimates of tokens improved."""
    kept = [field for field in before if not field.startswith(("estimated_", "breakdown"))]
    assert {field: now[field] for field in kept} == {field: before[field] for field in kept}


def test_the_sessions_are_reported_as_before(user):
    for now, before in zip(user.json("sessions"), SUMMARIES, strict=True):
        assert_reported_as_before(now, before)
    records = stored(user.db)
    assert len(records) == 14
    assert records[5:11] == list(read_recording(FILES / "trimmed.jsonl")[1])
    assert [attempt.status for attempt in records[0].detail.attempts] == [400, 200]
    assert any("Fehler 7731" in str(note) for note in records[2].detail.notes)
    assert "Read 1." in user.ok("show", "learnt").stdout
    assert "Read 0." in user.ok("show", "unproven").stdout
    assert "fallback upstream answered 2 calls" in user.ok("show", "fallback").stdout
    assert "did not fit the window of 4,096 tokens" in user.ok("show", "trimmed").stdout


@pytest.mark.slow(keep=3)
@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("learnt", "Read 1."),
        ("unproven", "Read 0."),
        ("fallback", "Read 1."),
        ("trimmed", "Read 5."),
        (FILES / "trimmed.jsonl", "Read 5."),
        (FILES / "script.toml", "Read 1."),
    ],
    ids=["learnt", "unproven", "fallback", "trimmed", "recording", "script"],
)
def test_it_replays(user, source, answer):
    assert user.ok("run", "--replay", source, "--strict", *AGENT).stdout == f"{answer}\n"


def test_a_learnt_workaround_is_applied_at_once_and_can_be_forgotten(user):
    with Upstream("chat", lambda seen: "Hello.") as upstream:
        as_if_just_learnt(user, "top_p' is not supported", upstream)
        named = ["--upstream", f"{upstream.url}/v1"]
        assert "refuses top_p" in user.ok("doctor").stdout
        user.ok("run", *named, *AGENT)
        user.ok("doctor", "--forget")
        user.ok("run", *named, *AGENT)
    assert [sorted(seen.sampling) for seen in upstream.model_calls] == [
        ["seed", "temperature"],
        ["seed", "temperature", "top_p"],
    ]


def test_an_unproven_workaround_costs_another_conversation_nothing(user):
    with Upstream("chat", ["Hello."]) as upstream:
        as_if_just_learnt(user, "Fehler 7731", upstream)
        user.ok("run", "--upstream", f"{upstream.url}/v1", *AGENT)
    [seen] = upstream.model_calls
    assert sorted(seen.sampling) == ["seed", "temperature", "top_p"]


def test_the_study_is_reported_as_before(user):
    report = user.json("study", "report", "half")
    assert report["conditions"] == REPORT["conditions"]
    for part in ("cells", "totals", "runs"):
        for now, before in zip(report[part], REPORT[part], strict=True):
            assert_reported_as_before(now, before)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_csv_column_keeps_its_place(user, name):
    heading = user.ok(*name.split(), "--format", "csv").stdout.splitlines()[0]
    assert heading.startswith(COLUMNS[name])


def test_on_postgresql_it_is_migrated_to_the_same_reports(user, postgres):
    url = postgres.new_database()
    copy_to_postgres(user.db, url)
    for command in (["sessions"], ["study", "report", "half"], ["usage", "--by", "session"], ["prompts"]):
        assert user.json(*command, "--db", url) == user.json(*command)


def test_its_sessions_gain_the_verdicts_of_their_trials(user):
    stopped = "half-tell-reader-1-e6aec6"  # whose check passed
    change(user, "UPDATE trials SET state = 'over_limit' WHERE session = ?", stopped)
    verdicts = {each["session"]: (each["verdict"], each["check_passed"]) for each in user.json("sessions")}
    assert verdicts.pop(stopped) == ("over_limit", False)
    assert verdicts.pop("half-count-reader-1-0e7a5f") == ("failed", False)
    assert set(verdicts.values()) == {(None, None)}
    assert "the study's verdict: stopped at a limit." in user.ok("show", stopped).stdout
    compared = user.ok("compare", stopped, "learnt")
    assert "check FAILED - verdict stopped at a limit -" in " ".join(compared.stdout.split())
    assert f"stopped at a limit: {stopped}" in compared.stderr
    with closing(Database(str(user.db))) as database:
        assert stopped in [session.name for session in Selection(outcome="failed").sessions(Archive(database))]


@pytest.mark.slow
def test_the_study_goes_on_where_it_was_killed(user):
    study = ["--name", "half", "--agent", "reader=python3 agent.py {prompt}", "--model", "m", "--repeat", 2]
    with Upstream("chat", lambda seen: Say("Read 3.")) as upstream:
        user.ok("study", "run", "tasks", *study, "--upstream", f"{upstream.url}/v1", "--yes")
    assert len(upstream.model_calls) == 2
    report = user.json("study", "report", "half")
    assert sorted((run["task"], run["repeat"], run["attempt"], run["result"]) for run in report["runs"]) == [
        ("count", 1, 1, "failed"),
        ("count", 2, 2, "passed"),
        ("tell", 1, 1, "passed"),
        ("tell", 2, 1, "passed"),
    ]
    assert [run["result"] for run in report["spoiled"]] == ["interrupted"]


def test_a_studys_run_can_be_renamed_and_stays_in_its_report(user):
    before = user.ok("study", "report", "half", "--json").stdout
    run = json.loads(before)["runs"][0]
    user.ok("rename", run["session"], "renamed")
    after = user.ok("study", "report", "half", "--json").stdout
    assert before != after == before.replace(f'"{run["session"]}"', '"renamed"')
