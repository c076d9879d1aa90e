"""The usage page and the list of sessions, as someone who asks what they spent would use them."""

from contextlib import closing

from playwright.sync_api import expect

from proxy.store.database import Database
from proxy.store.runs import record_run
from tests.analysis.stored import copy_session
from tests.analysis.toy_agent import laboratory, tool
from tests.harness import Usage
from tests.store.traffic import new_entry
from tests.web.browser import PHONE

CLAUDE_MD = (
    "<system-reminder>\nAs you answer the user's questions, you can use the following context:\n# claudeMd\n"
    "Contents of /src/shop/CLAUDE.md (project instructions, checked into the codebase):\n\n"
    f"{'Use tabs. ' * 200}\n</system-reminder>"
)


def test_the_page_says_what_took_most_and_leads_to_the_sessions(page):
    with laboratory() as lab:
        tools = [tool("Read"), tool("mcp__tracker__find")]
        claude = lab.agent("dear", model="gpt-5", user_agent="claude-cli/2.1.0", tools=tools)
        claude.user(CLAUDE_MD).user("Hi").use("mcp__tracker__find", {"path": "a"}, "ticket " * 500)
        claude.answer(usage=Usage(2_000_000, 0))
        lab.agent("cheap", model="gpt-5-mini").user("Hi").answer()
        page.goto(lab.proxy.url)
        expect(page.locator("tbody", has_text="dear").locator("[data-label=Cost]")).to_have_text("$2.50")
        page.get_by_role("link", name="Usage").click()
        expect(page.locator(".stats")).to_contain_text("$2.50")
        for kind, name in {"tools": "mcp__tracker__find", "servers": "tracker", "files": "/src/shop/CLAUDE.md"}.items():
            expect(page.locator(f"#{kind} .ranking span").first).to_have_text(name)
        page.locator(".spending a").first.click()
        expect(page.locator("[data-open]")).to_have_text(["cheap", "dear"])

        page.go_back()
        page.locator("[name=by]").select_option("model")
        page.get_by_role("button", name="Show").click()
        page.set_viewport_size(PHONE)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.locator("#rows").get_by_role("link", name="gpt-5-mini").click()
        expect(page.locator("[data-open]")).to_have_text(["cheap"])
        page.goto(f"{lab.proxy.url}/usage?model=gpt-5-mini")
        expect(page.locator("#servers")).to_have_count(0)


def test_a_mark_that_only_the_total_has_is_explained(page):
    with laboratory() as lab:
        for model in ("gpt-5", "toy-model"):
            lab.agent(model, model=model).user("Hi").answer()
        page.goto(f"{lab.proxy.url}/usage?by=model")
        expect(page.locator("#rows tbody", has_text="(part)")).to_contain_text("total")
        expect(page.locator(".remarks")).to_contain_text("Cost marked (part)")


def test_an_old_tag_is_offered_and_a_chip_keeps_the_other_filters(page):
    with laboratory() as lab:
        for model in ("a", "b"):
            lab.agent(model, model=model).user(f"Hi {model}").answer()
            copy_session(lab, model, f"tagged-{model}", tags={"team": "old", "task": "hi"})
        with closing(Database(str(lab.proxy.db))) as database:
            for number in range(201):
                record_run(database, new_entry(f"later-{number}").session)
        page.goto(lab.proxy.url)
        page.get_by_label("Tag", exact=True).select_option("team=old")
        page.goto(f"{lab.proxy.url}/?model=a&tag=team%3Dold")
        page.get_by_role("link", name="task=hi").click()
        page.get_by_role("button", name="Filter").click()
        expect(page.locator("[data-open]")).to_have_text(["tagged-a"])
        assert "tag=team%3Dold&tag=task%3Dhi" in page.url


def test_the_pager_keeps_the_prices(page):
    with laboratory() as lab:
        agent = lab.agent("long")
        for number in range(51):
            agent.user(f"Turn {number}").answer()
        page.goto(f"{lab.proxy.url}/sessions/long?price_as=gpt-5")
        page.locator("a[rel=next]").first.click()
        expect(page.locator("#call-51")).to_be_visible()
        expect(page.locator(".stats")).to_contain_text("Cost as gpt-5")


def test_empty_pages_suggest_commands_for_their_own_store(page):
    with laboratory() as lab:
        for path in ("/", "/prompts", "/compare", "/studies"):
            page.goto(lab.proxy.url + path)
            expect(page.locator(".empty pre").first).to_contain_text(f"run --db {lab.proxy.db} ")
        assert page.goto(f"{lab.proxy.url}/usage").status == 200
