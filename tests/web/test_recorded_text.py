"""Recorded text is untrusted: on every page, and in an exported file, it stays text."""

import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.analysis.toy_agent import laboratory, tool
from tests.harness import Fail, run_command
from tests.web.browser import visit_every_page

MARKUP = "\"'></title></pre><x-planted onfocus=alert(1)><script>alert(2)</script>{{7*7}}"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
SECRET = "ghp_" + "a1B2c3" * 6


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


@pytest.fixture(scope="module")
def lab():
    with laboratory() as lab:
        remote = f"{lab.upstream.url}/remote.png"
        text = (
            f"{MARKUP} `{MARKUP}` **{MARKUP}** ![x]({remote}) <img src={remote}> \x1b[2J\x00\u202e\n```\n{MARKUP}\n```"
        )
        options = ["--upstream", "offline", "--db", lab.proxy.db, "--session", MARKUP, "--tag", f"k={MARKUP}"]
        run_command(
            [sys.executable, "-m", "proxy", "run", *options, "--", "echo", MARKUP], lab.proxy.folder, lab.proxy.env
        )
        agent = lab.agent(MARKUP, system=text, model=MARKUP, tools=[tool(MARKUP, text)], headers={"x-note": MARKUP})
        pictures = [image(remote), image(f"data:image/png;base64,{PIXEL}"), image("data:image/svg+xml;base64,PHN2Zy8+")]
        agent.user([{"type": "text", "text": f"{text} \ud83d {'W' * 400} {SECRET}"}, *pictures])
        agent.send(Fail(500, text))
        agent.use(MARKUP, {MARKUP: text}, text * 20, text, reasoning=text)
        agent.system += MARKUP
        agent.answer(text)
        yield lab


def holds_only_text(page):
    assert page.locator("x-planted, main script, [onfocus], img:not([src^='data:image/png'])").count() == 0


def test_every_page(lab, page):
    visit_every_page(page, lab.proxy.url, lab.http, lambda: holds_only_text(page))
    page.goto(f"{lab.proxy.url}/sessions/last")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#call-3 .prose").first).to_contain_text(MARKUP)
    assert page.locator("img").evaluate("image => image.naturalWidth") == 1
    page.goto(f"{lab.proxy.url}/?q={MARKUP}&tag={MARKUP}")
    holds_only_text(page)
    assert all("remote.png" not in seen.path for seen in lab.upstream.requests)


def test_an_exported_file_opens_offline_with_secrets_masked(lab, page, tmp_path):
    done = lab.proxy.cli("export", "last", "--format", "html", "-o", tmp_path / "session.html")
    assert done.returncode == 0, done.stderr
    assert SECRET not in (tmp_path / "session.html").read_text()
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "session.html").as_uri())
    holds_only_text(page)
    page.keyboard.press("e")
    expect(page.locator("#call-2 .result .code").last).to_be_visible()
    expect(page.locator(".stats")).to_have_css("display", "flex")
    assert [url for url in asked if not url.startswith("data:")] == [page.url]
    assert page.locator("a:not([href^='#'])").count() == 0


def test_raw_bytes_and_errors_cannot_be_taken_for_a_page(lab):
    call = lab.report("last")["calls"][1]["id"]
    raw = lab.http.get(f"{lab.proxy.url}/api/calls/{call}/raw/client-request")
    assert json.loads(raw.content)["model"] == MARKUP
    assert (raw.headers["content-type"], raw.headers["x-content-type-options"]) == (
        "text/plain; charset=utf-8",
        "nosniff",
    )
    missing = lab.http.get(f"{lab.proxy.url}/sessions/<x-planted>")
    assert missing.status_code == 404
    assert "&lt;x-planted&gt;" in missing.text
    assert missing.headers["content-security-policy"].startswith("default-src 'none'")


@pytest.mark.parametrize("leg", ["client", "upstream"])
def test_curl_repeats_the_request_and_runs_nothing_else(lab, leg, tmp_path):
    sly = "$(touch planted) `touch planted` ' BODY"
    agent = lab.agent(f"curl {leg}", headers={"authorization": "Bearer sk-real-1234567890", "x-note": sly})
    agent.user(f"{sly}\nBODY\n\x9b").answer()
    first = lab.upstream.requests[-1]
    command = lab.http.get(f"{lab.proxy.url}/api/calls/{lab.report(agent.session)['calls'][0]['id']}/curl/{leg}").text
    assert "sk-real" not in command
    lab.upstream.script[:] = ["Again."]
    env = lab.proxy.env | {"API_KEY": "my-own-key"}
    done = subprocess.run(["sh", "-c", command], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "Again." in done.stdout, done.stderr
    second = lab.upstream.requests[-1]
    assert (second.body, second.key, second.headers["x-note"]) == (first.body, "my-own-key", sly)
    assert list(tmp_path.iterdir()) == []
