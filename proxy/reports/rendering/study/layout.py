"""Two ways to fit the notes of a table's figures, such as their ranges, into plain text."""

from collections.abc import Iterator
from dataclasses import replace

from proxy.reports.rendering.shapes import Table, TableRow

_COLUMNS_ON_A_TERMINAL = 4


def with_notes_beside(table: Table) -> Table:
    def cell(row: TableRow, column: int) -> str:
        note = row.notes.get(column)
        return f"{row.cells[column]} ({note})" if note else row.cells[column]

    rows = [TableRow([_label(row), *(cell(row, column) for column in table.figures)]) for row in table.rows]
    return replace(table, rows=rows)


def with_notes_below(table: Table) -> Iterator[Table]:
    """A few columns at a time, since a terminal does not scroll sideways."""
    for start in range(0, len(table.figures), _COLUMNS_ON_A_TERMINAL):
        shown = table.figures[start : start + _COLUMNS_ON_A_TERMINAL]
        rows = []
        for row in table.rows:
            rows.append(TableRow([_label(row), *(row.cells[column] for column in shown)]))
            notes = [row.notes.get(column, "") for column in shown]
            if any(notes):
                rows.append(TableRow(["", *(note and f"({note})" for note in notes)]))
        yield Table.of_figures([table.headings[column] for column in (0, *shown)], rows)


def _label(row: TableRow) -> str:
    return f"· {row.cells[0]}" if row.minor else row.cells[0]
