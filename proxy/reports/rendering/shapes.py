"""The two shapes that a report takes on its way to a terminal, a file or a page."""

from dataclasses import dataclass, field
from typing import Literal

from proxy.base.wording import UNKNOWN

Line = tuple[str, str]  # a style by rich's name for it, and the text
Tone = Literal["good", "bad"]


@dataclass
class TableRow:
    cells: list[str]
    minor: bool = False  # a part of a row above it
    tones: dict[int, Tone] = field(default_factory=dict)  # by column

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing but its label."""
        return all(cell == UNKNOWN for cell in self.cells[1:])


@dataclass
class Table:
    headings: list[str]
    rows: list[TableRow]
    figures: range  # the columns that hold figures, and are set flush right
