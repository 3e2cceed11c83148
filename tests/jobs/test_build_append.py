import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy

import hsim_dist as hs
from tests import samples
from tests.running import contents, receipts

RAW = pd.DataFrame(np.random.default_rng(0).random((20, 3)) + 0.1, list("abcdefghijklmnopqrst"))
LOG = np.log(RAW)


def add(store, data, **options):
    return hs.build(data, store, **{"methods": "ward", "append": True, **options})


def assert_is_tree_of(tree, frame):
    assert_allclose(tree.linkage, hierarchy.linkage(frame.loc[list(tree.leaves)], "ward"))


def test_preparations_collect_under_distinct_names_and_a_rerun_adds_nothing(tmp_path):
    def job():
        add(tmp_path, RAW, methods="ward,single", attrs={"scale": "raw"}, append=False)
        add(tmp_path, LOG, attrs={"scale": "log"})
        return add(tmp_path, RAW, top_variance=2, attrs={"scale": "raw", "top": 2})

    trees = job()
    assert trees.names == [
        "ward-euclidean-raw",
        "single-euclidean-raw",
        "ward-euclidean-log",
        "ward-euclidean-raw-top=2",
    ]
    assert trees[2].attrs == {"method": "ward", "distance": "euclidean", "scale": "log"}
    assert_is_tree_of(trees[2], LOG)
    finished = contents(tmp_path)
    assert (job().names, contents(tmp_path)) == (trees.names, finished)
    assert hs.verify(tmp_path)["complete"]


def test_only_the_lacking_trees_are_added(tmp_path):
    add(tmp_path, RAW, methods="ward,average")
    for _ in range(2):
        trees = add(tmp_path, RAW, methods="single,ward")
        assert [tree.attrs["method"] for tree in trees] == ["ward", "average", "single"]
    assert len(add(tmp_path, RAW, methods="average")) == 3


def test_another_table_without_attrs_gets_other_names_and_a_warning(tmp_path):
    add(tmp_path, RAW)
    with pytest.raises(hs.InputError, match=r"another table.*use `append"):
        add(tmp_path, LOG, append=False)
    with pytest.warns(hs.HsimWarning, match="its own attrs"):
        assert add(tmp_path, LOG).names == ["ward-euclidean", "ward-euclidean-build2"]
    assert [tree.attrs.get("build") for tree in add(tmp_path, LOG)] == [None, 2]


def test_leaves_are_matched_by_name_also_with_imported_trees(tmp_path):
    hs.write_ensemble(tmp_path, [hs.Tree(hierarchy.ward(RAW[5:]), RAW.index[5:], "imported")])
    backwards = RAW[::-1]
    add(tmp_path, backwards, resample="subsample", replicates=2, attrs={"order": "back"})
    add(tmp_path, RAW[5:], attrs={"order": "same"})
    trees = add(tmp_path, backwards, resample="subsample", replicates=3, attrs={"order": "back"})
    assert len(trees) == 5
    for tree in trees:
        assert_is_tree_of(tree, RAW)
    scores = hs.compare(trees, levels=3, dtype="float64").adjusted_rand[..., 0]
    assert_allclose(scores, hs.compare(list(trees), levels=3).adjusted_rand[..., 0], rtol=1e-6)
    with pytest.raises(hs.InputError, match="has no leaf names"):
        add(tmp_path, RAW.to_numpy(), attrs={"order": "none"})


def test_each_build_extends_without_redoing_any(tmp_path):
    for replicates in (2, 4):
        before = receipts(tmp_path, "build") if replicates == 4 else {}
        for scale, data in (("raw", RAW), ("log", LOG)):
            options = {"resample": "bootstrap", "replicates": replicates}
            trees = add(tmp_path, data, attrs={"scale": scale}, **options)
    assert before.items() < receipts(tmp_path, "build").items()
    assert len(set(trees.names)) == 8
    assert_is_tree_of(trees[-1], LOG)


def test_a_failed_append_loses_nothing_and_can_go_on(tmp_path):
    store, broken = tmp_path / "trees", tmp_path / "broken"

    def mine(rows):
        assert not broken.exists()
        return hierarchy.ward(rows)

    add(store, RAW[2:])
    broken.touch()
    with pytest.raises(hs.HsimError, match="mine failed"):
        add(store, LOG, methods=["single", mine], attrs={"scale": "log"})
    assert hs.open_ensemble(store).names == ["ward-euclidean"]
    assert hs.verify(store)["complete"]
    hs.write_ensemble(store, [hs.Tree([[0, 1, 1, 2]], ["x", "y"], "other")], append=True)
    broken.unlink()
    trees = add(store, LOG, methods=["single", mine], attrs={"scale": "log"})
    assert trees.names == ["ward-euclidean", "other", "single-euclidean-log", "mine-log"]
    assert_is_tree_of(trees[-1], LOG)


@pytest.mark.parametrize("lost", ["c/0/0", "zarr.json"])
@pytest.mark.parametrize("damaged", [0, 1])
def test_a_job_of_several_builds_mends_either(tmp_path, lost, damaged):
    def job():
        add(tmp_path, RAW[3:], attrs={"scale": "raw"})
        return add(tmp_path, LOG, attrs={"scale": "log"})

    job()
    (sorted(tmp_path.glob("parts/*/"))[damaged] / lost).unlink()
    with warnings.catch_warnings(action="ignore"):
        hs.verify(tmp_path, repair=True)
        trees = job()
    assert hs.verify(tmp_path)["complete"]
    assert_is_tree_of(trees[0], RAW)
    assert_is_tree_of(trees[1], LOG)


def test_a_released_store_takes_another_preparation(tmp_path):
    shutil.unpack_archive(samples.DATA / "stores/format-1.zip", tmp_path)
    old = hs.open_ensemble(tmp_path / "built").names
    trees = add(tmp_path / "built", RAW[:12].to_numpy(), attrs={"table": "new"})
    assert trees.names == [*old, "ward-euclidean-new"]
    assert hs.verify(tmp_path / "built")["complete"]


def test_attrs_cannot_hide_those_of_the_build(tmp_path):
    with pytest.raises(hs.InputError, match="sets the attribute 'method' itself"):
        add(tmp_path, RAW, attrs={"method": "mine"})
