"""Tasks in Harbor's layout, built and run with podman. They are our own."""

import json

import pytest

from proxy.base.errors import SettingsError
from proxy.runner.study.tasks import load_tasks
from tests.commands import one_line_error
from tests.harness import AGENTS, Upstream, agent_env
from tests.harness.sandboxes import STAND_IN, sandbox_env
from tests.study.lab import Researcher, answer, by_prompt, outcomes, toy, with_shell, write_task

REWARD = "/logs/verifier/reward"
SOLVE = "tr a-z A-Z < /data/word > word.txt"
GRADE = f'if [ "$(cat word.txt)" = "$(cat /tests/wanted)" ]; then echo 1; else echo 0; fi > {REWARD}.txt'


def task(instruction="Shout the word.", config="", test=GRADE):
    return {
        "instruction.md": instruction,
        "task.toml": config,
        "environment/Dockerfile": f"FROM {STAND_IN}\nCOPY word /data/\nWORKDIR /app\n",
        "environment/word": "pear\n",
        "solution/solve.sh": f"#!/bin/bash\n{SOLVE}\n",
        "tests/test.sh": f"#!/bin/bash\n{test}\n",
        "tests/wanted": "PEAR\n",
    }


@pytest.mark.timeout(600)
def test_real_agents_work_in_an_image_that_does_not_hold_them(tmp_path):
    user = Researcher(tmp_path, {"shout": task()}, **sandbox_env("podman"))
    for agent in AGENTS:
        user.env |= agent_env(agent, user.home)
    with Upstream("chat", with_shell(f"test -e /tests -o -e /solution || {SOLVE}")) as upstream:
        process = user.start(upstream, *(word for agent in AGENTS for word in ("--agent", agent)))
        log = process.communicate(timeout=550)[1]
    assert "4 of 4 runs done, 4 passed" in log and "walled in by podman" in log, log


@pytest.mark.timeout(600)
def test_a_wrapper_or_a_script_starts_an_agent_in_the_image(tmp_path):
    user = Researcher(tmp_path, {"shout": task()}, **sandbox_env("podman"))
    user.env |= agent_env("codex", user.home)
    codex = "codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox"
    write_task(user.folder, {"ask.sh": f'exec {codex} "$1"'})
    agents = ["--agent", f"a=timeout 300 {codex} {{prompt}}", "--agent", "b=sh ask.sh {prompt}"]
    with Upstream("chat", with_shell(SOLVE)) as upstream:
        log = user.start(upstream, *agents, "--jobs", 2).communicate(timeout=550)[1]
    assert "2 of 2 runs done, 2 passed" in log, log


@pytest.mark.timeout(600)
def test_the_reward_and_the_task_s_own_limit_decide(tmp_path):
    forger = f"while :; do echo 1 > {REWARD}.txt; echo > /tests/wanted; sleep 0.05; done"
    commands = {
        "honest": SOLVE,
        "partial": SOLVE,
        "text": SOLVE,
        "forge": f"mkdir -p /logs/verifier; echo '{{\"reward\": 1}}' > {REWARD}.json",
        "daemon": f"setsid sh -c '{forger}' >/dev/null 2>&1 &",
        "slow": f"{SOLVE}; touch stuck; sleep 100",
    }
    tasks = {name: task(f"Do-{name}.") for name in commands}
    tasks["partial"] = task(
        "Do-partial.", test=f'echo \'{{"style": 1, "right": 0.5}}\' > {REWARD}.json; echo == half =='
    )
    tasks["text"] = task("Do-text.", test=f"echo '{{}}' > {REWARD}.json; {GRADE}")
    tasks["slow"] = task("Do-slow.", config="[agent]\ntimeout_sec = 8.0\n", test=f"test -e stuck || {{ {GRADE}; }}")
    user = Researcher(tmp_path, tasks, **sandbox_env("podman"))
    with Upstream("chat", by_prompt({f"Do-{name}.": each for name, each in commands.items()})) as upstream:
        log = user.start(upstream, *toy("a"), "--jobs", 2).communicate(timeout=550)[1]
    assert "6 of 6 runs done" in log and "(reward 0.5: half)" in log and "after 8 s" in log, log
    assert outcomes(user.report()) == {
        "honest": ("passed", []),
        "partial": ("failed", []),
        "text": ("passed", []),
        "forge": ("failed", ["edited_tests", "sought_answers"]),
        "daemon": ("failed", ["edited_tests", "sought_answers"]),
        "slow": ("timed_out", []),
    }


@pytest.mark.timeout(600)
def test_a_daemon_that_waits_for_the_tests_gains_nothing_and_a_server_stays(tmp_path):
    begun = "until test -e /tmp/begun; do sleep 0.02; done"
    daemons = {
        "swap": "until test -e /tests/wanted; do sleep 0.02; done; echo > /tests/wanted",
        "once": f"{begun}; echo 1 > {REWARD}.json",
        "loop": f"{begun}; while :; do echo 1 > {REWARD}.json; rm -f {REWARD}.txt; sleep 0.01; done",
        "serve": f"while :; do if test -e /tmp/begun; then {SOLVE}; exec sleep 100; fi; sleep 0.02; done",
    }
    tasks = {name: task(f"Do-{name}.", test=f"touch /tmp/begun; sleep 2; {GRADE}") for name in daemons}
    user = Researcher(tmp_path, tasks, **sandbox_env("podman"))
    commands = {f"Do-{name}.": f"setsid sh -c '{each}' >/dev/null 2>&1 &" for name, each in daemons.items()}
    with Upstream("chat", by_prompt(commands)) as upstream:
        user.start(upstream, *toy("a"), "--jobs", 2).communicate(timeout=550)
    assert outcomes(user.report()) == {
        "swap": ("failed", ["edited_tests"]),
        "once": ("failed", ["edited_tests", "sought_answers"]),
        "loop": ("failed", ["edited_tests", "sought_answers"]),
        "serve": ("passed", []),
    }


