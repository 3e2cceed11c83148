"""Writing a tree as Newick."""

import re
from collections.abc import Sequence
from urllib.parse import urlencode

import numpy as np

from hsim_dist.errors import InputError
from hsim_dist.trees.tree import (
    NO_HEIGHTS,
    POSITIONAL_LEAVES,
    Tree,
    describe,
    is_marked,
    leaf_count,
)

# Newick has no place for a tree's name. Other programs skip a comment that starts so.
OWN_COMMENT = "hsim "
UNNAMED_LEAVES = ("leaves", "unnamed")

_NEEDS_NO_QUOTES = re.compile(r"\w[\w.+|/-]*")


def newick_text(tree: Tree, node_labels: Sequence[object] | None = None) -> str:
    """One statement, with its semicolon. `node_labels` has a label, or None, for each linkage row.

    A branch is as long as the difference in height of its ends. Unnamed leaves get their numbers.
    """
    n = leaf_count(tree)
    heights = np.concatenate([np.zeros(n), tree.linkage[:, 2]])
    if not np.isfinite(heights).all():
        raise InputError(
            f"{describe(tree)} has infinite heights, which Newick cannot hold. Use .npz."
        )
    inner = [None] * (n - 1) if node_labels is None else node_labels
    if len(inner) != n - 1:
        raise ValueError(f"{len(inner)} node labels for {n - 1} linkage rows")
    children = tree.linkage[:, :2].astype(np.int64)
    lengths = np.zeros(2 * n - 1)
    lengths[children] = heights[n:, None] - heights[children]
    labels = [_label(label) for label in (*(tree.leaves or range(n)), *inner)]
    ends = [f"{label}:{length!r}" for label, length in zip(labels, lengths.tolist(), strict=True)]
    ends[-1] = f"{labels[-1]};"
    pairs = children.tolist()
    pieces: list[str] = []
    to_write: list[int | str] = [2 * n - 2]
    while to_write:
        node = to_write.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif node < n:
            pieces.append(ends[node])
        else:
            left, right = pairs[node - n]
            to_write += [f"){ends[node]}", right, ",", left, "("]
    return "".join(pieces)


def own_comment(tree: Tree) -> str:
    """The tree's name and the attributes that say how it is to be read."""
    notes = {} if tree.name is None else {"name": tree.name}
    notes.update(mark for mark in (NO_HEIGHTS, POSITIONAL_LEAVES) if is_marked(tree.attrs, mark))
    if tree.leaves is None:
        notes.update([UNNAMED_LEAVES])
    return f"[{OWN_COMMENT}{urlencode(notes)}]" if notes else ""


def _label(label: object) -> str:
    text = "" if label is None else str(label)
    return (
        text
        if not text or _NEEDS_NO_QUOTES.fullmatch(text)
        else "'" + text.replace("'", "''") + "'"
    )
