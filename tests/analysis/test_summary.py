"""What a summary and `show` say of calls that were out of the ordinary."""

import re

import pytest

from proxy.base.records import Caution, Evidence, Run
from proxy.reports.analysis.session.summary import Summary
from tests.analysis.stored import copy_session, with_facts
from tests.harness import Fail, Usage
from tests.harness.environment import ROOT

CLAUDE = "claude-cli/2.1.0"
NO_USAGE = dict.fromkeys(("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"))


@pytest.fixture(scope="module", autouse=True)
def plain(lab):
    agent = lab.agent("plain", model="gpt-5", user_agent=CLAUDE).user("Read two files.")
    for path in "ab":
        agent.use("read_file", {"path": path}, "text", usage=Usage(1000, 10))
    agent.answer(usage=Usage(1000, 10))


def listed(lab, session):
    """The list's row, which has its own query and must agree with the session's report."""
    [row] = [row for row in lab.get("/api/sessions").json() if row["session"] == session]
    assert row == lab.report(session)["summary"]
    return row


def test_the_manual_defines_every_field():
    table = (ROOT / "docs/reference/analysis.md").read_text().partition("## The summary")[2].partition("\n## ")[0]
    first_cells = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    assert sorted(re.findall(r"`(\w+)`", " ".join(first_cells))) == sorted(Summary.model_fields)


def test_repairs_trims_and_fallbacks_are_counted_and_shown(lab):
    def change(records):
        first, second, third = records
        first.call.repairs, second.call.repairs = 2, 1
        second.call.trimmed, third.call.trimmed, third.detail.window = 1, 2, 32_768
        third.call.fallback, third.call.upstream = True, "http://spare.invalid/v1"

    copy_session(lab, "plain", "helped", change)
    assert [listed(lab, "helped")[key] for key in ("repairs", "trims", "fallbacks")] == [3, 2, 1]
    assert [listed(lab, "plain")[key] for key in ("repairs", "trims", "fallbacks")] == [0, 0, 0]
    text = lab.proxy.cli("show", "helped").stdout
    for words in ("3 repairs, 2 trimmed calls", "fallback to http://spare.invalid/v1", "2 results trimmed"):
        assert words in text
    assert "2 requests did not fit the window of 32,768 tokens" in text
    compared = lab.proxy.cli("compare", "plain", "helped")
    assert {"repairs 0 3", "trimmed calls 0 2"} < {" ".join(line.split()) for line in compared.stdout.splitlines()}
    assert "a fallback upstream answered some calls: helped" in compared.stderr


def test_each_kind_of_caution_is_one_finding_with_its_cure(lab):
    def change(records):
        for record in records[1:]:
            record.detail.warnings = [Caution("input_lost", "the server lost input; raise num_ctx")] * 2
        records[0].detail.warnings = [Caution("a_new_kind", "something else")]

    copy_session(lab, "plain", "cautioned", change)
    assert [(f["kind"], f["calls"]) for f in lab.report("cautioned")["findings"]] == [
        ("a_new_kind", [1]),
        ("input_lost", [2, 3]),
    ]
    assert "The server lost input; raise num_ctx (calls 2, 3)\n" in lab.proxy.cli("show", "cautioned").stdout


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize(
    ("facts", "incomplete", "failed"),
    [
        ({"outcome": "cancelled", "output_tokens": None}, 1, 0),
        ({"outcome": "cancelled", **NO_USAGE}, 1, 0),
        ({"outcome": "cut"}, 1, 1),
        ({"outcome": "error", "status": 200, **NO_USAGE}, 1, 1),
        ({"outcome": "error", "status": 429, **NO_USAGE}, 0, 1),
        ({"outcome": "pending", "owner": "nobody", **NO_USAGE}, 1, 1),
    ],
    ids=["Esc", "Esc before any usage", "cut", "mid-stream error", "refused", "its process died"],
)
def test_a_total_says_when_it_is_incomplete(lab, request, facts, incomplete, failed):
    name = request.node.name
    copy_session(lab, "plain", name, lambda records: with_facts(**facts)(records[-1:]))
    assert listed(lab, name)["incomplete_calls"] == incomplete
    assert lab.report(name)["pricing"]["caveats"] == ["incomplete"] * incomplete
    page = lab.get(f"/sessions/{name}").text
    assert ("Token totals are incomplete" in page, "1 failed" in page) == (bool(incomplete), bool(failed))
    assert (name in {row["session"] for row in lab.get("/api/sessions", outcome="failed").json()}) == bool(failed)


