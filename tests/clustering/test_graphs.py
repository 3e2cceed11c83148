"""Paris and Leiden, and the search for neighbours that they share."""

import os
import pickle
import random
import subprocess
import sys
import warnings

import igraph
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import adjusted_rand_score
from sknetwork.hierarchy import Paris

import hsim_dist as hs
from hsim_dist.clustering import neighbors
from hsim_dist.clustering.distances import DISTANCES, distances_of
from hsim_dist.clustering.linker import Linker, search_parts
from hsim_dist.clustering.neighbors import Search
from hsim_dist.clustering.recipes import recipes_for
from hsim_dist.clustering.table import Draw, Table, draw, stream
from tests.oracles.clustering import neighbor_graph

RANDOM = np.random.default_rng(0)
SMOOTH = RANDOM.normal(size=(200, 9)) + RANDOM.integers(3, size=(200, 1))
GROUPS = np.arange(150) % 5
APART = RANDOM.normal(size=(150, 3)) + 100 * RANDOM.normal(size=(5, 3))[GROUPS]


def table_of(values):
    values = np.array(values, float)
    return Table(values, len(values) if values.ndim == 2 else len(squareform(values)))


def paris(values, distance="euclidean", drawn=None, **options):
    table = table_of(values)
    (recipe,) = recipes_for(table, ["paris"], [distance], **options)
    drawn = drawn or draw(table, None, 1, stream(0))
    return Linker(table).link(recipe, drawn, "The table", check_ties=True)


def assert_same_tree(found, expected, rtol=1e-9):
    assert_allclose(hierarchy.cophenet(found), hierarchy.cophenet(expected), rtol=rtol)


@pytest.mark.parametrize(("rows", "count"), [(200, 15), (200, 4), (30, 10), (8, 15), (2, 15)])
def test_paris_equals_scikit_network_on_the_same_graph(rows, count):
    graph = neighbor_graph(squareform(pdist(SMOOTH[:rows])), count)
    found = paris(SMOOTH[:rows], neighbors=count)
    assert_same_tree(found.linkage, Paris().fit_predict(sparse.csr_matrix(graph)), rtol=1e-5)
    assert hierarchy.is_monotonic(found.linkage)
    assert not found.arbitrary


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("distance", DISTANCES)
def test_every_distance_gives_the_tree_of_its_precomputed_matrix(distance, gaps):
    random = np.random.default_rng(1)
    values = random.normal(size=(300, 60)).clip(0)
    if distance == "spearman" and not gaps:
        values = random.normal(size=(40, 3000))  # wide, since rounding would decide between ties
    if gaps:
        values[random.random(values.shape) < 0.05] = np.nan
    table = table_of(values)
    given = distances_of(table, draw(table, None, 1, stream(0)), distance, "")
    assert_same_tree(paris(values, distance).linkage, paris(given).linkage)


@pytest.mark.parametrize("distance", ["euclidean", "cosine", "cityblock", "gower"])
@pytest.mark.parametrize("how", ["bootstrap", "subsample", "features"])
def test_a_replicate_gets_the_tree_of_a_table_of_its_own(how, distance):
    """A quarter of the rows leaves most of them short of kept neighbours."""
    values = np.vstack([SMOOTH, np.full(9, -9), np.full(9, 9)])  # these two fix Gower's ranges
    drawn = draw(table_of(values), how, 0.25, stream(3))
    drawn = drawn._replace(rows=np.union1d(drawn.rows, [200, 201]))
    alone = paris(drawn.values_of(table_of(values)), distance)
    assert_array_equal(paris(values, distance, drawn).linkage, alone.linkage)


@pytest.mark.parametrize("given", [APART, pdist(APART)], ids=["rows", "precomputed"])
def test_parts_that_no_edge_joins_come_last_by_average_linkage_of_their_means(given):
    linkage = paris(given).linkage
    top = hierarchy.average([APART[group == GROUPS].mean(axis=0) for group in range(5)])
    for k in (2, 3, 4, 5):
        assert_array_equal(hs.Tree(linkage).cut(k), hs.Tree(top).cut(k)[GROUPS])
    assert_allclose(linkage[-4:, 2], linkage[-5, 2] * (2 + top[:, 2] / top[-1, 2]))


@pytest.mark.parametrize("is_given", [False, True])
def test_repeated_rows_count_once_and_join_at_height_0(is_given):
    copies = np.concatenate([np.arange(60), np.random.default_rng(2).geometric(0.2, 200) % 60])
    found = paris(pdist(SMOOTH[copies]) if is_given else SMOOTH[copies])
    expected = squareform(hierarchy.cophenet(paris(SMOOTH[:60]).linkage))[np.ix_(copies, copies)]
    assert_array_equal(hierarchy.cophenet(found.linkage), squareform(expected))
    assert not found.arbitrary
    assert not paris(np.ones((5, 2))).linkage[:, 2].any()


def test_ties_are_noticed():
    assert paris(np.random.default_rng(0).integers(5, size=(100, 4))).arbitrary


HARD_TABLES = {
    "smooth": RANDOM.normal(size=(700, 3)),
    "tied": RANDOM.integers(6, size=(700, 5)) / 10,
    "far from the origin": RANDOM.normal(size=(700, 2)) + 1e9,
    "tight groups": RANDOM.normal(size=(700, 4)) * 1e-7 + RANDOM.integers(2, size=(700, 1)),
    "one outlier": np.vstack([RANDOM.normal(size=(700, 4)), np.full(4, 1e30)]),
    "tiny": RANDOM.normal(size=(700, 4)) * 1e-100,
    "wide": RANDOM.normal(size=(300, 400)) * RANDOM.lognormal(size=(300, 1)),
}


