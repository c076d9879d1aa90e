"""Studies of toy agents on a scripted model, run as a user runs them."""

import csv
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.commands import SHIMTAP, User
from tests.harness import Say, Usage, side_reply
from tests.harness.tasks import shell

TOY = Path(__file__).with_name("toy_agent.py")
PRICES = '[prices."m*"]\ninput = 2\noutput = 10\n'
DONE = {"prompt.txt": "Make done.txt.", "check.sh": 'test -f "$1/done.txt" || { echo "no done.txt"; exit 1; }\n'}


def toy(label):
    return ["--agent", f"{label}={sys.executable} -S {TOY} {label} {{model}} {{prompt}}"]


def answer(command="touch done.txt", tokens=100):
    """The toy agent runs its model's reply in a shell."""
    return Say(command, usage=Usage(input=tokens, output=10))


def write_task(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


class Researcher(User):
    def __init__(self, base, tasks=None, **env):
        self.temp = base / "tmp"
        super().__init__(base, TMPDIR=str(self.temp), SHIMTAP_CONFIG=str(base / "prices.toml"), **env)
        self.temp.mkdir()
        (base / "prices.toml").write_text(PRICES)
        for name, files in (tasks or {"done": DONE}).items():
            write_task(self.folder / "tasks" / name, files)

    def command(self, upstream, *options):
        named = ["--name", "s", "--upstream", f"{upstream.url}/v1", "--model", "m1"]
        return ["study", "run", "tasks", *named, "--yes", *map(str, options)]

    def study(self, upstream, *options):
        return self(*self.command(upstream, *options))

    def start(self, upstream, *options):
        command = [*SHIMTAP, *self.command(upstream, *options)]
        quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, start_new_session=True, **quiet)

    def report(self):
        return json.loads(self.ok("study", "report", "s", "--json").stdout)

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.ok("study", "report", "s", "--format", "csv").stdout)))


def outcomes(report):
    """Of each task's one scored run."""
    return {run["task"]: (run["result"], run["flags"]) for run in report["runs"]}


def by_prompt(commands):
    """A model that gives the toy agent the command whose name is in its prompt."""
    return lambda seen: answer(next(command for name, command in commands.items() if name in seen.user_texts[0]))


def with_shell(command):
    """A model that has a real agent run one command."""
    return lambda seen: side_reply(seen) or (Say("Done.") if seen.calls else Say(calls=[shell(seen, command)]))


def processes_with(word):
    return [each for each in psutil.process_iter(["cmdline"]) if word in " ".join(each.info["cmdline"] or [])]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
