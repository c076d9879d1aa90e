"""Refusals in words that nobody has listed: the ladder of plainer requests, and giving up."""

import json
import random

import pytest

from proxy.relay.sources.retrying import MAX_ATTEMPTS
from tests.harness import Fail, Proxy, Raw, Upstream
from tests.harness.prompts import body_of, path_of
from tests.harness.wire import data_event, named_event
from tests.providers.scenes import IMAGE, SCHEMA, agentlike, attempts_of, refusing
from tests.relay.lab import notes_of

# What a chat upstream may take offence at.
TRAITS = {
    "temperature": lambda seen: "temperature" in seen.body,
    "top_p": lambda seen: "top_p" in seen.body,
    "seed": lambda seen: "seed" in seen.body,
    "stream_options": lambda seen: "stream_options" in seen.body,
    "parallel": lambda seen: "parallel_tool_calls" in seen.body,
    "strict": lambda seen: "strict" in seen.body["tools"][0]["function"],
    "keyword": lambda seen: "exclusiveMinimum" in seen.tools["read"]["properties"]["limit"],
    "pattern": lambda seen: "pattern" in seen.tools["read"]["properties"]["path"],
    "reasoning": lambda seen: "reasoning_effort" in seen.body,
    "medium": lambda seen: seen.body.get("reasoning_effort") == "medium",
    "huge cap": lambda seen: (seen.max_tokens or 0) > 20000,
    "image": lambda seen: bool(seen.images),
}
SAMPLING = {"temperature", "top_p", "seed"}
OPTIONS = {"stream_options", "parallel", "strict", "keyword", "pattern", "reasoning", "medium"}
RUNGS = [SAMPLING, OPTIONS, {"huge cap"}, {"image"}]


def traits_of(seen):
    return {name for name, has in TRAITS.items() if has(seen)}


def converse(lab, vendor, turns):
    return [
        attempts_of(lab, vendor, "messages", stream=True, **agentlike(turn, seen=[IMAGE]))
        for turn in range(1, turns + 1)
    ]


def check_converged(calls, culprits):
    """The conversation ends up without the rungs that hold a culprit, and most of its calls take one attempt."""
    lost = set().union(*(rung for rung in RUNGS if rung & set(culprits)))
    assert traits_of(calls[-1][-1]) == set(TRAITS) - lost
    assert max(map(len, calls)) <= 1 + len(RUNGS) and sum(len(attempts) == 1 for attempts in calls) > len(calls) / 2
    for turn, attempts in enumerate(calls, 1):
        for seen in attempts:
            assert seen.user_texts[0] == "Read a.txt." and seen.system.startswith("You read files.")
            assert set(seen.tools["read"]["properties"]) == {"path", "limit"}
            assert [result.split("\n")[0] for result in seen.results] == [f"line {n}" for n in range(turn)]


@pytest.mark.slow(keep=3)
@pytest.mark.parametrize("culprit", TRAITS)
def test_only_the_rung_that_helped_is_kept(lab, culprit):
    vendor = lab.script("chat", refusing(TRAITS[culprit]))
    calls = converse(lab, vendor, 7)
    check_converged(calls, [culprit])
    assert culprit != "image" or "[shimtap: image/png file left out]" in calls[-1][-1].results[0]
    assert culprit == "image" or all(attempts[-1].images for attempts in calls)
    cautions = [caution.kind for caution in lab.records(count=7)[-1].detail.warnings]
    assert cautions == ([] if culprit in SAMPLING else ["workaround"]) and "dropped" in notes_of(lab.record)


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("seed", range(8))
def test_several_causes_are_all_found(lab, seed):
    culprits = random.Random(seed).sample(sorted(TRAITS), 2 + seed % 2)
    vendor = lab.script("chat", refusing(lambda seen: traits_of(seen) & set(culprits)))
    check_converged(converse(lab, vendor, 16), culprits)


@pytest.mark.parametrize(
    ("upstream", "offence"),
    [("messages", b"cache_control"), ("gemini", b"thinkingConfig"), ("responses", b'"include"')],
)
def test_every_dialect_has_a_plainest_form(lab, upstream, offence):
    vendor = lab.script(upstream, refusing(lambda seen: offence in seen.raw))
    calls = [attempts_of(lab, vendor, "chat", reasoning_effort="low") for _ in range(6)]
    assert (len(calls[0]) <= 3, len(calls[-1]), calls[-1][0].sampling["temperature"]) == (True, 1, 0)


