"""Exports of many sessions, and the data set."""

import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.analysis.toy_agent import laboratory, tool
from tests.commands import User, one_line_error
from tests.harness import (
    AGENTS,
    EditTask,
    Fail,
    Raw,
    Say,
    SubagentTask,
    Upstream,
    Usage,
    clean_env,
    need,
    run_command,
)
from tests.harness.environment import ROOT

READERS = ROOT / ".venv-datasets"
LOAD = """
import json, sys
from datasets import Features, Json, List, Value, load_dataset
from transformers import AutoTokenizer

file, folder, chunk = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(folder)
features = dict.fromkeys(["session", "verdict", "purpose", "agent", "model"], Value("string"))
features = Features(features, messages=List(Json()), tools=List(Json()), tags=Json())
rows = load_dataset("json", data_files=file, split="train", chunksize=int(chunk))
typed = load_dataset("json", data_files=file, split="train", chunksize=1, features=features)
texts = [tokenizer.apply_chat_template(row["messages"], tools=row["tools"], tokenize=False) for row in rows]
print(json.dumps({"rows": rows.to_list(), "typed": typed.to_list(), "texts": texts}))
"""
ASK = """
import json, os, sys
from urllib.request import Request, urlopen
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
for number in range(int(sys.argv[1])):
    body = json.dumps({"model": "gpt-5", "messages": [{"role": "user", "content": str(number)}]}).encode()
    try:
        urlopen(Request(url, body, {"content-type": "application/json"}))
    except OSError:
        pass
"""


@pytest.fixture(scope="module")
def lab():
    with laboratory() as running:
        yield running


