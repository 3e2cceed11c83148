import os
import subprocess
import sys
import tracemalloc

import fastcluster
import genieclust
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

import hsim_dist as hs
from hsim_dist.clustering import linker, linking, recipes
from hsim_dist.clustering.distances import DISTANCES, distances_of
from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.linking import link_rows
from hsim_dist.clustering.table import Table, draw, stream
from hsim_dist.trees.levels import tied_cuts
from tests.oracles import clustering as oracle

METHODS = [method for method in recipes.METHODS if method != "paris"]
RANDOM = np.random.default_rng(0)
SMOOTH = RANDOM.normal(size=(300, 7)) + RANDOM.integers(3, size=(300, 1))
TIED = RANDOM.integers(5, size=(300, 4)) / 10


def linked(values, method, distance="euclidean", how=None, **options):
    table = Table(np.asarray(values, float), len(values))
    (recipe,) = recipes.recipes_for(table, [method], [distance], **options)
    drawn = draw(table, how, 0.8, stream(0, 0))
    return Linker(table).link(recipe, drawn, "The table", check_ties=True), drawn


@pytest.fixture(params=["matrix", "rows"])
def route(request, monkeypatch):
    """Lets small tables take the way of large ones."""
    if request.param == "rows":
        monkeypatch.setattr(recipes, "MOST_ROWS_KEPT", 0)


@pytest.mark.parametrize("shape", [(2, 1), (9, 8), (300, 21), (530, 2)])
@pytest.mark.parametrize("distance", ["euclidean", "sqeuclidean", "cosine", "correlation"])
def test_distances_equal_scipys(shape, distance):
    values = np.random.default_rng(1).normal(size=(shape[0], shape[1] + 1)) + 1e3
    table = Table(values, len(values))
    found = distances_of(table, table.whole, distance, "The table")
    assert_allclose(found, pdist(values, distance), rtol=1e-14, atol=1e-15)
    assert found.min() >= 0


def test_jaccard_asks_only_whether_a_value_is_zero():
    tree, _ = linked([[1, 2, 0, 0], [5, -1, 0, 3], [0, 0, 0, 0], [0, 0, 0, 0]], "single", "jaccard")
    assert_allclose(tree.linkage[:, 2], [0, 1 / 3, 1])


@pytest.mark.parametrize("how", [None, "bootstrap", "features"])
@pytest.mark.parametrize("method", METHODS[:-1])
def test_tied_data_give_fastclusters_tree_to_the_last_bit(method, how):
    tree, drawn = linked(TIED, method, how=how)
    values = TIED[drawn.rows] if drawn.columns is None else TIED[:, drawn.columns]
    table = Table(values, len(values))
    distances = distances_of(table, table.whole, "euclidean", "")
    assert_array_equal(tree.linkage, fastcluster.linkage(distances, method))


@pytest.mark.parametrize("method", ["average", "single", "median"])
@pytest.mark.parametrize("kept_rows", [0, 1000])
def test_a_replicates_tree_is_the_same_from_kept_distances(monkeypatch, method, kept_rows):
    monkeypatch.setattr(linker, "MOST_ROWS_KEPT", kept_rows)
    values = np.random.default_rng(5).integers(9, size=(650, 3)) * 1.0
    tree, drawn = linked(values, method, how="bootstrap")
    assert_array_equal(tree.linkage, fastcluster.linkage(pdist(values[drawn.rows]), method))


@pytest.mark.parametrize("method", METHODS[:-1])
def test_both_routes_equal_scipy(route, method):
    tree, drawn = linked(SMOOTH, method, how="subsample")
    assert_allclose(tree.linkage, hierarchy.linkage(SMOOTH[drawn.rows], method), rtol=1e-10)
    assert not tree.arbitrary


@pytest.mark.parametrize("distance", sorted(set(DISTANCES) - {"gower", "spearman", "jaccard"}))
def test_single_linkage_has_scipys_heights_and_none_below_zero(route, distance):
    values = np.vstack([SMOOTH, 3 * SMOOTH[:50]])
    heights = linked(values, "single", distance)[0].linkage[:, 2]
    assert_allclose(heights, hierarchy.single(pdist(values, distance))[:, 2], atol=1e-12)
    assert not np.signbit(heights).any()


