"""Cuts at a height, and trees that are made from labels, in compare and score."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hsim_dist as hs
from tests import samples
from tests.oracles import levels as oracle
from tests.results import assert_same_result

METRICS = list(oracle.SCORES)


def partition(labels, name):
    """Clusters that join at height 0, and all else at 1."""
    labels, rows = np.asarray(labels), []

    def join(nodes, height):
        top = nodes[0]
        for node in nodes[1:]:
            rows.append([top, node, height])
            top = len(labels) + len(rows) - 1
        return top

    tops = [join(np.flatnonzero(labels == label).tolist(), 0) for label in np.unique(labels)]
    join(tops, 1)
    return hs.Tree(rows, range(len(labels)), name, {"ranks": 1})


@pytest.mark.parametrize("share", [1, 0.7])
@pytest.mark.parametrize("height", [-1, 2, 7.5, 99])
def test_scores_equal_scikit_learn_on_scipys_cuts(share, height):
    trees = samples.forest(4, 14, share=share)
    result = hs.compare(trees, metrics=METRICS, height=height, dtype="float64", tile=3)
    assert set(result.dims) == {"tree_a", "tree_b", "statistic"}
    assert not {"k", "tied"} & set(result.variables)
    for metric in METRICS:
        expected = [[oracle.score_at_height(metric, a, b, height) for b in trees] for a in trees]
        assert_allclose(result[metric], expected, atol=1e-9, err_msg=metric)
    cuts = [oracle.cut_at_height(tree, height) for tree in trees]
    assert_array_equal(result.clusters, [cut.max() for cut in cuts])
    assert_allclose(result.largest_cluster, [np.bincount(cut).max() / len(cut) for cut in cuts])


@pytest.mark.parametrize("share", [1, 0.8])
@pytest.mark.parametrize(("leaves", "clusters"), [(900, 20), (900, 150), (900, 400)])
def test_many_pairs_equal_single_ones(share, leaves, clusters):
    """These numbers of clusters take each of the counting kernels."""
    trees = [t for t in samples.forest(24, leaves, share=share) if t.attrs["shape"] != "tied"]
    job = {"metrics": METRICS, "height": leaves * share - clusters, "dtype": "float64"}
    assert_same_result(hs.compare(trees, **job), hs.compare(trees, tile=6, **job))
    found = hs.compare(trees[:2], **job)
    for metric in ("adjusted_rand", "purity", "accuracy"):
        expected = oracle.score_at_height(metric, *trees[:2], job["height"])
        assert found[metric][0, 1] == pytest.approx(expected, abs=1e-12)


@pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")
def test_a_height_works_with_against_samples_summaries_and_appends(tmp_path):
    trees, metrics = samples.forest(9, 30, share=0.8), ["nmi", "purity", "bakers_gamma"]
    job = {"metrics": metrics, "height": 15, "dtype": "float64"}
    every = hs.compare(trees, **job)
    assert_array_equal(every.bakers_gamma, hs.compare(trees, **job | {"height": None}).bakers_gamma)
    apart = hs.compare(trees[:4], against=trees[4:], **job)
    assert_array_equal(apart.purity, every.purity[:4, 4:])
    assert_array_equal(apart.clusters_b, every.clusters[4:])
    sample, summary = (
        hs.compare(trees, pairs=99, **job),
        hs.compare(trees, summary_only=True, **job),
    )
    assert set(sample.dims) == {"statistic"}
    off_diagonal = np.where(np.eye(9), np.nan, every.purity)
    assert_allclose(summary.purity_tree_mean, np.nanmean(off_diagonal, axis=1))
    for result in (every, sample, summary):
        assert result.purity_summary.sel(statistic="mean") == pytest.approx(
            np.nanmean(off_diagonal)
        )
    hs.compare(trees[:5], tmp_path, tile=3, **job)
    extended = hs.compare(trees, tmp_path, **job)
    for name in every.data_vars:
        assert_allclose(extended[name], every[name], atol=1e-13)
    with pytest.raises(hs.InputError, match=r"height.? is 15.0 there and None here"):
        hs.compare(trees, tmp_path, metrics=metrics, dtype="float64")


@pytest.mark.parametrize("share", [1, 0.7])
def test_score_takes_a_height(share):
    trees, classes = samples.forest(4, 24, share=share), {f"leaf{n}": n % 3 for n in range(24)}
    result = hs.score(trees, classes, metrics=METRICS, height=4, dtype="float64")
    assert set(result.dims) == {"tree"}
    for tree, metric in itertools.product(trees, METRICS):
        cut, truth = oracle.cut_at_height(tree, 4), np.array([classes[n] for n in tree.leaves])
        found = result.sel(tree=tree.name)
        assert found[metric] == pytest.approx(oracle.SCORES[metric](cut, truth), abs=1e-9)
        assert found.clusters == cut.max()


def test_partitions_are_scored_as_they_are_and_never_by_arbitrary_cuts():
    labels = {"three": np.arange(12) % 3, "thirds": np.arange(12) // 4, "two": np.arange(12) // 6}
    trees = [partition(classes, name) for name, classes in labels.items()]
    rand = oracle.SCORES["adjusted_rand"]
    expected = np.array([[rand(a, b) for b in labels.values()] for a in labels.values()])
    assert_allclose(hs.compare(trees, dtype="float64").adjusted_rand, expected)
    assert_allclose(hs.score(trees, labels["two"]).adjusted_rand, expected[2], atol=1e-7)
    assert_allclose(hs.compare(trees[:2], levels=3).adjusted_rand[0], expected[:2, :2], atol=1e-7)

    with pytest.warns(hs.HsimWarning, match="made from labels, such as 'two'"):
        at_three = hs.compare(trees, levels=3).adjusted_rand[0]
    assert_array_equal(np.isnan(at_three), [[0, 0, 1], [0, 0, 1], [1, 1, 1]])
    with pytest.warns(hs.HsimWarning, match="such as 'three'"):
        scores = hs.score(trees, labels["two"], levels="2-4").adjusted_rand
    assert_array_equal(np.isnan(scores), [[1, 1, 0], [0, 0, 1], [1, 1, 1]])
    ward = hs.Tree(samples.linkage(12, 0), range(12))
    with pytest.warns(hs.HsimWarning, match="such as 'three'"):
        mixed = hs.compare([ward], against=trees[0], pairs=1).adjusted_rand_summary
    assert mixed.sel(statistic="mean").dropna("k").k.values.tolist() == [3]


def test_a_height_needs_heights_and_excludes_levels():
    with pytest.raises(hs.InputError, match="either `levels` or `height`"):
        hs.compare(samples.forest(2, 6), height=1, levels=3)
    with pytest.raises(hs.InputError, match="needs trees with heights"):
        hs.score([samples.linkage(4, 0)[:, :2]], [0, 0, 1, 1], height=1)
