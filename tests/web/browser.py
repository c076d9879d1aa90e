import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.harness import need

expect.set_options(timeout=30_000)

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    need(path, "Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


# The texts of the cells that the right edge of a scrolling table goes through, and that can still be read.
CUT_CELLS = """[...document.querySelectorAll(".scroll td, .markdown td")].filter((cell) => {
  const text = new Range();
  text.selectNodeContents(cell);
  const { left, right } = text.getBoundingClientRect();
  const edge = cell.closest(".scroll, .markdown table").getBoundingClientRect().right;
  return left < edge - 1 && edge + 1 < right && getComputedStyle(cell).filter === "none";
}).map((cell) => cell.textContent).filter((text) => /\\d,\\d/.test(text))"""


def visit_every_page(page, url, http, check=lambda: None):
    """Each page of each session, call and prompt in the store. None may fail, or be wider than a laptop or a phone."""
    sessions = [summary["id"] for summary in http.get(f"{url}/api/sessions").json()]
    calls = [call["id"] for each in sessions for call in http.get(f"{url}/api/sessions/{each}").json()["calls"]]
    prompts = [version["id"] for version in http.get(f"{url}/api/prompts").json()]
    paths = [
        *(
            "/",
            "/?q=e",
            "/usage?by=session",
            "/prompts",
            "/compare",
            "/compare?" + "&".join(f"session={each}" for each in sessions),
        ),
        *(f"/sessions/{each}" for each in sessions),
        *(f"/calls/{each}" for each in calls),
        *(f"/prompts/{each}" for each in prompts),
        f"/prompts/diff?a={prompts[0]}&b={prompts[-1]}",
    ]
    for path in paths:
        assert page.goto(url + path).status == 200, path
        page.keyboard.press("e")  # unfolds everything
        for size in (PHONE, LAPTOP):
            page.set_viewport_size(size)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (path, size)
        check()
