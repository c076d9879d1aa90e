"""A real Ollama and a real llama-server, as .ci/run installs them, with SmolLM2-135M under the name "small".

The model's chat template has no place for tools. Ollama also has it as "tooled", with a template that has one.
"""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from .environment import ROOT, clean_env, loopback_only, need

MODEL = ROOT / ".venv-model/small.gguf"
LONGEST_REPLY = 12
TURNS = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
TEMPLATES = {"small": TURNS, "tooled": "{{ if .Tools }}{{ json .Tools }}\n{{ end }}" + TURNS}


class RealServer:
    def __init__(self, window):
        need(self.program.exists() and MODEL.exists(), f"{self.program.name} and its model, which .ci/run installs")
        need(loopback_only(), "a network of its own, which scripts/test makes")
        self.window = window
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="server-")))
            self.env = clean_env(self.folder / "home") | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
            self.http = stack.enter_context(httpx.Client(base_url=self.url, trust_env=False, timeout=120))
            log = stack.enter_context((self.folder / "log").open("wb"))
            command = [self.program, *map(str, self.configure())]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, start_new_session=True)
            stack.callback(self.stop)
            self.wait_until(lambda: self.http.get("/v1/models").is_success)
            self.add_models()
            self.cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self.cleanup.close()

    def stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # with the processes that hold its models
        self.process.wait()

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while True:
            with contextlib.suppress(httpx.TransportError):
                if condition():
                    return
            assert self.process.poll() is None and time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.05)

    def add_models(self):
        pass

    def unload(self):
        pass


class Ollama(RealServer):
    program = ROOT / ".venv-ollama/bin/ollama"

    def configure(self):
        self.env |= {"OLLAMA_HOST": self.url, "OLLAMA_CONTEXT_LENGTH": str(self.window), "OLLAMA_NO_CLOUD": "1"}
        return ["serve"]

    def add_models(self):
        for name, template in TEMPLATES.items():
            parameters = f"PARAMETER num_thread 1\nPARAMETER num_predict {LONGEST_REPLY}"
            (self.folder / "Modelfile").write_text(f'FROM {MODEL}\nTEMPLATE """{template}"""\n{parameters}\n')
            command = [self.program, "create", name]
            subprocess.run(command, cwd=self.folder, env=self.env, check=True, capture_output=True)

    def unload(self):
        for name in TEMPLATES:
            self.http.post("/api/generate", json={"model": name, "keep_alive": 0}).raise_for_status()
        self.wait_until(lambda: not self.http.get("/api/ps").json()["models"])


class LlamaCpp(RealServer):
    program = ROOT / ".venv-llama.cpp/bin/llama-server"

    def configure(self):
        limits = ["--ctx-size", self.window, "--threads", 1, "--predict", LONGEST_REPLY]
        return ["--port", self.port, "--offline", *limits, *self.models()]

    def models(self):
        return ["--model", MODEL, "--alias", "small"]


class LlamaCppRouter(LlamaCpp):
    """It loads a model from a folder when a request names it."""

    def models(self):
        (self.folder / "models").mkdir()
        (self.folder / "models/small.gguf").symlink_to(MODEL)
        return ["--models-dir", self.folder / "models"]

    def unload(self):
        self.http.post("/models/unload", json={"model": "small"})
        self.wait_until(lambda: self.http.get("/v1/models").json()["data"][0]["status"]["value"] == "unloaded")
