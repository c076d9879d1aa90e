"""Damaged requests and replies through the running proxy, which must neither fail nor lose the record."""

import json

import pytest

from tests.harness import DIALECTS, Raw
from tests.harness.prompts import events_in, path_of
from tests.harness.seeds import seed_replies, seed_requests
from tests.harness.vandal import Vandal
from tests.harness.wire import data_event, dump


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("client", DIALECTS)
def test_a_damaged_request_is_never_our_failure(lab, client):
    for dialect in DIALECTS:
        lab.script(dialect, lambda seen: Raw(b'{"error":{"message":"Seen."}}', 404, "application/json")).strict = False
    vandal = Vandal(seed_requests(client), 40)
    for doc in vandal:
        model = lab.model(vandal.random.choice([*DIALECTS, "offline"]))
        doc = doc | {"model": model} if isinstance(doc.get("model"), str) else doc
        path = path_of(client, model, vandal.random.random() < 0.5)
        answer = lab.http.post(lab.url(path), content=dump(doc))
        assert answer.status_code in (200, 400, 404), (answer.text, doc)
    assert len(lab.records(count=vandal.cases)) == vandal.cases


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("upstream", DIALECTS)
def test_a_damaged_reply_is_never_our_failure(lab, upstream):
    bodies = seed_replies(upstream)
    vandal = Vandal([events_in(body)[-15:] or json.loads(body) for body in bodies], 40)
    for doc in vandal:
        streamed = isinstance(doc, list)
        lab.script(upstream, Raw(b"".join(map(data_event, doc)) if streamed else dump(doc)))
        answer = lab.post(vandal.random.choice(DIALECTS), upstream, streamed)
        assert b"shimtap failed" not in answer.content, doc
    assert len(lab.records(count=vandal.cases)) == vandal.cases
    assert "Traceback" not in lab.proxy.log
