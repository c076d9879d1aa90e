"""The two shapes that a report takes on its way to a terminal, a file or a page."""

from dataclasses import dataclass, field
from typing import Literal, Self

from proxy.base.wording import UNKNOWN

Line = tuple[str, str]  # a style by rich's name for it, and the text
Tone = Literal["good", "bad"]


@dataclass(frozen=True, slots=True)
class Figure:
    text: str = UNKNOWN
    note: str = ""  # such as a range
    tone: Tone | None = None


@dataclass
class TableRow:
    cells: list[str]
    minor: bool = False  # a part of a row above it
    tones: dict[int, Tone] = field(default_factory=dict)  # by column
    notes: dict[int, str] = field(default_factory=dict)  # by column

    @classmethod
    def of_figures(cls, label: str, figures: list[Figure], minor: bool = False) -> Self:
        tones = {column: figure.tone for column, figure in enumerate(figures, 1) if figure.tone}
        notes = {column: figure.note for column, figure in enumerate(figures, 1) if figure.note}
        return cls([label, *(figure.text for figure in figures)], minor, tones, notes)

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing but its label."""
        return all(cell == UNKNOWN for cell in self.cells[1:])


@dataclass
class Table:
    headings: list[str]
    rows: list[TableRow]
    figures: range  # the columns that hold figures, and are set flush right

    @classmethod
    def of_figures(cls, headings: list[str], rows: list[TableRow]) -> Self:
        """A column of labels, and then only figures."""
        return cls(headings, rows, figures=range(1, len(headings)))
