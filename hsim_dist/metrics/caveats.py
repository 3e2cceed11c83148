"""What about a tree makes a metric impossible, arbitrary or undefined, and how a user is told.

`check_trees` speaks before a job, from what an ensemble's catalog says. `warn_of_traits` speaks
after it, from the traits that its tasks found in the trees.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import IntFlag
from typing import Protocol

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.kernels.forest import by_step
from hsim_dist.kernels.linkage import has_tied_clade
from hsim_dist.metrics.definitions import METRICS, TREE_METRICS, Use, uses_of
from hsim_dist.trees.block import TreeBlock
from hsim_dist.trees.tree import FILE, NO_HEIGHTS, RANKS, UNROOTED, Attribute

Attributes = Mapping[str, Sequence[Attribute | None]]

# Files with few decimals miss an ultrametric tree by up to this share of its height.
_ROUNDING = 1e-4
# Raw distances follow the shared leaves once these vary by this share of their mean.
_UNEQUAL = 0.15
_TREES_SAMPLED, _LEAVES_AT_A_TIME = 64, 2**21
_FROM_HEIGHTS = Use.LEVELS | Use.HEIGHTS | Use.MERGE_ORDER
_IGNORE_THE_ROOT = (
    "For unrooted trees, use robinson_foulds_unrooted, weighted_robinson_foulds, branch_score or "
    "clustering_information."
)


class Trait(IntFlag):
    """What can be amiss with a tree. Receipts hold these numbers, so they must not change."""

    TIES = 1
    ONE_HEIGHT = 2
    INFINITE_HEIGHT = 4
    TIED_CLADE = 8
    # It is marked as unrooted, or its root has over two children.
    LOOKS_UNROOTED = 16
    # It has a tied clade, and was stored without a record of its polytomies.
    LOST_POLYTOMIES = 32
    MARKED_UNROOTED = 64
    # It came from a file, and its heights are derived from lengths that do not fit them.
    NOT_ULTRAMETRIC = 128


class _Selection(Protocol):
    def block(self) -> TreeBlock: ...


class Trees(Protocol):
    """What the checks read of an ensemble's catalog. Each has a value for every tree."""

    @property
    def names(self) -> Sequence[str]: ...
    @property
    def sizes(self) -> Integers: ...
    @property
    def attrs(self) -> Attributes: ...
    @property
    def lost_lengths(self) -> Flags: ...
    def pick(self, positions: Integers) -> _Selection: ...


class Ensemble(Trees, Protocol):
    """Trees with one list of leaf names, which is empty if the leaves are known by position."""

    @property
    def leaf_names(self) -> Sequence[str]: ...


def traits_of(trees: TreeBlock, metrics: Iterable[str] = tuple(METRICS)) -> Integers:
    """Find the traits of each tree that bear on these metrics."""
    uses = uses_of(metrics)
    traits = Trait.LOOKS_UNROOTED.value * trees.root_polytomies()
    if uses & Use.CLADES:
        tied = has_tied_clade(trees.offsets, trees.merges, trees.heights, trees.added)
        traits |= Trait.TIED_CLADE.value * tied
    if uses & (Use.HEIGHTS | Use.LENGTHS):
        lowest, highest = _extreme_heights(trees)
        traits |= Trait.ONE_HEIGHT.value * (lowest == highest)
        traits |= Trait.INFINITE_HEIGHT.value * np.isinf(highest)
    if uses & Use.MERGE_ORDER:
        steps = trees.sizes - 1
        heights = by_step(trees.offsets, trees.heights, int(steps.max()))
        heights[np.arange(steps.max()) >= steps[:, None]] = np.nan
        heights.sort()
        traits |= Trait.TIES.value * (heights[:, 1:] == heights[:, :-1]).any(axis=1)
    if uses & _FROM_HEIGHTS and trees.lengths is not None:
        misfits = np.abs(trees.lengths - trees.height_differences()).ravel()
        worst = np.fmax.reduceat(misfits, 2 * trees.offsets[:-1])
        traits |= Trait.NOT_ULTRAMETRIC.value * (worst > _ROUNDING * _extreme_heights(trees)[1])
    return traits


def _extreme_heights(trees: TreeBlock) -> tuple[Floats, Floats]:
    """Return each tree's lowest and highest merge, passing over its unused last row."""
    borders = np.column_stack([trees.offsets[:-1], trees.offsets[1:] - 1]).ravel()
    lowest, highest = (f.reduceat(trees.heights, borders)[::2] for f in (np.minimum, np.maximum))
    return lowest, highest


