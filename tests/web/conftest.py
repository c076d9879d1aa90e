import pytest

from tests.analysis.toy_agent import laboratory
from tests.web.browser import LAPTOP, chromium
from tests.web.example import record_example


@pytest.fixture(scope="module")
def lab():
    with laboratory() as running:
        record_example(running, "example")
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test if the page had an error, broke its policy, opened a dialog or asked another host."""
    context = browser.new_context(viewport=LAPTOP, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(30_000)
    page, troubles = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "file:", "data:")) or troubles.append(r.url))
    yield page
    context.close()
    assert troubles == []
