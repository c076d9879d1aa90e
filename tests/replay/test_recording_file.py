"""Export and import."""

import codecs
import json
import random
import sys
from contextlib import suppress

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.base.errors import RecordingError
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.importing import import_session
from proxy.store.recording.file import read_recording
from proxy.store.recording.masking import mask_text
from proxy.store.recording.pieces import Joiner, Splitter
from proxy.store.rope import Rope
from tests.commands import User, one_line_error
from tests.harness import Proxy, Say, Upstream
from tests.harness.environment import ROOT

EXAMPLE = ROOT / "traces/example.jsonl"
GITHUB_TOKEN = "ghp_" + "a1B2" * 9
API_KEY = "sk-proj-" + "Zx9" * 12
TURNS = 30


def chat(proxy, messages):
    body = json.dumps({"model": "m", "messages": messages, "stream": True})
    lines = httpx.post(f"{proxy.url}/v1/chat/completions", content=body).text.split("\n\n")
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])


def record(user, questions, answers):
    with Upstream("gemini", answers) as upstream:
        options = ["--upstream", upstream.url, "--upstream-dialect", "gemini", "--session", "s"]
        with Proxy(*options, db=user.db) as proxy:
            messages = []
            for question in questions:
                messages.append({"role": "user", "content": question})
                messages.append({"role": "assistant", "content": chat(proxy, messages)})


def everything(db):
    archive = Archive(Database(str(db)))
    return [(session, [archive.record(call) for call in archive.calls(session)]) for session in archive.sessions()]


@pytest.fixture(scope="module")
def long_session(tmp_path_factory):
    user, noise = User(tmp_path_factory.mktemp("long")), random.Random(1)
    questions = [noise.randbytes(2000).hex() + " \ud83d \u2028 \0 é" for _ in range(TURNS)]
    record(user, questions, [Say(f"answer {n}", reasoning="hm") for n in range(TURNS)])
    user.ok("export", "s", "-o", "s.jsonl")
    return user, user.folder / "s.jsonl"


@pytest.mark.slow
def test_import_gives_an_equal_session_and_twice_is_harmless(long_session, tmp_path):
    (source, file), user = long_session, User(tmp_path)
    assert user.json("import", file) == {"session": "s", "added": TURNS, "already_there": 0}
    assert user.json("import", file) == {"session": "s", "added": 0, "already_there": TURNS}
    assert everything(user.db) == everything(source.db)
    assert user.ok("export", "s").stdout == file.read_text()


def test_repeated_history_is_in_the_file_once_for_each_leg(long_session):
    assert long_session[1].read_text().count(random.Random(1).randbytes(2000).hex()) <= 4
    assert long_session[1].stat().st_size < TURNS * 4000 * 6


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"\n" + data.rstrip() + b"\n\n \n",
    ],
)
def test_a_file_saved_another_way_is_the_same(resave, tmp_path):
    (tmp_path / "file").write_bytes(resave(EXAMPLE.read_bytes()))
    (session, records), (expected, expected_records) = read_recording(tmp_path / "file"), read_recording(EXAMPLE)
    assert (session, list(records)) == (expected, list(expected_records))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [*lines[:6], lines[6][:40], *lines[7:]], "line 7: not valid JSON"),
        (lambda lines: lines[:9], "line 9: the file is cut short"),
        (lambda lines: [*lines[:2], lines[2].replace("orders", "0rders"), *lines[3:]], "line 3: .*checksum"),
        (lambda lines: [lines[0].replace('"version":1', '"version":2'), *lines[1:]], "line 1: .*newer shimtap"),
        (lambda lines: [*lines, lines[1]], "more after the end"),
        (lambda lines: ['{"hello": 1}'], "line 1: not a shimtap recording"),
        (lambda lines: [], "line 1: not a shimtap recording"),
    ],
)
def test_a_damaged_file_is_refused_whole_with_its_line(damage, message, tmp_path):
    (tmp_path / "file").write_text("\n".join(damage(EXAMPLE.read_text().splitlines())))
    archive = Archive(Database(str(tmp_path / "db"), create=True))
    with pytest.raises(RecordingError, match=message):
        import_session(archive, *read_recording(tmp_path / "file"))
    assert archive.sessions() == []


def test_the_command_says_so_in_one_line(tmp_path):
    user = User(tmp_path)
    (user.folder / "bad").write_bytes(EXAMPLE.read_bytes()[:3000])
    assert "bad, line " in one_line_error(user("import", "bad"))
    assert "cannot read" in one_line_error(user("import", "absent"))
    assert not user.db.exists()


def mutated(value, noise):
    """The value with one thing, somewhere inside it, replaced or removed."""
    if isinstance(value, dict | list) and value and noise.random() < 0.9:
        key = noise.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if noise.random() < 0.1:
            del value[key]
        else:
            value[key] = mutated(value[key], noise)
        return value
    return noise.choice([None, -1, 2**70, 1e308, "", "\0", "\ud83d", "x" * 5000, [], {}, True, [[0, 0, 10**9]]])