@pytest.mark.parametrize("words", ["The vision tier refuses this", "Bad strict schema image", "Invalid model options"])
def test_words_that_only_seem_to_name_something_do_not_cost_it(lab, words):
    vendor = lab.script("chat", refusing(TRAITS["temperature"], words))
    calls = converse(lab, vendor, 7)
    assert all(attempts[-1].images for attempts in calls)
    assert traits_of(calls[-1][-1]) == set(TRAITS) - SAMPLING


def test_a_models_name_is_not_taken_for_a_field(lab):
    lab.session = f"seed-oss-{lab.session}"
    vendor = lab.script("chat", refusing(TRAITS["top_p"], f"{lab.model('chat')} says no"))
    assert [len(seen.sampling) for seen in attempts_of(lab, vendor, "gemini")] == [3, 0]


def test_what_three_conversations_have_needed_goes_for_the_next(lab):
    vendor = lab.script("chat", refusing(TRAITS["seed"]))
    calls = [attempts_of(lab, vendor, "messages", **agentlike(question=f"Task {n}")) for n in range(5)]
    assert [len(attempts) for attempts in calls] == [2, 2, 2, 1, 1]
    assert traits_of(calls[-1][0]) == set(TRAITS) - SAMPLING - {"image", "stream_options"}


def test_a_passing_fault_leaves_nothing_behind(lab):
    vendor = lab.script("chat", Fail(400, "hiccup"), *["Hi"] * 2)
    calls = converse(lab, vendor, 2)
    assert [len(attempts) for attempts in calls] == [2, 1] and traits_of(calls[-1][0]) == set(TRAITS)


@pytest.mark.parametrize(
    ("bad", "is_offended"),
    [
        ({"schema": SCHEMA | {"x-odd": 1}}, lambda seen: "x-odd" in seen.tools["read"]),
        ({"seen": [IMAGE, IMAGE]}, lambda seen: len(seen.images) > 1),
    ],
    ids=["schema", "image"],
)
@pytest.mark.parametrize("words", ["Fehler 7731", "Could not process the image, or the schema"])
def test_one_sessions_bad_request_costs_another_nothing(lab, bad, is_offended, words):
    vendor = lab.script("chat", refusing(is_offended, words))
    for turn in range(6):
        attempts_of(lab, vendor, "messages", stream=True, **agentlike(1, **bad))
        good = body_of("messages", lab.model("chat"), stream=True) | agentlike(1, seen=[IMAGE])
        before = len(vendor.model_calls)
        lab.http.post(f"{lab.url('')}{turn}/v1/messages", json=good).raise_for_status()
        assert [traits_of(seen) for seen in vendor.model_calls[before:]] == [set(TRAITS)]


@pytest.mark.parametrize(
    ("client", "fields", "attempts"),
    [("gemini", {}, 2), ("chat", {}, 2), ("messages", agentlike(), 4), ("messages", agentlike(1, seen=[IMAGE]), 5)],
)
def test_a_request_that_is_simply_wrong_gets_its_own_error_promptly(lab, client, fields, attempts):
    vendor = lab.script("chat", lambda seen: Fail(400, f"Nein (trace {len(vendor.requests)})"))
    for sent in (attempts, attempts + 1):  # an agent that repeats it is not made to wait for the same search
        answer = lab.post(client, "chat", **fields)
        assert (answer.status_code, len(vendor.requests)) == (400, sent)
        assert answer.json()["error"]["message"].startswith("Nein (trace") and "shimtap" not in answer.text
    lab.script("chat", "Hi")
    assert attempts_of(lab, vendor, client, **fields)[0].raw == vendor.requests[0].raw


def test_an_error_that_names_everything_cannot_keep_it_going(lab):
    vendor = lab.script("chat", lambda seen: Fail(400, " ".join(sorted(seen.body, key=lambda _: random.random()))))
    assert lab.post("messages", "chat", stream=True, **agentlike(1, seen=[IMAGE])).status_code == 400
    assert len(vendor.requests) <= MAX_ATTEMPTS


