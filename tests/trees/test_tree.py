"""What a Tree accepts, what it refuses, and how it is cut."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.cluster import HDBSCAN, AgglomerativeClustering

from hsim_dist import HsimError, Tree
from hsim_dist.trees.levels import tied_cuts

Z = np.array([[0, 1, 1, 2], [2, 3, 2, 2], [4, 5, 4, 4]], float)
POINTS = np.random.default_rng(0).normal(size=(30, 3))


def changed(row, column, value):
    table = Z.copy()
    table[row, column] = value
    return table


def is_tied(tree, k):
    return tied_cuts(tree.linkage[:, 2], np.array([k]))[0]


def chain(n):
    rows = np.arange(n - 1)
    return np.column_stack([np.r_[0, n + rows[:-1]], rows + 1, rows + 1, rows + 2]).astype(float)


def test_tied_heights_still_give_k_clusters():
    tree = Tree(linkage([[0], [1], [10], [11]], "single"))
    assert tree.cut(3).tolist() == [0, 0, 1, 2]
    assert is_tied(tree, 3)
    assert not is_tied(tree, 2)


def test_an_inversion_is_cut_in_row_order():
    tree = Tree(linkage([[0, 0], [2, 0], [1, 1.8]], "centroid"))
    assert tree.cut(2).tolist() == [0, 0, 1]
    assert is_tied(tree, 2)


@pytest.mark.parametrize(
    "source",
    [
        Z.astype(np.float32),
        Z.astype(np.uint8),
        Z.astype(">f8"),
        np.asfortranarray(Z),
        Z.tolist(),
        pd.DataFrame(Z),
        Z[:, :3],
        [[1, 2, 1], [3, 4, 2], [5, 6, 4]],
        [[-1, -2, 1], [-3, -4, 2], [1, 2, 4]],
    ],
)
def test_every_convention_gives_the_same_linkage(source):
    tree = Tree(source)
    assert tree.linkage.dtype == np.float64
    assert tree.linkage.tolist() == Z.tolist()
    assert tree.attrs == {}


def test_children_alone_get_row_numbers_and_say_so():
    tree = Tree([[0, 1], [2, 3], [4, 5]])
    assert tree.linkage.tolist() == changed(2, 2, 3).tolist()
    assert tree.attrs == {"heights": "row numbers"}


def test_float32_is_refused_where_it_cannot_hold_the_ids():
    with pytest.raises(HsimError, match="float32, which cannot hold"):
        Tree(np.broadcast_to(np.float32(0), (2**23 + 1, 4)))


def test_too_many_leaves_are_refused_before_any_copy():
    with pytest.raises(HsimError, match="the limit is 10,000,000"):
        Tree(np.broadcast_to(0.0, (10**11, 4)))


def test_infinite_heights_are_tied():
    tree = Tree(changed(slice(1, 3), 2, np.inf))
    assert tree.cut(2).tolist() == [0, 0, 1, 1]
    assert is_tied(tree, 2)


def test_a_height_just_below_zero_is_rounding():
    assert Tree(changed(0, 2, -1e-16)).cut(3).tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("row", "column", "value", "reason"),
    [
        (2, 3, 3, "count 3"),
        (1, 0, 1.5, "1.5 is not a whole number"),
        (1, 2, np.nan, "height is NaN"),
        (1, 0, 0, "node 0 is merged a second time"),
        (0, 1, 5, "neither a leaf nor an earlier row"),
        (1, 2, -2, "negative"),
    ],
)
def test_a_fault_names_the_tree_and_the_row(row, column, value, reason):
    with pytest.raises(HsimError, match=f"'ward', row {row} .*{reason}"):
        Tree(changed(row, column, value), name="ward")


@pytest.mark.parametrize("source", [None, "ward", [], Z[0], Z.astype(str), [[0, 1], [2]], Z[None]])
def test_what_is_no_table_of_merges_is_refused(source):
    with pytest.raises(HsimError, match="A linkage is a table"):
        Tree(source)


def test_a_long_chain_needs_no_recursion():
    assert np.bincount(Tree(chain(100_000)).cut(3)).tolist() == [99_998, 1, 1]


def test_the_linkage_is_a_read_only_copy():
    source = Z.copy()
    tree = Tree(source)
    source[0, 0] = 99
    assert tree.linkage[0, 0] == 0
    assert not tree.linkage.flags.writeable


@pytest.mark.parametrize(
    ("leaves", "reason"),
    [("abc", "4 leaves but 3"), ("abca", "'a' 2 times"), (["a", None, "c", "d"], "leaf 1")],
)
def test_bad_leaf_names_are_refused(leaves, reason):
    with pytest.raises(HsimError, match=reason):
        Tree(Z, leaves)


@pytest.mark.parametrize("has_distances", [True, False])
def test_a_fitted_agglomerative_clustering(has_distances):
    tree = Tree(AgglomerativeClustering(4, compute_distances=has_distances).fit(POINTS))
    expected = linkage(POINTS, "ward")
    columns = [0, 1, 2, 3] if has_distances else [0, 1, 3]
    np.testing.assert_allclose(tree.linkage[:, columns], expected[:, columns])
    assert ("heights" in tree.attrs) != has_distances


def test_a_clustering_that_stopped_early_is_refused():
    model = AgglomerativeClustering(4, connectivity=np.ones((30, 30)), compute_full_tree=False)
    with pytest.raises(HsimError, match="compute_full_tree=True"):
        Tree(model.fit(POINTS))


def test_the_single_linkage_tree_of_hdbscan():
    import hdbscan

    model = hdbscan.HDBSCAN(min_samples=1).fit(POINTS)
    tree = model.single_linkage_tree_
    for source in (model, tree, tree.to_pandas()):
        assert Tree(source).linkage.tolist() == tree.to_numpy().tolist()
    with pytest.raises(HsimError, match="single_linkage_tree_"):
        Tree(model.condensed_tree_)
    with pytest.raises(HsimError, match=r"fit\(\) first"):
        Tree(hdbscan.HDBSCAN())


def test_the_hdbscan_of_scikit_learn():
    tree = Tree(HDBSCAN(min_samples=1, copy=True).fit(POINTS))
    np.testing.assert_allclose(tree.linkage[:, 2], linkage(POINTS, "single")[:, 2])
    assert tree.cut(5).tolist() == Tree(linkage(POINTS, "single")).cut(5).tolist()


@pytest.mark.parametrize("model", [AgglomerativeClustering(), HDBSCAN()])
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(HsimError, match=r"fit\(\) first"):
        Tree(model)


@pytest.mark.parametrize(
    "labels",
    [[0, 0, 1, 1, 2], [[at, at % 2] for at in range(6)], [[0, 0, 1]] * 3 + [[1, 1, 0]], np.eye(6)],
)
def test_cluster_labels_are_named_as_what_they_are(labels):
    with pytest.raises(HsimError, match="cluster labels"):
        Tree(labels)
