"""The data in a sheet: which column names the leaves, which are used, and which cells are gaps."""

import re

import numpy as np
import pandas as pd

from hsim_dist.arrays import Flags, Floats
from hsim_dist.clustering.table import ColumnKind
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.formats.sheets import sheet as cells
from hsim_dist.formats.sheets.margins import NAME_HEADINGS
from hsim_dist.formats.sheets.sheet import (
    NO_CLASS,
    Sheet,
    class_codes,
    counts_up,
    holds_names,
    is_missing,
    spelled_alike,
)
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.matrices import ALLOW_GAPS, Contents
from hsim_dist.formats.tables.precomputed import mirror_triangle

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


_OTHER_NAMES = "Correct it, or name another column with --id-column or --ignore-columns."
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def contents_of_sheet(sheet: Sheet, options: TableOptions, mixed: bool) -> Contents:
    """With `mixed`, columns of text are categories. Otherwise they are left out."""
    rows_are_leaves = options.precomputed or not options.transpose
    mixed = mixed and not options.precomputed and not options.transpose
    names, columns, text = _roles(sheet, options, mixed)
    if not columns:
        advice = " The gower distance can use columns of text." if text and not mixed else ""
        raise InputError(
            f"{sheet.source} has no column of numbers, "
            f"only {listed(map(sheet.title, sheet.columns))}.{advice}"
        )
    values, kinds = _values(sheet, columns, text, mixed)
    if options.precomputed:
        mirror_triangle(values, _gaps(sheet, columns, values, set()))
    _refuse_bad_cells(sheet, columns, text, values, options, names)
    titles = [sheet.title(column) for column in columns]
    if text and not mixed:
        noun = "columns" if len(text) > 1 else "column"
        warn(f"{sheet.source}: left out the text {noun} {listed(map(sheet.title, sorted(text)))}.")
    if not options.precomputed:
        numeric = [at for at, column in enumerate(columns) if column not in text]
        numbers = values[:, numeric] if mixed else values
        warn_of_clustered_ids(sheet.source, [titles[at] for at in numeric], numbers)
        if (label := columns[0] if names is None and columns[0] in text else names) is not None:
            _check_last_row(sheet, label, numbers)
    if options.missing:
        _check_emptiness(sheet, columns, values)
    advice = _OTHER_NAMES
    if len(text) == len(columns) == 1 and not options.precomputed:
        advice += " If the rows are pairs of leaves with their distances, use --precomputed."
    return Contents(
        sheet.source,
        values,
        lambda row, column: sheet.place(row, columns[column]),
        titles,
        sheet.names(names, advice) if names is not None and rows_are_leaves else None,
        tuple(map(sheet.heading, columns)) if sheet.headings else None,
        _origin(sheet, names, columns, text if mixed else set()),
        kinds,
    )


def _roles(
    sheet: Sheet, options: TableOptions, mixed: bool
) -> tuple[int | None, list[int], set[int]]:
    """The column of names, the columns that are used, and the columns of text, used or not."""
    columns = sheet.columns_without(options.ignore_columns)
    names = leading_names(sheet, columns, options, mixed)
    columns = [at for at in columns if at not in (names, sheet.names_column)]
    columns = [at for at in columns if not (sheet.has_index and at == 0)]
    typed = cells.typed_as_numbers(sheet)
    text = {
        at
        for at in columns
        if at not in typed
        and (cells.is_wholly_text(sheet, at) or (mixed and cells.holds_names(sheet, at)))
    }
    if names is None and not options.transpose and not options.precomputed:
        names = names_among_text(sheet, sorted(text), mixed)
    used = [at for at in columns if at != names and (mixed or at not in text)]
    return names, used, text - {names}


def _values(
    sheet: Sheet, columns: list[int], text: set[int], mixed: bool
) -> tuple[Floats, tuple[ColumnKind, ...]]:
    if not mixed:
        return cells.numbers_of(sheet, columns), ()
    values = np.empty((len(sheet.cells), len(columns)))
    kinds: list[ColumnKind] = []
    for at, column in enumerate(columns):
        if column in text:
            kind, values[:, at] = coded_column(sheet, column)
        else:
            kind = "logical" if is_logical(sheet, column) else "number"
            values[:, at] = cells.numbers_of(sheet, [column])[:, 0]
        kinds.append(kind)
    return values, tuple(kinds)


def _gaps(sheet: Sheet, columns: list[int], values: Floats, text: set[int]) -> Flags:
    """The cells that say that a value is missing, unlike those that are not understood."""
    gaps, typed = np.isnan(values), cells.typed_as_numbers(sheet)
    for at in np.flatnonzero(gaps.any(axis=0)):
        if columns[at] not in typed and columns[at] not in text:
            gaps[:, at] = list(map(is_missing, sheet.texts(columns[at])))
    return gaps


def _refuse_bad_cells(
    sheet: Sheet,
    columns: list[int],
    text: set[int],
    values: Floats,
    options: TableOptions,
    names: int | None,
) -> None:
    faulty = ~np.isfinite(values)
    if not faulty.any():
        return
    gaps = _gaps(sheet, columns, values, text)
    if options.missing:
        faulty &= ~gaps
    if faulty.any():
        row, at = divmod(int(faulty.argmax()), len(columns))
        advice = "Correct it, or leave the column out with --ignore-columns."
        if gaps[row, at] and not options.precomputed:
            advice += f" {ALLOW_GAPS}"
        elif names is None and at == 0:
            advice += " If the column holds the leaves' names, give it as --id-column."
        raise cells.bad_cell(sheet, row, columns[at], advice)


def _origin(
    sheet: Sheet, names: int | None, used: list[int], categories: set[int]
) -> dict[str, str]:
    left_out = set(sheet.columns).difference(used, [names], [0] if sheet.has_index else [])
    roles = {
        "names": [] if names is None else [names],
        "used": used,
        "categories": sorted(categories),
        "left_out": sorted(left_out),
    }
    return {
        role: listed(map(sheet.title, columns), 30) for role, columns in roles.items() if columns
    }


def _check_emptiness(sheet: Sheet, columns: list[int], values: Floats) -> None:
    """Where gaps are allowed, notes and spare columns would otherwise pass for data."""
    present = ~np.isnan(values)
    if empty := [sheet.title(columns[at]) for at in np.flatnonzero(~present.any(axis=0))]:
        warn(f"{sheet.source} has nothing but gaps in {listed(empty)}. See --ignore-columns.")
    if len(columns) > 2 and not present[-1, 1:].any():
        warn(
            f"{sheet.place(-1, sheet.columns[0])}: the last row is nearly empty, but is taken for "
            "data. If it is a note, delete it."
        )


def _check_last_row(sheet: Sheet, label: int, values: Floats) -> None:
    name = str(sheet.cells[label].iloc[-1]).strip(": ")
    if name.lower() not in _SUMMARIES:
        return
    place, sums = sheet.place(-1, label), np.nansum(values[:-1], axis=0)
    if len(values) > 2 and values.size and np.allclose(values[-1], sums, rtol=1e-3, atol=0):
        raise InputError(f"{place}: {name!r} is the sum of the other rows. Delete that row.")
    warn(f"{place}: {name!r} looks like a summary, but is clustered as data.")
