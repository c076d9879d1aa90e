"""The pytest plugin, from the built wheel, in projects of their own."""

import shutil
import sys
import zipfile

import pytest

from tests.harness import Say, Upstream, agent_argv, agent_env, clean_env, run_command
from tests.harness.environment import ROOT
from tests.installing import build

HELPERS = """
import json, os, sys, pytest
from urllib.request import Request, urlopen
from urllib.error import HTTPError

def ask(*texts):
    messages = [{"role": "system", "content": os.environ.get("RULES", "Be brief.")}]
    messages += [{"role": "user", "content": str(text)} for text in texts]
    body = json.dumps({"model": "m", "messages": messages}).encode()
    request = Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, {"content-type": "application/json"})
    with urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    zipfile.ZipFile(build("wheel", folder)).extractall(folder / "site")
    return folder / "site"


class Project:
    def __init__(self, base, site):
        self.folder = base / "project"
        self.folder.mkdir()
        self.env = clean_env(base / "home") | {"PYTHONPATH": str(site)}  # which comes before the checkout

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def pytest(self, *args, expect, **env):
        done = run_command([sys.executable, "-m", "pytest", "-q", *args], self.folder, self.env | env)
        assert done.stdout.splitlines()[-1].partition(" in ")[0] == expect, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def project(tmp_path, site):
    return Project(tmp_path, site)


@pytest.mark.slow
def test_the_example_passes_under_xdist_beside_a_proxy_package_and_a_sessions_table(project, site):
    shutil.copytree(ROOT / "examples", project.folder, dirs_exist_ok=True)
    project.write(
        "proxy/__init__.py",
        "from sqlmodel import Field, SQLModel\n"
        "class Sessions(SQLModel, table=True):\n"
        "    id: int = Field(primary_key=True)\n",
    )
    project.write("shims.py", "raise ImportError('this is not the one')")
    project.write(
        "tests/conftest.py",
        f"import proxy, shimtap\nassert proxy.Sessions and shimtap.__file__.startswith({str(site)!r})\n",
    )
    project.pytest("-n", "2", expect="3 passed", PYTHONPATH=f"{project.folder}:{site}")
    assert (site / "shimtap/py.typed").exists()


@pytest.mark.slow
def test_a_test_that_does_not_take_the_fixture_starts_and_imports_nothing(project):
    project.write(
        "test_plain.py",
        "import sys, psutil\n"
        "def test_plain():\n"
        "    assert 'shimtap._plugin' in sys.modules\n"
        "    assert not {'proxy', 'shims', 'pydantic', 'sqlalchemy'} & set(sys.modules)\n"
        "    assert not psutil.Process().children()\n",
    )
    project.pytest(expect="1 passed")


ASKING = """
@pytest.mark.parametrize("name", ["a/b", "a?b"])
def test_ask(shimtap, tmp_path, name):
    assert ask(f"Look in {tmp_path} for {name}") == f"found {name}"
    assert ask(os.environ.get("SECOND", "And now?"))
    print("sources:", [call.source for call in shimtap.calls], "drift:", [drift.kind for drift in shimtap.drift])
"""


@pytest.mark.slow
def test_recordings_are_made_when_asked_and_replayed_otherwise(project):
    project.write("test_it.py", HELPERS + ASKING)
    assert "--shimtap-record=once" in project.pytest(expect="2 errors")

    with Upstream("chat", lambda seen: Say(f"found {seen.user_texts[0].split()[-1]}")) as upstream:
        live = {"SHIMTAP_UPSTREAM": upstream.url}
        project.pytest("--shimtap-record=once", expect="2 passed", **live)
        files = {file: file.read_bytes() for file in project.folder.glob("recordings/test_it/*.jsonl")}
        assert (len(files), len(upstream.model_calls)) == (2, 4)

        output = project.pytest(
            "-rP", "--shimtap-record=changed", expect="2 passed, 2 warnings", RULES="Be kind.", **live
        )
        assert "ShimtapWarning" in output and 'fail_on="prompt"' in output
        assert "(diffs=True in the marker shows all of it)" in output
        whole = project.pytest(
            "--shimtap-record=changed", expect="2 passed, 2 warnings", RULES="Be kind.", SHIMTAP_DIFFS="1", **live
        )
        assert "Be kind." in whole and "shows all of it" not in whole
        assert "because of strict=True" in project.pytest(expect="2 failed", RULES="Be kind.", SHIMTAP_STRICT="1")
        project.pytest("-W", "error::shimtap.ShimtapWarning", expect="2 failed", RULES="Be kind.")
        assert "sources: ['replay', 'replay'] drift: ['prompt']" in output
        output = project.pytest(expect="2 failed", SECOND="What else?", SHIMTAP_ON_MISS="live", **live)
        assert "recorded user: 'And now?', but now user: 'What else?'" in output
        assert len(upstream.model_calls) == 4
        assert {file: file.read_bytes() for file in files} == files

        output = project.pytest("-rP", "--shimtap-record=changed", expect="2 passed", SECOND="What else?", **live)
        assert "sources: ['replay', 'live']" in output
    project.pytest(expect="2 passed", SECOND="What else?", SHIMTAP_STRICT="1")


FAILING = """
pytestmark = pytest.mark.shimtap("one.toml")