def lines_of(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def told(line):
    return [f"{message['role']}: {message['content']}" for message in line["messages"]]


def test_results_follow_in_the_order_of_their_calls():
    with laboratory() as lab:
        agent = lab.agent("parallel").user("Read both.")
        slow, quick = agent.answer("Reading.", ("read_file", {"path": "slow"}), ("read_file", {"path": "quick"}))
        agent.give(quick, "Quick.")
        agent.give(slow, "Slow.")
        agent.answer()
        [line] = lines_of(lab.proxy.cli("export", "--format", "messages"))
    assert told(line)[-3:] == ["tool: Slow.", "tool: Quick.", "assistant: Done."]


def test_a_subagent_and_a_compaction_each_begin_another_line(lab):
    agent = lab.agent("story", user_agent="codex_exec/1.0").user("Fix it.").user("Be careful.", role="system")
    agent.send(Fail(400))
    [task] = agent.answer("Asking.", ("task", {"prompt": "Look for the bug."}))
    agent.subagent("Look for the bug.").answer("It is in the cart.")
    agent.give(task, "In the cart.")
    agent.user("Hurry.", role="system").user("Please.")
    agent.answer("Fixed.")
    agent.compact("The bug was fixed.")
    agent.answer("Anything else?")

    first, helper, after = lines_of(lab.proxy.cli("export", "story", "--format", "messages"))
    assert told(first) == [
        "system: You are a toy.\n\nBe careful.",
        "user: Fix it.",
        "assistant: Asking.",
        "tool: In the cart.",
        "user: <system-reminder>\nHurry.\n</system-reminder>\n\nPlease.",
        "assistant: Fixed.",
    ]
    [call] = first["messages"][2]["tool_calls"]
    assert call["id"] == first["messages"][3]["tool_call_id"]
    assert json.loads(call["function"]["arguments"]) == {"prompt": "Look for the bug."}
    assert (first["tools"], first["session"], first["verdict"]) == (agent.tools, "story", None)
    assert (helper["purpose"], told(helper)[1:]) == (
        "subagent",
        ["user: Look for the bug.", "assistant: It is in the cart."],
    )
    assert told(after)[1:] == ["user: The bug was fixed.", "assistant: Anything else?"]


def test_a_conversation_that_goes_on_by_a_response_id_is_spelled_out(lab):
    previous = {}
    for text in ("one", "two", "three"):
        lab.upstream.script[:] = [Say(text.upper())]
        reply = lab.http.post(f"{lab.proxy.url}/s/chain/v1/responses", json={"model": "m", "input": text, **previous})
        previous = {"previous_response_id": reply.json()["id"]}
    [line] = lines_of(lab.proxy.cli("export", "chain", "--format", "messages"))
    assert [message["content"] for message in line["messages"]] == ["one", "ONE", "two", "TWO", "three", "THREE"]


def test_a_secret_that_one_session_reveals_is_masked_in_the_others(lab, tmp_path):
    secret = "Zq8vK2mW9xT4rB7n"
    lab.agent("bare").user(f"Log in with {secret}").answer()
    lab.agent("a/Labelled").user(f"DB_PASSWORD={secret}").answer()
    lab.agent("unanswered").user("Hello?").send(Fail(400))
    names = ["bare", "a/Labelled", "unanswered"]

    done = lab.proxy.cli("export", *names, "--format", "messages")
    assert [line["session"] for line in lines_of(done)] == names[:2]
    assert secret not in done.stdout
    assert "Left out: unanswered has no answered turn" in done.stderr
    assert secret in lab.proxy.cli("export", *names, "--format", "messages", "--no-mask").stdout
    for form, count in (("jsonl", 3), ("atif", 2), ("html", 3), ("script", 2)):
        assert lab.proxy.cli("export", *names, "--format", form, "-o", tmp_path / form).returncode == 0
        files = list((tmp_path / form).iterdir())
        assert len(files) == count
        assert not any(secret in file.read_text() for file in files)
    assert "-o FOLDER" in one_line_error(lab.proxy.cli("export", *names, "-o", tmp_path / "all.jsonl"))
    assert "no session fits" in one_line_error(lab.proxy.cli("export", "bare", "--tag", "absent"))
    assert lab.proxy.cli("export", "bare", "-o", f"{tmp_path}/new/").returncode == 0
    assert (tmp_path / "new/bare.jsonl").is_file()
    User(tmp_path).ok("import", tmp_path / "jsonl/bare.jsonl")


def test_only_a_run_that_ended_well_and_passed_its_check_has_passed(tmp_path):
    user = User(tmp_path)
    runs = {
        "passed": ["--check", "true"],
        "failed": ["--check", "false"],
        "over_limit": ["--check", "true", "--max-calls", "1"],
        "unchecked": [],
    }
    with Upstream("chat", lambda seen: Say("Yes.", usage=Usage(1000, 100))) as upstream:
        for name, flags in runs.items():
            user(
                "run",
                "--upstream",
                upstream.url,
                "--session",
                name,
                "--tag",
                "k=v",
                *flags,
                "--",
                sys.executable,
                "-c",
                ASK,
                2,
            )
    verdicts = {line["session"]: line["verdict"] for line in lines_of(user("export", "--all", "--format", "messages"))}
    assert verdicts == {"passed": "passed", "failed": "failed", "over_limit": "over_limit", "unchecked": None}
    assert "none of these" in one_line_error(user("export", "over_limit", "--passed"))

    user.ok("export", "--passed", "--format", "atif", "-o", "good")
    [file] = (user.folder / "good").iterdir()
    doc = json.loads(file.read_text())
    assert (file.name, doc["extra"]) == ("passed.json", {"verdict": "passed", "tags": {"k": "v"}})
    costs = [step["metrics"]["cost_usd"] for step in doc["steps"] if step["source"] == "agent"]
    assert doc["final_metrics"]["total_cost_usd"] == pytest.approx(sum(costs)) == user.json("show", "passed")["cost"]
    assert len(costs) == 2


def test_a_call_that_is_still_running_is_not_exported_as_failed(tmp_path):
    with ThreadPoolExecutor() as pool, laboratory(env={"SHIMTAP_DRAIN_TIMEOUT": "0.1"}) as lab:
        agent = lab.agent("busy").user("First.")
        agent.answer()
        pool.submit(agent.user("Take your time.").send, Raw([b"{}"], delays=math.inf))
        while lab.report("busy")["summary"]["model_calls"] < 2:
            pass
        page = lab.proxy.cli("export", "busy", "--format", "html").stdout
        done = lab.proxy.cli("export", "busy", "-o", tmp_path / "busy.jsonl")
    assert "waiting for the model" in page
    assert "shimtap stopped before" not in page
    assert "Left out: 1 call of session 'busy', still running" in done.stderr
    user = User(tmp_path)
    user.ok("import", tmp_path / "busy.jsonl")
    assert user.json("sessions")[0]["outcomes"] == {"ok": 1}


def loaded(file, tmp_path, chunk=10 << 20):
    need((READERS / "tokenizer").exists(), "datasets and SmolLM2's tokenizer, which .ci/run installs")
    env = clean_env(tmp_path / "reader") | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    command = [READERS / "bin/python", "-c", LOAD, file, READERS / "tokenizer", chunk]
    done = run_command(list(map(str, command)), tmp_path, env, 300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_datasets_loads_what_real_agents_said_and_a_chat_template_renders_it(tmp_path):
    db = str(tmp_path / "all.db")
    for agent in AGENTS:
        user = User(tmp_path / agent, agent, SHIMTAP_DB=db)
        task = SubagentTask(agent, user.folder) if agent == "gemini" else EditTask(agent, user.folder)
        flags = ["--tag", f"{agent}=1", "--check", "true"] if agent == "codex" else []
        with Upstream("chat", task) as upstream:
            assert user.run_agent(task.prompt, "--upstream", upstream.url, *flags, model="m").returncode == 0
    file = tmp_path / "train.jsonl"
    user.ok("export", "--all", "--format", "messages", "-o", file)

    lines = [json.loads(line) for line in file.read_text().splitlines()]
    assert [(line["agent"], line["purpose"]) for line in lines] == [
        ("gemini", "main"),
        ("gemini", "subagent"),
        ("claude", "main"),
        ("codex", "main"),
        ("opencode", "main"),
    ]
    got = loaded(file, tmp_path)
    assert got["rows"] == got["typed"] == lines
    for line, text in zip(lines, got["texts"], strict=True):
        messages = line["messages"]
        calls = [call for message in messages[:-1] for call in message.get("tool_calls", [])]
        assert [call["id"] for call in calls] == [each["tool_call_id"] for each in messages if each["role"] == "tool"]
        assert {call["function"]["name"] for call in calls} <= {each["function"]["name"] for each in line["tools"]}
        assert text.count("<|im_start|>system") == 1
        assert text.endswith(f"<|im_start|>assistant\n{messages[-1]['content']}<|im_end|>\n")


@pytest.mark.slow
def test_datasets_loads_a_long_export_whose_last_session_differs(tmp_path):
    need(READERS.exists(), "datasets, which .ci/run installs")
    with laboratory() as lab:
        for number in range(25):
            agent = lab.agent(f"s{number}", tools=[tool("a"), tool("b", size="integer")]).user("Half a pair: \ud83d")
            agent.use("a", {"path": "p"}, "text")
            agent.answer()
        run = ["--upstream", lab.upstream.url, "--tag", "k=v", "--check", "true", "--", sys.executable, "-c", ASK, 1]
        lab.upstream.script[:] = [Say("Yes.")]
        assert User(tmp_path, SHIMTAP_DB=str(lab.proxy.db))("run", *run).returncode == 0
        lab.proxy.cli("export", "--all", "--format", "messages", "-o", tmp_path / "train.jsonl")
    rows = loaded(tmp_path / "train.jsonl", tmp_path, chunk=4000)["rows"]
    assert [row["verdict"] for row in rows] == [None, "passed", *[None] * 24]
