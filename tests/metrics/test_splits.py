"""The distances over clades and splits, held to DendroPy, TreeDist and SciPy's assignment."""

import csv
import itertools
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hsim_dist as hs
from tests import samples
from tests.oracles import phylogenies
from tests.oracles import splits as oracle
from tests.oracles.whole_tree import make_linkage

WEIGHTED = ["weighted_robinson_foulds", "branch_score"]
UNROOTED = ["robinson_foulds_unrooted", "clustering_information", *WEIGHTED]
DISTANCES = ["robinson_foulds", *UNROOTED]
quiet = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


@pytest.fixture
def read(tmp_path):
    def read_texts(*texts):
        (tmp_path / "trees.nwk").write_text("\n".join(texts))
        with warnings.catch_warnings(action="ignore", category=hs.HsimWarning):
            return list(hs.read_trees(tmp_path / "trees.nwk"))

    return read_texts


@quiet
@pytest.mark.parametrize("seed", range(6))
def test_every_form_equals_the_oracles(read, seed):
    rng = np.random.default_rng(seed)
    leaves = [f"t{leaf}" for leaf in range(4 + 3 * seed)]
    trees = [phylogenies.random_tree(leaves, rng) for _ in range(3)]
    trees += [phylogenies.rerooted(trees[number % 2], rng) for number in range(4)]
    if seed % 2:
        sizes = rng.integers(2, len(leaves), 4)
        kept = [set(rng.choice(leaves, size, replace=False)) for size in sizes]
        trees += map(phylogenies.pruned, trees[2:], kept)
    texts = [phylogenies.newick(tree, rng) for tree in trees]
    trees = read(*texts)
    expected = np.full((2, len(DISTANCES), len(trees), len(trees)), np.nan)
    for i, j in itertools.combinations_with_replacement(range(len(trees)), 2):
        for name, (distance, total) in oracle.distances(texts[i], texts[j]).items():
            values = distance, distance / total if total else np.nan
            expected[:, DISTANCES.index(name), [i, j], [j, i]] = np.c_[[*values]]
    for normalize, right in zip((False, True), expected, strict=True):
        job = {"metrics": DISTANCES, "normalize": normalize, "dtype": "float64"}
        result = hs.compare(trees, tile=4, **job)
        assert_allclose([result[name] for name in DISTANCES], right, rtol=0, atol=1e-12)
        result = hs.compare(trees[:2], against=trees[1:], **job)
        assert_allclose([result[name] for name in DISTANCES], right[:, :2, 1:], rtol=0, atol=1e-12)
        for other, tree in enumerate(trees):
            alone = hs.similarity_metrics(trees[1], tree, normalize=normalize).get_index(DISTANCES)
            assert_allclose(list(alone.values()), right[:, 1, other], rtol=0, atol=1e-12)
    assert expected[0, 1, 0, 3] == 0  # These two differ only in the root.


@quiet
def test_clustering_information_equals_treedist(read):
    rows = list(csv.reader((samples.DATA / "treedist.tsv").read_text().splitlines(), "excel-tab"))
    assert len(rows) == 21
    for first, second, *expected in rows[1:]:
        trees = read(first, second)
        pairs = [hs.similarity_metrics(*trees, normalize=normalize) for normalize in (False, True)]
        found = [pair.clustering_information() for pair in pairs]
        assert found == pytest.approx(list(map(float, expected)), abs=1e-9)


@pytest.mark.parametrize(
    "shapes", [("random", "random"), ("chain", "chain"), ("balanced", "chain")]
)
def test_clustering_information_finds_the_best_matching_of_many_splits(shapes):
    rng, n = np.random.default_rng(0), 300
    linkages, splits = [make_linkage(n, rng, shape) for shape in shapes], []
    for linkage in linkages:
        clades = list(np.eye(n, dtype=bool))
        for left, right in linkage[:, :2].astype(int):
            clades.append(clades[left] | clades[right])
        splits.append({tuple(c ^ c[0]) for c in clades if 1 < c.sum() < n - 1})
    expected, _ = oracle.clustering_information(*splits)
    found = hs.similarity_metrics(*linkages).clustering_information()
    assert found == pytest.approx(expected, abs=1e-10)


