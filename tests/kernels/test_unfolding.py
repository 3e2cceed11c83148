import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hsim_dist.kernels.forest import by_step, forest_of, unfolded
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.trees.tree import Tree
from tests import samples


@pytest.mark.parametrize("steps", [0, 4, 29, 40])
def test_many_trees_unfold_as_each_does_alone(steps):
    sizes = [2, 30, 3, 17]
    linkages = [Tree(samples.linkage(n, n)).linkage for n in sizes]
    numbers = [np.random.default_rng(n).permutation(40)[:n].astype(np.uint32) for n in sizes]
    rows = np.vstack([np.pad(linkage, ((0, 1), (0, 0))) for linkage in linkages])
    offsets = np.cumsum([0, *sizes])
    merges, counts = rows[:, :2].astype(np.uint32), rows[:, 3].astype(np.uint32)
    forest = unfolded(offsets, merges, counts, np.concatenate(numbers), steps)

    alone = [splits_of(linkage) for linkage in linkages]
    alone = [s._replace(order=n[s.order]) for s, n in zip(alone, numbers, strict=True)]
    for found, expected in zip(forest, forest_of(alone, steps), strict=True):
        assert_array_equal(found, expected)
    heights = [np.pad(linkage[::-1, 2], (0, steps))[:steps] for linkage in linkages]
    assert_array_equal(by_step(offsets, rows[:, 2], steps), heights)
