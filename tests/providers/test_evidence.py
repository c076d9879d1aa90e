"""One error is no proof: how far a workaround reaches, and how long it lasts."""

import sys

import pytest

from shims.errors.workarounds.reading import lacks_media
from tests.commands import User
from tests.harness import Fail, Say, Upstream, Usage
from tests.harness.prompts import SCHEMA, body_of, path_of
from tests.providers.scenes import IMAGE, agentlike, attempts_of, refusing
from tests.relay.site import TOOLS, WITH_FALLBACK, listing, site, tool_loop
from tests.shims.conversations import PNG


def in_session(lab, vendor, session, **fields):
    """What the upstream saw of one call in a session of its own, on the lab's model."""
    before = len(vendor.model_calls)
    body = body_of("messages", lab.model("chat")) | agentlike(**fields)
    lab.http.post(f"{lab.url('')}{session}/v1/messages", json=body).raise_for_status()
    return vendor.model_calls[before:]


def once(error):
    """A script with one passing error."""
    errors = [error]
    return lambda seen: errors.pop() if errors else "Hi"


def is_whole(seen):
    return (seen.max_tokens, len(seen.images), seen.body.get("reasoning_effort")) == (128000, 1, "medium")


@pytest.mark.parametrize(
    "words",
    [
        "could not read model output near offset 1500",
        "generation failed after 1500 tokens",
        "worker 2048 lost its output",
        "Progressive JPEG images are not supported",
        "This model does not support animated images",
        "the reasoning worker crashed at medium load",
        "could not parse reasoning_content",
    ],
)
def test_a_passing_error_costs_other_sessions_nothing_and_its_own_little(lab, words):
    vendor = lab.script("chat", once(Fail(400, words)))
    own = [in_session(lab, vendor, "a", turns=1, seen=[IMAGE])]
    [other] = in_session(lab, vendor, "b", turns=1, seen=[IMAGE])
    own += [in_session(lab, vendor, "a", turns=1, seen=[IMAGE]) for _ in range(6)]
    assert is_whole(other) and is_whole(own[-2][0]) and is_whole(own[-1][0])
    assert "offset" not in words or all(is_whole(attempts[-1]) for attempts in own)


@pytest.mark.parametrize(
    ("words", "is_offended"),
    [
        ("max_tokens is too large: this model supports at most 8192", lambda seen: seen.max_tokens > 8192),
        ("This model does not support image input.", lambda seen: seen.images),
    ],
)
def test_a_rule_that_the_error_states_holds_for_all_sessions_at_once(lab, words, is_offended):
    vendor = lab.script("chat", refusing(is_offended, words))
    assert [len(in_session(lab, vendor, session, turns=1, seen=[IMAGE])) for session in "ab"] == [2, 1]


def test_a_loss_goes_wider_when_three_conversations_have_needed_it_and_is_still_tested(lab):
    vendor = lab.script("chat", refusing(lambda seen: seen.max_tokens > 12288, "E7: replies stop at 12,288 tokens"))
    assert [len(in_session(lab, vendor, session)) for session in "abcd"] == [2, 2, 2, 1]
    lab.script("chat", lambda seen: "Hi")
    caps = [in_session(lab, vendor, "d")[0].max_tokens for _ in range(18)]
    assert caps == sorted(caps) and (caps[0], caps[-1]) == (12288, 128000)


def test_bad_images_in_many_conversations_take_images_from_no_other(lab):
    vendor = lab.script(
        "chat", refusing(lambda seen: len(seen.images) > 1, "Progressive JPEG images are not supported")
    )
    for session in "abcd":
        in_session(lab, vendor, session, turns=1, seen=[IMAGE, IMAGE])
    assert in_session(lab, vendor, "e", turns=1, seen=[IMAGE])[0].images


def test_a_loss_that_is_still_needed_is_tested_ever_more_rarely(lab):
    vendor = lab.script("chat", refusing(lambda seen: seen.images, "Cannot process the image"))
    calls = [attempts_of(lab, vendor, "messages", **agentlike(1, seen=[IMAGE])) for _ in range(24)]
    assert [number for number, attempts in enumerate(calls) if len(attempts) > 1] == [0, 5, 22]


def test_a_call_that_could_not_miss_a_loss_is_no_test_of_it(lab):
    vendor = lab.script("chat", refusing(lambda seen: seen.images, "This model does not support images."))
    in_session(lab, vendor, "a", turns=1, seen=[IMAGE])
    for _ in range(70):
        in_session(lab, vendor, "b")
    assert not lab.records(f"{lab.session}b")[-1].detail.warnings
    assert len(in_session(lab, vendor, "c", turns=1, seen=[IMAGE])) == 1


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("This model does not support image input.", True),
        ("Image input is not supported for this model", True),
        ("image input is not supported - hint: if this is unexpected, you may need to provide the mmproj", True),
        ("Invalid content type. image_url is only supported by certain models.", True),
        ("No endpoints found that support image input", True),
        ("this model is missing data required for image input", True),
        ("Progressive JPEG images are not supported", False),
        ("Encrypted PDF files are not supported", False),
        ("This model does not support images larger than 5 MB", False),
        ("This model does not support images in tool messages", False),
        ("Images with an alpha channel are unsupported", False),
        ("Images are not supported in system messages", False),
    ],
)
def test_a_model_without_media_is_told_from_one_bad_file(words, expected):
    assert lacks_media(words) == expected


