import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import hsim_dist as hs
from hsim_dist.clustering.distances import DISTANCES
from hsim_dist.clustering.recipes import METHODS
from tests import samples
from tests.data.stores import make_tied
from tests.oracles import levels as oracle
from tests.running import contents, receipts
from tests.store.test_ensemble import assert_same_trees

DATA = np.random.default_rng(0).random((25, 4))


@pytest.mark.parametrize("columns", [4, 60])
def test_every_method_and_distance_equals_scipy(tmp_path, columns):
    data = np.random.default_rng(1).random((25, columns))
    methods, distances = set(METHODS) - {"genie", "paris"}, set(DISTANCES) - {"gower", "spearman"}
    with pytest.warns(UserWarning, match="Left out.*ward with cosine|Ties"):
        trees = hs.build(data, tmp_path, methods=sorted(methods), distances=sorted(distances))
    assert len(trees) == 3 + 4 * len(distances)
    for tree in trees:
        method, distance = tree.attrs["method"], tree.attrs["distance"]
        rows = data != 0 if distance == "jaccard" else data  # SciPy before 1.15 compares the values
        expected = hierarchy.linkage(pdist(rows, distance), method)
        assert (tree.name, tree.leaves) == (f"{method}-{distance}", None)
        assert_allclose(tree.linkage[:, 2], expected[:, 2], rtol=1e-9, err_msg=tree.name)
        if distance not in ("hamming", "jaccard"):  # all tied on these data
            assert_array_equal(tree.cut(5), oracle.cut(expected, 5), tree.name)


@pytest.mark.parametrize("resample", ["bootstrap", "subsample", "features"])
def test_more_replicates_are_added_to_the_old(tmp_path, resample):
    options = {"methods": "ward,average", "resample": resample, "seed": 3}
    hs.build(DATA, tmp_path / "grown", replicates=5, workers=1, **options)
    before = receipts(tmp_path / "grown", "build")
    grown = hs.build(DATA, tmp_path / "grown", replicates=12, **options)
    assert before.items() < receipts(tmp_path / "grown", "build").items()
    assert_same_trees(grown, hs.build(DATA, tmp_path / "whole", replicates=12, **options))
    assert len({tree.linkage.tobytes() for tree in grown}) > 12
    finished = contents(tmp_path)
    assert len(hs.build(DATA, tmp_path / "grown", replicates=12, **options)) == 24
    assert contents(tmp_path) == finished


@pytest.mark.parametrize("precomputed", [False, True])
def test_a_replicate_is_the_tree_of_the_rows_that_it_names(tmp_path, precomputed):
    data = squareform(pdist(DATA)) if precomputed else DATA
    options = {"methods": "average", "resample": "bootstrap", "precomputed": precomputed}
    trees = hs.build(data, tmp_path, replicates=4, **options)
    for tree in trees:
        assert_allclose(
            tree.linkage, hierarchy.linkage(DATA[list(map(int, tree.leaves))], "average")
        )
    whole = hierarchy.linkage(DATA, "average")
    found = hs.compare(trees, against=[whole], levels=3, dtype="float64").adjusted_rand[0, 0, 0]
    assert found == pytest.approx(
        oracle.score("adjusted_rand", trees[0], hs.Tree(whole, range(25)), 3)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"replicates": 2}, "replicates is 3 there and 2 here"),
        ({"methods": "single"}, "single-euclidean"),
        ({"data": DATA + 1}, "another table"),
    ],
)
def test_another_build_is_refused(tmp_path, change, message):
    job = {
        "data": DATA,
        "store": tmp_path,
        "methods": "ward",
        "resample": "subsample",
        "replicates": 3,
    }
    hs.build(**job)
    with pytest.raises(hs.HsimError, match=message):
        hs.build(**job | change)
    assert len(hs.build(**job | change, overwrite=True)) == change.get("replicates", 3)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"methods": "wart"}, "Did you mean 'ward'"),
        (DATA, {"methods": "ward", "distances": "cosine"}, "needs Euclidean"),
        (
            np.vstack([DATA, np.ones(4)]),
            {"methods": "average", "distances": "correlation"},
            "row 25 .* constant",
        ),
        (np.zeros((10**6, 1)), {"methods": "average"}, "4 TB.*Ward, single"),
        (
            pdist(DATA),
            {"methods": "average", "precomputed": True, "resample": "features"},
            "no features",
        ),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, data, options, message):
    with pytest.raises(hs.HsimError, match=message):
        hs.build(data, tmp_path / "trees", **options)
    assert not (tmp_path / "trees").exists()


def test_a_replicate_with_undefined_distances_stops_the_job(tmp_path):
    with pytest.raises(hs.HsimError, match=r"Replicate \d+: row 0 .* is constant"):
        hs.build(
            DATA[:, :2], tmp_path, methods="average", distances="correlation", resample="features"
        )
    with pytest.raises(hs.HsimError, match="unfinished"):
        hs.open_ensemble(tmp_path)


def test_ties_that_decide_a_merge_are_announced_and_marked(tmp_path):
    with pytest.warns(hs.HsimWarning, match="Ties in the distances .* for ward-euclidean:"):
        trees = hs.build(make_tied.tied_table(4), tmp_path, methods="ward,single")
    assert [tree.attrs.get("ties") for tree in trees] == ["arbitrary", None]


@pytest.mark.filterwarnings("ignore:Left out", "ignore:Ties")
@pytest.mark.parametrize("columns", [4, 31])
def test_a_format_1_store_keeps_its_trees_and_gets_further_ones_as_today(tmp_path, columns):
    shutil.unpack_archive(samples.DATA / "stores/format-1-tied.zip", tmp_path)
    data, store = make_tied.tied_table(columns), tmp_path / f"{columns}-columns-1"
    old = list(hs.open_ensemble(store))
    fresh = hs.build(data, tmp_path / "fresh", replicates=2, **make_tied.OPTIONS)
    grown = hs.build(data, store, replicates=2, **make_tied.OPTIONS)
    assert_same_trees(grown, old + fresh[len(old) :])


@pytest.mark.filterwarnings("ignore:Ties")
def test_the_layout_of_an_array_in_memory_changes_no_tree(tmp_path):
    data = np.random.default_rng(4).integers(1, 4, (200, 5)).astype(float)
    by_rows, by_columns = (
        hs.build(np.array(data, order=order), tmp_path / order, methods="ward", standardize=True)
        for order in "CF"
    )
    assert_array_equal(by_rows[0].linkage, by_columns[0].linkage)


def test_a_build_of_hours_says_so(tmp_path):
    with pytest.warns(hs.HsimWarning, match="hours of CPU time.*prototypes"):
        hs.build(np.zeros((10**6, 1)), tmp_path, methods="ward", resample="bootstrap", dry_run=True)
