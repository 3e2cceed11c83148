"""A validated dendrogram with the names of its leaves."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import InputError
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.trees.linkage import as_linkage

Attribute = str | int | float | bool

# Attributes that say how a tree is to be read.
NO_HEIGHTS = ("heights", "row numbers")
POSITIONAL_LEAVES = ("leaf_names", "row numbers")
UNROOTED = ("rooting", "unrooted")
# The attribute that names the Newick or NEXUS file that a tree came from.
FILE = "file"


class PickedLeaves(NamedTuple):
    """A tree's leaves as places in a table of distinct names, which many trees share."""

    names: NDArray[np.object_]
    places: Indices


class Tree:
    """A hierarchical clustering.

    Parameters
    ----------
    linkage
        A SciPy or fastcluster linkage; MATLAB's three columns; scikit-learn's `children_`;
        a fitted `AgglomerativeClustering` or `Genie`; or hdbscan's single-linkage tree.
    leaves
        The name of each leaf, in the linkage's numbering. Names are kept as text.
    name
        The tree's name in stores and results.
    attrs
        Text, numbers or booleans that describe it. They become coordinates of a result.
    """

    _added: Flags | None = None
    _picked: PickedLeaves | None = None

    def __init__(
        self,
        linkage: Any,
        leaves: Iterable[Any] | None = None,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(linkage, Tree):
            leaves = linkage.leaves if leaves is None else leaves
            name = linkage.name if name is None else name
            attrs = {**linkage.attrs, **(attrs or {})}
            self._added, linkage = linkage._added, linkage.linkage
        self.name: str | None = None if name is None else str(name)
        who = describe(self)
        self._linkage, has_heights = as_linkage(linkage, who)
        self._leaves = None if leaves is None else _leaf_names(leaves, len(self._linkage) + 1, who)
        self.attrs: dict[str, Attribute] = checked_attributes(attrs or {}, who)
        if not has_heights:
            self.attrs.update([NO_HEIGHTS])

    @property
    def linkage(self) -> Floats:
        """The merges in SciPy's form, read-only."""
        self._linkage.flags.writeable = False  # a copy or a pickle comes back writeable
        return self._linkage

    @property
    def leaves(self) -> tuple[str, ...] | None:
        """The name of each leaf, or None where leaves are known by position."""
        if self._leaves is None and self._picked is not None:
            self._leaves = tuple(self._picked.names[self._picked.places].tolist())
        return self._leaves

    def cut(self, k: int) -> Integers:
        """The cluster of each leaf after the first n - k merges, numbered by first leaf from 0."""
        n = leaf_count(self)
        if isinstance(k, bool) or not hasattr(k, "__index__") or not 1 <= k <= n:
            raise InputError(f"{describe(self)} can be cut into 1 to {n} clusters, not {k!r}.")
        splits = splits_of(self.linkage)
        cluster = np.empty(n, np.int64)
        cluster[splits.order] = splits.labels(int(k))
        first_leaf = np.full(k, n)
        np.minimum.at(first_leaf, cluster, np.arange(n))
        return first_leaf.argsort().argsort()[cluster]

    def __repr__(self) -> str:
        return f"<Tree {self.name or '(unnamed)'}: {leaf_count(self):,} leaves>"


def tree_with_polytomies(
    linkage: Any,
    added: Any,
    leaves: Iterable[Any] | None = None,
    name: str | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Tree:
    """A Tree in which the rows flagged in `added` only make a polytomy binary."""
    tree, flags = Tree(linkage, leaves, name, attrs), np.array(added, bool)
    if flags.shape != (len(tree.linkage),) or flags[-1]:
        raise InputError(f"{describe(tree)} has polytomies that do not fit its merges.")
    tree._added = flags if flags.any() else None
    return tree


def trusted_tree(
    linkage: Floats,
    added: Flags | None,
    leaves: PickedLeaves | None,
    name: str,
    attrs: dict[str, Attribute],
) -> Tree:
    """A Tree from parts that were checked in bulk. It spells out its leaves only when asked."""
    tree = Tree.__new__(Tree)
    tree.name, tree.attrs, tree._linkage = name, attrs, linkage
    tree._added, tree._picked, tree._leaves = added, leaves, None
    return tree


def added_merges(tree: Tree) -> Flags:
    """Whether each row of the linkage only makes a polytomy binary, and so is no clade."""
    return np.zeros(len(tree._linkage), bool) if tree._added is None else tree._added


def picked_leaves(tree: Tree) -> PickedLeaves | None:
    return tree._picked


def as_tree(source: Any, name: str) -> Tree:
    """`source` as a Tree, which is given `name` if it has none."""
    if isinstance(source, Tree) and source.name is not None:
        return source
    return Tree(source, name=name)


def describe(tree: Tree) -> str:
    return "The tree" if tree.name is None else f"Tree {tree.name!r}"


def leaf_count(tree: Tree) -> int:
    return len(tree._linkage) + 1


def is_marked(attrs: Mapping[str, Attribute], mark: tuple[str, str]) -> bool:
    return attrs.get(mark[0]) == mark[1]


def checked_attributes(attrs: Mapping[str, Any], who: str) -> dict[str, Attribute]:
    """Plain scalars; None and NaN stand for an attribute that the tree lacks."""
    checked = {}
    for key, given in attrs.items():
        value = given.item() if isinstance(given, np.generic) else given
        if value is None or (isinstance(value, float) and math.isnan(value)):
            continue
        if not isinstance(key, str) or not isinstance(value, Attribute):
            raise InputError(
                f"{who} has the attribute {key!r} = {given!r}. "
                "An attribute has a text name and is text, a number or a boolean."
            )
        checked[key] = value
    return checked


def _leaf_names(leaves: Iterable[Any], n: int, who: str) -> tuple[str, ...]:
    names = tuple(leaves.tolist() if isinstance(leaves, np.ndarray) else leaves)
    if len(names) != n:
        raise InputError(f"{who} has {n:,} leaves but {len(names):,} leaf names.")
    if set(map(type, names)) != {str}:
        names = tuple(leaf_name(name) for name in names)
    distinct = set(names)
    if "" in distinct:
        raise InputError(f"{who}: leaf {names.index('')} (counting from 0) has no name.")
    if len(distinct) != n:
        name, times = Counter(names).most_common(1)[0]
        raise InputError(
            f"{who} has the leaf name {name!r} {times} times. Leaves are matched by name, so each "
            "needs its own."
        )
    return names


def leaf_name(value: Any) -> str:
    """The text that a value stands for as a name: 7, 7.0 and b"7" all name the leaf "7"."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)
