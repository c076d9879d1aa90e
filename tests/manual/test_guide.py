"""The README and the guide are followed, block by block, with the real agents. `-s` prints what a reader would see."""

import json

import pytest

from tests.harness.environment import ROOT
from tests.harness.sandboxes import sandbox_env
from tests.manual.blocks import blocks_of, first_missing
from tests.manual.reader import Reader
from tests.study.lab import write_task
from tests.study.test_exercises import exercise
from tests.study.test_harbor import task as harbor_task

GUIDE = sorted(f"docs/guide/{page.name}" for page in (ROOT / "docs/guide").glob("*.md"))
WITH_OTHERS_TASKS = "docs/guide/compare-agents.md"
NOT_RUN = [
    ("README.md", "scripts/serve", "needs the network"),
    ("docs/README.md", "python3 -m venv", "needs the network"),
    ("docs/guide/another-model.md", "OLLAMA_CONTEXT_LENGTH", "downloads a model"),
    ("docs/guide/compare-agents.md", "git clone", "needs the network"),
    ("docs/guide/replay.md", "# .github/workflows", "needs GitHub Actions"),
    ("docs/guide/team.md", "scripts/compose-env", "needs Docker"),
    ("docs/guide/team.md", "docker compose --profile", "needs Docker"),
    ("docs/guide/team.md", "pip install", "needs the network"),
]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in ["README.md", *GUIDE] if page != WITH_OTHERS_TASKS])
def test_a_page_can_be_followed(page, tmp_path):
    with Reader(tmp_path) as reader:
        reader.follow(text_of(page))


@pytest.mark.timeout(600)
def test_the_page_on_studies_can_be_followed_with_our_own_tasks_in_others_layouts(tmp_path):
    with Reader(tmp_path) as reader:
        reader.env |= sandbox_env("podman")
        write_task(reader.checkout / "polyglot-benchmark/python/exercises/practice/twice", exercise())
        write_task(reader.checkout / "harbor-tasks/shout", harbor_task())
        reader.follow(text_of(WITH_OTHERS_TASKS))
        studies = json.loads(reader.shell("shimtap study list --json").stdout)
    assert {study["name"]: study["passed"] for study in studies} == {"first": 10, "exercism": 1}


def test_only_the_listed_blocks_are_not_run():
    pages = ["README.md", "docs/README.md", *GUIDE]
    marked = [(page, block) for page in pages for block in blocks_of(text_of(page)) if "not-run" in block.marks]
    for (page, block), (listed_page, start, reason) in zip(marked, NOT_RUN, strict=True):
        assert (page, block.text[: len(start)], block.marks["not-run"]) == (listed_page, start, reason)
    assert all("not-run" in block.marks for block in blocks_of(text_of("docs/README.md"))), "no test follows the index"


def test_the_workflow_for_ci_gives_a_command_that_is_run():
    blocks = blocks_of(text_of("docs/guide/replay.md"))
    [workflow] = [block for block in blocks if block.language == "yaml"]
    command = " ".join(workflow.text.rpartition("- run: >")[2].split())
    assert command in [" ".join(block.text.replace("\\\n", "").split()) for block in blocks]


@pytest.mark.parametrize(
    ("shown", "printed", "is_found"),
    [
        ("24,398 in, 1.2 s, exit 0", "24,410  in, 950 ms, exit 0", True),
        ("24,398 in", "34,398 in", False),
        ("10 passed", "9 passed", False),
        ("exit 0", "exit 1", False),
        ("no drift", "no drift at first", False),
        ("wrote ...a.html", "wrote /home/a.html", True),
        ("one\ntwo", "two\none", False),
    ],
)
def test_shown_output_may_differ_only_as_two_runs_do(shown, printed, is_found):
    assert (first_missing(shown.splitlines(), printed) is None) == is_found


@pytest.mark.parametrize(
    "markdown",
    [
        "```\nls\n```",
        "    ls",
        "```sh skip\nls\n```",
        "```bash\nls\n```",
        '```sh not-run="why"\nls\n```\n```text\na\n```',
    ],
)
def test_a_block_that_would_be_passed_over_is_an_error(markdown):
    with pytest.raises(AssertionError, match=r"line \d"):
        blocks_of(markdown)
