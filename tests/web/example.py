"""Our own example session, with no vendor's prompt in it. `python -m tests.web.example` retakes docs/viewer.png."""

import time
from pathlib import Path

from tests.analysis.toy_agent import laboratory, tool
from tests.harness.environment import ROOT
from tests.web.browser import chromium

PROMPT = "You are Toy, a coding agent. Read before you edit, keep changes small, and run the tests.\n"
TOOLS = [
    tool("read_file", "Read a file of the project, with line numbers. " * 8),
    tool("edit", "Replace one exact piece of text in a file. " * 12, path="string", old="string", new="string"),
    tool("shell", "Run a shell command and return what it printed. " * 16, command="string"),
    tool("task", "Hand a search to a subagent, and get its report. " * 10, prompt="string"),
    tool("mcp__tracker__create_ticket", "File a ticket in the tracker. " * 60, title="string"),
    tool("mcp__tracker__search", "Search the tracker's tickets. " * 45, query="string"),
]
FAILING = """FAILED tests/test_cart.py::test_total
  assert total([0.1, 0.2]) == 0.3
  where 0.30000000000000004 = total(...)
1 failed, 41 passed"""
SOURCE = '''def total(prices):
    """The sum to pay, in euros."""
    return sum(prices)
'''


def record_example(lab, name="fix-cart-total", pace=0.0, **options):
    def timed(seconds):
        time.sleep(pace * seconds / 2)
        return {"wait": pace * seconds}

    options = {"system": PROMPT * 70, "tools": TOOLS, "model": "gpt-5", **options}
    agent = lab.agent(name, **options)
    context = "<system-reminder>\nAGENTS.md:\n" + "Money is never a float. Tests live in tests/.\n" * 40
    agent.user(context + "</system-reminder>").user("The cart total is off by a cent. Find out why and fix it.")
    thought = "A cent suggests floating point. The failing test should show it."
    agent.use("shell", {"command": "pytest -q"}, FAILING, "I'll run the tests first.", reasoning=thought, **timed(1.4))
    question = "Find every place that adds up prices."
    [delegation] = agent.answer(
        "Prices are added as floats. I'll check where.", ("task", {"prompt": question}), **timed(1)
    )
    helper = agent.subagent(question, system=PROMPT * 25, tools=TOOLS[:3])
    helper.use("shell", {"command": "grep -rn 'sum(' shop"}, "shop/cart.py:3:    return sum(prices)", **timed(0.6))
    helper.answer("Only `total()` in `shop/cart.py`.", **timed(0.7))
    agent.give(delegation, "Only total() in shop/cart.py.")
    agent.use(
        "read_file", {"path": "shop/cart.py"}, SOURCE + "\n\ndef line(item):\n    return item\n" * 120, **timed(0.8)
    )
    change = {"path": "shop/cart.py", "old": "sum(prices)", "new": "sum(map(Decimal, map(str, prices)))"}
    agent.use("edit", change, "Replaced 1 occurrence.", **timed(1.6))
    agent.tools = [*agent.tools, tool("lint", "Check the style of a file.")]
    agent.use("shell", {"command": "pytest -q"}, "tests/test_cart.py ......\n" * 90 + "42 passed", **timed(0.9))
    agent.answer("Fixed. `total()` added floats, so 0.1 + 0.2 was not 0.3. It now uses `Decimal`.", **timed(1.3))
    namer = lab.agent(name, system="You are a title generator.", tools=[], model="gpt-5-nano")
    namer.user("The cart total is off by a cent.").answer("Fix the cart total", **timed(0.4))


if __name__ == "__main__":
    with laboratory() as lab, chromium() as browser:
        record_example(lab, pace=1)
        page = browser.new_page(viewport={"width": 1360, "height": 1170})
        page.goto(f"{lab.proxy.url}/sessions/last")
        page.screenshot(path=Path(ROOT, "docs/viewer.png"))
