"""Dendrogram purity, held to higra and to its definition."""

import higra
import numpy as np
import pytest

import hsim_dist as hs
from tests.oracles import phylogenies
from tests.oracles.whole_tree import SHAPES, make_linkage

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


def purity(trees, labels):
    result = hs.score(trees, labels, metrics="dendrogram_purity", dtype="float64")
    assert result.dendrogram_purity.dims == ("tree",)
    return result.dendrogram_purity.values


def by_higra(nested, classes):
    """Take a tree as nested lists of the names in `classes`."""
    number, parents = {leaf: at for at, leaf in enumerate(classes)}, [0] * len(classes)

    def add(node):
        if not isinstance(node, list):
            return number[node]
        for child in [add(child) for child in node]:
            parents[child] = len(parents)
        parents.append(len(parents))
        return parents[-1]

    add(nested)
    return higra.dendrogram_purity(higra.Tree(parents), np.array(list(classes.values())))


@pytest.mark.parametrize("classes", [2, 7, 150])
def test_linkages_equal_higra(classes):
    rng = np.random.default_rng(classes)
    linkages = [make_linkage(200, rng, shape) for shape in SHAPES]
    labels = rng.integers(classes, size=200)
    trees = [higra.scipy_linkage_matrix_to_binary_hierarchy(merges)[0] for merges in linkages]
    expected = [higra.dendrogram_purity(tree, labels) for tree in trees]
    assert purity(linkages, labels) == pytest.approx(expected, abs=1e-12)


def test_polytomies_and_missing_leaves_equal_higra_on_the_labelled_leaves(tmp_path):
    rng, leaves = np.random.default_rng(0), [f"t{leaf}" for leaf in range(40)]
    classes = {leaf: int(rng.integers(4)) for leaf in leaves[5:]}
    kept = [rng.permutation(leaves)[:size].tolist() for size in (40, 40, 30, 20)]
    trees = [phylogenies.random_tree(some, rng) for some in kept]
    (tmp_path / "trees.nwk").write_text("".join(phylogenies.newick(tree, rng) for tree in trees))
    expected = [
        by_higra(phylogenies.pruned(tree, classes), {x: classes[x] for x in some if x in classes})
        for tree, some in zip(trees, kept, strict=True)
    ]
    assert purity(hs.read_trees(tmp_path / "trees.nwk"), classes) == pytest.approx(expected)


def test_a_long_chain_with_many_classes():
    n = 200_000
    rows = np.arange(n - 1)
    chain = np.column_stack([np.r_[0, n + rows[:-1]], rows + 1, rows + 1, rows + 2])
    # Leaves 2c and 2c + 1 are a class, and they join in a clade of 2c + 2 leaves.
    expected = np.mean(1 / np.arange(1, n // 2 + 1))
    assert purity([chain], np.arange(n) // 2) == pytest.approx([expected], rel=1e-12)


def test_it_is_undefined_where_no_class_has_two_leaves():
    with pytest.warns(hs.HsimWarning, match="no two leaves of one class"):
        assert np.isnan(purity([make_linkage(4, np.random.default_rng(0))], list("abcd")))


def test_it_is_no_metric_of_two_trees():
    trees = [make_linkage(4, np.random.default_rng(0))] * 2
    with pytest.raises(hs.InputError, match="metric of score"):
        hs.compare(trees, metrics="dendrogram_purity")
