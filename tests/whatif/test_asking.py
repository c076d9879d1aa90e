"""`whatif` with another model: what is sent, where, with which key, and what is kept when it goes wrong."""

import json
import os
import pty
import signal
import subprocess
import threading
from contextlib import closing
from dataclasses import replace

import httpx
import pytest

from tests.analysis.stored import copy_session, with_facts
from tests.analysis.toy_agent import laboratory
from tests.commands import User, one_line_error
from tests.harness import AGENTS, NATIVE, EditTask, Fail, Proxy, Say, Upstream, Usage, run_command
from tests.harness.processes import start
from tests.web.browser import LAPTOP, PHONE
from tests.web.conftest import browser, page  # noqa: F401

PRICES = '{"toy-model": {"input": 10, "cached": 1, "output": 100}, "cheap": {"input": 1, "cached": 0.1, "output": 10}}'
OWN_KEY, NEW_KEY = "sk-agents-own-0123456789", "sk-for-the-new-upstream-42"
USAGE = Usage(1000, 100, cached=500)
RECORDED = [{"path": "a", "limit": 1}, {"path": "b"}, {"path": "c"}]
HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J" + "x" * 300


def as_recorded(seen):
    calls = [("read_file", arguments) for arguments in RECORDED[len(seen.calls) :][:1]]
    return Say("Next.", calls, usage=USAGE)


def otherwise(seen):
    """The same call in another spelling, other arguments, an answer too early, and another answer."""
    calls = [[("read_file", '{"limit":1,  "path":"a"}')], [("read_file", {"path": HOSTILE})], [], []]
    return Say("So.", calls[len(seen.calls)], usage=Usage(900, 50))


@pytest.fixture(scope="module")
def recorded():
    with laboratory(env={"SHIMTAP_PRICES": PRICES}) as lab:
        agent = lab.agent("rec", headers={"authorization": f"Bearer {OWN_KEY}", "cookie": "id=0123456789"}).user("Go.")
        agent.send(Fail(500))
        for arguments in RECORDED:
            agent.use("read_file", arguments, f"The text of {arguments['path']}.", usage=USAGE)
            agent.subagent("Look round.").answer()
        agent.answer(usage=USAGE)
        yield lab


@pytest.fixture
def lab(recorded):
    recorded.upstream.requests.clear()
    recorded.upstream.probes.clear()
    recorded.upstream.script = lambda seen: otherwise(seen) if seen.model == "cheap" else as_recorded(seen)
    return recorded


def whatif(lab, *args, **env):
    command = [*lab.proxy.program, "whatif", *map(str, args), "--db", str(lab.proxy.db)]
    return run_command(command, lab.proxy.folder, lab.proxy.env | env)


def test_each_main_turn_is_asked_from_its_recorded_history(lab):
    done = whatif(lab, "rec", "--model", "cheap", "--control", "--yes", "--json", "--session", "asked")
    assert done.returncode == 0, done.stderr
    assert (
        "for 4 turns: about 4,000 input and 400 output tokens. That will cost about $0.0062, or $0.0080" in done.stderr
    )
    report = json.loads(done.stdout)
    turns = report["turns"]
    assert [(turn["call"], turn["same_action"], turn["same_tools"]) for turn in turns] == [
        (2, True, True),
        (4, False, True),
        (6, False, False),
        (8, True, True),
    ]
    assert all(turn["control"]["same_action"] and turn["total_ms"] > 0 for turn in turns)
    assert {(turn["input_tokens"], turn["output_tokens"]) for turn in turns} == {(900, 50)}
    assert report["agreement"] == {"turns": 4, "changed": 2, "control": 4, "p_value": 0.5}
    assert (report["changed"]["cost"], report["control"]["cost"], report["recorded"]["cost"]) == (0.0056, 0.062, 0.062)

    asked = lab.upstream.model_calls
    assert [seen.model for seen in asked] == ["cheap", "toy-model"] * 4
    assert [call.args for call in asked[-2].calls] == RECORDED
    assert not [name for seen in asked for name in seen.headers if name.startswith(("x-shimtap", "cookie"))]
    stored = {each["session"]: (each["parent"], each["model_calls"]) for each in lab.proxy.json("sessions")}
    assert stored["asked"] == stored["asked-control"] == ("rec", 4)
    assert lab.proxy.json("whatif", "asked-control") == lab.get("/api/whatif/asked").json() == report
    assert [tool["result"] for call in lab.report("asked")["calls"] for tool in call["tools"]] == [None, None]

    text = lab.proxy.cli("whatif", "asked").stdout
    assert "cheap took the recorded action on 2 of 4 turns (50%), and the unchanged model on 4 (100%)" in text
    assert "Turn 2 (call 4)" in text and "Turn 1" not in text and "\x1b" not in text
    assert "path: c | | path: c" in " ".join(text.split())