WARD_TABLES = {
    "far from the origin": SMOOTH + 1e9,
    "tight groups far apart": SMOOTH * 1e-7 + RANDOM.integers(2, size=(300, 1)),
    "huge": SMOOTH * 1e100,
    "tiny": SMOOTH * 1e-100,
    "one outlier": np.vstack([SMOOTH, np.full(7, 1e30)]),
    "a line with shrinking gaps": np.sqrt(np.arange(400.0))[:, None],
    "one neighbour for all": RANDOM.normal(size=(300, 200)) * RANDOM.lognormal(size=(300, 1)),
    "repeats": SMOOTH[RANDOM.integers(40, size=500)],
    "all alike": np.ones((70, 3)),
    "two rows": SMOOTH[:2],
    "several blocks": RANDOM.normal(size=(2500, 3)),
}


@pytest.mark.parametrize("name", WARD_TABLES)
def test_ward_by_rounds_is_exact(name):
    found, met_tie = link_rows(WARD_TABLES[name], "ward", "euclidean")
    expected = hierarchy.linkage(WARD_TABLES[name], "ward")
    assert_allclose(found[:, 2], expected[:, 2], rtol=1e-9)
    assert_allclose(hierarchy.cophenet(found), hierarchy.cophenet(expected), rtol=1e-9)
    assert not met_tie


def test_ward_by_rounds_makes_a_cheapest_merge_at_every_step_of_tied_data():
    found, met_tie = link_rows(TIED[:80], "ward", "euclidean")
    assert met_tie
    assert oracle.is_greedy_ward(TIED[:80], found)