def test_clustering_information_refuses_too_many_leaves():
    tree = make_linkage(5001, np.random.default_rng(0), "chain")
    for job in (
        hs.similarity_metrics(tree, tree).clustering_information,
        lambda: hs.compare([tree, tree], metrics="clustering_information"),
    ):
        with pytest.raises(hs.InputError, match="up to 5,000 leaves, not 5,001"):
            job()


def test_a_linkage_takes_its_lengths_from_its_heights():
    first = [[0, 1, 1, 2], [2, 3, 2, 2], [4, 5, 4, 4]]
    pair = hs.similarity_metrics(first, [[0, 2, 1, 2], [1, 3, 2, 2], [4, 5, 4, 4]])
    # Two tips differ by 1, and each tree has a split of length 3 + 2 that the other lacks.
    assert pair.get_index(WEIGHTED) == dict(zip(WEIGHTED, [12, 52**0.5], strict=True))


@pytest.mark.parametrize("copies", [2, 30])
def test_nearly_equal_trees_lose_no_digits(copies):
    """With two copies the splits that they share are rare in the ensemble, and with 30 common."""
    rng, n = np.random.default_rng(0), 40
    lengths = rng.integers(1, 2**20, 2 * n - 2) / 2**10
    twin, step = make_linkage(n, rng), 2.0**-35
    trees = [
        hs.Tree(twin, lengths=lengths + copy * step * (np.arange(2 * n - 2) < 4))
        for copy in range(copies)
    ]
    trees += [hs.Tree(make_linkage(n, rng), lengths=lengths) for _ in range(30)]
    result = hs.compare(trees, metrics=WEIGHTED, dtype="float64")
    assert result.weighted_robinson_foulds[0, :2].values.tolist() == [0, 4 * step]
    assert result.branch_score[0, :2].values.tolist() == [0, 2 * step]


@quiet
def test_negative_lengths_count_with_their_sign(read):
    trees = read("((a:1,b:1):-1,c:1,d:1);", "((a:1,b:1):2,c:1,d:1);")
    assert hs.similarity_metrics(*trees).weighted_robinson_foulds() == 3
    result = hs.compare(trees, metrics=WEIGHTED, normalize=True, dtype="float64")
    assert [result[name].item(1) for name in WEIGHTED] == [3 / 11, 3]


def test_an_infinite_height_leaves_lengths_undefined():
    trees = [samples.linkage(6, seed) for seed in range(3)]
    trees[1][-1, 2] = np.inf
    with pytest.warns(hs.HsimWarning, match="branch_score is undefined.*infinite height"):
        result = hs.compare(trees, metrics="branch_score")
    assert_array_equal(np.isnan(result.branch_score[0]), [False, True, False])


@pytest.mark.parametrize("text", ["((a,b),(c,d));", "((a,b):1,(c,d):2);"])
def test_trees_without_lengths_are_refused(read, text):
    trees = read("((a:1,c:1):1,(b:1,d:1):1);", text)
    for job in (
        hs.similarity_metrics(*trees).branch_score,
        lambda: hs.compare(trees, metrics="branch_score"),
    ):
        with pytest.raises(hs.InputError, match="missing in tree 'trees_1'"):
            job()


def test_lengths_are_enough_without_heights():
    trees = [hs.Tree([[0, 1], [2, 3]], lengths=[tip, 1, 1, 1]) for tip in (1, 3)]
    assert hs.compare(trees, metrics="branch_score").branch_score[0, 1] == 2


def test_trees_whose_lengths_were_not_kept_are_refused(tmp_path):
    shutil.unpack_archive(samples.DATA / "stores/format-1-polytomies.zip", tmp_path)
    trees = hs.open_ensemble(tmp_path / "trees")
    for job in (
        hs.similarity_metrics(trees[0], trees[1]).branch_score,
        lambda: hs.compare(trees, metrics="branch_score"),
    ):
        with pytest.raises(hs.InputError, match=r"did not keep.*Import the files again"):
            job()