def test_esc_is_no_failure_in_the_terminal_either(lab):
    copy_session(lab, "plain", "esc", lambda records: with_facts(outcome="cancelled", **NO_USAGE)(records[-1:]))
    text = lab.proxy.cli("show", "esc").stdout
    assert "3 model calls (1 cancelled), 2 tool calls, at least 2,000 in" in text
    assert "fail" not in text
    [row] = [line.split() for line in lab.proxy.cli("sessions").stdout.splitlines() if line.startswith("esc ")]
    assert row[6:10] == ["3", "0", "2", "2,000+"]


def test_an_unfinished_call_has_no_cost_and_keeps_its_forced_sampling(lab):
    def change(records):
        del records[1:]
        with_facts(outcome="pending", owner="nobody", **NO_USAGE)(records)
        records[0].detail.notes, records[0].detail.reply = [], None  # as the first release recorded it

    copy_session(lab, "plain", "killed", change)
    report = lab.report("killed")
    assert report["cost"] is report["calls"][0]["cost"] is None
    assert "temperature=0" in report["calls"][0]["notes"][0]


def test_a_subscription_is_marked_with_the_allowance_that_it_used(lab):
    def change(records):
        with_facts(login="subscription")(records)
        for record, (hours, days) in zip(records, [("0.10", "0.9"), ("0.11", "0"), ("0.14", "0.01")], strict=True):
            prefix = "anthropic-ratelimit-unified"
            headers = {f"{prefix}-5h-utilization": hours, f"{prefix}-7d-utilization": days}
            record.detail.attempts[-1].response_headers = headers

    copy_session(lab, "plain", "subscribed", change)
    copy_session(lab, "plain", "keyed", with_facts(login="api key"))
    row = listed(lab, "subscribed")
    assert row["login"] == "subscription"
    assert {period: use["used"] for period, use in row["allowance"].items()} == {"5h": 0.04, "7d": None}
    text = lab.proxy.cli("show", "subscribed").stdout
    assert "(what the API would charge" in text
    assert "about 4% of the subscription's 5h allowance" in text
    compared = lab.proxy.cli("compare", "subscribed", "keyed")
    assert "differ in kind of login: api key; subscription" in compared.stderr
    assert "Cost marked (API): what the API would charge" in compared.stdout


@pytest.mark.parametrize(
    ("model", "caveat", "words"),
    [
        ("claude-opus-99", "estimated", "an estimate, at the price of claude-opus"),
        ("qwen3:8b", "local", "free (a local"),
    ],
)
def test_a_price_that_is_not_listed_is_marked(lab, model, caveat, words):
    copy_session(lab, "plain", caveat, with_facts(model=model))
    report = lab.report(caveat)
    assert report["pricing"]["caveats"] == [caveat]
    assert report["cost"] == {"estimated": None, "local": 0}[caveat]
    assert words in lab.proxy.cli("show", caveat).stdout


def test_sessions_has_the_first_prompt_the_folder_and_what_was_resumed(lab):
    system = "You are a toy.\nPrimary working directory: /srv/shop\n"
    agent = lab.agent("monday", system=system, user_agent=CLAUDE)
    agent.user("<system-reminder>Use tabs.</system-reminder>").user("Fix\nthe cart.").answer("Fixed.")
    agent.session = "tuesday"
    agent.user("Now add a test.").answer()
    facts = [
        [listed(lab, day)[key] for key in ("first_prompt", "folder", "continues")] for day in ("monday", "tuesday")
    ]
    assert facts == [["Fix the cart.", "/srv/shop", None], ["Now add a test.", "/srv/shop", "monday"]]
    assert re.search(r"/srv/shop +\(continues monday\) Now add a test\.", lab.proxy.cli("sessions").stdout)
    assert f'href="/sessions/{listed(lab, "monday")["id"]}"' in lab.get("/sessions/tuesday").text


def test_a_failure_has_one_status_wherever_it_is_shown(lab, agent):
    agent.send(Fail(503))
    [call] = lab.report(agent.session)["calls"]
    assert call["headline"].startswith(f"{call['status']}:")
    assert call["error_status"] == call["status"]


def test_what_a_run_left_behind_is_shown(lab):
    output = "".join(f"<line {number}>\n" for number in range(100))
    copy_session(lab, "plain", "studied", run=Run(["claude"], "/work", evidence=Evidence(output, "1 failed")))
    text = lab.proxy.cli("show", "studied").stdout
    assert [words in text for words in ("1 failed", "<line 99>", "<line 0>")] == [True, True, False]
    assert "&lt;line 0&gt;" in lab.get("/sessions/studied").text