@pytest.mark.parametrize("words", ["Something went wrong", "unexpected tokens at position 4096", "payload oversized"])
def test_an_unrelated_error_trims_nothing_from_a_request_that_fits_the_window(words):
    history = tool_loop(41, 1100)
    with site("--on-overflow", "trim", publishes=listing(200_000)) as at:
        at.first.script = lambda seen: Fail(400, words)
        assert words in at.post(tools=TOOLS, messages=history).text
        at.first.script = lambda seen: Say("Hi", usage=Usage(45_000, 1))
        at.post(tools=TOOLS, messages=history).raise_for_status()
    assert not any(b"removed to fit" in seen.raw for seen in at.first.model_calls)


def test_a_trim_that_did_not_help_is_not_kept():
    history = tool_loop(41, 1100)
    with site("--on-overflow", "trim") as at:
        at.first.script = lambda seen: Fail(400, "the context is full")
        assert at.post(tools=TOOLS, messages=history).status_code == 400 and len(at.first.model_calls) > 1
        at.first.script = lambda seen: Say("Hi", usage=Usage(45_000, 1))
        at.post(tools=TOOLS, messages=history).raise_for_status()
    assert b"removed to fit" not in at.first.model_calls[-1].raw


def test_doctor_shows_and_forgets_tools_as_text_and_a_lowered_trim():
    def model(seen):
        if seen.tools:
            return Fail(400, "open does not support tools")
        return Fail(400, "the context is full") if len(seen.raw) > 40_000 else Say("Hi", usage=None)

    with site("--on-overflow", "trim") as at:
        at.first.script = model
        at.post(tools=TOOLS, messages=tool_loop(12, 1000)).raise_for_status()
    shown = at.proxy.cli("doctor").stdout
    assert "refuses native tools; kept until" in shown and "refuses a history above about" in shown
    assert "forgot 2 workarounds" in at.proxy.cli("doctor", "--forget").stdout


def test_the_summary_of_run_says_that_a_loss_was_in_effect(tmp_path):
    body = body_of("messages") | agentlike(1, seen=[IMAGE])
    url = f"os.environ['ANTHROPIC_BASE_URL'] + {path_of('messages')!r}"
    ask = f"import json, os, urllib.request as r; r.urlopen({url}, json.dumps({body!r}).encode())"
    with Upstream("chat", refusing(lambda seen: seen.images, "Cannot process the image")) as vendor:
        done = User(tmp_path).ok("run", "--upstream", vendor.url, "--", sys.executable, "-c", ask)
    assert "The model went without images" in done.stderr


PICTURE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}]}]
FORCED = {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "read"}}}


@pytest.mark.parametrize(
    ("error", "fields", "kept"),
    [
        ("Generation stopped after 1500 output tokens: time limit exceeded", {"max_tokens": 32000}, "32000"),
        ("max_tokens is too large: 32000. Only 1200 tokens are left for this request", {"max_tokens": 32000}, "32000"),
        ("Image not supported: progressive JPEG", {"messages": PICTURE}, "image_url"),
        ("messages.0.content.1: image is not supported, convert it to PNG", {"messages": PICTURE}, "image_url"),
        ("Invalid tool_choice: unknown function 'raed'", FORCED, "tool_choice"),
        ("'stop' must be a list of at most 4 strings", {"stop": ["END"]}, "END"),
        ("Invalid response from reasoning worker (high load)", {"reasoning_effort": "high"}, '"high"'),
        ("Tool calling is not supported for requests that contain audio", {"tools": TOOLS}, '"tools"'),
        (
            "response_format: the grammar compiler is temporarily unavailable",
            {"response_format": {"type": "json_object"}},
            "json_object",
        ),
    ],
)
def test_one_error_takes_nothing_from_another_session(error, fields, kept):
    with site() as at:
        at.first.script = once(Fail(400, error))
        at.post(session="a", **fields)
        at.post(session="b", **fields)
    assert kept in at.first.model_calls[-1].raw.decode()


def test_one_conversation_is_not_three_when_its_tools_change():
    with site() as at:
        at.first.script = lambda seen: (
            Fail(400, "could not read output: 1500 tokens")
            if seen.max_tokens > 1500 and "mine" in seen.user_texts
            else "Hi"
        )
        for n in range(3):
            tools = [{"type": "function", "function": {"name": f"t{k}", "parameters": SCHEMA}} for k in range(n + 1)]
            at.post(session="a", max_tokens=32000, tools=tools, messages=[{"role": "user", "content": "mine"}])
        at.post(session="b", max_tokens=32000)
    assert at.first.model_calls[-1].max_tokens == 32000


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (503, "Server busy: the prompt queue is full"),
        (500, "Context size has been exceeded."),
        (400, "The conversation has more than one system message"),
    ],
)
def test_an_unrelated_error_trims_nothing_far_below_a_known_window(status, error):
    with site("--on-overflow", "trim", publishes=listing(200_000)) as at:
        at.first.script = once(Fail(status, error))
        for turns in (41, 42):
            at.post(tools=TOOLS, messages=tool_loop(turns, 1100))
    assert [sum("removed to fit" in r for r in seen.results) for seen in at.first.model_calls][-1] == 0


@pytest.mark.parametrize(
    ("status", "error"), [(503, "Server busy: the prompt queue is full"), (500, "Context size has been exceeded.")]
)
def test_an_outage_on_a_tiny_prompt_goes_to_the_fallback(status, error):
    with site(config=WITH_FALLBACK, publishes=listing(200_000)) as at:
        at.first.script = lambda seen: Fail(status, error)
        answer = at.post()
    assert answer.status_code == 200, answer.text
