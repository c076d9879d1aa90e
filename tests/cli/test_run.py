"""`shimtap run` with commands that are not agents."""

import json
import os
import pty
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.commands import SHIMTAP, User, one_line_error
from tests.harness import Upstream

OFFLINE = ["run", "--upstream", "offline"]
ALL_SDKS = """
import anthropic, openai
from google import genai
hello = [{"role": "user", "content": "hi"}]
print(openai.OpenAI().chat.completions.create(model="m", messages=hello).choices[0].message.content)
print(anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=hello).content[0].text)
google = genai.Client()
print(google.models.generate_content(model="m", contents="hi").text)
"""
ONE_CALL = """
import os, urllib.request
body = b'{"model": "m", "messages": [{"role": "user", "content": "hi"}]}'
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
"""


def python(code):
    return ["--", sys.executable, "-c", code]


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.mark.slow
def test_every_sdk_is_wired_and_no_vendor_key_reaches_the_upstream(user):
    own = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "the-users-vendor-key-1")
    with Upstream("chat", ["one", "two", "three"]) as upstream:
        done = user.ok("run", "--upstream", upstream.url, *python(ALL_SDKS), **own)
    assert done.stdout.split() == ["one", "two", "three"]
    assert {seen.key for seen in upstream.requests} == {"shimtap"}
    assert "3 model calls" in done.stderr


def test_the_upstream_key_goes_upstream_and_nowhere_else(user):
    code = ONE_CALL + "print(dict(os.environ))"
    with Upstream("chat", ["ok"]) as upstream:
        command = [*python(code), "--key=upstream-key-123"]
        done = user.ok("run", "--upstream", upstream.url, *command, SHIMTAP_UPSTREAM_KEY="upstream-key-123")
    assert upstream.requests[0].key == "upstream-key-123"
    assert "upstream-key-123" not in done.stdout + done.stderr + json.dumps(user.json("sessions"))


def test_the_session_records_how_the_run_went(user):
    code = "import time; block = bytearray(b'x' * 150_000_000); time.sleep(1); raise SystemExit(7)"
    done = user(*OFFLINE, "--session", "a/b c", "--tag", "task=x=1", "--check", "test -f absent", *python(code))
    assert done.returncode == 7
    [session] = user.json("sessions")
    assert (session["session"], session["tags"], session["exit_code"]) == ("a/b c", {"task": "x=1"}, 7)
    assert (session["command"][-1], session["folder"], session["check_passed"]) == (code, str(user.folder), False)
    assert session["wall_ms"] >= 1000
    assert session["peak_memory_bytes"] > 150_000_000
    assert "no request reached the proxy" in done.stderr
    assert list(user.folder.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_signals_are_passed_on(user, number):
    code = "import signal, time; signal.signal(2, signal.SIG_DFL); print('up', flush=True); time.sleep(60)"
    command = [*SHIMTAP, *OFFLINE, *python(code)]
    with subprocess.Popen(command, env=user.env, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    assert user.json("sessions")[0]["exit_code"] == 128 + number


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_command_has_the_terminal_and_gets_one_ctrl_c(user):
    code = """
import signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print("ready", flush=True)
typed = input()
time.sleep(0.5)
print("got", typed, sys.stdout.isatty(), len(seen))
"""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(sys.executable, [*SHIMTAP, *OFFLINE, *python(code)], user.env)
    with open(terminal, "rb+", buffering=0) as screen:
        assert b"ready" in screen.readline()
        screen.write(b"\x03")
        screen.write(b"hello\n")
        assert b"got hello True 1" in next(line for line in screen if b"got" in line)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0


def test_a_second_run_under_one_name_adds_its_calls_and_tags(user):
    user.ok(*OFFLINE, "--session", "s", "--tag", "task=x", "--tag", "try=1", *python(ONE_CALL))
    user.ok(*OFFLINE, "--session", "s", "--tag", "try=2", *python(ONE_CALL))
    [session] = user.json("sessions")
    assert (session["model_calls"], session["tags"]) == (2, {"task": "x", "try": "2"})


@pytest.mark.slow
def test_several_runs_share_a_new_store(user):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: user.ok(*OFFLINE, *python(ONE_CALL * n)), (1, 2, 3)))
    assert sorted(session["model_calls"] for session in user.json("sessions")) == [1, 2, 3]


