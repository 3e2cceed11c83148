"""The one place that turns other tools' merge tables into a valid SciPy linkage."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.kernels import linkage as faults
from hsim_dist.limits import MAX_LEAVES

# Distances come out a little below zero by rounding, in float32 too.
ROUNDING = 1e-6
_NOT_LABELS = (
    "Labels are flat clusterings, and a tree is the table of merges that they were cut from. To "
    "read columns of labels as trees, give `partitions` or `ranks` to read_trees or import. To "
    "hold labels against trees, use score"
)
# scikit-learn's HDBSCAN has no public name for its tree.
_HDBSCAN_TREES = ("single_linkage_tree_", "_single_linkage_tree_")
# What the columns of a linkage are called, in SciPy's order and then the node that a row makes.
_HEADINGS = {
    "left": r"left(child)?|(child|cluster|node|idx?)1",
    "right": r"right(child)?|(child|cluster|node|idx?)2",
    "height": r"dist(ance)?|height",
    "size": r"sizes?|counts?|n|n?leaves|members",
    "parent": r"parent",
    "index": r"|index|unnamed0",
}


def as_linkage(source: Any, who: str) -> tuple[Floats, bool]:
    """Make a validated, read-only copy in SciPy's form, and say whether it came with heights.

    Four columns are SciPy's. Two or three (no heights, no counts) may number their nodes from 0
    as scikit-learn does, from 1 as MATLAB does, or with R's negative leaves.
    """
    table = _numeric_table(_unwrapped(source, who), who)
    rows, columns = table.shape
    linkage = np.empty((rows, 4))
    linkage[:, :columns] = table
    if columns < 4:
        linkage[:, :2] = _numbered_from_zero(linkage[:, :2])
    if columns == 2:
        linkage[:, 2] = np.arange(1, rows + 1)
    fault, row, column = faults.first_fault(linkage, columns < 4)
    if fault != faults.SOUND:
        reason = _explain(fault, float(table[row, column]))
        if fault != faults.NAN_HEIGHT and _looks_like_labels(table):
            reason = f"the same few numbers recur, as in a table of cluster labels. {_NOT_LABELS}"
        raise InputError(f"{who}, row {row} (counting from 0): {reason}.")
    _refuse_negative_heights(linkage[:, 2], who)
    linkage.flags.writeable = False
    return linkage, columns > 2


def heading_role(heading: object) -> str | None:
    """Say which column of a linkage has this heading, or None if that is not known."""
    letters = re.sub(r"[\W_]", "", str(heading).lower())
    return next((role for role, form in _HEADINGS.items() if re.fullmatch(form, letters)), None)


def headed_columns(headings: Iterable[object]) -> dict[str, int] | None:
    """Find a linkage's columns by their headings, if those say enough."""
    roles = [heading_role(heading) for heading in headings]
    found = {role: at for at, role in enumerate(roles) if role and role != "index"}
    # A column with an unknown heading may be the heights.
    needed = {"left", "right", "height"} if None in roles else {"left", "right"}
    return found if needed <= set(found) and all(roles.count(r) == 1 for r in found) else None


def in_scipy_order(table: np.ndarray[Any, Any], columns: dict[str, int]) -> np.ndarray[Any, Any]:
    """Arrange the headed columns as SciPy does, and the rows by the nodes that they make."""
    roles = ("left", "right", "height", "size") if "height" in columns else ("left", "right")
    rows = (
        table[:, columns["parent"]].argsort(kind="stable") if "parent" in columns else slice(None)
    )
    return table[rows][:, [columns[role] for role in roles if role in columns]]


def holds_tree(model: Any) -> bool:
    """Say whether a fitted model has a tree that can be read."""
    return any(getattr(model, name, None) is not None for name in ("children_", *_HDBSCAN_TREES))


