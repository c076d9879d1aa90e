"""What a new user types first."""

import shlex

import pytest

from tests.commands import User
from tests.harness import agent_argv
from tests.harness.environment import ROOT


@pytest.mark.parametrize("listing", ["sessions", "prompts"])
def test_the_command_that_an_empty_store_suggests_works_in_a_new_folder(listing, tmp_path):
    user = User(tmp_path, "gemini")
    suggested = user(listing).stderr.rpartition(" with: shimtap ")[2]
    user.ok(*shlex.split(suggested))
    assert {row["agent"] for row in user.json(listing)} == {"gemini"}


@pytest.mark.parametrize("spelling", ["-c {}", "-c{}", "-c={}", "--config {}", "--config={}"])
def test_a_provider_on_the_command_line_does_not_take_codex_past_the_proxy(spelling, tmp_path):
    user = User(tmp_path, "codex")
    theirs = spelling.format("model_provider=undefined").split()
    user.ok("run", "--upstream", "offline", "--", *agent_argv("codex", "hi", args=theirs))
    assert user.json("sessions")[0]["model_calls"] == 1


def test_export_knows_a_page_by_any_of_its_suffixes(tmp_path):
    user = User(tmp_path)
    user.ok("import", ROOT / "traces/example.jsonl")
    for name in ("page.htm", "PAGE.HTML"):
        user.ok("export", "-o", name)
        assert (user.folder / name).read_text().lower().startswith("<!doctype html>")
