"""Every number of a consensus, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

import hsim_dist as hs
from hsim_dist.jobs.consensus import job
from hsim_dist.jobs.consensus.clades import count_clades, majority_tree
from hsim_dist.trees.block import block_of
from hsim_dist.trees.tree import added_merges
from tests.jobs.consensus.samples import QUIET, alike_trees, as_sets, clades_in, read_newick
from tests.oracles import consensus as oracle


@pytest.fixture(autouse=True)
def small_bands(monkeypatch):
    monkeypatch.setattr(job, "_MOST_TREES", 4)


def assert_levels_are_right(result, trees):
    leaves = result.leaf.values.tolist()
    for k in result.k.values.tolist():
        level = result.sel(k=k)
        matrix = oracle.consensus_matrix(
            [oracle.cut(t.linkage, t.leaves, k) for t in trees], leaves
        )
        assert_allclose(level.consensus_matrix, matrix, rtol=1e-7)
        held = ~np.isnan(matrix.diagonal())
        matrix = matrix[held][:, held]
        membership = oracle.membership(matrix, k)
        by_leaf, by_cluster = oracle.consensus_within(matrix, membership)
        assert_array_equal(level.membership[held], membership)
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


@pytest.mark.parametrize("unrooted", [False, True])
def test_the_majority_tree_has_the_clades_of_more_than_half_of_the_trees(unrooted):
    rng = np.random.default_rng(0)
    for seed in range(120):
        count, n, band = rng.integers(1, 9), int(rng.integers(2, 14)), rng.integers(1, 6)
        trees = alike_trees(count, n, seed, polytomies=rng.choice([0, 0.2]))
        rows = [(t.linkage, [int(leaf[1:]) for leaf in t.leaves], added_merges(t)) for t in trees]

        def majority(rows, band, n=n):
            blocks = [block_of(rows[first : first + band]) for first in range(0, len(rows), band)]
            return majority_tree(lambda: (count_clades(b, unrooted) for b in blocks), len(rows), n)

        linkage, added = majority(rows, band)
        assert hierarchy.is_monotonic(linkage) or n == 2
        leaves, found = oracle.as_sets(linkage, [f"s{leaf}" for leaf in range(n)], added)
        if unrooted:
            found = [oracle.split_of(clade, leaves) for clade in found - {leaves}]
        expected = oracle.majority(list(map(as_sets, trees)), unrooted)
        assert (len(found), set(found)) == (len(expected), expected)
        assert_array_equal(majority(rows[::-1], 8)[0], linkage)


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
