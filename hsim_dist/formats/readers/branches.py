"""From nodes and branch lengths to merges in order of height."""

import math
from typing import Any

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError

_RULE = "so their levels rest on a convention: a node's height is its greatest"
NO_LENGTHS = f"have no branch lengths, {_RULE} number of branches to a leaf"
NOT_ULTRAMETRIC = f"are not ultrametric, {_RULE} distance to a leaf"
NEGATIVE_LENGTHS = f"have negative branch lengths, {_RULE} distance to a leaf"

# As shares of the height: what files with few decimals show, and the most that counts as a tie.
_ULTRAMETRIC = 1e-4
_TIE = 1e-9


def merges_of(root: Any, who: str) -> tuple[Floats, list[str], str]:
    """Three columns of merges, the leaves' labels, and any convention that the levels rest on."""
    nodes = list(root.postorder_iter())
    labels = [_label(node) for node in nodes if node.is_leaf()]
    n = len(labels)
    if n < 2:
        raise InputError(f"{who} (counting from 1) has one leaf, {labels[0][:40]!r}; it needs two.")
    lengths = _lengths(nodes, who)
    # For each subtree that waits for its parent: its id, its greatest and least distance to a
    # leaf, and the highest merge in it, which its parent must follow even where it is lower.
    waiting: list[tuple[int, float, float, float]] = []
    rows, leaf, spread = [], 0, 0.0
    for at, node in enumerate(nodes):
        count = node.num_child_nodes()
        if count:
            ids, farthest, nearest, highest = zip(*waiting[-count:], strict=True)
            del waiting[-count:]
            made, height, least = ids[0], max(farthest), min(nearest)
            rank = max(height, *highest) if count > 1 else highest[0]
            for other in ids[1:]:
                rows.append((made, other, height, rank))
                made = n + len(rows) - 1
            spread = (height - least) / height if height > 0 else 0
        else:
            made, height, least, rank = leaf, 0, 0, -math.inf
            leaf += 1
        length = lengths[at] if lengths else count != 1
        waiting.append((made, height + length, least + length, rank))
    merges = _in_order(np.array(rows, float))
    _restore_ties(merges[:, 2], min(_TIE, 4 * spread + 4e-15))
    if not lengths:
        return merges, labels, NO_LENGTHS
    if min(lengths) < -_TIE * merges[-1, 2]:
        return merges, labels, NEGATIVE_LENGTHS
    return merges, labels, NOT_ULTRAMETRIC if spread > _ULTRAMETRIC else ""


def _label(leaf: Any) -> str:
    return (leaf.label if leaf.taxon is None else leaf.taxon.label) or ""


def _lengths(nodes: list[Any], who: str) -> list[float]:
    """The length above each node, or an empty list where there are none. The root's is not used."""
    lengths = [node.edge.length for node in nodes[:-1]]
    if all(length is None for length in lengths):
        return []
    for node, length in zip(nodes, lengths, strict=False):
        if length is None or not math.isfinite(length):
            leaf = _label(next(node.leaf_iter()))
            above = f"{leaf!r}" if node.is_leaf() else f"the clade that starts with {leaf!r}"
            raise InputError(
                f"{who} (counting from 1): the branch to {above} has no finite length. "
                "Give every branch a length, or none."
            )
    return [*lengths, 0]


def _in_order(rows: Floats) -> Floats:
    """Sorted by the last column. Rows come children first, and equal ones stay so."""
    n = len(rows) + 1
    order = rows[:, 3].argsort(kind="stable")
    new_id = np.concatenate([np.arange(n), n + order.argsort()])
    return np.column_stack([new_id[rows[order, :2].astype(np.int64)], rows[order, 2]])


def _restore_ties(heights: Floats, noise: float) -> None:
    """Sums of rounded lengths part heights that were equal, which would hide a tied cut."""
    starts = np.concatenate([[True], np.abs(np.diff(heights)) > noise * np.abs(heights[1:])])
    heights[:] = heights[starts][np.cumsum(starts) - 1]