def test_other_calls_under_the_name_of_the_answers_are_refused_or_left_out(lab):
    report = json.loads(whatif(lab, "rec", "--model", "cheap", "--yes", "--json", "--session", "taken").stdout)
    command = [*lab.proxy.program, "run", "--db", str(lab.proxy.db), "--session", "taken", "--", "true"]
    assert "'taken' holds the answers of a whatif" in one_line_error(
        run_command(command, lab.proxy.folder, lab.proxy.env)
    )
    lab.upstream.script = []
    lab.agent("taken").user("Something else.").answer(usage=USAGE)
    assert lab.proxy.json("whatif", "taken") == report


def test_a_key_goes_only_to_the_upstream_that_it_was_given_for(lab):
    with Upstream("messages", otherwise, key=NEW_KEY) as other:
        flags = ["--upstream", other.url, "--upstream-dialect", "messages", "--control", "--yes"]
        done = whatif(lab, "rec", *flags, SHIMTAP_UPSTREAM_KEY=NEW_KEY)
    assert done.returncode == 0, done.stderr
    assert len(other.model_calls) == len(lab.upstream.model_calls) == 4
    assert whatif(lab, "rec", "--model", "cheap", "--yes", SHIMTAP_UPSTREAM_KEY=NEW_KEY).returncode == 0
    sent = str([seen.headers for seen in lab.upstream.requests + lab.upstream.probes])
    assert NEW_KEY not in sent and OWN_KEY not in sent and "[removed]" not in sent


def test_a_configured_control_has_its_own_key_and_no_fallback_answers(lab, tmp_path):
    with Upstream("chat", lambda seen: Fail(500)) as down:
        config = tmp_path / "config.toml"
        config.write_text(
            f'[upstreams.new]\nurl = "{down.url}"\nfallbacks = "old"\n'
            f'[upstreams.old]\nurl = "{lab.upstream.url}"\nkey_env = "OLD_KEY"\n'
        )
        flags = ["--config", config, "--upstream", "new", "--model", "cheap", "--control", "--yes"]
        assert whatif(lab, "rec", *flags, OLD_KEY="sk-old-0123456789", SHIMTAP_UPSTREAM_KEY=NEW_KEY).returncode == 1
    assert {seen.key for seen in down.model_calls} == {NEW_KEY}
    assert {(seen.model, seen.key) for seen in lab.upstream.model_calls} == {("toy-model", "sk-old-0123456789")}


def test_a_recorded_address_is_not_trusted(lab):
    copy_session(lab, "rec", "hosted", with_facts(upstream="https://models.invalid/v1"))
    for flags, advice in (
        (["--model", "cheap"], "--upstream"),
        (["--upstream", "offline", "--control"], "--control-up"),
    ):
        done = whatif(lab, "hosted", *flags, "--yes")
        assert done.returncode == 1 and f"nothing is sent there unless you name it with {advice}" in done.stderr
    assert (
        whatif(lab, "hosted", "--upstream", "offline", "--control-upstream", lab.upstream.url, "--yes").returncode == 0
    )
    assert len(lab.upstream.model_calls) == 4


def test_a_recording_file_is_imported_only_once_the_cost_is_agreed(lab, tmp_path):
    user, file = User(tmp_path), tmp_path / "rec.jsonl"
    assert lab.proxy.cli("export", "rec", "-o", file).returncode == 0
    assert "name it with --upstream" in user("whatif", file, "--model", "cheap", "--yes").stderr
    flags = ["--upstream", lab.upstream.url, "--model", "cheap", "--control"]
    refused = user("whatif", file, *flags)
    assert refused.returncode == 1 and "The cost is unknown" in refused.stderr and "pass --yes" in refused.stderr
    assert (user.json("sessions"), lab.upstream.requests) == ([], [])
    assert user.json("whatif", file, *flags, "--yes")["agreement"]["changed"] == 2


@pytest.mark.parametrize(("typed", "calls"), [(b"\n", 0), (b"\x04", 0), (b"Y\n", 4)])
def test_the_question(lab, typed, calls):
    ours, theirs = pty.openpty()
    with closing(os.fdopen(ours, "wb", 0)) as keyboard, closing(os.fdopen(theirs)) as terminal:
        keyboard.write(typed)
        command = [*lab.proxy.program, "whatif", "rec", "--model", "cheap", "--db", lab.proxy.db]
        done = subprocess.run(command, stdin=terminal, env=lab.proxy.env, capture_output=True, text=True, check=False)
    assert "Go on? [y/N]" in done.stderr
    assert (done.returncode, len(lab.upstream.model_calls)) == (0 if calls else 1, calls)


