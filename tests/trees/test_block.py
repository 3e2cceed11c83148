import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hsim_dist as hs
from hsim_dist.formats.newick_text import newick_text
from hsim_dist.trees.block import block_of_trees
from hsim_dist.trees.tree import added_merges, tree_with_polytomies

# ((a,b,c),d), (a,b,(c,d)) and (a,b)
INNER = np.array([[0, 1, 1, 2], [4, 2, 1, 3], [5, 3, 2, 4]], float), [True, False, False]
AT_ROOT = np.array([[2, 3, 1, 2], [0, 1, 2, 2], [5, 4, 2, 4]], float), [False, True, False]
PAIR = np.array([[0, 1, 0, 2]], float), [False]


def test_a_block_gives_back_its_trees_and_finds_their_polytomies():
    trees = [(z, np.arange(len(z) + 1)[::-1], added) for z, added in (INNER, PAIR, AT_ROOT)]
    block = block_of_trees((tree_with_polytomies(z, added), leaves) for z, leaves, added in trees)
    for position, (linkage, leaves, added) in enumerate(trees):
        assert_array_equal(block.linkage(position), linkage)
        assert_array_equal(block.leaves_of(position), leaves)
        assert block.added_of(position).tolist() == added
    assert block.root_polytomies().tolist() == [False, False, True]


def test_a_copy_keeps_the_polytomies_and_a_linkage_has_none():
    tree = tree_with_polytomies(*INNER, "abcd")
    assert added_merges(hs.Tree(tree, name="copy")).tolist() == INNER[1]
    assert not added_merges(hs.Tree(tree.linkage)).any()


@pytest.mark.parametrize("added", [[True, False], [False, False, True]])
def test_polytomies_must_fit_the_merges(added):
    with pytest.raises(hs.HsimError, match="do not fit"):
        tree_with_polytomies(INNER[0], added)


def test_newick_has_true_polytomies():
    tree = tree_with_polytomies(*INNER, ["a", "b", "c", "d_e"])
    assert newick_text(tree) == "((a:1.0,b:1.0,c:1.0):1.0,d_e:2.0);"
    assert newick_text(tree, [0.1, 0.9, None], lengths=False) == "((a,b,c)0.9,d_e);"
