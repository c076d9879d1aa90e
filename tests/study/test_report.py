"""The report in each of its forms, on a study whose calls and verdicts are planted."""

import csv
import io
from contextlib import closing

import httpx
import pytest
from msgspec.structs import replace

from proxy.base.records import Evidence, Run, Session, new_id, now_ms
from proxy.store.database import Database
from proxy.store.runs import record_run
from proxy.store.studies import Conditions, Queue, Slot
from tests.harness import Proxy, Say, Upstream, Usage
from tests.study.lab import PRICES
from tests.web.browser import LAPTOP, PHONE
from tests.web.conftest import browser, page  # noqa: F401

HOSTILE = "=<img src=x onerror=alert(1)>|x"
# By task, agent and model: the verdict of each run and its input tokens. With 0 it made no call; None is unreported.
RUNS = {
    ("easy", "lean", "m1"): [("passed", 100), ("passed", 110), ("passed", 150)],
    ("easy", "wordy", "m1"): [("passed", 900), ("outage", 50_000), ("failed", 1000), ("passed", 1400)],
    (HOSTILE, "lean", "m1"): [("passed", 300), ("crashed", 0), ("passed", 340)],
    (HOSTILE, "wordy", "m1"): [("failed", 2000), ("timed_out", 2100), ("failed", 2500)],
    ("easy", "lean", "unpriced"): [("passed", 100), ("passed", 130), ("passed", None)],
    ("easy", "wordy", "unpriced"): [("passed", 120), ("passed", 105), ("passed", 140)],
}


def plant(proxy, database, name, runs):
    queue = Queue(database, name)
    slots = {place: [Slot(*place, repeat) for repeat in (1, 2, 3)] for place in runs}
    conditions = Conditions(tasks={}, agents={}, unchecked=[], settings={"timeout": "60 s"})
    queue.register(conditions, [slot for own in slots.values() for slot in own])
    for place, results in runs.items():
        for state, tokens in results:
            trial = next(each for each in queue.trials() if each.slot in slots[place] and each.state == "waiting")
            trial = replace(trial, session=f"{name}-{new_id()}", version="1.0")
            assert queue.claim(trial)
            if tokens != 0:
                system = {"role": "system", "content": "Be thorough. " * (200 if trial.agent == "wordy" else 1)}
                body = {"model": trial.model, "messages": [system, {"role": "user", "content": str(tokens)}]}
                httpx.post(f"{proxy.url}/s/{trial.session}/v1/chat/completions", json=body, timeout=60)
            run = Run(["toy"], "/", exit_code=0, wall_ms=1000, evidence=Evidence(HOSTILE, "the check spoke", "+line"))
            about = {"named_by": "user", "started_at": now_ms(), "last_at": 0, "tags": {"study": name, "box": "ci"}}
            record_run(database, Session(id=new_id(), name=trial.session, run=run, **about))
            queue.settle(trial, state, "" if state == "passed" else HOSTILE)


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    def model(seen):
        [tokens] = seen.user_texts
        return Say("ok", usage=None if tokens == "None" else Usage(input=int(tokens), output=10))

    prices = tmp_path_factory.mktemp("config") / "prices.toml"
    prices.write_text(PRICES)
    with (
        Upstream("chat", model) as upstream,
        Proxy("--upstream", f"{upstream.url}/v1", env={"SHIMTAP_CONFIG": str(prices)}) as proxy,
    ):
        with closing(Database(str(proxy.db))) as database:
            plant(proxy, database, "s", RUNS)
            plant(proxy, database, "pruned", {("easy", "lean", "m1"): RUNS["easy", "lean", "m1"]})
        yield proxy


@pytest.fixture(scope="module")
def report(proxy):
    return proxy.json("study", "report", "s")


def cell_at(report, *place):
    [cell] = [
        cell for cell in report["cells"] + report["totals"] if (cell["task"], cell["agent"], cell["model"]) == place
    ]
    return cell


def test_failed_runs_count_in_the_price_of_a_pass_and_unscored_ones_in_nothing(report):
    cell = cell_at(report, "easy", "wordy", "m1")
    assert (cell["runs"], cell["passed"], cell["spoiled"], cell["failures"]) == (3, 2, 1, {"failed": 1})
    assert cell["input_tokens"] == {"median": 1000, "min": 900, "max": 1400, "n": 3}
    assert (cell["tokens_per_pass"], cell["cost_per_pass"]) == (3330 / 2, pytest.approx(0.0069 / 2))
    assert cell_at(report, None, "wordy", "m1")["tokens_per_pass"] == (3330 + 6630) / 2


