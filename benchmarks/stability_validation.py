"""How often `suggested_k` is right: on labelled sets, on noise with no clusters, and on blobs.

python benchmarks/stability_validation.py [FOLDER] [--parts labelled,real,noise,...] [--small]

FOLDER holds sets in the layout of Gagolewski's clustering-data-v1: NAME.data.gz and
NAME.labels0.gz, NAME.labels1.gz, ... in any subfolder. HDBSCAN and the silhouette run beside them.
Real tables are NAME.npz there, with the rows as X and their classes as y.
"""

import argparse
import warnings
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import stability_tables as tables
from hdbscan import HDBSCAN
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score, silhouette_score

import hsim_dist as hs
from hsim_dist.formats.tables.reading import read_table
from hsim_dist.jobs.options import StabilityOptions
from hsim_dist.jobs.stability import replicates, rule, tasks
from hsim_dist.jobs.stability.job import shared_record
from hsim_dist.jobs.stability.study import study_of

WINE = Path(__file__).parent.parent / "configs" / "data" / "wine.csv"
LEVELS, COLUMNS, HDBSCAN_SIZES = "2-24", (2, 5, 20), (5, 10, 15)


class Answer(NamedTuple):
    k: int = 0
    main_clusters: int = 0
    membership: np.ndarray | None = None


class Receipts(dict):
    """Stands in for the workspace of a study's tasks."""

    result_of = dict.__getitem__

    def run(self, task):
        self[task.name] = task.run(self)


def answers(data, method="auto", **options):
    """Return what hs.stability suggests with `method` and with each of its candidates.

    It runs the study's own tasks, but only those that the suggestion depends on.
    """
    chosen = StabilityOptions(method=method, **options)
    table, receipts = read_table(data, chosen, [chosen.distance]), Receipts()
    study = study_of(table, chosen)
    receipts.shared = shared_record(table, study)
    for task in (*replicates.search_tasks(study), replicates.reference_task(study)):
        receipts.run(task)
    receipts.run(tasks.structure_task(study))
    found, p = defaultdict(Answer), tasks.read_structure(study, receipts).p
    if p > rule.SIGNIFICANT:
        return found
    for batch in study.batches():
        receipts.run(replicates.batch_task(study, batch))
    candidates = tasks.read_evidence(study, replicates.read_tallies(study, receipts), receipts)
    references = replicates.read_references(study, receipts)
    for recipe, facts, whole in zip(study.candidates, candidates, references, strict=True):
        if k := rule.suggest(study.levels, facts, p, split_p=None).suggested_k:
            best = facts.best_index
            found[recipe.method] = Answer(k, facts.main_clusters[best], whole.membership[best])
    found["auto"] = found[study.candidates[rule.best_candidate(candidates)].method]
    return found


def hdbscan_labels(data):
    return {
        f"HDBSCAN {size}": HDBSCAN(min_cluster_size=size, core_dist_n_jobs=1).fit_predict(data)
        for size in HDBSCAN_SIZES
    }


def silhouette_labels(data):
    square = squareform(pdist(data))
    cuts = hierarchy.cut_tree(hierarchy.ward(data), range(2, 25)).T
    return max(cuts, key=lambda cut: silhouette_score(square, cut, metric="precomputed"))


def score(labels, references):
    """Return the best adjusted Rand index with any reference, in which 0 marks noise."""
    if labels is None:
        return 0.0
    return max(adjusted_rand_score(each[each > 0], labels[each > 0]) for each in references)


def show(title, rows):
    names = list(rows[0])
    print(f"\n{title}\n\n| {' | '.join(names)} |\n{'|---' * len(names)}|")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)


def labelled(folder, seeds, options):
    rows = []
    for name, data, references in tables.labelled_sets(folder):
        first, second = (
            answers(data, levels=LEVELS, seed=seeds.start + s, **options) for s in (0, 1)
        )
        partitions = {method: first[method].membership for method in ("auto", "ward")}
        partitions |= {"silhouette": silhouette_labels(data), **hdbscan_labels(data)}
        row = {way: score(labels, references) for way, labels in partitions.items()}
        for method in ("auto", "ward"):
            row[f"{method}: some k"] = int(first[method].k > 0)
            row[f"{method}: same k again"] = int(first[method].k == second[method].k)
        rows.append({"set": name, **row})
    means = pd.DataFrame(rows).drop(columns="set").mean()
    show("Adjusted Rand index, and the next seed's k.", [*rows, {"set": "mean", **means}])


def real(folder, seeds, options):
    rows = []
    for name, data, classes in tables.real_tables(folder):
        levels = f"2-{min(30, len(data) // 4)}"
        found = answers(data, levels=levels, seed=seeds.start, **options)
        scores = {
            way: score(found[way].membership, [classes + 1]) for way in ("auto", "ward", "paris")
        }
        rows.append({"table": name, "auto's k": found["auto"].k, **scores})
    if rows:
        means = pd.DataFrame(rows).drop(columns="table").mean()
        show("Adjusted Rand index on real tables.", [*rows, {"table": "mean", **means}])


