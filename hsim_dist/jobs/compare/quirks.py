"""The warnings of the whole-tree metrics, from what the tasks that read the trees found."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.metrics.caveats import Quirk, warn_of_caveats, with_origins
from hsim_dist.metrics.definitions import tree_metrics_among
from hsim_dist.store.ensemble import Catalog
from hsim_dist.store.location import Location
from hsim_dist.store.receipts import read_receipt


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
    found = np.concatenate([_found_by(location, task) for task in tasks])
    names: list[str] = []
    for catalog, positions in trees:
        own = slice(len(names), len(names) + len(positions))
        of_all = np.zeros(len(catalog), np.int64)
        of_all[positions] = found[own]
        found[own] = with_origins(of_all, catalog.attrs, catalog.lacks_polytomies)[positions]
        names += [catalog.names[position] for position in positions.tolist()]
    for name, metric in tree_metrics:
        warn_of_caveats(name, metric, names, found, name in undefined)


def _found_by(location: Location, task: str) -> Integers:
    receipt = read_receipt(location, task, with_arrays=False)
    quirks = np.array(receipt.result["quirks"], np.int64)
    if receipt.version == 1:  # which tells only that some heights are tied
        quirks[quirks & Quirk.TIES != 0] |= Quirk.TIED_CLADE
    return quirks
