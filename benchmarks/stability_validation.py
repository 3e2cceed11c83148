"""How often `suggested_k` is right: on Wine, on blobs, and on noise that has no clusters.

python benchmarks/stability_validation.py [--small] [--seeds N] [--first-seed S]
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from hsim_dist.formats.tables.reading import read_table
from hsim_dist.jobs.stability.gather import gather
from hsim_dist.jobs.stability.job import shared_record
from hsim_dist.jobs.stability.options import StabilityOptions
from hsim_dist.jobs.stability.schedule import schedule_of
from hsim_dist.jobs.stability.study import study_of

WINE = Path(__file__).parent.parent / "configs" / "data" / "wine.csv"
METHODS, COLUMNS, ROWS = ("ward", "average", "single"), (2, 5, 20), 150


class Receipts(dict):
    """Stands in for the store: thousands of small studies need no cluster and no disk."""

    result_of = dict.__getitem__


def run_study(data, **options):
    """The variables and attributes of hs.stability, from the same tasks."""
    chosen = StabilityOptions(**options)
    table, receipts = read_table(data, chosen), Receipts()
    schedule = schedule_of(study_of(table, chosen), table, chosen.replicates, None)
    receipts.shared = shared_record(table, schedule)
    for stage in schedule.stages():
        for task in stage.tasks(set()):
            receipts[task.name] = task.run(receipts)
    variables, attributes = gather(schedule, receipts)
    return {name: values for name, (_, values) in variables.items()} | attributes


def blobs(separation, outliers, random, columns):
    """2 to 6 unit Gaussians of unequal sizes, whose closest centres are `separation` apart."""
    count = int(random.integers(2, 7))
    while True:
        centres = random.normal(size=(count, columns))
        apart = np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(count, 1)]
        if apart.max() < 3 * apart.min():
            break
    centres *= separation / apart.min()
    weights = random.uniform(1, 2, count)
    data = centres[random.choice(count, ROWS, p=weights / weights.sum())]
    data += random.normal(size=data.shape)
    reach = np.linalg.norm(data - data.mean(axis=0), axis=1).max()
    directions = random.normal(size=(outliers, columns))
    far = data.mean(axis=0) + 4 * reach * directions / np.linalg.norm(directions, axis=1)[:, None]
    return np.vstack([data, far]), count


def blobs_in_line(random, columns):
    """Noise with their covariance is long and thin, which makes it stable itself."""
    count = int(random.integers(2, 5))
    data = random.normal(size=(ROWS, columns))
    data[:, 0] += 20 * (np.arange(ROWS) % count)
    return data, count


def noise(draw, random, columns):
    return getattr(random, draw)(size=(ROWS, columns)), 0


def correlated_noise(random, columns):
    return random.normal(size=(ROWS, columns)) @ random.normal(size=(columns, columns)), 0


CASES = {
    "blobs 10 apart": partial(blobs, 10, 0),
    "blobs 6 apart": partial(blobs, 6, 0),
    "blobs 4 apart": partial(blobs, 4, 0),
    "blobs 20 apart, in a line": blobs_in_line,
    "blobs 10 apart, 1 far outlier": partial(blobs, 10, 1),
    "blobs 10 apart, 3 far outliers": partial(blobs, 10, 3),
    "Gaussian noise": partial(noise, "normal"),
    "correlated Gaussian noise": correlated_noise,
    "uniform noise": partial(noise, "uniform"),
    "lognormal noise": partial(noise, "lognormal"),
}


def studies(seeds, dimensions):
    """The case, columns, method, true number of clusters and result of each study."""
    wine = pd.read_csv(WINE, index_col="sample").drop(columns="class")
    for seed in range(seeds.start, seeds.start + 3 * len(seeds)):
        yield "Wine, standardized", 13, "ward", 3, run_study(wine, standardize=True, seed=seed)
    for (number, case), columns, seed in product(enumerate(CASES), dimensions, seeds):
        data, truth = CASES[case](np.random.default_rng([seed, number, columns]), columns)
        for method in METHODS:
            yield case, columns, method, truth, run_study(data, method=method, seed=seed)


def clusters_found(result):
    """Outliers apart. The default levels start at 2."""
    return result["suggested_k"] and int(result["main_clusters"][result["suggested_k"] - 2])


def show(outcomes):
    frame = pd.DataFrame(outcomes, columns=["data", "columns", "method", "truth", "found"])
    frame["right"] = frame.found == frame.truth
    frame["wrong"] = ~frame.right & (frame.found > 0)
    print("Right / a wrong k; the rest gave 0 where there are clusters.\n")
    print("| data | columns | studies | " + " | ".join(METHODS) + " |\n" + "|---" * 6 + "|")
    for (case, columns), some in frame.groupby(["data", "columns"], sort=False):
        by_method = [some[some.method == method] for method in METHODS]
        cells = [f"{m.right.sum()} / {m.wrong.sum()}" if len(m) else "" for m in by_method]
        print(f"| {case} | {columns} | {len(by_method[0])} | " + " | ".join(cells) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a smoke run")
    parser.add_argument("--seeds", type=int, default=20, help="for each case; Wine gets thrice")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + (1 if given.small else given.seeds))
    found = studies(seeds, COLUMNS[:1] if given.small else COLUMNS)
    show([(*facts, clusters_found(result)) for *facts, result in found])


if __name__ == "__main__":
    main()