def test_an_upstream_that_is_down_is_named_in_the_summary(user):
    done = user("run", "--upstream", "http://127.0.0.1:9", *python(ONE_CALL))
    assert done.returncode == 1
    assert "cannot reach the upstream http://127.0.0.1:9/v1/chat/completions: Connection refused" in done.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--", "no-such-agent"], "command not found"),
        (["--agent", "cursor", "--", "true"], "'cursor' is none of gemini, claude"),
        (["--timeout", "0", "--", "true"], "--timeout: must be"),
        (["--tag", "bare", "--", "true"], "NAME=VALUE"),
        (["--replay", "nothing", "--", "true"], "cannot replay 'nothing'"),
        (["--replay", "x", "--until", "2", "--", "true"], "--until: needs an --upstream"),
        (["--strict", "--", "true"], "--strict: means something only with --replay"),
    ],
)
def test_mistakes_get_one_line(user, args, message):
    assert message in one_line_error(user("run", *args))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_a_timeout_ends_all_that_the_command_started(user):
    stubborn = "trap '' TERM; echo $$; exec sleep 60"
    script = '(setsid sh -c "$0" &); env -i sh -c "$0" & echo $$; wait'
    command = [*SHIMTAP, *OFFLINE, "--timeout", "2", "--", "sh", "-c", script, stubborn]
    done = subprocess.run(command, env=user.env, capture_output=True, text=True, timeout=50, start_new_session=True)
    pids = [int(pid) for pid in done.stdout.split()]
    assert (done.returncode, len(pids)) == (124, 3)
    assert all(map(is_gone, pids))
    assert "timed out after 2 s" in done.stderr
    assert user.json("sessions")[0]["exit_code"] == 124


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_the_check_ends_it_and_keeps_the_runs_result(user, number):
    command = [*SHIMTAP, *OFFLINE, "--check", "sleep 60 & echo $!; wait", "--", "sh", "-c", "exit 7"]
    with subprocess.Popen(command, env=user.env, stderr=subprocess.PIPE, start_new_session=True) as process:
        sleeper = int(process.stderr.readline())
        process.send_signal(number)
        assert process.wait(30) == 128 + number
        assert is_gone(sleeper)
        assert b"exit 7, check interrupted" in process.stderr.read()
    [session] = user.json("sessions")
    assert (session["exit_code"], session["check_passed"]) == (7, None)


def test_a_key_in_the_command_or_a_tag_is_not_stored(user):
    key, tagged = "a-key-of-no-known-shape-1", "sk-ant-api03-" + "a1B2c3" * 8
    done = user.ok(*OFFLINE, "--tag", f"who={tagged}", "--", "echo", "--api-key", key)
    assert key in done.stdout
    stored = b"".join(file.read_bytes() for file in user.db.parent.glob("traces.db*"))
    assert b"--api-key" in stored
    assert key.encode() not in stored and tagged.encode() not in stored


def test_any_command_is_told_the_model_only_if_one_is_named(user):
    command = ["--", "sh", "-c", "echo $OPENAI_MODEL $ANTHROPIC_MODEL $GEMINI_MODEL"]
    assert user.ok(*OFFLINE, "--model", "m", *command).stdout.split() == ["m"] * 3
    assert user.ok(*OFFLINE, *command).stdout.split() == []


def test_a_run_that_dies_before_its_first_call_is_still_its_agents(user):
    assert user(*OFFLINE, "--agent", "Codex", "--", "false").returncode == 1
    [session] = user.json("sessions")
    assert (session["agent"], session["session"].partition("-")[0]) == ("codex", "codex")


@pytest.mark.parametrize(("dialect", "key"), [("messages", "mine"), ("chat", "shimtap")])
def test_forward_login_leaves_the_key_alone_only_where_a_login_can_go(user, dialect, key):
    gateway = ["--upstream", "http://127.0.0.1:9", "--upstream-dialect", dialect, "--forward-login"]
    done = user.ok("run", *gateway, "--", "printenv", "ANTHROPIC_API_KEY", ANTHROPIC_API_KEY="mine")
    assert done.stdout.strip() == key


@pytest.mark.parametrize(("window", "warned"), [(4096, True), (32_768, False)])
def test_a_window_that_cannot_hold_the_agents_prompt_is_named(user, window, warned):
    done = user.ok("run", "--upstream", "http://127.0.0.1:9", "--context-window", window, "--agent", "claude", "true")
    assert ("the first request of Claude Code alone" in done.stderr) == warned
