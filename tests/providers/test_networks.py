"""Proxy variables and certificate authorities. The proxies here are on loopback, and answer for the upstream too."""

import datetime
import os
import platform
import socket
import ssl
import threading

import httpx
import pytest
import truststore
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from proxy.relay.upstreams import network
from proxy.relay.upstreams.proxies import UnusableProxy, proxy_for
from tests.harness import Fail, Proxy, Upstream, server
from tests.harness.prompts import body_of, path_of

BEHIND_THE_PROXY = "127.0.0.2"  # loopback too, but not one of the names that always go direct


@pytest.fixture
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch


def ask(url, **env):
    with Proxy("--upstream", url, env={"NO_PROXY": "", "no_proxy": "", **env}) as proxy:
        answer = httpx.post(proxy.url + path_of("gemini"), json=body_of("gemini"), trust_env=False, timeout=30)
        assert "hunter2" not in answer.text + proxy.log
        return answer


@pytest.mark.parametrize(
    ("no_proxy", "host", "exempt"),
    [
        ("corp.example", "llm.corp.example", True),
        (".corp.example", "corp.example", True),
        ("*.corp.example", "llm.corp.example", True),
        ("corp.example", "notcorp.example", False),
        ("a.example, LLM.example:8000", "llm.example", True),
        ("llm.example:443", "llm.example", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("10.1.2.3:8000", "10.1.2.3", True),
        ("fd00::/8", "fd00::1", True),
        ("[fd00::1]:8000", "fd00::1", True),
        ("*", "llm.example", True),
        ("", "localhost", True),
        (",", "llm.example", False),
    ],
)
def test_no_proxy_takes_domains_ranges_and_ports(environment, no_proxy, host, exempt):
    environment.setenv("HTTP_PROXY", "gate:3128")
    environment.setenv("NO_PROXY", no_proxy)
    assert proxy_for("http", host, 8000) == (None if exempt else "http://gate:3128")


def test_a_kind_of_proxy_that_cannot_be_used_is_named(environment):
    environment.setenv("ALL_PROXY", "socks4://gate:1080")
    with pytest.raises(UnusableProxy, match="socks5"):
        proxy_for("https", "llm.example", 443)


def test_a_proxy_with_no_scheme_is_used():
    with Upstream("chat", ["Hi"]) as gate:
        assert ask(f"http://{BEHIND_THE_PROXY}:9", HTTP_PROXY=f"me:hunter2@127.0.0.1:{gate.port}").status_code == 200
    assert gate.requests[0].path.startswith(f"http://{BEHIND_THE_PROXY}:9/")
    assert gate.requests[0].headers["proxy-authorization"].startswith("Basic ")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_wants_a_login_says_so(scheme, monkeypatch):
    monkeypatch.setattr(server.Handler, "do_CONNECT", server.Handler.serve, raising=False)
    with Upstream("chat", [Fail(407)]) as gate:
        answer = ask(f"{scheme}://{BEHIND_THE_PROXY}:9", ALL_PROXY=f"http://me:hunter2@127.0.0.1:{gate.port}")
    assert answer.status_code == 502 and f"the proxy {gate.url}" in answer.text and "wants a login" in answer.text


def test_a_socks_proxy_is_used():
    def accept_and_serve():
        connection, address = listener.accept()
        connection.recv(64)
        connection.sendall(b"\5\0")
        targets.append(socket.inet_ntoa(connection.recv(64)[4:8]))
        connection.sendall(b"\5\0\0\1" + bytes(6))
        vendor.server.process_request(connection, address)

    targets = []
    with socket.create_server(("127.0.0.1", 0)) as listener, Upstream("chat", ["Hi"]) as vendor:
        threading.Thread(target=accept_and_serve, daemon=True).start()
        answer = ask(f"http://{BEHIND_THE_PROXY}:9", ALL_PROXY=f"socks5://127.0.0.1:{listener.getsockname()[1]}")
    assert (answer.status_code, targets) == (200, [BEHIND_THE_PROXY])


@pytest.mark.parametrize("system", ["Darwin", "Windows"])
def test_the_systems_store_is_trusted_where_openssl_cannot_read_it(monkeypatch, system):
    monkeypatch.setattr(platform, "system", lambda: system)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert isinstance(network._tls_context(), truststore.SSLContext)


def own_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    unsigned = unsigned.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(unsigned.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return path


def test_a_companys_own_authority_is_trusted_only_once_it_is_named(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate := own_certificate(tmp_path / "own.pem"))
    with Upstream("chat", ["Hi"]) as vendor:
        plain_request = vendor.server.get_request
        vendor.server.get_request = lambda: (tls.wrap_socket(plain_request()[0], server_side=True), None)
        url = f"https://localhost:{vendor.port}"
        assert "SSL_CERT_FILE" in ask(url).text
        assert ask(url, SSL_CERT_FILE=str(certificate)).status_code == 200
