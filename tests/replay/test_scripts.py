"""Replies that a person wrote."""

import json
import re

import pytest

from proxy.base.errors import RecordingError
from proxy.replay.script import Script
from tests.commands import User, one_line_error
from tests.harness import AGENTS, DIALECTS, Proxy, Say, SubagentTask, Upstream
from tests.harness.sdks import SDKS
from tests.replay.chat import post, result, said, user

READING = """\
[[turn]]
expect = "What is in a.txt"
text = "Let me look."
[[turn.call]]
name = "read"
arguments = { path = "a.txt" }

[[turn]]
expect = ["alpha", "You read files."]
text = '''
It says
[[turn]]'''

[[turn]]
text = "Bye."
expect = "thanks"
"""


@pytest.fixture(scope="module")
def reading(tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / "reading.toml"
    script.write_text(READING)
    with Proxy("--replay", script) as proxy:
        yield proxy


def refusal(response):
    assert response.status_code == 400, response.text
    return response.json()["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_script_is_served_to_any_dialect(reading, dialect, stream):
    sdk = SDKS[dialect](f"{reading.url}/s/{dialect}-{stream}")
    heard = sdk.ask("m", stream)
    assert (heard.text, heard.calls) == ("Let me look.", [("read", {"path": "a.txt"})])
    assert sdk.ask("m", stream, [*heard.turn, *sdk.results(heard, ["alpha"])]).text == "It says\n[[turn]]"


def test_a_request_that_does_not_suit_its_turn_is_told_the_place_and_uses_up_nothing(reading):
    def ask(text, **more):
        return post(reading, [{"role": "system", "content": "You read files."}, user(text)], "/s/wrong", **more)

    assert re.search(r"reading\.toml, line 2, turn 1: .*not contain 'What is in a\.txt'.*'Hi'", refusal(ask("Hi")))
    assert "line 5, turn 1: the agent has no tool 'read'; it has run" in refusal(ask("What is in a.txt?"))
    assert said(ask("What is in a.txt?", tools=[])) == "Let me look."
    assert said(ask("alpha"))
    assert "line 16, turn 3" in refusal(ask("and?"))
    assert said(ask("thanks")) == "Bye."
    assert "line 14, turn 3: the script ends here, but the agent asks again after 'more'" in refusal(ask("more"))


def test_a_scripts_own_words_do_not_meet_its_expectation(reading):
    messages = [{"role": "system", "content": "You read files."}, user("What is in a.txt")]
    post(reading, messages, "/s/own", tools=[])
    assert "'alpha'" in refusal(post(reading, [*messages, {"role": "assistant", "content": "alpha"}], "/s/own"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "line 1: a script needs at least one [[turn]]"),
        ('# mine\n[[turns]]\ntext = "a"', "line 2: there is no key 'turns'"),
        (
            '[[turn]]\ntext = "a"\n[[turn]]\n\ntxt = "b"',
            "line 5, turn 2: there is no key 'txt' in a turn; did you mean",
        ),
        ("[[turn]]\ntext = Hello", "not valid TOML: Invalid value (at line 2"),
        ('[[turn]]\ntext =\xa0"a"', """(at line 2, column 7): 'text =\\xa0"a"'"""),
        ("[[turn]]\ntext = 5", "line 2, turn 1: text must be a string"),
        ('[[turn]]\nexpect = "a"', "line 1, turn 1: a turn needs text"),
        ('[[turn]]\nshell = ["ls", 1]', "line 2, turn 1: shell must be a string"),
        ("[[turn]]\n[[turn.call]]\narguments = {}", "line 2, turn 1: a call needs the name"),
        ('[[turn]]\n[[turn.call]]\nname = "a"\ntext = "b"', "line 4, turn 1: text belongs to the turn"),
        ('[[turn]]\n[[turn.call]]\nname = "a"\narguments = "ls"', "line 4, turn 1: arguments must be a table"),
        ('[[turn]]\ncall = { name = "a", arguments = { n = nan } }', "line 2, turn 1: arguments cannot hold nan"),
        ('turn = [{ text = "a" }, { call = 1 }]', "turn 2: each call must be a table"),
    ],
)
def test_a_mistake_is_explained_with_its_place(text, expected, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(RecordingError, match=re.escape(expected)):
        Script(tmp_path / "s.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_saved_on_windows_is_the_same(encoding, tmp_path):
    (tmp_path / "plain.toml").write_text(READING)
    (tmp_path / "windows.toml").write_text(READING, encoding, newline="\r\n")
    assert Script(tmp_path / "windows.toml").turns == Script(tmp_path / "plain.toml").turns


def test_a_script_that_is_not_there_stops_the_run(tmp_path):
    assert "cannot read gone.toml" in one_line_error(User(tmp_path)("run", "--replay", "gone.toml", "--", "true"))


def test_an_exported_script_gives_the_same_replies_in_another_folder(tmp_path):
    def arguments(folder):
        return [
            {"c": f"cd {folder}/src\n'''\"\"\"\\ é\x1b\n", "deep": {"list": [{"a": 1.5}, [True]], "a.b": {}}},
            {"c": None},
            {"c": "a\r\nb", "many": [{"text": "x" * 200}, {"text": "y\nz"}]},
            {},
        ]

    def opening(folder):
        return [{"role": "system", "content": f"Working directory: {folder}"}, user("go")]

    replies = [Say("Four\nat once.", [("run", each) for each in arguments("/old")]), "Done in /old."]
    with Upstream("chat", replies) as upstream, Proxy("--upstream", upstream.url, "--session", "s") as proxy:
        reply = post(proxy, opening("/old")).json()["choices"][0]["message"]
        post(proxy, [*opening("/old"), reply, *(result(call["id"], "ok") for call in reply["tool_calls"])])
        exported = proxy.cli("export", "s", "--format", "script", "-o", tmp_path / "s.toml")
    assert exported.returncode == 0, exported.stderr
    with Proxy("--replay", tmp_path / "s.toml", "--strict") as proxy:
        reply = post(proxy, opening("/new")).json()["choices"][0]["message"]
        assert said(post(proxy, opening("/new"))) == "Done in /new."
    assert reply["content"] == "Four\nat once."
    assert [json.loads(call["function"]["arguments"]) for call in reply["tool_calls"]] == arguments("/new")
    assert proxy.process.returncode == 0


ONE_FOR_ALL = """\
[[turn]]
expect = "Make the file"
text = "I will."
shell = "echo made > {{cwd}}/made.txt && echo IT-WORKED | tr A-Z a-z"

[[turn]]
expect = "it-worked"
text = "The file is made."
"""


@pytest.mark.parametrize("agent", AGENTS)
def test_one_script_drives_each_agent_and_its_side_calls_need_no_turn(agent, tmp_path):
    person = User(tmp_path, agent)
    (tmp_path / "s.toml").write_text(ONE_FOR_ALL)
    done = person.run_agent("Make the file.", "--replay", tmp_path / "s.toml", "--fail-on", "unused")
    assert done.returncode == 0, done.stderr
    assert "The file is made." in done.stdout
    assert (person.folder / "made.txt").read_text() == "made\n"


def test_an_exported_script_keeps_a_subagents_turns_apart(tmp_path):
    then, now = User(tmp_path / "then", "gemini"), User(tmp_path / "now", "gemini")
    task = SubagentTask("gemini", then.folder)
    with Upstream("chat", task) as upstream:
        assert then.run_agent(task.prompt, "--upstream", upstream.url, "--model", "m").returncode == 0
    then.ok("export", "-o", tmp_path / "s.toml")
    assert [turn.subagent for turn in Script(tmp_path / "s.toml").turns] == [False, True, True, False]
    task = SubagentTask("gemini", now.folder)
    done = now.run_agent(task.prompt, "--replay", tmp_path / "s.toml", "--strict")
    assert done.returncode == 0, done.stderr
    assert task.final in done.stdout
