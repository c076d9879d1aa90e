"""Proxy variables and certificate authorities. The proxies here are on loopback, and answer for the upstream too."""

import asyncio
import datetime
import os
import platform
import socket
import ssl
import threading
from contextlib import contextmanager

import httpx
import psutil
import pytest
import truststore
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from proxy.base.call_errors import CallFailed
from proxy.relay.upstreams import certificates
from proxy.relay.upstreams.client import HttpRequest, UpstreamClient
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
    with Upstream("chat", lambda seen: Fail(407)) as gate:
        answer = ask(f"{scheme}://{BEHIND_THE_PROXY}:9", ALL_PROXY=f"http://me:hunter2@127.0.0.1:{gate.port}")
    assert answer.status_code == 502 and f"the proxy {gate.url}" in answer.text and "wants a login" in answer.text


@contextmanager
def socks_proxy(vendor):
    """Its URL, and the addresses that it is asked for."""

    def accept_and_serve():
        connection, address = listener.accept()
        connection.recv(64)
        connection.sendall(b"\5\0")
        targets.append(socket.inet_ntoa(connection.recv(64)[4:8]))
        connection.sendall(b"\5\0\0\1" + bytes(6))
        vendor.server.process_request(connection, address)

    targets = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_and_serve, daemon=True).start()
        yield f"socks5://127.0.0.1:{listener.getsockname()[1]}", targets


@pytest.mark.slow
def test_a_socks_proxy_is_used():
    with Upstream("chat", ["Hi"]) as vendor, socks_proxy(vendor) as (url, targets):
        answer = ask(f"http://{BEHIND_THE_PROXY}:9", ALL_PROXY=url)
    assert (answer.status_code, targets) == (200, [BEHIND_THE_PROXY])


def status_at(url, while_connected=lambda: None):
    """With the product's client, in this process."""

    async def get():
        client = UpstreamClient(30)
        try:
            response = await client.send(HttpRequest("GET", f"{url}/v1/models", {}))
            while_connected()
            await response.close()
            return response.status
        finally:
            await client.close()

    return asyncio.run(get())


@pytest.mark.parametrize("way", ["direct", "http", "socks"])
def test_a_dead_connection_would_be_noticed_in_two_minutes(environment, way):
    def look_at_our_end():
        [theirs] = vendor.server.open
        [ours] = [each for each in psutil.Process().net_connections("tcp") if each.laddr == theirs.getpeername()]
        with socket.fromfd(ours.fd, ours.family, ours.type) as connection:
            assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            options = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
            idle, interval, count = (connection.getsockopt(socket.IPPROTO_TCP, option) for option in options)
        assert idle + interval * count == 120

    with Upstream("chat") as vendor:
        if way == "direct":
            assert status_at(vendor.url, look_at_our_end) == 200
        elif way == "http":
            environment.setenv("ALL_PROXY", vendor.url)
            assert status_at(f"http://{BEHIND_THE_PROXY}:9", look_at_our_end) == 200
        else:
            with socks_proxy(vendor) as (url, _):
                environment.setenv("ALL_PROXY", url)
                assert status_at(f"http://{BEHIND_THE_PROXY}:9", look_at_our_end) == 200


@pytest.mark.parametrize("system", ["Darwin", "Windows"])
def test_the_systems_store_is_trusted_where_openssl_cannot_read_it(monkeypatch, system):
    monkeypatch.setattr(platform, "system", lambda: system)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert isinstance(certificates.tls_context(), truststore.SSLContext)


def certificate(path, subject, extension, issuer=None, days=1):
    """With no key identifiers and nothing marked critical, as companies' own often are. Returns it as an issuer."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, subject)])
    issuers_name, issuers_key = issuer or (name, key)
    end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days)
    unsigned = x509.CertificateBuilder(issuers_name, name, key.public_key(), 1, end - datetime.timedelta(9), end)
    signed = unsigned.add_extension(extension, critical=False).sign(issuers_key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    return name, key


@contextmanager
def company_server(folder, host="localhost", days=1):
    """Its URL. The folder gets authority.pem, which signed its certificate, and stranger.pem, which did not."""
    is_authority = x509.BasicConstraints(ca=True, path_length=None)
    certificate(folder / "stranger.pem", "Stranger", is_authority)
    authority = certificate(folder / "authority.pem", "Company", is_authority)
    certificate(folder / "server.pem", host, x509.SubjectAlternativeName([x509.DNSName(host)]), authority, days)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem")
    with Upstream("chat", ["Hi"]) as vendor:
        plain_request = vendor.server.get_request
        vendor.server.get_request = lambda: (tls.wrap_socket(plain_request()[0], server_side=True), None)
        yield f"https://localhost:{vendor.port}"


def test_a_companys_own_authority_is_trusted_only_once_it_is_named(tmp_path):
    with company_server(tmp_path) as url:
        assert "belongs in the system's store, or in the file that SSL_CERT_FILE names" in ask(url).text
        assert ask(url, SSL_CERT_FILE=str(tmp_path / "authority.pem")).status_code == 200


def test_it_is_trusted_with_the_strict_defaults_of_newer_pythons_too(tmp_path, monkeypatch):
    def as_from_3_13(**where):
        context = usual(**where)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    usual = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", as_from_3_13)
    monkeypatch.setenv("SSL_CERT_FILE", authority := str(tmp_path / "authority.pem"))
    with company_server(tmp_path) as url:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            httpx.get(url, verify=as_from_3_13(cafile=authority), trust_env=False)
        assert status_at(url) == 200


@pytest.mark.parametrize(
    ("trusted", "fault", "cause"),
    [
        ("stranger.pem", {}, "does not lead to an authority in SSL_CERT_FILE=.*stranger.pem"),
        ("absent.pem", {}, "cannot read the certificates in SSL_CERT_FILE=.*absent.pem: No such file"),
        ("authority.pem", {"host": "other.example"}, r"Hostname mismatch[^;]*$"),
        ("authority.pem", {"days": -1}, r"certificate has expired[^;]*$"),
    ],
)
def test_a_refused_certificate_gets_only_advice_that_would_help(tmp_path, monkeypatch, trusted, fault, cause):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / trusted))
    with company_server(tmp_path, **fault) as url, pytest.raises(CallFailed, match=cause):
        status_at(url)
