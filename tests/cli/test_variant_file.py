import pickle
import tomllib

import pytest

from proxy.base.errors import SettingsError
from proxy.base.secrets.variant import recorded_variant
from proxy.base.settings import load_settings
from proxy.base.variant import load_variant
from shims.request.edits.edits import Edits, Replacement
from tests.commands import User, one_line_error

LEAN = '''drop_tools = ["mcp__tracker__*", "WebFetch"]
system_prompt = "short.md"
append_system = "Do not explain."
replace = [{ old = """Always run
the suite.""", new = "" }]
max_result_tokens = 4000
files = "lean/"
env = { SAVER = "1", LEVEL = "a" }
args = ["--effort", "low"]

[agents.codex]
env = { LEVEL = "b" }
args = "-c 'x=a b'"
'''


def write(folder, encoding="utf-8", newline="\n"):
    (folder / "lean").mkdir(parents=True)
    (folder / "lean/AGENTS.md").write_text("Be brief.")
    (folder / "short.md").write_text("Tu es\nbref, né.", encoding=encoding, newline=newline)
    (folder / "lean.toml").write_text(LEAN, encoding=encoding, newline=newline)
    return folder / "lean.toml"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_variant_is_the_same_however_it_was_saved(tmp_path, encoding, newline):
    variant = pickle.loads(pickle.dumps(load_settings(variant=str(write(tmp_path, encoding, newline))))).variant
    replaced = (Replacement("Always run\nthe suite.", ""),)
    assert variant.edits == Edits(
        ("mcp__tracker__*", "WebFetch"), "Tu es\nbref, né.", "Do not explain.", replaced, 4000
    )
    assert (variant.name, variant.text, variant.files) == ("lean", LEAN, tmp_path / "lean")
    assert variant.digest == load_variant(write(tmp_path / "plain")).digest
    assert variant.env_for("codex") == {"SAVER": "1", "LEVEL": "b"}
    assert variant.args_for("codex") == ["--effort", "low", "-c", "x=a b"]
    assert (variant.env_for(None), variant.args_for("claude")) == ({"SAVER": "1", "LEVEL": "a"}, ["--effort", "low"])


@pytest.mark.parametrize("changed", ["lean.toml", "short.md", "lean/AGENTS.md", "lean/new.md"])
def test_the_digest_covers_every_file(tmp_path, changed):
    before = load_variant(write(tmp_path)).digest
    with (tmp_path / changed).open("a") as file:
        file.write("# more")
    assert load_variant(tmp_path / "lean.toml").digest != before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Baseline", "", "name of the unchanged agent"),
        ("v", "drop_tool = []", "drop_tool: no such key; did you mean drop_tools?"),
        ("v", "drop_tools = [", "not valid TOML"),
        ("v", "max_result_tokens = '400'", "max_result_tokens: must be a whole number"),
        ("v", "max_result_tokens = 3", "max_result_tokens: must be greater than or equal to 50"),
        ("v", "replace = [{ old = '', new = 'x' }]", "replace.1.old: may not be empty"),
        ("v", "replace = [{ old = 'x' }]", "replace.1.new: is missing"),
        ("v", "system_prompt = 'Be brief.'", "system_prompt: must name a file of text"),
        ("v", "files = 'absent'", "absent is not a folder"),
        ("v", "env = { A = 1 }", "env.A: must be text, in quotes"),
        ("v", "args = { claude = [] }", "such as [agents.claude]"),
        ("v", "[agents.claude]\ndrop_tools = []", "move it above"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, text, message):
    file = tmp_path / f"{name}.toml"
    file.write_text(text)
    with pytest.raises(SettingsError) as error:
        load_settings(variant=str(file))
    assert str(error.value).startswith(f"{file}: ")
    assert message in str(error.value)


def test_no_credential_is_kept_with_the_text(tmp_path):
    secrets = ["abc", "hunter2", "d41d8cd98f00b204", "short", "commented-out", "qx", "esc\\u0061ped"]
    (tmp_path / "v.toml").write_text(
        'env = { SAVER = "1", MAX_TOKENS = "900", "A_TOKEN" = \'abc\', DB = "postgres://me:hunter2@db/x" }\n'
        'args = ["--effort", "low", "--api-key", "short", "redis://:qx@h"]\n# OLD_KEY = "commented-out"\n'
        '[agents.claude.env]\nLICENCE = "d41d8cd98f00b204"\nPASSWORD = """\nesc\\u0061ped"""\n'
    )
    text = recorded_variant(load_variant(tmp_path / "v.toml")).text
    assert [secret for secret in secrets if secret in text] == []
    kept = tomllib.loads(text)
    assert (kept["env"]["SAVER"], kept["env"]["MAX_TOKENS"], kept["args"][:2]) == ("1", "900", ["--effort", "low"])


def test_run_gives_env_and_args_and_says_what_it_leaves_out(tmp_path):
    user, file = User(tmp_path), write(tmp_path)
    script = "import os, sys; print(os.environ['SAVER'], *sys.argv[1:])"
    done = user.ok("run", "--upstream", "offline", "--variant", file, "--", "python", "-c", script, "a", "--", "b")
    assert done.stdout == "1 a --effort low -- b\n"
    assert "`files` is not applied" in done.stderr
    assert user.json("sessions")[0]["variant"] == "lean"
    refused = user("run", "--upstream", "offline", "--variant", file, "--agent", "claude", "--", "true")
    assert (refused.returncode, "`args` cannot reach Claude Code" in refused.stderr) == (1, True)


@pytest.mark.parametrize("command", ["run {} -- true", "serve {}", "whatif last {}"])
def test_a_second_variant_is_refused_outside_a_study(tmp_path, command):
    user = User(tmp_path)
    for name in ("a.toml", "b.toml"):
        (user.folder / name).write_text("")
    done = user(*command.format("--variant a.toml --variant b.toml").split())
    assert "--variant: only a study takes several" in one_line_error(done)
