"""Tools and settings as the client wrote them: in a prompt, in its diff, and in what changed between two calls."""

import copy

import pytest

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": 'start: "PATCH"'}
HI = [{"role": "user", "content": "Hi"}]
REQUESTS = {
    "chat": (
        "/v1/chat/completions",
        {
            "model": "m",
            "messages": HI,
            "tools": [
                {"type": "function", "function": {"name": "read", "parameters": SCHEMA}},
                {"type": "custom", "custom": {"name": "patch", "format": GRAMMAR}},
            ],
            "web_search_options": {},
        },
    ),
    "messages": (
        "/v1/messages",
        {
            "model": "m",
            "max_tokens": 4000,
            "messages": HI,
            "tools": [{"name": "read", "input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}],
        },
    ),
    "responses": (
        "/v1/responses",
        {
            "model": "m",
            "input": "Hi",
            "tools": [
                {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "read"}]},
                {"type": "custom", "name": "patch", "format": GRAMMAR},
                {"type": "web_search"},
            ],
        },
    ),
    "gemini": (
        "/v1beta/models/m:generateContent",
        {
            "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
            "tools": [{"functionDeclarations": [{"name": "read", "parameters": SCHEMA}]}, {"googleSearch": {}}],
            "generationConfig": {},
        },
    ),
}


def send(lab, session, dialect, place=None, value=None):
    """The dialect's request, with a value put at a dotted place in it."""
    path, body = copy.deepcopy(REQUESTS[dialect])
    if place:
        *way, last = (int(key) if key.isdigit() else key for key in place.split("."))
        holder = body
        for key in way:
            holder = holder[key]
        holder[last] = value
    lab.upstream.script[:] = ["Hello"]
    lab.http.post(f"{lab.proxy.url}/s/{session}{path}", json=body)


def added(rows):
    return " ".join(row["new"] or "" for row in rows if row["kind"] == "changed")


@pytest.mark.parametrize(
    ("dialect", "place", "value", "tool", "words"),
    [
        ("chat", "tools.0.function.strict", True, "read", '"strict": true'),
        ("chat", "tools.1.custom.format.definition", "start: /x/", "patch", "start: /x/"),
        ("chat", "web_search_options.search_context_size", "high", "web_search", "high"),
        ("messages", "tools.0.defer_loading", True, "read", "defer_loading"),
        ("messages", "tools.0.input_examples", [{"path": "a.txt"}], "read", "a.txt"),
        ("messages", "tools.1.max_uses", 3, "web_search", "max_uses"),
        ("messages", "tools.1.type", "web_search_20260101", "web_search", "20260101"),
        ("responses", "tools.0.description", "About files.", "files__read", "About files."),
        ("responses", "tools.2.filters", {"allowed_domains": ["a.invalid"]}, "web_search", "a.invalid"),
        ("gemini", "tools.0.functionDeclarations.0.behavior", "BLOCKING", "read", "BLOCKING"),
        ("gemini", "tools.1.googleSearch.excludeDomains", ["a.invalid"], "googleSearch", "a.invalid"),
    ],
)
def test_any_change_to_a_tool_is_a_new_version_and_shows_in_the_diff(lab, dialect, place, value, tool, words):
    before, after = f"before-{dialect}-{place}", f"after-{dialect}-{place}"
    send(lab, before, dialect)
    send(lab, after, dialect, place, value)
    diff = lab.get("/api/prompts/diff", a=before, b=after).json()
    [change] = diff["changes"]["tools"]
    assert (diff["same"], change["name"]) == (False, tool)
    assert words in added(change["settings"])
    assert diff["old"]["id"] != diff["new"]["id"]


def test_a_cache_mark_is_no_change_to_a_tool(lab):
    send(lab, "unmarked", "messages")
    send(lab, "marked", "messages", "tools.0.cache_control", {"type": "ephemeral"})
    assert lab.get("/api/prompts/diff", a="unmarked", b="marked").json()["same"]


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_a_custom_tool_has_its_own_grammar_and_no_schema_of_ours(lab, dialect):
    send(lab, f"custom-{dialect}", dialect)
    tool = lab.get(f"/api/prompts/custom-{dialect}").json()["text"]["tools"][1]
    assert (tool["parameters"], tool["settings"]["format"]) == ({}, GRAMMAR)
    for page in ("sessions", "prompts"):
        assert "lark" in lab.get(f"/{page}/custom-{dialect}").text


@pytest.mark.parametrize(
    ("dialect", "place", "value", "line"),
    [
        ("chat", "reasoning_effort", "high", 'reasoning_effort: "high"'),
        ("chat", "stop", ["END"], 'stop: ["END"]'),
        ("chat", "seed", 123456789, "seed: 123456789"),
        ("messages", "thinking", {"type": "enabled", "budget_tokens": 2000}, "thinking.budget_tokens: 2000"),
        ("messages", "tool_choice", {"type": "any"}, 'tool_choice.type: "any"'),
        ("messages", "max_tokens", 10, "max_tokens: 10"),
        ("responses", "text", {"verbosity": "low"}, 'text.verbosity: "low"'),
        ("gemini", "generationConfig.maxOutputTokens", 9, "generationConfig.maxOutputTokens: 9"),
    ],
)
def test_any_setting_shows_in_what_changed(lab, dialect, place, value, line):
    session = f"setting-{dialect}-{place}"
    lab.upstream.script[:] = []
    path, body = REQUESTS[dialect]
    lab.http.post(f"{lab.proxy.url}/s/{session}{path}", json=body)  # it fails, so the next call is its retry
    send(lab, session, dialect, place, value)
    assert line in added(lab.get(f"/api/calls/{lab.call_id(session, 2)}/changes").json()["settings"])
