"""The data in a sheet: which column names the rows, which are used, and which cells are gaps."""

import re

import numpy as np
import pandas as pd

from hsim_dist.arrays import Flags, Floats
from hsim_dist.clustering.table import ColumnKind
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables import sheet as cells
from hsim_dist.formats.tables.contents import ALLOW_GAPS, Axis, Contents
from hsim_dist.formats.tables.precomputed import mirror_triangle
from hsim_dist.formats.tables.sheet import Sheet, holds_names, is_missing, is_numeral, is_word
from hsim_dist.formats.tables.sources import NAME_HEADINGS

# These are gaps among numbers, but answers in a column of text, as for smoking or a strand.
_ALSO_ANSWERS = ("none", "-", "--", "\u2013")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")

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
_POSITION = re.compile(r"chr|chrom|start|end|stop|(gene|effective)?[_ ]?length", re.IGNORECASE)


def contents_of_sheet(sheet: Sheet, options: TableOptions, mixed: bool) -> Contents:
    """Read a sheet's values. With `mixed`, columns of text are categories, and else left out."""
    names, columns, text = _roles(sheet, options, mixed)
    if not columns:
        advice = " The gower distance can use columns of text." if text and not mixed else ""
        raise InputError(
            f"{sheet.source} has no column of numbers, "
            f"only {listed(map(sheet.title, sheet.columns))}.{advice}"
        )
    values, kinds = (
        _mixed(sheet, columns, text) if mixed else (cells.numbers_of(sheet, columns), ())
    )
    if options.precomputed:
        mirror_triangle(values, _gaps(sheet, columns, values, set()))
    _refuse_bad_cells(sheet, columns, text, values, options, names)
    titles = [sheet.title(column) for column in columns]
    if text and not mixed:
        noun = "columns" if len(text) > 1 else "column"
        warn(f"{sheet.source}: left out the text {noun} {listed(map(sheet.title, sorted(text)))}.")
    if not options.precomputed:
        numeric = [at for at, column in enumerate(columns) if column not in text]
        numbers, are_leaves = values[:, numeric] if mixed else values, not options.rows_are_leaves
        _check_headings(sheet.source, [titles[at] for at in numeric], numbers, are_leaves)
        if (label := columns[0] if names is None and columns[0] in text else names) is not None:
            _check_last_row(sheet, label, numbers)
    rows = Axis(range(len(values)))
    if names is not None:
        advice = "Correct it, or name another column with `id_column` or `ignore_columns`."
        if len(text) == len(columns) == 1 and not options.precomputed:
            advice += " If the rows are pairs of leaves with distances, use `precomputed=True`."
        found = sheet.names(names, advice) if options.rows_are_leaves else tuple(sheet.texts(names))
        rows = Axis(found, found)
    used = {names, *columns, *([0] if sheet.has_index else [])}
    roles = {
        "names": [] if names is None else [names],
        "used": columns,
        "categories": sorted(text) if mixed else [],
        "left_out": [column for column in sheet.columns if column not in used],
    }
    return Contents(
        sheet.source,
        values,
        lambda row, column: sheet.locate(row, columns[column]),
        rows,
        Axis(titles, tuple(map(sheet.heading, columns)) if sheet.headings else None),
        {role: listed(map(sheet.title, some), 30) for role, some in roles.items() if some},
        kinds,
    )


def _roles(
    sheet: Sheet, options: TableOptions, mixed: bool
) -> tuple[int | None, list[int], set[int]]:
    """Find the column of names, the columns that are used, and those of text, used or not."""
    columns = sheet.columns_without(options.ignore_columns)
    names = _leading_names(sheet, columns, options, mixed)
    no_data = (names, sheet.names_column, 0 if sheet.has_index else None)
    columns, typed = [at for at in columns if at not in no_data], cells.typed_as_numbers(sheet)
    text = {at for at in columns if at not in typed and _is_text(sheet, at, mixed)}
    if names is None and options.rows_are_leaves and not options.precomputed:
        # The only column of text gives the names if its cells all differ. Categories do not count.
        candidates = [at for at in text if not mixed or _all_differ(sheet, at)]
        names = candidates[0] if len(candidates) == 1 and _all_differ(sheet, *candidates) else None
    used = [at for at in columns if at != names and (mixed or at not in text)]
    return names, used, text - {names}


def _leading_names(
    sheet: Sheet, columns: list[int], options: TableOptions, mixed: bool
) -> int | None:
    """Return the column that was asked for, the index, or the first one if it holds names."""
    if options.id_column is not None:
        return sheet.find_one(options.id_column, "`id_column`")
    if not columns:
        return None
    first = columns[0]
    if sheet.has_index and first == 0:
        # Filtering or sorting a DataFrame leaves old row numbers in its index.
        is_leftover = sheet.is_unheaded(0) and sheet.cells[0].dtype.kind in "iu"
        return 1 if is_leftover and 1 in columns and _is_names(sheet, 1, mixed) else 0
    labels_a_square = options.precomputed and len(columns) == len(sheet.cells) + 1
    is_marked = first == sheet.names_column or sheet.is_unheaded(first) or labels_a_square
    return first if is_marked or _is_names(sheet, first, mixed) else None


def _is_names(sheet: Sheet, column: int, mixed: bool) -> bool:
    """In a mixed table, take text that repeats for a category, unless it looks like faulty ids."""
    if not holds_names(sheet, column):
        return False
    if not mixed or _all_differ(sheet, column):
        return True
    seldom_repeats = 2 * len(set(sheet.texts(column))) > len(sheet.cells)
    return seldom_repeats and _is_called_id(sheet.heading(column))