def _unwrapped(source: Any, who: str) -> Any:
    """Find the merge table inside a DataFrame, or a scikit-learn, genieclust or hdbscan object."""
    if isinstance(source, np.ndarray):
        return source
    if getattr(source, "children_", None) is not None:
        # scikit-learn counts the leaves in n_leaves_, and genieclust in n_samples_.
        leaves = getattr(source, "n_leaves_", None) or getattr(source, "n_samples_", None)
        if leaves not in (None, len(source.children_) + 1):
            raise InputError(f"{who} stops short of one cluster: fit with compute_full_tree=True.")
        if getattr(source, "distances_", None) is not None:
            return np.column_stack([source.children_, source.distances_])
        return source.children_
    if hasattr(source, "fit"):
        trees = [getattr(source, name) for name in _HDBSCAN_TREES if hasattr(source, name)]
        if not trees:
            raise InputError(
                f"{who} is a model that holds no tree. If it is hierarchical, call fit() first."
            )
        source = trees[0]
    if type(source).__name__ == "CondensedTree":
        raise InputError(f"{who} is a condensed tree. Pass the model's single_linkage_tree_.")
    if columns := headed_columns(getattr(source, "columns", [])):
        return in_scipy_order(source.to_numpy(), columns)
    return source.to_numpy() if hasattr(source, "to_numpy") else source


def _numeric_table(source: Any, who: str) -> np.ndarray[Any, Any]:
    expected = "A linkage is a table of numbers with n - 1 rows and 4 columns (or 3, or 2)"
    try:
        table = np.asarray(source)
        table = structured_to_unstructured(table) if table.dtype.names else table
        table = table.astype(float) if table.dtype == object else table
    except (ValueError, TypeError):
        raise InputError(f"{who} is not a table of numbers. {expected}.") from None
    if table.dtype.kind not in "iuf":
        raise InputError(f"{who} holds {table.dtype} values, not numbers. {expected}.")
    is_flat = table.ndim == 1 or (table.ndim == 2 and table.shape[1] not in (2, 3, 4))
    if is_flat and table.size and _looks_like_labels(table.reshape(len(table), -1)):
        raise InputError(
            f"{who} has the shape {table.shape}, and looks like cluster labels. {_NOT_LABELS}."
        )
    if table.ndim != 2 or table.shape[1] not in (2, 3, 4) or len(table) == 0:
        raise InputError(f"{who} has the shape {table.shape}. {expected}, for n of 2 or more.")
    if len(table) + 1 > MAX_LEAVES:
        raise InputError(f"{who} has {len(table) + 1:,} leaves; the limit is {MAX_LEAVES:,}.")
    if table.dtype.kind == "f" and 2 * len(table) > 2 ** (np.finfo(table.dtype).nmant + 1):
        raise InputError(
            f"{who} is {table.dtype}, which cannot hold the node ids of {len(table) + 1:,} leaves "
            "exactly. Save it as float64 where it is made."
        )
    return table


def _numbered_from_zero(nodes: Floats) -> Floats:
    n = len(nodes) + 1
    if np.count_nonzero(nodes < 0) > n // 2:
        return np.where(nodes < 0, -nodes - 1, np.where(nodes > 0, nodes - 1 + n, np.nan))
    return nodes if (nodes == 0).any() else nodes - 1


def _looks_like_labels(table: np.ndarray[Any, Any]) -> bool:
    """Say whether many ids recur. Even in a damaged linkage, nearly all of them differ."""
    nodes = table[:, :2]
    if not (np.isfinite(nodes).all() and np.array_equal(nodes, np.floor(nodes))):
        return False
    repeats = max(len(column) - len(np.unique(column)) for column in nodes.T)
    return bool(repeats >= 2 and 3 * repeats >= len(table))


def _explain(fault: int, value: float) -> str:
    return {
        faults.NOT_WHOLE: f"the node id {value:.12g} is not a whole number",
        faults.NOT_YET_MADE: f"the node id {value:.12g} is neither a leaf nor an earlier row",
        faults.USED_TWICE: f"node {value:.12g} is merged a second time",
        faults.NAN_HEIGHT: "the height is NaN; look for undefined distances in the data",
        faults.WRONG_COUNT: f"the count {value:.12g} is not the number of leaves in the two "
        "nodes; pass the first three columns alone to have the counts worked out",
    }[fault]


def _refuse_negative_heights(heights: Floats, who: str) -> None:
    row = int(heights.argmin())
    if heights[row] >= 0:
        return
    if heights[row] < -ROUNDING * heights[np.isfinite(heights)].max(initial=1):
        raise InputError(
            f"{who}, row {row} (counting from 0): the height {heights[row]:.6g} is negative. "
            "Heights are distances; if these are similarities or logarithms, shift them."
        )
