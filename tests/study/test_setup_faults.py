"""What is never the agent's fault, and what must not change under a study."""

import math
import secrets
import shutil
import sys

import pytest

from tests.commands import one_line_error
from tests.harness import Raw, Upstream, need
from tests.study.lab import DONE, TOY, Researcher, answer, processes_with, toy, write_task

pytestmark = pytest.mark.slow


def test_an_upstream_that_hangs_is_not_scored_and_an_agent_that_hangs_is(tmp_path):
    user = Researcher(tmp_path)
    with Upstream("chat", [Raw([b"{}"], wait=math.inf), answer("sleep 300")]) as upstream:
        assert user.study(upstream, *toy("a"), "--timeout", 4).returncode == 0
    report = user.report()
    assert [run["result"] for run in (*report["spoiled"], *report["runs"])] == ["outage", "timed_out"]
    assert sorted(each["verdict"] for each in user.json("compare", "--tag", "study=s")) == ["outage", "timed_out"]


def test_a_missing_program_is_not_scored_and_a_command_that_calls_no_model_is(tmp_path):
    user = Researcher(tmp_path)
    agents = ["gone=sh -c no-such-agent {prompt}", "idle=false {prompt}", "plain=touch done.txt {prompt}"]
    with Upstream("chat") as upstream:
        done = user.study(upstream, *(word for agent in agents for word in ("--agent", agent)))
    assert done.returncode == 1 and "the agent did not start" in done.stderr
    assert "the command of 'plain' has no {model}, so it is told no model" in done.stderr
    assert {run["agent"]: run["result"] for run in user.report()["runs"]} == {"idle": "crashed", "plain": "passed"}


def test_a_full_disk_is_not_scored(tmp_path):
    need(shutil.which("bwrap"), "bubblewrap")
    user = Researcher(tmp_path)
    user.prefix = ["bwrap", "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", str(user.temp)]
    with Upstream("chat", [answer("cat /dev/zero > big; touch done.txt"), answer()]) as upstream:
        done = user.study(upstream, *toy("a"))
    assert done.returncode == 0 and "is full" in done.stderr, done.stderr
    assert [(run["attempt"], run["result"]) for run in user.report()["runs"]] == [(2, "passed")]


def test_endless_output_takes_no_room(tmp_path):
    user = Researcher(tmp_path)
    flood = "head -c 300000000 /dev/zero | tr '\\0' x; echo; stat -L -c '%F' /dev/stdout; touch done.txt"
    with Upstream("chat", [answer(flood)]) as upstream:
        assert "1 passed" in user.study(upstream, *toy("a")).stderr
    output = user.json("show", "last")["evidence"]["output"]
    assert len(output) <= 32_000 and output.endswith("x\nfifo\n")


def test_folders_that_are_locked_or_nested_without_end_are_scored_and_removed(tmp_path):
    nest = "import os; [(os.mkdir('d'), os.chdir('d')) for _ in range(3000)]"
    user = Researcher(tmp_path)
    with Upstream("chat", [answer(f'touch done.txt; mkdir -p a/b; chmod 0 a; python3 -c "{nest}"')]) as upstream:
        assert "1 of 1 run done, 1 passed" in user.study(upstream, *toy("a")).stderr
    assert not any(user.temp.iterdir())


def test_with_no_sandbox_a_disguised_daemon_still_ends_with_its_run(tmp_path):
    need(sys.platform == "linux", "Linux")
    user, title = Researcher(tmp_path), f"innocent-{secrets.token_hex(4)}"
    daemon = f"(setsid env -i bash -c 'cd /; exec -a {title} sleep 300' >/dev/null 2>&1 &); sleep 0.2"
    count = f'test "$(grep -ls ^{title} /proc/*/cmdline | wc -l)" = 1 && touch done.txt'
    with Upstream("chat", lambda seen: answer(f"{daemon}; {count}")) as upstream:
        assert "2 passed" in user.study(upstream, *toy("a"), "--repeat", 2).stderr
    assert not processes_with(title)


def test_a_token_that_a_failing_setup_prints_is_kept_nowhere(tmp_path):
    tokens = ["made-up-9f8e7d6c5b4a", "made4up1a2b3c4d5e6f", f"ghp_{'a1B2' * 9}"]
    once = f"test -e {tmp_path}/rehearsed || exec touch {tmp_path}/rehearsed"
    setup = f"{once}\necho {'x' * 150} $MY_TOKEN password={tokens[1]} {tokens[2]} $MY_TOKEN; exit 1"
    user = Researcher(tmp_path, {"done": DONE | {"setup.sh": setup}}, MY_TOKEN=tokens[0])
    with Upstream("chat") as upstream:
        logs = [user.study(upstream, *toy("a")).stderr for _ in ("in the runs", "in the rehearsal")]
    assert all("setup.sh failed: xxx" in log for log in logs)
    assert "setup.sh failed" in (report := user.ok("study", "report", "s", "--json").stdout)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("traces.db*")).decode(errors="replace")
    assert [token for token in tokens for text in (*logs, report, stored) if token[:10] in text] == []


def test_a_study_goes_on_only_with_what_it_began_with(tmp_path):
    task = DONE | {"wanted.txt": "1", "check.sh": f"{DONE['check.sh']}# see ../../oracle"}
    user = Researcher(tmp_path, {"done": task})
    script = write_task(user.folder, {"agent.py": TOY.read_text(), "oracle/x": "1"}) / "agent.py"
    agent = ["--agent", f"a={sys.executable} agent.py a {{model}} {{prompt}} "]
    with Upstream("chat", lambda seen: answer()) as upstream, Upstream("chat") as other:
        with_key = upstream.url.replace("//", "//me:made-up-pass-1@")
        assert user.study(upstream, *agent, "--upstream", f"{with_key}/v1").returncode == 0
        more = [*agent, "--repeat", 2]
        assert f"upstream was {upstream.url}/v1 and is now {other.url}/v1" in one_line_error(user.study(other, *more))
        assert "wrap was not set and is now env" in one_line_error(user.study(upstream, *more, "--wrap", "env"))
        for file, complaint in {
            script: "a script of 'a' has changed",
            user.folder / "tasks/done/wanted.txt": "the task 'done' has changed",
            user.folder / "oracle/x": "the task 'done' has changed",
        }.items():
            before = file.read_text()
            file.write_text(f"{before}\n# more")
            assert complaint in one_line_error(user.study(upstream, *more))
            file.write_text(before)
        report = user.report()
        assert "2 of 2 runs done" in user.study(upstream, *more).stderr
    assert "made-up-pass" not in str(report) and report["command"].startswith("shimtap study run tasks --name s ")
    assert [report["conditions"][name] for name in ("upstream", "sandbox")] == [f"{upstream.url}/v1", "none"]
