"""The look of the tables that the commands print."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.table import Table


def table_of(*headings: str, first: str | None = None) -> Table:
    """Numbers stand to the right. `first` heads a column of names before them."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    if first is not None:
        table.add_column(first)
    for heading in headings:
        table.add_column(heading, justify="right" if heading else "left")
    return table


def fixed(values: NDArray[Any], digits: int = 2) -> list[str]:
    if values.dtype.kind in "iu":
        return [f"{value:,}" for value in values]
    return ["-" if np.isnan(value) else f"{value:z.{digits}f}" for value in values]
