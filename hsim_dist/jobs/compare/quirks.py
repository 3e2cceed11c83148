"""The warnings of the whole-tree metrics, from what the tasks that read the trees found."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.metrics.caveats import Quirk, warn_of_caveats, with_origins
from hsim_dist.metrics.definitions import tree_metrics_among
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location
from hsim_dist.store.receipts import read_receipt
from hsim_dist.trees.tree import UNROOTED


def warn_of_quirks(
    metrics: Iterable[str],
    location: Location,
    tasks: Iterable[str],
    trees: Sequence[tuple[Catalog, Integers]],
    undefined: Collection[str],
) -> None:
    """The `tasks` read the trees at these positions of these ensembles, in this order."""
    if not (tree_metrics := tree_metrics_among(metrics)):
        return
    quirks = with_origins(
        np.concatenate([_found_by(location, task) for task in tasks]),
        np.concatenate([catalog.marked(UNROOTED)[positions] for catalog, positions in trees]),
        np.concatenate([catalog.lacks_polytomies[positions] for catalog, positions in trees]),
    )
    names = [catalog.names[at] for catalog, positions in trees for at in positions.tolist()]
    for name, metric in tree_metrics:
        warn_of_caveats(name, metric, names, quirks, name in undefined)


def _found_by(location: Location, task: str) -> Integers:
    receipt = read_receipt(location, task, with_arrays=False)
    quirks = np.array(receipt.result["quirks"], np.int64)
    if receipt.version == 1:  # which tells only that some heights are tied
        quirks[quirks & Quirk.TIES != 0] |= Quirk.TIED_CLADE
    return quirks
