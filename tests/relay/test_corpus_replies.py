"""Real providers' replies, read by the SDK of every other dialect, and passed unchanged to their own."""

import json

import pytest

from tests.harness import DIALECTS, Usage, load_corpus
from tests.harness.sdks import ERRORS, status_of

CORPUS = load_corpus()
CROSSED = [(exchange, client) for exchange in CORPUS for client in DIALECTS if client != exchange["dialect"]]


def name_of(value):
    return value["name"] if isinstance(value, dict) else value


def check(exchange, text, calls, usage):
    expect = exchange["expect"]
    assert text == expect["text"]
    assert calls == [(call["name"], call["args"]) for call in expect["tool_calls"]]
    if "usage-unchecked" not in exchange["tags"]:
        assert (usage or Usage()) == Usage(**expect["usage"] or {})


@pytest.mark.parametrize(("exchange", "client"), CROSSED, ids=name_of)
def test_another_dialects_sdk_reads_it(lab, sdks, exchange, client):
    lab.script(exchange["dialect"], exchange.reply())
    model, status = lab.model(exchange["dialect"]), exchange["response"]["status"]
    if status == 200 and "stream-error" not in exchange["tags"]:
        heard = sdks[client].ask(model, exchange["stream"])
        check(exchange, heard.text, heard.calls, heard.usage)
        assert exchange["expect"]["reasoning"] or not heard.reasoning
        return
    lab.script(exchange["dialect"], lambda seen: exchange.reply())  # one of them blames the temperature
    with pytest.raises(ERRORS) as raised:
        sdks[client].ask(model, exchange["stream"])
    if status != 200:
        assert status_of(raised.value) == status
        assert json.loads(exchange["response"]["body"])["error"]["message"][:20] in str(raised.value)


@pytest.mark.parametrize("exchange", CORPUS, ids=name_of)
def test_a_tap_passes_its_bytes_and_records_its_meaning(lab, exchange):
    dialect, response = exchange["dialect"], exchange["response"]
    lab.script(dialect, lambda seen: exchange.reply())
    with_usage = {"stream_options": {"include_usage": True}} if dialect == "chat" and exchange["stream"] else {}
    answer = lab.post(dialect, dialect, exchange["stream"], **with_usage)
    call, detail = (record := lab.record).call, record.detail

    assert (answer.status_code, answer.text.rstrip()) == (response["status"], response["body"].rstrip())
    if response["status"] != 200 or "stream-error" in exchange["tags"]:
        assert call.outcome == "error"
        return
    said, counts = detail.reply.message, (call.input_tokens, call.output_tokens, call.cached_tokens or 0)
    usage = detail.reply.end.usage and Usage(*counts, reasoning=call.reasoning_tokens or 0)
    assert call.outcome == "ok"
    check(exchange, said.text, [(each.name, json.loads(each.arguments)) for each in said.calls], usage)
