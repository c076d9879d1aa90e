import os
import shutil
import signal
import subprocess

import psutil
import pytest

from proxy.agents import AGENTS
from proxy.base.settings import Settings
from proxy.runner.study.agent_spec import agent_specs
from proxy.runner.study.conditions import conditions_of
from proxy.runner.study.installs import Install, install_of
from proxy.runner.study.plan import Plan
from tests.commands import SHIMTAP, one_line_error
from tests.harness import Fail, Upstream, need
from tests.study.lab import DONE, Researcher, answer, toy, wait_until, write_task


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "exit_code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_study_that_is_ended_leaves_nothing_behind_and_goes_on_where_it_stopped(tmp_path, ending, exit_code):
    user, pid_file = Researcher(tmp_path), tmp_path / "pid"
    stubborn = f"trap '' INT TERM; setsid sleep 300 & echo $! > {pid_file}; sleep 300"
    with Upstream("chat", [answer(), answer(stubborn, tokens=9000), answer()]) as upstream:
        process = user.start(upstream, *toy("a"), "--repeat", 2)
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        os.killpg(process.pid, ending)
        log = process.communicate(timeout=100)[1]
        assert process.returncode == exit_code and "Traceback" not in log
        wait_until(lambda: not is_running(int(pid_file.read_text())) and not os.listdir(user.temp))

        resumed = user.study(upstream, *toy("a"), "--repeat", 2)
        assert resumed.returncode == 0 and "1 run to make, of 2" in resumed.stderr
    report = user.report()
    [cell] = report["cells"]
    assert (cell["runs"], cell["passed"], cell["input_tokens"]["max"]) == (2, 2, 100)
    assert [run["result"] for run in report["spoiled"]] == ["interrupted"]


@pytest.mark.slow
def test_a_study_survives_the_death_of_all_its_processes_at_once(tmp_path):
    user, begun = Researcher(tmp_path), tmp_path / "begun"
    with Upstream("chat", [answer(f"touch {begun}; sleep 300"), answer()]) as upstream:
        process = user.start(upstream, *toy("a"))
        wait_until(begun.exists)
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for step in (psutil.Process.suspend, psutil.Process.kill):
            for member in family:
                step(member)
        process.communicate()
        assert user.study(upstream, *toy("a")).returncode == 0
    report = user.report()
    assert [(run["attempt"], run["result"]) for run in report["runs"]] == [(2, "passed")]
    assert [run["tags"]["unscored"] for run in report["spoiled"]] == ["interrupted"]


@pytest.mark.slow
def test_a_run_is_fresh_and_what_it_left_is_kept_without_credentials(tmp_path):
    key = "sk-made-up-0123456789abcdef"
    task = DONE | {"files/notes.txt": "one\n", "setup.sh": "echo set > up.txt"}
    user = Researcher(tmp_path, {"done": task}, SHIMTAP_UPSTREAM_KEY=key, XDG_CONFIG_HOME=str(tmp_path))
    (user.home / "MEMORY.md").touch()
    look = "echo folder: $(ls -A) home: $(ls -A $HOME) $XDG_CONFIG_HOME $SHIMTAP_DB. $(find .. -name check.sh)."
    litter = f"touch ~/left; echo {key} | tee -a notes.txt; seq 100000"
    with Upstream("chat", lambda seen: answer(f"{look}; {litter}")) as upstream:
        done = user.study(upstream, *toy("a"), "--repeat", 2, "--tag", "box=ci")
    assert done.returncode == 0, done.stderr
    assert "failed its check (no done.txt)" in done.stderr

    row = user.rows()[1]
    assert (row["tag_box"], row["tag_study"], row["tag_repeat"]) == ("ci", "s", "2")
    evidence = user.json("show", row["session"])["evidence"]
    assert evidence["output"].startswith("folder: notes.txt up.txt home: . .\n")
    assert evidence["output"].endswith("\n100000\n") and len(evidence["output"]) <= 32_000
    assert evidence["check_output"] == "no done.txt\n"
    assert evidence["diff"].startswith("--- a/notes.txt\n+++ b/notes.txt\n@@ -1 +1,2 @@\n one\n+")
    assert key not in str(evidence)
    assert "no done.txt" in user.ok("show", row["session"]).stdout


@pytest.mark.slow
def test_nothing_is_spent_on_a_mistake_or_without_consent(tmp_path):
    user = Researcher(tmp_path)
    with Upstream("chat") as upstream:
        unasked = [word for word in user.command(upstream, *toy("a"), "--repeat", 3) if word != "--yes"]
        asked = subprocess.run([*SHIMTAP, *unasked], cwd=user.folder, env=user.env, input=b"n\n", capture_output=True)
        assert asked.returncode == 1
        assert b"3 runs to make" in asked.stderr and b"every command approved and no sandbox" in asked.stderr

        assert "command not found" in one_line_error(user.study(upstream, "--agent", "codex"))
        unpriced = user.study(upstream, *toy("a"), "--model", "zzz", "--max-total-cost", 1)
        assert "no price is known for 'zzz'" in one_line_error(unpriced)
        assert "cannot write to the run's folder" in user.study(upstream, *toy("a"), "--wrap", "false").stderr
        write_task(user.folder / "tasks/lax", DONE | {"check.sh": "no-such-tool; true"})
        write_task(user.folder / "tasks/unready", DONE | {"setup.sh": "echo no database >&2; exit 3"})
        broken = user.study(upstream, *toy("a"))
        assert broken.returncode == 1 and "unready/setup.sh failed: no database" in broken.stderr
        assert "'lax' needs no-such-tool" in broken.stderr and "'lax' passes before any work" in broken.stderr
    assert not upstream.model_calls


