"""`run` leaves the user's state as a plain run would: all that the agent saved, and none of our settings."""

import json
import random
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.agents import user_files
from tests.agents.setups import save
from tests.commands import User
from tests.harness import Say, Upstream, Usage, agent_argv, run_command
from tests.harness.tasks import shell

FOLDERS = {  # as each agent finds its own
    "gemini": "${GEMINI_CLI_HOME:-$HOME}/.gemini",
    "pi": "${PI_CODING_AGENT_DIR:-$HOME/.pi/agent}",
}
NEEDS_SETTINGS = ["run", "--upstream", "offline", "--model", "m", "--context-window", 32_768]
CLEAN_TMP = 'rm -rf "$TMPDIR"/*'
GOOGLE_LOGIN = {"security": {"auth": {"selectedType": "oauth-personal"}}}


def user_with_files(base, agent):
    user = User(base, TMPDIR=str(base / "tmp"))
    (base / "tmp").mkdir()
    files = {"settings.json": "// mine\n{}\n", "GEMINI.md": "old\n", "oauth_creds.json": "{}", "skills/a": "a\n"}
    save(user.home / {"gemini": ".gemini", "pi": ".pi/agent"}[agent], files)
    return user


def in_its_folder(agent, *steps):
    return ["sh", "-c", "\n".join([f'cd "{FOLDERS[agent]}"', *steps, "true"])]


def contents(home):
    def described(path):
        if path.is_symlink():
            return path.readlink()
        return path.stat().st_mode, path.is_file() and path.read_bytes()

    return {path.relative_to(home): described(path) for path in home.rglob("*")}


def random_steps(rng):
    names = [
        "settings.json",
        "models.json",
        "GEMINI.md",
        "GEMINI.md.bak",
        "oauth_creds.json",
        "skills",
        "skills/a",
        "new",
    ]
    forms = ["echo {n} >> {a}", "echo {n} > {a}", "echo {n} > draft; mv draft {a}", "mv {a} {b}", "cp -r {a} {b}"]
    forms += ["rm -rf {a}", "mkdir {a}", "ln -s {a} {b}", "ln {a} {b}", "chmod 700 {a}", CLEAN_TMP]
    return [rng.choice(forms).format(n=n, a=rng.choice(names), b=rng.choice(names)) for n in range(40)]


def same_with_and_without_run(tmp_path, agent, steps):
    plain, wired = user_with_files(tmp_path / "plain", agent), user_with_files(tmp_path / "wired", agent)
    before = contents(plain.home)
    run_command(in_its_folder(agent, *steps), plain.folder, plain.env)
    wired.ok(*NEEDS_SETTINGS, "--agent", agent, "--", *in_its_folder(agent, *steps))
    assert contents(wired.home) == contents(plain.home) != before


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("agent", FOLDERS)
def test_any_file_operations_leave_the_same_folder_with_and_without_run(agent, seed, tmp_path):
    same_with_and_without_run(tmp_path, agent, random_steps(random.Random(seed)))


@pytest.mark.parametrize(
    "steps",
    [
        ["mv GEMINI.md GEMINI.md.bak", "echo new > GEMINI.md"],
        ["rm oauth_creds.json"],
        ["echo saved > new.md", "sleep 0.3", CLEAN_TMP, "sleep 0.3"],
    ],
    ids=["a backup and a new file", "a sign-out", "a cleaning of the temporary folder"],
)
def test_known_ways_to_lose_a_file(steps, tmp_path):
    same_with_and_without_run(tmp_path, "gemini", steps)


