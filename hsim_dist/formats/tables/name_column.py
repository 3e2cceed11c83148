"""Which column of a sheet names the leaves, and the warning when names are clustered as data."""

import re

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import warn
from hsim_dist.formats.sheets.columns import holds_names
from hsim_dist.formats.sheets.margins import NAME_HEADINGS
from hsim_dist.formats.sheets.sheet import Sheet, counts_up
from hsim_dist.formats.table_options import TableOptions

# The words of a heading: GeneID, gene_id, geneId and ID_REF each have two.
_WORDS = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {
    "id", "ids", "uid", "identifier", "accession", "barcode", "entrez", "entrezgene", "taxid",
    "pmid", "seqn",
}  # fmt: skip
# These say so only as the whole heading: a subject's age is data.
_ID_HEADINGS = NAME_HEADINGS | {"case", "code", "index", "no", "participant", "patient", "subject"}
# These say so only in a first column whose values all differ: SampleNo, Probe, plot_number.
_WEAK_ID_WORDS = {"no", "nr", "num", "number", "code", "key", "probe", "probeset", "spot", "well"}


def leading_names(
    sheet: Sheet, columns: list[int], options: TableOptions, mixed: bool
) -> int | None:
    """The column that was asked for, the index, or the first of `columns` if it holds names."""
    if options.id_column is not None:
        return sheet.find_one(options.id_column, "id_column")
    if not columns:
        return None
    first = columns[0]
    if first == sheet.names_column:
        return first
    if sheet.has_index and first == 0:
        # Filtering or sorting a DataFrame leaves old row numbers in its index.
        is_leftover = sheet.is_unheaded(0) and sheet.cells[0].dtype.kind in "iu"
        return 1 if is_leftover and 1 in columns and _is_names(sheet, 1, mixed) else 0
    labels_a_square = options.precomputed and len(columns) == len(sheet.cells) + 1
    is_names = sheet.is_unheaded(first) or labels_a_square or _is_names(sheet, first, mixed)
    return first if is_names else None


def names_among_text(sheet: Sheet, text: list[int], mixed: bool) -> int | None:
    """The only column of text, if its cells all differ. Categories do not count as text here."""
    if mixed:
        text = [column for column in text if _all_differ(sheet, column)]
    return text[0] if len(text) == 1 and _all_differ(sheet, text[0]) else None


def warn_of_clustered_ids(source: str, titles: list[str], values: Floats) -> None:
    """Any column may be called an id. Only the first is suspected for its values alone."""
    if len(values) < 2:
        return
    for at, title in enumerate(titles):
        is_called_id = _is_called_id(title)
        if at > 0 and not is_called_id:
            continue
        column = values[:, at]
        if not (column % 1 == 0).all():
            continue
        if is_called_id or _could_be_ids(title, column):
            warn(
                f"{source}: the column {title!r} looks like row numbers or ids, but is clustered "
                "as data. If it is not data, give it as --id-column or in --ignore-columns."
            )
            return


def _could_be_ids(title: str, column: Floats) -> bool:
    if len(np.unique(column)) < len(column):
        return False
    ascends = len(column) > 9 and bool((np.diff(column) > 0).all())
    is_numbering = len(column) > 2 and counts_up(np.sort(column))
    # As in geneid and PATIENTID, but also in lipid: hence only a first column of distinct values.
    words = {word.lower() for word in _WORDS.findall(title)}
    return ascends or is_numbering or title.lower().endswith("id") or bool(words & _WEAK_ID_WORDS)


def _is_called_id(title: str) -> bool:
    if title.lower().strip(".# ") in _ID_HEADINGS:
        return True
    # ID1 is a gene, and id_7 a sample.
    has_digits = any(map(str.isdigit, title))
    return not has_digits and any(word.lower() in _ID_WORDS for word in _WORDS.findall(title))


def _is_names(sheet: Sheet, column: int, mixed: bool) -> bool:
    """In a mixed table, text that repeats is a category, unless it looks like faulty ids."""
    if not holds_names(sheet, column):
        return False
    if not mixed or _all_differ(sheet, column):
        return True
    seldom_repeats = 2 * len(set(sheet.texts(column))) > len(sheet.cells)
    return seldom_repeats and _is_called_id(sheet.heading(column))


def _all_differ(sheet: Sheet, column: int) -> bool:
    return len(set(sheet.texts(column)) - {""}) == len(sheet.cells)
