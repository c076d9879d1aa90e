"""A projection against what the same work really uses with the variant, by an upstream that does its own counting."""

import json
import re

import pytest

from tests.analysis.stored import copy_session, with_facts
from tests.analysis.toy_agent import laboratory, tool
from tests.commands import User
from tests.harness import AGENTS, Fail, Proxy, Say, Upstream
from tests.store.traffic import http
from tests.whatif.metered import EDITS, PRICES, SHORT_PROMPT, Metered, run_metered

PROSE = "Read the file before you change it, and explain each of your steps to the user in plain words. "
LOG = "".join(f"2026-01-{day:02} 12:{day:02}:07 id=9f{day * 7919:x} took {day * 37} ms\n" for day in range(1, 200))
TOOLS = [tool("read_file"), tool("tracker_list", PROSE * 40), tool("tracker_close", PROSE * 20)]
VARIANTS = {
    "lean": 'drop_tools = ["tracker_*"]',
    "short": "max_result_tokens = 200",
    "wordy": f'append_system = "{PROSE * 30}"',
}


class Dictated(list):
    """The toy agent's next reply, with a metered usage."""

    def __init__(self):
        self.metered = Metered(lambda seen: self.pop())

    def __call__(self, seen):
        return self.metered(seen)


def work(lab, session):
    """With a subagent, a compaction, and a log, which has other tokens for its length than prose has."""
    lab.upstream.script = Dictated()
    agent = lab.agent(session, system=PROSE * 60, tools=TOOLS).user("Find the slow request.")
    agent.use("read_file", {"path": "log"}, LOG)
    helper = agent.subagent("Read the notes.", system=PROSE * 5)
    helper.use("read_file", {"path": "notes"}, PROSE * 50)
    helper.answer()
    agent.use("read_file", {"path": "a"}, "Short.")
    agent.use("read_file", {"path": "b"}, "Short too.")
    agent.compact("We read the log.")
    agent.answer()


@pytest.fixture(scope="module")
def lab():
    """Its store has the session `plain`, and one for each variant."""
    with laboratory(env={"SHIMTAP_PRICES": PRICES}) as plain:
        work(plain, "plain")
        for name, text in VARIANTS.items():
            file = plain.proxy.folder / f"{name}.toml"
            file.write_text(text)
            with laboratory("--variant", file, db=plain.proxy.db) as varied:
                work(varied, name)
        plain.upstream.requests.clear()
        yield plain


def assert_close(projection, before, after):
    for figure in ("input_tokens", "cost"):
        assert projection["recorded"][figure] == pytest.approx(before[figure])
        saved = projection["recorded"][figure] - projection["changed"][figure]
        assert saved == pytest.approx(before[figure] - after[figure], rel=0.1), figure
        assert projection[f"saved_{figure}"] == pytest.approx(saved, abs=1e-7)


@pytest.mark.parametrize(("session", "variant"), [*(("plain", name) for name in VARIANTS), ("wordy", "short")])
def test_a_projection_is_close_to_a_rerun(lab, session, variant):
    projection = lab.proxy.json("whatif", session, "--variant", f"{variant}.toml")
    assert_close(projection, *lab.proxy.json("compare", session, variant))
    assert lab.upstream.requests == []


def test_a_session_is_unchanged_by_its_own_variant(lab):
    for name in VARIANTS:
        projection = lab.proxy.json("whatif", name, "--variant", f"{name}.toml")
        assert projection["changed"]["cost"] == pytest.approx(projection["recorded"]["cost"], rel=0.001)


def test_what_cannot_be_projected_is_said(lab):
    (lab.proxy.folder / "odd.toml").write_text('drop_tools = ["read_*", "none"]\nenv = { A = "1" }\nargs = ["-x"]')
    done = lab.proxy.cli("whatif", "plain", "--variant", "odd.toml")
    assert "assumes the same actions" in done.stdout and "% more: $0." in done.stdout
    for words in (
        "env and args cannot be",
        "matched nothing: drop_tools 'none'",
        "called read_file, which",
        "compactions",
    ):
        assert words in done.stderr
    assert done.stdout.startswith("With odd but for its env and args, plain would have")
    (lab.proxy.folder / "own.toml").write_text('args = ["--disallowedTools", "tracker_list"]')
    assert lab.proxy.cli("whatif", "plain", "--variant", "own.toml").stdout.startswith("Only a real run shows what own")


