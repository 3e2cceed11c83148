import numpy as np
import pytest

from hsim_dist.kernels.clades.keys import NO_CLADE, clade_keys, leaf_keys, number_keys
from hsim_dist.kernels.forest import forest_of
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.trees.tree import Tree
from tests import samples


@pytest.mark.parametrize("unrooted", [False, True])
@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_numbers_are_equal_exactly_where_the_leaf_sets_are(n, unrooted):
    trees = [splits_of(Tree(samples.linkage(n, seed)).linkage) for seed in range(200)]
    forest = forest_of(trees, n)  # with a step of padding
    added = np.random.default_rng(n).random(forest.low.shape) < 0.3
    numbers, firsts = number_keys(clade_keys(forest, added, leaf_keys(n), unrooted))

    def leaf_set(tree, step):
        inside = frozenset(tree.order[tree.low[step] : tree.high[step]].tolist())
        return frozenset(range(n)) - inside if unrooted and 0 in inside else inside

    known = {}
    for tree, is_added, row in zip(trees, added, numbers, strict=True):
        expected = {leaf_set(tree, step) for step in range(1, n - 1) if not is_added[step]}
        expected = {found for found in expected if 2 <= len(found) < n - unrooted}
        steps = np.flatnonzero(row != NO_CLADE)
        assert len(steps) == len(expected)
        assert {leaf_set(tree, step) for step in steps} == expected
        for step in steps:
            assert known.setdefault(leaf_set(tree, step), len(known)) == row[step]
    assert firsts.tolist() == [numbers.ravel().tolist().index(i) for i in range(len(known))]


def test_a_leaf_keeps_its_key_when_more_leaves_come():
    assert np.array_equal(leaf_keys(1000)[:10], leaf_keys(10))
