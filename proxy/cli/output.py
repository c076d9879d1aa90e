"""Printing. Recorded text is never taken for markup or for terminal commands."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from proxy.terminal import one_line, printable

if TYPE_CHECKING:
    from proxy.rendering.shapes import Table


def print_json(value: Any) -> None:
    """Takes reports and records too. ASCII only, so it is safe on any terminal."""
    import msgspec

    print(json.dumps(msgspec.to_builtins(value, enc_hook=lambda model: model.model_dump()), indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """The first `left` columns are text, and the rest figures. Nothing is cut to fit, so names can be copied."""
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    table = Grid(box=None, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(Text(one_line(heading)), justify="left" if position < left else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(one_line(cell(value))) for value in row))
    Console(width=10_000).print(table)


def print_report_table(table: "Table") -> None:
    print_table(table.headings, (row.cells for row in table.rows), left=table.text_columns)


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    """Each line comes with its style, which only a terminal gets. Lines are never wrapped."""
    from rich.console import Console

    console = Console(highlight=False, soft_wrap=True)
    for style, line in lines:
        if style and console.is_terminal:
            console.print(printable(line), style=style, markup=False, emoji=False)
        else:
            print(printable(line))


def say(text: str) -> None:
    """A remark for the user, kept out of whatever is being piped."""
    print(text, file=sys.stderr, flush=True)
