"""What counts as evidence that a variant's files, env or args reached the model, on planted requests."""

import json
import random
import string
from contextlib import closing

import pytest

from proxy.base.settings import Settings
from proxy.base.variant import load_variant
from proxy.base.variant_outline import outline_of
from proxy.reports.analysis.study.report import study_report
from proxy.reports.rendering.study.effects import finding
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.studies import Conditions, Queue, Slot
from tests.harness import Proxy, Say, Upstream, Usage
from tests.study.lab import write_task
from tests.study.planting import plant_run

RULE = "Never run the whole suite of tests."
ENV, FILES = 'env = { SAVER = "1" }', 'files = "files"'
SCHEMA = {"type": "object"}
TOOL, OTHER_TOOL = ({"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("sh", "web"))
_generator = random.Random(0)


def nonce():
    return "".join(_generator.choices(string.ascii_lowercase, k=8))


def asking(system="", *, task="cat notes", result=None, **fields):
    """The model runs the task as a command. Every run has a folder and a date of its own."""
    lines = [
        "You code.",
        f"Memory is in /tmp/{nonce()}/memory",
        f"Today is 2026-01-{_generator.randint(10, 28)}",
        system,
    ]
    messages = [{"role": "system", "content": "\n".join(lines)}, {"role": "user", "content": "Do it."}]
    first = {"messages": messages, "tools": [TOOL], "user": task, "metadata": {"run": nonce()}, **fields}
    if result is None:
        return [first]
    call = {"id": "c1", "type": "function", "function": {"name": "sh", "arguments": json.dumps({"command": task})}}
    answer = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c1", "content": result}]
    return [first, first | {"messages": messages + answer}]


def timed(text):
    return asking(result=f"{text}\nwrote {_generator.randint(1, 9999)} bytes in 0.{_generator.randint(1, 99)}s")


# The variant, the requests of a baseline run and of one of its own, and the evidence that must be found.
CASES = {
    "nothing": (ENV, asking, asking, None),
    "a nonce": (ENV, lambda: asking(nonce()), lambda: asking(nonce()), None),
    "a new line": (ENV, lambda: asking(nonce()), lambda: asking(f"{nonce()}\nBe brief."), "system_prompt"),
    "a lost line": (
        FILES,
        lambda: asking("From AGENTS.md:\nBe slow."),
        lambda: asking("From AGENTS.md:"),
        "system_prompt",
    ),
    "fewer tools": (ENV, lambda: asking(tools=[TOOL, OTHER_TOOL]), asking, "tools"),
    "an effort": (ENV, asking, lambda: asking(reasoning_effort="low"), "settings"),
    "an overruled setting": (ENV, lambda: asking(temperature=1), lambda: asking(temperature=0.5), None),
    "a saver": (ENV, lambda: timed("a long log"), lambda: timed("short"), "results"),
    "timings": (ENV, lambda: timed("a log"), lambda: timed("a log"), None),
    "another command": (ENV, lambda: asking(result="a"), lambda: asking(task="ls", result="b"), None),
    "a file that is read": (FILES, asking, lambda: asking(result=f"     1→{RULE}"), "file_text"),
    "a file that is listed": (FILES, lambda: asking("(clean)\n└─a"), lambda: asking("?? AGENTS.md\n├─a"), None),
    "a file that ls shows": (FILES, lambda: asking(result="a"), lambda: asking(result="AGENTS.md\na"), None),
    "an edit that never matched": ('drop_tools = ["x"]', asking, lambda: asking("By chance."), None),
}


@pytest.fixture(scope="module")
def proxy():
    def model(seen):
        if seen.results:
            return "Done."
        return Say(calls=[("sh", {"command": seen.body["user"]}, "c1")], usage=Usage(input=len(seen.raw), output=5))

    with Upstream("chat", model) as upstream, Proxy("--upstream", f"{upstream.url}/v1") as proxy:
        yield proxy


def report_on(proxy, folder, text, before, after, repeats=(1, 2)):
    write_task(folder, {"v.toml": text, "files/AGENTS.md": f"# Rules\n{RULE}\n"})
    outlines = {"v": outline_of(load_variant(folder / "v.toml"))}
    slots = [Slot("t", "a", "m1", repeat, variant) for repeat in repeats for variant in ("", "v")]
    name = nonce()
    with closing(Database(str(proxy.db))) as database:
        conditions = Conditions(tasks={}, agents={}, outlines=outlines, unchecked=[], settings={})
        Queue(database, name).register(conditions, slots)
        for slot in slots:
            plant_run(proxy, database, name, slot, after() if slot.variant else before())
        return study_report(Archive(database), name, Settings())


@pytest.mark.parametrize("case", CASES)
def test_evidence(proxy, tmp_path, case):
    *setup, evidence = CASES[case]
    report = report_on(proxy, tmp_path, *setup)
    [effect] = report.effects
    assert not any(run.measured.failed_calls for run in report.runs)
    assert (effect.applied, effect.evidence) == ((2, {evidence: 2}) if evidence else (0, {}))
    assert (effect.changes["passes"].change is None) == (evidence is None)


def test_one_run_of_each_gives_a_change_and_no_interval(proxy, tmp_path):
    report = report_on(proxy, tmp_path, ENV, lambda: asking("Be slow. " * 99), asking, repeats=[1])
    assert "fewer tokens, which may be noise" in finding(report, report.effects[0])
    report = report_on(proxy, tmp_path, FILES, asking, asking, repeats=[1])
    assert "searched for the text of its files, and for a difference from" in finding(report, report.effects[0])
