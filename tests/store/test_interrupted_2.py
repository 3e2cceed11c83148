"""Stores that release 0.2.0 was killed in the middle of: see data/stores/make_interrupted_2.py."""

import shutil

import pandas as pd
import pytest

import hsim_dist as hs
from tests import samples
from tests.data.stores.make_interrupted import CLASSES, METRICS, TABLE, tree
from tests.data.stores.make_interrupted_2 import BUILD, STUDY, SUMMARY
from tests.results import assert_same_result
from tests.running import contents, receipts
from tests.store.test_ensemble import assert_same_trees

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.HsimWarning")

COMPARISON = {"metrics": METRICS, "tile": 2}
TREE_JOBS = {
    "comparison": (hs.compare, COMPARISON),
    "extension": (hs.compare, COMPARISON),
    "summary": (hs.compare, SUMMARY),
    "consensus": (hs.consensus, {"levels": "2-3"}),
    "consensus_extension": (hs.consensus, {"levels": "2-3"}),
}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-2")
    shutil.unpack_archive(samples.DATA / "stores/format-2-interrupted.zip", folder)
    return folder


@pytest.fixture
def copy(unpacked, tmp_path):
    return lambda name: shutil.copytree(unpacked / name, tmp_path / name)


def assert_none_was_redone(done, store):
    """A receipt goes only when its task is no longer part of the job."""
    now = receipts(store, "")
    assert now.keys() & done.keys()
    assert all(now[name] == done[name] for name in now.keys() & done.keys())
    assert hs.verify(store)["complete"]


def test_looking_writes_nothing(unpacked):
    before = contents(unpacked)
    whole = {"trees", "many_trees", "append", "build_append"}
    for store in set(unpacked.iterdir()) - {unpacked / "first_import"}:
        facts = hs.info(store)
        is_whole = store.name in whole or store.name.startswith("finished")
        assert (facts["format_version"], facts["complete"]) == (2, is_whole)
        if is_whole:
            assert hs.verify(store)["complete"]
        else:
            with pytest.raises(hs.HsimError, match="unfinished"):
                hs.verify(store)
    assert hs.open_result(unpacked / "comparison", partial=True).purity.count() > 0
    assert_same_trees(hs.open_ensemble(unpacked / "trees"), list(map(tree, range(5))))
    assert contents(unpacked) == before


@pytest.mark.parametrize("name", TREE_JOBS)
def test_a_job_on_trees_resumes_and_extends(copy, name):
    (job, options), trees, store = TREE_JOBS[name], copy("trees"), copy(name)
    for count in (5, 6):
        done = receipts(store, "")
        assert_same_result(job(trees, store, **options), job(map(tree, range(count)), **options))
        if "consensus" not in name:
            assert_none_was_redone(done, store)
        hs.write_ensemble(trees, [tree(count)], append=True)
    assert hs.verify(store)["complete"]


def test_a_score_resumes(copy):
    trees, store = copy("many_trees"), copy("score")
    done = receipts(store, "")
    assert_same_result(
        hs.score(trees, CLASSES, store, levels="2-3"), hs.score(trees, CLASSES, levels="2-3")
    )
    assert_none_was_redone(done, store)


def test_finished_results_stay_as_they_are(copy):
    stores = copy("finished_consensus"), copy("finished_stability")
    before = list(map(contents, stores))
    hs.consensus(copy("trees"), stores[0], levels="2-3", reference=tree(9))
    hs.stability(TABLE, stores[1], replicates=6, **STUDY)
    assert list(map(contents, stores)) == before


def test_a_consensus_is_extended_with_one_definition_of_support(copy):
    trees = hs.write_ensemble(copy("trees"), [tree(5)], append=True)
    options = {"levels": "2-3", "reference": tree(9)}
    extended = hs.consensus(trees, copy("finished_consensus"), **options)
    assert_same_result(extended, hs.consensus(trees, **options))


@pytest.mark.parametrize(("name", "replicates"), [("stability", 6), ("stability_extension", 9)])
def test_a_study_resumes(copy, name, replicates):
    store = copy(name)
    done = receipts(store, "")
    study = hs.stability(TABLE, store, replicates=replicates, **STUDY)
    assert study.membership.sel(k=2).values.tolist() == [0] * 6 + [1] * 6
    assert_none_was_redone(done, store)


def test_a_study_whose_extension_was_begun_goes_back(copy):
    store = copy("stability_extension")
    with pytest.raises(hs.InputError, match="replicates is 6 there and 5 here"):
        hs.stability(TABLE, store, replicates=5, **STUDY)
    expected = hs.stability(TABLE, copy("stability"), replicates=6, **STUDY)
    assert_same_result(hs.stability(TABLE, store, replicates=6, **STUDY), expected)
    assert hs.verify(store)["complete"]


@pytest.mark.parametrize(("name", "replicates"), [("built", 3), ("build_extension", 4)])
def test_a_build_resumes_extends_and_is_repaired(copy, tmp_path, name, replicates):
    store = copy(name)
    for count in (replicates, replicates + 1):
        done = receipts(store, "")
        fresh = hs.build(TABLE, tmp_path / "fresh", replicates=count, **BUILD)
        assert_same_trees(hs.build(TABLE, store, replicates=count, **BUILD), fresh)
        assert_none_was_redone(done, store)
    for lost in ("heights/c/0", "index/c/0", "merges/zarr.json"):
        next(store.glob(f"parts/*/{lost}")).unlink()
        assert not hs.verify(store, repair=True)["complete"]
        assert_same_trees(hs.build(TABLE, store, replicates=count, **BUILD), fresh)


def test_a_build_whose_extension_was_begun_goes_back(copy, tmp_path):
    store, fresh = copy("build_extension"), hs.build(TABLE, tmp_path / "new", replicates=2, **BUILD)
    assert_same_trees(hs.build(TABLE, store, replicates=2, **BUILD), fresh)
    assert hs.verify(store)["complete"]


def test_an_appended_build_resumes(copy, tmp_path):
    store, named = copy("build_append"), pd.DataFrame(TABLE, index=list(CLASSES))
    done, fresh = receipts(store, ""), hs.build(named, tmp_path / "new", replicates=3, **BUILD)
    resumed = hs.build(named, store, replicates=3, append=True, **BUILD)
    assert_same_trees(resumed, [tree(0), tree(1), *fresh])
    assert_none_was_redone(done, store)


@pytest.mark.parametrize(("name", "first"), [("append", 2), ("first_import", 0)])
def test_a_killed_import_is_done_again(copy, name, first):
    store, trees = copy(name), list(map(tree, range(3)))
    assert_same_trees(hs.write_ensemble(store, trees[first:], append=True), trees)
    (store / "zarr.json").unlink()
    hs.verify(store, repair=True)
    assert_same_trees(hs.open_ensemble(store), trees)
