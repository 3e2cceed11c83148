"""Arrays of numbers, dense or sparse. A sparse one stays so until its columns are chosen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from hsim_dist.errors import InputError
from hsim_dist.formats.arrays import Array
from hsim_dist.formats.files import listed, refuse_past_memory
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.contents import ALLOW_GAPS, Contents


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
