"""Cells under headings, which know their place in the user's file."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.formats.files import listed
from hsim_dist.trees.tree import leaf_name


@dataclass(frozen=True)
class Sheet:
    """`cells` has the columns 0, 1, ... and is indexed by the row numbers that the user sees."""

    source: str
    cells: pd.DataFrame
    headings: list[str] | None
    decimal: str = "."
    has_index: bool = False  # column 0 is a DataFrame's index, so it is never data
    is_frame: bool = False  # its cells have types, and its rows and columns count from 0
    names_column: int | None = None  # where the file's format says which column has the names
    annotations: tuple[int, ...] = ()  # columns that the file's format says are not data

    @property
    def columns(self) -> list[int]:
        return list(self.cells.columns)

    def columns_without(self, ignored: Iterable[str]) -> list[int]:
        left_out = {column for name in ignored for column in self.find(name, "ignore_columns")}
        left_out.update(self.annotations)
        return [column for column in self.columns if column not in left_out]

    def heading(self, column: int) -> str:
        heading = self.headings[column] if self.headings else ""
        # What pandas calls an index column that it has read back as data.
        return "" if heading == "Unnamed: 0" else heading

    def is_unheaded(self, column: int) -> bool:
        """Whether the header has a gap here, which is how pandas and R mark row names."""
        return self.headings is not None and not self.heading(column)

    def title(self, column: int) -> str:
        """What options call a column: its heading, or else its number."""
        if self.has_index and column == 0:
            return self.heading(0) or "index"
        return self.heading(column) or str(column if self.is_frame else column + 1)

    def find(self, name: str, option: str) -> list[int]:
        found = [column for column in self.columns if self.heading(column) == name.strip()]
        found = found or [column for column in self.columns if self.title(column) == name.strip()]
        if not found:
            raise InputError(
                f"{self.source} has no column {name!r} for {option}. "
                f"It has {listed(map(self.title, self.columns), 30)}."
            )
        return found

    def find_one(self, name: str, option: str) -> int:
        found = self.find(name, option)
        if len(found) > 1:
            raise InputError(
                f"{self.source} has {len(found)} columns {name!r}. Rename all but one."
            )
        return found[0]

    def place(self, position: int, column: int) -> str:
        counting = " (counting from 0)" if self.is_frame else ""
        row = self.cells.index[position]
        return f"{self.source}, row {row}{counting}, column {self.title(column)!r}"

    def texts(self, column: int) -> list[str]:
        """Each cell as trimmed text, which is empty for a missing value."""
        cells = self.cells[column]
        return [
            "" if missing else leaf_name(cell).strip()
            for cell, missing in zip(cells.tolist(), cells.isna().tolist(), strict=True)
        ]

    def names(self, column: int, advice: str) -> tuple[str, ...]:
        """The column as leaf names, each of which must be there and be its own."""
        first_seen: dict[str, int] = {}
        for position, name in enumerate(self.texts(column)):
            if not name:
                raise InputError(f"{self.place(position, column)}: the name is missing. {advice}")
            if first_seen.setdefault(name, position) != position:
                raise InputError(
                    f"{self.place(position, column)}: the name {name!r} is also in row "
                    f"{self.cells.index[first_seen[name]]}, but each leaf needs its own. {advice}"
                )
        return tuple(first_seen)


def counts_up(values: Floats) -> bool:
    """Whether these are consecutive whole numbers, as row numbers are."""
    return bool(float(values[0]).is_integer() and (np.diff(values) == 1).all())
