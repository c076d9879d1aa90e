"""Two instances on one database behave as one."""

import json
import shutil
from contextlib import ExitStack, contextmanager
from itertools import cycle

import pytest

from tests.commands import User
from tests.harness import EditTask, Proxy, Raw, Upstream, run_agent
from tests.harness.server import Server
from tests.store.traffic import chat, http, stored


@contextmanager
def instances(db, *args):
    with ExitStack() as stack:
        yield [stack.enter_context(Proxy(*args, db=db)) for _ in range(2)]


@contextmanager
def taking_turns(proxies):
    """The worst that a load balancer can do: no two calls in a row go to the same instance."""
    order = cycle(proxies)

    def forward(seen):
        reply = http.request(seen.method, next(order).url + seen.path, headers=seen.headers, content=seen.raw)
        return Raw(reply.content, reply.status_code, reply.headers["content-type"])

    server = Server(forward, 0)
    try:
        yield f"http://127.0.0.1:{server.server_address[1]}"
    finally:
        server.stop()


def test_alternate_turns_of_gemini_cli_are_one_session_that_replays(postgres, tmp_path):
    db, task = postgres.new_database(), EditTask("gemini", tmp_path / "then")
    with (
        Upstream("messages", task) as upstream,
        instances(db, "--upstream", upstream.url, "--upstream-dialect", "messages") as proxies,
        taking_turns(proxies) as url,
    ):
        done = run_agent("gemini", url, task.prompt, task.folder)  # with no model, its classifier comes first
    assert done.returncode == 0, done.stderr
    task.check()
    assert upstream.refusals == upstream.lost_signatures == []
    assert len(upstream.model_calls[-1].signatures) == 3  # which Gemini CLI cannot carry itself
    assert sorted(proxy.log.count("POST") for proxy in proxies) == [2, 3]
    [session] = proxies[0].json("sessions")
    assert (session["model_calls"], session["tool_calls"], session["input_tokens"]) == (5, 4, upstream.usage.input)

    shutil.rmtree(task.folder)
    user = User(tmp_path / "now", "gemini", SHIMTAP_DB=db)
    again = EditTask("gemini", user.folder)
    done = user.run_agent(again.prompt, "--replay", session["session"], "--strict")
    assert done.returncode == 0, done.stderr
    again.check()
    assert [record.call.source for record in stored(db)] == ["live"] * 5 + ["replay"] * 5


def test_a_response_is_continued_on_another_instance(location):
    with Upstream("chat", ["one", "two", "three"]) as upstream, instances(location, "--upstream", upstream.url) as pair:
        earlier = {}
        for proxy, said in zip(cycle(pair), "abc"):
            reply = http.post(f"{proxy.url}/v1/responses", json={"model": "m", "input": said, **earlier})
            earlier = {"previous_response_id": reply.raise_for_status().json()["id"]}
    last = upstream.model_calls[-1]
    assert (last.user_texts, last.assistant_texts) == (["a", "b", "c"], ["one", "two"])
    assert len({record.call.session_id for record in stored(location)}) == 1


@pytest.mark.parametrize("limit", [("--max-calls", 3), ("--max-tokens", 400)], ids=["calls", "tokens"])
def test_a_budget_is_shared(postgres, limit):
    upstream = Upstream("chat", lambda seen: "150 tokens")
    with upstream, instances(postgres.new_database(), "--upstream", upstream.url, *limit) as pair:
        assert [chat(pair[n % 2]).status_code for n in range(5)] == [200, 200, 200, 400, 400]
        assert chat(pair[0], session="another").status_code == 200
    assert len(upstream.model_calls) == 4


def test_each_instance_shows_what_the_other_records(postgres):
    with instances(postgres.new_database(), "--upstream", "offline") as (serving, showing):
        quiet = http.get(f"{showing.url}/api/pulse").raise_for_status().text
        for session in ("first-try", "second-try"):
            turns = [{"role": "system", "content": f"You are on your {session}."}, {"role": "user", "content": "hi"}]
            chat(serving, session=session, messages=turns).raise_for_status()
        assert http.get(f"{showing.url}/api/pulse").text != quiet
        call = stored(serving.db)[0].call.id
        for page in (
            "/sessions/first-try",
            f"/calls/{call}",
            "/api/sessions",
            "/",
            "/?q=first",
            "/compare.csv?session=first-try",
        ):
            assert "first-try" in http.get(showing.url + page).raise_for_status().text
        [prompt, *_] = http.get(f"{showing.url}/api/prompts").json()
        assert "You are on your" in http.get(f"{showing.url}/prompts/{prompt['id']}").text
        for page in ("/sessions/a%00b", "/calls/a%00b"):
            assert http.get(showing.url + page).status_code == 404


def test_a_session_moves_to_postgres_and_back_unchanged(postgres, tmp_path):
    with Upstream("chat", ["one", "two"]) as upstream, Proxy("--upstream", upstream.url) as laptop:
        for stream in (True, False):
            chat(laptop, "héllo \x00", stream=stream).raise_for_status()
    team, home = Proxy(db=postgres.new_database()), Proxy()
    for source, target in ((laptop, team), (team, home)):
        assert source.cli("export", "s", "-o", tmp_path / "moved.jsonl").returncode == 0
        assert target.json("import", tmp_path / "moved.jsonl")["added"] == 2
        assert stored(target.db) == stored(laptop.db)

    commands = [["sessions"], ["show", "s"], ["compare", "s"], ["prompts", "list"], ["export", "--format", "atif"]]
    for command in commands:
        on_postgres, on_sqlite = (
            shimtap.cli(*command, *["--json"] * (command[0] != "export")) for shimtap in (team, home)
        )
        assert on_postgres.returncode == 0, on_postgres.stderr
        assert json.loads(on_postgres.stdout) == json.loads(on_sqlite.stdout)
