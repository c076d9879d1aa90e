"""What the proxy keeps for a client that cannot carry it: reasoning, signatures, ids and earlier replies."""

import json

import httpx
import pytest

from tests.harness import DIALECTS, Fail, Proxy, Raw, Say, Upstream
from tests.harness.prompts import QUESTION, body_of
from tests.harness.sdks import SDKS
from tests.relay.lab import CROSSINGS, Lab, notes_of

READ = Say("Reading.", [("read", {"path": "a.txt"})], "First the file.")
SIGNING = [dialect for dialect in DIALECTS if dialect != "chat"]


def first_turn(sdk, model):
    heard = sdk.ask(model, stream=True)
    return [*heard.turn, *sdk.results(heard, ["alpha"])]


@pytest.mark.kind(3, 19, 20, 23, 24)
@pytest.mark.slow
def test_reasoning_state_and_ids_go_back_after_a_restart():
    with Lab() as lab:
        histories = {}
        for client, upstream in CROSSINGS:
            lab.script(upstream, READ)
            histories[client, upstream] = first_turn(SDKS[client](lab.url("")), lab.model(upstream))
        lab.restart()
        for (client, upstream), history in histories.items():
            vendor = lab.script(upstream, "Done.")
            assert SDKS[client](lab.url("")).ask(lab.model(upstream), True, history).text == "Done."
            seen = vendor.model_calls[-1]
            issued = vendor.ledger.by_call[seen.calls[0].id]
            if upstream == "chat":
                assert seen.reasoning == ["First the file."]
            else:
                assert seen.signatures == [issued.signature]
                assert issued.signature[:20] not in str(history)


@pytest.mark.kind(19)
def test_a_turn_of_text_alone_gets_its_signature_back(lab, sdks):
    vendor = lab.script("gemini", Say("Only words, this time.", reasoning="Hmm."), "Done.")
    turn = sdks["chat"].ask(lab.model("gemini"), stream=True).turn
    sdks["chat"].ask(lab.model("gemini"), True, [*turn, {"role": "user", "content": "And?"}])
    assert len(vendor.model_calls[-1].signatures) == 1


@pytest.mark.slow(keep=3)
@pytest.mark.kind(22)
@pytest.mark.parametrize("client", DIALECTS)
@pytest.mark.parametrize(("issuer", "other"), [(a, b) for a, b in CROSSINGS if b in SIGNING])
def test_state_goes_only_to_its_issuer(lab, sdks, client, issuer, other):
    sdk = sdks[client]
    first, second = lab.script(issuer, READ, "Back."), lab.script(other, "Elsewhere.")
    history = first_turn(sdk, lab.model(issuer))
    assert sdk.ask(lab.model(other), True, history).text == "Elsewhere."
    assert (second.model_calls[0].signatures, second.model_calls[0].results) == ([], ["alpha"])
    assert sdk.ask(lab.model(issuer), True, history).text == "Back."
    assert len(first.model_calls[-1].signatures) == (issuer in SIGNING)


@pytest.mark.parametrize("dialect", SIGNING)
def test_a_tap_does_not_pass_one_vendors_state_to_another_behind_the_same_gateway(lab, sdks, dialect):
    vendor = lab.script(dialect, READ, "Done.")
    history = first_turn(sdks[dialect], f"one/{lab.model(dialect)}")
    vendor.strict = False  # it takes itself for one vendor, and would miss its own signature
    sdks[dialect].ask(f"two/{lab.model(dialect)}", True, history)
    [signature] = (turn.signature for turn in vendor.ledger.by_call.values() if lab.session in turn.seen.model)
    sent = vendor.model_calls[-1].raw.decode()
    assert "alpha" in sent and signature.replace("+", "-").replace("/", "_") not in sent and signature not in sent


@pytest.mark.kind(23)
def test_a_signature_that_has_gone_stale_is_dropped_for_that_call_only(lab, sdks):
    stale = Fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    vendor = lab.script("messages", READ, stale, "Done.", "Done.")
    history = first_turn(sdks["chat"], lab.model("messages"))
    for _ in range(2):
        assert sdks["chat"].ask(lab.model("messages"), True, history).text == "Done."
    assert [len(seen.signatures) for seen in vendor.model_calls] == [0, 1, 0, 1]


