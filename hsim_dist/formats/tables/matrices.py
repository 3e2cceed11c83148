"""Arrays of numbers, dense or sparse. A sparse one stays so until its columns are chosen."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.table import ColumnKind
from hsim_dist.errors import InputError
from hsim_dist.formats.files import Array, listed, refuse_past_memory
from hsim_dist.formats.table_options import TableOptions

ALLOW_GAPS = "To measure each pair of rows on the columns that both have, use --missing pairwise."


@dataclass(frozen=True)
class Contents:
    """Values that are finite, or gaps where those are allowed, with the user's words for them."""

    source: str
    values: Array | csr_array
    place: Callable[[int, int], str]
    titles: list[str] | None = None  # what messages call the columns
    row_names: tuple[str, ...] | None = None
    headings: tuple[str, ...] | None = None
    origin: dict[str, str] = field(default_factory=dict)
    kinds: tuple[ColumnKind, ...] = ()

    def headings_as_leaves(self) -> tuple[str, ...] | None:
        if self.headings is None:
            return None
        name, times = Counter(self.headings).most_common(1)[0]
        if "" in self.headings:
            fault = "a column without a heading"
        elif times > 1:
            fault = f"{times} columns {name!r}"
        else:
            return self.headings
        raise InputError(f"{self.source} has {fault}. Its columns are the leaves: name each.")


def contents_of_sparse(matrix: Any, source: str, options: TableOptions) -> Contents:
    if options.id_column is not None:
        raise InputError(f"{source} holds only numbers, so it has no id_column.")
    if matrix.ndim != 2:
        raise InputError(f"{source} has the shape {matrix.shape}, but a table has two dimensions.")
    titles = list(map(str, range(matrix.shape[1])))
    matrix, kept = without_ignored(matrix, titles, source, options)
    contents = contents_of_matrix(matrix, source, options)
    return replace(contents, titles=kept)


def without_ignored(
    matrix: Any, titles: list[str], source: str, options: TableOptions
) -> tuple[Any, list[str]]:
    """The matrix and its columns' titles, less `ignore_columns`."""
    ignored = set(options.ignore_columns)
    if not ignored:
        return matrix, titles
    if absent := sorted(ignored.difference(titles)):
        raise InputError(
            f"{source} has no column {absent[0]!r} for ignore_columns. It has {listed(titles)}."
        )
    kept = [at for at, title in enumerate(titles) if title not in ignored]
    return (csr_array(matrix) if issparse(matrix) else matrix)[:, kept], [titles[at] for at in kept]


def contents_of_matrix(
    matrix: Any, source: str, options: TableOptions, place: Callable[[int, int], str] | None = None
) -> Contents:
    def numbered_place(row: int, column: int) -> str:
        return f"{source}, row {row}, column {column} (counting from 0)"

    place = place or numbered_place
    if matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise InputError(
            f"{source} holds no real numbers: it has the shape {matrix.shape} and the type "
            f"{matrix.dtype}."
        )
    if issparse(matrix):
        matrix = _canonical(matrix, source, options)
    elif options.top_variance is None:
        refuse_past_memory(8 * matrix.size, source)
    if fault := first_fault(matrix, gaps_allowed=bool(options.missing)):
        could_be_gap = np.isnan(matrix[fault]) and not options.precomputed
        advice = f" {ALLOW_GAPS}" if could_be_gap else ""
        raise InputError(
            f"{place(*fault)} holds {matrix[fault]}. Fill it in or drop the row.{advice}"
        )
    return Contents(source, matrix, place)


def first_fault(matrix: Array | csr_array, gaps_allowed: bool) -> tuple[int, int] | None:
    """The row and the column of the first value that is not finite, and is no allowed gap."""
    values = matrix.data if issparse(matrix) else matrix
    faulty = np.isinf(values) if gaps_allowed else ~np.isfinite(values)
    if not faulty.any():
        return None
    at = int(faulty.argmax())
    if isinstance(matrix, np.ndarray):
        return divmod(at, int(matrix.shape[1]))
    return int(np.searchsorted(matrix.indptr, at, side="right")) - 1, int(matrix.indices[at])


def _canonical(matrix: Any, source: str, options: TableOptions) -> csr_array:
    """By rows, with one stored value for a cell at the most."""
    if options.precomputed:
        raise InputError(
            f"{source} is sparse, but precomputed distances must be given for every pair. "
            "If each absent entry is a distance of 0, pass its toarray()."
        )
    by_rows = csr_array(matrix)
    if not by_rows.has_canonical_format:
        by_rows = by_rows.copy()  # it may share its arrays with the user's matrix
        by_rows.sum_duplicates()
    return by_rows


_PIECE_VALUES = 2**20
# Variances this close count as equal. Counts have many equal ones, and rounding would otherwise
# choose among them, differently for a sparse matrix and for its dense copy.
_EQUAL = 1e-9


def highest(variances: Floats, count: int) -> Integers:
    """Their positions, ascending. Of equal variances, the first are taken."""
    last = np.sort(variances)[-count]
    above = np.flatnonzero(variances > last * (1 + _EQUAL))
    equal = np.setdiff1d(np.flatnonzero(variances >= last * (1 - _EQUAL)), above)
    return np.union1d(above, equal[: count - len(above)])


def variances_of(matrix: Array | csr_array) -> Floats:
    """Each column's sample variance, over the values that it has; 0 if it has fewer than two."""
    counts, squares = (_dense if isinstance(matrix, np.ndarray) else _sparse)(matrix)
    variances: Floats = squares / np.maximum(counts - 1, 1)
    return variances


def _dense(matrix: Array) -> tuple[Floats, Floats]:
    """How many values each column has, and their sum of squares about their mean."""
    counts, sums, squares = np.zeros((3, matrix.shape[1]))
    step = max(_PIECE_VALUES // matrix.shape[1], 1)
    pieces = [matrix[first : first + step] for first in range(0, len(matrix), step)]
    for piece in map(np.ascontiguousarray, pieces):
        counts += len(piece) - np.isnan(piece).sum(axis=0)
        sums += np.nansum(piece, axis=0, dtype=float)
    means = sums / np.maximum(counts, 1)
    for piece in map(np.ascontiguousarray, pieces):
        squares += np.nansum((piece - means) ** 2, axis=0)
    return counts, squares


def _sparse(matrix: csr_array) -> tuple[Floats, Floats]:
    rows, width = matrix.shape
    stored, sums, squares = np.zeros((3, width))
    gaps = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=width)
    for columns, values in _stored_values(matrix):
        stored += np.bincount(columns, minlength=width)
        sums += np.bincount(columns, values, width)
    counts = (rows - gaps).astype(float)
    means = sums / np.maximum(counts, 1)
    for columns, values in _stored_values(matrix):
        squares += np.bincount(columns, (values - means[columns]) ** 2, width)
    return counts, squares + (counts - stored) * means**2


def _stored_values(matrix: csr_array) -> Iterator[tuple[Integers, Floats]]:
    for first in range(0, matrix.nnz, _PIECE_VALUES):
        piece = slice(first, first + _PIECE_VALUES)
        present = ~np.isnan(matrix.data[piece])
        yield matrix.indices[piece][present], matrix.data[piece][present].astype(float)