def _is_text(sheet: Sheet, column: int, mixed: bool) -> bool:
    if isinstance(sheet.cells[column].dtype, pd.CategoricalDtype):
        return True
    distinct = set(sheet.texts(column))
    is_wholly_text = any(map(is_word, distinct)) and not any(map(is_numeral, distinct))
    return is_wholly_text or (mixed and holds_names(sheet, column))


def _all_differ(sheet: Sheet, column: int) -> bool:
    return len(set(sheet.texts(column)) - {""}) == len(sheet.cells)


def _mixed(
    sheet: Sheet, columns: list[int], text: set[int]
) -> tuple[Floats, tuple[ColumnKind, ...]]:
    values = np.empty((len(sheet.cells), len(columns)))
    kinds: list[ColumnKind] = []
    for at, column in enumerate(columns):
        if column in text:
            kind, values[:, at] = _coded(sheet, column)
        else:
            kind = "logical" if _is_logical(sheet, column) else "number"
            values[:, at] = cells.numbers_of(sheet, [column])[:, 0]
        kinds.append(kind)
    return values, tuple(kinds)


def _coded(sheet: Sheet, column: int) -> tuple[ColumnKind, Floats]:
    """Give the categories of a column of text the codes 0, 1, 2, ..., and its gaps NaN."""
    series, where = sheet.cells[column], f"{sheet.source}, column {sheet.title(column)!r}"
    if isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered:
        return "ordered", np.where(series.isna(), np.nan, series.cat.codes)
    texts = ["" if not sheet.is_frame and _is_gap(text) else text for text in sheet.texts(column)]
    names = cells.spelled_alike(texts, where)
    codes = pd.factorize(np.array([name or None for name in names], object))[0]
    if codes.max() >= max(len(codes) / 2, 10):
        warn(
            f"{where} has {codes.max() + 1:,} categories in {len(codes):,} rows. If it is not "
            "data, give it as `id_column` or in `ignore_columns`."
        )
    return "category", np.where(codes < 0, np.nan, codes)


def _is_gap(text: str) -> bool:
    return text in cells.NO_CLASS or (is_missing(text) and text.lower() not in _ALSO_ANSWERS)


def _is_logical(sheet: Sheet, column: int) -> bool:
    if (kind := sheet.cells[column].dtype.kind) in "biuf":
        return bool(kind == "b")
    values = {text.lower() for text in set(sheet.texts(column)) if not is_missing(text)}
    return bool(values) and values <= {"true", "false"}


def _gaps(sheet: Sheet, columns: list[int], values: Floats, text: set[int]) -> Flags:
    """Find the cells that say that a value is missing, unlike those that are not understood."""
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
    if not (faulty := ~np.isfinite(values)).any():
        return
    gaps = _gaps(sheet, columns, values, text)
    if (faulty := faulty & ~gaps if options.missing else faulty).any():
        row, at = divmod(int(faulty.argmax()), len(columns))
        advice = "Correct it, or leave the column out with `ignore_columns`."
        if names is not None and gaps[row].all() and not options.precomputed:
            advice = f"The row holds only {sheet.texts(names)[row]!r}. Delete it if it is a note."
        if gaps[row, at] and not options.precomputed:
            advice += f" {ALLOW_GAPS}"
        elif names is None and at == 0:
            advice += " If the column holds the rows' names, give it as `id_column`."
        raise cells.bad_cell(sheet, row, columns[at], advice)


def _check_last_row(sheet: Sheet, label: int, values: Floats) -> None:
    name = str(sheet.cells[label].iloc[-1]).strip(": ")
    if name.lower() not in _SUMMARIES:
        return
    where, sums = sheet.locate(-1, label), np.nansum(values[:-1], axis=0)
    if len(values) > 2 and values.size and np.allclose(values[-1], sums, rtol=1e-3, atol=0):
        raise InputError(f"{where}: {name!r} is the sum of the other rows. Delete that row.")
    warn(f"{where}: {name!r} looks like a summary, but is clustered as data.")


def _check_headings(source: str, titles: list[str], values: Floats, are_leaves: bool) -> None:
    """Name the columns of numbers that describe the rows, and are no data."""
    positions = [title for title in titles if are_leaves and _POSITION.fullmatch(title)]
    if len(positions) > 1:
        warn(
            f"{source}: the columns {listed(positions)} seem to describe the rows, but are "
            "clustered as leaves. Leave them out with `ignore_columns`."
        )
    for at, title in enumerate(titles if len(values) > 1 else ()):
        is_suspect = _is_called_id(title) or (at == 0 and _could_be_ids(title, values[:, 0]))
        if is_suspect and (values[:, at] % 1 == 0).all():
            return warn(
                f"{source}: the column {title!r} looks like row numbers or ids, but is clustered "
                "as data. If it is not data, give it as `id_column` or in `ignore_columns`."
            )


def _is_called_id(title: str) -> bool:
    if title.lower().strip(".# ") in _ID_HEADINGS:
        return True
    # ID1 is a gene, and id_7 a sample.
    has_digits = any(map(str.isdigit, title))
    return not has_digits and any(word.lower() in _ID_WORDS for word in _WORDS.findall(title))


def _could_be_ids(title: str, column: Floats) -> bool:
    if len(np.unique(column)) < len(column):
        return False
    ascends = len(column) > 9 and bool((np.diff(column) > 0).all())
    is_numbering = len(column) > 2 and cells.counts_up(np.sort(column))
    # As in geneid and PATIENTID, but also in lipid: hence only a first column of distinct values.
    words = {word.lower() for word in _WORDS.findall(title)}
    return ascends or is_numbering or title.lower().endswith("id") or bool(words & _WEAK_ID_WORDS)
