"""A validated dendrogram with the names of its leaves, and one that is made from labels."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.trees.levels import merges_up_to
from hsim_dist.trees.linkage import as_linkage

Attribute = str | int | float | bool
# A tree's arrays, by the names in `block.COLUMNS`.
Columns = dict[str, NDArray[Any]]
# Each leaf's label as a number from 0, or -1 where it has none.
Codes = NDArray[np.signedinteger[Any]]

# Attributes that say how a tree is to be read.
NO_HEIGHTS = ("heights", "row numbers")
POSITIONAL_LEAVES = ("leaf_names", "row numbers")
UNROOTED = ("rooting", "unrooted")
LOST_LENGTHS = ("lengths", "lost")
# The Newick or NEXUS file that a tree came from.
FILE = "file"
# How many columns of labels a tree was made from: 1 for a partition.
RANKS = "ranks"
# The weight that a tree's file gave it with [&W ...].
WEIGHT = "tree_weight"
# The program that sampled a tree, where the tree's name does not show that one did.
SAMPLER = "sampler"

# MrBayes and ExaBayes name a sample gen.100 or rep.100, and BEAST names it STATE_100.
_SAMPLE_NAME = re.compile(r"(?:^|:)(?:gen|rep|state)[._]?\d", re.IGNORECASE)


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
    lengths
        The length of the branch above each node but the root, in the linkage's numbering. Leave
        it out where the differences of the heights are the lengths.
    """

    # A tree that was stored without its lengths cannot take them from its heights.
    _has_lost_lengths = False
    _picked: PickedLeaves | None = None

    def __init__(
        self,
        linkage: Any,
        leaves: Iterable[Any] | None = None,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        lengths: Any = None,
    ) -> None:
        # The optional columns that the tree has, with a row for each merge.
        self._columns: Columns = {}
        if isinstance(linkage, Tree):
            leaves = linkage.leaves if leaves is None else leaves
            name = linkage.name if name is None else name
            attrs = {**linkage.attrs, **(attrs or {})}
            self._has_lost_lengths = linkage._has_lost_lengths and lengths is None
            if lengths is not None and is_marked(attrs, LOST_LENGTHS):
                del attrs[LOST_LENGTHS[0]]
            self._columns, linkage = dict(linkage._columns), linkage.linkage
        self.name: str | None = None if name is None else str(name)
        who = describe(self)
        self._linkage, has_heights = as_linkage(linkage, who)
        self._leaves = (
            None if leaves is None else checked_leaf_names(leaves, len(self._linkage) + 1, who)
        )
        self.attrs: dict[str, Attribute] = checked_attributes(attrs or {}, who)
        if not has_heights:
            self.attrs.update([NO_HEIGHTS])
        if lengths is not None:
            children = self._linkage[:, :2].astype(np.int64)
            self._columns["lengths"] = _checked_lengths(lengths, self)[children]

    @property
    def linkage(self) -> Floats:
        """The merges in SciPy's form, read-only."""
        self._linkage.flags.writeable = False  # A copy or a pickle comes back writeable.
        return self._linkage

    @property
    def leaves(self) -> tuple[str, ...] | None:
        """The name of each leaf, or None where leaves are known by position."""
        if self._leaves is None and self._picked is not None:
            self._leaves = tuple(self._picked.names[self._picked.places].tolist())
        return self._leaves

    @property
    def lengths(self) -> Floats | None:
        """The branch length above each node but the root, or None where the heights say it all."""
        if "lengths" not in self._columns:
            return None
        lengths = np.empty(2 * len(self._linkage))
        lengths[self._linkage[:, :2].astype(np.int64)] = self._columns["lengths"]
        lengths.flags.writeable = False
        return lengths

    def cut(self, k: int | None = None, *, height: float | None = None) -> Integers:
        """Give the cluster of each leaf, numbered from 0 in the order of their first leaves.

        Parameters
        ----------
        k
            The number of clusters: the first n - k merges are made.
        height
            In place of `k`: every merge whose subtree is no higher than this is made, as in
            SciPy's `fcluster(..., "distance")`.
        """
        if (k is None) == (height is None):
            raise InputError("Give cut either k or height.")
        splits, n = splits_of(self.linkage), leaf_count(self)
        # Each merge that is not made parts two runs of leaves in the tree's order.
        starts_cluster, cluster = np.zeros(n, np.int64), np.empty(n, np.int64)
        starts_cluster[splits.middle[~self._merges_made(k, height)[::-1]]] = 1
        cluster[splits.order] = starts_cluster.cumsum()
        return by_first_leaf(cluster)

    def _merges_made(self, k: Any, height: Any) -> Flags:
        n = leaf_count(self)
        if height is None:
            if isinstance(k, bool) or not hasattr(k, "__index__") or not 1 <= k <= n:
                raise InputError(f"{describe(self)} can be cut into 1 to {n} clusters, not {k!r}.")
            return np.arange(n - 1) < n - int(k)
        if isinstance(height, bool) or not isinstance(height, Real) or math.isnan(height):
            raise InputError(f"height cannot be {height!r}: it should be a number.")
        if is_marked(self.attrs, NO_HEIGHTS):
            raise InputError(f"{describe(self)} has no heights to be cut at. Give k instead.")
        return merges_up_to(self._linkage, float(height))

    def __repr__(self) -> str:
        return f"<Tree {self.name or '(unnamed)'}: {leaf_count(self):,} leaves>"


