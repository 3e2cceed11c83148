"""Every number of a consensus, against brute force."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs
from hsim_dist.jobs.consensus import job
from hsim_dist.trees.tree import added_merges
from tests.jobs.consensus.samples import QUIET, alike_trees, as_sets, clades_in, read_newick
from tests.oracles import consensus as oracle
from tests.samples import linkage

pytestmark = pytest.mark.filterwarnings("ignore:Without branch lengths")


@pytest.fixture(autouse=True)
def small_bands(monkeypatch):
    monkeypatch.setattr(job, "_MOST_TREES", 4)


def assert_levels_are_right(result, trees, height=None):
    leaves = result.leaf.values.tolist()
    as_given = list(dict.fromkeys(leaf for tree in trees for leaf in tree.leaves))
    for k in result.k.values.tolist():
        level = result.sel(k=k)
        cuts = [oracle.cut(t.linkage, t.leaves, k, height) for t in trees]
        matrix = oracle.consensus_matrix(cuts, leaves)
        assert_allclose(level.consensus_matrix, matrix, rtol=1e-7)
        held = ~np.isnan(matrix.diagonal())
        matrix, membership = matrix[held][:, held], level.membership.values[held]
        expected = oracle.membership(oracle.consensus_matrix(cuts, as_given), k)
        assert adjusted_rand_score(level.membership.sel(leaf=as_given), expected) == 1
        assert list(dict.fromkeys(membership)) == list(range(k))
        by_leaf, by_cluster = oracle.consensus_within(matrix, membership)
        assert (level.membership[~held] == -1).all()
        assert_allclose(level.leaf_consensus[held], by_leaf)
        assert_allclose(level.cluster_consensus[:k], by_cluster)
        assert_array_equal(level.cluster_size[:k], np.bincount(membership))
        assert level.pac == pytest.approx(oracle.pac(matrix))
        assert float(level.clarity) == pytest.approx(oracle.clarity(matrix), nan_ok=True)
        in_order = membership[level.consensus_order.values[held].argsort()]
        assert np.count_nonzero(np.diff(in_order)) == k - 1


def assert_support_is_right(result, trees, unrooted):
    clades, sets = clades_in(result), list(map(as_sets, trees))
    expected = np.array([oracle.support(clade, clades[-1], sets, unrooted) for clade in clades])
    expected[result.clade_tied.values] = np.nan
    assert_allclose(result.clade_frequency, expected[:, 0])
    assert_allclose(result.clade_transfer, expected[:, 1], atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*unrooted")
@pytest.mark.parametrize("unrooted", [False, True])
def test_trees_on_the_same_leaves(unrooted):
    trees = alike_trees(10, 20, polytomies=0.1, noise=0.04)
    result = hs.consensus(trees, levels="1-4,20", unrooted=unrooted, **QUIET)
    assert_levels_are_right(result, trees)
    assert_support_is_right(result, trees, unrooted)
    majority = oracle.majority(list(map(as_sets, trees)), unrooted)
    assert result.clade_frequency.count() == len(majority) > 5
    assert result.clade_frequency.min() > 0.5


@pytest.mark.filterwarnings("ignore:.*unrooted")
@pytest.mark.parametrize("unrooted", [False, True])
def test_the_majority_tree_has_the_clades_of_more_than_half_of_the_trees(unrooted):
    rng = np.random.default_rng(0)
    for seed in range(25):
        count, n = rng.integers(1, 11), int(rng.integers(2, 14))
        trees = alike_trees(count, n, seed, polytomies=rng.choice([0, 0.2]))
        result = hs.consensus(trees, levels=1, unrooted=unrooted, **QUIET)
        assert hierarchy.is_monotonic(result.linkage.values) or n == 2
        leaves, found = oracle.as_sets(result.linkage, result.leaf.values, result.clade_tied.values)
        if unrooted:
            found = [oracle.split_of(clade, leaves) for clade in found - {leaves}]
        expected = oracle.majority(list(map(as_sets, trees)), unrooted)
        assert (len(found), set(found)) == (len(expected), expected)


@pytest.mark.filterwarnings("ignore:.*unrooted")
@pytest.mark.parametrize("unrooted", [False, True])
def test_resampled_trees_against_a_reference(unrooted):
    reference = alike_trees(1, 20, polytomies=0.2)[0]
    trees = alike_trees(5, 20, share=0.4, polytomies=0.1)
    with pytest.warns(hs.HsimWarning, match="No tree has . of the reference's 20 leaves"):
        result = hs.consensus(trees, levels="2-3", reference=reference, unrooted=unrooted, **QUIET)
    assert tuple(result.leaf.values) == reference.leaves
    assert_array_equal(result.linkage, reference.linkage)
    assert_array_equal(result.clade_tied, added_merges(reference))
    assert_levels_are_right(result, trees)
    assert_support_is_right(result, trees, unrooted)


def test_resampled_trees_have_no_clades_without_a_reference():
    trees = alike_trees(6, 15, share=0.7)
    result = hs.consensus(trees, levels=3, **QUIET)
    assert_levels_are_right(result, trees)
    assert "clade" not in result.dims


def test_leaves_that_the_reference_lacks_come_last_and_count_for_no_clade():
    trees = alike_trees(6, 15, share=0.7)
    with pytest.warns(hs.HsimWarning, match="lacks 5 of the trees' 15 leaves"):
        result = hs.consensus(trees, levels=3, reference="t2", **QUIET)
    assert tuple(result.leaf.values[:10]) == trees[2].leaves
    assert np.isnan(result.leaf_transfers.values).tolist() == [False] * 10 + [True] * 5
    assert_levels_are_right(result, trees)
    assert_support_is_right(result, trees, False)


def test_one_wandering_leaf_ruins_frequency_but_not_transfer_and_is_found(tmp_path):
    def tree(host):
        tips = [f"({leaf},rogue)" if leaf == host else leaf for leaf in "abcdefgh"]
        return "((({},{}),({},{})),(({},{}),({},{})));".format(*tips)

    trees = read_newick(tmp_path, *map(tree, "abcdefgh"))
    result = hs.consensus(trees, reference=trees[0], **QUIET)
    row = clades_in(result).index(frozenset("efgh"))
    assert result.clade_frequency[row] == 4 / 8
    assert result.clade_transfer[row] == pytest.approx(1 - 4 / 8 / 3)
    transfers = result.leaf_transfers.to_series().sort_values()
    assert transfers.index[-1] == "rogue"
    assert transfers.iloc[-1] > 5 * transfers.iloc[-2]


def test_where_the_root_is_does_not_matter_when_unrooted(tmp_path):
    trees = read_newick(tmp_path, "((a,b),c,(d,e));", "(a,b,(c,(d,e)));", "(e,(d,(c,(a,b))));")
    result = hs.consensus(trees, unrooted=True, **QUIET)
    supported = np.array(clades_in(result))[result.clade_frequency.values == 1]
    assert set(supported) == {frozenset("ab"), frozenset("de")}
    assert result.leaf_transfers.sum() == 0


def test_large_clades_of_unrelated_trees_get_no_transfer_support():
    rng = np.random.default_rng(0)
    reference, *trees = (hierarchy.linkage(rng.normal(size=(60, 5)), "single") for _ in range(21))
    transfer = hs.consensus(trees, levels=2, reference=reference, **QUIET).clade_transfer
    assert transfer[:-1].max() < 0.3
    assert transfer[-1] == 1


def test_a_reference_changes_no_cluster_and_ties_that_change_one_are_flagged():
    hidden_ties = 0
    for seed in range(12):
        trees = alike_trees(3, 9, seed, share=0.7, noise=0.5)
        result = hs.consensus(trees, levels="2-3", **QUIET)
        names = result.leaf.values
        reference = hs.Tree(linkage(len(names), seed), names[::-1])
        other = hs.consensus(trees, levels="2-3", reference=reference, **QUIET).sel(leaf=names)
        assert_array_equal(other.tied, result.tied)
        rng = np.random.default_rng(seed)
        for k in (2, 3):
            found, matrix = (
                result.membership.sel(k=k).values,
                result.consensus_matrix.sel(k=k).values,
            )
            assert adjusted_rand_score(found, other.membership.sel(k=k)) == 1
            matrix = np.round(6 * matrix.astype(float)) / 6
            orders = [rng.permutation(len(names)) for _ in range(30)]
            changes = any(
                not oracle.is_same_cut(oracle.membership(matrix[np.ix_(o, o)], k), found[o])
                for o in orders
            )
            assert result.tied.sel(k=k) == changes
            heights = oracle.average_linkage(matrix)[::-1, 2]
            hidden_ties += changes and heights[k - 2] > heights[k - 1] + 1e-9
    assert hidden_ties


@pytest.mark.filterwarnings("ignore:.*unrooted")
@pytest.mark.parametrize("summary_tree", ["majority", "mcc"])
def test_a_weight_counts_as_so_many_copies_of_a_tree(summary_tree):
    trees, copies = alike_trees(6, 12, noise=0.1), [1, 5, 0, 2, 1, 3]
    options = {"levels": "2-3", "summary_tree": summary_tree, **QUIET}
    weighted = [
        hs.Tree(t, attrs={"tree_weight": c / 13}) for t, c in zip(trees, copies, strict=True)
    ]
    repeated = [
        hs.Tree(tree, name=f"{tree.name}-{copy}")
        for tree, count in zip(trees, copies, strict=True)
        for copy in range(count)
    ]
    found, expected = (hs.consensus(each, **options) for each in (weighted, repeated))
    xr.testing.assert_allclose(*(each.drop_vars("consensus_order") for each in (found, expected)))


@pytest.mark.parametrize("share", [1, 0.8])
def test_cuts_at_a_height_give_one_matrix_that_is_cut_at_each_level(share):
    trees = alike_trees(9, 20, share=share)
    result = hs.consensus(trees, height=1.2, levels="2-5,17", **QUIET)
    assert result.consensus_matrix.dims == ("leaf_a", "leaf_b")
    counts = [hierarchy.fcluster(tree.linkage, 1.2, "distance").max() for tree in trees]
    assert result.clusters.values.tolist() == counts
    assert_levels_are_right(result, trees, height=1.2)


def test_partitions_are_cut_into_their_own_clusters(recwarn):
    rng, truth = np.random.default_rng(0), np.arange(120) % 15
    noisy = {
        f"p{at}": np.where(rng.random(120) < 0.1, rng.permutation(truth), truth) for at in range(9)
    }
    trees = hs.read_trees(pd.DataFrame(noisy), partitions="p*")
    result = hs.consensus(trees, **QUIET)
    assert (result.options["height"], result.suggested_k) == (0, 15)
    assert_array_equal(result.membership.sel(k=15), truth)
    assert not result.tied.sel(k=15)
    assert not recwarn
    with pytest.warns(hs.HsimWarning, match="no cuts into k clusters"):
        hs.consensus([*trees, hs.Tree(linkage(120, 0), trees[0].leaves)], **QUIET)
