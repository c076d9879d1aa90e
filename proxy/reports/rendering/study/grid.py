"""A table whose figures have a note, such as a range, and the ways to lay that out as text."""

from collections.abc import Iterator
from dataclasses import dataclass

from proxy.base.wording import UNKNOWN
from proxy.reports.rendering.shapes import Table, TableRow, Tone

_COLUMNS_ON_A_TERMINAL = 4


@dataclass(frozen=True, slots=True)
class Figure:
    text: str = UNKNOWN
    note: str = ""
    tone: Tone | None = None


@dataclass(frozen=True, slots=True)
class GridRow:
    label: str
    figures: list[Figure]
    minor: bool = False  # a part of a row above it


@dataclass(frozen=True, slots=True)
class Grid:
    corner: str
    columns: list[str]
    rows: list[GridRow]


def with_notes_beside(grid: Grid) -> Table:
    def cell(figure: Figure) -> str:
        return f"{figure.text} ({figure.note})" if figure.note else figure.text

    rows = [TableRow([_label(row), *map(cell, row.figures)]) for row in grid.rows]
    return _table(grid.corner, grid.columns, rows)


def with_notes_below(grid: Grid) -> Iterator[Table]:
    """A few columns at a time, since a terminal does not scroll sideways."""
    for start in range(0, len(grid.columns), _COLUMNS_ON_A_TERMINAL):
        shown = slice(start, start + _COLUMNS_ON_A_TERMINAL)
        rows = []
        for row in grid.rows:
            figures = row.figures[shown]
            rows.append(TableRow([_label(row), *(figure.text for figure in figures)]))
            if any(figure.note for figure in figures):
                rows.append(TableRow(["", *(figure.note and f"({figure.note})" for figure in figures)]))
        yield _table(grid.corner, grid.columns[shown], rows)


def _label(row: GridRow) -> str:
    return f"· {row.label}" if row.minor else row.label


def _table(corner: str, columns: list[str], rows: list[TableRow]) -> Table:
    return Table([corner, *columns], rows, figures=range(1, len(columns) + 1))