def tree_with_polytomies(
    linkage: Any,
    added: Any,
    leaves: Iterable[Any] | None = None,
    name: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    lengths: Any = None,
) -> Tree:
    """Make a Tree in which the rows flagged in `added` only make a polytomy binary."""
    tree, flags = Tree(linkage, leaves, name, attrs, lengths), np.array(added, bool)
    if flags.shape != (len(tree.linkage),) or flags[-1]:
        raise InputError(f"{describe(tree)} has polytomies that do not fit its merges.")
    if flags.any():
        tree._columns["added"] = flags
    return tree


def trusted_tree(
    linkage: Floats,
    columns: Columns | None,
    leaves: PickedLeaves | None,
    name: str,
    attrs: dict[str, Attribute],
    has_lost_lengths: bool = False,
) -> Tree:
    """Make a Tree from parts that were checked in bulk. It spells out its leaves when asked."""
    tree = Tree.__new__(Tree)
    tree.name, tree.attrs, tree._linkage, tree._columns = name, attrs, linkage, columns or {}
    tree._picked, tree._leaves, tree._has_lost_lengths = leaves, None, has_lost_lengths
    return tree


def added_merges(tree: Tree) -> Flags:
    """Flag the rows of the linkage that only make a polytomy binary, and so are no clades."""
    added = tree._columns.get("added")
    return np.zeros(leaf_count(tree) - 1, bool) if added is None else added


def has_root_polytomy(tree: Tree) -> bool:
    """Say whether the root has over two children."""
    rows = tree.linkage[-1, :2].astype(np.int64) - leaf_count(tree)
    return bool(added_merges(tree)[rows[rows >= 0]].any())


def optional_columns(tree: Tree) -> Columns:
    """Give the optional columns that a tree has, with a row for each merge."""
    return tree._columns


def has_lost_lengths(tree: Tree) -> bool:
    """Say whether a tree's file had branch lengths that were not stored with it."""
    return tree._has_lost_lengths or is_marked(tree.attrs, LOST_LENGTHS)


def attributes_to_store(tree: Tree) -> dict[str, Attribute]:
    """Check a tree's attributes, which users can change, and add the mark of lost lengths."""
    attrs = checked_attributes(tree.attrs, describe(tree))
    return attrs | dict([LOST_LENGTHS]) if has_lost_lengths(tree) else attrs


def is_sample(name: str, attrs: Mapping[str, Attribute | None]) -> bool:
    """Say whether a tree's name or attributes show that it is a sample from an MCMC run."""
    return bool(attrs.get(SAMPLER) or _SAMPLE_NAME.search(name))


def warn_of_unused_weights(job: str, weights: Iterable[Attribute | None]) -> None:
    """Say that a job counts each tree once, unless the trees' weights are equal or absent."""
    if len({1 if weight is None else weight for weight in weights}) > 1:
        warn(
            f"The trees have weights (the attribute {WEIGHT}), but {job} counts each tree once. "
            "Only a consensus uses them."
        )


def picked_leaves(tree: Tree) -> PickedLeaves | None:
    """Give a tree's leaves as places in a shared table of names, if it has them so."""
    return tree._picked


def as_tree(source: Any, name: str) -> Tree:
    """Make a Tree of `source`, and give it `name` if it has none."""
    if isinstance(source, Tree) and source.name is not None:
        return source
    return Tree(source, name=name)


def describe(tree: Tree) -> str:
    """Name a tree at the start of a message."""
    return "The tree" if tree.name is None else f"Tree {tree.name!r}"


def leaf_count(tree: Tree) -> int:
    """Count a tree's leaves."""
    return len(tree._linkage) + 1


def is_marked(attrs: Mapping[str, Attribute], mark: tuple[str, str]) -> bool:
    """Say whether the attributes hold a mark, such as `NO_HEIGHTS`."""
    return attrs.get(mark[0]) == mark[1]


def checked_attributes(attrs: Mapping[str, Any], who: str) -> dict[str, Attribute]:
    """Give attributes as plain scalars. None and NaN stand for one that the tree lacks."""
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


