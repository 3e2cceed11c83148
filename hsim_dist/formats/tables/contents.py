"""A table's numbers and names, dense or sparse. A sparse one stays so until columns are chosen."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.table import CODED_KINDS, ColumnKind
from hsim_dist.errors import InputError
from hsim_dist.formats.files import listed, refuse_past_memory
from hsim_dist.formats.options import TableOptions

ALLOW_GAPS = (
    'Leave out the leaves with gaps by `missing="drop"`, or measure each pair on the features '
    'that both have by `missing="pairwise"`.'
)
# Gives the user's words for the cell in a row and a column.
Locator = Callable[[int, int], str]

_PIECE_VALUES = 2**20


class Axis(NamedTuple):
    """What messages call the rows or the columns, and their names if they have any."""

    titles: Sequence[object]
    names: tuple[str, ...] | None = None

    def take(self, kept: Sequence[int]) -> "Axis":
        """Keep some. Those that had no names are named by their numbers, to say which they were."""
        names = self.names or self.titles
        return Axis([self.titles[at] for at in kept], tuple(str(names[at]) for at in kept))

    def listed(self, chosen: Integers | Sequence[int], most: int = 8) -> str:
        return listed((self.titles[at] for at in chosen), most)

    def as_leaves(self, source: str) -> tuple[str, ...] | None:
        if not self.names or (all(self.names) and len(set(self.names)) == len(self.names)):
            return self.names
        name, times = Counter(self.names).most_common(1)[0]
        fault = "a column without a heading" if "" in self.names else f"{times} columns {name!r}"
        raise InputError(f"{source} has {fault}. Its columns are the leaves: name each.")


@dataclass(frozen=True)
class Contents:
    """An array or a CSR matrix of values that are finite, or gaps where those are allowed."""

    source: str
    values: Any
    locate: Locator
    rows: Axis
    columns: Axis
    origin: dict[str, str] = field(default_factory=dict)
    kinds: tuple[ColumnKind, ...] = ()

    @property
    def numeric_columns(self) -> Integers:
        coded = [at for at, kind in enumerate(self.kinds) if kind in CODED_KINDS]
        return np.delete(np.arange(self.values.shape[1]), coded)

    def transposed(self) -> "Contents":
        values = self.values.T.tocsr() if is_sparse(self.values) else self.values.T
        return replace(self, values=values, rows=self.columns, columns=self.rows)

    def with_rows(self, kept: list[int]) -> "Contents":
        return replace(self, values=self.values[kept], rows=self.rows.take(kept))

    def with_columns(self, kept: list[int]) -> "Contents":
        # `take` keeps the order of rows in memory, so that later sums are rounded alike.
        values = self.values[:, kept] if is_sparse(self.values) else self.values.take(kept, axis=1)
        kinds = self.kinds and tuple(self.kinds[at] for at in kept)
        return replace(self, values=values, columns=self.columns.take(kept), kinds=kinds)


def is_sparse(matrix: object) -> bool:
    return hasattr(matrix, "tocsr")


def contents_of_matrix(
    matrix: Any, source: str, options: TableOptions, axes: tuple[Axis, Axis] | None = None
) -> Contents:
    """Check a two-dimensional array or sparse matrix, and leave out `ignore_columns`."""
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(
            f"{source} is no table of real numbers: it has the shape {matrix.shape} and the type "
            f"{matrix.dtype}."
        )
    if is_sparse(matrix):
        matrix = _canonical(matrix, source, options)
    elif options.top_variance is None:
        refuse_past_memory(8 * matrix.size, source)
    rows, columns = axes or (Axis(range(size)) for size in matrix.shape)
    if ignored := set(options.ignore_columns):
        titles = list(map(str, columns.titles))
        if absent := sorted(ignored.difference(titles)):
            raise InputError(
                f"{source} has no column {absent[0]!r} for `ignore_columns`. "
                f"It has {listed(titles)}."
            )
        kept = [at for at, title in enumerate(titles) if title not in ignored]
        matrix, columns = matrix[:, kept], columns.take(kept)

    def locate(row: int, column: int) -> str:
        counting = "" if axes else " (counting from 0)"
        return f"{source}, row {rows.titles[row]!r}, column {columns.titles[column]!r}{counting}"

    stored = matrix.data if is_sparse(matrix) else matrix
    if (faulty := np.isinf(stored) if options.missing else ~np.isfinite(stored)).any():
        at = int(faulty.argmax())
        row, column = divmod(at, matrix.shape[1])
        if is_sparse(matrix):
            row, column = int(matrix.indptr.searchsorted(at, "right")) - 1, int(matrix.indices[at])
        is_gap = np.isnan(matrix[row, column]) and not options.precomputed
        advice = ALLOW_GAPS if is_gap else "Correct it."
        raise InputError(f"{locate(row, column)} holds {matrix[row, column]}. {advice}")
    return Contents(source, matrix, locate, rows, columns)


def _canonical(matrix: Any, source: str, options: TableOptions) -> Any:
    """Return a sparse matrix by rows, with at most one stored value for a cell."""
    if options.precomputed:
        raise InputError(
            f"{source} is sparse, but precomputed distances must be given for every pair. "
            "If each absent entry is a distance of 0, pass its toarray()."
        )
    by_rows = matrix.tocsr()
    if not by_rows.has_canonical_format:
        by_rows = by_rows.copy()  # it may share its arrays with the user's matrix
        by_rows.sum_duplicates()
    return by_rows


def variances_of(matrix: Any) -> Floats:
    """Return each column's sample variance over the values that it has, or 0 for fewer than two."""
    rows, width = matrix.shape
    gaps, stored, sums, squares = np.zeros((4, width))
    for columns, values in _pieces(matrix):
        is_gap = np.isnan(values)
        gaps += np.bincount(columns[is_gap], minlength=width)
        stored += np.bincount(columns, minlength=width)
        sums += np.bincount(columns, np.where(is_gap, 0, values), width)
    means = sums / np.maximum(rows - gaps, 1)
    for columns, values in _pieces(matrix):
        squares += np.bincount(columns, np.fmax((values - means[columns]) ** 2, 0), width)
    variances: Floats = (squares + (rows - stored) * means**2) / np.maximum(rows - gaps - 1, 1)
    return variances


def _pieces(matrix: Any) -> Iterator[tuple[Integers, Floats]]:
    """Yield the stored values with their columns, in pieces that need little memory."""
    if is_sparse(matrix):
        for first in range(0, matrix.nnz, _PIECE_VALUES):
            piece = slice(first, first + _PIECE_VALUES)
            yield matrix.indices[piece], matrix.data[piece].astype(float)
        return
    step = min(max(_PIECE_VALUES // matrix.shape[1], 1), len(matrix))
    columns = np.tile(np.arange(matrix.shape[1]), step)
    for first in range(0, len(matrix), step):
        values = np.asarray(matrix[first : first + step], float).ravel()
        yield columns[: len(values)], values
