"""Forced decoding, and learning from an upstream that refuses a field."""

import pytest

from tests.harness import DIALECTS, Fail, Proxy, Upstream
from tests.harness.prompts import body_of, path_of
from tests.relay.lab import ROUTES, notes_of, recorded

FORCED = {"temperature": 0, "top_p": 1, "seed": 7}
ASKED = {"temperature": 0.9, "top_p": 0.95}
GEMINI_CLI = {"generationConfig": {"temperature": 0.9, "topP": 0.95, "topK": 64}}


def forced_on(dialect):
    return {name: value for name, value in FORCED.items() if name != "seed" or dialect in ("gemini", "chat")}


def refusing(field, failure):
    return lambda seen: failure if field in seen.body or field in seen.sampling else "Hi"


@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_the_upstream_gets_the_forced_values_and_the_record_has_both(lab, client, upstream):
    vendor = lab.script(upstream, "Hi")
    competing = {} if client == "responses" else {"top_k": 64}
    assert lab.post(client, upstream, **(GEMINI_CLI if client == "gemini" else ASKED | competing)).status_code == 200
    assert vendor.model_calls[0].sampling == lab.record.detail.sent == forced_on(upstream)
    assert lab.record.detail.asked == ASKED | competing


@pytest.mark.parametrize(
    ("args", "env", "sent"),
    [
        (["--decoding", "off"], {}, ASKED),
        ([], {"SHIMTAP_TEMPERATURE": "0.5", "SHIMTAP_SEED": "11"}, {"temperature": 0.5, "top_p": 1, "seed": 11}),
    ],
)
def test_decoding_can_be_set_or_left_to_the_client(lab, args, env, sent):
    with Upstream("chat", ["Hi"]) as upstream, Proxy("--upstream", upstream.url, *args, env=env) as proxy:
        lab.http.post(proxy.url + path_of("gemini"), json=body_of("gemini") | GEMINI_CLI).raise_for_status()
        assert upstream.model_calls[0].sampling == recorded(proxy)[0].detail.sent == sent


