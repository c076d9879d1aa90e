"""Our Dockerfile, built and run by podman on a stand-in for its base image."""

import socket
import subprocess

import httpx
import pytest

from tests.harness import Upstream, clean_env
from tests.harness.environment import ROOT
from tests.harness.sandboxes import IMAGES, sandbox_env
from tests.store.traffic import eventually

TOKEN = "made-up-token-0123456789"


@pytest.mark.timeout(600)
def test_the_image_serves_records_and_is_healthy(tmp_path):
    env, name = clean_env(tmp_path) | sandbox_env("podman"), f"shimtap-test-{tmp_path.stat().st_ino}"

    def podman(*words):
        done = subprocess.run(["podman", *map(str, words)], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    offline = [
        "--pull=never",
        "--network=host",
        f"--volume={IMAGES / 'wheels'}:/wheels:ro",
    ]  # the host has only loopback
    podman("build", *offline, "--layers=false", "--format=docker", "--tag", name, ROOT)
    try:
        with Upstream("chat", ["Hello from upstream."]) as upstream:
            settings = {"UPSTREAM": f"{upstream.url}/v1", "ACCESS_TOKEN": TOKEN, "PORT": port}
            variables = [f"--env=SHIMTAP_{key}={value}" for key, value in settings.items()]
            podman("run", "--detach", "--network=host", "--name", name, *variables, name)
            eventually(lambda: subprocess.run(["podman", "healthcheck", "run", name], env=env).returncode == 0, 120)
            body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}
            reply = httpx.post(f"http://127.0.0.1:{port}/s/boxed/v1/messages", json=body, headers={"x-api-key": TOKEN})
        assert reply.json()["content"][0]["text"] == "Hello from upstream."
        assert "Hello from upstream." in podman("exec", name, "shimtap", "show", "boxed")
        assert podman("exec", name, "id", "-u") == "1000\n"
    finally:
        podman("rm", "--force", "--ignore", "--volumes", name)
        podman("rmi", name)