def test_a_fault_that_only_the_plainest_form_uncovers_is_told_too(lab):
    lab.script("chat", lambda seen: Fail(400, "Nein" if seen.sampling else "The question is silly"))
    message = lab.post("gemini", "chat").json()["error"]["message"]
    assert "Nein" in message and "The question is silly" in message


@pytest.mark.parametrize(
    "failure",
    [
        *(Fail(status, "temperature is not supported") for status in (401, 402, 403, 404, 408, 429, 500, 503)),
        Fail(400, "API key not valid. Please pass a valid API key."),
        Fail(400, "Your credit balance is too low to access the API."),
        Fail(400, "The response was filtered due to the prompt triggering our content management policy."),
        Fail(400, "foo/bar is not a valid model ID"),
        Fail(400, "library/gemma3:4b does not support tools"),
        Fail(400, "The context is full."),
    ],
    ids=lambda failure: f"{failure.status} {failure.message[:20]}",
)
def test_a_failure_that_is_no_refusal_is_never_repeated(lab, failure):
    vendor = lab.script("chat", lambda seen: failure)
    answer = lab.post("messages", "chat", **agentlike(tools=[], tool_choice=None))
    assert (answer.status_code, len(vendor.requests)) == (failure.status, 1)


def test_an_outage_in_the_middle_of_the_search_ends_it(lab):
    vendor = lab.script("chat", Fail(400, "Nein"), Fail(429, "Slow down", {"retry-after": "3"}))
    answer = lab.post("messages", "chat", **agentlike())
    assert (answer.status_code, answer.headers["retry-after"], len(vendor.requests)) == (429, "3", 2)


REFUSED = {"type": "invalid_request_error", "message": "Nein"}


@pytest.mark.parametrize(
    ("upstream", "reply"),
    [
        ("chat", Raw([b": wait\n\n", data_event({"error": REFUSED})], delays=[0, 0.2])),
        ("chat", Raw(json.dumps({"error": REFUSED}), content_type="application/json")),
        ("gemini", Raw(json.dumps({"error": {"code": 400, "message": "Nein"}}))),
        ("messages", Raw(named_event("message_start", message={}) + named_event("error", error=REFUSED))),
        (
            "responses",
            Raw(
                named_event("response.created", response={"error": None})
                + named_event("response.failed", response={"status": "failed", "error": REFUSED})
            ),
        ),
    ],
)
def test_a_refusal_that_opens_a_stream_is_one_like_any_other(lab, upstream, reply):
    vendor = lab.script(upstream, lambda seen: reply if seen.sampling else "Hi")
    for client in ("gemini", "chat"):
        answer = lab.post(client, upstream, stream=True)
        assert answer.status_code == 200 and b"Nein" not in answer.content
        assert lab.record.detail.reply.message.text == "Hi"
    assert len(vendor.model_calls) > 2


def test_a_cap_in_new_words_moves_to_the_figure_that_is_named(lab):
    vendor = lab.script("chat", refusing(lambda seen: seen.max_tokens > 12288, "E7: replies stop at 12,288 tokens"))
    calls = [attempts_of(lab, vendor, "messages", **agentlike()) for _ in range(2)]
    assert [[seen.max_tokens for seen in attempts] for attempts in calls] == [[128000, 12288], [12288]]
    assert calls[0][1].sampling


@pytest.mark.parametrize(("words", "attempts"), [("E9: 47,000 > 32,768", 1), ("Nein", 2)])
def test_an_overflow_in_new_words_is_told_by_the_requests_size(lab, words, attempts):
    vendor = lab.script("chat", refusing(lambda seen: len(seen.raw) > 100_000, words))
    attempts_of(lab, vendor, "messages")
    answer = lab.post("messages", "chat", messages=[{"role": "user", "content": "word " * 45_000}])
    assert "prompt is too long" in answer.json()["error"]["message"] and len(vendor.requests) == 1 + attempts