UNSUPPORTED = (
    "Unsupported value: 'temperature' does not support 0 with this model. Only the default (1) value is supported."
)
UNKNOWN_SEED = {"code": 400, "message": 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'}
EXTRA_SEED = {"type": "extra_forbidden", "loc": ["body", "seed"], "msg": "Extra inputs are not permitted", "input": 7}
NESTED = {"message": "Provider returned error", "metadata": {"raw": f'{{"error":{{"message":"{UNSUPPORTED}"}}}}'}}
REFUSALS = {
    "E1": ("messages", "temperature", Fail(400, "`temperature` is deprecated for this model.")),
    "E2": ("messages", "top_p", Fail(400, "`temperature` and `top_p` cannot both be specified for this model.")),
    "E3": ("messages", "temperature", Fail(400, "`temperature` may only be set to 1 when thinking is enabled.")),
    "E4": ("chat", "temperature", Fail(400, UNSUPPORTED, code="unsupported_value")),
    "E5": ("responses", "top_p", Fail(400, "Unsupported parameter: 'top_p' is not supported with this model.")),
    "E6": ("responses", "temperature", Fail(400, body={"detail": "Unsupported parameter: temperature"})),
    "E7": ("chat", "seed", Fail(400, body=[{"error": UNKNOWN_SEED}])),
    "E8": ("chat", "seed", Fail(422, body={"detail": [EXTRA_SEED]})),
    "E9": ("chat", "top_p", Fail(400, "invalid top_p: only 0.95 is allowed for this model")),
    "E10": ("chat", "top_p", Fail(422, body={"error": "Input validation error: 'top_p' must be > 0.0 and < 1.0"})),
    "E11": (
        "chat",
        "temperature",
        Fail(422, body={"status": 422, "message": "temperature must be in range (0, +inf)"}),
    ),
    "through a gateway": ("chat", "temperature", Fail(400, body={"error": NESTED})),
}


@pytest.mark.slow(keep=3)
@pytest.mark.parametrize("tap", [False, True], ids=["translated", "tap"])
@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_refused_field_is_dropped_remembered_and_told_once(lab, refusal, tap):
    upstream, field, failure = REFUSALS[refusal]
    vendor, client = lab.script(upstream, refusing(field, failure)), upstream if tap else "gemini"
    assert [lab.post(client, upstream, stream).status_code for stream in (True, False)] == [200, 200]

    rest = {name: value for name, value in forced_on(upstream).items() if name != field}
    assert [seen.sampling for seen in vendor.model_calls] == [forced_on(upstream), rest, rest]
    first, second = lab.records()
    assert [attempt.status for attempt in first.detail.attempts] == [failure.status, 200]
    assert first.detail.sent == second.detail.sent == rest
    assert f"{field}, which this upstream refuses" in notes_of(second)
    assert lab.proxy.log.count(f"{lab.model(upstream)} at {vendor.url} refuses {field}") == 1

    lab.afresh().script(upstream, "Hi")  # another model
    lab.post(client, upstream)
    assert vendor.model_calls[0].sampling == forced_on(upstream)


def test_fields_that_are_refused_one_after_another_all_go(lab):
    vendor = lab.script("chat", lambda seen: Fail(400, f"No {min(seen.sampling)} here") if seen.sampling else "Hi")
    assert lab.post("messages", "chat").status_code == 200
    assert [len(seen.sampling) for seen in vendor.model_calls] == [3, 2, 1, 0]


def test_an_error_that_only_mentions_a_field_teaches_nothing(lab):
    vendor = lab.script("chat", *[Fail(400, "Tool get_temperature has a bad schema")] * 2, "Hi")
    assert [lab.post("gemini", "chat").status_code for _ in range(2)] == [400, 200]
    assert vendor.model_calls[-1].sampling == FORCED


def test_reasoning_is_not_given_up_to_keep_a_temperature(lab):
    failure = Fail(400, "temperature is supported only when reasoning_effort is none")
    vendor = lab.script("chat", refusing("temperature", failure))
    lab.post("responses", "chat", reasoning={"effort": "high"})
    assert vendor.model_calls[-1].body["reasoning_effort"] == "high"


@pytest.mark.parametrize("client", DIALECTS)
def test_a_server_that_refuses_the_request_for_usage_still_works(lab, client):
    lab.script("chat", refusing("stream_options", Fail(400, "Unknown field: stream_options")))
    assert lab.post(client, "chat", stream=True).status_code == 200
    assert lab.record.call.input_tokens is None


@pytest.mark.kind(30)
@pytest.mark.parametrize(
    ("message", "cap"),
    [
        ("max_tokens is too large: 128000. This model supports at most 16384 completion tokens.", 16384),
        ("This model's maximum context length is 65536 tokens. However, you requested 128020 tokens "
         "(20 in the messages, 128000 in the completion).", 16384),
    ],
)  # fmt: skip
def test_an_output_cap_that_the_model_cannot_meet_is_lowered(lab, message, cap):
    vendor = lab.script("chat", lambda seen: Fail(400, message) if seen.max_tokens > cap else "Hi")
    assert [lab.post("messages", "chat", max_tokens=asked).status_code for asked in (128000, 128000, 50)] == [200] * 3
    assert [seen.max_tokens for seen in vendor.model_calls] == [128000, cap, cap, 50]


def test_a_server_without_structured_output_is_asked_in_words(lab):
    vendor = lab.script("chat", refusing("response_format", Fail(400, "response_format is not supported")))
    config = {"responseMimeType": "application/json", "responseJsonSchema": {"type": "object", "required": ["score"]}}
    assert lab.post("gemini", "chat", generationConfig=config).status_code == 200
    assert "score" in vendor.model_calls[-1].system


def test_the_caps_other_name_is_learnt(lab):
    failure = Fail(400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    vendor = lab.script("chat", refusing("max_tokens", failure))
    assert lab.post("messages", "chat").status_code == 200
    assert vendor.model_calls[-1].body["max_completion_tokens"] == 4096