def with_origins(traits: Integers, attrs: Attributes, lacks_polytomies: Flags) -> Integers:
    """Amend the traits by what is known of where the trees came from."""
    traits = traits.copy()
    is_tied = traits & Trait.TIED_CLADE != 0
    traits[lacks_polytomies & is_tied] ^= Trait.TIED_CLADE | Trait.LOST_POLYTOMIES
    from_file, from_labels = (~_marked(attrs, (key, None), len(traits)) for key in (FILE, RANKS))
    # A file spells its clades out, whatever their heights, and only there are heights derived.
    traits[from_file] &= ~Trait.TIED_CLADE
    traits[~from_file | _marked(attrs, NO_HEIGHTS, len(traits))] &= ~Trait.NOT_ULTRAMETRIC
    traits[from_labels] &= ~(Trait.LOOKS_UNROOTED | Trait.TIED_CLADE)
    traits[_marked(attrs, UNROOTED, len(traits))] |= Trait.LOOKS_UNROOTED | Trait.MARKED_UNROOTED
    return traits


def check_trees(metrics: Sequence[str], trees: Trees) -> None:
    """Refuse trees that lack what a metric needs, and warn of those that are marked as unrooted."""
    names = trees.names
    no_heights, unrooted = (_marked(trees.attrs, m, len(names)) for m in (NO_HEIGHTS, UNROOTED))
    if (using := _using(metrics, Use.HEIGHTS)) and no_heights.any():
        raise InputError(
            f"{using} needs heights, and there are none in {_listed(names, no_heights)}. "
            "Give the heights (scikit-learn: compute_distances=True), or use bakers_gamma."
        )
    if using := _using(metrics, Use.LENGTHS):
        if trees.lost_lengths.any():
            raise InputError(
                f"Branch lengths are needed for {using}, but an earlier release did not keep those "
                f"of {_listed(names, trees.lost_lengths)}. Import the files again into a new store."
            )
        if (lacking := _without_lengths(trees, np.flatnonzero(no_heights))).any():
            raise InputError(
                f"Branch lengths are needed for {using}, and some or all are missing in "
                f"{_listed(names, lacking)}. robinson_foulds_unrooted and clustering_information "
                "need none."
            )
    if (using := _using(metrics, Use.ROOT)) and unrooted.any():
        warn(
            f"The values of {using} depend on the root, which is arbitrary in "
            f"{_listed(names, unrooted)} (marked as unrooted). {_IGNORE_THE_ROOT}"
        )


