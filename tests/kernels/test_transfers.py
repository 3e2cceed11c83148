import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.kernels.consensus.support import MOVE_SCALE, CladeSupport
from tests.oracles import consensus as oracle
from tests.samples import linkage


def drawn_tree(rng, leaves):
    """A linkage, its leaves, and which rows are clades."""
    shape = rng.choice(["random", "chain"])
    merges = hs.Tree(linkage(len(leaves), rng.integers(2**32), shape)).linkage
    is_clade = rng.random(len(merges)) < rng.choice([0.6, 1])
    is_clade[-1] = True
    return merges, leaves, is_clade


def as_sets(merges, leaves, is_clade):
    return oracle.as_sets(merges, leaves.tolist(), ~is_clade)


@pytest.mark.parametrize("unrooted", [False, True])
def test_support_and_moves_are_those_of_brute_force(unrooted):
    rng = np.random.default_rng(0)
    for _ in range(150):
        n = int(rng.integers(2, rng.choice([8, 24, 50])))
        merges, leaves, is_clade = drawn_tree(rng, np.arange(n))
        others = rng.permutation(n + 3)[: rng.integers(2, n + 4)]
        tree = drawn_tree(rng, others if rng.random() < 0.5 else rng.permutation(n))
        support = CladeSupport(merges, is_clade, unrooted)
        support.add(*tree)

        clades, sets = oracle.clades_by_row(merges, leaves.tolist()), as_sets(*tree)
        expected = np.array([oracle.support(c, clades[-1], [sets], unrooted) for c in clades])
        expected[~is_clade] = np.nan
        np.testing.assert_allclose(support.tally.clade_frequency(), expected[:, 0])
        np.testing.assert_allclose(support.tally.clade_transfer(), expected[:, 1], atol=1e-12)

        distinct = {
            oracle.split_of(clade, clades[-1]) if unrooted else clade: clade
            for clade in np.array(clades, object)[is_clade]
        }
        found = [oracle.nearest(clade, clades[-1], sets, unrooted) for clade in distinct.values()]
        found, moves = [each for each in found if each], support.tally.moves / MOVE_SCALE
        assert moves.sum() == pytest.approx(sum(least for _, least, _ in found), abs=0.01)
        for leaf in range(n):
            always = sum(all(leaf in moved for moved in ways) for *_, ways in found)
            ever = sum(any(leaf in moved for moved in ways) for *_, ways in found)
            assert always <= moves[leaf] <= ever


def test_one_wandering_leaf_costs_a_long_chain_one_move_for_each_clade():
    n = 100_000
    rows = np.arange(n - 1)
    chain = hs.Tree(np.column_stack([np.r_[0, n + rows[:-1]], rows + 1])).linkage
    every_row = np.ones(n - 1, bool)
    support = CladeSupport(chain, every_row)
    support.add(chain, np.roll(np.arange(n), -1), every_row)
    assert support.tally.clade_frequency().tolist() == [0] * (n - 2) + [1]
    furthest = np.minimum(rows[:-1] + 1, n - rows[:-1] - 2)
    np.testing.assert_allclose(support.tally.clade_transfer()[:-1], 1 - 1 / furthest)
    assert support.tally.leaf_transfers()[0] > n - 4
