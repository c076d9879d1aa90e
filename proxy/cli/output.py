"""Printing. Recorded text is never taken for markup or for terminal commands."""

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import TYPE_CHECKING, Any

from proxy.base.terminal import WHOLE_LINE, one_line, printable

if TYPE_CHECKING:
    from proxy.reports.rendering.shapes import Table


def print_json(value: Any) -> None:
    """Takes reports and records too. ASCII only, so it is safe on any terminal."""
    import msgspec

    print(json.dumps(msgspec.to_builtins(value, enc_hook=lambda model: model.model_dump()), indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """The first `left` columns are text, and the rest figures."""
    _print_columns(headings, ([cell(value) for value in row] for row in rows), range(left, len(headings)))


def print_report_table(table: "Table") -> None:
    _print_columns(table.headings, (row.cells for row in table.rows), table.figures)


def print_tables(tables: Sequence["Table"], notes: Iterable[str], *, as_markdown: bool) -> None:
    if as_markdown:
        from proxy.reports.rendering.markup import markdown_inline, markdown_table

        print("\n\n".join([*map(markdown_table, tables), *map(markdown_inline, notes)]))
        return
    for position, table in enumerate(tables):
        if position:
            print()
        print_report_table(table)
    print_notes(notes)


def _print_columns(headings: Sequence[str], rows: Iterable[Sequence[str]], figures: range) -> None:
    """Nothing is cut to fit the terminal, so names can be copied."""
    from rich.cells import cell_len

    lines = [[one_line(text) for text in line] for line in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, text: str) -> str:
        padding = " " * (widths[column] - cell_len(text))
        return padding + text if column in figures else text + padding

    heading, *rest = ("  ".join(starmap(padded, enumerate(line))).rstrip() for line in lines)
    print_lines([("bold", heading), *(("", line) for line in rest)])


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else str(value)


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    """Each line comes with its style, which only a terminal gets. Lines are never wrapped."""
    from rich.console import Console

    console = Console(highlight=False, soft_wrap=True)
    for style, line in lines:
        if style and console.is_terminal:
            console.print(printable(line), style=style, markup=False, emoji=False)
        else:
            print(printable(line))


def print_line(text: str, style: str = "") -> None:
    print_lines([(style, one_line(text, WHOLE_LINE))])


def print_notes(notes: Iterable[str]) -> None:
    """Under a table."""
    print_lines(("dim", one_line(note, WHOLE_LINE)) for note in notes)


def print_exactly(data: bytes) -> None:
    """A pipe or a file gets the very bytes, and a terminal gets them made harmless."""
    if sys.stdout.isatty():
        print(printable(data.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(data)


def say(text: str) -> None:
    """A remark for the user, kept out of whatever is being piped."""
    print(text, file=sys.stderr, flush=True)


def say_line(text: str) -> None:
    """Like `say`, for a remark that holds recorded or typed text."""
    say(one_line(text, WHOLE_LINE))


def warn(*warnings: str) -> None:
    for warning in warnings:
        say_line(f"warning: {warning}")