@pytest.mark.slow
def test_no_mutation_of_a_file_gets_past_the_reader_and_breaks_the_store(tmp_path):
    noise, refused = random.Random(7), 0
    archive = Archive(Database(str(tmp_path / "db"), create=True))
    for round_number in range(300):
        text = EXAMPLE.read_text()
        lines = [json.loads(line) for line in text.splitlines()]
        for line in lines:  # new ids, or only the first round would add anything
            for holder in filter(None, (line.get("session"), line.get("call"))):
                holder["id"] = f"{round_number:04x}{holder['id'][4:]}"
        position = noise.choice([0, 1, 1, noise.randrange(len(lines))])
        lines[position] = mutated(lines[position], noise)
        (tmp_path / "file").write_text("\n".join(map(json.dumps, lines)))
        refused += 1
        with suppress(RecordingError):
            name = import_session(archive, *read_recording(tmp_path / "file")).session
            assert [archive.record(call) for call in archive.calls(archive.session(name))]
            refused -= 1
    assert 50 < refused < 290


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(st.sampled_from([b"[{", b"},", b"}]", b"\xff", "é".encode(), b"a" * 70, b"b" * 70]))))
def test_any_bodies_come_back_from_their_pieces(lists):
    splitter, joiner = Splitter(), Joiner()
    for body in map(b"".join, lists):
        assert bytes(joiner.join(splitter.split("client_request", Rope(body)))) == body


def test_a_name_that_another_session_has_is_not_taken_over(tmp_path):
    user = User(tmp_path)
    user.ok("run", "--upstream", "offline", "--session", "example", "--", sys.executable, ROOT / "examples/agent.py")
    assert user.json("import", EXAMPLE)["session"].startswith("example-")
    assert sorted(session["model_calls"] for session in user.json("sessions")) == [1, 3]


def test_secrets_are_masked_and_counted_and_the_file_still_replays(tmp_path):
    user, question = User(tmp_path), f"Is this valid?\n{GITHUB_TOKEN}"
    record(user, [question, "Thanks"], [f"No, use {API_KEY} instead.", "Welcome."])
    for form in ("jsonl", "atif", "html"):
        done = user.ok("export", "s", "--format", form, "-o", form)
        text = (user.folder / form).read_text()
        assert "masked 2 secrets" in done.stderr
        assert "[masked:github-token]" in text
        assert "a1B2" not in text and "Zx9" not in text
    assert GITHUB_TOKEN in user.ok("export", "s", "--no-mask").stdout

    with Proxy("--replay", user.folder / "jsonl", "--strict") as proxy:
        messages = [{"role": "user", "content": question}]
        answer = chat(proxy, messages)
        assert answer == "No, use [masked:api-key] instead."
        messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": "Thanks"}]
        assert chat(proxy, messages) == "Welcome."
    assert "served with masked text" in proxy.log
    assert proxy.process.returncode == 0


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("id AKIA" + "ABCD2345" * 2, "id [masked:aws-key]"),
        ("k=AIza" + "x-1_" * 9, "k=[masked:google-key]"),
        ("postgres://app:hunter22@db/x", "postgres://app:[masked:password]@db/x"),
        ("-----BEGIN RSA PRIVATE KEY-----\n" + "QUJD" * 20 + "\n-----END RSA PRIVATE KEY-----", "[masked:private-key]"),
        ("a task-with-a-very-long-name-2 and sk-learn-is-a-library-name", None),
        ("http://localhost:8080/a@b", None),
    ],
)
def test_shapes_of_secret(text, masked):
    assert mask_text(text) == (masked or text)


def test_a_trajectory_has_each_step_once_with_its_results(tmp_path):
    user = User(tmp_path)
    user.ok("import", EXAMPLE)
    doc = json.loads(user.ok("export", "example", "--format", "atif").stdout)
    assert (doc["schema_version"], doc["agent"]["name"]) == ("ATIF-v1.7", "example-agent")
    steps = doc["steps"]
    assert [(s["step_id"], s["source"]) for s in steps] == list(enumerate(["system", "user", *["agent"] * 3], 1))
    results = steps[3]["observation"]["results"]
    assert [r["source_call_id"] for r in results] == [call["tool_call_id"] for call in steps[3]["tool_calls"]]
    assert [r["content"].split(",")[0] for r in results] == ["order", "item"]
    assert doc["final_metrics"]["total_prompt_tokens"] == user.json("sessions")[0]["input_tokens"]


def test_the_readme_example_replays(tmp_path):
    done = User(tmp_path).ok("run", "--replay", EXAMPLE, "--strict", "--", sys.executable, ROOT / "examples/agent.py")
    assert "1042" in done.stdout
    assert "3 of 3 recorded calls, no drift" in done.stderr