def test_a_subscriber_is_told_of_the_agents_own_setting(lab):
    copy_session(lab, "plain", "subscribed", with_facts(login="subscription", agent="claude"))
    [warning] = lab.proxy.json("show", "subscribed", "--suggest", "mine.toml")["warnings"]
    assert "need an API key" in warning and "--disallowedTools" in warning
    assert "--disallowedTools" in (lab.proxy.folder / "mine.toml").read_text()
    assert warning in lab.proxy.json("whatif", "subscribed", "--variant", "mine.toml")["warnings"]


def test_a_file_and_a_replay_are_projected_as_their_recording_is(lab, tmp_path):
    expected = lab.proxy.json("whatif", "plain", "--variant", "short.toml")["changed"]
    assert lab.proxy.cli("export", "plain", "-o", tmp_path / "plain.jsonl").returncode == 0
    user = User(tmp_path, SHIMTAP_PRICES=PRICES)
    projection = user.json("whatif", tmp_path / "plain.jsonl", "--variant", lab.proxy.folder / "short.toml")
    assert projection["changed"] == expected and not user.db.exists()
    with laboratory("--replay", "plain", db=lab.proxy.db) as replay:
        work(replay, "replayed")
    assert lab.proxy.json("whatif", "replayed", "--variant", "short.toml")["changed"] == expected


def test_a_replay_of_other_text_is_projected_from_what_it_sent(lab):
    with laboratory("--replay", "lean", db=lab.proxy.db) as replay:
        work(replay, "unvaried")
    projection = lab.proxy.json("whatif", "unvaried", "--variant", "lean.toml")
    plain, lean = lab.proxy.json("compare", "plain", "lean")
    assert projection["recorded"]["input_tokens"] == pytest.approx(plain["input_tokens"], rel=0.15)
    assert projection["changed"]["input_tokens"] == pytest.approx(lean["input_tokens"], rel=0.02)
    assert any("its input is estimated" in warning for warning in projection["warnings"])


def test_a_file_that_is_replayed_with_other_edits_is_not_stretched_over_its_counts(lab, tmp_path):
    def replayed(session, *options):
        file = tmp_path / f"{session}-{len(options)}.jsonl"
        assert lab.proxy.cli("export", session, "-o", file).returncode == 0
        with laboratory("--replay", file, *options) as elsewhere:
            work(elsewhere, "now")
        return elsewhere.proxy.json("show", "now")["breakdown"]

    lean = ["--variant", lab.proxy.folder / "lean.toml"]
    shrunk, grown, same = replayed("plain", *lean), replayed("lean"), replayed("lean", *lean)
    assert [bool(each["changed_calls"]) for each in (shrunk, grown, same)] == [True, True, False]
    assert shrunk["categories"]["system"] == pytest.approx(grown["categories"]["system"], abs=10)


def test_an_edit_matches_in_a_call_that_failed(lab):
    lab.upstream.script = []
    lab.agent("refused", tools=TOOLS).user("Hello.").send(Fail(401))
    lab.upstream.requests.clear()
    projection = lab.proxy.json("whatif", "refused", "--variant", "lean.toml")
    assert (projection["matched"], projection["unmatched"]) == (["drop_tools 'tracker_*'"], [])


def test_an_unknown_cost_is_null_and_a_bill_follows_the_tokens(lab):
    def projected(session, proxy=lab.proxy):
        return proxy.json("whatif", session, "--variant", lab.proxy.folder / "lean.toml")

    def bill_double(records):
        for record, call in zip(records, lab.report("plain")["calls"], strict=True):
            record.call.billed_cost = 2 * call["cost"]

    copy_session(lab, "plain", "billed", bill_double)
    copy_session(lab, "plain", "uncounted", with_facts(input_tokens=None, output_tokens=None))
    assert projected("billed")["saved_cost"] == pytest.approx(2 * projected("plain")["saved_cost"], rel=0.001)
    unpriced = Proxy(db=lab.proxy.db)
    for projection in (projected("plain", unpriced), projected("billed", unpriced), projected("uncounted")):
        assert (projection["changed"]["cost"], projection["saved_cost"]) == (None, None)
        assert projection["saved_input_tokens"] > 5000


def test_a_bill_from_a_gateway_on_this_machine_does_not_turn_into_a_free_model(lab):
    copy_session(lab, "plain", "gateway", with_facts(model="qwen3-coder", billed_cost=0.5))
    projection = Proxy(db=lab.proxy.db).json("whatif", "gateway", "--variant", lab.proxy.folder / "short.toml")
    assert projection["recorded"]["cost"] > 0
    assert (projection["changed"]["cost"], projection["saved_cost"]) == (None, None)
    assert "no price is known for qwen3-coder" in projection["warnings"][-1]


