"""A validated dendrogram with the names of its leaves."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.kernels.splits import splits_of
from hsim_dist.trees.linkage import as_linkage

Attribute = str | int | float | bool

# Attributes that say how a tree is to be read.
NO_HEIGHTS = ("heights", "row numbers")
POSITIONAL_LEAVES = ("leaf_names", "row numbers")


class Tree:
    """A hierarchical clustering.

    Parameters
    ----------
    linkage
        A SciPy or fastcluster linkage; MATLAB's three columns; scikit-learn's `children_`;
        a fitted `AgglomerativeClustering`; or hdbscan's single-linkage tree.
    leaves
        The name of each leaf, in the linkage's numbering. Names are kept as text.
    name
        The tree's name in stores and results.
    attrs
        Text, numbers or booleans that describe it. They become coordinates of a result.
    """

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
            linkage = linkage.linkage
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


def as_tree(source: Any, name: str) -> Tree:
    """`source` as a Tree, which is given `name` if it has none."""
    if isinstance(source, Tree) and source.name is not None:
        return source
    return Tree(source, name=name)


def describe(tree: Tree) -> str:
    return "The tree" if tree.name is None else f"Tree {tree.name!r}"


def leaf_count(tree: Tree) -> int:
    return len(tree.linkage) + 1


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