def test_what_is_unknown_is_never_zero(report):
    died_early = cell_at(report, HOSTILE, "lean", "m1")
    assert (died_early["runs"], died_early["passed"], died_early["tokens_per_pass"]) == (3, 2, 330)
    assert died_early["input_tokens"] == {"median": 320, "min": 300, "max": 340, "n": 2}
    assert cell_at(report, HOSTILE, "wordy", "m1")["tokens_per_pass"] is None
    assert cell_at(report, "easy", "lean", "unpriced")["tokens_per_pass"] is None
    unpriced = cell_at(report, "easy", "wordy", "unpriced")
    assert (unpriced["cost"]["median"], unpriced["cost_per_pass"], unpriced["install_bytes"]) == (None, None, None)
    assert any("no price is known for unpriced" in warning for warning in report["warnings"])


def test_the_findings_say_why_and_whether_it_is_noise(report):
    spending, passes, close_spending, same_passes = report["findings"]
    assert "wordy spent the most and lean the least: a mean of $0.0034 a run against $0.0005, 6.3 times" in spending
    assert "more than noise" in spending
    assert "wordy used 1,430 more tokens a run, with 1," in spending and "more in system prompt." in spending
    assert "lean passed 83% of the runs, against 33% for wordy. That is within the noise" in passes
    assert "a mean of 132 tokens a run against 125, 5% more. That is within the noise" in close_spending
    assert "every agent passed 100%" in same_passes


def test_the_csv_has_a_row_for_each_scored_run(proxy):
    rows = list(csv.DictReader(io.StringIO(proxy.cli("study", "report", "s", "--format", "csv").stdout)))
    assert len(rows) == 18 and {row["tag_box"] for row in rows} == {"ci"}
    assert {row["task"] for row in rows} == {"easy", f"'{HOSTILE}"}
    assert [(row["input_tokens"], row["passed"]) for row in rows if row["result"] == "crashed"] == [("", "False")]


def test_the_table_and_markdown(proxy):
    table = " ".join(proxy.cli("study", "report", "s").stdout.split())
    assert "easy 3 of 3 2 of 3 3 of 3 3 of 3 (44% to 100%) (21% to 94%)" in table
    assert "total tokens 120 1,010 125 130 (110 to 160) (910 to 1,410) (110 to 140, n=2) (115 to 150)" in table
    assert "agents: lean 1.0, wordy 1.0 model: m1, unpriced decoding: seed=7 temperature=0 top_p=1" in table
    assert proxy.cli("study", "report", "s", "-o", "out.md", "--price-as", "m2").returncode == 0
    markdown = (proxy.folder / "out.md").read_text()
    assert "| =\\<img src=x onerror=alert(1)\\>\\|x | 2 of 3 (21% to 94%) | 0 of 3 (0% to 56%) | - | - |" in markdown
    assert "| · cost as m2 |" in markdown and "no price" not in markdown


def test_a_pruned_run_keeps_its_verdict(proxy):
    first, *_ = httpx.get(f"{proxy.url}/api/studies/pruned", timeout=60).json()["runs"]
    assert proxy.cli("prune", "--session", first["session"]).returncode == 0
    report = httpx.get(f"{proxy.url}/api/studies/pruned", timeout=60).json()
    [cell] = report["cells"]
    assert (cell["passed"], cell["input_tokens"]["n"], cell["tokens_per_pass"]) == (3, 2, None)
    assert "pruning has left only the verdict of 1 run" in report["warnings"]


def test_the_api_serves_the_same_report(proxy, report):
    assert httpx.get(f"{proxy.url}/api/studies/s", timeout=60).json() == report
    missing = httpx.get(f"{proxy.url}/api/studies/t")
    assert missing.status_code == 404 and "it has pruned, s" in missing.text
    assert [(each["name"], each["runs"], each["passed"]) for each in proxy.json("study", "list")] == [
        ("pruned", 3, 3),
        ("s", 18, 13),
    ]


def test_the_page_leads_to_each_session_and_the_file_stands_alone(proxy, page):  # noqa: F811
    def fits():
        for size in (PHONE, LAPTOP):
            page.set_viewport_size(size)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.goto(proxy.url)
    page.get_by_role("link", name="Studies").click()
    fits()
    page.get_by_role("link", name="s", exact=True).click()
    page.wait_for_selector("#runs")
    fits()
    assert len({link.get_attribute("href") for link in page.locator("#runs a").all()}) == 19
    page.locator("#runs a.bad").first.click()
    page.get_by_text("the check spoke").first.wait_for()

    assert proxy.cli("study", "report", "s", "-o", "out.html").returncode == 0
    page.goto((proxy.folder / "out.html").as_uri())
    fits()
    assert page.locator("#runs th").all_inner_texts()[-2:] == [HOSTILE, "easy"]
    assert page.locator("svg.interval circle").count() == 4
    assert page.locator("main a, main img").count() == 0
