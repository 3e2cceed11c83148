"""How often monitor flags a change and a quiet night, and what a night costs after many.

python benchmarks/monitor_rates.py rates --series 100
python benchmarks/monitor_rates.py cost --trees 10000
python benchmarks/monitor_rates.py stocks stockdata.rda    # from R's package huge
"""

import argparse
import tempfile
import time
from pathlib import Path

import fastcluster
import numpy as np
import pandas as pd
import rdata

import hsim_dist as hs

NIGHTS, CHANGE = 20, 14
EVENTS = ("move", "move together", "merge", "split", "drift")
# The number of groups, and the mean distance between their centres in standard deviations.
SETTINGS = {
    "6 separate groups": (6, 14),
    "15 separate groups": (15, 14),
    "6 close groups": (6, 7),
    "6 overlapping groups": (6, 4),
}


def series(seed, event, groups=6, distance=14, items=300, nights=NIGHTS, change=CHANGE):
    """Ward trees with fresh noise and 2% new items each night, and the items that moved."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(groups + 1, 10)) * distance / np.sqrt(20)
    group, ids = rng.integers(groups, size=items), np.arange(items)
    trees, moved, start = [], [], centres[1].copy()
    for night in range(nights):
        new = rng.choice(items, items // 50, replace=False)
        ids[new] = ids.max() + 1 + np.arange(len(new))
        group[new] = rng.integers(groups, size=len(new))
        old = np.setdiff1d(np.arange(items), new)
        if event == "drift":
            centres[1] = start + (centres[0] - start) * night / nights
        elif night == change and event == "move":
            moved = rng.choice(old, items // 10, replace=False)
            group[moved] = (group[moved] + rng.integers(1, groups, len(moved))) % groups
        elif night == change and event == "move together":
            moved = old[group[old] == 0][: items // 10]
            group[moved] = 1
        elif night == change and event == "merge":
            centres[1] = centres[0]
        elif night == change and event == "split":
            group[np.flatnonzero(group == 0)[::2]] = groups
        names = [f"item{number}" for number in ids]
        if night == change:
            moved = [names[at] for at in moved]
        linkage = fastcluster.linkage(centres[group] + rng.normal(size=(items, 10)), "ward")
        trees.append(hs.Tree(linkage, names, f"night-{night:05}"))
    return trees, moved


def outcome(seed, event, setting):
    trees, moved = series(seed, event, *setting)
    result = hs.monitor(trees, progress=False)
    changed, right = result["changed"].values, np.nan
    if moved and changed[CHANGE]:
        changes = result["leaf_change"].sel(change=trees[CHANGE].name).to_series()
        right = changes.nlargest(len(moved)).index.isin(moved).mean()
    if event == "drift":
        return {"flagged": changed.any()}
    # The first three trees are never judged, so they do not count as quiet nights.
    quiet = np.delete(changed, CHANGE)[3:]
    return {"flagged": changed[CHANGE], "top movers right": right, "quiet flagged": quiet.mean()}


def rates(count, seed):
    rows = {
        (name, event): pd.DataFrame(
            [outcome([seed, at, number], event, setting) for number in range(count)]
        ).mean()
        for name, setting in SETTINGS.items()
        for at, event in enumerate(EVENTS)
    }
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3f}".format))


def cost(most):
    """One night: append a tree, extend the result, and give its findings."""
    for count in (10, most):
        trees, _ = series(0, "none", nights=count + 5, change=-1)
        with tempfile.TemporaryDirectory() as folder:
            store, out, seconds = Path(folder, "trees"), Path(folder, "monitor"), []
            hs.write_ensemble(store, trees[:count])
            hs.monitor(store, out, progress=False)
            for tree in trees[count:]:
                start = time.perf_counter()
                hs.write_ensemble(store, [tree], append=True)
                hs.findings(hs.monitor(store, out, progress=False))
                seconds.append(time.perf_counter() - start)
        print(f"a night after {count:,} trees: {np.median(seconds):.3f} s")


def stocks(path, window, step):
    """Ward trees of the correlations of daily returns, in a window that rolls on."""
    data = rdata.read_rda(path, default_encoding="ascii")["stockdata"]
    returns = np.diff(np.log(np.asarray(data["data"])), axis=0)
    # A split of a share is a jump in its price, which ranks make harmless.
    names, trees = np.asarray(data["info"]).ravel("F")[: returns.shape[1]], []
    for day in range(window, len(returns), step):
        ranks = returns[day - window : day].argsort(axis=0).argsort(axis=0)
        trees.append(hs.Tree(fastcluster.linkage(ranks.T, "ward"), names, f"day-{day}"))
    result = hs.monitor(trees, progress=False)
    print(
        f"{int(result['changed'].sum())} of {len(trees)} trees changed",
        *hs.findings(result),
        sep="\n",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["rates", "cost", "stocks"])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--series", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trees", type=int, default=10_000)
    parser.add_argument("--window", type=int, default=60)
    parser.add_argument("--step", type=int, default=60)
    given = parser.parse_args()
    if given.measure == "rates":
        rates(given.series, given.seed)
    elif given.measure == "cost":
        cost(given.trees)
    else:
        stocks(given.file, given.window, given.step)