def experiments(folder, seeds, options):
    """Draw a few rows from each class of every wide table of two, and Gaussian tables like them."""
    rows = []
    for (name, data, classes), size in product(tables.real_tables(folder), (6, 10)):
        if (
            classes.max() != 1
            or len(data) >= data.shape[1]
            or np.bincount(classes).min() < 2 * size
        ):
            continue
        counts = Counter()
        for seed in seeds:
            random = np.random.default_rng([seed, size])
            groups = [
                random.choice(np.flatnonzero(classes == c), size, replace=False) for c in (0, 1)
            ]
            some, truth = data[np.concatenate(groups)], np.repeat([1, 2], size)
            like = random.normal(size=(2 * size, 2 * size)) @ (some - some.mean(axis=0))
            found, alarm = (
                answers(each, "ward", seed=seed, **options)["ward"] for each in (some, like)
            )
            is_right = score(found.membership, [truth]) > 0.75
            counts.update(
                {
                    "draws": 1,
                    "some k": int(found.k > 0),
                    "the classes": int(is_right),
                    "false alarms": int(alarm.k > 0),
                }
            )
        rows.append({"table": name, "rows": f"{size} + {size}", **counts})
    if rows:
        show("Small experiments, with Ward's linkage.", rows)


def noise(seeds, shapes, options):
    rows = []
    for number, (kind, make) in enumerate(tables.NOISE.items()):
        alarms = Counter()
        for shape, seed in product(shapes, seeds):
            data = make(np.random.default_rng([seed, number, shape[1]]), shape)
            found = answers(data, levels=f"2-{min(24, len(data) // 4)}", seed=seed, **options)
            alarms.update({method: int(found[method].k > 0) for method in ("auto", "ward")})
            labels = HDBSCAN(min_cluster_size=10, core_dist_n_jobs=1).fit_predict(data)
            alarms.update({"HDBSCAN 10": int(labels.max() > 0), "tables": 1})
        rows.append({"noise": kind, **alarms})
    totals = pd.DataFrame(rows).drop(columns="noise").sum()
    show("False alarms. The silhouette always gives a k.", [*rows, {"noise": "all", **totals}])


def other(seeds, options):
    rows = []
    for number, (case, (make, given)) in enumerate(tables.OTHER_TABLES.items()):
        counts = Counter()
        for seed, groups in product(seeds, (1, 3)):
            data = make(np.random.default_rng([seed, number, groups]), groups)
            found = answers(data, "average", seed=seed, **given, **options)["average"]
            if groups == 1:
                counts.update({"tables": 1, "false alarms": int(found.k > 0)})
            else:
                counts.update({"three groups found": int(found.main_clusters == groups)})
        rows.append({"data": case, **counts})
    show("Other distances and shapes, with average linkage.", rows)


def blobs(seeds, columns, options):
    def outcome(case, width, studies, methods):
        row = {"data": case, "columns": width, "studies": len(studies)}
        for method in ("ward", "average", "single", "paris", "auto"):
            right = sum(found[method].main_clusters == truth for found, truth in studies)
            wrong = sum(found[method].k > 0 for found, _ in studies) - right
            row[method] = f"{right} / {wrong}" if method in methods else ""
        return row

    wine = pd.read_csv(WINE, index_col="sample").drop(columns="class")
    studies = [(answers(wine, standardize=True, seed=seed, **options), 3) for seed in seeds]
    rows = [outcome("Wine, standardized", 13, studies, ("ward", "auto"))]
    for (number, (case, make)), width in product(enumerate(tables.BLOBS.items()), columns):
        studies = []
        for seed in seeds:
            data, truth = make(np.random.default_rng([seed, number, width]), width)
            studies.append((answers(data, seed=seed, **options), truth))
        rows.append(outcome(case, width, studies, ("ward", "average", "single", "paris", "auto")))
    show("Right / a wrong number of main clusters; the rest gave 0.", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of labelled sets")
    parser.add_argument("--parts", default="labelled,real,experiments,noise,wide,other,blobs")
    parser.add_argument("--small", action="store_true", help="a smoke run")
    parser.add_argument("--seeds", type=int, default=20, help="for each kind and number of columns")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + (1 if given.small else given.seeds))
    columns, options = (COLUMNS[:1], {"replicates": 4}) if given.small else (COLUMNS, {})
    parts = given.parts.split(",")
    with warnings.catch_warnings(action="ignore", category=hs.HsimWarning):
        if "labelled" in parts and given.folder:
            labelled(given.folder, seeds, options)
        if "real" in parts and given.folder:
            real(given.folder, seeds, options)
        if "experiments" in parts and given.folder:
            experiments(given.folder, seeds, options)
        if "noise" in parts:
            noise(seeds, [(200, width) for width in columns], options)
        if "wide" in parts and not given.small:
            noise(seeds, [(24, 300), (100, 50), (100, 300)], options)
        if "other" in parts:
            other(seeds, options)
        if "blobs" in parts:
            blobs(seeds, columns, options)


if __name__ == "__main__":
    main()
