"""Cophenetic correlation, Baker's gamma and Robinson-Foulds for one pair of trees."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.stats import pearsonr, spearmanr

import hsim_dist as hs
from tests.oracles import whole_tree as oracle
from tests.oracles.whole_tree import Named, make_linkage, pairs_of_trees

ROOT = Path(__file__).parents[2]
Z = np.array([[0, 1, 1, 2], [2, 3, 2, 2], [4, 5, 4, 4]], float)
seeded = settings(derandomize=True, deadline=None, max_examples=150)
pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


def scores(a, b):
    pair = hs.similarity_metrics(*(hs.Tree(tree.linkage, tree.leaves) for tree in (a, b)), levels=1)
    return pair.cophenetic(), pair.bakers_gamma(), pair.robinson_foulds()


def right(a, b):
    answers = oracle.cophenetic(a, b), oracle.bakers_gamma(a, b), oracle.robinson_foulds(a, b)
    return pytest.approx(answers, abs=1e-13, nan_ok=True)


def by_position(merges, heights=None):
    merges = np.array(merges, float)
    if heights is not None:
        merges[:, 2] = heights
    return Named(merges, np.arange(len(merges) + 1))


@seeded
@given(pairs_of_trees(most_leaves=20))
def test_scores_equal_the_oracle_both_ways_round(pair):
    a, b = pair
    expected = right(a, b)
    assert scores(a, b) == expected
    assert scores(b, a) == expected
    assert not (np.abs(scores(a, b)[:2]) > 1).any()


@seeded
@given(pairs_of_trees())
def test_a_tree_written_another_way_scores_exactly_one(pair):
    a = pair[0]
    mirrored = Named(a.linkage[:, [1, 0, 2, 3]], a.leaves)
    cophenetic, gamma, distance = scores(a, mirrored)
    assert cophenetic == 1 or np.ptp(a.linkage[:, 2]) == 0
    assert gamma == 1 or len(a.leaves) == 2
    assert distance == 0


@pytest.mark.parametrize("shape_a", oracle.SHAPES)
@pytest.mark.parametrize("shape_b", oracle.SHAPES)
def test_correlations_equal_scipy(shape_a, shape_b):
    rng, n = np.random.default_rng(0), 500
    a, b = (by_position(make_linkage(n, rng, shape)) for shape in (shape_a, shape_b))
    distances = cophenet(a.linkage), cophenet(b.linkage)  # heights rise, so they rank as rows do
    expected = pearsonr(*distances).statistic, spearmanr(*distances).statistic
    assert scores(a, b)[:2] == pytest.approx(expected, abs=1e-12)


def test_wine_equals_r():
    data = np.loadtxt(
        ROOT / "configs/data/wine.csv", delimiter=",", skiprows=1, usecols=range(1, 14)
    )
    data = (data - data.mean(axis=0)) / data.std(axis=0, ddof=1)
    rows = list(csv.reader((ROOT / "tests/data/wine_whole_tree.csv").read_text().splitlines()))[1:]
    assert len(rows) == 6
    for *methods, cophenetic, gamma, distance in rows:
        a, b = (by_position(linkage(data, method.removesuffix(".D2"))) for method in methods)
        expected = float(cophenetic), float(gamma), int(distance)
        assert scores(a, b) == pytest.approx(expected, abs=1e-12)


def test_four_leaves_with_two_swapped():
    swapped = Named(Z, np.array([0, 2, 1, 3]))
    assert scores(by_position(Z), swapped) == pytest.approx((-0.4716981, -0.48, 4))


def test_three_leaves():
    a, b = by_position([[0, 1, 1, 2], [2, 3, 2, 3]]), by_position([[1, 2, 1, 2], [0, 3, 2, 3]])
    assert scores(a, b) == pytest.approx((-0.5, -0.5, 2))


def test_two_leaves_have_no_correlation():
    tree = by_position([[0, 1, 1, 2]])
    assert scores(tree, tree) == pytest.approx((math.nan, math.nan, 0), nan_ok=True)


@pytest.mark.parametrize("heights", [(0.1, 0.1, 0.1), (0, 0, 0), (1, math.inf, math.inf)])
def test_constant_or_infinite_heights_have_no_correlation(heights):
    a, b = by_position(Z, heights), by_position(Z)
    for pair in ((a, b), (b, a), (a, a)):
        assert scores(*pair) == pytest.approx((math.nan, 1, 0), nan_ok=True)


def test_heights_that_no_shared_pair_has_do_not_count():
    with_outlier = by_position([[0, 1, 1, 2], [2, 3, 2, 2], [5, 6, 4, 4], [4, 7, math.inf, 5]])
    assert scores(with_outlier, by_position(Z)) == (1, 1, 0)
    with_outlier.linkage[:, 2] = 3, 3, 3, 9
    assert math.isnan(scores(with_outlier, by_position(Z))[0])


@pytest.mark.parametrize(
    "awkward",
    [
        pytest.param(lambda x: 1e9 + 1e-6 * x, id="large and close"),
        pytest.param(lambda x: 1e9 + 2e-7 * (x > x.min()), id="one differs in the last place"),
        pytest.param(lambda x: 10 ** (600 * x - 300), id="hugely spread"),
        pytest.param(lambda x: 1.7e308 * x, id="sums overflow"),
        pytest.param(lambda x: 1e-320 * x, id="subnormal"),
    ],
)
@pytest.mark.parametrize("shape", ["random", "chain"])
def test_awkward_heights_lose_no_digits(awkward, shape):
    rng = np.random.default_rng(1)
    a, b = (
        by_position(make_linkage(40, rng, shape), awkward(np.sort(rng.random(39)))) for _ in "ab"
    )
    assert scores(a, b) == right(a, b)


def test_long_chains_that_run_opposite_ways():
    n = 100_000
    rows = np.arange(n - 1)
    chain = np.column_stack([np.r_[0, n + rows[:-1]], rows + 1, 1e9 + rows, rows + 2])
    a, b = by_position(chain), Named(chain, np.arange(n)[::-1])
    # Leaves i < j join at height j in one and at -i in the other, up to a shift.
    cophenetic, _, distance = scores(a, b)
    assert cophenetic == pytest.approx(-0.5, abs=1e-12)
    assert distance == 2 * (n - 2)
