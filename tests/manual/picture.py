"""`scripts/isolated .venv-dev/bin/python -m tests.manual.picture` retakes docs/study.png from the guide's own study."""

import tempfile
from pathlib import Path

from tests.harness.environment import ROOT
from tests.manual.reader import Reader
from tests.web.browser import chromium

if __name__ == "__main__":
    guide = (ROOT / "docs/guide/compare-agents.md").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as base, Reader(Path(base)) as reader, chromium() as browser:
        reader.local.MODELS = ("scripted:latest",)  # so that nobody takes the figures for a real model's
        reader.env["SHIMTAP_PRICES"] = '{"scripted": {"input": 0, "output": 0}}'
        reader.follow(guide.partition("study.png")[0].replace("qwen3-coder", "scripted"))
        page = browser.new_page(viewport={"width": 1200, "height": 690})
        page.goto((reader.home / "first.html").as_uri())
        page.screenshot(path=ROOT / "docs/study.png")