@pytest.mark.slow
def test_the_study_stops_at_its_total_cost_and_counts_earlier_commands(tmp_path):
    user = Researcher(tmp_path)
    with Upstream("chat", lambda seen: answer(tokens=500_000)) as upstream:  # a dollar
        for _ in range(2):
            stopped = user.study(upstream, *toy("a"), "--repeat", 5, "--max-total-cost", 1)
            assert stopped.returncode == 1 and "it has spent $1.00, and reached --max-total-cost" in stopped.stderr
            assert len(upstream.model_calls) == 1


@pytest.mark.slow
def test_a_lasting_outage_and_a_wrong_key_are_never_scored(tmp_path):
    user = Researcher(tmp_path)
    with Upstream("chat", [*[Fail(503)] * 3, Fail(401, "wrong key")]) as upstream:
        down = user.study(upstream, *toy("a"))
        assert down.returncode == 1 and "unscored 3 times" in down.stderr
        refused = user.study(upstream, *toy("a"), "--repeat", 9)
        assert refused.returncode == 1 and "refuses a's calls, with 401" in refused.stderr
    report = user.report()
    [cell] = report["cells"]
    assert (cell["runs"], cell["spoiled"], cell["pending"], cell["interval"]) == (0, 4, 9, None)
    assert cell["input_tokens"]["median"] is None
    assert [run["tags"]["unscored"] for run in report["spoiled"]] == ["outage"] * 3 + ["refused"]
    assert "9 runs still to make" in user.ok("study", "report", "s").stdout


def test_bubblewrap_keeps_an_agent_in_its_folder(tmp_path):
    need(shutil.which("bwrap"), "bubblewrap")
    user = Researcher(tmp_path)
    wrap = "bwrap --ro-bind / / --dev /dev --bind {root} {root} --die-with-parent"
    with Upstream("chat", [answer(f"touch {tmp_path}/outside; touch done.txt")]) as upstream:
        done = user.study(upstream, *toy("a"), "--wrap", wrap)
    assert "1 of 1 run done, 1 passed" in done.stderr
    assert not (tmp_path / "outside").exists()


def test_agents_take_turns_and_every_round_is_whole():
    names = {"name": "s", "tasks": dict.fromkeys("tu"), "agents": dict.fromkeys("abc"), "models": ["m"]}
    slots = Plan(**names, repeat=2, timeout_s=1, wrap=[], tags={}, settings=Settings()).slots()
    assert "".join(slot.agent for slot in slots) == "abc" + "bca" + "bca" + "cab"
    assert [(slot.repeat, slot.task) for slot in slots[::3]] == [(1, "t"), (1, "u"), (2, "t"), (2, "u")]


def test_an_own_command_works_from_a_run_s_folder_and_takes_the_prompt_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(write_task(tmp_path, {"agent.py": "", "run": ""}))
    spec = agent_specs(["mine=env agent.py run --model={model} {prompt} {other}"])["mine"]
    _, *words = spec.launch("say {model}; $HOME", "m").command
    assert words == [str(tmp_path / "agent.py"), "run", "--model=m", "say {model}; $HOME", "{other}"]


def test_an_install_is_its_package_with_what_that_depends_on(tmp_path):
    manifest = '{"name": "@openai/codex", "version": "1.2", "optionalDependencies": {"here": "1", "absent": "1"}}'
    files = {"@openai/codex/package.json": manifest, "@openai/codex/bin/codex.js": "x" * 10}
    modules = write_task(tmp_path / "node_modules", files | {"here/binary": "x" * 500, "other/big": "x" * 9000})
    found = install_of(AGENTS["codex"], modules / "@openai/codex/bin/codex.js")
    assert found == Install("1.2", len(manifest) + 510)
    assert install_of(AGENTS["codex"], write_task(tmp_path, {"codex": "#!/bin/sh\n"}) / "codex") == Install()


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("--db=postgresql://u:p@w@h/db?password=pw", "--db=postgresql://h/db"),
        ("a=cmd --url http://u:pw@h/?key=k1 {prompt}", "'a=cmd --url http://h/ {prompt}'"),
        ("a=cmd --api-key abc {prompt}", "'a=cmd --api-key [removed] {prompt}'"),
        ("http://[x", "'http://[x'"),
        ("caf\udce9", "'caf\\udce9'"),
    ],
)
def test_the_command_that_repeats_a_study_holds_no_credential_and_can_be_stored(typed, kept):
    assert conditions_of(Plan(settings=Settings(), tasks={}), {}, ["shimtap", typed]).command == f"shimtap {kept}"
