import re

import pytest

from proxy.base.settings import Settings
from proxy.web import create_viewer


def get(lab, path):
    return lab.http.get(lab.proxy.url + path)


def addresses(routes):
    for route in routes:
        if included := getattr(route, "original_router", None):
            yield from addresses(included.routes)
        else:
            yield route.path if hasattr(route, "methods") else route.path + "/{file}"


@pytest.mark.parametrize("headers", [{}, {"x-shimtap-session": "mine", "authorization": "Bearer a-key"}])
def test_no_address_of_the_viewer_is_relayed_whatever_a_thing_is_named(lab, headers):
    """If a new page fails this, add its first segment to `_SECTIONS` in proxy/base/inbound.py."""
    ours = set(addresses(create_viewer(None, Settings(), None).routes)) - {"/"}
    assert {"/studies/{name}/runs.csv", "/api/sessions", "/static/{file}"} <= ours
    for name in ("v1", "v2beta1", "models", "v1/models", "v1/chat/completions"):
        for address in ours:
            response = lab.http.get(lab.proxy.url + re.sub(r"\{.*?\}", name, address), headers=headers)
            assert "content-security-policy" in response.headers, response.url


def test_the_api_gives_what_the_command_line_does(lab):
    call = lab.report("example")["calls"][0]["id"]
    assert get(lab, "/api/sessions").json() == lab.proxy.json("sessions")
    assert get(lab, "/api/prompts").json() == lab.proxy.json("prompts")
    assert get(lab, "/api/compare?session=example").json()["runs"] == lab.proxy.json("compare", "example")
    assert get(lab, f"/api/calls/{call}").json() == lab.proxy.json("show", "example", "--call", "1")


def test_the_description_fits_the_reports(lab):
    description = get(lab, "/api/openapi.json").json()
    assert all(path.startswith("/api/") for path in description["paths"])
    assert description["components"]["schemas"]["SessionReport"]["properties"].keys() == lab.report("example").keys()


def test_what_changed_since_the_previous_call(lab):
    agent = lab.agent("edited").user("Read it.")
    agent.use("read_file", {"path": "a"}, "one\ntwo")
    agent.use("read_file", {"path": "b"}, "three")
    agent.messages[2]["content"] = "one"
    agent.answer()
    changes = get(lab, f"/api/calls/{lab.report('edited')['calls'][2]['id']}/changes").json()
    assert (changes["previous"], changes["kept"]) == (2, 2)
    [rewrite] = changes["rewritten"]
    assert (rewrite["message"], rewrite["rows"][-1]) == (3, {"kind": "changed", "old": "two", "new": None})
    assert [said["text"] for said in changes["added"]] == ['read_file {"path": "b"}', "three"]


def test_a_search_goes_on_where_it_stopped(lab):
    for name in ("a", "b", "c"):
        lab.agent(name).user("Café" if name == "b" else "NEEDLE").answer()
    first = get(lab, "/api/sessions?q=needle&limit=1")
    second = get(lab, f"/api/sessions?q=needle&offset={first.headers['x-next-offset']}")
    assert [summary["session"] for summary in first.json() + second.json()] == ["c", "a"]
    assert [summary["session"] for summary in get(lab, "/api/sessions?q=CAFÉ").json()] == ["b"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/sessions/nothing", 404),
        ("/sessions/%00", 404),
        ("/calls/nothing", 404),
        ("/prompts/nothing", 404),
        ("/prompts/diff?a=example", 400),
        ("/compare?session=example&price_as=nothing", 404),
        ("/nothing", 404),
    ],
)
def test_mistakes_are_explained(lab, path, status):
    page, api = get(lab, path), get(lab, f"/api{path}")
    assert page.status_code == api.status_code == status
    assert "Back to the sessions" in page.text
    assert api.json()["error"]["message"]


@pytest.mark.parametrize("query", ["since=yesterday", "offset=-1", f"offset={10**30}", "limit=0", "outcome=x"])
def test_bad_filters_are_refused(lab, query):
    assert get(lab, f"/?{query}").status_code == 400
