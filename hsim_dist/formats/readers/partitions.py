"""Trees from a table's columns of labels: one for each partition, or one from several ranks."""

import re
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed
from hsim_dist.formats.labels import classes_as_meant, sheet_of_table
from hsim_dist.formats.options import ImportOptions
from hsim_dist.formats.tables.sheet import (
    NO_CLASS,
    Sheet,
    holds_names,
    is_missing,
    is_row_numbers,
    is_word,
    spelled_alike,
)
from hsim_dist.formats.tables.sources import NAME_HEADINGS
from hsim_dist.formats.tree_names import Found
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.leaves import class_numbers
from hsim_dist.trees.tree import (
    POSITIONAL_LEAVES,
    Attribute,
    Codes,
    PickedLeaves,
    RankTree,
    checked_leaf_names,
    leaf_name,
)

_NEARLY_ALL = 0.75
_WILDCARDS = {"*": ".*", "?": "."}
# A heading such as customer_id, "Cell ID" or sampleId.
_ID_HEADING = re.compile(r"(?i:.*[\W_]id)|.*[a-z]I[Dd]")
_WHOLE = re.compile(r"-?\d+(\.0)?")
_DECIMAL = re.compile(r"-?\d*\.\d+(e[-+]?\d+)?|-?\d+e-\d+")


def read_partitions(
    table: Any, options: ImportOptions, leaves: Sequence[Any] | None
) -> Iterator[Found]:
    """Make a tree of each column that matches a pattern, without the leaves that have no label."""
    sheet = _sheet_of(table)
    columns = _matching_columns(sheet, options.partitions or [])
    names_at = _names_column(sheet, options, list(columns))
    if names_at is not None and names_at in columns and len(columns) > 1:
        del columns[names_at]
        if not (options.id_column or options.partitions == ["*"] or _is_called_id(sheet, names_at)):
            warn(
                f"{sheet.source}: {sheet.title(names_at)!r} matches `partitions`, but is read as "
                "the leaves' names. To choose the column of names, give `id_column`."
            )
    codes = _codes_of(sheet, list(columns), isinstance(table, str | PathLike))
    everyone, marks = _leaves_of(sheet, names_at, leaves), {}
    if gaps := [sheet.title(at) for at in columns if codes[at].min() < 0]:
        warn(f"{sheet.source}: leaves without a label are left out of {listed(gaps)}.")
        if everyone is None:
            everyone, marks = _picked(range(len(sheet.cells))), dict([POSITIONAL_LEAVES])
    for column, attrs in columns.items():
        labels, picked, name = codes[column], everyone, sheet.title(column)
        if everyone is not None and labels.min() < 0:
            picked = everyone._replace(places=everyone.places[labels >= 0])
            labels = labels[labels >= 0]
        if len(labels) < 2:
            raise InputError(f"{sheet.source}: fewer than two leaves have a label in {name!r}.")
        yield Found(RankTree([labels], picked, name, attrs | marks), name, is_name_chosen=True)


def read_ranks(table: Any, options: ImportOptions, leaves: Sequence[Any] | None) -> Iterator[Found]:
    """Make one tree of the columns, which go from coarse to fine."""
    sheet, ranks = _sheet_of(table), options.ranks or []
    columns = [sheet.find_one(rank, "`ranks`") for rank in ranks]
    if len(set(columns)) < len(columns):
        raise InputError(f"`ranks` names a column twice: {listed(ranks)}.")
    if len(sheet.cells) < 2:
        raise InputError(f"{sheet.source} has one row, and a tree needs two leaves.")
    picked = _leaves_of(sheet, _names_column(sheet, options, columns), leaves)
    codes = list(_codes_of(sheet, columns, isinstance(table, str | PathLike)).values())
    if len(codes) > 1 and _lies_within(codes[0], codes[-1]) and codes[0].max() > codes[-1].max():
        warn(
            f"{sheet.source}: each group of {ranks[0]!r} lies within one of {ranks[-1]!r}, which "
            "therefore parts nothing. `ranks` goes from coarse to fine."
        )
    yield Found(RankTree(codes, picked, "", {}))


