"""Choosing the reader for a file or an object, and refusing options that do not go together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from hsim_dist.errors import InputError
from hsim_dist.formats.arrays import Array, mapped_array
from hsim_dist.formats.files import existing_file, suffix_of
from hsim_dist.formats.sheets.headers import heads_distances, heads_numbers
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.sheets.sources import is_delimited, read_sheet, sheet_of_frame
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.annotated import contents_of_anndata, is_anndata, opened_h5ad
from hsim_dist.formats.tables.contents import Contents
from hsim_dist.formats.tables.features import table_of_features
from hsim_dist.formats.tables.matrices import contents_of_matrix, contents_of_sparse
from hsim_dist.formats.tables.pair_lists import pair_columns, table_of_pairs
from hsim_dist.formats.tables.phylip import read_phylip
from hsim_dist.formats.tables.precomputed import table_of_distances
from hsim_dist.formats.tables.sheet_contents import contents_of_sheet
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.table import Table

_KINDS_OF_DATA = (
    "Give a table's path, a DataFrame, an AnnData object, or an array or sparse matrix with a row "
    "for each leaf and a column for each feature."
)


def read_table(data: Any, options: TableOptions, distances: Iterable[str] = ()) -> Table:
    """The table in a file or an object. Its columns of text are kept only for `gower`."""
    distances = {name.lower() for name in distances}
    _refuse_clashes(options, distances)
    path = existing_file(data) if isinstance(data, str | PathLike) else None
    found = _found_in_file(path, options) if path else _found_in_object(data, options)
    table = _table_of(found, options, mixed="gower" in distances)
    if not 2 <= table.rows <= MAX_LEAVES:
        raise InputError(
            f"{path or 'The data'} gives {table.rows:,} leaves; a tree has 2 to {MAX_LEAVES:,}."
        )
    return replace(table, origin={"file": path.name, **table.origin}) if path else table


def _refuse_clashes(options: TableOptions, distances: set[str]) -> None:
    for name in ("standardize", "top_variance", "missing"):
        if options.precomputed and getattr(options, name):
            raise InputError(f"{name} is for rows of data, not for precomputed distances.")
    if options.layer is not None and options.use_rep is not None:
        raise InputError("layer and use_rep each choose what to cluster: give only one of them.")
    if options.standardize and "jaccard" in distances:
        raise InputError(
            "The jaccard distance asks which values are zero, and after standardize none is. "
            "Leave out standardize, or choose another distance."
        )


def _found_in_file(path: Path, options: TableOptions) -> Sheet | Contents | Table:
    if suffix_of(path) == ".h5ad":
        with opened_h5ad(path) as annotated:
            return contents_of_anndata(annotated, str(path), options)
    _refuse_anndata_options(options, str(path))
    if suffix_of(path) == ".npy":
        return _found_in_array(mapped_array(path), str(path), options)
    if is_delimited(path) and (table := read_phylip(path, options)):
        return table
    return read_sheet(path, options, heads_distances if options.precomputed else heads_numbers)


def _found_in_object(data: Any, options: TableOptions) -> Sheet | Contents:
    if is_anndata(data):
        return contents_of_anndata(data, "The AnnData object", options)
    _refuse_anndata_options(options, "The data")
    if isinstance(data, pd.DataFrame | pd.Series):
        return sheet_of_frame(pd.DataFrame(data), "The table")
    if issparse(data):
        return contents_of_sparse(data, "The sparse matrix", options)
    if hasattr(data, "columns") and hasattr(data, "to_pandas"):  # Polars and Arrow
        return _found_in_object(data.to_pandas(), options)
    return _found_in_array(_array_of(data), "The data", options)


def _array_of(data: Any) -> Array:
    _refuse_unknown_kind(data)
    if np.ma.is_masked(data):
        data = data.astype(float).filled(np.nan)
    try:
        return np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(data, Sequence):
            raise InputError("The data's rows are not all of one length.") from None
        raise InputError(f"The {type(data).__name__} gives no array: {error}") from error


def _refuse_unknown_kind(data: Any) -> None:
    """NumPy would take anything with a length apart item by item, which may never end."""
    if hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
        return
    if not isinstance(data, Sequence):
        raise InputError(f"The data is of the kind {type(data).__name__}. {_KINDS_OF_DATA}")
    for kind in set(map(type, data)):
        is_known = issubclass(kind, Sequence) or hasattr(kind, "__array__")
        if hasattr(kind, "__len__") and not is_known:
            raise InputError(
                f"The data is a {type(data).__name__} of {kind.__name__} objects. {_KINDS_OF_DATA}"
            )


def _found_in_array(array: Array, source: str, options: TableOptions) -> Sheet | Contents:
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{source} has the shape {array.shape}. {_KINDS_OF_DATA}")
    if array.dtype.kind not in "biuf" or options.id_column or options.ignore_columns:
        return sheet_of_frame(pd.DataFrame(array), source)
    return contents_of_matrix(array.reshape(len(array), -1), source, options)


def _table_of(found: Sheet | Contents | Table, options: TableOptions, mixed: bool) -> Table:
    if isinstance(found, Table):
        return found
    if isinstance(found, Sheet):
        if options.precomputed and (columns := pair_columns(found, options)):
            return table_of_pairs(found, *columns)
        found = contents_of_sheet(found, options, mixed)
    if options.precomputed:
        return table_of_distances(found)
    return table_of_features(found, options, mixed)


def _refuse_anndata_options(options: TableOptions, source: str) -> None:
    if options.layer is not None or options.use_rep is not None:
        raise InputError(
            f"{source} is not AnnData or an .h5ad file, so layer and use_rep do not apply."
        )