def test_dropping_a_called_tool_by_its_name_in_a_namespace_is_warned_of(tmp_path):
    (tmp_path / "lean.toml").write_text('drop_tools = ["add"]')
    add = {"type": "function", "name": "add", "parameters": {"type": "object"}}
    body = {"model": "m", "input": "Go.", "tools": [{"type": "namespace", "name": "notes", "tools": [add]}]}
    with Upstream("chat", [Say(calls=[("notes__add", {})])]) as upstream, Proxy("--upstream", upstream.url) as proxy:
        http.post(f"{proxy.url}/v1/responses", json=body).raise_for_status()
    assert "called notes__add" in proxy.json("whatif", "last", "--variant", tmp_path / "lean.toml")["warnings"][0]


def test_a_result_that_was_trimmed_away_saves_nothing_more(lab):
    with laboratory("--context-window", 9000, "--on-overflow", "trim", db=lab.proxy.db) as small:
        small.upstream.script = Dictated()
        agent = small.agent("trimmed").user("Read.")
        agent.use("read_file", {"path": "notes"}, PROSE * 500)
        for name in "abc":
            agent.use("read_file", {"path": name}, "Short.")
        calls = small.report("trimmed")["calls"]
    assert [bool(call["trimmed"]) for call in calls] == [False, False, True, True]
    projection = lab.proxy.json("whatif", "trimmed", "--variant", "short.toml")
    assert projection["saved_input_tokens"] == pytest.approx(calls[1]["input_tokens"] - 250, rel=0.05)

    small.upstream.script = lambda seen: "Done."
    with small.upstream:  # the control is trimmed as the recorded turns were
        lab.proxy.json("whatif", "trimmed", "--upstream", "offline", "--control", "--yes", "--session", "again")
    assert [call["trimmed"] for call in lab.report("again-control")["calls"]] == [call["trimmed"] for call in calls]


@pytest.mark.parametrize("flags", [[], ["--variant", "short.toml"]])
def test_the_stated_cost_of_asking_again_counts_what_was_trimmed(lab, flags):
    with laboratory("--context-window", 9000, "--on-overflow", "trim", db=lab.proxy.db) as small:
        small.upstream.script = Dictated()
        agent = small.agent(f"cramped{len(flags)}", system=PROSE * 20).user("Read.")
        for name in "abcdef":
            agent.use("read_file", {"path": name}, name + PROSE * 120)
        assert small.report(agent.session)["calls"][-1]["trimmed"] > 1
    with Upstream("chat", Metered(lambda seen: Say("Done.")), strict=False) as roomy:
        done = lab.proxy.cli("whatif", agent.session, "--upstream", roomy.url, "--yes", "--json", *flags)
    stated = re.search(r"about ([\d,]+) input", done.stderr)[1].replace(",", "")
    assert int(stated) == pytest.approx(json.loads(done.stdout)["changed"]["input_tokens"], rel=0.1)


def test_asking_again_with_a_variant_changes_only_the_changed_side(lab):
    with Upstream("chat", lambda seen: "Done.", strict=False) as upstream:
        flags = ["--upstream", upstream.url, "--model", "new", "--control-upstream", upstream.url, "--yes"]
        done = lab.proxy.cli("whatif", "wordy", "--variant", "lean.toml", *flags, "--json")
    sent = {(seen.model, len(seen.tools), seen.system.count(PROSE)) for seen in upstream.model_calls}
    assert sent == {("new", 1, 60), ("toy-model", 3, 90)}
    assert json.loads(done.stdout)["variant"] == "lean"


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_a_projection_is_within_a_tenth_of_the_saving_of_a_real_agents_rerun(agent, tmp_path):
    user = User(tmp_path, agent, SHIMTAP_PRICES=PRICES)
    (tmp_path / "short.md").write_text(SHORT_PROMPT)
    variant = tmp_path / "lean.toml"
    variant.write_text("\n".join(EDITS.values()))
    run_metered(user, "--session", "plain")
    run_metered(user, "--session", "lean", "--variant", variant)
    before, after = user.json("compare", "plain", "lean")
    assert before["cache_hit_rate"] > 0.5 and after["input_tokens"] < 0.8 * before["input_tokens"]
    assert_close(user.json("whatif", "plain", "--variant", variant), before, after)
