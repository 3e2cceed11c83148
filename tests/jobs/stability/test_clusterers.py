"""Studies with auto, with users' own clusterers, with prototypes and with other kinds of table."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs
from tests.jobs.stability.test_numbers import QUIET, points

FEW = {"levels": "2-5", "replicates": 10, "null_sets": 1, "null_replicates": 2, **QUIET}
GROUPS = np.arange(90) % 3

pytestmark = pytest.mark.filterwarnings("ignore:Ties in the distances")


def blobs(rows=90):
    return np.random.default_rng(0).normal(size=(rows, 3)) + 12 * np.eye(3)[np.arange(rows) % 3]


def assert_finds_the_groups(result):
    assert result.structure_p <= 0.05
    assert result.suggested_k == 3
    assert_array_equal(result.membership.sel(k=3), np.arange(result.sizes["leaf"]) % 3)


class WardCut:
    """Flat to the study, but its partitions are those of a tree."""

    n_clusters = 2

    def fit(self, rows):
        self.labels_ = hierarchy.cut_tree(hierarchy.ward(rows), self.n_clusters).ravel()


def test_auto_is_the_study_of_the_method_that_follows_the_rings(tmp_path):
    random, ring = np.random.default_rng(0), np.arange(160) % 2
    angle = np.linspace(0, 2 * np.pi, 160) + random.normal(0, 0.02, 160)
    data = np.column_stack([np.cos(angle), np.sin(angle)]) * (1 + 2 * ring[:, None])
    hs.stability(data, tmp_path / "auto", method="auto", **FEW | {"replicates": 4})
    auto = hs.stability(data, tmp_path / "auto", method="auto", **FEW).load()
    assert auto.candidate.values.tolist() == ["ward", "average", "single", "genie", "paris"]
    assert auto.suggested_method in ("single", "genie", "paris")
    assert adjusted_rand_score(ring, auto.membership.sel(k=auto.suggested_k)) == 1
    xr.testing.assert_equal(
        auto.drop_dims("candidate"), hs.stability(data, method=auto.suggested_method, **FEW)
    )
    ward = hs.stability(data, **FEW)
    assert_array_equal(auto.candidate_score.sel(candidate="ward"), ward.cut_score)
    assert (auto.candidate_k.sel(candidate="ward"), auto.structure_p) == (
        ward.best_k,
        ward.structure_p,
    )


def test_a_function_is_studied_as_the_method_that_it_calls_and_also_on_the_noise(tmp_path):
    own = hs.stability(blobs(), tmp_path / "own", method=lambda rows: hierarchy.ward(rows), **FEW)
    xr.testing.assert_allclose(own.load(), hs.stability(blobs(), **FEW))
    with pytest.raises(hs.InputError, match="other options: method"):
        hs.stability(blobs(), tmp_path / "own", method=lambda rows: hierarchy.single(rows), **FEW)


def test_a_failure_names_the_replicate_and_shows_the_users_traceback():
    def fussy(rows):
        return hierarchy.ward(rows.reshape(90, 3))

    with pytest.raises(Exception, match=r"(?s)Replicate 0.*fussy.*cannot reshape"):
        hs.stability(blobs(), method=fussy, **FEW)


def test_level_by_level_gives_the_numbers_of_one_tree():
    flat, tree = (hs.stability(points(40, 3), method=each, **FEW) for each in (WardCut(), "ward"))
    of_trees = {"linkage", "clade_tied", "clade_transfer", "split_p"}
    assert set(tree.data_vars) - set(flat.data_vars) == of_trees
    for name in flat.data_vars:
        assert_allclose(flat[name], tree[name], err_msg=name)


def test_k_means(tmp_path):
    assert_finds_the_groups(hs.stability(blobs(), tmp_path / "out", method=KMeans(n_init=2), **FEW))
    with pytest.raises(hs.InputError, match="flat partitions"):
        hs.export(tmp_path / "out", tmp_path / "tree.nwk")


def test_prototypes():
    result = hs.stability(blobs(600), prototypes=30, **FEW)
    assert_finds_the_groups(result)
    assert np.count_nonzero(result.linkage.sel(column="height")) == 29
    assert_array_equal(result.clade_transfer.isnull(), result.clade_tied)
    assert (result.clade_transfer[result.linkage.sel(column="size") == 200] == 1).sum() == 3


def test_precomputed_distances_give_the_same_study_with_a_control_of_their_own():
    options = {"method": "average", **FEW}
    result = hs.stability(squareform(pdist(blobs())), precomputed=True, **options)
    of_rows = hs.stability(blobs(), **options | {"null_sets": 0})
    xr.testing.assert_equal(result[list(of_rows.data_vars)], of_rows)
    assert_finds_the_groups(result)
    assert result.noise == "axes"
    assert (result.split_p <= 0.05).values.tolist() == [True, True, False, False]


@pytest.mark.parametrize("distance", ["hamming", "jaccard"])
def test_yes_or_no_data(distance):
    is_flipped = np.random.default_rng(0).random((90, 30)) < 0.08
    data = (GROUPS[:, None] == np.arange(30) % 3) ^ is_flipped
    assert_finds_the_groups(hs.stability(data, method="average", distance=distance, **FEW))
    noise = np.random.default_rng(0).random((90, 30)) < 0.3
    assert hs.stability(noise, method="auto", distance=distance, **FEW).suggested_k == 0


def test_a_mixed_table_with_gaps():
    frame = pd.DataFrame(blobs()).assign(colour=np.array(["red", "green", "blue"])[GROUPS])
    frame.iloc[::7, 0] = np.nan
    options = {"method": "average", "distance": "gower", "missing": "pairwise", **FEW}
    assert_finds_the_groups(hs.stability(frame, **options))
    frame[[0, 1, 2]] = np.random.default_rng(0).normal(size=(90, 3))
    assert hs.stability(frame, **options).structure_p > 0.05


def test_a_small_table_gets_fewer_levels_and_may_have_smaller_clusters():
    options = {"replicates": 50, "null_sets": 2, **QUIET}
    result = hs.stability(blobs(12), smallest_cluster=3, **options)
    assert result.k.values.tolist() == [2, 3, 4, 5, 6]
    assert_finds_the_groups(result)
    with pytest.warns(hs.HsimWarning, match="Lower `smallest_cluster`"):
        assert hs.stability(blobs(9), **options).suggested_k == 0


def test_ties_are_reported():
    ratings = np.random.default_rng(0).integers(5, size=(60, 4))
    with pytest.warns(hs.HsimWarning, match="Ties in the distances"):
        assert hs.stability(ratings, **FEW).arbitrary_tree
    assert not hs.stability(blobs(), **FEW).arbitrary_tree


def test_a_large_tables_null_sets_are_smaller(tmp_path):
    def noting_sizes(rows):
        (tmp_path / str(len(rows))).touch()
        return hierarchy.ward(rows)

    options = FEW | {"replicates": 1, "null_replicates": 1, "levels": 3}
    hs.stability(blobs(1300), method=noting_sizes, resample="subsample", **options)
    probe = 100
    assert {int(path.name) for path in tmp_path.iterdir()} == {1300, 1040, 1250, 1000, probe}
