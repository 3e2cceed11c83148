"""The whole-tree metrics for all pairs, beside rapidtrees and SciPy in the same run.

    python benchmarks/whole_trees.py [SECTION ...] [--small]

A job is one call from store to store with two workers and warm kernels. The peers get two threads.
"""

import argparse
import shutil
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import timing
import yardstick
from scipy.cluster.hierarchy import cophenet
from threadpoolctl import threadpool_limits

import hsim_dist as hs

KINDS = ("alike", "unrelated")


class Ensembles:
    """Each is made once, as linkages and as a store."""

    def __init__(self, folder, small):
        self.folder, self.out, self.small = folder, folder / "result", small
        self.get = cache(self._make)

    def _make(self, kind, trees, leaves):
        count, size = (max(trees // 500, 6), leaves // 10) if self.small else (trees, leaves)
        linkages = yardstick.ward_like_ensemble(size, count)
        if kind == "unrelated":
            linkages = [timing.shuffled(linkage, seed) for seed, linkage in enumerate(linkages)]
        store = self.folder / f"{kind}-{trees}-{leaves}"
        hs.write_ensemble(store, list(linkages))
        return linkages, store


def newick(linkage):
    texts = [f"t{leaf}" for leaf in range(len(linkage) + 1)]
    heights = [0] * len(texts) + linkage[:, 2].astype(int).tolist()
    for left, right in linkage[:, :2].astype(int).tolist():
        top = heights[len(texts)]
        texts.append(f"({texts[left]}:{top - heights[left]},{texts[right]}:{top - heights[right]})")
    return texts[-1] + ";\n"


def rapidtrees_job(file):
    """Seconds, and the first tree's distances."""
    import rapidtrees

    started = time.perf_counter()
    texts = file.read_text().splitlines()
    names = [str(number) for number in range(len(texts))]
    _, matrix = rapidtrees.pairwise_rf_from_newick_iter(
        names, iter(texts), [{}], [0] * len(texts), rooted=True
    )
    return time.perf_counter() - started, np.frombuffer(matrix, np.uint32, len(texts)).copy()


def job_from_file(file, store, out):
    def seconds(source):
        started = time.perf_counter()
        hs.write_ensemble(store, hs.read_trees(source), overwrite=True)
        hs.compare(store, out, metrics="robinson_foulds", workers=2, progress=False, overwrite=True)
        return time.perf_counter() - started

    with file.open() as lines:
        file.with_name("warm.nwk").write_text("".join(next(lines) for _ in range(5)))
    seconds(file.with_name("warm.nwk"))
    return seconds(file)


def robinson_foulds(ensembles):
    file, out = ensembles.folder / "trees.nwk", ensembles.out
    for trees, leaves in [(10_000, 100), (5000, 1000)]:
        for kind in KINDS:
            linkages, store = ensembles.get(kind, trees, leaves)
            file.write_text("".join(map(newick, linkages)))
            peer, first_row = timing.in_new_process(rapidtrees_job, file)
            seconds, _ = timing.timed_job(store, out, metrics="robinson_foulds")
            assert np.array_equal(hs.open_result(out).robinson_foulds[0], first_row)
            shutil.rmtree(out)
            whole = timing.in_new_process(job_from_file, file, ensembles.folder / "read", out)
            print(
                f"robinson_foulds, {trees:,} {kind} trees of {leaves:,} leaves: {seconds:.2f} s, "
                f"from Newick {whole:.2f} s; rapidtrees {peer:.2f} s; "
                f"ratios {seconds / peer:.2f} and {whole / peer:.2f}"
            )


def summary_only(ensembles):
    for trees, options in [(10_000, {}), (100_000, {"summary_only": True})]:
        linkages, store = ensembles.get("alike", trees, 100)
        seconds, peak = timing.timed_job(store, ensembles.out, metrics="robinson_foulds", **options)
        pairs = len(linkages) * (len(linkages) - 1) / 2
        print(
            f"robinson_foulds, {trees:,} trees of 100 leaves {options or ''}: {seconds:.1f} s, "
            f"{seconds / pairs * 1e9:.1f} ns a pair; peak {peak / 1e6:.0f} MB"
        )


def correlations(ensembles):
    for trees, leaves in [(2000, 100), (500, 1000)]:
        for kind in KINDS:
            linkages, store = ensembles.get(kind, trees, leaves)
            with threadpool_limits(2):
                started = time.perf_counter()
                expected = np.corrcoef([cophenet(linkage) for linkage in linkages])
                peer = time.perf_counter() - started
            for metric in ("bakers_gamma", "cophenetic"):
                seconds, _ = timing.timed_job(store, ensembles.out, metrics=metric)
                print(
                    f"{metric}, {trees:,} {kind} trees of {leaves:,} leaves: {seconds:.2f} s; "
                    f"SciPy's cophenet and corrcoef {peer:.2f} s; ratio {seconds / peer:.2f}"
                )
            assert np.allclose(hs.open_result(ensembles.out).cophenetic, expected, atol=1e-6)


def large_trees(ensembles):
    _, store = ensembles.get("alike", 100, 10_000)
    for metric in ("robinson_foulds", "robinson_foulds_unrooted", "cophenetic", "bakers_gamma"):
        seconds, _ = timing.timed_job(store, ensembles.out, metrics=metric)
        print(f"{metric}, 100 trees of 10,000 leaves: {seconds:.2f} s")


SECTIONS = {f.__name__: f for f in (robinson_foulds, correlations, large_trees, summary_only)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--small", action="store_true", help="tiny sizes under the same titles")
    given = parser.parse_args()
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        made = Ensembles(Path(scratch), given.small)
        for section in given.sections or SECTIONS:
            SECTIONS[section](made)
            sys.stdout.flush()