def _sheet_of(table: Any) -> Sheet:
    """Warn of rows that are longer than the header, in which the labels may all have slipped."""
    sheet = sheet_of_table(table, lambda rows, source: True)
    *others, last = sheet.columns
    is_unheaded = others and not sheet.is_frame and not sheet.heading(last)
    if is_unheaded and len(rows := np.flatnonzero(list(map(bool, sheet.texts(last))))):
        warn(
            f"{sheet.locate(int(rows[0]), last)}: this cell has no heading, so the labels before "
            "it may have slipped. A name or a label that holds the delimiter needs double quotes."
        )
    return sheet


def _lies_within(fine: Codes, coarse: Codes) -> bool:
    coarse_of = np.empty(int(fine.max()) + 2, coarse.dtype)
    coarse_of[fine] = coarse
    return bool((coarse_of[fine] == coarse).all())


def _matching_columns(sheet: Sheet, patterns: Sequence[str]) -> dict[int, dict[str, Attribute]]:
    """Find the columns in the order of the patterns, each with the attributes in its heading."""
    titles = {at: sheet.title(at) for at in sheet.columns if not _is_index(sheet, at)}
    columns: dict[int, dict[str, Attribute]] = {}
    for pattern in patterns:
        form = _expression(pattern, is_literal=pattern in titles.values())
        matches = {at: found for at, title in titles.items() if (found := form.fullmatch(title))}
        if not matches:
            raise InputError(
                f"{sheet.source} has no column that matches {pattern!r} for `partitions`. "
                f"It has {listed(titles.values(), 30)}."
            )
        for at, found in matches.items():
            fields = {key: _attribute(text) for key, text in found.groupdict().items()}
            columns.setdefault(at, {}).update(fields)
    return columns


def _expression(pattern: str, is_literal: bool) -> re.Pattern[str]:
    """Translate a shell's *, ? and [123], and {name}, which keeps what it matches."""
    pieces = [pattern] if is_literal else re.split(r"([*?]|\[[\w-]+\]|\{\w+\})", pattern)
    for at, piece in enumerate(pieces):
        if at % 2 == 0:
            pieces[at] = re.escape(piece)
        elif piece.startswith("{"):
            pieces[at] = f"(?P<{piece[1:-1]}>.+?)"
        else:
            pieces[at] = _WILDCARDS.get(piece, piece)
    try:
        return re.compile("".join(pieces), re.DOTALL)
    except re.error as error:
        raise InputError(f"`partitions` cannot be {pattern!r}: {error.msg}.") from None