def test_a_miss_that_the_code_swallows(shimtap):
    ask("first")
    with pytest.raises(HTTPError):
        ask("second")

def test_unused_turns_are_fine(shimtap):
    pass

@pytest.mark.shimtap(fail_on="unused")
def test_unless_they_are_not(shimtap):
    pass

@pytest.mark.shimtap(fail_om="unused")
def test_a_mistyped_setting(shimtap):
    pass

@pytest.mark.shimtap("new.jsonl", upstream="offline")
def test_that_fails_while_it_records(shimtap):
    assert ask("hi") == "something else"

def test_a_command_that_hangs(shimtap):
    with pytest.raises(__import__("subprocess").TimeoutExpired):
        shimtap.run(["sh", "-c", "sleep 100 & sleep 100"], timeout=0.2)

def test_the_environment_is_as_it_was():
    assert "OPENAI_BASE_URL" not in os.environ
"""


def test_what_fails_a_test_is_explained(project):
    project.write("test_it.py", HELPERS + FAILING)
    project.write("one.toml", '[[turn]]\ntext = "only"\n')
    output = project.pytest("--shimtap-record", expect="3 failed, 3 passed, 1 error")
    assert "line 1, turn 1: the script ends here, but the agent asks again after 'second'" in output
    assert "unused turns of the script: 1" in output
    assert "there is no setting 'fail_om'" in output
    assert "new.jsonl was not written" in output and not (project.folder / "new.jsonl").exists()


LIMITED = """
@pytest.mark.shimtap(upstream="offline", max_calls=1)
def test_a_loop(shimtap):
    ask("first")
    with pytest.raises(HTTPError) as refusal:
        ask("second")
    assert "has reached max_calls." in refusal.value.read().decode()

@pytest.mark.shimtap(upstream="offline", max_cost="a lot")
def test_a_wrong_value(shimtap):
    pass
"""


def test_messages_name_a_setting_as_the_marker_does(project):
    project.write("test_it.py", HELPERS + LIMITED)
    assert "shimtap: max_cost: " in project.pytest("--shimtap-record", expect="1 passed, 1 error")


def test_a_budget_on_a_script_gets_a_warning(project):
    project.write("test_it.py", HELPERS + "def test_it(shimtap):\n    ask('hi')\n    assert shimtap.total_tokens < 1\n")
    project.write("recordings/test_it/test_it.toml", '[[turn]]\ntext = "only"\n')
    assert "counts 0 for 1 of 1 answered calls" in project.pytest(expect="1 passed, 1 warning")


HOOKED = """
import json

def test_hook(shimtap, tmp_path):
    hook = {"type": "command", "command": "echo no deleting >&2; exit 2"}
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}))
    (tmp_path / "precious").touch()
    assert "I was stopped." in shimtap.run(COMMAND).stdout
    assert (tmp_path / "precious").exists()
"""


def test_a_script_tests_a_hook_of_claude_code(project, tmp_path, site):
    project.env = agent_env("claude", tmp_path / "home") | {"PYTHONPATH": str(site)}
    project.write("test_it.py", HOOKED.replace("COMMAND", repr(agent_argv("claude", "Clean up."))))
    script = '[[turn]]\nshell = "rm {{cwd}}/precious"\n[[turn]]\nexpect = "no deleting"\ntext = "I was stopped."\n'
    project.write("recordings/test_it/test_hook.toml", script)
    project.pytest(expect="1 passed")


@pytest.mark.slow
def test_the_marker_takes_a_variant_beside_the_test(project):
    project.write(
        "tests/lean.toml", 'append_system = "No notes."\nenv = { SAVER = "on" }\nargs = ["more"]\ndrop_tools = "x"'
    )
    project.write("tests/reply.toml", '[[turn]]\ntext = "Fine."')
    project.write(
        "tests/test_lean.py",
        HELPERS + "@pytest.mark.shimtap('reply.toml', variant='lean.toml')\n"
        "def test_lean(shimtap):\n"
        "    assert ask('Hi') == 'Fine.'\n"
        "    assert shimtap.calls[0].request['messages'][0]['content'] == 'Be brief.\\n\\nNo notes.'\n"
        "    assert shimtap.run(['sh', '-c', 'echo $SAVER $0']).stdout == 'on more\\n'\n",
    )
    assert "drop_tools 'x' matched nothing" in project.pytest(expect="1 passed, 1 warning")
