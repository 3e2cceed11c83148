"""Writing a tree as Newick."""

import re
from collections.abc import Sequence
from urllib.parse import urlencode

import numpy as np

from hsim_dist.errors import InputError
from hsim_dist.trees.tree import (
    FILE,
    NO_HEIGHTS,
    POSITIONAL_LEAVES,
    UNROOTED,
    Tree,
    added_merges,
    describe,
    is_marked,
    leaf_count,
)

# Newick has no place for a tree's name. Other programs skip a comment that starts so.
OWN_COMMENT = "hsim "
UNNAMED_LEAVES = ("leaves", "unnamed")

# Most programs read an underscore as a space unless it is in quotes.
_NEEDS_NO_QUOTES = re.compile(r"[^\W_]([^\W_]|[.+|/-])*")


def newick_text(
    tree: Tree, node_labels: Sequence[object] | None = None, lengths: bool = True
) -> str:
    """One statement, with its semicolon. `node_labels` has a label, or None, for each linkage row.

    A branch is as long as the difference in height of its ends. Unnamed leaves get their numbers.
    Rows that only make a polytomy binary are left out, with their labels.
    """
    n = leaf_count(tree)
    heights = [0.0] * n + tree.linkage[:, 2].tolist()
    if lengths and not np.isfinite(tree.linkage[:, 2]).all():
        raise InputError(
            f"{describe(tree)} has infinite heights, which Newick cannot hold. Use .npz."
        )
    inner = [None] * (n - 1) if node_labels is None else node_labels
    if len(inner) != n - 1:
        raise ValueError(f"{len(inner)} node labels for {n - 1} linkage rows")
    labels = [_label(label) for label in (*(tree.leaves or range(n)), *inner)]
    pairs, added = tree.linkage[:, :2].astype(np.int64).tolist(), added_merges(tree).tolist()
    pieces: list[str] = []
    # Text, or a node with the node that it hangs from.
    to_write: list[str | tuple[int, int | None]] = [";", (2 * n - 2, None)]
    while to_write:
        item = to_write.pop()
        if isinstance(item, str):
            pieces.append(item)
            continue
        node, parent = item
        end = labels[node]
        if lengths and parent is not None:
            end += f":{heights[parent] - heights[node]!r}"
        if node < n:
            pieces.append(end)
            continue
        left, right = pairs[node - n]
        if added[node - n]:
            to_write += [(right, parent), ",", (left, parent)]
        else:
            to_write += [f"){end}", (right, node), ",", (left, node), "("]
    return "".join(pieces)


def own_comment(tree: Tree) -> str:
    """The tree's name, its file, and the attributes that say how it is to be read."""
    notes = {} if tree.name is None else {"name": tree.name}
    notes.update(mark for mark in (NO_HEIGHTS, POSITIONAL_LEAVES) if is_marked(tree.attrs, mark))
    if FILE in tree.attrs:
        notes[FILE] = str(tree.attrs[FILE])
    if tree.leaves is None:
        notes.update([UNNAMED_LEAVES])
    rooting = "[&U]" if is_marked(tree.attrs, UNROOTED) else ""
    return f"[{OWN_COMMENT}{urlencode(notes)}]{rooting}" if notes else rooting


def _label(label: object) -> str:
    text = "" if label is None else str(label)
    return (
        text
        if not text or _NEEDS_NO_QUOTES.fullmatch(text)
        else "'" + text.replace("'", "''") + "'"
    )