def test_raw_distances_between_unequal_leaf_sets_draw_a_warning():
    rng = np.random.default_rng(0)

    def trees(fewest):
        leaves = (rng.permutation(60)[: rng.integers(fewest, 61)] for _ in range(12))
        return [hs.Tree(make_linkage(len(some), rng), some) for some in leaves]

    job = {"metrics": "clustering_information"}
    for against in (None, trees(60)):
        with pytest.warns(hs.HsimWarning, match="mostly measure how many leaves.*normalize"):
            hs.compare(trees(25), against=against, **job)
    with warnings.catch_warnings(action="error", category=hs.HsimWarning):
        hs.compare(trees(25), normalize=True, **job)
        hs.compare(trees(54), **job)


def test_only_metrics_that_use_heights_warn_of_trees_that_are_not_ultrametric(tmp_path):
    (tmp_path / "trees.nwk").write_text("((A:1,B:5):1,(C:2,D:3):1);((A:1,C:1):1,(B:1,D:1):1);")
    with warnings.catch_warnings(action="error", category=hs.HsimWarning):
        trees = list(hs.read_trees(tmp_path / "trees.nwk"))
        hs.compare(trees, metrics=DISTANCES)
        hs.similarity_metrics(*trees).get_index(DISTANCES)
    for name in ("adjusted_rand", "cophenetic"):
        message = rf"not ultrametric \(tree 'trees_0'\), so the values of {name}"
        with pytest.warns(hs.HsimWarning, match=message):
            hs.compare(trees, metrics=name)
        with pytest.warns(hs.HsimWarning, match=message):
            hs.similarity_metrics(*trees).get_index(name)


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


@pytest.mark.parametrize("name", ["robinson_foulds", "cophenetic", "adjusted_rand"])
@pytest.mark.parametrize(
    "texts",
    [
        ("((a:1,b:1):1,c:1,(d:1,e:1):1);", "(a:1,b:1,(c:1,(d:1,e:1):1):1);"),
        ("[&U] ((a:1,b:1):.5,(c:1,(d:1,e:1):1):.5);", "[&U] (((a:1,b:1):1,c:1):1,(d:1,e:1):0);"),
    ],
)
@pytest.mark.filterwarnings("ignore:Some trees are not ultrametric")
def test_metrics_that_depend_on_the_root_warn_of_unrooted_trees(read, texts, name):
    trees = read(*texts)
    for rooted in (
        lambda: hs.similarity_metrics(*trees).get_index(name),
        lambda: hs.compare(trees, metrics=[name, "branch_score"]),
        lambda: hs.compare(trees, metrics=name, pairs=1),
    ):
        with pytest.warns(hs.HsimWarning, match=f"values of {name} depend on the root.*'trees_0'"):
            rooted()
    with warnings.catch_warnings(action="error", category=hs.HsimWarning):
        assert not any(hs.similarity_metrics(*trees).get_index(UNROOTED).values())
        result = hs.compare(trees, metrics=UNROOTED)
        assert not any(result[unrooted].any() for unrooted in UNROOTED)


def test_a_partition_is_scored_only_at_its_own_number_of_clusters():
    table = pd.DataFrame({"one": list("aabbcc"), "two": list("xxyyzz")}, index=list("uvwxyz"))
    pair = hs.similarity_metrics(*hs.read_trees(table, partitions=["one", "two"]), levels="2-4")
    with pytest.warns(hs.HsimWarning, match="made from labels"):
        assert_array_equal(pair.adjusted_rand(), [np.nan, 1, np.nan])


@quiet
def test_a_tree_of_two_leaves_does_not_stop_a_job_without_levels(read, tmp_path):
    trees = read("(a,b);", "((a,b),(c,d));", "((a,c),(b,d));")
    hs.compare(trees[:2], tmp_path / "result", metrics="robinson_foulds")
    result = hs.compare(trees, tmp_path / "result", metrics="robinson_foulds")
    assert_array_equal(result.robinson_foulds, [[0, 0, 0], [0, 0, 4], [0, 4, 0]])
