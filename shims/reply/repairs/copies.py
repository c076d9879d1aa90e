"""Whether a model has only copied a written call from a tool's result or from the user's words."""

import re
from bisect import bisect_left

from shims.model import Request, Text, ToolResult

# What a tool adds to the lines that it shows, and a model leaves out: file names, numbers, signs, escapes, spaces.
_LAYOUT = re.compile(r"(?:^|\\n)[ \t]*+(?:(?:[\w./-]++:)?\d++[\t:|\u2192]|[>+-])?|[\s\\]", re.MULTILINE)
_OPENING = re.compile(r'[^\s"]{1,6}')
_SAMPLE = 200  # characters


def any_is_copied(markups: list[str], request: Request) -> bool:
    """The history is read once, however many calls there are: each is first looked up in a sorted list of samples."""
    calls = [_LAYOUT.sub("", markup) for markup in markups]
    openings = {opening[0] for markup in markups if (opening := _OPENING.search(markup))}
    parts = (part for message in request.messages if message.role != "assistant" for part in message.parts)
    texts = (part.text for part in parts if isinstance(part, Text | ToolResult))
    history = "\n".join(_LAYOUT.sub("", text) for text in texts if any(opening in text for opening in openings))
    starts = (match.start() for opening in openings for match in re.finditer(re.escape(opening), history))
    samples = sorted({history[start : start + _SAMPLE] for start in starts})
    return any(_begins_one(call[:_SAMPLE], samples) and call in history for call in calls)


def _begins_one(text: str, samples: list[str]) -> bool:
    place = bisect_left(samples, text)
    return place < len(samples) and samples[place].startswith(text)
