"""Matrix products give what single pairs give, and wrong values of release 0.1 do not pass."""

import itertools
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.stats import rankdata

import hsim_dist as hs
from hsim_dist.metrics.definitions import TREE_METRICS
from tests import samples
from tests.oracles import whole_tree as oracle
from tests.results import assert_same_result, assert_summaries_fit_the_matrix

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


def replicates(count, leaves):
    """Alike trees, whose clades range from those in one tree to those in all."""
    rng = np.random.default_rng(0)
    points = rng.random((leaves, 2))
    return [linkage(points + rng.normal(0, 0.02, points.shape), "average") for _ in range(count)]


def test_many_alike_trees_equal_scipy_and_sets_of_clades():
    linkages = replicates(150, 120)
    result = hs.compare(linkages, metrics=list(TREE_METRICS), levels=2, dtype="float64", tile=100)
    vectors = np.array([cophenet(merges) for merges in linkages])
    assert_allclose(result.cophenetic, np.corrcoef(vectors), rtol=0, atol=1e-13)
    assert_allclose(result.bakers_gamma, np.corrcoef(rankdata(vectors, axis=1)), rtol=0, atol=1e-13)
    named = [oracle.Named(merges, np.arange(120)) for merges in linkages]
    clades = [oracle.clades(tree, tree) for tree in named]
    assert_array_equal(result.robinson_foulds, [[len(a ^ b) for b in clades] for a in clades])
    for name in TREE_METRICS:
        assert_array_equal(result[name], result[name].T)
        assert_summaries_fit_the_matrix(result, name)


@pytest.mark.parametrize("tile", [5, 32])
def test_products_and_odd_trees_among_them_equal_single_pairs(tile):
    flat, endless = samples.linkage(20, 0), samples.linkage(20, 1)
    flat[:, 2], endless[-1, 2] = 1, np.inf
    trees = samples.forest(12, 20)
    odd = [trees[0], hs.Tree(flat, trees[0].leaves), hs.Tree(endless, trees[0].leaves)]
    odd += [*samples.forest(2, 20, 1, share=0.7), *samples.forest(2, 23, 2)]
    trees += [hs.Tree(tree, name=f"odd{number}") for number, tree in enumerate(odd)]
    trees = [trees[number] for number in np.random.default_rng(0).permutation(len(trees))]
    result = hs.compare(trees, metrics=list(TREE_METRICS), dtype="float64", tile=tile)
    matrices = {name: result[name].values for name in TREE_METRICS}
    for i, j in itertools.product(range(len(trees)), repeat=2):
        for name, alone in (
            hs.similarity_metrics(trees[i], trees[j]).get_index(TREE_METRICS).items()
        ):
            assert matrices[name][i, j] == pytest.approx(alone, rel=1e-12, abs=1e-14, nan_ok=True)
    for name in TREE_METRICS:
        assert_summaries_fit_the_matrix(result, name)
    assert result.cophenetic.sel(tree_a="t0", tree_b="odd0") == 1


@pytest.mark.parametrize("normalize", [False, True])
def test_rare_and_common_splits_give_what_single_pairs_give(tmp_path, normalize):
    trees, names = replicates(70, 150), ["weighted_robinson_foulds", "branch_score"]
    job = {"metrics": names, "dtype": "float64", "normalize": normalize}
    hs.compare(trees[:50], tmp_path / "result", tile=45, **job)
    result = hs.compare(trees, tmp_path / "result", **job)
    sampled = hs.compare(trees, pairs=10**6, **job)
    for name in names:
        pairs = (hs.similarity_metrics(trees[47], tree, normalize=normalize) for tree in trees)
        assert_allclose(result[name][47], [getattr(pair, name)() for pair in pairs], rtol=1e-12)
        means = [r[f"{name}_summary"].sel(statistic="mean") for r in (result, sampled)]
        assert_allclose(*means, rtol=1e-12)


@pytest.fixture
def released(tmp_path):
    """Release 0.1 imported `trees.nwk` and compared the two spellings of one tree that it holds."""
    shutil.unpack_archive(samples.DATA / "stores/format-1-polytomies.zip", tmp_path)
    assert hs.open_result(tmp_path / "comparison").robinson_foulds[0, 1] == 2
    return tmp_path


def test_trees_whose_polytomies_were_not_recorded_are_named(released):
    job = {"trees": released / "trees", "metrics": "robinson_foulds"}
    lost = pytest.warns(hs.HsimWarning, match="release 0.1 stored.*without a record of polytomies")
    hs.write_ensemble(job["trees"], [hs.Tree(samples.linkage(5, 0), "abcde", "new")], append=True)
    with lost:
        extended = hs.compare(out=released / "comparison", **job)
    with lost:
        assert_same_result(extended, hs.compare(**job))


def test_right_values_are_not_added_to_the_wrong_ones(released):
    trees = hs.read_trees(released / "trees.nwk")
    with pytest.raises(hs.InputError, match="made from other trees"):
        hs.compare(trees, released / "comparison", metrics="robinson_foulds")
