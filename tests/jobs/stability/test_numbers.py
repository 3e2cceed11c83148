"""The numbers of a stability study, against the naive oracle and against R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

import hsim_dist as hs
from hsim_dist.clustering.table import Table, stream
from hsim_dist.jobs.stability import tasks
from hsim_dist.jobs.stability.noise import ColumnNoise
from hsim_dist.jobs.stability.result import fitted_support
from hsim_dist.jobs.stability.study import NOISE, NOISE_REPLICATE, SCALE
from tests.oracles import consensus as consensus_oracle
from tests.oracles import stability as oracle
from tests.samples import DATA, WINE

QUIET = {"progress": False, "workers": 1}


def points(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, columns)) + 2 * (np.arange(rows) % 3)[:, None]


def built_replicates(data, store, **options):
    trees = hs.build(data, store, **options, **QUIET)
    rows = [tree.leaves or range(len(data)) for tree in trees]
    return [([*map(int, some)], tree.linkage) for some, tree in zip(rows, trees, strict=True)]


@pytest.mark.parametrize(
    ("method", "distance", "resample", "replicates", "levels"),
    [
        ("ward", "euclidean", "bootstrap", 20, "1-7"),
        ("single", "cityblock", "bootstrap", 2, "2,9"),
        ("centroid", "euclidean", "subsample", 10, "2,3,6,23"),
        ("average", "cosine", "features", 10, "1-30"),
        ("paris", "euclidean", "bootstrap", 5, "2-6"),
    ],
)
def test_every_variable_is_the_oracles_on_builds_replicates(
    tmp_path, method, distance, resample, replicates, levels
):
    data = points(30, 6).round(0 if method == "single" else 9)
    same = {"resample": resample, "replicates": replicates, "seed": 7}
    result = hs.stability(
        data, method=method, distance=distance, levels=levels, null_sets=0, **same, **QUIET
    )
    trees = built_replicates(data, tmp_path / "trees", methods=method, distances=distance, **same)
    reference = result.linkage.values
    if method != "paris":
        assert_allclose(
            reference[:, 2], hierarchy.linkage(data, method, distance)[:, 2], atol=1e-12
        )
    for k in result.k.values:
        level = result.sel(k=k)
        for name, expected in oracle.at_level(reference, trees, k).items():
            values = level[name].values
            if "cluster" in level[name].dims:
                assert np.isnan(values[k:]).all()
                values = values[:k]
            assert_allclose(values, expected, rtol=0, atol=1e-12, err_msg=f"{name} at {k}")
        made, to_come = reference[: 30 - k, 2], reference[30 - k :, 2]
        assert level.tied == (made.max(initial=-1) >= to_come.min(initial=np.inf))
        cuts = [consensus_oracle.cut(linkage, rows, k) for rows, linkage in trees]
        expected = consensus_oracle.consensus_matrix(cuts, range(30))
        assert_allclose(level.consensus_matrix, expected, atol=1e-7)
    as_sets = [consensus_oracle.as_sets(linkage, rows) for rows, linkage in trees]
    clades = consensus_oracle.clades_by_row(reference, range(30))
    expected = [consensus_oracle.support(clade, clades[-1], as_sets, False)[1] for clade in clades]
    assert_allclose(result.clade_transfer, expected, atol=1e-12)
    if resample == "features":
        expected = oracle.clade_frequency(reference, [linkage for _, linkage in trees])
        assert_array_equal(result.clade_frequency, expected)
    else:
        assert "clade_frequency" not in result
    assert "suggested_k" not in result.attrs
    assert result.leaf.values.tolist() == [str(row) for row in range(30)]


def test_null_sets_get_the_same_study():
    data = points(25, 3)
    result = hs.stability(data, levels=3, replicates=1, null_sets=2, null_replicates=4, **QUIET)
    for null_set in range(2):
        noise = ColumnNoise(Table(data, 25), "euclidean").draw(stream(0, NOISE, null_set)).values
        draws = [stream(0, NOISE_REPLICATE, null_set, r).integers(25, size=25) for r in range(4)]
        trees = [(rows, hierarchy.linkage(noise[rows], "ward")) for rows in map(np.unique, draws)]
        expected = oracle.at_level(hierarchy.linkage(noise, "ward"), trees, 3)["adjusted_rand"]
        assert_allclose(result.null_adjusted_rand[0, null_set], expected, atol=1e-12)


def test_pac_is_the_same_in_blocks_and_close_from_a_sample(monkeypatch):
    data, options = points(600, 2), {"replicates": 30, "null_sets": 0, **QUIET}
    exact = hs.stability(data, **options)
    monkeypatch.setattr(tasks, "_CELLS_A_TASK", 50_000)
    assert_array_equal(hs.stability(data, **options).pac, exact.pac)
    monkeypatch.setattr(tasks, "EXACT_LEAVES", 599)
    monkeypatch.setattr(tasks, "_SAMPLED_PAIRS", 60_000)
    sampled = hs.stability(data, **options)
    assert (exact.pac_exact, sampled.pac_exact) == (True, False)
    assert 0 < abs(sampled.pac - exact.pac).max() < 0.01


@pytest.mark.parametrize("distance", ["correlation", "cityblock"])
def test_multiscale_is_the_oracles(distance):
    data, replicates = points(11, 21) + np.outer(np.arange(11) % 2, np.arange(21) / 9), 40
    options = {"method": "average", "distance": distance, "levels": 2, "null_sets": 0, **QUIET}
    result = hs.stability(data, multiscale=True, replicates=replicates, **options)
    sizes, frequency = np.array([10, 12, 14, 16, 18, 21, 23, 25, 27, 29]), []
    for size in sizes:
        groups = [
            stream(0, SCALE, size, g).integers(21, size=(tasks.GROUP, size))
            for g in (0, tasks.GROUP)
        ]
        whole = [stream(0, r).integers(21, size=21) for r in range(replicates)]
        draws = whole if size == 21 else np.vstack(groups)[:replicates]
        trees = [hierarchy.linkage(data[:, draw], "average", distance) for draw in draws]
        frequency.append(oracle.clade_frequency(result.linkage.values, trees))
    expected = [oracle.multiscale_fit(f, sizes / 21, replicates) for f in np.transpose(frequency)]
    assert_allclose(result[["au", "bp", "si"]].to_dataarray().T, expected, atol=1e-10)
    assert_array_equal(result.clade_frequency, frequency[5])


def test_the_fit_holds_where_few_scales_are_usable():
    random, scales = np.random.default_rng(0), np.arange(5, 15) / 10
    frequency = random.binomial(50, random.beta(0.2, 0.2, 300), (10, 300)) / 50
    expected = [oracle.multiscale_fit(clade, scales, 50) for clade in frequency.T]
    assert_allclose(
        np.transpose([*fitted_support(frequency, scales).values()]), expected, atol=1e-9
    )


def test_wine_has_clusterboots_jaccard_and_three_clusters():
    result = hs.stability(WINE, standardize=True, ignore_columns="class", replicates=1000, **QUIET)
    for k, clusters in pd.read_csv(DATA / "wine_clusterboot.csv").groupby("k"):
        assert_array_equal(result.cluster_size.sel(k=k)[:k], clusters["size"])
        assert_allclose(result.cluster_jaccard.sel(k=k)[:k], clusters.jaccard, atol=0.03)
    assert result.suggested_k == 3
    assert result.leaf.values[0] == "s001"


def test_wine_has_pvclusts_support():
    as_pvclust = {"method": "average", "distance": "correlation", "resample": "features"}
    wine = {"ignore_columns": "class", "transpose": True, "null_sets": 0}
    result = hs.stability(WINE, multiscale=True, replicates=3000, **as_pvclust, **wine, **QUIET)
    names = result.leaf.values
    members = [" ".join(sorted(names[list(c)])) for c in oracle.clades(result.linkage.values)]
    expected = pd.read_csv(DATA / "wine_pvclust.csv", index_col="members").loc[members]
    noise = 5 * expected["se.au"].values + 1e-9
    assert (abs(result.au.values - expected.au) <= noise).all()
    assert (abs(result.si.values - expected.si) <= 2 * noise).all()
    assert_allclose(result.bp, expected.bp, atol=0.01)
