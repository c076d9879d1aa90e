import httpx
from playwright.sync_api import expect

from tests.harness import AGENTS, EditTask, ImageTask, Proxy, SubagentTask, Upstream, run_agent
from tests.web.browser import visit_every_page

TASKS = {"gemini": SubagentTask, "claude": ImageTask, "codex": EditTask, "opencode": EditTask}


def test_every_page_of_the_real_agents_sessions(page, tmp_path):
    with Upstream("chat") as upstream, Proxy("--upstream", upstream.url) as proxy, httpx.Client(timeout=60) as http:
        for agent in AGENTS:
            upstream.script = task = TASKS[agent](agent, tmp_path / agent)
            assert run_agent(agent, f"{proxy.url}/s/{agent}", task.prompt, task.folder).returncode == 0
        visit_every_page(page, proxy.url, http)

        for agent in AGENTS:
            page.goto(f"{proxy.url}/sessions/{agent}")
            expect(page.locator(".step > div.user").first).to_contain_text(TASKS[agent].prompt)
            expect(page.locator(".call.main").last).to_contain_text(TASKS[agent].final)
        page.goto(f"{proxy.url}/sessions/claude")
        assert page.locator(".result img").evaluate("image => image.naturalWidth") == 32
        page.goto(f"{proxy.url}/sessions/gemini")
        expect(page.locator(".nested .tool").first).to_contain_text("alpha-one")
        expect(page.locator(".waterfall .side").first).to_contain_text("routing classifier")
        page.close()
