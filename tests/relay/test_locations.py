"""`Location`, redirects and 304 on the routes that are only passed through."""

import httpx
import pytest

from tests.harness import Proxy, Raw, Upstream
from tests.relay.lab import recorded

SIGNED = "http://127.0.0.1:9/blob?sig=c2lnbmVkLWZvci15b3U"


@pytest.fixture(scope="module")
def pair():
    with Upstream("chat") as upstream, Proxy("--upstream", f"{upstream.url}/gateway/v1") as proxy:
        yield upstream, proxy


def through(proxy, upstream, method, status, location, path="/s/s/v1/files/a", **headers):
    upstream.script = [Raw(b"", status, headers={"location": location.format(upstream.url)})]
    return httpx.request(method, proxy.url + path, headers=headers, trust_env=False)


@pytest.mark.parametrize(
    ("method", "status", "theirs", "ours"),
    [
        ("POST", 201, "/gateway/v1/files/b", "/s/s/v1/files/b"),
        ("POST", 202, "{}/gateway/v1/jobs/b%20c?wait=1", "/s/s/v1/jobs/b%20c?wait=1"),
        ("POST", 307, "b", "/s/s/v1/files/b"),
        ("POST", 201, SIGNED, SIGNED),
        ("GET", 302, SIGNED, SIGNED),
        ("GET", 303, "/download/a", "{}/download/a"),
    ],
)
def test_a_location_leads_the_client_to_the_same_place(pair, method, status, theirs, ours):
    upstream, proxy = pair
    answer = through(proxy, upstream, method, status, theirs)
    assert (answer.status_code, answer.headers["location"]) == (status, ours.format(upstream.url))
    assert "c2lnbmVk" not in str(recorded(proxy, "s")[-1])


@pytest.mark.parametrize("location", ["https://127.0.0.1/gateway/v1/files/a", "http://[no"])
def test_an_upstream_that_has_moved_is_an_error_that_says_so(pair, location):
    answer = through(pair[1], pair[0], "GET", 301, location)
    assert answer.status_code == 502 and "name the right URL" in answer.text


@pytest.mark.parametrize("variable", ["SHIMTAP_UPSTREAM_KEY", "SHIMTAP_ACCESS_TOKEN"])
def test_a_client_is_not_sent_elsewhere_with_a_key_that_the_upstream_does_not_get(variable):
    key = "k" * 32
    with Upstream("chat") as upstream, Proxy("--upstream", upstream.url, env={variable: key}) as proxy:
        answer = through(proxy, upstream, "GET", 302, SIGNED, authorization=f"Bearer {key}")
        assert answer.status_code == 502 and "location" not in answer.headers
        answer = through(proxy, upstream, "GET", 302, "/v1/files/b", authorization=f"Bearer {key}")
        assert answer.headers["location"] == "/s/s/v1/files/b"


@pytest.mark.parametrize("path", ["/v1/files/a", "/v1/models/m"])
def test_not_modified_is_an_answer(pair, path):
    upstream, proxy = pair
    upstream.script = [Raw(b"", 304, headers={"etag": '"7"'})]
    answer = httpx.get(f"{proxy.url}/s/cached{path}", headers={"if-none-match": '"7"'}, trust_env=False)
    assert (answer.status_code, answer.headers["etag"], answer.content) == (304, '"7"', b"")
    assert upstream.requests[-1].headers["if-none-match"] == '"7"'
    assert recorded(proxy, "cached")[-1].call.outcome == "ok"
