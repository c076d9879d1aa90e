"""A damaged body affects its own call, and those whose bytes are stored as a difference from it, and nothing else."""

import pytest

from tests.analysis.stored import damage


@pytest.fixture(scope="module", autouse=True)
def sessions(lab):
    for name in ("sound", "first-broken", "last-broken", "detail-broken"):
        agent = lab.agent(name, system=f"You are {name}.").user(f"Find the needle for {name}.")
        for path in "ab":
            agent.use("read_file", {"path": path}, f"text of {path}")
        agent.answer("All read.")
    lab.proxy.restart()  # or its audit might yet come to these calls, and repair what rests on the damage
    damage(lab, "first-broken", 1)
    damage(lab, "last-broken", 3)
    damage(lab, "detail-broken", 2, "detail")


def test_lists_and_search_go_on(lab):
    assert len(lab.proxy.json("sessions")) == 4
    assert "Find the needle for sound." in lab.get("/").text
    found = {row["session"] for row in lab.get("/api/sessions", q="needle").json()}
    assert found == {"sound", "last-broken", "detail-broken"}
    assert "first-broken are damaged" in lab.get("/", q="needle").text


def test_prompts_names_the_session_that_it_left_out(lab):
    done = lab.proxy.cli("prompts")
    assert (done.returncode, done.stdout.count("You are")) == (0, 3)
    assert "some calls of first-broken are damaged" in done.stderr
    assert "first-broken are damaged" in lab.get("/prompts").text


@pytest.mark.parametrize(
    ("session", "calls"), [("first-broken", [1, 2, 3]), ("last-broken", [3]), ("detail-broken", [2])]
)
def test_a_session_names_its_damaged_calls_and_every_page_opens(lab, session, calls):
    report = lab.report(session)
    [finding] = report["findings"]
    assert (finding["kind"], finding["calls"]) == ("damaged", calls)
    assert session in finding["text"]
    assert "damaged" in lab.get(f"/sessions/{session}").text
    for call in report["calls"]:
        assert "damaged" in lab.get(f"/calls/{call['id']}").text or call["number"] not in calls
    assert lab.get("/api/compare", session=session).json()["runs"][0]["model_calls"] == 3


def test_the_calls_before_a_damaged_one_keep_their_conversation(lab):
    first = lab.report("last-broken")["calls"][0]
    assert [said["text"] for said in first["said"]] == ["Find the needle for last-broken."]
    assert first["tools"][0]["result"] == "text of a"
