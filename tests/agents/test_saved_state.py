"""`run` leaves the user's state as a plain run would: all that the agent saved, and none of our settings."""

import json
import random
import time

import pytest

from proxy.agents import jsonc
from proxy.agents.launching import Overlay
from proxy.runner.overlay import mounted
from proxy.runner.settings_edit import with_changes
from shims.jsonio import merged
from tests.commands import User
from tests.harness import Upstream, agent_argv, run_command

OURS = {"security": {"login": "ours"}}
THEIRS = '// mine\n{\n  "theme": "dark", // at night\n  "security": {"login": "google"},\n}\n'


@pytest.fixture
def real(tmp_path):
    folder = tmp_path / "real"
    folder.mkdir()
    (folder / "settings.json").write_text(THEIRS)
    return folder


def view_of(real, place):
    return mounted(Overlay("X", real, {"settings.json": OURS}, subfolders=("chats",), logins=("login",)), place)


def save(view, **changes):
    """As agents do it: a new file takes the old one's place."""
    (view / "draft").write_text(json.dumps(merged(jsonc.read(view / "settings.json"), changes)))
    (view / "draft").replace(view / "settings.json")


def test_a_run_that_saves_nothing_changes_nothing(real, tmp_path):
    with view_of(real, tmp_path / "view"):
        assert jsonc.read(tmp_path / "view/settings.json") == {"theme": "dark", **OURS}
    assert (real / "settings.json").read_text() == THEIRS


def test_two_runs_at_once_both_keep_what_they_saved_and_the_comments_stay(real, tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    with view_of(real, one), view_of(real, two):
        save(one, servers={"a": f"{one}/a.js"}, security={"trust": True})
        save(two, servers={"b": "b"})
        (one / "new/deep").mkdir(parents=True)
        for name in ("new/deep/file", "chats/1", "login"):
            (one / name).write_text("kept")
        (two / "skill").symlink_to(tmp_path / "a skill")
    assert (real / "skill").readlink() == tmp_path / "a skill"
    assert jsonc.read(real / "settings.json") == {
        "theme": "dark",
        "security": {"login": "google", "trust": True},
        "servers": {"a": f"{real}/a.js", "b": "b"},
    }
    assert (real / "settings.json").read_text().startswith('// mine\n{\n  "theme": "dark", // at night\n')
    files = {str(path.relative_to(real)) for path in real.rglob("*") if path.is_file()}
    assert files == {"settings.json", "new/deep/file", "chats/1", "login"}


def test_a_setting_arrives_while_the_run_lasts_and_a_linked_file_stays_linked(real, tmp_path):
    dotfile = (real / "settings.json").rename(tmp_path / "dotfile")
    dotfile.chmod(0o640)
    (real / "settings.json").symlink_to(dotfile)
    with view_of(real, tmp_path / "view"):
        save(tmp_path / "view", theme="light")
        wait_until(lambda: "light" in dotfile.read_text())
    assert (real / "settings.json").is_symlink()
    assert dotfile.stat().st_mode & 0o777 == 0o640


def test_a_file_that_broke_meanwhile_is_left_alone_and_named(real, tmp_path, caplog):
    with view_of(real, tmp_path / "view"):
        (real / "settings.json").write_text("{ half")
        save(tmp_path / "view", theme="light")
    assert (real / "settings.json").read_text() == "{ half"
    assert f"did not reach {real}/settings.json" in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_any_edit_gives_the_new_settings_and_keeps_the_outer_comments(seed):
    rng = random.Random(seed)

    def table(depth=0):
        return {key: value(depth) for key in rng.sample(["a", "b", '"}', "é//", ",]"], rng.randrange(4))}

    def value(depth):
        return table(depth + 1) if depth < 3 and rng.random() < 0.5 else rng.choice([0, 1, True, None, "/*", [{}], []])

    for _ in range(200):
        before, after = table(), table()
        lines = json.dumps(before, indent=rng.choice([None, 1])).splitlines()
        text = (
            "\ufeff/* { */" + "".join(line + rng.choice(["\n", "\r\n", ' // , "x": }\n']) for line in lines) + "// end"
        )
        edited = with_changes(text, before, after)
        assert json.dumps(jsonc.parse(edited, edited), sort_keys=True) == json.dumps(after, sort_keys=True)
        assert edited.startswith("\ufeff/* { */") and edited.endswith("// end")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_gemini_cli_resumes_a_conversation_and_keeps_a_saved_setting(tmp_path):
    user = User(tmp_path, "gemini")
    settings = user.home / ".gemini/settings.json"
    before = jsonc.read(settings)
    with Upstream("chat", ["First answer.", "Second answer."]) as upstream:
        run = ["run", "--upstream", upstream.url, "--context-window", 32_768, "--"]
        user.ok(*run, *agent_argv("gemini", "Remember the heron.", "m"))
        user.ok(*run, *agent_argv("gemini", "And?", "m", ["--resume", "latest"]))
        user.ok(*run, "gemini", "mcp", "add", "-s", "user", "notes", "true")
    assert upstream.model_calls[-1].assistant_texts[-1] == "First answer."
    saved = jsonc.read(settings)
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