@pytest.mark.parametrize(
    ("replies", "flags", "same", "asked"),
    [
        ([Fail(429, headers={"retry-after": "0"})], [], [True] * 4, 5),
        ([None, Fail(500)], [], [True, None, True, True], 4),
        ([None, Fail(401)], [], [True, None], 2),
        ([Fail(500)] * 3, [], [None] * 3, 3),
        ([], ["--max-calls", 2], [True, True, None], 2),
    ],
)
def test_an_error_loses_no_answer(lab, replies, flags, same, asked):
    left = list(replies)
    lab.upstream.script = lambda seen: (left and left.pop(0)) or as_recorded(seen)
    done = whatif(lab, "rec", "--model", "cheap", "--yes", "--json", *flags)
    assert [turn["same_action"] for turn in json.loads(done.stdout)["turns"]] == same
    assert (done.returncode, len(lab.upstream.model_calls)) == (int(None in same), asked)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_loses_no_answer(lab, tmp_path, number):
    waiting = threading.Event()

    def stalls(seen):
        if len(seen.calls) < 2:
            return as_recorded(seen)
        waiting.set()
        return replace(as_recorded(seen), wait=600)

    lab.upstream.script = stalls
    command = [*lab.proxy.program, "whatif", "rec", "--model", "cheap", "--yes", "--json", "--db", lab.proxy.db]
    with open(tmp_path / "out", "w+") as out, open(tmp_path / "err", "w") as err:
        process = start(command, tmp_path, lab.proxy.env, out, err)
        assert waiting.wait(60)
        process.send_signal(number)
        assert process.wait(60) == 130
    report = json.loads((tmp_path / "out").read_text())
    assert [turn["same_action"] for turn in report["turns"]] == [True, True, None]
    assert lab.upstream.model_calls[-1].hung_up.wait(10)


def test_only_a_flag_leads_to_spending(lab):
    for flags in ([], ["--control"]):
        done = whatif(lab, "rec", *flags, "--yes", SHIMTAP_UPSTREAM=lab.upstream.url, SHIMTAP_MODEL="cheap")
        assert done.returncode == 1 and "--upstream or --model" in done.stderr
    assert "'rec' already" in whatif(lab, "rec", "--model", "cheap", "--yes", "--session", "rec").stderr
    assert lab.upstream.requests == []


def test_a_history_that_only_the_recorded_server_holds_is_spelled_out():
    with Upstream("responses", lambda seen: "Hello") as first, Upstream("responses", lambda seen: "Hi") as second:
        with Proxy("--upstream", f"{first.url}/v1/responses") as proxy:
            url = f"{proxy.url}/s/chain/v1/responses"
            earlier = httpx.post(url, json={"model": "m", "input": "One"}, timeout=60).json()["id"]
            httpx.post(url, json={"model": "m", "input": "Two", "previous_response_id": earlier}, timeout=60)
        report = proxy.json("whatif", "chain", "--upstream", f"{second.url}/v1/responses", "--control", "--yes")
    assert report["agreement"]["turns"] == 2
    assert (second.model_calls[1].user_texts, second.model_calls[1].assistant_texts) == (["One", "Two"], ["Hello"])


@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_agents_turns_go_to_another_vendor_and_keep_their_signatures_at_their_own(agent, tmp_path):
    user = User(tmp_path, agent)
    task = EditTask(agent, user.folder)
    own, other = NATIVE[agent], "messages" if agent != "claude" else "gemini"
    with Upstream(own, task) as first, Upstream(other, task) as second:
        assert user.run_agent(task.prompt, "--upstream", first.url, "--upstream-dialect", own).returncode == 0
        recorded = [seen.signatures for seen in first.model_calls if seen.tools]
        first.requests.clear()
        (user.folder / "copy.txt").unlink()
        flags = ["--upstream", second.url, "--upstream-dialect", other, "--model", "other", "--control", "--yes"]
        report = user.json("whatif", "last", *flags)
    assert report["agreement"] == {"turns": 4, "changed": 4, "control": 4, "p_value": 1}
    assert [seen.signatures for seen in first.model_calls] == recorded
    assert first.refusals == second.refusals == []
    assert not (user.folder / "copy.txt").exists()


def test_the_page_opens_the_turns_that_differ(lab, page):  # noqa: F811
    assert whatif(lab, "rec", "--model", "cheap", "--control", "--yes", "--session", "paged").returncode == 0
    page.goto(f"{lab.proxy.url}/sessions/paged")
    page.get_by_role("link", name="the answers side by side").click()
    page.wait_for_selector("#verdict")
    assert [turn.get_attribute("id") for turn in page.locator("details.card[open]").all()] == ["turn-2", "turn-3"]
    assert len({side.bounding_box()["y"] for side in page.locator("#turn-2 article").all()}) == 1
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    assert page.locator("#turn-1 article").first.is_visible()
    for size in (PHONE, LAPTOP):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
