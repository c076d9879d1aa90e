"""A translation that resumes from the previous turn equals one from scratch."""

import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from shims.dialect import Route
from shims.fitting.fit import Untranslatable
from shims.jsonio import Malformed, dumps, loads_bounded
from shims.model import Message, Reasoning, Request, Text, Tool, ToolCall, ToolResult
from shims.notes import Notes
from shims.profile import PROFILES
from shims.registry import DIALECTS
from shims.request.earlier import EarlierReply
from shims.request.outgoing import ClientRequest, Target, patched, translated
from shims.request.resume.bookmarks import Bookmarks, Parsed
from shims.request.resume.checkpoints import OPEN_ITEMS, Checkpoints
from shims.request.resume.reading import decoded
from tests.harness.seeds import seed_requests
from tests.shims.pipeline import encode

ROUTE = Route("generate", model="m", shape="whole")
LONG_PROMPT = "Work with care. " * 1100
SPELLINGS = [{"separators": (",", ":"), "ensure_ascii": False}, {}, {"indent": 1}]


def opening(client):
    tools = [Tool(name, "A tool.", {"type": "object", "properties": {}}) for name in ("read", "odd.name")]
    request = Request("m", [LONG_PROMPT], [Message("user", [Text("Begin.")])], tools)
    return encode(request, client)[0]


def item_pool(client):
    """Items of all kinds. In a random order they repeat ids, leave calls open and answer none."""
    calls = [ToolCall("a", "read", '{"n": 1}'), ToolCall("b", "read", '{"n": "é"}')]
    turns = [Message("user", [Text("Go on.")]), Message("assistant", calls), Message("user", [ToolResult("a", [])])]
    docs = [*seed_requests(client), encode(Request("m", [], turns), client)[0]]
    histories = [doc.get(DIALECTS[client].history_field) for doc in docs]
    return [item for history in histories if isinstance(history, list) for item in history]


def session(client, rng):
    """Bodies that mostly grow, and now and then are rewritten near the end, far back, or outside the history."""
    doc, pool, spelling = opening(client), item_pool(client), rng.choice(SPELLINGS)
    history = doc[DIALECTS[client].history_field]
    for _ in range(25):
        match rng.randrange(12):
            case 0:
                history[rng.randrange(len(history))] = rng.choice(pool)
            case 1:
                del history[max(len(history) - rng.randint(1, 6), 1) :]
            case 2:
                doc["unheard_of"] = rng.choice([1, True, 1.0])
            case 3:
                history[-1] = rng.choice(pool)
        history += rng.choices(pool, k=rng.randrange(4))
        body = json.dumps(doc, **spelling).encode()
        if rng.random() < 0.1:
            at = rng.randrange(max(body.rfind(b"with care"), len(body) - 2000), len(body))
            yield body[:at] + rng.choice([b",", b"]", b"],[", b'"', b"", b"7,"]) + body[at + rng.randrange(3) :]
        yield body


def outcome(parse, decode, body, target):
    """All that comes of a body, as bytes, so that 1 is not True."""
    try:
        parsed, losses = parse(), Notes()
        request = decode(parsed, losses)
        turns = [position for position, message in enumerate(request.messages) if message.role == "assistant"]
        earlier = {position: EarlierReply("us", [Reasoning("Hm.", "reasoning")]) for position in turns[::2]}
        asked = ClientRequest(ROUTE, body, parsed.doc, request, losses, earlier, parsed.checkpoints)
        sent = translated(asked, target)
    except (Malformed, Untranslatable) as error:
        return str(error)
    return dumps([parsed.doc, request, list(sent.notes), sent.client_names]), sent.body


@pytest.mark.slow(keep=4)
@pytest.mark.parametrize("upstream", DIALECTS)
@pytest.mark.parametrize("client", DIALECTS)
def test_resuming_changes_nothing(client, upstream):
    rng, dialect = random.Random(f"{client} {upstream}"), DIALECTS[client]
    bookmarks, uses, translations = Bookmarks(), Counter(), 0

    def resumed_parse(body):
        parsed = bookmarks.parse(body, ROUTE, dialect.history_field)
        uses[parsed.frame] += 1
        return parsed

    for _ in range(6):
        for body in session(client, rng):
            profile = PROFILES[rng.choices(["openrouter", "mistral"], [9, 1])[0]]
            target = Target(DIALECTS[upstream], "anthropic/gemini-3", profile, "us")
            scratch = outcome(
                lambda body=body: Parsed(loads_bounded(body)),
                lambda parsed, notes: dialect.decode(parsed.doc, ROUTE, notes),
                body,
                target,
            )
            resumed = outcome(
                lambda body=body: resumed_parse(body),
                lambda parsed, notes: decoded(parsed, dialect, ROUTE, notes),
                body,
                target,
            )
            assert resumed == scratch
            translations += not isinstance(scratch, str)
    assert uses.total() - len(uses) > 30 and translations > 30


@pytest.mark.parametrize("client", DIALECTS)
def test_a_tap_leaves_the_shared_items_as_they_were(client):
    dialect, doc = DIALECTS[client], opening(client)
    doc[dialect.history_field] += item_pool(client)
    before = dumps(doc)
    asked = ClientRequest(ROUTE, before, doc, dialect.decode(doc, ROUTE, Notes()))
    for profile in PROFILES.values():
        patched(asked, Target(dialect, "anthropic/m", replace(profile, max_output_tokens=9), forced={"temperature": 0}))
    assert dumps(doc) == before


def test_a_turn_costs_what_is_new_in_it():
    class Counted:
        added = 0

        def add(self, items):
            Counted.added += len(items)

        def copy(self):
            return self

    checkpoints = Checkpoints()
    for length in range(1, 201):
        checkpoints.fold("count", list(range(length)), Counted)
    assert Counted.added <= 200 * (1 + OPEN_ITEMS)


def test_a_history_that_is_quoted_before_it_begins_is_not_taken_for_it():
    bookmarks = Bookmarks()
    items = [{"role": "user", "content": f"{number} {LONG_PROMPT}"} for number in range(8)]
    bookmarks.parse(dumps({"quoted": items, "messages": items}), ROUTE, "messages")
    doc = {"quoted": [*items, items[1]], "messages": items}
    assert bookmarks.parse(dumps(doc), ROUTE, "messages").doc == doc
