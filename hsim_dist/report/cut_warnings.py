"""Sentences on where cuts are tied or lopsided."""

from collections.abc import Iterator

import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.jobs.cut_facts import LOPSIDED
from hsim_dist.report.wording import level_list


def cut_warnings(summary: xr.Dataset) -> Iterator[str]:
    levels, trees = summary["k"].values, int(summary["trees_cut"])
    lopsided, tied = summary["lopsided_share"].values, summary["tied_share"].values
    if (found := (lopsided > 0) & (levels > 1)).any():
        yield (
            f"One cluster holds at least {LOPSIDED:.0%} of the leaves at "
            f"{_where(lopsided[found], levels[found], trees)}: "
            "high scores between such cuts mean little."
        )
    if (found := tied > 0).any():
        yield (
            f"Cuts are tied at {_where(tied[found], levels[found], trees)}: "
            "there the order of the merges decides the clusters, not their heights."
        )


def _where(shares: Floats, levels: Integers, trees: int) -> str:
    if trees == 1:
        return level_list(levels)
    fewest, most = (round(share * trees) for share in (shares.min(), shares.max()))
    count = f"up to {most:,}" if fewest < most else f"{most:,}"
    return f"{level_list(levels)}, in {count} of the {trees:,} trees"
