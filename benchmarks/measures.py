#!/usr/bin/env python3
"""The costly measures against SciPy and scikit-learn, and how they scale.

    python benchmarks/measures.py [SECTION ...] [--small]

Times are one core's CPU time through the public interface, validation included, once compiled.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import timing
from yardstick import ward_like_ensemble

import hsim_dist as hs

WHOLE_TREE = ("cophenetic", "bakers_gamma", "robinson_foulds")
TOP_LEVELS = range(2, 51)
Pair = tuple[np.ndarray, np.ndarray]


def balanced(leaves: int) -> Pair:
    a, b = ward_like_ensemble(leaves, 2)
    return a, b


def unrelated(leaves: int) -> Pair:
    a, b = timing.unrelated(leaves, 2)
    return a, b


def chains(leaves: int) -> Pair:
    """Two trees that take in one leaf at a time, in unrelated orders."""
    a, b = timing.chains(leaves, 2)
    return a, b


def timed(function: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The best time of several, and the answer."""
    best = math.inf
    for _ in range(repeats):
        started = time.process_time()
        answer = function()
        best = min(best, time.process_time() - started)
    return best, answer


def measure(metric: str, pair: Pair, levels: Any = "all") -> Any:
    return getattr(hs.similarity_metrics(*pair, levels=levels), metric)()


def race(title: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    (our_time, our_answer), (their_time, their_answer) = timed(ours, 9), timed(theirs, 2)
    difference = np.abs(our_answer - np.asarray(their_answer)).max()
    print(
        f"{title}: {our_time * 1e3:.2f} ms against {their_time * 1e3:,.0f} ms, "
        f"{their_time / our_time:,.0f} times; they differ by {difference:.0e}"
    )
    if not difference <= 1e-9:
        sys.exit("The answers disagree.")


def against_others(leaves: int) -> None:
    # Loaded here to keep them out of the process whose memory is measured.
    from scipy.cluster.hierarchy import cophenet
    from scipy.optimize import linear_sum_assignment
    from sklearn.metrics import adjusted_mutual_info_score
    from sklearn.metrics.cluster import contingency_matrix

    def accuracy(labels_a: np.ndarray, labels_b: np.ndarray) -> float:
        table = contingency_matrix(labels_a, labels_b)
        return table[linear_sum_assignment(table, maximize=True)].sum() / leaves

    pair = balanced(leaves)
    # The loops are given their labels ready made.
    labels = [[hs.Tree(tree).cut(k) for tree in pair] for k in reversed(TOP_LEVELS)]
    print(f"{leaves:,} leaves")
    race(
        "  cophenetic, against SciPy",
        partial(measure, "cophenetic", pair),
        lambda: np.corrcoef(cophenet(pair[0]), cophenet(pair[1]))[0, 1],
    )
    race(
        "  ami at levels 2-50, against scikit-learn",
        partial(measure, "ami", pair, TOP_LEVELS),
        lambda: [adjusted_mutual_info_score(*both) for both in labels],
    )
    race(
        "  accuracy at levels 2-50, against SciPy",
        partial(measure, "accuracy", pair, TOP_LEVELS),
        lambda: [accuracy(*both) for both in labels],
    )


def every_level(leaves: int) -> None:
    for shape in (balanced, unrelated, chains):
        pair = shape(leaves)
        for metric in ("ami", "accuracy"):
            seconds, _ = timed(partial(measure, metric, pair), 2)
            print(f"{metric}, {leaves:,} leaves, {shape.__name__}, all levels: {seconds:.3f} s")


def scaling(leaves: int) -> None:
    print(f"{leaves:,} leaves, then {10 * leaves:,}")
    for shape in (balanced, chains):
        pairs = shape(leaves), shape(10 * leaves)
        for metric in WHOLE_TREE:
            small, large = (timed(partial(measure, metric, pair), 9)[0] for pair in pairs)
            print(
                f"  {metric}, {shape.__name__}: {small * 1e3:.2f} ms, then {large * 1e3:.1f} ms, "
                f"{large / small:.1f} times"
            )


def seconds_and_peak_bytes(pair: Pair) -> tuple[float, int]:
    for metric in WHOLE_TREE:
        measure(metric, chains(10))
    seconds, _ = timed(lambda: [measure(metric, pair) for metric in WHOLE_TREE], 1)
    return seconds, timing.peak_bytes()


def memory(leaves: int) -> None:
    leaves *= 100
    print(f"{leaves:,} leaves, all three whole-tree measures")
    for shape in (balanced, chains):
        seconds, peak = timing.in_new_process(seconds_and_peak_bytes, shape(leaves))
        print(f"  {shape.__name__}: {seconds:.2f} s, {peak / 1e6:,.0f} MB for the process")


SECTIONS = {f.__name__: f for f in (against_others, every_level, scaling, memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="tiny sizes")
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    given = parser.parse_args()
    for section in given.sections or SECTIONS:
        SECTIONS[section](200 if given.small else 10_000)
