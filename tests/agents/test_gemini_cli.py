"""The main job: the real Gemini CLI works on a chat-completions model, and every call is recorded."""

import json
from contextlib import contextmanager

import pytest

from tests.harness import Cut, EditTask, Fail, ImageTask, Proxy, Say, SubagentTask, Upstream, run_agent

MODEL = "org/model:7b"


@contextmanager
def gemini_run(script, prompt, folder, model="gemini-3.8-flash", env=None):
    """Yields its output, the upstream, and the trace: the one session and each of its model calls."""
    with Upstream("chat", script, key="dummy-key") as upstream:
        with Proxy("--upstream", upstream.url, "--model", MODEL, env=env) as proxy:
            result = run_agent("gemini", proxy.url, prompt, folder, model)
        assert upstream.refusals == []
        assert result.returncode == 0, result.stderr
        for seen in upstream.model_calls:
            assert (seen.model, seen.sampling) == (MODEL, {"temperature": 0, "top_p": 1, "seed": 7})
        [session] = proxy.json("sessions")
        classifiers = 0 if model else 1  # which shimtap answers itself
        assert (session["agent"], session["model_calls"]) == ("gemini", len(upstream.model_calls) + classifiers)
        assert (session["input_tokens"], session["output_tokens"]) == (upstream.usage.input, upstream.usage.output)
        yield result.stdout, upstream, Trace(proxy, session)


class Trace:
    def __init__(self, proxy, session):
        self.proxy, self.session = proxy, session

    def show(self, number, *options):
        return self.proxy.cli("show", self.session["session"], "--call", number, *options).stdout

    def call(self, number):
        return json.loads(self.show(number))


def test_a_greeting(tmp_path):
    with gemini_run(["Hello, world."], "Say hello.", tmp_path) as (output, upstream, trace):
        [seen], call = upstream.model_calls, trace.call(1)
        assert output.strip() == "Hello, world."
        assert seen.user_texts[-1].endswith("Say hello.") and len(seen.system) > 10_000
        assert "file_path" in seen.tools["read_file"]["properties"]
        assert (call["client_dialect"], call["upstream_dialect"], call["outcome"]) == ("gemini", "chat", "ok")
        assert (call["asked"]["temperature"], call["sent"]["temperature"]) == (1, 0)
        assert call["reply"]["message"]["content"] == "Hello, world."
        assert trace.show(1, "--raw", "upstream-request").encode() == seen.raw


def test_parallel_reads_an_edit_and_a_shell_command(tmp_path):
    task = EditTask("gemini", tmp_path)
    edit = {"file_path": str(tmp_path / "a.txt"), "instruction": "Count up.", "old_string": "one", "new_string": "1"}

    def script(seen):
        if len(seen.calls) < 4:
            return task(seen)
        return Say(calls=[("replace", edit)]) if len(seen.calls) == 4 else task.final

    with gemini_run(script, task.prompt, tmp_path) as (output, upstream, trace):
        assert task.final in output and (tmp_path / "a.txt").read_text() == "alpha-1\n"
        task.check()
        names = [call.name for call in upstream.model_calls[-1].calls]
        assert names == ["read_file", "read_file", "write_file", "run_shell_command", "replace"]
        assert trace.session["tool_calls"] == 5
        assert [message["role"] for message in trace.call(2)["request"]["messages"]][-3:] == [
            "assistant",
            "tool",
            "tool",
        ]


@pytest.mark.parametrize("model", ["gemini-2.5-flash", "gemini-3.8-flash"])
def test_reading_an_image(tmp_path, model):
    task = ImageTask("gemini", tmp_path)
    with gemini_run(task, task.prompt, tmp_path, model) as (output, upstream, trace):
        assert task.final in output
        assert upstream.model_calls[-1].images == [("image/png", (tmp_path / "red.png").read_bytes())]
        assert "data:image/png;base64," in trace.show("last")


def test_a_subagent_stays_in_its_parents_session(tmp_path):
    task = SubagentTask("gemini", tmp_path)
    with gemini_run(task, task.prompt, tmp_path) as (output, _, trace):
        assert task.final in output and trace.session["subagents"] == 1
        assert [trace.call(number)["purpose"] for number in (2, 4)] == ["subagent", "main"]


def test_with_no_model_named_the_classifier_is_answered_locally(tmp_path):
    task = EditTask("gemini", tmp_path)
    with gemini_run(task, task.prompt, tmp_path, model=None) as (output, upstream, trace):
        assert task.final in output
        task.check()
        assert [seen.schema is not None for seen in upstream.model_calls] == [False] * 4
        classifier = trace.call(1)
        assert (classifier["purpose"], classifier["source"]) == ("classifier", "local")
        assert classifier["requested_model"].startswith("gemini-")


@pytest.mark.parametrize(
    ("mishap", "outcome"),
    [
        (Fail(429, "Slow down", {"retry-after": "1"}), "error"),
        (Cut(Say("I will", [("write_file", {"file_path": "never.txt", "content": "x"})], usage=None), after=6), "cut"),
    ],
    ids=["429", "cut stream"],
)
def test_recovery_in_mid_task(tmp_path, mishap, outcome):
    task, mishaps = EditTask("gemini", tmp_path), [mishap]
    script = lambda seen: mishaps.pop() if seen.calls and mishaps else task(seen)  # noqa: E731
    with gemini_run(script, task.prompt, tmp_path) as (output, upstream, trace):
        assert task.final in output and not (tmp_path / "never.txt").exists()
        task.check()
        assert trace.session["outcomes"] == {"ok": 4, outcome: 1}
        assert upstream.model_calls[1].results == upstream.model_calls[2].results


def test_keepalives_do_not_disturb_it(tmp_path):
    env = {"SHIMTAP_HEADER_WAIT": "0.02", "SHIMTAP_KEEPALIVE": "0.02"}
    with gemini_run([Say("Hello, world.", wait=0.2, gap=0.05)], "Hi.", tmp_path, env=env) as (output, _, trace):
        assert output.strip() == "Hello, world."
        assert trace.show(1, "--raw", "client-response").startswith("\n\n")