def _attribute(text: str) -> Attribute:
    """Read a number as one, but leave a code such as 007 as text."""
    if re.fullmatch(r"0|-?[1-9]\d*", text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text


def _names_column(sheet: Sheet, options: ImportOptions, labels: Sequence[int]) -> int | None:
    """Find the column that names the leaves, or None where they go by position."""
    if options.id_column is not None:
        return sheet.find_one(options.id_column, "`id_column`")
    first = sheet.columns[0]
    index = first if _is_index(sheet, first) else None
    # Sorting or filtering a DataFrame leaves old row numbers in its index.
    if index is not None and (sheet.heading(index) or not _holds_whole_numbers(sheet, index)):
        return index
    asked = options.partitions or options.ranks or []
    headed = [at for at in sheet.columns if at != index]
    # A pattern such as * may match the names as well as the labels.
    free = [
        at
        for at in headed
        if at not in labels or (at == headed[0] and sheet.title(at) not in asked)
    ]
    shares = {at: sheet.cells[at].nunique() / len(sheet.cells) for at in free}
    varied = [at for at in free if shares[at] > _NEARLY_ALL]
    # Names with a few gaps or repeats are to be refused, and not replaced by positions.
    for at in varied:
        if _is_called_id(sheet, at) or (at == headed[0] and holds_names(sheet, at)):
            return at
    words = [at for at in varied if holds_names(sheet, at)]
    numbers = [at for at in varied if at not in labels and _holds_whole_numbers(sheet, at)]
    names = next((at for at in words + numbers if shares[at] == 1), None)
    advice = "To choose the column of names, give `id_column`."
    if names is not None:
        if words + numbers != [first]:
            warn(f"{sheet.source}: leaf names are read from {sheet.title(names)!r}. {advice}")
        return names
    if first in free and _is_called_id(sheet, first):
        return first
    if index is not None and (sheet.has_index or not is_row_numbers(sheet, index)):
        return index
    if passed := listed(map(sheet.title, words + numbers)):
        warn(f"{sheet.source}: {passed} has gaps or repeats, so leaves go by position. {advice}")
    return None


def _is_index(sheet: Sheet, column: int) -> bool:
    return column == sheet.columns[0] and (sheet.has_index or sheet.is_unheaded(column))


def _is_called_id(sheet: Sheet, column: int) -> bool:
    heading = sheet.heading(column)
    return heading.lower() in NAME_HEADINGS or bool(_ID_HEADING.fullmatch(heading))


def _holds_whole_numbers(sheet: Sheet, column: int) -> bool:
    return not holds_names(sheet, column) and all(map(_WHOLE.fullmatch, sheet.texts(column)))


def _leaves_of(
    sheet: Sheet, names_at: int | None, given: Sequence[Any] | None
) -> PickedLeaves | None:
    """Name the rows by the table's own column, or else by the given names, or not at all."""
    rows = len(sheet.cells)
    if rows > MAX_LEAVES:
        raise InputError(f"{sheet.source} has {rows:,} leaves; the limit is {MAX_LEAVES:,}.")
    if names_at is not None:
        if given is not None:
            warn(f"The given leaf names were not used: {sheet.source} has its own.")
        return _picked(sheet.names(names_at, "Mend it, or give another column as `id_column`."))
    if not sheet.is_frame and sheet.cells.index[-1] != rows + 1:
        raise InputError(
            f"{sheet.source} has empty rows or titles, and no column that names the leaves, so "
            "their positions are not clear. Add such a column, or write NA for a missing label."
        )
    return None if given is None else _picked(checked_leaf_names(given, rows, sheet.source))


def _picked(names: Sequence[object]) -> PickedLeaves:
    texts = np.array(list(map(str, names)), object)
    return PickedLeaves(texts, np.arange(len(texts), dtype=np.uint32))


def _codes_of(sheet: Sheet, columns: Sequence[int], is_file: bool) -> dict[int, Codes]:
    """Number each column's labels, looking at each distinct cell only once."""
    codes: dict[int, Codes] = {}
    markers: set[str] = set()
    for column in columns:
        places, cells = pd.factorize(sheet.cells[column])
        texts = [leaf_name(cell).strip() for cell in cells.tolist()]
        if len(texts) == len(places) > 2 and all(map(_DECIMAL.fullmatch, texts[:3])):
            raise InputError(
                f"{sheet.source}: {sheet.title(column)!r} holds measurements such as {texts[0]}, "
                "and not labels. Leave it out."
            )
        texts = spelled_alike(texts, sheet.source)
        if is_file:
            # Among words, "-" or "None" may well be a label. Among numbers it is a gap.
            has_words = any(map(is_word, texts))
            gaps = {t for t in texts if t in NO_CLASS or (t and not has_words and is_missing(t))}
            markers |= gaps
            texts = classes_as_meant(["" if text in gaps else text for text in texts])
        # An empty cell has the place -1, and so takes the last number.
        numbers = class_numbers([*texts, ""])
        codes[column] = numbers.astype(np.min_scalar_type(-len(numbers)))[places]
    if markers:
        warn(f"{sheet.source}: {listed(sorted(markers))} is read as no label.")
    return codes