@pytest.mark.slow
def test_the_tree_is_the_same_with_another_blas(tmp_path):
    """OpenBLAS takes the kernels of an old processor, which round otherwise, when told to."""
    values = np.random.default_rng(2).integers(4, size=(700, 12)) / 10
    np.save(tmp_path / "values.npy", values)
    script = (
        "import numpy as np; from hsim_dist.clustering.linking import link_rows;"
        f"values = np.load(r'{tmp_path / 'values.npy'}');"
        f"np.save(r'{tmp_path / 'tree.npy'}', link_rows(values, 'ward', 'euclidean').linkage)"
    )
    environment = {**os.environ, "OPENBLAS_CORETYPE": "Nehalem"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert_array_equal(np.load(tmp_path / "tree.npy"), link_rows(values, "ward", "euclidean")[0])


@pytest.mark.parametrize("method", ["ward", "single", "centroid"])
def test_the_route_does_not_depend_on_memory(monkeypatch, method):
    table = Table(np.zeros((1000, 40)), 1000)
    plenty = recipes.recipes_for(table, [method], ["euclidean"])
    monkeypatch.setattr(recipes, "memory_limit", lambda: 10**7)
    assert recipes.recipes_for(table, [method], ["euclidean"]) == plenty


@pytest.mark.parametrize("seed", range(6))
def test_genie_follows_the_paper(route, seed):
    random = np.random.default_rng(seed)
    values = random.standard_t(2, size=(random.integers(3, 60), 2))
    tree = hs.Tree(linked(values, "genie")[0].linkage)
    for k, expected in oracle.genie_partitions(values, 0.3).items():
        assert_array_equal(tree.cut(k), expected)


@pytest.mark.parametrize("distance", ["euclidean", "cityblock", "cosine"])
def test_genie_equals_genieclust(route, distance):
    metric = {"euclidean": "l2", "cityblock": "l1", "cosine": "cosine"}[distance]
    model = genieclust.Genie(metric=metric).fit(SMOOTH)
    found = linked(SMOOTH, "genie", distance)[0].linkage
    assert_array_equal(found[:, :2], np.sort(model.children_, axis=1))
    assert_allclose(found[:, 2], model.distances_, rtol=1e-4)
    assert not tied_cuts(found[:, 2], np.arange(2, len(SMOOTH))).any()


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"single"}))
@pytest.mark.parametrize(
    ("values", "arbitrary"),
    [
        (TIED, True),
        ([[0.1], [0.2], [0.3]], True),  # equal but for rounding
        ([[0], [1], [10], [11]], False),  # equal heights, but no rivals
        (SMOOTH[np.arange(120) // 3], False),  # repeated rows
    ],
)
def test_ties_are_noticed_where_they_decide_a_merge(route, method, values, arbitrary):
    if len(values) == 3 and method in ("centroid", "median", "genie"):
        values = [[1], [2], [3]]  # their trial in reverse order shows only exact ties
    assert linked(values, method)[0].arbitrary == arbitrary


@pytest.mark.parametrize("method", ["ward", "average", "single", "centroid", "genie"])
def test_overflow_is_refused(route, method):
    with pytest.raises(hs.InputError, match="overflow"):
        linked(SMOOTH * 1e200, method)


@pytest.mark.parametrize("method", ["ward", "average", "complete", "single"])
def test_prototypes_are_linked_with_their_weights(method):
    """Where the prototypes are the distinct rows, the tree is the exact one."""
    values = SMOOTH[np.random.default_rng(3).geometric(0.2, size=400)]
    tree, _ = linked(values, method, prototypes=399)
    expected = hierarchy.cophenet(hierarchy.linkage(values, method))
    assert_allclose(hierarchy.cophenet(tree.linkage), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("method", "distance"),
    [("ward", "euclidean"), ("average", "correlation"), ("genie", "spearman")],
)
def test_prototypes_find_clear_groups(method, distance):
    random = np.random.default_rng(4)
    groups = np.arange(3000) % 3
    values = 8 * random.normal(size=(3, 12))[groups] + random.normal(size=(3000, 12))
    tree, drawn = linked(values, method, distance, "bootstrap", prototypes=40)
    assert np.count_nonzero(tree.linkage[:, 2]) <= 39
    assert len(set(zip(hs.Tree(tree.linkage).cut(3), groups[drawn.rows], strict=True))) == 3


@pytest.mark.parametrize("seed", range(12))
def test_the_way_of_searching_never_shows_in_wards_tree(monkeypatch, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(2, 200), random.integers(1, 6)
    values = np.round(random.standard_t(1 + seed % 4, shape), seed % 3) * 10.0 ** (seed - 6)
    in_one_slab = link_rows(values, "ward", "euclidean")
    monkeypatch.setattr(linking, "_SLAB", 7)
    monkeypatch.setattr(linking, "_ASKERS_AT_A_TIME", 50)
    in_many = link_rows(values, "ward", "euclidean")
    assert_array_equal(in_many.linkage, in_one_slab.linkage)
    assert in_many.met_tie == in_one_slab.met_tie


@pytest.mark.parametrize("scale", [1e-160, 1e-170, 1e-300])
@pytest.mark.parametrize("distance", ["euclidean", "sqeuclidean", "cosine", "correlation"])
def test_values_too_small_to_square_are_refused(distance, scale):
    with pytest.raises(hs.InputError, match="too small to square"):
        linked(np.vstack([SMOOTH * scale, SMOOTH[:1]]), "average", distance)


@pytest.mark.parametrize("method", ["average", "paris"])
def test_tiny_values_give_the_right_tree_where_nothing_squares_them(method):
    found, expected = (linked(SMOOTH * scale, method, "cityblock")[0] for scale in (1e-170, 1))
    assert_array_equal(found.linkage[:, :2], expected.linkage[:, :2])


def test_the_estimate_of_memory_counts_what_each_distance_keeps():
    rows = 600
    table = Table(np.random.default_rng(0).random((rows, 3)), rows)
    each = recipes.recipes_for(table, ["average"], DISTANCES[:8])
    shared, whole = Linker(table), table.whole
    for recipe in each:  # the compiler's memory is not to count
        linked(table.values[:550], "average", recipe.distance)
    tracemalloc.start()
    for recipe in each:
        shared.link(recipe, whole, "")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.8 < recipes.memory_needed(each, rows, 3) / peak < 1.2
