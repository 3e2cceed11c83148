"""AnnData objects and .h5ad files: the observations are the leaves."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from hsim_dist.errors import InputError
from hsim_dist.formats.files import is_gzipped, listed, reading, refuse_past_memory
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.formats.tables.matrices import Contents, contents_of_matrix, without_ignored
from hsim_dist.options import unknown


def is_anndata(data: object) -> bool:
    """Whoever has such an object has imported anndata, so nobody else waits for that."""
    return "anndata" in sys.modules and isinstance(data, sys.modules["anndata"].AnnData)


@contextmanager
def opened_h5ad(path: Path) -> Iterator[Any]:
    """The file's AnnData object, whose X stays on disk until it is asked for."""
    try:
        import anndata
    except ImportError:
        raise InputError(
            f"{path} is an AnnData file. To read it, install the extra: "
            "pip install 'hsim_dist[anndata]'."
        ) from None
    if is_gzipped(path):
        raise InputError(f"{path} is gzipped. An .h5ad file must be unpacked first.")
    with reading(path, "an AnnData file"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about old layouts, and parts that are not used
            annotated = anndata.read_h5ad(path, backed="r")
        try:
            yield annotated
        finally:
            annotated.file.close()


def observations_of(annotated: Any, source: str) -> Sheet:
    """The observations' names, and then the columns of obs."""
    cells = annotated.obs.reset_index(drop=True)
    headings = ["obs_names", *map(str, cells.columns)]
    cells = cells.set_axis(range(1, len(headings)), axis=1)
    cells.insert(0, 0, pd.Series(annotated.obs_names))
    return Sheet(source, cells, headings, has_index=True, is_frame=True)


def contents_of_anndata(annotated: Any, source: str, options: TableOptions) -> Contents:
    part, matrix = _chosen_matrix(annotated, source, options)
    if options.use_rep in (None, "X"):
        titles = list(map(str, annotated.var_names))
    else:
        titles = list(map(str, getattr(matrix, "columns", range(matrix.shape[1]))))
    matrix, titles = without_ignored(_in_memory(matrix, source), titles, source, options)

    def place(row: int, column: int) -> str:
        return f"{source}, {part}, row {annotated.obs_names[row]!r}, column {titles[column]!r}"

    contents = contents_of_matrix(matrix, f"{source} ({part})", options, place)
    names = None
    if options.precomputed or not options.transpose:
        sheet = observations_of(annotated, source)
        column = 0 if options.id_column is None else sheet.find_one(options.id_column, "id_column")
        advice = "Call obs_names_make_unique(), or give a column of obs as --id-column."
        names = sheet.names(column, advice)
    return replace(
        contents, titles=titles, row_names=names, headings=tuple(titles), origin={"used": part}
    )


def _chosen_matrix(annotated: Any, source: str, options: TableOptions) -> tuple[str, Any]:
    if options.layer is not None:
        return f"layer {options.layer!r}", _entry(annotated.layers, "layer", options.layer, source)
    if options.use_rep is not None and options.use_rep != "X":
        matrix = _entry(annotated.obsm, "entry of obsm", options.use_rep, source)
        if len(getattr(matrix, "shape", ())) != 2:
            raise InputError(f"{source}: obsm[{options.use_rep!r}] is not a two-dimensional array.")
        return f"obsm {options.use_rep!r}", matrix
    try:
        matrix = annotated.X
    except KeyError:  # a file without one
        matrix = None
    if matrix is None:
        layers = _names_in(annotated.layers)
        raise InputError(
            f"{source} has no X. Choose with --layer ({listed(layers) or 'it has none'}) "
            f"or with --use-rep ({listed(annotated.obsm) or 'it has none'})."
        )
    return "X", matrix


def _names_in(entries: Mapping[str, Any]) -> list[str]:
    return [key for key in entries if key is not None]  # newer versions list X as the layer None


def _entry(entries: Mapping[str, Any], kind: str, name: str, source: str) -> Any:
    names = _names_in(entries)
    if not names:
        raise InputError(f"{source} has no {kind} at all, so none called {name!r}.")
    if name not in names:
        raise InputError(f"{source}: {unknown(kind, name, names)}")
    return entries[name]


def _in_memory(matrix: Any, source: str) -> Any:
    if hasattr(matrix, "to_memory"):  # sparse, on disk
        return matrix.to_memory()
    if issparse(matrix) or isinstance(matrix, np.ndarray | pd.DataFrame):
        return matrix if issparse(matrix) else np.asarray(matrix)
    refuse_past_memory(matrix.size * matrix.dtype.itemsize, source)
    return np.asarray(matrix)
