"""The chance term of adjusted mutual information, and the best matching of clusters."""

import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from scipy.special import xlogy
from sklearn.metrics import adjusted_mutual_info_score

import hsim_dist as hs
from hsim_dist.kernels.forest import Pairs, forest_of, renumbered
from hsim_dist.kernels.linkage import Splits, splits_of
from hsim_dist.kernels.matching.assignment import best_matchings
from hsim_dist.metrics.counts import Side, SweptBatch
from tests import samples
from tests.metrics.test_whole_tree import seeded
from tests.oracles import whole_tree as oracle
from tests.oracles.whole_tree import Named, make_linkage, pairs_of_trees


def aligned(*trees):
    """The trees' splits, with their leaves' names for numbers."""
    for tree in trees:
        splits = splits_of(hs.Tree(tree.linkage).linkage)
        yield splits._replace(order=tree.leaves[splits.order].astype(np.uint32))


def batch_of(a, b, levels):
    steps = levels.max(initial=1) - 1
    *forests, universe = renumbered(forest_of([a], steps), forest_of([b], steps))
    sides = (Side(forest, levels, universe) for forest in forests)
    return SweptBatch(*sides, Pairs(*np.zeros((2, 1), np.int64)))


def expected_joint_xlogx(a, b, levels):
    return batch_of(a, b, levels.copy()).expected_xlogx()[0]


def best_matching(a, b, levels):
    batch = batch_of(a, b, levels)
    a, b = batch.sides
    return best_matchings(a.forest.order, a.bounds, b.clusters, batch.pairs, levels.copy())[0]


def every_level(a, b):
    return np.arange(1, min(len(a.leaves), len(b.leaves)) + 1)


def labels(a, b, levels):
    return [(oracle.cut(a, b, k), oracle.cut(b, a, k)) for k in levels]


def unrelated(n, shape):
    rng = np.random.default_rng(0)
    return [Named(make_linkage(n, rng, shape), np.arange(n)) for _ in "ab"]


def expected_for_sizes(sizes_a, sizes_b):
    def peeled(sizes):
        ends = np.cumsum([0, *sizes], dtype=np.uint32)
        high = np.full(len(sizes) - 1, ends[-1])
        return Splits(np.arange(ends[-1], dtype=np.uint32), ends[:-2], ends[1:-1], high)

    return expected_joint_xlogx(peeled(sizes_a), peeled(sizes_b), np.array([len(sizes_a)]))[0]


@seeded
@given(pairs_of_trees(most_leaves=14))
def test_expectation_equals_the_exact_one(pair):
    levels = every_level(*pair)
    exact = [
        oracle.expected_joint_xlogx(np.bincount(x).tolist(), np.bincount(y).tolist())
        for x, y in labels(*pair, levels)
    ]
    found = expected_joint_xlogx(*aligned(*pair), levels)
    np.testing.assert_allclose(found, exact, rtol=1e-14)


@seeded
@given(pairs_of_trees())
def test_best_matching_equals_scipy_on_the_whole_table(pair):
    levels = every_level(*pair)
    expected = [oracle.best_matching(x, y) for x, y in labels(*pair, levels)]
    assert best_matching(*aligned(*pair), levels).tolist() == expected


@pytest.mark.parametrize("measure", [expected_joint_xlogx, best_matching])
@seeded
@given(pairs_of_trees())
def test_a_level_does_not_depend_on_the_others_or_on_deeper_steps(measure, pair):
    whole, levels = list(aligned(*pair)), every_level(*pair)
    at_every_level = measure(*whole, levels)
    for some in (levels[:0], levels[:1], levels[-1:], levels[1::3], levels[2:-2:2]):
        steps = some.max(initial=1) - 1
        tops = (Splits(tree.order, *(part[:steps] for part in tree[1:])) for tree in whole)
        assert measure(*tops, some).tolist() == at_every_level[some - 1].tolist()


@pytest.mark.parametrize("shape", oracle.SHAPES)
def test_expectation_gives_the_ami_of_scikit_learn(shape):
    pair, levels = unrelated(2000, shape), np.array([2, 3, 10, 11, 50, 300])
    by_chance = expected_joint_xlogx(*aligned(*pair), levels)
    for (x, y), chance in zip(labels(*pair, levels), by_chance, strict=True):
        cells = oracle.table(x, y)
        joint, rows, columns = (xlogy(m, m).sum() for m in (cells, cells.sum(1), cells.sum(0)))
        ami = (joint - chance) / ((rows + columns) / 2 - chance)
        assert ami == pytest.approx(adjusted_mutual_info_score(x, y), abs=1e-9)


@pytest.mark.parametrize("few", [1, 7, 40])
@pytest.mark.parametrize("others", [1, 30, 500_000])
def test_lopsided_cuts_of_a_million_leaves_lose_no_digits(few, others):
    n, exact = 1_000_000, Decimal(0)
    for m in range(min(few, others) + 1):  # one cell settles a table of two by two
        ways = math.comb(others, m) * math.comb(n - others, few - m)
        cells = (m, few - m, others - m, n - few - others + m)
        exact += sum(c * Decimal(c).ln() for c in cells if c) * ways / math.comb(n, few)
    found = expected_for_sizes([few, n - few], [others, n - others])
    assert found == pytest.approx(float(exact), rel=4e-16)


def test_even_cuts_of_a_million_leaves_follow_the_chi_square_limit():
    n, k = 1_000_000, 4
    independent = n * math.log(n / k**2)
    found = expected_for_sizes([n // k] * k, [n // k] * k)
    assert found - independent == pytest.approx((k - 1) ** 2 / 2, abs=1e-4)


def test_a_rare_overlap_is_not_dropped_as_a_tail():
    sizes = [3, *[1] * 200_000]
    exact = 3 * 2 * math.log(2) * 200_000 + 3 * math.log(3)
    assert expected_for_sizes(sizes, sizes) == pytest.approx(
        exact / math.comb(200_003, 3), rel=1e-13, abs=0
    )


@pytest.mark.parametrize("shape", ["random", "balanced"])
@pytest.mark.parametrize(("leaves", "levels"), [(4000, [20, 300, 301, 1000]), (300, range(1, 301))])
def test_best_matching_of_larger_trees(shape, leaves, levels):
    pair, levels = unrelated(leaves, shape), np.array(levels)
    expected = [oracle.best_matching(x, y) for x, y in labels(*pair, levels)]
    assert best_matching(*aligned(*pair), levels).tolist() == expected


@pytest.mark.parametrize("share", [1, 0.7])
@pytest.mark.parametrize("levels", ["2-9", "log:12"])
def test_pairs_of_a_batch_leave_no_trace_in_each_other(share, levels):
    """There are enough pairs to share a table of expected information."""
    trees, metrics = samples.forest(16, 80, share=share), ["ami", "accuracy"]
    result = hs.compare(trees, metrics=metrics, levels=levels, dtype="float64", progress=False)
    for i, j in zip(*np.triu_indices(len(trees)), strict=True):
        alone = hs.similarity_metrics(trees[i], trees[j], levels=result.k.values)
        for metric in metrics:
            expected = getattr(alone, metric)()[::-1]
            np.testing.assert_array_equal(result[metric].values[:, i, j], expected)