def test_words_of_excess_need_no_great_size(lab):
    lab.script("chat", refusing(lambda seen: len(seen.raw) > 20_000, "E2: payload oversized"))
    answer = lab.post("chat", "chat", messages=[{"role": "user", "content": "word " * 5000}])
    assert answer.json()["error"]["code"] == "context_length_exceeded"


def test_size_is_not_blamed_if_a_larger_request_was_taken(lab):
    lab.script("chat", refusing(lambda seen: "silly" in seen.user_texts[0], "Nein"))
    for text, status in [("word " * 50_000, 200), ("silly " * 40_000, 400)]:
        answer = lab.post("messages", "chat", messages=[{"role": "user", "content": text}])
        assert answer.status_code == status and "too long" not in answer.text


class TestTaps:
    def test_a_clients_options_go_for_its_own_conversation_only(self, lab):
        vendor = lab.script("chat", refusing(lambda seen: "verbosity" in seen.body))
        calls = [attempts_of(lab, vendor, "chat", verbosity="low", logprobs=True) for _ in range(6)]
        [settled] = calls[-1]
        assert "verbosity" not in settled.body and settled.sampling == {"temperature": 0, "top_p": 1, "seed": 7}
        assert attempts_of(lab, vendor, "chat", logprobs=True)[0].body["logprobs"]

    def test_a_refused_shape_is_translated_for_that_client_only(self, lab):
        vendor = lab.script("chat", refusing(lambda seen: b"developer" in seen.raw))
        said = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
        calls = [attempts_of(lab, vendor, "chat", messages=said, user="a") for _ in range(6)]
        [settled] = calls[-1]
        assert (settled.system, settled.sampling["temperature"]) == ("Be brief.", 0)
        assert attempts_of(lab, vendor, "chat", logprobs=True)[0].body["logprobs"]

    def test_a_wrong_request_gets_the_upstreams_own_bytes(self, lab):
        body = b'{"error": {"message": "Nein",  "own": 1}}'
        lab.script("chat", lambda seen: Fail(400, body=body))
        assert lab.post("chat", "chat", user="a").content == body

    def test_a_stream_that_fails_in_good_form_passes_unless_the_user_chose_the_model(self, lab):
        stream = named_event("message_start", message={}) + named_event("error", error=REFUSED)
        with Upstream("messages", lambda seen: Raw(stream) if seen.sampling else "Hi") as vendor:
            lab.script("messages", vendor.script)
            assert lab.post("messages", "messages", stream=True).content == stream
            with Proxy("--upstream", vendor.url, "--upstream-dialect", "messages", "--model", "mine") as proxy:
                answer = lab.http.post(proxy.url + path_of("messages"), json=body_of("messages", stream=True))
        assert b"message_stop" in answer.content and b"Nein" not in answer.content

    def test_one_that_cannot_be_read_is_never_translated(self, lab):
        vendor = lab.script("chat", lambda seen: Fail(400, "Nein"))
        vendor.strict = False
        assert lab.post("chat", "chat", messages=[{"role": "oracle", "content": "Hi"}]).status_code == 400
        assert all(b"oracle" in seen.raw for seen in vendor.requests)


@pytest.mark.slow
def test_workarounds_outlast_the_process_and_doctor_shows_and_forgets_them(lab):
    def attempts(proxy, question):
        before = len(vendor.model_calls)
        lab.http.post(proxy.url + path_of("gemini"), json=body_of("gemini", text=question)).raise_for_status()
        return len(vendor.model_calls) - before

    with Upstream("chat", refusing(TRAITS["seed"], "Fehler 7731: kein seed")) as vendor:
        proxy = Proxy("--upstream", vendor.url)
        with proxy:
            assert [attempts(proxy, "first") for _ in range(5)][-1] == 1
        with proxy:
            assert attempts(proxy, "second") == 1
        report = proxy.cli("doctor", "--upstream", vendor.url, "--model", "m").stdout
        assert "m (chat) refuses seed; kept until" in report and "Fehler 7731" in report
        assert "forgot 0" in proxy.cli("doctor", "--forget", "--upstream", f"{vendor.url}/other").stdout
        assert "forgot 1 workaround" in proxy.cli("doctor", "--forget").stdout
        with proxy:
            assert attempts(proxy, "third") == 2
