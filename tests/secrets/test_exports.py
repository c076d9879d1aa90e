"""No planted secret is in any export."""

import html
import io
import json
import random
from contextlib import closing

import pytest

from proxy.base.errors import ShimtapError
from proxy.base.records import CLIENT_REQUEST, Attempt, Run
from proxy.base.settings import Settings
from proxy.export.batch import Batch
from proxy.export.formats import FORMATS
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.importing import import_session
from proxy.store.recording.file import read_recording
from proxy.store.recording.masked_bodies import MaskedBodies
from proxy.store.recording.masking import Masking
from proxy.store.rope import Rope, RopeRecord
from shims.model import End, Reply, Text
from tests.harness import Proxy, Say, Upstream
from tests.secrets.planting import planted, readable
from tests.store.traffic import CHAT, chat_body, http, new_entry, new_record

KEY = "ghp_" + "a1B2" * 9
SHAPELESS = "3f9a1c07e5b2486d9a0c4e7f1b3d5a68"


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "seed"), [("chat", 1), ("gemini", 2), ("messages", 3), ("responses", 4)])
def test_keys_in_generated_surroundings_are_in_no_format_and_the_recording_replays(dialect, seed):
    noise, secrets = random.Random(seed), []

    def text():
        texts, parts = zip(*(planted(noise) for _ in range(3)), strict=True)
        secrets.extend(part for some in parts for part in some)
        return "\nand then\n".join(texts)

    def converse(proxy):
        messages = [{"role": "system", "content": system}]
        for turn, (question, result) in enumerate(turns):
            messages.append({"role": "user", "content": question})
            request = {"model": "m", "messages": messages, "tools": tools, "stream": turn % 2 == 0}
            answer = http.post(proxy.url + CHAT, content=json.dumps(request, ensure_ascii=turn % 3 == 0))
            assert answer.status_code == 200, answer.text
            call = {"id": f"call_{turn}", "type": "function", "function": {"name": "run", "arguments": "{}"}}
            call["function"]["arguments"] = json.dumps(replies[turn].calls[0][1])
            messages.append({"role": "assistant", "content": replies[turn].text, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    system, turns = text(), [*((text(), text()) for _ in range(4)), (text(), "")]
    tools = [{"type": "function", "function": {"name": "run", "description": text(), "parameters": {"type": "object"}}}]
    replies = [
        Say(text(), [("run", {"command": text()})], reasoning="" if dialect == "gemini" else text()) for _ in turns
    ]
    with Upstream(dialect, replies, strict=False) as upstream:  # noqa: SIM117
        with Proxy("--upstream", upstream.url, "--upstream-dialect", dialect, "--session", "s") as proxy:
            converse(proxy)

    def left_in(*texts):
        everything = readable(html.unescape(" ".join(texts)))
        return [secret for secret in secrets if secret in everything]

    assert left_in(proxy.cli("export", "s", "--no-mask").stdout) == secrets
    for form in FORMATS:
        done = proxy.cli("export", "s", "--format", form, "-o", form)
        assert done.returncode == 0, done.stderr
        assert left_in((proxy.folder / form).read_text()) == []
    json.loads((proxy.folder / "atif").read_text())
    bodies = [body.decode() for record in read_recording(proxy.folder / "jsonl")[1] for body in record.bodies.values()]
    assert left_in(*bodies) == []
    with Proxy("--replay", proxy.folder / "jsonl") as replaying:
        converse(replaying)


@pytest.mark.slow
def test_masking_only_what_is_new_gives_what_masking_all_of_it_does():
    noise, masking, threads = random.Random(5), Masking(), [[], []]
    for _ in range(300):
        messages = noise.choice(threads)
        place = noise.choice([len(messages), noise.randint(0, len(messages))])
        messages[place : place + noise.choice([0, 0, 1, 3])] = [
            {"text": noise.choice([planted(noise)[0], "é}, plain"])}
        ]
        body = json.dumps({"messages": messages, "tools": [{"name": KEY}]}, ensure_ascii=False).encode()
        masked = masking.record(RopeRecord.of(new_record({CLIENT_REQUEST: body})))
        assert bytes(masked.bodies[CLIENT_REQUEST]) == masking.data(body)


def answered(question, answer="Yes."):
    record = new_record({CLIENT_REQUEST: json.dumps(chat_body(question)).encode()}, purpose="main")
    record.detail.reply = Reply([Text(answer)], End("end"))
    return record


@pytest.fixture
def export(tmp_path):
    def run(records, form="jsonl", session=None):
        session, draft = session or new_entry("s").session, io.BytesIO()
        import_session(archive, session, records)
        done = Batch(archive, [session], FORMATS[form], Settings(), masks=True).to_file(draft)
        return draft.getvalue().decode(), done.masked

    with closing(Database(str(tmp_path / "db"), create=True)) as database:
        archive = Archive(database)
        yield run


@pytest.mark.parametrize("form", ["jsonl", "atif", "html"])
def test_a_secret_that_its_context_gave_away_once_goes_everywhere(export, form):
    text, count = export([answered(f"Is {SHAPELESS} it?"), answered(f"AZURE_API_KEY={SHAPELESS}")], form)
    assert SHAPELESS not in text
    assert count == 1


@pytest.mark.parametrize(
    ("outcome", "reply", "attempts"),
    [("cancelled", "So", 1), ("ok", "Corrected.", 2), ("ok", KEY, 1)],
    ids=["it broke off", "it was asked for again", "only the upstream streamed"],
)
def test_no_stream_spells_out_a_key(export, outcome, reply, attempts):
    pieces = [json.dumps({"delta": {"arguments": KEY[start : start + 5]}}) for start in range(0, len(KEY), 5)]
    stream = "".join(f"data: {piece}\n\n" for piece in pieces).encode()
    record = answered("Which key?", reply)
    record.call.outcome, record.bodies["upstream_response.0"] = outcome, stream
    record.detail.attempts = [Attempt("http://host", {}, 0)] * attempts
    text, count = export([record])
    assert (count, "ghp_" in text, "they spell out a secret" in text) == (1, False, True)


def test_what_an_older_shimtap_stored_is_removed_on_the_way_out(export):
    record, session = answered("hi"), new_entry("s").session
    record.detail.request_headers = {"chatgpt-account-id": "PLANTED-1"}
    record.detail.attempts = [Attempt("http://host/v1?sig=PLANTED", {"cf-access-jwt-assertion": "PLANTED-2"}, 0)]
    session.run, session.tags = Run(["agent", "--api-key", "PLANTED"], "/work"), {"token": "PLANTED-3"}
    assert "PLANTED" not in export([record], session=session)[0]


def test_the_finished_text_is_searched_again(export, monkeypatch):
    monkeypatch.setattr(MaskedBodies, "masked", lambda self, slot, body: Rope(bytes(body)))
    with pytest.raises(ShimtapError, match=r"nothing was exported: line 3 .*github-token"):
        export([answered(KEY)])
    for form in ("atif", "html"):
        assert KEY not in export([answered(KEY)], form, new_entry(form).session)[0]
