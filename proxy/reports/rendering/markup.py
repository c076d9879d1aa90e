"""Recorded text inside Markdown and CSV, where it must stay text."""

import csv
import io
import re
from collections.abc import Iterable

from proxy.base.terminal import WHOLE_LINE, one_line, printable
from proxy.reports.rendering.shapes import Table


def markdown_inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~!#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", one_line(text))


def markdown_block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def markdown_table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(map(markdown_inline, cells)) + " |"

    alignments = ["--:" if column in table.figures else "---" for column in range(len(table.headings))]
    rule = f"|{'|'.join(alignments)}|"
    return "\n".join([line(table.headings), rule, *(line(row.cells) for row in table.rows)])


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """None is an empty cell."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return out.getvalue()


def _csv_cell(value: object) -> object:
    """A spreadsheet would run a cell that begins like a formula."""
    if not isinstance(value, str):
        return value
    text = one_line(value, WHOLE_LINE)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
