"""A recording that one user commits to a repository, and that CI replays as another."""

import shutil
import subprocess

import pytest

from tests.commands import User
from tests.harness import NATIVE, Say, Upstream, need, side_reply
from tests.harness.tasks import call, shell
from tests.replay.test_real_agents import MODELS

RECIPE = ["--replay", "session.jsonl", "--fail-on", "results,unused,check", "--check", "sh test.sh"]
PROMPT = "Make the test pass."
TEST = 'test "$(cat answer.txt)" = {} && echo passed || {{ echo BROKEN; exit 1; }}\n'


def git(user, *args):
    identity = ["-c", f"user.name={user.home.parent.name}", "-c", "user.email=someone@example.com"]
    subprocess.run(["git", *identity, *args], cwd=user.folder, env=user.env, check=True, capture_output=True)


def commit(user, message):
    git(user, "add", "--all")
    git(user, "commit", "--message", message)


def fixing(user):
    """The model. It names the folders in full, as models do."""

    def step(seen):
        if side := side_reply(seen):
            return side
        match [result.count("BROKEN") for result in seen.results]:
            case []:
                return Say(calls=[shell(seen, f"cp {user.home}/answer {user.folder}/answer.txt")])
            case [_] | [_, 1, _]:
                return Say(calls=[shell(seen, "sh test.sh")])
            case [_, 1]:
                return Say(calls=[shell(seen, "echo 43 > answer.txt")])
        return Say(f"Done in {len(seen.results)} steps.")

    return step


def person(base, agent):
    user = User(base, agent)
    (user.home / "answer").write_text("42\n")
    return user


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_a_committed_recording_passes_fails_when_a_test_breaks_and_is_recorded_again(agent, tmp_path):
    need(shutil.which("git"), "git")
    model = MODELS.get(agent)
    author, ci = person(tmp_path / "author", agent), person(tmp_path / "ci", agent)
    (author.folder / "test.sh").write_text(TEST.format(42))
    (author.folder / ".gitignore").write_text("answer.txt\n")
    git(author, "init")
    commit(author, "Add a test")
    with Upstream(NATIVE[agent], fixing(author)) as upstream:
        live = ["--upstream", upstream.url, "--upstream-dialect", NATIVE[agent]]
        assert author.run_agent(PROMPT, *live, model=model).returncode == 0
        author.ok("export", "-o", "session.jsonl")
        commit(author, "Add the recording")
        shutil.rmtree(author.home)

        def in_ci(*options):
            git(ci, "clean", "-xf")
            return ci.run_agent(PROMPT, *options, model=model)

        git(ci, "clone", author.folder, ".")
        passed = in_ci(*RECIPE)
        assert passed.returncode == 0, passed.stderr
        assert "drift in context, from call 1" in passed.stderr and "+++" not in passed.stderr

        (ci.folder / "test.sh").write_text(TEST.format(43))
        commit(ci, "Change the answer")
        broken = in_ci(*RECIPE)
        assert broken.returncode == 3
        assert "the replay failed: a tool result changed, the check failed\n  drift at call 3" in broken.stderr

        asked = len(upstream.model_calls)
        recorded_again = in_ci("--replay", "session.jsonl", "--on-drift", "live", *live)
    assert (recorded_again.returncode, upstream.refusals) == (0, []), recorded_again.stderr
    assert [len(seen.results) for seen in upstream.model_calls[asked:]] == [2, 3, 4]
    ci.ok("export", "-o", "session.jsonl")
    commit(ci, "Record it again")
    again = in_ci(*RECIPE)
    assert again.returncode == 0, again.stderr
    assert "Done in 4 steps." in again.stdout


def test_a_failed_check_fails_the_run_only_when_asked(tmp_path):
    user = User(tmp_path)
    options = ["run", "--upstream", "offline", "--check", "false"]
    assert user(*options, "--", "true").returncode == 0
    assert user(*options, "--fail-on", "check", "--", "true").returncode == 3
    assert user(*options, "--fail-on", "check", "--", "sh", "-c", "exit 7").returncode == 7


def delegating(seen):
    """Codex starts a subagent, and waits for it by the id that it made up."""
    if "Say pong." in seen.user_texts[-1]:
        return "pong"
    if not seen.results:
        return Say(calls=[call(seen, "multi_agent_v1__spawn_agent", message="Say pong.")])
    if len(seen.results) == 1:
        agent_id = seen.results[0].split('"')[3]
        return Say(calls=[call(seen, "multi_agent_v1__wait_agent", targets=[agent_id])])
    return "It said pong." if "pong" in seen.results[1] else f"It said {seen.results}"


def test_codex_waits_for_the_subagent_that_it_has_now(tmp_path):
    then, now = User(tmp_path / "then", "codex"), User(tmp_path / "now", "codex")
    with Upstream("chat", delegating) as upstream:
        done = then.run_agent("Delegate.", "--upstream", upstream.url, model="m")
    assert "It said pong." in done.stdout, done.stderr
    then.ok("export", "-o", tmp_path / "session.jsonl")
    done = now.run_agent("Delegate.", "--replay", tmp_path / "session.jsonl", "--fail-on", "results,unused", model="m")
    assert done.returncode == 0, done.stderr
