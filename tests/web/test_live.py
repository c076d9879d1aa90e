"""Pages that are open while calls begin and end."""

import threading
from contextlib import contextmanager, suppress

import httpx
from playwright.sync_api import expect

from tests.analysis.toy_agent import laboratory
from tests.harness import Proxy, Say


@contextmanager
def waiting_call(agent):
    """A call that the upstream answers when the block ends."""
    release = threading.Event()
    agent.lab.upstream.script = lambda seen: release.wait(60) and Say("At last.")
    body = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}

    def call():
        with suppress(httpx.HTTPError):
            agent.lab.http.post(f"{agent.lab.proxy.url}/s/{agent.session}/v1/chat/completions", json=body)

    thread = threading.Thread(target=call)
    thread.start()
    try:
        yield
    finally:
        release.set()
        thread.join()
        agent.lab.upstream.script = []


def test_a_pending_call_has_its_notes_and_no_cost_and_then_ends_on_the_open_page(lab, page):
    page.goto(lab.proxy.url)
    with waiting_call(lab.agent("slow")):
        page.get_by_role("link", name="slow").click()
        page.get_by_role("link", name="Call 1").click()
        expect(page.locator(".heading .chip")).to_have_text("pending")
        expect(page.locator("#notes")).to_contain_text("temperature=0")
        expect(page.locator(".stats")).not_to_contain_text("$")
        lab.proxy.cli("export", "slow", "-o", "slow.html")
        file = page.context.new_page()
        file.goto((lab.proxy.folder / "slow.html").as_uri())
        expect(file.locator(".heading .chip")).to_have_text("running")
        file.close()
    expect(page.locator("#reply")).to_contain_text("At last.")
    expect(page.locator(".heading .chip")).to_have_count(0)


def test_a_call_whose_process_dies_stops_being_pending(lab, page):
    page.goto(lab.proxy.url)
    with laboratory(db=lab.proxy.db) as other, waiting_call(other.agent("doomed")):
        page.get_by_role("link", name="doomed").click()
        expect(page.locator(".call .chip")).to_have_text("pending")
        other.proxy.process.kill()
        expect(page.locator(".call .chip")).to_have_text("interrupted")
    assert [row["session"] for row in lab.get("/api/sessions", outcome="failed").json()] == ["doomed"]


def test_a_watched_session_grows_past_a_page_and_keeps_the_readers_place(lab, page):
    agent = lab.agent("watched").user("Read them all.")
    for turn in range(49):
        agent.use("read_file", {"path": str(turn)}, "line\n" * 300 if turn == 20 else "text")
    page.goto(f"{lab.proxy.url}/sessions/last")
    page.locator("#call-21 .fold summary").click()
    result = page.locator("#call-21 .fold > .code")
    result.evaluate("result => result.scrollTo(0, 700)")
    top = result.bounding_box()["y"]
    lab.agent("another").user("Hi").answer()
    for turn in range(4):
        agent.use("read_file", {"path": f"late {turn}"}, "text")
    expect(page.locator("#call-53")).to_contain_text("late 3")
    assert result.evaluate("result => result.scrollTop") == 700
    assert abs(result.bounding_box()["y"] - top) < 2
    expect(page.locator("#live")).to_have_text("Live")


def test_back_from_a_call_returns_to_the_same_place_in_a_page_that_has_grown(lab, page):
    agent = lab.agent("returned").user("Read them all.")
    for turn in range(48):
        agent.use("read_file", {"path": str(turn)}, "text")
    page.goto(f"{lab.proxy.url}/sessions/last")
    for turn in range(12):
        agent.use("read_file", {"path": f"late {turn}"}, "line\n" * 30)
    expect(page.locator("#call-60")).to_be_attached()
    page.locator("#call-53 .fold summary").click()
    link = page.get_by_role("link", name="Call 54", exact=True)
    link.evaluate("link => link.scrollIntoView({block: 'center'})")
    top = link.bounding_box()["y"]
    link.click()
    expect(page.locator("h1")).to_contain_text("Call 54")
    agent.answer()
    lab.agent("later").user("Hi").answer()
    page.go_back()
    expect(page.locator("#call-53 .fold")).to_have_attribute("open", "")
    assert abs(link.bounding_box()["y"] - top) < 2


def test_a_pruned_session_says_so(lab, page):
    lab.agent("brief").user("Hi").answer()
    page.goto(f"{lab.proxy.url}/sessions/brief")
    done = lab.proxy.cli("prune", "--session", "brief")
    assert done.returncode == 0, done.stderr
    expect(page.get_by_text("This session has been deleted")).to_be_visible()
    expect(page.locator("#live")).to_have_text("Deleted")


def test_a_page_says_when_its_server_is_gone(lab, browser):
    page = browser.new_page()  # not the fixture, which takes a failed request for a fault
    with Proxy(db=lab.proxy.db) as proxy:
        page.goto(f"{proxy.url}/sessions/example")
    expect(page.get_by_text("shimtap does not answer")).to_be_visible()
    page.close()
