import csv
import io
import sys

import pytest

from tests.harness import Say, Usage, run_command

ASK = """
import json, os, urllib.request
body = json.dumps({"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}).encode()
headers = {"content-type": "application/json", "user-agent": "script/1"}
urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
"""


@pytest.fixture(scope="module", autouse=True)
def runs(lab):
    for name, tokens, check in (("one", 1000, "true"), ("two", 5000, "false"), ("three", 2000, "true")):
        lab.upstream.script[:] = [Say("Hello", usage=Usage(tokens, 10, cached=tokens // 2))]
        options = ["--upstream", lab.upstream.url, "--db", lab.proxy.db, "--session", name, "--check", check]
        command = [sys.executable, "-m", "proxy", "run", *options, "--tag", "task=hi", "--", sys.executable, "-c", ASK]
        run_command(command, lab.proxy.folder, lab.proxy.env)
    lab.agent("=cmd|<b>").user("Hi").answer(usage=Usage(100, 1))
    lab.agent("silent").user("Hi").answer(usage=None)


def test_json_is_a_list_of_summaries_with_more(lab):
    compared = lab.proxy.json("compare", "--tag", "task=hi")
    summaries = {summary["session"]: summary for summary in lab.proxy.json("sessions")}
    assert [run["session"] for run in compared] == ["one", "two", "three"]
    assert all(summaries[run["session"]].items() <= run.items() for run in compared)
    assert [(run["check_passed"], run["exit_code"], run["cache_hit_rate"]) for run in compared[:2]] == [
        (True, 0, 0.5),
        (False, 0, 0.5),
    ]
    assert all(run["wall_ms"] > 0 and run["peak_memory_bytes"] > 0 and run["cost"] > 0 for run in compared)


def test_repeats_give_n_median_and_range(lab):
    done = lab.proxy.cli("compare", "--agent", "script")
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert {"check passed FAILED passed", "n 3", "check passed 2 of 3", "input tokens 2,000 (1,000 to 5,000)"} < {*rows}
    assert done.stderr == "warning: the command or its check failed: two\n"


def test_unlike_runs_are_warned_of(lab):
    done = lab.proxy.cli("compare", "one", "=cmd", "silent")
    for words in ("differ in model: gpt-5; toy-model", "token totals are too low: silent", "no price is known for toy"):
        assert words in done.stderr
    assert "decoding" not in done.stderr


def test_a_difference_in_decoding_is_warned_of(lab):
    lab.upstream.script[:] = ["Hello"]
    options = ["--upstream", lab.upstream.url, "--db", lab.proxy.db, "--session", "free", "--decoding", "off"]
    command = [sys.executable, "-m", "proxy", "run", *options, "--", sys.executable, "-c", ASK.replace("script/", "z/")]
    run_command(command, lab.proxy.folder, lab.proxy.env)
    assert "differ in decoding: seed=7 temperature=0 top_p=1; the" in lab.proxy.cli("compare", "one", "free").stderr


def test_names_stay_text_in_csv_and_markdown(lab):
    [row] = csv.DictReader(io.StringIO(lab.proxy.cli("compare", "=cmd", "--format", "csv").stdout))
    assert (row["session"], row["input_tokens"], row["cost"]) == ("'=cmd|<b>", "100", "")
    markdown = lab.proxy.cli("compare", "=cmd", "--format", "markdown").stdout
    assert markdown.startswith("|  | =cmd\\|\\<b\\> |\n|---|--:|\n")


def test_a_run_can_be_priced_as_another_model(lab):
    [run] = lab.proxy.json("compare", "=cmd", "--price-as", "gpt-4o")
    assert run["cost"] == pytest.approx((100 * 2.5 + 10) / 1e6)


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("tag=task", {"one", "two", "three"}),
        ("tag=task%3Dh", set()),
        ("tag=TASK", set()),
        ("tag=ask", set()),
        ("tag=task&outcome=failed", {"two"}),
        ("tag=task&outcome=ok", {"one", "three"}),
        ("agent=toy&outcome=ok", {"=cmd|<b>", "silent"}),
        ("model=toy-model&since=2020-01-01&until=9999-12-31", {"=cmd|<b>", "silent"}),
        ("until=2020-01-01", set()),
        ("since=2999-01-01", set()),
    ],
)
def test_selection(lab, query, names):
    assert {summary["session"] for summary in lab.http.get(f"{lab.proxy.url}/api/sessions?{query}").json()} == names


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "name the sessions"), (["--tag", "x=y"], "no session matches x=y"), (["one", "--price-as", "?"], "no price")],
)
def test_mistakes_get_one_line(lab, arguments, words):
    done = lab.proxy.cli("compare", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert words in done.stderr
