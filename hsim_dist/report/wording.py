"""Names, numbers, lists and warnings about cuts, as they appear in sentences."""

from collections.abc import Iterator, Sequence

import xarray as xr

from hsim_dist.arrays import Floats, Integers
from hsim_dist.jobs.cuts import LOPSIDED
from hsim_dist.trees.levels import format_levels


def printable(name: str, most: int = 60) -> str:
    """Keep both ends of a long name, and replace what would spoil a terminal or an SVG."""
    if len(name) > most:
        name = f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in name)


def number(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:,.0f}"
    # 1.00 is kept for equal cuts.
    return f"{min(value, 0.999):.3f}" if 0.995 <= value < 1 - 1e-6 else f"{value:z.2f}"


def percent(share: float) -> str:
    """Round a share, but keep 0% and 100% for none and all."""
    return f"{share if share in (0, 1) else min(max(share, 0.01), 0.99):.0%}"


def p_value(p: float, name: str) -> str:
    """State a p-value. No test here can give less than 0.001."""
    if p <= 0.001:
        return f"{name} is 0.001 or less"
    return f"{name} = {p:.{3 if p < 0.1 else 2}f}"


def named(name: object, value: float) -> str:
    return f"{printable(str(name))} ({number(value)})"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 3, among: int = 0) -> str:
    """Join items with commas. `among` is the count of all, where `items` are only the first."""
    if (count := among or len(items)) > most:
        items = [*items[:most], f"{count - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def level_span(levels: Integers) -> str:
    return f"k = {levels[0]:,} to {levels[-1]:,}" if len(levels) > 1 else f"k = {levels[0]:,}"


def level_list(levels: Integers) -> str:
    runs = format_levels(levels).split(",")
    if len(runs) <= 4:
        return "k = " + listed([run.replace("-", " to ") for run in runs], 4)
    return f"{len(levels):,} levels between k = {levels[0]:,} and {levels[-1]:,}"


def thinning(drawn: int, held: int, noun: str) -> str:
    return f"Thinned to {drawn:,} of {held:,} {noun}." if drawn < held else ""


def height_sentences(summary: xr.Dataset) -> Iterator[str]:
    if "most_clusters" not in summary:
        return
    fewest, most = int(summary["fewest_clusters"]), int(summary["most_clusters"])
    count = f"{f'{fewest:,} to ' if fewest < most else ''}{counted(most, 'cluster')}"
    yield f"Cut at height {float(summary['height']):g}, a tree has {count}."
    if share := float(summary["lopsided_share"]):
        yield (
            f"In {percent(share)} of the trees, one cluster holds at least {LOPSIDED:.0%} of the "
            "leaves: high scores between such cuts mean little."
        )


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
            "there the heights of the merges do not decide the clusters."
        )


def _where(shares: Floats, levels: Integers, trees: int) -> str:
    if trees == 1:
        return level_list(levels)
    fewest, most = (round(share * trees) for share in (shares.min(), shares.max()))
    count = f"up to {most:,}" if fewest < most else f"{most:,}"
    return f"{level_list(levels)}, in {count} of the {trees:,} trees"
