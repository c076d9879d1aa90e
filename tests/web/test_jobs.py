"""Jobs that a user comes to the viewer to do, done to their end in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.analysis.stored import copy_session
from tests.web.browser import CUT_CELLS, PHONE

EXACT = "You are exact.\r\n\tKeep  spaces, \x1b escapes and <tags>.\n\n"
LONG_NAME = "nightly-regression-of-the-checkout-service-on-the-staging-cluster-with-fixtures-run-"


@pytest.fixture(scope="module")
def long(lab):
    """Three pages of calls."""
    agent = lab.agent("long").user("Read them all.")
    for turn in range(110):
        agent.use(
            "read_file", {"path": f"{turn + 1}.txt"}, "filler\n" * 200 + "a buried needle" if turn == 59 else "text"
        )
    return f"{lab.proxy.url}/sessions/long"


def test_from_a_session_or_a_call_to_its_prompt_and_a_copy_by_keyboard(lab, page):
    lab.agent("exact", system=EXACT).user("Hi").answer()
    version = lab.get("/api/prompts/exact").json()["version"]["id"]
    for path in ("/sessions/exact", f"/calls/{lab.call_id('exact', 1)}"):
        page.goto(lab.proxy.url + path)
        page.locator(".facts").get_by_role("link", name=version).click()
        expect(page.locator(".heading")).to_contain_text(version)
    page.wait_for_load_state()
    page.get_by_role("link", name="raw").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == EXACT
    assert lab.get(page.get_by_role("link", name="raw").get_attribute("href")).content == EXACT.encode()
    page.goto(f"{lab.proxy.url}/prompts")
    expect(page.locator("[data-item]", has_text=version)).to_contain_text("You are exact.")


def test_from_a_masked_diff_to_the_texts_as_sent(lab, page):
    for year in ("2026", "2031"):
        lab.agent(f"due {year}", system=f"Finish by {year}-01-01.", user_agent="due/1").user("Hi").answer()
    page.goto(f"{lab.proxy.url}/prompts/diff?a=due 2026&b=due 2031")
    expect(page.get_by_text("No difference")).to_be_visible()
    page.get_by_role("link", name="Show unmasked").click()
    expect(page.locator("ins")).to_have_text(["2031"])
    page.goto(f"{lab.proxy.url}/prompts/due 2031")
    page.locator(".variants").get_by_role("link", name="diff").click()
    expect(page.locator("ins")).to_have_text(["2026"])


def test_a_session_may_be_named_like_a_version_of_an_api(lab, page):
    lab.agent("v2").user("Hi").answer("Hello from v2.")
    page.goto(f"{lab.proxy.url}/sessions/v2")
    expect(page.locator("#call-1")).to_contain_text("Hello from v2.")
    assert lab.http.get(f"{lab.proxy.url}/v1").status_code < 500


def test_a_hit_in_a_folded_result_is_opened_and_marked(lab, page, long):
    page.goto(f"{lab.proxy.url}/?q=needle+buried")
    page.locator(".hit a").click()
    expect(page.locator("#call-60 mark")).to_have_text(["buried", "needle"])
    expect(page.locator("#call-60 mark").first).to_be_in_viewport()


@pytest.mark.parametrize(
    ("place", "number"), [("?call=90", 90), ("#call-90", 90), ("?call=3#call-105", 105), ("?call=999", 110)]
)
def test_a_link_lands_on_its_call_with_the_timeline_following(page, long, place, number):
    page.goto(long + place)
    expect(page.locator(f"#call-{number}:target")).to_be_in_viewport()
    row = page.locator(".waterfall [aria-current]")
    expect(row).to_contain_text(f"{number}.txt")
    expect(row).to_be_in_viewport()


def test_the_timeline_follows_the_reader(page, long):
    page.goto(long)
    page.locator("#call-45").evaluate("step => step.scrollIntoView()")
    expect(page.locator(".waterfall [aria-current]")).to_contain_text("45.txt")


def test_after_back_the_filters_are_those_of_the_rows(lab, page):
    page.goto(lab.proxy.url)
    page.get_by_label("Outcome").select_option("failed")
    page.get_by_label("Search").fill("nothing at all")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_text("No session matches")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("link", name="example", exact=True)).to_be_visible()
    expect(page.get_by_label("Outcome")).to_have_value("")
    expect(page.get_by_label("Search")).to_have_value("")


def test_a_phrase_that_runs_through_bold_and_code_is_found_and_marked(lab, page):
    lab.agent("phrase").user("Hi").answer("It **works**: see (`heron.py`).")
    page.goto(f'{lab.proxy.url}/?q="works: see (heron.py)"')
    page.locator(".hit a").click()
    expect(page.locator(".markdown mark")).to_have_text(["works", ": see (", "heron.py", ")"])


def test_a_phrase_with_quotes_of_its_own_is_found(lab):
    lab.agent("quoting").user("Hi").answer('Run "make heron" first.')
    found = lab.get("/api/sessions", q='"Run "make heron" first."').json()
    assert [each["session"] for each in found] == ["quoting"]


def test_an_error_page_shows_a_command_as_code(lab, browser):
    page = browser.new_page()  # not the fixture, which takes a 404 for a fault
    page.goto(f"{lab.proxy.url}/sessions/<code>")
    expect(page.locator("main code")).to_have_text("shimtap sessions")
    expect(page.locator("main")).to_contain_text("no session '<code>'")
    page.close()


def test_a_session_and_a_prompt_offer_their_masked_exports(lab, page):
    key = "ghp_" + "a1B2c3" * 6
    lab.agent("saved", system=f"Use {key}.").user("Hi").answer()

    def saved(label):
        with page.expect_download() as download:
            page.get_by_role("link", name=f"Download {label}").click()
        return download.value.suggested_filename, download.value.path().read_text()

    page.goto(f"{lab.proxy.url}/sessions/saved")
    assert saved("Recording") == ("saved.jsonl", lab.proxy.cli("export", "saved").stdout)
    files = [saved("HTML"), saved("ATIF")]
    page.goto(f"{lab.proxy.url}/prompts/saved")
    files.append(saved("Markdown"))
    assert [name.rpartition(".")[2] for name, _ in files] == ["html", "json", "md"]
    assert all("[masked:github-token]" in text and key not in text for _, text in files)


def test_no_table_shows_a_part_of_a_number(lab, page):
    table = "| a " * 9 + "|\n" + "|--:" * 9 + "|\n" + "| 182,000 " * 9 + "|"
    lab.agent("wide").user("Hi").answer(table)
    names = [f"copy-{number}" for number in range(9)]
    for name in names:
        copy_session(lab, "example", name)
    comparison = "/compare?" + "&".join(f"session={name}" for name in names)
    for path in ("/sessions/wide", comparison):
        for width in (360, 375, 390, 1000, 1030, 1060):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(lab.proxy.url + path)
            assert page.evaluate(CUT_CELLS) == [], (path, width)
            if path == comparison and width < 700:  # whole columns, so nothing has to be blurred
                expect(page.locator("td.cut")).to_have_count(0)


def test_compare_on_a_phone(lab, page):
    names = [LONG_NAME + ending for ending in "123"]
    for name in names:
        copy_session(lab, "example", name)
    page.set_viewport_size(PHONE)
    page.goto(f"{lab.proxy.url}/compare?" + "&".join(f"session={name}" for name in names))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    expect(page.get_by_role("link", name="Studies")).to_be_in_viewport(ratio=1)
    assert min(bar.bounding_box()["width"] for bar in page.locator("svg.bar").all()) > 200
    expect(page.locator(".tall > div > :first-child")).to_have_text(names)
    label = page.get_by_role("row", name="model calls").first.locator("th")
    label.scroll_into_view_if_needed()
    assert page.locator(".scroll").first.evaluate("table => (table.scrollLeft = 9999, table.scrollLeft)") > 0
    expect(label).to_be_in_viewport(ratio=1)
    page.goto(f"{lab.proxy.url}/?q=nightly")
    expect(page.locator("[data-open]")).to_have_text([re.compile(f"^{name}$") for name in reversed(names)])


def test_a_bad_filter_is_explained_in_plain_words(lab):
    assert "since: &#39;x&#39; is not a day" in lab.http.get(f"{lab.proxy.url}/?since=x").text


def test_a_hit_says_where_its_text_is_cut(lab, page):
    lab.agent("cut hit").user("1" * 200 + " osprey " + "2" * 200).answer()
    page.goto(f"{lab.proxy.url}/?q=osprey")
    expect(page.locator(".hit a")).to_contain_text(re.compile("…1+ osprey 2+…"))
