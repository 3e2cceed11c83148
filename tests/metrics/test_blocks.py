import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hsim_dist.metrics.blocks import scores_between
from hsim_dist.trees.block import block_of_trees
from hsim_dist.trees.leaves import LeafIndex
from tests import samples
from tests.oracles import levels as oracle


@pytest.mark.parametrize("share", [1, 0.7])
def test_blocks_are_scored_at_levels_and_at_a_height(share):
    trees, index = samples.forest(5, 14, share=share), LeafIndex()
    numbered = [(tree, index.add_tree(tree)) for tree in trees]
    a, b, levels = block_of_trees(numbered[:2]), block_of_trees(numbered[2:]), np.array([2, 5, 12])
    by_level, at_height = scores_between(a, b, levels), scores_between(a, b, None, 2.5)
    for (i, first), (j, second) in itertools.product(enumerate(trees[:2]), enumerate(trees[2:])):
        expected = oracle.curve("adjusted_rand", first, second, levels)
        assert_allclose(by_level[i, j], expected, atol=1e-12)
        expected = oracle.score_at_height("adjusted_rand", first, second, 2.5)
        assert_allclose(at_height[i, j], [expected], atol=1e-12)