def test_two_runs_both_append_to_a_file_that_did_not_exist(tmp_path):
    user = user_with_files(tmp_path, "gemini")

    def append(own, other):
        meet = f"touch {user.folder}/{own}; until test -e {user.folder}/{other}; do sleep 0.05; done"
        user.ok(*NEEDS_SETTINGS, "--agent", "gemini", "--", *in_its_folder("gemini", meet, f"echo {own} >> NEW.md"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(append, ["one", "two"], ["two", "one"]))
    assert sorted((user.home / ".gemini/NEW.md").read_text().split()) == ["one", "two"]


def test_a_base_url_that_qwen_code_saves_during_a_tap_is_the_users_own_afterwards(tmp_path):
    user = User(tmp_path, OPENAI_BASE_URL="https://gateway.invalid:8/llm/v1")
    form = '// mine\r\n{"model": {"baseUrl": "%s"}}'
    saving = f"mkdir ~/.qwen; printf '{form}' $OPENAI_BASE_URL | tee ~/.qwen/settings.json"
    assert "127.0.0.1" in user.ok("run", "--agent", "qwen", "--", "sh", "-c", saving).stdout
    assert (user.home / ".qwen/settings.json").read_bytes().decode() == form % user.env["OPENAI_BASE_URL"]


def test_gemini_cli_with_a_google_login_is_given_our_settings_and_saves_none(tmp_path):
    user = User(tmp_path, "gemini", GOOGLE_LOGIN)
    del user.env["GEMINI_CLI_NO_RELAUNCH"]  # as people run it: it starts a copy of itself
    save(user.folder, {".gemini/settings.json": GOOGLE_LOGIN})
    before = contents(user.folder)

    def script(seen):
        if "<state_snapshot>" in seen.system:
            return "<state_snapshot>Little.</state_snapshot>"
        if seen.calls or len(seen.user_texts) > 2:
            return Say("".join(f"Line {number} is done. " for number in range(9000)), usage=Usage(45_000, 10))
        return Say(calls=[shell(seen, 'echo "[$NODE_OPTIONS]"')])

    with Upstream("chat", script) as upstream:
        run = ["run", "--upstream", upstream.url, "--context-window", 65_536, "--on-overflow", "error", "--"]
        user.ok(*run, *agent_argv("gemini", "Hi.", "m"))
        assert "[]" in upstream.model_calls[-1].results[0]
        user.ok(*run, *agent_argv("gemini", "And?", "m", ["--resume", "latest"]))
    assert "compaction" in [call["purpose"] for call in user.json("show", "last")["calls"]]
    assert contents(user.folder) == before
    assert user_files.read_json(user.home / ".gemini/settings.json")["security"] == GOOGLE_LOGIN["security"]


def test_pi_keeps_its_saved_list_of_models_and_stays_on_ours(tmp_path):
    user = User(tmp_path, "pi")
    provider = {"baseUrl": "http://127.0.0.1:9/v1", "api": "openai-completions", "apiKey": "k", "models": [{"id": "n"}]}
    files = {"settings.json": {"enabledModels": ["own/n"]}, "models.json": {"providers": {"own": provider}}}
    save(user.home / ".pi/agent", files)
    asks = [{"type": "set_model", "provider": "own", "modelId": "n"}, {"type": "prompt", "message": "Hi."}]
    answered = user.folder / "answered"
    with Upstream("chat", lambda seen: answered.touch() or "Hello.") as upstream:
        typing = "".join(f"echo {shlex.quote(json.dumps(ask))}; sleep 1; " for ask in asks)
        script = f"({typing} until test -e answered; do sleep 0.1; done) | pi --mode rpc"
        user.ok("run", "--upstream", upstream.url, "--timeout", 60, "--agent", "pi", "--", "sh", "-c", script)
    assert {name: user_files.read_json(user.home / ".pi/agent" / name) for name in files} == files


def test_gemini_cli_resumes_a_conversation_and_keeps_a_saved_setting(tmp_path):
    user = User(tmp_path, "gemini")
    settings = user.home / ".gemini/settings.json"
    before = user_files.read_json(settings)
    with Upstream("chat", ["First answer.", "Second answer."]) as upstream:
        run = ["run", "--upstream", upstream.url, "--context-window", 32_768, "--"]
        user.ok(*run, *agent_argv("gemini", "Remember the heron.", "m"))
        user.ok(*run, *agent_argv("gemini", "And?", "m", ["--resume", "latest"]))
        user.ok(*run, "gemini", "mcp", "add", "-s", "user", "notes", "true")
    assert upstream.model_calls[-1].assistant_texts[-1] == "First answer."
    saved = user_files.read_json(settings)
    assert saved.pop("mcpServers")["notes"]["command"] == "true"
    assert saved == before


def test_after_a_crash_a_plain_gemini_cli_finds_the_conversation(tmp_path):
    user = User(tmp_path, "gemini", TMPDIR=str(tmp_path))
    settings = user.home / ".gemini/settings.json"
    before = settings.read_bytes()
    then_crash = '"$@"; kill -9 $PPID'
    command = ["sh", "-c", then_crash, "sh", *agent_argv("gemini", "Remember the heron.", "m")]
    crashed = user("run", "--upstream", "offline", "--agent", "gemini", "--", *command)
    assert crashed.returncode == -9
    assert settings.read_bytes() == before
    listed = run_command(["gemini", "--list-sessions"], user.folder, user.env | {"GEMINI_API_KEY": "dummy"})
    assert "Remember the heron." in listed.stdout


@pytest.mark.parametrize(
    ("agent", "resume"),
    [("claude", "--continue"), ("opencode", "--continue"), ("pi", "--continue"), ("qwen", "--continue")],
)
def test_other_agents_resume_and_their_settings_hold_nothing_of_ours(agent, resume, tmp_path):
    user = User(tmp_path, agent)
    with Upstream("chat", lambda seen: "An answer.") as upstream:
        run = ["run", "--upstream", upstream.url, "--model", "m", "--context-window", 65_536, "--"]
        user.ok(*run, *agent_argv(agent, "Remember the heron."))
        user.ok(*run, *agent_argv(agent, "And?", args=[resume]))
    assert any("heron" in str(seen.user_texts) and "And?" in seen.user_texts[-1] for seen in upstream.model_calls)
    settings = [
        path for path in user.home.rglob("*.json*") if path.name.startswith(("settings", "models.", "opencode."))
    ]
    assert not [path for path in settings if "shimtap" in path.read_text()]


def test_a_package_that_pi_installs_is_in_effect_with_and_without_us(tmp_path):
    user = User(tmp_path, "pi")
    skill = user.folder / "package/skills/verse/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: verse\ndescription: Writes limericks.\n---\n")
    with Upstream("chat", ["Hello."]) as upstream:
        user.ok("run", "--upstream", upstream.url, "--", "pi", "install", user.folder / "package")
        saved = (user.home / ".pi/agent/settings.json").read_text()
        assert user.run_agent("Hi.", "--upstream", upstream.url).returncode == 0
    assert "Writes limericks." in upstream.model_calls[0].system
    assert json.loads(saved) == {"packages": ["../../../work/package"]}
    assert (user.home / ".pi/agent/settings.json").read_text() == saved