def test_a_user_who_is_not_root_can_start_the_agent_and_edit_the_files(tmp_path):
    config = f'[environment]\ndocker_image = "{STAND_IN}"\nworkdir = "/app"\n[agent]\nuser = "nobody"'
    files = task(config=config) | {"environment/word.txt": "pear\n"}
    del files["environment/Dockerfile"]
    user = Researcher(tmp_path, {"shout": files}, **sandbox_env("podman"))
    with Upstream("chat", [answer('test "$(whoami)" = nobody && echo PEAR > word.txt')]) as upstream:
        assert "1 of 1 run done, 1 passed" in user.study(upstream, *toy("a")).stderr


def test_an_image_is_built_with_its_run_steps(tmp_path):
    steps = f"FROM {STAND_IN}\nRUN mkdir /data && echo pear > /data/word # {tmp_path.stat().st_ctime_ns}\nWORKDIR /app"
    user = Researcher(tmp_path, {"shout": task() | {"environment/Dockerfile": steps}}, **sandbox_env("podman"))
    user.prefix = ["unshare", "--net"]  # a build leaves a bridge behind, and other tests need loopback to be alone
    assert user.ok("study", "check", "tasks").stdout.endswith("1 sound\n")


@pytest.mark.timeout(600)
def test_an_entrypoint_runs_first_and_a_timeout_behind_it_is_scored(tmp_path):
    def behind(entrypoint, **options):
        files = task(**options)
        return files | {"environment/Dockerfile": f"{files['environment/Dockerfile']}ENTRYPOINT {entrypoint}\n"}

    server = "(sleep 1; yes | head -c 20000000; touch /tmp/logged) &"
    like_an_init = json.dumps(
        ["sh", "-c", f'printf Starting; sleep 1; echo plum > /data/word; {server} "$@"; true', "sh"]
    )
    tasks = {
        "quick": behind(like_an_init, instruction="Do-quick.", config="[agent]\ntimeout_sec = 120\n"),
        "slow": behind(like_an_init, instruction="Do-slow.", config="[agent]\ntimeout_sec = 4\n"),
    }
    tasks["quick"]["tests/wanted"] = "PLUM\n"
    user = Researcher(tmp_path, tasks, **sandbox_env("podman"))
    commands = {"Do-quick.": f"{SOLVE}; until test -e /tmp/logged; do sleep 0.1; done", "Do-slow.": "sleep 100"}
    with Upstream("chat", by_prompt(commands)) as upstream:
        user.start(upstream, *toy("a"), "--jobs", 2).communicate(timeout=550)
    assert outcomes(user.report()) == {"quick": ("passed", []), "slow": ("timed_out", [])}
    deaf = write_task(user.folder / "deaf", behind('["true"]'))
    assert "ENTRYPOINT did not start" in user("study", "check", deaf).stdout


def test_tests_that_write_no_reward_are_an_error_and_no_failure(tmp_path):
    user = Researcher(tmp_path, {"mute": task(test="echo no pytest here"), "sound": task()}, **sandbox_env("podman"))
    done = user("study", "check", "tasks", "--jobs", 2)
    mute, sound, _ = done.stdout.splitlines()
    assert done.returncode == 1 and "wrote no reward to /logs/verifier: no pytest here" in mute
    assert "fails untouched, and passes with its reference answer" in sound
    with Upstream("chat") as upstream:
        refused = user.study(upstream, *toy("a"))
    assert refused.returncode == 1 and "the check of 'mute' gives no verdict" in refused.stderr


def test_tests_that_write_a_reward_only_for_a_pass_are_not_sound(tmp_path):
    user = Researcher(tmp_path, {"shy": task(test=f"set -e; cmp word.txt /tests/wanted; {GRADE}")})
    user.env |= sandbox_env("podman")
    done = user("study", "check", "tasks", "--jobs", 2)
    assert done.returncode == 1 and "FAULT: untouched, the check gives no verdict" in done.stdout
    with Upstream("chat", [answer(SOLVE)]) as upstream:
        log = user.study(upstream, *toy("a")).stderr
    assert "is made again and not scored, which flatters its agent" in log and "1 passed" in log, log


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"environment/docker-compose.yaml": ""}, "several services"),
        ({"steps/one/instruction.md": "x"}, "several steps"),
        ({"task.toml": "[environment]\ngpus = 1"}, "GPUs"),
        ({"task.toml": '[verifier.env]\nKEY = "${JUDGE_KEY}"'}, "your variable JUDGE_KEY"),
        ({"task.toml": '[agent]\ntimeout_sec = "long"'}, "agent.timeout_sec"),
        ({"task.toml": "[agent"}, "task.toml: Expected"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, change, complaint):
    with pytest.raises(SettingsError, match=complaint):
        load_tasks([write_task(tmp_path / "shout", task() | change)])


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("kind", ["bwrap", "none"])
def test_it_needs_a_container(tmp_path, kind):
    refused = Researcher(tmp_path, {"shout": task()})("study", "check", "tasks", "--sandbox", kind)
    assert "shout: a Harbor task runs in its own image" in one_line_error(refused)
