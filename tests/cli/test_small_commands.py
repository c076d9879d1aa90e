"""view, rename, tag, size and completion."""

import re
import sys
import time

import httpx
import pytest

from tests.commands import User, one_line_error
from tests.harness import run_command
from tests.harness.environment import ROOT
from tests.harness.processes import SHIMTAP, start
from tests.store.fixtures import location, postgres  # noqa: F401

AGENT = [sys.executable, ROOT / "examples/agent.py"]
KEY = "Zq8vK2mW9xT4rB7nLp3d"


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path)
    user.ok("import", ROOT / "traces/example.jsonl")
    return user


@pytest.fixture
def on_each_store(tmp_path, location):  # noqa: F811
    user = User(tmp_path, SHIMTAP_DB=location)
    user.ok("import", ROOT / "traces/example.jsonl")
    return user


def test_view_opens_a_browser_at_the_session_and_relays_nothing(user):
    browser, opened = user.folder / "browser", user.folder / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" >{opened}\n')
    browser.chmod(0o755)
    env = user.env | {"BROWSER": str(browser), "SHIMTAP_ACCESS_TOKEN": KEY, "SHIMTAP_UPSTREAM": "offline"}
    with (user.folder / "log").open("wb") as log:
        process = start([*SHIMTAP, "view", "exam"], user.folder, env, log, log)
    try:
        deadline = time.monotonic() + 60
        while not (opened.exists() and (url := opened.read_text().strip())):
            assert time.monotonic() < deadline, (user.folder / "log").read_text()
            time.sleep(0.05)
        with httpx.Client(trust_env=False, auth=("", KEY), timeout=60) as http:
            assert "<h1>example</h1>" in http.get(url).text
            user.ok("prune", "--session", "example")
            empty = http.get(re.sub("/sessions/.*", "/", url)).text
            assert "Nothing has been recorded" in empty and "at this server" not in empty
            assert http.get(url, auth=("", "wrong")).status_code == 401
            assert http.get(url, headers={"host": "other.invalid"}).status_code == 403
            call = http.post(re.sub("/sessions/.*", "/v1/chat/completions", url), json={"model": "m", "messages": []})
            assert call.status_code in (404, 405)
    finally:
        process.terminate()
    assert process.wait(15) == 0
    assert "no session 'other'" in one_line_error(user("view", "other"))


def test_a_renamed_session_keeps_its_replays(on_each_store):
    user = on_each_store
    user.ok("run", "--replay", "example", "--session", "again", "--", *AGENT)
    before = {row["session"]: row["id"] for row in user.json("sessions")}
    user.ok("rename", "example", "orders")
    assert [(row["session"], row["id"], row["parent"]) for row in user.json("sessions")] == [
        ("again", before["again"], "orders"),
        ("orders", before["example"], None),
    ]
    for name, words in (("again", "already"), ("last", "cannot be 'last'"), ("", "1 to 200"), (KEY, "credential")):
        assert words in one_line_error(user("rename", "orders", name, MY_API_KEY=KEY))


def test_a_session_is_not_renamed_under_its_running_command(user):
    done = user("run", "--upstream", "offline", "--session", "busy", "--", *SHIMTAP, "rename", "busy", "other")
    assert "has not ended" in done.stderr
    user.ok("rename", "busy", "other")


def test_tags_are_changed_and_hold_no_credential(on_each_store):
    user = on_each_store
    user.ok("tag", "example", "ticket=1", "draft=yes")
    done = user.ok(
        "tag", "example", "ticket=2", f"api_key={KEY[::-1]}", f"note=use {KEY}", "--remove", "draft", A_TOKEN=KEY
    )
    assert "credential" in done.stderr
    [row] = user.json("sessions", "--tag", "ticket=2")
    assert row["tags"] == user.json("tag", "example")
    assert (row["tags"]["api_key"], row["tags"]["note"]) == ("[removed]", "use [removed]")
    assert "has no tag 'draft'" in one_line_error(user("tag", "example", "--remove", "draft"))
    assert "cannot be set or removed" in one_line_error(user("tag", "example", "study=t"))


def test_size_is_that_of_the_file(user):
    size = user.json("size")
    assert (size["bytes"], size["sessions"], size["calls"]) == (user.db.stat().st_size, 1, 3)
    assert [row["session"] for row in size["largest"]] == ["example"]
    assert "for 1 session and 3 calls" in user.ok("size").stdout


def test_bash_completes_commands_options_and_sessions(user):
    command = user.folder / "shimtap"
    command.write_text(f'#!/bin/sh\nexec {" ".join(SHIMTAP)} "$@"\n')
    command.chmod(0o755)
    script = user.ok("completion", "bash").stdout
    for line in ("vi", "export --pas", "show ex", "compare last ex", "whatif ex"):
        script += f"COMP_WORDS=(shimtap {line}); COMP_CWORD={len(line.split())}; _shimtap_completion {command}\n"
        script += 'echo "${COMPREPLY[@]}"\n'
    offered = run_command(["bash", "-c", script], user.folder, user.env).stdout.split()
    assert offered == ["view", "--passed", *["example"] * 3]