def _without_lengths(trees: Trees, without_heights: Integers) -> Flags:
    """Flag the trees that have no lengths of their own either, as soon as some are found."""
    lacking = np.zeros(len(trees.names), bool)
    count = max(_LEAVES_AT_A_TIME // int(trees.sizes.max()), 1)
    for first in range(0, len(without_heights), count):
        positions = without_heights[first : first + count]
        block = trees.pick(positions).block()
        known = (
            np.zeros(len(block.merges))
            if block.lengths is None
            else np.isfinite(block.lengths).sum(axis=1)
        )
        lacking[positions] = np.add.reduceat(known, block.offsets[:-1]) < 2 * block.sizes - 2
        if lacking.any():
            break
    return lacking


def warn_of_unequal_leaves(
    metrics: Sequence[str], sides: Sequence[Ensemble], normalize: bool
) -> None:
    """Warn where raw distances follow the shared leaves, in one ensemble or between two."""
    sums = [name for name in metrics if name in TREE_METRICS and TREE_METRICS[name].has_total]
    raw = ([] if normalize else sums) + [name for name in metrics if name == "branch_score"]
    is_uniform = all(side.sizes.min() >= len(side.leaf_names) for side in sides)
    if not raw or is_uniform or not all(side.leaf_names for side in sides):
        return
    rows, *others = (_some_leaf_sets(side) for side in sides)
    pairs = itertools.product(rows, *others) if others else itertools.combinations(rows, 2)
    shared = np.array([len(a & b) for a, b in pairs])
    if len(shared) and shared.std() > _UNEQUAL * shared.mean():
        warn(
            f"Some pairs of trees share {shared.min():,} leaves and others {shared.max():,}, so "
            f"the values of {', '.join(raw)} mostly measure how many leaves two trees share. "
            f"With `normalize=True`, {', '.join(sums) or 'weighted_robinson_foulds'} is divided by "
            "the two trees' total."
        )


def _some_leaf_sets(trees: Ensemble) -> list[set[str]]:
    """Return the leaves of a fixed random sample of the trees, which is smaller for large ones."""
    count = int(np.clip(math.isqrt(_LEAVES_AT_A_TIME // trees.sizes.max()), 4, _TREES_SAMPLED))
    positions = np.random.default_rng(0).permutation(len(trees.names))[:count]
    block, names = trees.pick(np.sort(positions)).block(), np.array(trees.leaf_names, object)
    return [set(names[block.leaves_of(tree)]) for tree in range(len(positions))]


def warn_of_traits(
    metrics: Sequence[str], names: Sequence[str], traits: Integers, undefined: Collection[str]
) -> None:
    """Warn of the traits that bear on these metrics, and say why some of them are `undefined`."""

    def having(trait: Trait) -> str:
        return _listed(names, traits & trait != 0)

    rooting = traits & (Trait.LOOKS_UNROOTED | Trait.MARKED_UNROOTED)
    trees = _listed(names, rooting == Trait.LOOKS_UNROOTED)
    if trees and (using := _using(metrics, Use.ROOT)):
        warn(
            f"The values of {using} depend on the root, but some trees look unrooted, with over "
            f"two children at the root: {trees}. {_IGNORE_THE_ROOT}"
        )
    if using := _using(metrics, _FROM_HEIGHTS):
        warn_of_derived_heights(f"the values of {using}", names, traits)
    for use, trait, message in _CAVEATS:
        if (using := _using(metrics, use)) and (trees := having(trait)):
            warn(message.format(metrics=using, trees=trees))
    for name in metrics:
        if name in undefined:
            warn(f"{name} is undefined (NaN) where {_why_undefined(METRICS[name].uses, having)}.")


def warn_of_derived_heights(results: str, names: Sequence[str], traits: Integers) -> None:
    """Warn that these `results` rest on heights which the trees' files did not give."""
    if trees := _listed(names, traits & Trait.NOT_ULTRAMETRIC != 0):
        warn(
            f"Some trees are not ultrametric ({trees}), so {results} rest on a convention: a "
            "node's height is its greatest distance to a leaf."
        )


_CAVEATS = (
    (
        Use.CLADES,
        Trait.LOST_POLYTOMIES,
        "{metrics} may be wrong: release 0.1 stored {trees} without a record of polytomies, so "
        "merges that it added count as clades. If they came from Newick or NEXUS files, import "
        "those into a new store and use that.",
    ),
    (
        Use.CLADES,
        Trait.TIED_CLADE,
        "{metrics} counts every merge as a clade, though tied heights make some of them arbitrary "
        "in {trees}.",
    ),
    (
        Use.MERGE_ORDER,
        Trait.TIES,
        "{metrics} takes the merges in the order written, which tied heights make arbitrary in "
        "{trees}.",
    ),
)


def _why_undefined(uses: Use, having: Callable[[Trait], str]) -> str:
    causes = []
    if uses & Use.HEIGHTS and (trees := having(Trait.ONE_HEIGHT)):
        causes.append(f"all leaves join at one height in {trees}")
    if uses & (Use.HEIGHTS | Use.LENGTHS) and (trees := having(Trait.INFINITE_HEIGHT)):
        causes.append(f"there is an infinite height in {trees}")
    if causes:
        return ", and ".join(causes)
    if uses & Use.CLASSES:
        return "a tree has no two leaves of one class"
    if uses & (Use.CLADES | Use.LENGTHS):
        return "two trees share fewer than two leaves, or `normalize` finds nothing to divide by"
    return "the trees share too few leaves that join at different heights"


def _using(metrics: Iterable[str], use: Use) -> str:
    return ", ".join(name for name in metrics if METRICS[name].uses & use)


def _marked(attrs: Attributes, mark: tuple[str, str | None], trees: int) -> Flags:
    """Flag the trees whose attribute has this value, where None stands for lacking it."""
    key, wanted = mark
    if key not in attrs:
        return np.full(trees, wanted is None)
    return np.array([value == wanted for value in attrs[key]])


def _listed(names: Sequence[str], chosen: Flags) -> str:
    """Name the first few chosen trees, or return an empty text if there are none."""
    positions = np.flatnonzero(chosen)
    first = ", ".join(repr(names[position]) for position in positions[:3])
    if len(positions) < 2:
        return first and f"tree {first}"
    more = f" and {len(positions) - 3:,} more" if len(positions) > 3 else ""
    return f"trees {first}{more}"
