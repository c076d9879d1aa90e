"""Someone who follows a page, in a checkout of their own, with stand-ins for the servers that it names."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from tests.harness import AGENTS, Upstream, agent_env, need, run_command
from tests.harness.environment import ROOT
from tests.harness.sandboxes import sandbox_env
from tests.manual.blocks import blocks_of, first_missing
from tests.manual.model import LocalServer, Model
from tests.whatif.metered import Metered

PRICED_MODEL = "claude-opus-5-5"
STARTING_S = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Reader(contextlib.ExitStack):
    """Their Claude Code has a key. The blocks of a page share a folder and variables, as in one terminal."""

    def __init__(self, base):
        super().__init__()
        self.base, self.home, self.checkout = base, base / "home", base / "home/shimtap"
        need(shutil.which("git") and shutil.which("curl"), "git and curl")
        self.env = sandbox_env("bwrap")
        for agent in AGENTS:
            self.env |= agent_env(agent, self.home)
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text("[analytics]\nenabled = false\n")
        ignored = shutil.ignore_patterns("__pycache__", ".pytest_cache")
        shutil.copytree(ROOT / "examples", self.checkout / "examples", ignore=ignored)
        (self.checkout / "traces").mkdir()
        shutil.copy(ROOT / "traces/example.jsonl", self.checkout / "traces")
        self.terminal = base / "terminal.sh"
        self.terminal.write_text(f"cd {self.checkout}\n")

        self.hosted = self.enter_context(Upstream("messages", Metered(Model())))
        self.local = self.enter_context(LocalServer(65_536, Model()))
        port = free_port()
        self.stand_ins = {
            "https://api.anthropic.com": f"{self.hosted.url}/v1/messages",
            "localhost:11434": f"localhost:{self.local.port}",
            ":8787": f":{port}",
            "8786": str(free_port()),
        }
        self.env |= {"ANTHROPIC_BASE_URL": self.hosted.url, "ANTHROPIC_API_KEY": "dummy-key", "SHIMTAP_PORT": str(port)}
        self.env |= {"BROWSER": "true", "PYTHONUNBUFFERED": "1", "ANTHROPIC_MODEL": PRICED_MODEL}

    def follow(self, markdown):
        for named, stand_in in self.stand_ins.items():
            markdown = markdown.replace(named, stand_in)
        for block in blocks_of(markdown):
            if "not-run" in block.marks:
                continue
            if block.language != "sh":
                self.save(block)
                continue
            hosts = set(re.findall(r"://([\w.-]+)", block.text))
            assert hosts <= {"127.0.0.1", "localhost"}, f"line {block.line}: no stand-in for one of {hosts}"
            began = time.monotonic()
            printed = self.start(block) if "background" in block.marks else self.run(block)
            print(f"--- line {block.line}, {time.monotonic() - began:.0f} s\n{block.text}---\n{printed}")
            missing = first_missing(block.shown, printed)
            assert missing is None, f"line {block.line}: the commands did not print {missing!r}"
        assert self.hosted.refusals + self.local.refusals == []

    def save(self, block):
        path = Path(self.shell("pwd").stdout.strip(), block.file_name.replace("~", str(self.home)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.text)

    def command(self, text):
        return ["bash", "-c", f"exec 2>&1; set -e; . {self.terminal}\n{text}"]

    def shell(self, text):
        return run_command(self.command(text), self.checkout, self.env)

    def run(self, block):
        keep = f"""trap '{{ echo "cd $PWD"; export -p; }} > {self.terminal}' EXIT"""
        done = self.shell(f"{keep}\n{block.text}")
        expected = int(block.marks.get("exit", 0))
        assert done.returncode == expected, f"line {block.line}:\n{block.text}\n{done.stdout}{done.stderr}"
        return done.stdout

    def start(self, block):
        assert block.shown, f"line {block.line}: nothing shows when this server is ready"
        log = self.base / f"line-{block.line}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                self.command(block.text), env=self.env, stdin=subprocess.DEVNULL, stdout=output, start_new_session=True
            )
        self.callback(stop, process)
        deadline = time.monotonic() + STARTING_S
        while first_missing(block.shown, log.read_text()) and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        assert process.poll() is None, f"line {block.line}: the server ended\n{log.read_text()}"
        return log.read_text()


def stop(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