@pytest.mark.parametrize("cell", [12, 1000])
@pytest.mark.parametrize("name", HARD_TABLES)
def test_the_search_is_exact_whatever_its_cells(monkeypatch, name, cell):
    monkeypatch.setattr(neighbors, "_ROWS_PER_CELL", cell)
    search = Search(table_of(HARD_TABLES[name]), "sqeuclidean", "")
    found = search.among(np.arange(len(search.rows)), 9)
    squares = np.zeros((len(search.rows),) * 2)
    for column in search.points.T:
        squares += (column[:, None] - column) ** 2
    np.fill_diagonal(squares, np.inf)
    assert_array_equal(found.nodes, np.argsort(squares, kind="stable")[:, :9])
    assert_array_equal(found.lengths, np.sort(squares)[:, :9])


def test_the_approximate_search_finds_most_neighbours(monkeypatch):
    for name, value in {"MOST_ROWS_EXACT": 0, "PROBED_CELLS": 8, "_ROWS_PER_CELL": 20}.items():
        monkeypatch.setattr(neighbors, name, value)
    values = np.random.default_rng(0).normal(size=(1000, 8))
    found = Search(table_of(values), "euclidean", "").among(np.arange(1000), 10)
    tenth = np.sort(cdist(values, values))[:, 10:11]
    assert 0.8 < (found.lengths <= tenth * (1 + 1e-12)).mean() < 1


def test_a_search_in_parts_gives_the_same_tree(monkeypatch):
    expected, table = paris(SMOOTH).linkage, table_of(SMOOTH)
    monkeypatch.setattr(neighbors, "_ROWS_PER_PART", 60)
    (recipe,) = recipes_for(table, ["paris"], ["euclidean"])
    parts = [Linker(table).search(recipe, part) for part in range(search_parts(table, recipe))]
    (linker := Linker(table)).use_search(recipe, parts.__getitem__)
    assert len(parts) == 3
    assert_array_equal(linker.link(recipe, Draw(np.arange(200), None, 0), "").linkage, expected)


@pytest.mark.slow
def test_paris_is_the_same_with_another_blas_and_processor(tmp_path):
    values = np.random.default_rng(2).integers(4, size=(2500, 12)) / 10
    script = (
        "import pickle, sys; from tests.clustering.test_graphs import paris;"
        "sys.stdout.buffer.write(pickle.dumps(paris(pickle.load(sys.stdin.buffer)).linkage))"
    )
    other = {"OPENBLAS_CORETYPE": "Nehalem", "NUMBA_CPU_NAME": "generic"}
    environment = {**os.environ, **other, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output(command, input=pickle.dumps(values), env=environment)
    assert_array_equal(pickle.loads(printed), paris(values).linkage)


def test_paris_on_prototypes():
    assert_array_equal(hs.Tree(paris(APART, prototypes=60, neighbors=4).linkage).cut(5), GROUPS)


def leiden(values, resolutions, seed=0, **options):
    table = table_of(values)
    (recipe,) = recipes_for(table, ["leiden"], ["euclidean"], flat=True, **options)
    return Linker(table).partitions(
        recipe, Draw(np.arange(table.rows), None, seed), resolutions, ""
    )


def test_leiden_is_as_good_as_igraph_on_the_same_graph():
    graph = igraph.Graph.Weighted_Adjacency(neighbor_graph(squareform(pdist(SMOOTH)), 15), "max")
    random.seed(0)
    for resolution, labels in zip((0.4, 2), leiden(SMOOTH, (0.4, 2)), strict=True):
        theirs = graph.community_leiden("modularity", "weight", resolution).membership
        ours, expected = (graph.modularity(each, "weight", resolution) for each in (labels, theirs))
        assert ours == pytest.approx(expected, abs=0.02)
    assert_array_equal(leiden(APART, [0.1])[0], GROUPS)
    assert_array_equal(leiden(APART, [0.1], prototypes=60, neighbors=4)[0], GROUPS)


def test_leiden_depends_on_its_seed_and_resolution_alone():
    state = random.getstate()
    (alone,), (_, second) = leiden(SMOOTH, [3]), leiden(SMOOTH, [1, 3])
    assert_array_equal(alone, second)
    assert adjusted_rand_score(alone, leiden(SMOOTH, [3], seed=1)[0]) < 1
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("method", "sweep", "message"),
    [
        ("leiden", {"beta": [1]}, "swept by resolution"),
        ("leiden", {"resolution": [1, -1]}, "not -1"),
        ("leiden", {"resolution": []}, "no values"),
        ("leiden", {"resolution": [1], "beta": [1]}, "one parameter"),
        ("paris", {"resolution": [1]}, "has every level"),
    ],
)
def test_a_bad_sweep_is_refused(method, sweep, message):
    with pytest.raises(hs.InputError, match=message):
        recipes_for(table_of(SMOOTH), [method], ["euclidean"], flat=True, sweep=sweep)


def test_leiden_without_igraph_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "igraph", None)
    with pytest.raises(hs.InputError, match=r"hsim_dist\[leiden\]"):
        leiden(SMOOTH, [1])


def test_distances_of_0_that_chain_through_two_groups_do_not_make_them_one_row(tmp_path):
    line = np.r_[np.linspace(0, 1, 40), np.linspace(1.1, 1.9, 8), np.linspace(2, 3, 40)]
    distances = np.maximum(pdist(line[:, None]) - 0.12, 0)
    with warnings.catch_warnings(action="ignore"):
        (tree,) = hs.build(distances, tmp_path, precomputed=True, methods="paris")
    assert tree.linkage[:, 2].min() > 0
    assert adjusted_rand_score(np.delete(tree.cut(2), range(40, 48)), np.arange(80) // 40) == 1