@pytest.mark.parametrize("upstream", DIALECTS)
def test_previous_response_id_continues_a_conversation(lab, upstream):
    vendor = lab.script(upstream, READ, "It says alpha.", "Bye.")
    first = lab.post("responses", upstream, instructions="Be long.").json()
    output = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "alpha"}
    second = lab.post(
        "responses", upstream, previous_response_id=first["id"], input=[output], instructions="Be long."
    ).json()
    lab.post("responses", upstream, previous_response_id=second["id"], input="Thanks.", instructions="Be brief.")

    seen = vendor.model_calls[-1]
    assert (seen.system, seen.user_texts, seen.results) == ("Be brief.", [QUESTION, "Thanks."], ["alpha"])
    assert seen.assistant_texts == ["Reading.", "It says alpha."]
    assert upstream == "responses" or second["previous_response_id"] == first["id"]


def test_a_conversation_stored_at_the_vendor_can_go_on_elsewhere(lab):
    lab.script("responses", "Hello.")
    vendor, first = lab.script("chat", "Bye."), lab.post("responses", "responses").json()
    lab.post("responses", "chat", previous_response_id=first["id"], input="Thanks.").raise_for_status()
    assert vendor.model_calls[0].assistant_texts == ["Hello."]
    assert "dropped" not in notes_of(lab.record)


def test_an_unknown_previous_response_is_an_error(lab):
    answer = lab.post("responses", "chat", previous_response_id="resp_unknown")
    assert (answer.status_code, answer.json()["error"]["code"]) == (400, "previous_response_not_found")


def signed_alike(thought, text):
    """A reply from a server that gives every thought the same signature."""
    content = [{"type": "thinking", "thinking": thought, "signature": "c2lnbmVk"}, {"type": "text", "text": text}]
    reply = {"id": "msg_1", "role": "assistant", "content": content, "stop_reason": "end_turn"}
    return Raw(json.dumps(reply), content_type="application/json")


@pytest.mark.parametrize("named", [True, False], ids=["named sessions", "no names"])
@pytest.mark.parametrize("bobs_text", ["Done.", "Something else."])
@pytest.mark.parametrize("restarts", [False, True])
def test_one_signature_for_all_thoughts_brings_nobody_anothers_reasoning(named, bobs_text, restarts):
    replies = [signed_alike("Ann's thought.", "Done."), signed_alike("Bob's secret.", bobs_text), "Fine."]
    with Upstream("messages", replies, strict=False) as vendor:

        def ask(user, *messages):
            body = body_of("messages") | {"messages": list(messages), "thinking": {"type": "adaptive"}}
            url = f"{proxy.url}{f'/s/{user}' if named else ''}/v1/messages"
            return httpx.post(url, json=body, trust_env=False).raise_for_status().json()

        with Proxy("--upstream", vendor.url, "--upstream-dialect", "messages") as proxy:
            anns_turn = {
                "role": "assistant",
                "content": ask("ann", {"role": "user", "content": "Ann's task"})["content"],
            }
            ask("bob", {"role": "user", "content": "Bob's task"})
            if restarts:
                proxy.__exit__()
                proxy.__enter__()
            vendor.script.insert(0, Fail(400, "unknown content type"))  # which makes this turn a translation
            ask("ann-again", {"role": "user", "content": "A summary"}, anns_turn, {"role": "user", "content": "Go on"})
    assert b"Bob" not in vendor.model_calls[-1].raw and b"Ann's thought" in vendor.model_calls[-1].raw


def test_a_response_id_that_came_twice_leads_to_no_conversation(lab):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}
    same_id = Raw(
        json.dumps({"id": lab.session, "status": "completed", "output": [message]}), content_type="application/json"
    )
    lab.script("responses", same_id, same_id)
    for text in ("Ann's task", "Bob's secret"):
        lab.post("responses", "responses", input=text).raise_for_status()
    elsewhere = lab.script("chat", "Hi")
    answer = lab.post("responses", "chat", previous_response_id=lab.session, input="Go on")
    assert (answer.json()["error"]["code"], elsewhere.model_calls) == ("previous_response_not_found", [])
