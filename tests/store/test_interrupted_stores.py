"""Stores that release 0.1.0 was killed in the middle of: see data/stores/make_interrupted.py."""

import shutil

import pytest
from numpy.testing import assert_allclose

import hsim_dist as hs
from hsim_dist.store import claim
from tests import samples
from tests.data.stores.make_interrupted import CLASSES, METRICS, TABLE, tree
from tests.results import assert_same_result
from tests.running import contents, receipts
from tests.store.test_ensemble import assert_same_trees


@pytest.fixture
def stores(tmp_path, monkeypatch):
    shutil.unpack_archive(samples.DATA / "stores/format-1-interrupted.zip", tmp_path)
    monkeypatch.setattr(claim, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(claim, "LAPSE_SECONDS", 0.01)  # their claims were never given up
    return tmp_path


def test_looking_writes_nothing(stores):
    before = contents(stores)
    for name in ("comparison", "extension", "score", "built", "stability"):
        facts = hs.info(stores / name)
        assert (facts["format_version"], facts["complete"]) == (1, False)
        assert 0 < facts["progress"]["done"] < facts["progress"]["total"]
        with pytest.raises(hs.HsimError, match="unfinished"):
            hs.verify(stores / name)
    assert hs.open_result(stores / "comparison", partial=True).purity.count() > 0
    assert_same_trees(hs.open_ensemble(stores / "trees"), list(map(tree, range(5))))
    assert contents(stores) == before


@pytest.mark.parametrize("name", ["comparison", "extension"])
def test_a_comparison_resumes_and_extends(stores, name):
    options = {"metrics": METRICS, "tile": 2}
    for count in (5, 6):
        fresh = hs.compare(list(map(tree, range(count))), **options)
        assert_same_result(hs.compare(stores / "trees", stores / name, **options), fresh)
        assert hs.verify(stores / name)["complete"]
        hs.write_ensemble(stores / "trees", [tree(count)], append=True)
    assert hs.info(stores / name)["format_version"] == 3


def test_a_score_resumes(stores):
    trees = stores / "many_trees"
    resumed = hs.score(trees, CLASSES, stores / "score", levels="2-3")
    assert_same_result(resumed, hs.score(trees, CLASSES, levels="2-3"))


def test_a_build_resumes_and_extends(stores):
    options = {"methods": "ward,average", "resample": "bootstrap"}
    done = receipts(stores / "built", "")
    for replicates in (3, 4):
        resumed = hs.build(TABLE, stores / "built", replicates=replicates, **options)
        fresh = hs.build(TABLE, stores / "fresh", replicates=replicates, **options)
        assert resumed.names == fresh.names
        for old, new in zip(resumed, fresh, strict=True):
            assert_allclose(old.linkage, new.linkage)
    assert done.items() < receipts(stores / "built", "").items()


def test_a_study_resumes_and_extends(stores):
    options = {"levels": "2-3", "null_sets": 2, "null_replicates": 2}
    for replicates in (6, 8):
        resumed = hs.stability(TABLE, stores / "stability", replicates=replicates, **options)
        fresh = hs.stability(TABLE, replicates=replicates, **options)
        # Format 1 made its trees from the rows, which rounds their heights differently.
        assert_allclose(resumed.linkage, fresh.linkage, rtol=1e-14)
        assert_same_result(resumed.drop_vars("linkage"), fresh.drop_vars("linkage"))


def test_a_killed_append_is_done_again(stores):
    assert hs.open_ensemble(stores / "append").names == ["tree0", "tree1"]
    grown = hs.write_ensemble(stores / "append", [tree(2)], append=True)
    assert_same_trees(grown, list(map(tree, range(3))))


def test_a_first_import_that_was_killed_just_before_its_root_keeps_its_trees(stores):
    with pytest.warns(hs.HsimWarning, match="made again"):
        hs.verify(stores / "first_import", repair=True)
    assert_same_trees(hs.open_ensemble(stores / "first_import"), [tree(0), tree(1)])
