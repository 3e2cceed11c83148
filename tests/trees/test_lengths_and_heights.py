import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from hsim_dist import InputError, Tree
from hsim_dist.trees.block import block_of_trees

Z = [[0, 1, 1, 2], [2, 3, 2, 2], [4, 5, 4, 4]]


def by_first_leaf(labels):
    numbers = {}
    return [numbers.setdefault(label, len(numbers)) for label in labels]


def as_block(trees):
    return block_of_trees((t, np.arange(len(t.linkage) + 1, dtype=np.uint32)) for t in trees)


def test_lengths_are_kept_by_node_and_a_linkage_has_none():
    tree = Tree(Z, lengths=[1, 5, 2, 3, 0.5, -1])
    assert tree.lengths.tolist() == Tree(tree, "abcd").lengths.tolist() == [1, 5, 2, 3, 0.5, -1]
    assert Tree(Z).lengths is None
    assert as_block([Tree(Z), tree]).branch_lengths().tolist() == [
        *[[1, 1], [2, 2], [3, 2], [0, 0]],
        *[[1, 5], [2, 3], [0.5, -1], [0, 0]],
    ]


@pytest.mark.parametrize("lengths", [[1] * 7, [1] * 5 + [np.nan], [np.inf] * 6, "abcdef", 1])
def test_bad_lengths_are_refused(lengths):
    with pytest.raises(InputError, match="length"):
        Tree(Z, lengths=lengths)


def test_cuts_at_a_height_equal_scipys_whatever_the_order_of_the_heights():
    rng = np.random.default_rng(0)
    linkages = [linkage(rng.normal(size=(n, 2)), "centroid") for n in range(2, 30)]
    for shuffled in linkages[::2]:
        rng.shuffle(shuffled[:, 2])
    trees = [Tree(each) for each in linkages]
    for height in (-1, 0.3, linkages[9][5, 2], 1.2, np.inf):
        block, clusters = as_block(trees).cut_at(height)
        for at, tree in enumerate(trees):
            expected = by_first_leaf(fcluster(linkages[at], height, "distance"))
            assert tree.cut(height=height).tolist() == expected
            assert Tree(block.linkage(at)).cut(clusters[at]).tolist() == expected


@pytest.mark.parametrize("given", [{}, {"k": 2, "height": 1}, {"height": np.nan}, {"height": "1"}])
def test_a_cut_needs_one_number(given):
    with pytest.raises(InputError, match="height"):
        Tree(Z).cut(**given)
