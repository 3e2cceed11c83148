"""What about a tree makes a metric impossible, arbitrary or undefined."""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntFlag

import numpy as np

from hsim_dist.arrays import Flags, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.kernels.forest import by_step
from hsim_dist.kernels.linkage import has_tied_clade
from hsim_dist.metrics.definitions import TreeMetric, tree_metrics_among
from hsim_dist.trees.block import TreeBlock
from hsim_dist.trees.tree import FILE, UNROOTED, Attribute


class Quirk(IntFlag):
    """Receipts hold these numbers. Those of format 1 have the first three only."""

    TIES = 1
    ONE_HEIGHT = 2
    INFINITE_HEIGHT = 4
    TIED_CLADE = 8
    LOOKS_UNROOTED = 16
    # It has a tied clade, and was imported by a release that did not record polytomies.
    LOST_POLYTOMIES = 32


def quirks_of(trees: TreeBlock) -> Integers:
    steps = trees.sizes - 1
    heights = by_step(trees.offsets, trees.heights, int(steps.max()))
    heights[np.arange(steps.max()) >= steps[:, None]] = np.nan
    heights.sort()
    highest = heights[np.arange(len(steps)), steps - 1]
    found = {
        Quirk.TIES: (heights[:, 1:] == heights[:, :-1]).any(axis=1),
        Quirk.ONE_HEIGHT: heights[:, 0] == highest,
        Quirk.INFINITE_HEIGHT: np.isinf(highest),
        Quirk.TIED_CLADE: has_tied_clade(trees.offsets, trees.merges, trees.heights, trees.added),
        Quirk.LOOKS_UNROOTED: trees.root_polytomies(),
    }
    quirks = np.zeros(len(steps), np.int64)
    for quirk, trees_with_it in found.items():
        quirks[trees_with_it] |= quirk
    return quirks


def with_origins(
    quirks: Integers, attrs: Mapping[str, Sequence[Attribute | None]], lacks_polytomies: Flags
) -> Integers:
    """Add what is known of where the trees came from. `attrs` has a value for each tree."""
    quirks = quirks.copy()
    quirks[lacks_polytomies & (quirks & Quirk.TIED_CLADE != 0)] ^= (
        Quirk.TIED_CLADE | Quirk.LOST_POLYTOMIES
    )
    if FILE in attrs:  # a Newick file spells its clades out, whatever their heights
        quirks[[file is not None for file in attrs[FILE]]] &= ~Quirk.TIED_CLADE
    if UNROOTED[0] in attrs:
        quirks[[value == UNROOTED[1] for value in attrs[UNROOTED[0]]]] |= Quirk.LOOKS_UNROOTED
    return quirks


def refuse_missing_heights(
    metrics: Iterable[str], names: Sequence[str], lacks_heights: Flags
) -> None:
    for name, metric in tree_metrics_among(metrics):
        if metric.needs_heights and lacks_heights.any():
            raise InputError(
                f"{name} needs heights, and there are none in {_listed(names, lacks_heights)}. "
                "Give the heights (scikit-learn: compute_distances=True), or use bakers_gamma."
            )


def warn_of_arbitrary_roots(metrics: Sequence[str], names: Sequence[str], unrooted: Flags) -> None:
    """For trees that their file marks as unrooted. The clade counts have a warning of their own."""
    counting = [name for name, metric in tree_metrics_among(metrics) if metric.counts_clades]
    if unrooted.any() and (rooted := [name for name in metrics if name not in counting]):
        warn(
            f"The values of {', '.join(rooted)} depend on the root, which is arbitrary in "
            f"{_listed(names, unrooted)} (marked as unrooted). For unrooted trees, use "
            "robinson_foulds_unrooted."
        )


def warn_of_caveats(
    name: str, metric: TreeMetric, names: Sequence[str], quirks: Integers, any_undefined: bool
) -> None:
    """`names` and `quirks` are those of each tree."""

    def having(quirk: Quirk) -> str:
        return _listed(names, quirks & quirk != 0)

    if metric.needs_root and (trees := having(Quirk.LOOKS_UNROOTED)):
        warn(
            f"{name} counts clades, which depend on the root, but some trees look unrooted (marked "
            f"so, or with over two children at the root): {trees}. For unrooted trees, use "
            "robinson_foulds_unrooted."
        )
    if metric.counts_clades and (trees := having(Quirk.LOST_POLYTOMIES)):
        warn(
            f"{name} may be too high: release 0.1 stored {trees} without a record of polytomies, "
            "so merges that it added count as clades. If they came from Newick or NEXUS files, "
            "import those into a new store and compare that."
        )
    if metric.counts_clades and (trees := having(Quirk.TIED_CLADE)):
        warn(
            f"{name} counts every merge as a clade, though tied heights make some of them "
            f"arbitrary in {trees}."
        )
    if metric.needs_merge_order and (trees := having(Quirk.TIES)):
        warn(
            f"{name} takes the merges in the order written, which tied heights make arbitrary "
            f"in {trees}."
        )
    if not any_undefined:
        return
    causes = []
    if metric.needs_heights and (trees := having(Quirk.ONE_HEIGHT)):
        causes.append(f"all leaves join at one height in {trees}")
    if metric.needs_heights and (trees := having(Quirk.INFINITE_HEIGHT)):
        causes.append(f"there is an infinite height in {trees}")
    if metric.counts_clades:
        causes.append("two trees share fewer than two leaves")
    cause = ", and ".join(causes) or "the trees share too few leaves that join at different heights"
    warn(f"{name} is undefined (NaN) where {cause}.")


def _listed(names: Sequence[str], chosen: Flags) -> str:
    """Empty if none is chosen."""
    positions = np.flatnonzero(chosen)
    first = ", ".join(repr(names[position]) for position in positions[:3])
    if len(positions) < 2:
        return first and f"tree {first}"
    more = f" and {len(positions) - 3:,} more" if len(positions) > 3 else ""
    return f"trees {first}{more}"
