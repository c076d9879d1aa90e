"""The Compose file and the load balancer, as far as they can be tried without a Docker engine."""

import json
import math
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.harness import Proxy, Raw, Upstream, clean_env, need
from tests.harness.environment import ROOT
from tests.harness.wire import data_event
from tests.store.traffic import CHAT, chat_body, eventually, http, noise, stored


def compose_config(folder, *options):
    need(program := shutil.which("docker-compose"), "docker-compose")
    command = [program, *options, "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=clean_env(folder / "home"), capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    return tmp_path


@pytest.fixture
def services(checkout):
    # Root in a test's own namespace has no other user to give the folder to.
    script = 'id() { echo 1234; }; . "$0"'
    subprocess.run(["sh", "-c", script, checkout / "scripts/compose-env"], check=True)
    done = compose_config(checkout, "--profile", "team")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_compose_refuses_to_start_without_a_token(checkout):
    done = compose_config(checkout)
    assert (done.returncode != 0, "run scripts/compose-env" in done.stderr) == (True, True)


def test_compose_publishes_on_loopback_only_and_keeps_secrets_private(checkout, services):
    assert list(json.loads(compose_config(checkout).stdout)["services"]) == ["shimtap"]
    published = {name: port["host_ip"] for name, service in services.items() for port in service.get("ports", ())}
    assert published == {"shimtap": "127.0.0.1", "balancer": "127.0.0.1"}
    assert services["shimtap"]["user"] == "1234:1234"
    assert services["replica"]["environment"]["PGPASSWORD"] == services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    assert (checkout / ".env").stat().st_mode & 0o777 == 0o600


@contextmanager
def balancer(folder, proxies):
    """deploy/nginx.conf, with a list of addresses in place of Docker's name server. Gives a client of it."""
    need(program := shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    servers = "".join(f"server {proxy.url.removeprefix('http://')};" for proxy in proxies)
    scratch = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    text = (ROOT / "deploy/nginx.conf").read_text()
    for old, new in {
        "listen 8787;": f"listen {address};",
        "resolver 127.0.0.11 valid=5s ipv6=off;": "",
        "replica:8787": "replicas",
        "http {": f"http {{ {scratch} upstream replicas {{ {servers} }}",
    }.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    (folder / "nginx.conf").write_text(f"daemon off; master_process off; user root; pid {folder}/pid; {text}")

    def is_up():
        with suppress(httpx.TransportError):
            return http.get(f"http://{address}/healthz").is_success

    with subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"]) as nginx:
        try:
            eventually(is_up)
            yield f"http://{address}"
        finally:
            nginx.kill()


def test_replicas_as_compose_sets_them_up_serve_behind_the_balancer(services, postgres, tmp_path):
    env, db = services["replica"]["environment"], postgres.new_database()
    headers = {"authorization": f"Bearer {env['SHIMTAP_ACCESS_TOKEN']}", "host": "balancer:8787"}
    stalling = Raw([data_event({"choices": [{"delta": {"content": "early"}}]}), b"."], delays=[0, math.inf])
    with (
        Upstream("chat", ["one", "two", stalling, "four", "five"]) as upstream,
        Proxy("--upstream", upstream.url, env=env, db=db) as first,
        Proxy("--upstream", upstream.url, env=env, db=db) as second,
        balancer(tmp_path, [first, second]) as url,
    ):
        assert http.post(url + CHAT, json=chat_body()).status_code == 401
        assert http.post(url + CHAT, json=chat_body(), headers=headers | {"host": "elsewhere"}).status_code == 403
        for address in ("127.0.0.2", "127.0.0.3"):
            with httpx.Client(transport=httpx.HTTPTransport(local_address=address), headers=headers) as client:
                client.post(url + CHAT, json=chat_body(noise(3_000_000, 0))).raise_for_status()
        assert first.log.count("POST") == second.log.count("POST") == 1
        assert len({record.call.client for record in stored(db)}) == 2

        with http.stream("POST", url + CHAT, json=chat_body(stream=True), headers=headers) as reply:
            assert "early" in next(reply.iter_lines())  # the upstream is still stalled
        assert upstream.requests[-1].hung_up.wait(30)

        first.process.kill()
        first.process.wait()
        assert [http.post(url + CHAT, json=chat_body(), headers=headers).status_code for _ in range(2)] == [200, 200]
