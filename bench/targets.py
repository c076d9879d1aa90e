"""The servers under test, each a process on loopback with an empty environment and a new home."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.workload import MODEL

ROOT = Path(__file__).parents[1]
KEY = "sk-bench-0123456789abcdef"

_QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "DO_NOT_TRACK": "1"}
_START_S = 180


@dataclass(frozen=True)
class Target:
    url: str
    pid: int
    folder: Path
    ready_s: float


def _command(name: str, port: str, upstream: str, dialect: str, folder: Path) -> list[str]:
    config = folder / "config.json"
    match name:
        case "upstream":
            return [sys.executable, "-m", "bench.upstream", port]
        case "bare relay":
            return [sys.executable, "-m", "bench.bare_relay", port, upstream]
        case "shimtap":
            options = ["--port", port, "--upstream", upstream, "--upstream-dialect", dialect]
            return [sys.executable, "-m", "proxy", "serve", "--db", str(folder / "traces.db"), *options]
        case "NeMo Relay":
            options = ["--bind", f"127.0.0.1:{port}", "--openai-base-url", f"{upstream}/v1"]
            return [str(ROOT / ".venv-nemo/bin/nemo-relay"), *options]
        case "LiteLLM":
            parameters = {"model": f"openai/{MODEL}", "api_base": f"{upstream}/v1", "api_key": KEY}
            models = [{"model_name": MODEL, "litellm_params": parameters}]
            settings = {"litellm_settings": {"telemetry": False}, "general_settings": {"master_key": KEY}}
            config.write_text(json.dumps({"model_list": models, **settings}))
            program = ROOT / ".venv-litellm/bin/litellm"
        case _:
            providers = {"openai_chat": {"api_key": KEY, "base_url": f"{upstream}/v1"}}
            server = {"open_on_no_keys": True, "admin_password": KEY}
            config.write_text(json.dumps({"providers": providers, "models": {MODEL: "openai_chat"}, "server": server}))
            program = ROOT / ".venv-rosetta/bin/llm-rosetta-gateway"
    return [str(program), "--config", str(config), "--host", "127.0.0.1", "--port", port]


def _answers(port: int) -> bool:
    try:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
            return bool(connection.recv(1))
    except OSError:
        return False


@contextmanager
def running(name: str, upstream: str = "", dialect: str = "chat") -> Iterator[Target]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "wb") as log:
        env = {"HOME": home, "PATH": os.defpath, "PYTHONPATH": str(ROOT), **_QUIET}
        command = _command(name, str(port), upstream, dialect, Path(home))
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log) as process:
            try:
                while not _answers(port):
                    if process.poll() is not None or time.perf_counter() - began > _START_S:
                        raise RuntimeError(f"{name} did not start:\n{Path(log.name).read_text()[-2000:]}")
                    time.sleep(0.01)
                yield Target(f"http://127.0.0.1:{port}", process.pid, Path(home), time.perf_counter() - began)
            finally:
                process.kill()
