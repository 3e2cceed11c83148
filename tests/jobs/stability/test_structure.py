"""Leaks, noise, and the tests that are made of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from hsim_dist.clustering.table import Table
from hsim_dist.jobs.stability.noise import AxisNoise, ColumnNoise
from hsim_dist.jobs.stability.structure import Links, split_p, structure_of
from tests.oracles import stability as oracle
from tests.samples import WINE


def structure_p(values, distance="euclidean", smallest=5):
    cuts, random = np.zeros((1, len(values)), np.uint16), np.random.default_rng(0)
    return structure_of(Table(values, len(values)), distance, cuts, smallest, random).p


@pytest.mark.parametrize(("rows", "smallest"), [(7, 2), (60, 5), (40, 20)])
def test_leaks_are_the_oracles_and_repeats_count_once(rows, smallest):
    random = np.random.default_rng(rows)
    values, cuts = random.lognormal(0, 2, (rows, 2)), random.integers(3, size=(4, rows))
    repeated = np.r_[np.arange(rows), 0, 0, 3]
    links = Links(Table(values[repeated], rows + 3), "euclidean", smallest)
    leaks, balances = links.leaks(cuts[:, repeated].astype(np.uint16))
    for scale, of_scale in zip((10, 40), leaks[:2], strict=True):
        expected = [oracle.leak(squareform(pdist(values)), cut, smallest, scale) for cut in cuts]
        assert_allclose(np.column_stack([of_scale, balances]), expected)


def test_column_noise_keeps_skew_steps_gaps_and_correlation_but_fills_valleys():
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 2000))
    codes, twin_peaks = random.choice([0.0, 1, 2], 2000, p=[0.45, 0.1, 0.45]), c + 10 * (b > 0)
    values = np.column_stack([np.exp(a), np.exp(a + b), codes, twin_peaks, np.ones(2000)])
    values[::9, 1] = np.nan
    kinds = ("number", "number", "category", "number", "number")
    noise = ColumnNoise(Table(values, 2000, kinds=kinds), "gower").draw(random)
    drawn = noise.values
    assert noise.kinds == kinds
    assert_array_equal(np.isnan(drawn), np.isnan(values))
    assert stats.ks_2samp(drawn[:, 0], values[:, 0]).statistic < 0.04
    assert_allclose(np.bincount(drawn[:, 2].astype(int)) / 2000, [0.45, 0.1, 0.45], atol=0.04)
    assert set(drawn[:, 2]) == {0, 1, 2}
    assert set(drawn[:, 4]) == {1}
    ranks = [stats.spearmanr(*each[:, :2].T, nan_policy="omit")[0] for each in (drawn, values)]
    assert ranks[0] == pytest.approx(ranks[1], abs=0.06)
    assert np.mean(abs(twin_peaks - 5) < 1) < 0.001
    assert np.mean(abs(drawn[:, 3] - 5) < 1) > 0.08


@pytest.mark.parametrize("shape", [(50, 3), (12, 40)])
def test_axis_noise_has_exactly_the_tables_spreads(shape):
    random = np.random.default_rng(0)
    values = random.lognormal(size=shape) * np.arange(1, shape[1] + 1)
    noise = AxisNoise(pdist(values), shape[0]).draw(random).values
    spreads = np.linalg.svd(values - values.mean(axis=0), compute_uv=False)[: shape[0] - 1]
    assert_allclose(np.linalg.svd(noise, compute_uv=False), spreads)


@pytest.mark.parametrize("distance", ["cosine", "correlation", "braycurtis", "jaccard"])
def test_sparse_counts_give_noise_whose_distances_are_defined(distance):
    values = np.random.default_rng(0).poisson(0.4, (200, 4)) * 1.0
    assert structure_p(values[np.ptp(values, axis=1) > 0], distance) > 0.05


@pytest.mark.parametrize(
    "noise",
    [
        lambda random: random.lognormal(size=(150, 5)),
        lambda random: random.standard_t(3, (150, 2)),
        lambda random: random.random((150, 2)) @ random.normal(size=(2, 2)),
        lambda random: np.unique(random.integers(5, size=(150, 4)), axis=0).repeat(2, axis=0) * 1.0,
        lambda random: random.normal(size=(30, 200)),
        lambda random: np.ones((30, 2)),
    ],
)
def test_one_cloud_is_no_structure(noise):
    assert structure_p(noise(np.random.default_rng(0))) > 0.05


def test_rings_and_small_far_groups_are_structure():
    random = np.random.default_rng(0)
    angle, radius = random.uniform(0, 2 * np.pi, 200), 1 + np.arange(200) % 2 * 2
    assert structure_p(np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])) <= 0.05
    groups = random.normal(size=(12, 3)) + 30 * np.eye(3)[np.arange(12) % 3]
    assert structure_p(groups, smallest=3) <= 0.05
    assert structure_p(groups[:9]) == 1


@pytest.mark.parametrize(("rows", "columns", "apart"), [(30, 3, 1e4), (150, 1, 10), (700, 3, 100)])
def test_groups_so_far_apart_that_their_noise_is_a_line_are_structure(rows, columns, apart):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    values[::2, 0] += apart
    assert structure_p(values) <= 0.01


@pytest.mark.parametrize(("rows", "groups"), [(12, 2), (16, 2), (18, 3), (36, 6)])
def test_small_groups_in_a_wide_table_are_structure(rows, groups):
    random = np.random.default_rng(0)
    noise, centres = random.normal(size=(rows, 500)), random.normal(size=(groups, 500))
    assert structure_p(noise + centres[np.arange(rows) % groups]) <= 0.05 < structure_p(noise)


def factors(random, rows, columns, strengths):
    """One Gaussian cloud with a few long axes, whose rows differ in how noisy they are."""
    scores = random.normal(size=(rows, len(strengths))) * strengths
    noise = random.normal(size=(rows, columns)) * random.uniform(0.5, 1.5, (rows, 1))
    return scores @ random.normal(size=(len(strengths), columns)) + noise


@pytest.mark.parametrize(("rows", "groups", "apart"), [(90, 3, 0.25), (16, 2, 0.5)])
def test_groups_that_only_the_first_components_show_are_structure(rows, groups, apart):
    random = np.random.default_rng(0)
    noise = factors(random, rows, 400, [0.1, 0.1])
    centres = apart * random.normal(size=(groups, 400))
    assert structure_p(noise + centres[np.arange(rows) % groups]) <= 0.05 < structure_p(noise)


def test_the_two_poles_that_correlation_makes_of_one_factor_are_no_structure():
    random = np.random.default_rng(0)
    values = 2 * random.normal(size=(60, 1)) * random.normal(size=100)
    assert structure_p(values + random.normal(size=values.shape), "correlation") > 0.05


def test_noise_of_shares_adds_up_but_noise_far_from_the_origin_does_not():
    random = np.random.default_rng(0)
    shares, far = random.dirichlet(np.ones(4), 50).round(3), 1000 + random.normal(size=(50, 2))
    totals = [
        ColumnNoise(Table(each, 50), "euclidean").draw(random).values.sum(1)
        for each in (shares, far)
    ]
    assert_allclose(totals[0], 1, atol=0.001)
    assert totals[1].std() > 0.5


def test_a_small_cluster_of_a_large_table_is_seen_to_be_apart():
    random, group = np.random.default_rng(0), np.arange(2400) < 16
    values = random.normal(size=(2400, 12)) + 9 * group[:, None] * np.eye(12)[0]
    cuts = np.array([group, values[:, 1] > 0], np.uint16)
    apart, forced = structure_of(Table(values, 2400), "euclidean", cuts, 5, random).separation
    assert apart > 0.95
    assert forced < 0.3


def test_columns_of_categories_are_spread_independently():
    random = np.random.default_rng(0)
    assert structure_p(random.integers(2, size=(120, 3)) * 1.0, "gower") > 0.05
    answers = (np.arange(120) % 2 == 1)[:, None] ^ (random.random((120, 12)) < 0.1)
    assert structure_p(answers * 1.0, "gower") <= 0.05


def test_one_wild_cell_hides_nothing():
    wine = stats.zscore(pd.read_csv(WINE, index_col="sample").drop(columns="class").to_numpy())
    wine[0, 0] = 100
    assert structure_p(np.ascontiguousarray(wine)) <= 0.05


def test_a_large_smallest_cluster_is_not_asked_of_the_rows_that_are_tested():
    random, rows = np.random.default_rng(0), np.arange(1600)
    values = random.normal(size=(1600, 2)) + 20 * (rows >= 800)[:, None]
    assert structure_p(values, smallest=700) <= 0.05
    assert split_p(Table(values, 1600), "euclidean", (rows[:800], rows[800:]), 700, random) <= 0.05


def test_a_split_is_tested_on_its_own_rows():
    random = np.random.default_rng(0)
    values = random.normal(size=(180, 2))
    values[60:, 0] += 8
    values[120:, 0] += 1000
    table, rows = Table(values, 180), np.arange(180)
    halves = rows[:60][values[:60, 0] < 0], rows[:60][values[:60, 0] >= 0]
    real, forced, stray = (
        split_p(table, "euclidean", sides, 5, random)
        for sides in ((rows[:60], rows[60:120]), halves, (rows[:60], rows[120:124]))
    )
    assert real < 0.01
    assert forced > 0.1
    assert stray == 1
