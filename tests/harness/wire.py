"""JSON and event-stream bytes."""

import json


def dump(value):
    # A lone surrogate cannot be UTF-8; backslashreplace writes it as the JSON escape.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")


def data_event(value, end=b"\n\n"):
    return b"data: " + dump(value) + end


def named_event(kind, **fields):
    return f"event: {kind}\n".encode() + data_event({"type": kind, **fields})


def fragments(text):
    """Up to three pieces, cut without regard for words or JSON."""
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
