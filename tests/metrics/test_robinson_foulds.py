"""Robinson-Foulds distances of trees from Newick files, with DendroPy as the oracle."""

import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hsim_dist as hs
from tests.oracles import phylogenies

BOTH = {"robinson_foulds": True, "robinson_foulds_unrooted": False}
quiet = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


@pytest.fixture
def read(tmp_path):
    def read_texts(*texts):
        (tmp_path / "trees.nwk").write_text("\n".join(texts))
        with warnings.catch_warnings(action="ignore", category=hs.HsimWarning):
            return list(hs.read_trees(tmp_path / "trees.nwk"))

    return read_texts


@quiet
@pytest.mark.parametrize("seed", range(8))
def test_every_form_equals_dendropy(read, seed):
    rng = np.random.default_rng(seed)
    leaves = [f"t{leaf}" for leaf in range(4 + 2 * seed)]
    trees = [phylogenies.random_tree(leaves, rng) for _ in range(3)]
    trees += [phylogenies.rerooted(trees[number % 2], rng) for number in range(4)]
    if seed % 2:
        sizes = rng.integers(2, len(leaves), 4)
        kept = [set(rng.choice(leaves, size, replace=False)) for size in sizes]
        trees += map(phylogenies.pruned, trees[2:], kept)
    texts = [phylogenies.newick(tree, rng) for tree in trees]
    trees = read(*texts)
    result = hs.compare(trees, metrics=list(BOTH), levels=1, tile=4)
    for name, rooted in BOTH.items():
        expected, alone = np.zeros((2, len(trees), len(trees)))
        for i, j in itertools.combinations(range(len(trees)), 2):
            expected[i, j] = phylogenies.symmetric_difference(texts[i], texts[j], rooted)
            alone[i, j] = getattr(hs.similarity_metrics(trees[i], trees[j]), name)()
        assert_array_equal(alone, expected)
        assert_array_equal(result[name], expected + expected.T)
    assert result.robinson_foulds_unrooted[0, 3] == 0


@pytest.mark.parametrize(
    ("second", "distance"),
    [
        ("((c:1,b:1,a:1):1,(d:1,e:1):1);", 0),
        ("(((a:1,b:1):1,c:2):1,(d:1,e:1):2);", 1),
        ("(((a:1,b:1):0,c:1):1,(d:1,e:1):1);", 1),
    ],
)
def test_the_clades_are_those_in_the_file_and_draw_no_warning(read, second, distance):
    trees = read("((a:1,b:1,c:1):1,(d:1,e:1):1);", second)
    with warnings.catch_warnings(action="error", category=hs.HsimWarning):
        assert hs.similarity_metrics(*trees).robinson_foulds() == distance
        assert hs.compare(trees, metrics="robinson_foulds").robinson_foulds[0, 1] == distance


@pytest.mark.parametrize(
    "texts",
    [
        ("((a:1,b:1):1,c:1,(d:1,e:1):1);", "(a:1,b:1,(c:1,(d:1,e:1):1):1);"),
        ("[&U] ((a:1,b:1):1,(c:1,(d:1,e:1):1):1);", "[&U] (((a:1,b:1):1,c:1):1,(d:1,e:1):1);"),
    ],
)
def test_the_rooted_metric_warns_of_trees_that_look_unrooted(read, texts):
    trees = read(*texts)
    for rooted in (
        hs.similarity_metrics(*trees).robinson_foulds,
        lambda: hs.compare(trees, metrics="robinson_foulds"),
        lambda: hs.compare(trees, metrics="robinson_foulds", pairs=1),
    ):
        with pytest.warns(hs.HsimWarning, match="look unrooted.*use robinson_foulds_unrooted"):
            rooted()
    with warnings.catch_warnings(action="error", category=hs.HsimWarning):
        assert hs.similarity_metrics(*trees).robinson_foulds_unrooted() == 0
        assert (
            hs.compare(trees, metrics="robinson_foulds_unrooted").robinson_foulds_unrooted[0, 1]
            == 0
        )


def test_the_other_metrics_warn_of_trees_that_are_marked_unrooted(read):
    trees = read("[&U] ((a:1,b:1):1,(c:1,d:1):1);", "((a:1,c:1):1,(b:1,d:1):1);")
    message = "values of adjusted_rand depend on the root.*tree 'trees_0'.*robinson_foulds_unrooted"
    with pytest.warns(hs.HsimWarning, match=message):
        hs.compare(trees, metrics="adjusted_rand,robinson_foulds_unrooted")
    with pytest.warns(hs.HsimWarning, match=message):
        hs.similarity_metrics(*trees).adjusted_rand()


def test_a_tree_of_two_leaves_does_not_stop_a_job_without_levels(read, tmp_path):
    trees = read("(a,b);", "((a,b),(c,d));", "((a,c),(b,d));")
    hs.compare(trees[:2], tmp_path / "result", metrics="robinson_foulds")
    result = hs.compare(trees, tmp_path / "result", metrics="robinson_foulds")
    assert_array_equal(result.robinson_foulds, [[0, 0, 0], [0, 0, 4], [0, 4, 0]])
