"""The speed of `compare`, as ratios to the yardstick or to a peer in the same run.

    python benchmarks/speed.py [SECTION ...] [--once] [--small] [--cache FOLDER]

Run it on an idle machine. It needs about 6 GB in the temporary folder. With --once, each figure is
from one run, not the median of three. The sections `real_top` and `real_all` need Debian's
dataset-fashion-mnist, and keep their trees in the folder of --cache.
"""

import argparse
import itertools
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import timing
import yardstick

import hsim_dist as hs
from hsim_dist.kernels.forest import Pairs, forest_of, renumbered
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.kernels.matching import sweep

TOP = 50
THREE_METRICS = ["adjusted_rand", "nmi", "purity"]


class Bench:
    def __init__(self, folder, small, once, kept):
        self.folder, self.out, self.small, self.kept = folder, folder / "result", small, kept
        self.leaves, self.repeats = 400 if small else 10_000, 1 if small or once else 3
        self.linkages = cache(
            lambda trees: yardstick.ward_like_ensemble(self.leaves, self.count(trees))
        )

    def count(self, trees):
        return max(trees // 100, 12) if self.small else trees

    def store(self, name, trees):
        if not (self.folder / name).exists():
            hs.write_ensemble(self.folder / name, trees)
        return self.folder / name

    def similar(self, trees):
        return self.store(f"similar-{trees}", self.linkages(trees))

    def seconds(self, store, max_k, **options):
        return timing.timed_job(store, self.out, levels=levels(max_k), **options)[0]

    def against_yardstick(self, name, linkages, max_k, **options):
        """Print the median ratio, with each run set against a yardstick taken just before it."""
        store, runs = self.store(name, linkages), []
        for _ in range(self.repeats):
            base = yardstick.seconds_for_all_pairs(linkages, max_k)
            seconds, peak = timing.timed_job(store, self.out, levels=levels(max_k), **options)
            runs.append((seconds / base, seconds, base, peak))
        ratio, seconds, base, peak = sorted(runs)[len(runs) // 2]
        pairs = len(linkages) * (len(linkages) - 1) / 2
        size, matrices = (
            timing.folder_bytes(self.out / part) / pairs
            for part in ("", options.get("metrics", "adjusted_rand"))
        )
        print(
            f"{name}, levels {levels(max_k)} {options or ''}: {seconds:.2f} s, "
            f"yardstick {base:.2f} s, "
            f"ratio {ratio:.2f} ({min(runs)[0]:.2f} to {max(runs)[0]:.2f}); "
            f"peak {peak / 1e6:.0f} MB; {size:,.0f} bytes a pair, {matrices:,.0f} in the matrices"
        )

    def ratio(self, title, first, second):
        runs = sorted((b / a, a, b) for a, b in ((first(), second()) for _ in range(self.repeats)))
        ratio, a, b = runs[len(runs) // 2]
        print(
            f"{title}: {b:.3g} s against {a:.3g} s, "
            f"ratio {ratio:.2f} ({runs[0][0]:.2f} to {runs[-1][0]:.2f})"
        )


def levels(max_k):
    return f"2-{max_k}" if max_k else "all"


def jobs(bench):
    for trees, max_k in [(256, None), (2000, TOP)]:
        bench.against_yardstick(f"similar-{trees}", bench.linkages(trees), max_k)
        result, last = hs.open_result(bench.out).adjusted_rand, bench.count(trees) - 1
        level = timing.median_seconds(lambda r=result: r.sel(k=10).values, 3)
        curve = timing.median_seconds(lambda r=result, last=last: r[:, 1, last].values, 3)
        print(f"  reading one level: {level * 1e3:.0f} ms; one pair's curve: {curve * 1e3:.0f} ms")


def real_top(bench, max_k=TOP, metrics=("adjusted_rand", "ami", "accuracy")):
    linkages = timing.fashion_trees(bench.count(400), 100 if bench.small else 3000, bench.kept)
    for metric in metrics:
        bench.against_yardstick("fashion-400", linkages, max_k, metrics=metric)


def real_all(bench):
    real_top(bench, None, ("adjusted_rand", "nmi", "purity"))


def partitions(bench):
    """Each partition has about 30 clusters, and moves some leaves of a common one at random."""
    from sklearn.metrics import adjusted_rand_score  # The timed processes do without it.

    rng, count, leaves = np.random.default_rng(0), bench.count(500), 10 * bench.leaves
    common, pairs = rng.integers(30, size=leaves), count * (count - 1) // 2
    for moved in (0.1, 1):
        columns = {
            f"p{number}": np.where(
                rng.random(leaves) < moved, rng.integers(rng.integers(27, 34), size=leaves), common
            ).astype(np.uint8)
            for number in range(count)
        }
        trees = hs.read_trees(pd.DataFrame(columns), partitions="p*")
        store, sample = bench.store(f"moved-{moved}", trees), list(columns.values())[:10]

        def loop(sample=sample):
            return [adjusted_rand_score(a, b) for a, b in itertools.combinations(sample, 2)]

        theirs = timing.median_seconds(loop, 3) / 45 * pairs
        ours, peak = timing.timed_job(store, bench.out, dtype="float64")
        found = hs.open_result(bench.out).adjusted_rand.values[np.triu_indices(10, 1)]
        np.testing.assert_allclose(found, loop(), atol=1e-12)
        print(
            f"{count} partitions of {leaves:,} leaves, {moved:.0%} moved: {ours:.2f} s and "
            f"{peak / 1e6:.0f} MB; scikit-learn, scaled up from 45 pairs: {theirs:,.0f} s, "
            f"{theirs / ours:.0f} times as long"
        )


def small_job(bench):
    trees = list(timing.clustered("ward", 150, 4))

    def one_by_one():
        for a, b in itertools.combinations(trees, 2):
            hs.similarity_metrics(a, b).adjusted_rand()

    bench.ratio(
        "four trees of 150 leaves in memory against similarity_metrics for their six pairs",
        lambda: timing.median_seconds(one_by_one, 50),
        lambda: timing.median_seconds(lambda: hs.compare(trees, progress=False), 50),
    )


def scale(bench):
    bench.against_yardstick("similar-10000", bench.linkages(10_000), TOP, summary_only=True)


def small_trees(bench):
    for trees, leaves in [(2000, 100), (1000, 1000)]:
        linkages = yardstick.ward_like_ensemble(leaves, bench.count(trees))
        for max_k in (None, TOP):
            bench.against_yardstick(f"{trees} trees of {leaves} leaves", linkages, max_k)


def digits(bench):
    """Real trees are few, since clustering is slow and repeated trees would compress too well."""
    ward = timing.clustered("ward", bench.leaves, bench.count(32))
    for name, linkages in [("similar-256", bench.linkages(256)), ("ward-32", ward)]:
        bench.against_yardstick(name, linkages, None)
        bench.against_yardstick(name, linkages, None, digits=4)


def metrics(bench):
    for trees, max_k in [(1000, TOP), (96, None)]:
        store = bench.similar(trees)
        bench.ratio(
            f"three metrics against one, {trees} trees, levels {levels(max_k)}, summary_only",
            lambda s=store, k=max_k: bench.seconds(s, k, summary_only=True),
            lambda s=store, k=max_k: bench.seconds(s, k, summary_only=True, metrics=THREE_METRICS),
        )


def subsamples(bench):
    """The same trees, each pruned to a subsample of its own, or all to one."""
    rng, drawn = np.random.default_rng(0), bench.leaves * 4 // 5
    for trees, max_k in [(1000, TOP), (128, None)]:
        linkages = bench.linkages(trees)
        kept = [np.sort(rng.choice(bench.leaves, drawn, replace=False)) for _ in linkages]
        different = bench.store(f"different-{trees}", map(timing.pruned, linkages, kept))
        same = bench.store(f"same-{trees}", (timing.pruned(z, kept[0]) for z in linkages))
        bench.ratio(
            f"80% subsamples against one leaf set, {trees} trees, levels {levels(max_k)}",
            lambda s=same, k=max_k: bench.seconds(s, k),
            lambda s=different, k=max_k: bench.seconds(s, k),
        )


def workers(bench):
    store = bench.similar(2000)

    def side_by_side():
        """Jobs that share only the machine show how much its second core can give."""
        job = partial(timing.timed_job, store, levels=levels(TOP), workers=1)
        with ThreadPoolExecutor(2) as pool:
            runs = pool.map(job, [bench.out, bench.folder / "other-result"])
            return statistics.mean(seconds for seconds, _ in runs) / 2

    bench.ratio(
        "1 job against 2 separate ones at once, for each job",
        side_by_side,
        lambda: bench.seconds(store, TOP, workers=1),
    )
    for processes in (False, True):
        bench.ratio(
            f"1 worker against 2, {processes=}, 2000 trees, levels 2-{TOP}",
            lambda p=processes: bench.seconds(store, TOP, workers=2, processes=p),
            lambda p=processes: bench.seconds(store, TOP, workers=1, processes=p),
        )


def append(bench):
    linkages, store = bench.linkages(1010), bench.folder / "growing"
    old = len(linkages) * 100 // 101

    def full():
        hs.write_ensemble(store, linkages[:old], overwrite=True)
        return bench.seconds(store, TOP)

    def extension():
        hs.write_ensemble(store, linkages[old:], append=True)
        return bench.seconds(store, TOP, fresh=False)

    bench.ratio("extending 1000 trees by 10 against the full run", full, extension)


def shapes(bench, kinds=("unrelated", "chains", "ward", "average", "single"), top=True):
    """Clustering is slow, so the 1,024 real trees are 128 repeated."""
    for kind in kinds:
        if kind in ("unrelated", "chains"):
            linkages = getattr(timing, kind)(bench.leaves, bench.count(1024 if top else 128))
        else:
            linkages = timing.clustered(kind, bench.leaves, bench.count(128))
        for trees, max_k in [(128, None), (1024, TOP)] if top else [(128, None)]:
            chosen = linkages[np.arange(bench.count(trees)) % len(linkages)]
            bench.against_yardstick(f"{kind}-{trees}", chosen, max_k)
            shutil.rmtree(bench.folder / f"{kind}-{trees}")


def lopsided(bench):
    """Of the shapes, those that are slowest beside the yardstick."""
    shapes(bench, ("single", "chains"), top=False)


def pairs(bench):
    two, large = bench.linkages(256)[:2], 100 * bench.leaves
    bench.ratio(
        "similarity_metrics with validation against the yardstick's pair",
        lambda: yardstick.seconds_for_all_pairs(two),
        lambda: timing.median_seconds(lambda: hs.similarity_metrics(*two).adjusted_rand(), 50),
    )
    huge = yardstick.ward_like_ensemble(large, 2)
    forests = [forest_of([splits_of(hs.Tree(linkage).linkage)], large - 1) for linkage in huge]

    def kernel():
        a, b, universe = renumbered(*forests)
        sweep.sweep(a, b, Pairs(*np.zeros((2, 1), np.int64)), universe, np.arange(1, large + 1))

    bench.ratio(
        f"the kernel on one pair of {large:,} leaves against the yardstick's",
        lambda: yardstick.seconds_for_all_pairs(huge),
        lambda: timing.median_seconds(kernel),
    )
    for shape in ("balanced", "chains"):
        peak = timing.in_new_process(timing.pair_of_million, shape, large)
        print(f"one pair of {large:,} leaves, {shape}: peak {peak / 1e6:.0f} MB")


SECTIONS = {
    f.__name__: f
    for f in (
        real_top,
        real_all,
        partitions,
        small_job,
        jobs,
        small_trees,
        digits,
        lopsided,
        append,
        pairs,
        metrics,
        subsamples,
        workers,
        shapes,
        scale,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--once", action="store_true", help="one run of each")
    parser.add_argument("--small", action="store_true", help="tiny sizes under the same titles")
    parser.add_argument("--cache", help="a folder that keeps the real trees")
    given = parser.parse_args()
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), given.small, given.once, given.cache)
        for section in given.sections or SECTIONS:
            SECTIONS[section](bench)
            sys.stdout.flush()