def by_first_leaf(groups: Integers) -> Integers:
    """Number the groups from 0 in the order of their first leaves."""
    first_leaf = np.full(groups.max() + 1, len(groups))
    np.minimum.at(first_leaf, groups, np.arange(len(groups)))
    return first_leaf.argsort().argsort()[groups]


def _checked_lengths(given: Any, tree: Tree) -> Floats:
    who, count = describe(tree), 2 * len(tree._linkage)
    try:
        lengths = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{who} has lengths that are not numbers.") from None
    if lengths.shape != (count,):
        raise InputError(
            f"{who} needs {count:,} lengths, one for each node but the root in the linkage's "
            f"numbering, but they have the shape {lengths.shape}."
        )
    # A file may give lengths to only some branches, and its tree then has no heights.
    is_bad = np.isinf(lengths) if is_marked(tree.attrs, NO_HEIGHTS) else ~np.isfinite(lengths)
    if is_bad.any():
        node = int(is_bad.argmax())
        raise InputError(f"{who}: the length above node {node} is {lengths[node]}.")
    return lengths


def checked_leaf_names(leaves: Iterable[Any], n: int, who: str) -> tuple[str, ...]:
    """Give n distinct names as text."""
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
    """Give the text that a value stands for as a name: 7, 7.0 and b"7" all name the leaf "7"."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)


class RankTree(Tree):
    """A tree in which the finest groups join at height 0, the next at 1, and so on.

    It keeps only the labels and makes its merges when they are asked for, since they take some
    30 times the memory. `ranks` go from coarse to fine, and have at least two leaves.
    """

    def __init__(
        self,
        ranks: Sequence[Codes],
        leaves: PickedLeaves | None,
        name: str,
        attrs: dict[str, Attribute],
    ) -> None:
        self.name, self.attrs = name, {**attrs, RANKS: len(ranks)}
        self._picked, self._leaves = leaves, None
        self._groups = _groups_by_path(ranks)

    @property
    def _linkage(self) -> Floats:  # type: ignore[override]
        return _merges_of(self)[0]

    @property
    def _columns(self) -> Columns:  # type: ignore[override]
        return _merges_of(self)[1]


def _groups_by_path(ranks: Sequence[Codes]) -> list[Codes]:
    """Number each rank's groups by their first leaves. A group is known by its whole path."""
    groups, paths = [], ranks[0].astype(np.int64) + 1
    for rank, codes in enumerate(ranks):
        if rank:
            paths = np.unique(paths * (int(codes.max()) + 2) + codes + 1, return_inverse=True)[1]
        numbers = by_first_leaf(paths).astype(np.min_scalar_type(-1 - int(paths.max())))
        groups.append(np.where(codes < 0, -1, numbers))
    return groups


@lru_cache(maxsize=2)
def _merges_of(tree: RankTree) -> tuple[Floats, Columns]:
    """Join each group's members one by one, from the finest rank up to the root."""
    n = len(tree._groups[0])
    linkage, added, done = np.empty((n - 1, 4)), np.empty(n - 1, bool), 0
    # Each subtree that is still to be joined has a node, one of its leaves, and a size.
    nodes, leaves, sizes = np.arange(n), np.arange(n), np.ones(n, np.int64)
    for height, by_leaf in enumerate([*tree._groups[::-1], np.zeros(n, np.int8)]):
        order = by_leaf[leaves].argsort(kind="stable")
        nodes, leaves, sizes = nodes[order], leaves[order], sizes[order]
        groups, joins = by_leaf[leaves], np.zeros(len(order) + 1, bool)
        # A subtree without a label at this rank joins nothing, and waits for the next.
        joins[1:-1] = (groups[1:] == groups[:-1]) & (groups[1:] >= 0)
        at = np.flatnonzero(joins)
        rows, right = slice(done, done + len(at)), nodes[at]
        nodes[at] = np.arange(n + rows.start, n + rows.stop)
        sizes = _running_sums(sizes, joins[:-1])
        linkage[rows, 0], linkage[rows, 1] = nodes[at - 1], right
        linkage[rows, 2], linkage[rows, 3], added[rows] = height, sizes[at], joins[at + 1]
        ends, done = np.flatnonzero(~joins[1:]), rows.stop
        nodes, leaves, sizes = nodes[ends], leaves[ends], sizes[ends]
    return linkage, {"added": added} if added.any() else {}


def _running_sums(values: Integers, continues: Flags) -> Integers:
    """Sum up the values, starting afresh at each one that does not continue a run."""
    sums, starts = values.cumsum(), np.flatnonzero(~continues)
    sums -= np.repeat(sums[starts] - values[starts], np.diff(starts, append=len(values)))
    return sums
