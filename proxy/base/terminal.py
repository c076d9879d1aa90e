"""Recorded text on its way to a terminal, where a control character would be a command."""

import re

WHOLE_LINE = 1000  # a limit for `one_line`, where the user needs all of a message

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 300) -> str:
    line = printable(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def last_line(output: str) -> str:
    return one_line(output.strip().rpartition("\n")[2], 200)
