"""Consensus clusters without a matrix of all pairs, against those with one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs
from hsim_dist.jobs.consensus import clusters
from hsim_dist.kernels.consensus.cuts import NOT_DRAWN, consensus_among
from tests.jobs.consensus.samples import QUIET
from tests.samples import linkage


def with_matrix(labels, k, weights=None):
    cuts = clusters.Cuts(labels, weights)
    (found,), pairs = clusters.clusters_from_matrix(cuts, consensus_among(*cuts), np.array([k]))
    return found, pairs


def without_matrix(labels, k, weights=None):
    (found,), pairs = clusters.clusters_from_cuts(clusters.Cuts(labels, weights), np.array([k]))
    return found, pairs


def noisy_cuts(sizes, trees, wrong, missing=0.0):
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    shape = (trees, len(truth))
    cuts = np.where(rng.random(shape) < wrong, rng.integers(len(sizes), size=shape), truth)
    return truth, np.where(rng.random(shape) < missing, NOT_DRAWN, cuts).astype(np.uint16)


@pytest.mark.parametrize(
    ("missing", "weights"), [(0, None), (0.3, None), (0, np.arange(60) % 3 + 0.5)]
)
def test_groups_find_the_clusters_of_the_full_matrix(monkeypatch, missing, weights):
    monkeypatch.setattr(clusters, "GROUPS", 128)
    _, cuts = noisy_cuts([500, 300, 100, 30], 60, 0.15, missing)
    (exact, pairs), (grouped, sample) = (
        with_matrix(cuts, 4, weights),
        without_matrix(cuts, 4, weights),
    )
    assert clusters.group_leaves(clusters.Cuts(cuts), 4).max() == 127
    assert_array_equal(grouped.membership, exact.membership)
    assert_allclose(grouped.leaf_consensus, exact.leaf_consensus)
    assert_allclose(grouped.cluster_consensus, exact.cluster_consensus)
    assert sample.pac == pytest.approx(pairs.pac, abs=0.01)
    assert sample.clarity == pytest.approx(pairs.clarity, abs=0.01)
    monkeypatch.setattr(clusters, "MATRIX_LEAVES", 10)
    assert_allclose(
        without_matrix(cuts, 4, weights)[0].leaf_consensus, exact.leaf_consensus, atol=0.02
    )


def test_few_kinds_of_leaf_give_exact_average_linkage():
    rng = np.random.default_rng(1)
    cuts = rng.integers(5, size=(2001, 40), dtype=np.uint16)[:, rng.geometric(0.1, 400) % 40]
    exact = with_matrix(cuts, 5)[0]
    assert not exact.tied
    assert_array_equal(without_matrix(cuts, 5)[0].membership, exact.membership)


def test_a_lone_leaf_keeps_its_cluster_among_many_noisy_ones(monkeypatch):
    monkeypatch.setattr(clusters, "GROUPS", 128)
    truth, cuts = noisy_cuts([2000, 2000], 50, 0.1)
    truth[77] = cuts[:, 77] = 2
    assert adjusted_rand_score(truth, without_matrix(cuts, 3)[0].membership) == 1


def test_copies_of_one_large_chain_give_that_tree_back():
    tree = hs.Tree(linkage(5001, 0, "chain"))
    result = hs.consensus([tree.linkage] * 3, levels=[2, 7], **QUIET)
    assert "consensus_matrix" not in result
    assert_array_equal(result.membership, [tree.cut(2), tree.cut(7)])
    assert_array_equal(result.linkage[:, 3], tree.linkage[:, 3])
    assert result.clade_transfer.min() == result.leaf_consensus.min() == 1
    assert not result.pac.any()


def test_a_level_past_the_clusters_of_equal_cuts_is_tied():
    truth, cuts = noisy_cuts([5, 4, 3], 2, wrong=0)
    assert not without_matrix(cuts, 3)[0].tied
    found, _ = without_matrix(cuts, 5)
    assert found.tied
    assert len(set(zip(truth, found.membership, strict=True))) == found.membership.max() + 1 == 5
