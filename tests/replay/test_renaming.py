"""Folders and ids that had other names when the recording was made."""

import json

import pytest

from proxy.agents.volatile import Masker
from proxy.replay.drift import TextPair
from proxy.replay.keys import StoryEntry, TextLocation
from proxy.replay.renaming import Renaming
from shims.model import End, Reply, ToolCall
from shims.notes import Notes

OLD, NEW = "019b2f00-aaaa-7000-8000-000000000001", "019c4e11-bbbb-7000-8000-000000000002"


def learned(agent, recorded, present):
    renaming = Renaming()
    masker = Masker(agent, ["/old/work", "/new/work"])
    renaming.learn(agent, masker, TextPair(TextLocation("results", "a result"), recorded, present))
    return renaming


def served(renaming, arguments, folders=None):
    reply = Reply([ToolCall("id", "tool", json.dumps(arguments))], End("tool_calls"))
    return json.loads(renaming.apply(reply, folders or {}, Notes()).parts[0].arguments)


@pytest.mark.parametrize(
    ("agent", "text", "old", "new", "call"),
    [
        ("codex", '{"agent_id":"X"}', OLD, NEW, {"targets": ["X"]}),
        ("codex", "Process running with session ID X", "4711", "815", {"input": "write_stdin({session_id: X})"}),
        ("claude", "done\nagentId: X (to resume)", "a3f09c1d22", "a77b0e4410", {"path": "/tmp/agent-X.output"}),
        ("claude", "It goes to /t/tasks/X.output", "bqwertzui", "b9t90r16f", {"path": "/t/tasks/X.output"}),
        ("claude", "Saved to: /t/tool-results/X.txt", "bd37t01s4", "bqwertzui", {"path": "/t/tool-results/X.txt"}),
        ("claude", "X Add the parser\n", "abc1234", "9f8e7d6", {"command": "git show X"}),
        ("claude", "Memory is in `X/.claude/memory`", "/home/ann", "/root", {"command": "cat X/.gitconfig"}),
        ("gemini", "Background PIDs: X", "4242", "77", {"command": "kill -9 X"}),
        ("gemini", "Use /h/.gemini/tmp/X for scratch", "app", "work", {"path": "/h/.gemini/tmp/X/plan.md"}),
        ("opencode", "task_id: X", "ses_" + "a" * 24, "ses_" + "b" * 24, {"task_id": "X"}),
    ],
)
def test_a_served_call_has_the_present_name_and_its_echo_the_recorded_one(agent, text, old, new, call):
    renaming = learned(agent, text.replace("X", old), text.replace("X", new))
    then, now = (json.dumps(call).replace("X", name) for name in (old, new))
    assert served(renaming, json.loads(then)) == json.loads(now)
    assert renaming.undo((StoryEntry("model", now),), {}) == (StoryEntry("model", then),)


def test_an_id_is_learned_though_the_rest_of_its_line_has_changed():
    renaming = learned("codex", f"{OLD}, called Ann", f"{NEW}, called Bo")
    assert served(renaming, {"id": OLD}) == {"id": NEW}


def test_a_number_is_an_id_only_where_it_is_called_one():
    renaming = learned("codex", "session ID 8080", "session ID 31")
    arguments = {"session_id": 8080, "chars": "listen(8080); valid = 8080", "limit": 8080}
    assert served(renaming, arguments) == arguments | {"session_id": 31}


@pytest.mark.parametrize(
    ("recorded", "present", "kept"),
    [
        ("Today is 2026-01-02", "Today is 2027-03-04", "released on 2026-01-02"),
        ("In /h/.gemini/tmp/app", "In /h/.gemini/tmp/work", "import app"),
        (f"created {OLD}", f"no room\nstill have {NEW}", OLD),
        (f"{NEW} second\n{OLD} first", f"{OLD[:-1]}3 third\n{NEW} second", f"{OLD} and {NEW}"),
    ],
)
def test_dates_plain_words_and_ids_with_no_counterpart_stay(recorded, present, kept):
    assert served(learned("gemini", recorded, present), {"text": kept}) == {"text": kept}


def test_a_working_folder_inside_the_home_moves_by_itself_and_nothing_moves_twice():
    folders = {"/home/ann": "/srv", "/home/ann/work": "/home/ann/ci"}
    command = "cp /home/ann/work/a /home/ann/b /home/anna/c"
    assert served(Renaming(), {"c": command}, folders) == {"c": "cp /home/ann/ci/a /srv/b /home/anna/c"}
