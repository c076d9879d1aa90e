"""Finding secrets in text."""

import base64
import json
import random

import pytest

from proxy.base.records import Evidence, Run, Session
from proxy.base.secrets.command import scrubbed_session, secrets_in_environment
from proxy.store.recording.masking import Masking, mask_text
from tests.harness.environment import ROOT
from tests.secrets.planting import planted, readable

HEX = "3f9a1c07e5b2486d9a0c4e7f1b3d5a68"


def test_a_planted_secret_goes_from_any_surroundings_and_json_stays_json():
    noise = random.Random(14)
    for _ in range(1500):
        text, parts = planted(noise)
        assert all(part in readable(text) for part in parts)
        masked = mask_text(text)
        assert not any(part in readable(masked) for part in parts), text
        assert mask_text(masked) == masked

        # Replay compares the masked recording with what the agent sends again, masked as text.
        arguments = json.dumps({"text": text}, ensure_ascii=noise.random() < 0.5)
        body = json.loads(Masking().data(json.dumps({"content": text, "arguments": arguments}).encode()))
        assert body["content"] == json.loads(body["arguments"])["text"] == masked, text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"AZURE_OPENAI_KEY={HEX}", "AZURE_OPENAI_KEY=[masked:secret]"),
        (f'{{"apiKey": "{HEX}"}}', '{"apiKey": "[masked:secret]"}'),
        (f"export HF_TOKEN=${{HF_TOKEN:-{HEX}}}", "export HF_TOKEN=${HF_TOKEN:-[masked:secret]}"),
        (f"curl -H 'Authorization: Bearer {HEX}'", "curl -H 'Authorization: Bearer [masked:secret]'"),
        ("Authorization: Basic bWU6aHVudGVyMg==", "Authorization: Basic [masked:secret]"),
        ("DB_PASSWORD=hunter22\n", "DB_PASSWORD=[masked:password]\n"),
        (f"OPENAI_API_KEY=sk-{HEX}", "OPENAI_API_KEY=[masked:api-key]"),
        ("redis://:p%40ss@db", "redis://:[masked:password]@db"),
        ('"account_id": "0b6f1c52-7a1e-4d3b-9c55-2f8e6a7d4b10"', '"account_id": "[masked:account]"'),
    ],
)
def test_a_secret_with_no_shape_is_known_by_the_words_before_it(text, masked):
    assert mask_text(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        f"task-{HEX} disk_test_results_for_the_year my-sk-learn-notes-part-1-of-the-course",
        f"cache_key = '{HEX}'; commit {HEX}",
        "api_key = os.environ['API_KEY']; API_KEY=your-api-key-goes-here; SECRET = loadFromVault2Backend(name)",
        'PASSWORD=$DB_PASSWORD; "max_tokens": 4096; Authorization: Bearer ${TOKEN}',
        'if (pem.startsWith("-----BEGIN PRIVATE KEY-----")) return parse(pem);',
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask_text(text) == text


@pytest.mark.parametrize(
    "key", [f"npm_{HEX}abcd", f"rk_live_{HEX}", f"tvly-{HEX}", "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"]
)
def test_a_key_whose_first_letter_looks_like_an_escape_is_found(key):
    assert key[-12:] not in mask_text(f"C:\\{key}")
    assert key[-12:] not in json.loads(mask_text(json.dumps(f"C:\\{key}")))


def test_our_own_source_is_left_alone():
    for path in [*ROOT.glob("shims/**/*.py"), *ROOT.glob("proxy/store/*.py")]:
        assert mask_text(path.read_text()) == path.read_text()


@pytest.mark.parametrize(("encode", "chance"), [(base64.b64encode, "+AIza"), (base64.urlsafe_b64encode, "-sk-1")])
def test_a_prefix_that_base64_holds_by_chance_is_no_key(encode, chance):
    blob = encode(random.Random(1).randbytes(300)).decode()
    text = f"{blob}{chance}{HEX}{blob}"
    assert mask_text(text) == text


def after_scrubbing(command=("agent",), check=None, tags=None, known=()):
    run = Run(list(command), "/work", check=check)
    session = Session(id="1", name="s", named_by="user", started_at=0, last_at=0, tags=tags or {}, run=run)
    return scrubbed_session(session, known)


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "{}"],
        ["--openai-api-key={}"],
        ["-password", "{}"],
        ["API_TOKEN={}", "agent"],
        ["-c", "model_providers.x.api_key={}"],
        ["-c", "cd x && agent --token '{}' go"],
        ["--url", "https://me:{}@host/v1"],
    ],
)
@pytest.mark.parametrize("secret", ["abc", HEX])
def test_a_secret_in_a_command_or_check_is_removed(words, secret):
    command = ["agent", *(word.format(secret) for word in words)]
    run = after_scrubbing(command, check=" ".join(command)).run
    assert run.command == ["agent", *(word.format("[removed]") for word in words)]
    assert run.check == " ".join(run.command)


def test_the_rest_of_a_command_stays():
    command = ["agent", "--max-tokens", "9", "--author", "me", "--no-auth", "go", "--key-file", "k", "--key", "2"]
    command += ["-p", "rotate the key please, token: expired", "--token", "--verbose", "--token=$TOKEN"]
    assert after_scrubbing(command).run.command == command


def test_a_secret_in_a_tag_is_removed_by_its_name_its_shape_or_its_value():
    tags = {"token": "made-up-0001", "a": f"ghp_{HEX}", "b": "from-the-environment", "c": "from-the-command"}
    known = secrets_in_environment({"SOME_API_KEY": "from-the-environment", "USER": "somebody"})
    plain = {"key": "b", "author": "somebody", "commit": HEX}
    session = after_scrubbing(["agent", "--api-key", "from-the-command"], tags=tags | plain, known=known)
    assert session.tags == dict.fromkeys(tags, "[removed]") | plain


def test_what_a_run_left_behind_loses_its_secrets_and_keeps_its_code():
    session = after_scrubbing()
    session.run.evidence = Evidence("sent known-value-1", f"ghp_{HEX}", "+connect(token=token)")
    kept = scrubbed_session(session, ["known-value-1"]).run.evidence
    assert kept == Evidence("sent [removed]", "[removed]", "+connect(token=token)")
