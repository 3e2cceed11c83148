"""Every form of the counting kernel gives the integers of the sweep, which the oracle checks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hsim_dist as hs
from hsim_dist.kernels.forest import Pairs, forest_of, renumbered
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.metrics import counts
from hsim_dist.trees.leaves import LeafIndex
from tests import samples


def sides(trees, rows, levels):
    index, splits = LeafIndex(), [splits_of(tree.linkage) for tree in trees]
    splits = [
        s._replace(order=index.add_tree(t)[s.order]) for s, t in zip(splits, trees, strict=True)
    ]
    steps = levels[-1] - 1
    *forests, universe = renumbered(
        forest_of(splits[:rows], steps), forest_of(splits[rows:], steps)
    )
    return [counts.Side(forest, np.array(levels), universe) for forest in forests]


def by_pair(batches, only_leaf_pairs):
    """Each count with a row for each pair, in the order of the pairs."""

    def rows(batch):
        found = [batch.pairs.a, batch.pairs.b, batch.leaves]
        for sums in [batch.leaf_pairs] if only_leaf_pairs else [batch.leaf_pairs, batch.xlogx]:
            found += [sums.cells, sums.a[sums.rows.a], sums.b[sums.rows.b]]
        return found if only_leaf_pairs else [*found, *map(batch.largest_cells, (0, 1))]

    whole = [np.concatenate(parts) for parts in zip(*map(rows, batches), strict=True)]
    return [part[np.lexsort(whole[:2])] for part in whole]


def assert_as_swept(form, a, b, pairs, only_leaf_pairs):
    found = by_pair(form(a, b, pairs, only_leaf_pairs), only_leaf_pairs)
    expected = by_pair([counts.SweptBatch(a, b, pairs)], only_leaf_pairs)
    for ours, swept in zip(found, expected, strict=True):
        assert_array_equal(ours, swept)


def all_pairs(a, b):
    return Pairs(
        *np.divmod(np.arange(len(a.forest.sizes) * len(b.forest.sizes)), len(b.forest.sizes))
    )


@pytest.mark.parametrize("only_leaf_pairs", [False, True])
@pytest.mark.parametrize("share", [1, 0.8])
@pytest.mark.parametrize(
    "levels", [[1], [2], [3, 17, 32], range(1, 34), range(2, 71), range(1, 256), range(1, 601)]
)
def test_all_forms_give_the_same_counts(levels, share, only_leaf_pairs):
    trees = samples.forest(39, 600, share=share)
    if share < 1:
        trees[3] = trees[20] = hs.Tree(samples.linkage(5, 0), trees[0].leaves[:5])
    a, b = sides(trees, 9, levels)
    assert_as_swept(counts._in_lockstep, a, b, all_pairs(a, b), only_leaf_pairs)
    if levels[-1] <= 255:
        assert_as_swept(counts._densely, a, b, all_pairs(a, b), only_leaf_pairs)


@pytest.mark.parametrize("only_leaf_pairs", [False, True])
@pytest.mark.parametrize("deepest", [5, 90])
@pytest.mark.parametrize("density", [0.01, 0.07, 0.6])
def test_any_sample_of_pairs_is_counted_once(density, deepest, only_leaf_pairs):
    a, b = sides(samples.forest(145, 90), 70, range(2, deepest + 1))
    wanted = np.random.default_rng(0).random((70, 75)) < density
    pairs = Pairs(*map(np.ascontiguousarray, np.nonzero(wanted)))
    assert_as_swept(counts.batches, a, b, pairs, only_leaf_pairs)


@pytest.mark.parametrize("only_leaf_pairs", [False, True])
@pytest.mark.parametrize("leaves", [65_535, 65_536])
def test_counts_at_the_limit_of_a_lane(leaves, only_leaf_pairs):
    rows, rng = np.arange(leaves - 1), np.random.default_rng(0)
    chain = np.column_stack([rows + 1, np.r_[0, leaves + rows[:-1]]])
    bushy = np.arange(2 * leaves - 2).reshape(-1, 2)
    trees = [hs.Tree(merges, rng.permutation(leaves)) for merges in (chain, bushy)]
    a, b = sides(trees * 2, 2, range(1, 6))
    for form in [counts._densely, counts._in_lockstep][: 2 if leaves < 2**16 else 1]:
        assert_as_swept(form, a, b, all_pairs(a, b), only_leaf_pairs)
