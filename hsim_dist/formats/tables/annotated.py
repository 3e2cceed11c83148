"""AnnData objects, and their .h5ad and zarr files, of which only what is asked for is read."""

import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hsim_dist.errors import InputError
from hsim_dist.formats import files
from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables.contents import Axis, Contents, contents_of_matrix, is_sparse
from hsim_dist.formats.tables.sheet import Sheet
from hsim_dist.formats.tables.sources import sheet_of_frame
from hsim_dist.options import unknown


def is_anndata(data: object) -> bool:
    """Tell whether this is an AnnData object, an .h5ad file, or a zarr folder with `obs`."""
    if isinstance(data, str | PathLike):
        path = Path(data).expanduser()
        is_zarr = any((path / "obs" / name).is_file() for name in ("zarr.json", ".zgroup"))
        return is_zarr or files.suffix_of(path) == ".h5ad"
    # Whoever has such an object has imported anndata, so nobody else waits for that.
    return "anndata" in sys.modules and isinstance(data, sys.modules["anndata"].AnnData)


def read_observations(data: Any) -> Sheet:
    """Read the observations' names, and then the columns of `obs`."""
    with _opened(data) as (parts, source):
        return _observations(parts, source)


def contents_of_anndata(data: Any, options: TableOptions) -> Contents:
    with _opened(data) as (parts, source):
        part, stored = _chosen_matrix(parts, source, options)
        matrix, names = _loaded(stored, source), _index_of(parts["obs"], source)
        if len(getattr(matrix, "shape", ())) != 2:
            raise InputError(f"{source}: {part} is not a two-dimensional array.")
        if options.id_column is not None or (
            options.rows_are_leaves and len(set(names) - {""}) < len(names)
        ):
            sheet = _observations(parts, source)
            column = sheet.find_one(options.id_column or "obs_names", "`id_column`")
            advice = "Call obs_names_make_unique(), or give a column of obs as `id_column`."
            names = sheet.names(column, advice)
        if options.use_rep in (None, "X"):
            titles = _index_of(parts["var"], source)
        else:
            titles = tuple(map(str, getattr(matrix, "columns", range(matrix.shape[1]))))
    matrix = matrix if is_sparse(matrix) else np.asarray(matrix)
    axes = Axis(names, names), Axis(titles, titles)
    contents = contents_of_matrix(matrix, f"{source} ({part})", options, axes)
    return replace(contents, origin={"used": part})


@contextmanager
def _opened(data: Any) -> Iterator[tuple[Mapping[str, Any], str]]:
    """Give the parts of AnnData by name, and what messages call it. A file's stay on disk."""
    if not isinstance(data, str | PathLike):
        if not isinstance(data.obs, pd.DataFrame):
            raise InputError("The AnnData object is lazy. Give its path, or call to_memory().")
        yield _parts_of(data), "The AnnData object"
        return
    path = Path(data).expanduser()
    try:
        import anndata
        import h5py
        import zarr
    except ImportError:
        raise InputError(f"To read {path}, run: pip install 'hsim_dist[anndata]'.") from None
    if not path.is_dir() and files.is_gzipped(files.existing_file(path)):
        raise InputError(f"{path} is gzipped. An .h5ad file must be unpacked first.")
    with files.reading(path, "an AnnData file"), ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))  # about old layouts
        parts: Any = (
            zarr.open_group(path, mode="r")
            if path.is_dir()
            else stack.enter_context(h5py.File(path))
        )
        if isinstance(parts["obs"], h5py.Dataset):
            # The layout before anndata 0.7 can only be read whole.
            files.refuse_past_memory(_stored_bytes(parts, str(path)), path)
            parts = _parts_of(anndata.read_h5ad(path))
        yield parts, str(path)


def _parts_of(annotated: Any) -> dict[str, Any]:
    return {name: getattr(annotated, name, None) for name in ("X", "obs", "var", "layers", "obsm")}


def _chosen_matrix(parts: Mapping[str, Any], source: str, options: TableOptions) -> tuple[str, Any]:
    # Newer versions of anndata list X as the layer None.
    layers, obsm = ([*filter(None, parts.get(group) or ())] for group in ("layers", "obsm"))
    if options.layer is None and options.use_rep in (None, "X"):
        if parts.get("X") is None:
            raise InputError(
                f"{source} has no X. Choose with `layer` ({files.listed(layers) or 'it has none'}) "
                f"or with `use_rep` ({files.listed(obsm) or 'it has none'})."
            )
        return "X", parts["X"]
    kind, group, names = ("layer", "layers", layers) if options.layer else ("obsm", "obsm", obsm)
    if (name := str(options.layer or options.use_rep)) not in names:
        entry = kind if options.layer else "entry of obsm"
        fault = unknown(entry, name, names) if names else f"It has no {entry}, so no {name!r}."
        raise InputError(f"{source}: {fault}")
    return f"{kind} {name!r}", parts[group][name]


def _loaded(element: Any, source: str) -> Any:
    """Bring a matrix or a table into memory, if there is room for it."""
    if hasattr(element, "to_memory"):  # the sparse X of a backed object
        files.refuse_past_memory(_stored_bytes(element.group, source), source)
        return element.to_memory()
    if type(element).__module__.partition(".")[0] not in ("h5py", "zarr"):
        return element
    files.refuse_past_memory(_stored_bytes(element, source), source)
    return sys.modules["anndata"].io.read_elem(element)


def _stored_bytes(node: Any, source: str) -> int:
    from hsim_dist.store.foreign import ForeignArray

    if not hasattr(node, "dtype"):
        return sum(_stored_bytes(node[name], source) for name in node)
    if hasattr(node, "metadata"):  # a zarr array, which must not be stored as pickles
        node = ForeignArray(node, Path(source, node.path))
    return int(math.prod(node.shape) * node.dtype.itemsize)


def _index_of(frame: Any, source: str) -> tuple[str, ...]:
    is_loaded = isinstance(frame, pd.DataFrame)
    index = frame.index if is_loaded else _loaded(frame[frame.attrs["_index"]], source)
    return tuple(str(name).strip() for name in index)


def _observations(parts: Mapping[str, Any], source: str) -> Sheet:
    obs = _loaded(parts["obs"], source).reset_index(names="obs_names", allow_duplicates=True)
    return replace(sheet_of_frame(obs, source), has_index=True)
