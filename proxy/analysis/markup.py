"""Recorded text inside Markdown and CSV, where it must stay text."""

import re

from proxy.terminal import one_line, printable


def markdown_inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~!#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", one_line(text))


def markdown_block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def csv_cell(value: object) -> object:
    """A spreadsheet would run a cell that begins like a formula."""
    if not isinstance(value, str):
        return value
    text = one_line(value, 1000)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
