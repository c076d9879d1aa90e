"""An installed shimtap works outside the checkout, and leaves the names `proxy` and `shims` to the user's project."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import zipfile

import httpx
import pytest

from tests.harness import Proxy, Say, Upstream, clean_env, need, run_command
from tests.harness.environment import ROOT
from tests.installing import build, install

SOURCES = ["pyproject.toml", "README.md", "LICENSE", "proxy", "shims", "shimtap"]  # as the Dockerfile copies them
EXAMPLE = re.search(r"(?m)^shimtap run --replay traces/example\.jsonl .*", (ROOT / "README.md").read_text("utf-8"))[0]
# What a process finds under our two names, and whether it was told of our folder.
LOOK = (
    "import importlib.util, json, os, sys; "
    "found = [importlib.util.find_spec(name) for name in ('proxy', 'shims')]; "
    "print(json.dumps([[spec and spec.origin for spec in found], 'shimtap/_lib' in repr([os.environ, sys.path])]))"
)


def copy(names, folder):
    folder.mkdir()
    for name in names:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "traces.db*"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


class Project:
    """A user's folder, which is on their PYTHONPATH and has modules named like ours."""

    def __init__(self, base, programs):
        self.folder = copy(["examples", "traces"], base / "project")
        for name in ("proxy", "shims"):
            (self.folder / f"{name}.py").write_text(f"raise SystemExit('this is the project\\'s own {name}')")
        self.env = clean_env(base / "home") | {"PYTHONPATH": "."}
        self.env["PATH"] = f"{programs}:{base / 'home'}:{self.env['PATH']}"

    def ok(self, *command, **env):
        done = run_command(command, self.folder, self.env | env)
        assert done.returncode == 0, done.stderr
        return done

    def runs_the_example(self):
        done = self.ok(*shlex.split(EXAMPLE))
        return bool(done.stdout) and re.search(r"(\d+) of \1 recorded calls", done.stderr)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build("wheel", tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("venv"), wheel)


@pytest.fixture
def project(programs, tmp_path):
    return Project(tmp_path, programs)


def test_the_wheel_holds_one_name_and_every_file(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {re.split("[/-]", name)[0] for name in names} == {"shimtap"}
    files = [file for package in ("proxy", "shims") for file in (ROOT / package).rglob("*.*") if file.suffix != ".pyc"]
    assert {f"shimtap/_lib/{file.relative_to(ROOT)}" for file in files} <= names
    assert "shimtap/_lib/proxy/runner/study/builtin/greeting/check.sh" in names


def test_the_wheel_runs_the_example_beside_modules_of_our_names(project):
    assert project.runs_the_example()
    assert project.ok("python", "-m", "shimtap", "--version").stdout.startswith("shimtap ")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["git", "sdist", "folder", "editable"])
def test_each_other_kind_of_install_runs_the_example(kind, tmp_path):
    source = copy(SOURCES, tmp_path / "source")
    if kind == "git":
        need(shutil.which("git"), "git")
        shutil.copy(ROOT / ".gitignore", source)
        git = ["git", "-c", "user.name=Someone", "-c", "user.email=someone@example.com"]
        for step in (["init"], ["add", "--all"], ["commit", "--message", "All"]):
            subprocess.run([*git, *step], cwd=source, env=clean_env(tmp_path / "home"), check=True)
        source = f"git+{source.as_uri()}"
    elif kind == "sdist":
        source = build("sdist", tmp_path)
    editable = ["--editable"] if kind == "editable" else []
    assert Project(tmp_path, install(tmp_path / "venv", *editable, source)).runs_the_example()


@pytest.mark.slow
def test_the_command_and_its_check_see_nothing_of_ours(project):
    look = ["python", "-P", "-c", LOOK]
    run = ["shimtap", "run", "--upstream", "offline", "--check", shlex.join(look), "--", *look]
    done = project.ok(*run, PYTHONPATH="")
    assert done.stdout == "[[null, null], false]\n"
    assert done.stdout in done.stderr


@pytest.mark.slow
def test_an_agent_that_a_script_starts_is_wired_and_sees_the_projects_modules(project, tmp_path):
    agent = tmp_path / "home/claude"
    agent.write_text(f'#!/bin/sh\necho "$*"\nexec python -c {shlex.quote(LOOK)}\n')
    agent.chmod(0o700)
    done = project.ok("shimtap", "run", "--upstream", "offline", "--agent", "claude", "--", "sh", "-c", "claude -p hi")
    arguments, seen = done.stdout.splitlines()
    assert "--settings" in arguments
    assert json.loads(seen) == [[str(project.folder / "proxy.py"), str(project.folder / "shims.py")], False]


@pytest.mark.slow
def test_a_study_runs_a_built_in_task(project, programs):
    [task] = programs.parent.glob("lib/*/site-packages/shimtap/_lib/proxy/runner/study/builtin/greeting")
    agent = "toy=python examples/agent.py {prompt}"
    options = ["--name", "first", "--agent", agent, "--upstream", "offline", "--repeat", "1", "--yes"]
    project.ok("shimtap", "study", "run", task, *options)
    [run] = csv.DictReader(project.ok("shimtap", "study", "report", "first", "--format", "csv").stdout.splitlines())
    assert (run["task"], run["result"], run["model_calls"]) == ("greeting", "passed", "1")


@pytest.mark.slow
def test_the_wheel_translates_and_has_its_pages(programs):
    with Upstream("chat", [Say("Hello.")]) as upstream:
        proxy = Proxy("--upstream", upstream.url, env={"PYTHONPATH": ""})
        proxy.program = [programs / "shimtap"]
        with proxy, httpx.Client(timeout=60) as http:
            body = {"contents": [{"parts": [{"text": "Hi!"}]}]}
            assert "Hello." in http.post(f"{proxy.url}/s/first/v1beta/models/m:generateContent", json=body).text
            assert "first" in http.get(proxy.url).text
            assert "Hello." in proxy.cli("export", "first", "--format", "html").stdout
