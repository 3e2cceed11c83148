"""The columns of a mixed table that are not numbers, with the kinds that R gives them."""

import numpy as np
import pandas as pd

from hsim_dist.arrays import Floats
from hsim_dist.errors import warn
from hsim_dist.formats.sheets.classes import NO_CLASS, class_codes, spelled_alike
from hsim_dist.formats.sheets.numerals import is_missing
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.trees.table import ColumnKind

# Gaps among numbers, but answers in a column of text, as for smoking or a strand.
_ALSO_ANSWERS = ("none", "-", "--", "\u2013")


def coded_column(sheet: Sheet, column: int) -> tuple[ColumnKind, Floats]:
    """The codes 0, 1, 2, ... of a column of text, with NaN for a gap."""
    cells, where = sheet.cells[column], f"{sheet.source}, column {sheet.title(column)!r}"
    kind: ColumnKind
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        kind, codes = "ordered", cells.cat.codes.to_numpy()
    else:
        texts = sheet.texts(column)
        if not sheet.is_frame:
            texts = ["" if _is_gap(text) else text for text in texts]
        kind, codes = "category", class_codes(spelled_alike(texts, where))
        if codes.max() >= max(len(codes) / 2, 10):
            warn(
                f"{where} has {codes.max() + 1:,} categories in {len(codes):,} rows. If it is not "
                "data, give it as --id-column or in --ignore-columns."
            )
    return kind, np.where(codes < 0, np.nan, codes)


def _is_gap(text: str) -> bool:
    return text in NO_CLASS or (is_missing(text) and text.lower() not in _ALSO_ANSWERS)


def is_logical(sheet: Sheet, column: int) -> bool:
    cells = sheet.cells[column]
    if cells.dtype.kind in "biuf":
        return bool(cells.dtype.kind == "b")
    values = {text.lower() for text in set(sheet.texts(column)) if not is_missing(text)}
    return bool(values) and values <= {"true", "false"}
