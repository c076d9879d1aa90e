"""The viewer in Chromium, as a user drives it."""

import re

from playwright.sync_api import expect

from tests.analysis.toy_agent import laboratory
from tests.harness import Fail
from tests.web.example import PROMPT, record_example


def test_from_the_list_to_a_call_and_its_curl(lab, page):
    page.goto(lab.proxy.url)
    expect(page.get_by_text("The cart total is off by a cent.")).to_be_visible()
    page.get_by_role("link", name="example", exact=True).click()
    expect(page.locator("#call-1 .tool")).to_contain_text(re.compile("pytest -q.*41 passed", re.DOTALL))
    expect(page.locator("#call-1 .prose", has_text="floating point")).to_be_hidden()
    expect(page.locator(".step.nested")).to_have_count(2)
    expect(page.locator(".waterfall a").nth(4)).to_contain_text("read_file shop/cart.py")
    assert [page.locator(f".waterfall a.{kind}").count() for kind in ("main", "subagent", "side")] == [6, 2, 1]

    page.locator(".findings > div", has_text="cached prefix").get_by_role("link").click()
    expect(page.locator("#call-7")).to_be_in_viewport()
    page.get_by_role("link", name="Call 7", exact=True).click()
    expect(page.locator("#changes")).to_contain_text(re.compile("since call 6.*lint tool added", re.DOTALL))
    expect(page.locator("#notes")).to_contain_text("temperature=0")
    expect(page.locator("#leg-2")).to_contain_text("seed 7")
    expect(page.locator("#leg-1")).not_to_contain_text("seed 7")
    page.locator("#leg-2").get_by_text("Copy as curl").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert lab.upstream.url in page.evaluate("navigator.clipboard.readText()")


def test_filters_and_search_have_their_own_url(lab, page):
    failing = lab.agent("failing", user_agent="other/2").user("Find the Xylophone.")
    failing.send(Fail(500))
    page.goto(lab.proxy.url)
    page.get_by_label("Outcome").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url(re.compile("outcome=failed"))
    expect(page.locator("[data-open]")).to_have_text(["failing"])
    page.goto(lab.proxy.url)
    page.keyboard.press("/")
    page.keyboard.type("0.30000000000000004\n")
    page.wait_for_url(re.compile("q=0.3"))
    expect(page.locator("[data-open]")).to_have_text(["example"])
    page.locator(".hit a").click()
    expect(page.locator("#call-1:target")).to_be_visible()
    page.goto(f"{lab.proxy.url}/?q=xylophone&agent=toy")
    expect(page.get_by_text("No session matches")).to_be_visible()


def test_keys_and_theme(lab, page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.goto(f"{lab.proxy.url}/sessions/example")
    light = background()
    for key in "tjjjk":
        page.keyboard.press(key)
    dark = background()
    expect(page.locator("#call-2")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Call 2")
    page.wait_for_load_state()
    page.keyboard.press("]")
    expect(page.locator("h1")).to_contain_text("Call 3")
    page.wait_for_load_state()
    assert background() == dark != light
    page.evaluate("localStorage.clear()")
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert background() == dark


def test_prompts_diff_and_compare(lab, page):
    record_example(lab, "newer", user_agent="toy/2.0", system=PROMPT * 69 + PROMPT.replace("small", "tiny"))
    page.goto(f"{lab.proxy.url}/prompts")
    for side, session in (("A", "example"), ("B", "newer")):
        version = lab.http.get(f"{lab.proxy.url}/api/prompts/{session}").json()["version"]["id"]
        page.get_by_label(f"{version} as {side}").check()
    page.get_by_role("button", name="Diff A and B").click()
    expect(page.locator("del")).to_have_text(["small"])
    expect(page.locator("ins")).to_have_text(["tiny"])

    page.goto(lab.proxy.url)
    for name in ("example", "newer"):
        page.get_by_label(f"Select {name}").check()
    page.get_by_role("button", name="Compare selected").click()
    expect(page.locator(".figures").first.get_by_role("row", name="model calls").locator("td")).to_have_text(["9", "9"])
    expect(page.locator(".tall svg")).to_have_count(2)
    expect(page.get_by_text("Repeats, by agent")).to_be_visible()


def test_an_empty_store_says_what_to_do_and_calls_then_appear_live(page):
    with laboratory() as lab:
        for path in ("/prompts", "/compare", "/"):
            page.goto(lab.proxy.url + path)
            expect(page.locator("main")).to_contain_text("shimtap run")
        agent = lab.agent("a/v1/b").user("Hello")
        agent.use("read_file", {"path": "a.txt"}, "the text", reasoning="Let me look.")
        page.get_by_role("link", name="a/v1/b").click()
        page.get_by_text("Reasoning").click()
        agent.answer("All read.")
        expect(page.locator("#call-2")).to_contain_text("All read.")
        expect(page.locator("#call-1 .result")).to_contain_text("the text")
        expect(page.locator("#call-1 .prose", has_text="Let me look.")).to_be_visible()
        page.close()


def test_a_long_session_comes_in_pages(lab, page):
    agent = lab.agent("long").user("Read them all.")
    for turn in range(53):
        agent.use("read_file", {"path": f"{turn}.txt"}, "text")
    page.goto(f"{lab.proxy.url}/sessions/long")
    expect(page.locator(".step")).to_have_count(50)
    page.locator(".waterfall a").last.click()
    expect(page.locator("#call-53")).to_contain_text("52.txt")


def test_a_replay_shows_its_drift(lab, page):
    lab.agent("recorded").user("Say hello.").answer("Hello.")
    with laboratory("--replay", "recorded", db=lab.proxy.db) as replaying:
        replaying.agent("replayed", system="You are a new toy.").user("Say hello.").answer()
    page.goto(f"{lab.proxy.url}/sessions/replayed")
    expect(page.locator(".findings")).to_contain_text("drifted")
    page.locator(".drift summary").click()
    expect(page.locator(".drift .new", has_text="You are a new toy.")).to_be_visible()
