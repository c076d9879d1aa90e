"""The report in each of its forms, on a study whose calls and verdicts are planted."""

import csv
import html
import io
import re
from contextlib import closing

import httpx
import pytest

from proxy.base.records import Evidence
from proxy.store.database import Database
from proxy.store.studies import Conditions, Queue, Slot
from tests.harness import Proxy, Say, Upstream, Usage
from tests.store.traffic import chat
from tests.study.lab import PRICES
from tests.study.planting import plant_run
from tests.web.browser import LAPTOP, PHONE
from tests.web.conftest import browser, page  # noqa: F401

HOSTILE = "=<img src=x onerror=alert(1)>|x"
KEY = "Zq8vK2mW9xT4rB7nLp3d"
# By task, agent and model: the verdict of each run and its input tokens. With 0 it made no call; None is unreported.
RUNS = {
    ("easy", "lean", "m1"): [("passed", 100), ("passed", 110), ("passed", 150)],
    ("easy", "wordy", "m1"): [("passed", 900), ("outage", 50_000), ("failed", 1000), ("passed", 1400)],
    (HOSTILE, "lean", "m1"): [("passed", 300), ("crashed", 0), ("passed", 340)],
    (HOSTILE, "wordy", "m1"): [("failed", 2000), ("timed_out", 2100), ("failed", 2500)],
    ("easy", "lean", "unpriced"): [("passed", 100), ("passed", 130), ("passed", None)],
    ("easy", "wordy", "unpriced"): [("passed", 120), ("passed", 105), ("passed", 140)],
}


LONG = "fix-the-" + "very-long-" * 9 + "name"
COMMAND = "shimtap study run tasks --name v1 --agent 'lean=toy {prompt}'"
FLAGGED = {(LONG, "lean", "m1"): [("passed", 100, "edited_tests"), ("failed", 100, "tried_network"), ("passed", 100)]}


