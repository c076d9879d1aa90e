"""Real clients' requests, translated to each other dialect."""

import pytest

from shims.fitting.fit import Untranslatable
from tests.harness import DIALECTS, load_corpus
from tests.harness.request_types import check_request
from tests.shims.pipeline import decode, translate

REQUESTS = {exchange["name"]: exchange for exchange in load_corpus() if exchange.get("request")}
ONLY_FOR_A_HOSTED_TOOL = {
    "chat/openai-web-search-tool-0",
    "chat/openai-web-search-tool-model-not-supported-0",
    "chat/openrouter-web-search-tool-full-params-0",
    "chat/openrouter-web-search-tool-usage-stream-0",
    "gemini/google-native-output-with-builtin-tools-stream-0",
    "gemini/vertex-vertexai-count-tokens-forwards-native-tools-1",
}
# The relay finds the earlier conversation in its store, or refuses; tests/relay/test_state.py has both.
CONTINUE_AN_EARLIER_REPLY = {"responses/openai-previous-response-id-seed-auto-chains-through-retries-2"}


@pytest.mark.parametrize(
    ("name", "upstream"), [(name, other) for name in REQUESTS for other in DIALECTS if not name.startswith(other)]
)
def test_it_is_valid_for_the_other_vendor(name, upstream):
    client, doc = REQUESTS[name]["dialect"], REQUESTS[name]["request"]["body"]
    if name in ONLY_FOR_A_HOSTED_TOOL:
        with pytest.raises(Untranslatable, match="exists to use"):
            translate(client, upstream, doc)
        return
    sent, request = translate(client, upstream, doc), decode(client, doc)
    assert bool(request.continues) == (name in CONTINUE_AN_EARLIER_REPLY)
    check_request(upstream, sent.body)

    seen = sent.seen
    assert list(seen.tools.values()) == [tool.schema for tool in request.tools] or "tool choice" in sent.notes
    assert len(seen.calls) == sum(len(message.calls) for message in request.messages)
    arrived = "\n".join([*seen.system_parts, *seen.user_texts, *seen.assistant_texts, *seen.results])
    said = [part for message in request.messages for part in message.parts if type(part).__name__ != "Reasoning"]
    assert all(text.strip() in arrived for text in [*request.system, *(getattr(part, "text", "") for part in said)])


def test_the_check_refuses_what_the_types_rule_out():
    message = {"role": "user", "content": [{"type": "text", "text": "x"}]}
    check_request("chat", {"model": "m", "messages": [message]})
    for wrong in ({**message, "role": "model"}, {**message, "extra": 1}, {**message, "content": [{"type": "text"}]}):
        with pytest.raises(AssertionError):
            check_request("chat", {"model": "m", "messages": [wrong]})
