import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.jobs.cuts import pair_sums, pair_sums_of_cuts
from hsim_dist.kernels.consensus.cuts import NOT_DRAWN, consensus_among, cut_finest, cuts_at
from tests.oracles import consensus as oracle
from tests.samples import linkage


@pytest.mark.parametrize("drawn", [20, 9])
def test_the_matrix_is_that_of_brute_force(drawn):
    rng, trees, finest = np.random.default_rng(0), 7, 6
    merges = [hs.Tree(linkage(drawn, seed)).linkage for seed in range(trees)]
    rows = [rng.permutation(20)[:drawn] for _ in merges]
    labels, parents = np.empty((trees, 20), np.uint16), np.empty((trees, finest), np.uint16)
    for tree in range(trees):
        cut_finest(merges[tree], rows[tree], labels[tree], parents[tree])
    for k in range(1, finest + 1):
        cuts = [oracle.cut(*tree, k) for tree in zip(merges, rows, strict=True)]
        expected = oracle.consensus_matrix(cuts, range(20))
        np.testing.assert_array_equal(consensus_among(cuts_at(labels, parents, k)), expected)


def test_blocks_of_trees_and_of_leaves_add_up():
    cuts = np.random.default_rng(0).choice(np.uint16([0, 1, NOT_DRAWN]), (150, 1100))
    first, second = (np.float32(cuts == cluster) for cluster in (0, 1))
    together, held = first.T @ first + second.T @ second, (first + second).T @ (first + second)
    np.testing.assert_array_equal(consensus_among(cuts), np.float64(together) / held)


def test_a_weight_counts_as_so_many_copies_of_a_tree():
    cuts = np.random.default_rng(0).choice(np.uint16([0, 1, NOT_DRAWN]), (6, 30))
    weights = np.array([1, 3, 2, 1, 5, 2])
    expected = consensus_among(cuts.repeat(weights, axis=0))
    np.testing.assert_allclose(consensus_among(cuts, weights / 7), expected)


def test_pac_is_the_same_with_and_without_a_matrix_and_keeps_to_its_reach():
    cuts = np.random.default_rng(0).choice(np.uint16([0, 1, NOT_DRAWN]), (10, 150))
    matrix = consensus_among(cuts)
    for sums in (pair_sums(matrix), pair_sums_of_cuts(cuts, 149)):
        assert (sums.pac, sums.clarity) == pytest.approx(
            (oracle.pac(matrix), oracle.clarity(matrix))
        )
    near = np.where(np.tri(150, k=7), matrix, np.nan)
    assert pair_sums_of_cuts(cuts, 7).pac == pytest.approx(oracle.pac(near))