def plant(proxy, database, name, runs, conditions=None, **run):
    conditions = conditions or Conditions(tasks={}, agents={}, unchecked=[], settings={"timeout": "60 s"})
    Queue(database, name).register(conditions, [Slot(*place, repeat) for place in runs for repeat in (1, 2, 3)])
    for place, results in runs.items():
        repeat = 1
        for state, tokens, *flags in results:
            system = {"role": "system", "content": "Be thorough. " * (200 if place[1] == "wordy" else 1)}
            requests = [{"messages": [system, {"role": "user", "content": str(tokens)}]}] * (tokens != 0)
            about = {"reason": "" if state == "passed" else f"{HOSTILE} token: {KEY}", "flags": flags}
            evidence = Evidence(HOSTILE, "the check spoke", f"+API_KEY = {KEY!r}")
            plant_run(proxy, database, name, Slot(*place, repeat), requests, state, evidence=evidence, **about, **run)
            repeat += state != "outage"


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
            walls = {"upstream": "http://models.test/v1", "sandbox": "bwrap", "network": "none"}
            digests = {"tasks": {LONG: "0123abcd"}, "agents": {"lean": "4567cdef"}}
            stated = Conditions(**digests, unchecked=[], command=COMMAND, settings=walls)
            plant(proxy, database, "v1", FLAGGED, stated, command=["toy", "Do it."])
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
    assert "more than noise" in spending and "Input made all of the gap." in spending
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
    assert "| · cost as m2 |" in markdown and "no price" not in markdown and KEY not in markdown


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
    assert missing.status_code == 404 and "it has v1, pruned, s" in missing.text
    assert [(each["name"], each["runs"], each["passed"]) for each in proxy.json("study", "list")] == [
        ("v1", 3, 2),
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
    assert KEY not in page.content() and "+API_KEY = '[masked:secret]'" in page.content()
    fits()
    assert page.locator("#runs th").all_inner_texts()[-2:] == [HOSTILE, "easy"]
    assert page.locator("svg.interval circle").count() == 4
    assert page.locator("main a:not([href^='#']), main img").count() == 0
    page.locator("#runs a.bad").last.click()
    assert page.locator(":target h3 span").first.inner_text() == "easy #2, wordy on m1"


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_a_report_states_flags_and_what_was_run(proxy, form):
    text = html.unescape(proxy.cli("study", "report", "v1", "--format", form).stdout)
    stated = ["0123abcd", "4567cdef", "//models.test/v1", "bwrap", COMMAND, "edited the tests", "tried the network"]
    assert [each for each in [*stated, "1 run passed with a flag", "lean has no {model}"] if each not in text] == []


def test_the_data_has_flags_and_what_was_run(proxy, report):
    flagged = proxy.json("study", "report", "v1")
    assert [run["flags"] for run in flagged["runs"]] == [["edited_tests"], ["tried_network"], []]
    assert (flagged["command"], flagged["digests"]["tasks"]) == (COMMAND, {LONG: "0123abcd"})
    rows = csv.DictReader(io.StringIO(httpx.get(f"{proxy.url}/studies/v1/runs.csv", timeout=60).text))
    assert [row["flags"] for row in rows] == ["edited_tests", "tried_network", ""]
    assert (report["effects"], {cell["variant"] for cell in report["cells"]}) == ([], {"baseline"})


def test_a_failed_run_names_its_model(proxy):
    assert "easy #2, wordy on m1" in proxy.cli("study", "report", "s").stdout


def test_after_a_prune_no_other_agent_is_said_to_have_spent_most(proxy, page):  # noqa: F811
    spent = {"a": 100, "b": 200, "c": 900}
    with closing(Database(str(proxy.db))) as database:
        plant(proxy, database, "three", {("easy", agent, "m1"): [("passed", n)] * 3 for agent, n in spent.items()})
    before = proxy.json("study", "report", "three")
    assert "c spent the most" in before["findings"][0]
    proxy.cli("prune", *(f"--session={run['session']}" for run in before["runs"] if run["agent"] == "c"))
    spending, _ = proxy.json("study", "report", "three")["findings"]
    assert "b spent more than a" in spending and "Figures are missing for c" in spending and "most" not in spending
    page.goto(f"{proxy.url}/studies/three")
    assert page.locator(".conclusions p").first.inner_text() == spending
    assert proxy.cli("study", "delete", "three").stdout == "Deleted the study 'three' and 6 sessions.\n"


def test_deleting_a_study_takes_its_own_sessions_and_no_running_one(proxy):
    def sessions():
        return {each["session"] for each in proxy.json("sessions", "--tag", "study=gone")}

    runs = {("easy", "lean", "m1"): [("outage", 100), ("passed", 100)]}
    with closing(Database(str(proxy.db))) as database:
        plant(proxy, database, "gone", runs)
        queue = Queue(database, "gone")
        last = queue.trials()[-1]
        assert queue.claim(last)
        refused = proxy.cli("study", "delete", "gone")
        assert refused.returncode and "has 1 run under way" in refused.stderr
        queue.settle(last, "failed")
        assert proxy.cli("study", "delete", "gone", "--keep-sessions").returncode == 0
        assert queue.trials() == []
        kept = sessions()
        plant(proxy, database, "gone", runs)
    assert proxy.cli("study", "delete", "gone", "--yes").returncode == 0
    assert sessions() == kept and len(kept) == 2
    assert "no study 'gone'" in proxy.cli("study", "delete", "gone").stderr


def test_a_session_that_takes_a_pruned_runs_name_is_not_the_studys(proxy):
    with closing(Database(str(proxy.db))) as database:
        plant(proxy, database, "reused", {("easy", "lean", "m1"): [("passed", 100)]})
    [run] = proxy.json("study", "report", "reused")["runs"]
    assert proxy.cli("rename", run["session"], "best").returncode == 0
    assert proxy.cli("prune", "--session", "best").returncode == 0
    chat(proxy, session="best")
    assert [run["model_calls"] for run in proxy.json("study", "report", "reused")["runs"]] == [None]
    assert proxy.cli("study", "delete", "reused", "--yes").stdout == "Deleted the study 'reused' and 0 sessions.\n"
    assert proxy.cli("show", "best").returncode == 0


def test_a_study_named_like_an_api_opens_by_keys_fits_a_phone_and_offers_its_files(proxy, page):  # noqa: F811
    page.goto(f"{proxy.url}/studies")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url("**/studies/v1")
    for form, suffix in {"HTML": "html", "Markdown": "md", "CSV": "csv", "JSON": "json"}.items():
        with page.expect_download() as download:
            page.get_by_role("link", name=f"Download {form}").click()
        assert download.value.suggested_filename == f"v1.{suffix}"
        assert LONG in download.value.path().read_text()
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert all(name.bounding_box()["width"] < PHONE["width"] / 2 for name in page.locator(".study tbody th").all())
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url("**/sessions/*")
    assert page.locator(".heading .chip.bad").inner_text() == "failed its check"
    assert page.locator(".heading .chip.warn").inner_text() == "tried the network"


def test_a_studys_runs_do_not_crowd_the_sessions_to_compare(proxy, page):  # noqa: F811
    page.goto(f"{proxy.url}/compare")
    assert page.locator(".choices label", has_text=re.compile("^s-")).count() == 5
