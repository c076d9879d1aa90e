"""The tags round a model's thoughts, where its server leaves them in the text."""

import re

START = re.compile(r"<think(?:ing)?>|\[THINK\]")
END = re.compile(r"</think(?:ing)?>|\[/THINK\]")


def end_of_unopened(text: str) -> int | None:
    """Where the closing tag is of a thought that began before this text, as in the chat template."""
    end = END.search(text)
    return end.start() if end and not START.search(text, 0, end.start()) else None
