"""The stores of release 0.3.0 open whole and can go on: see data/stores/make_format_3.py."""

import shutil

import pytest

import hsim_dist as hs
from tests import samples
from tests.data.stores.make_format_3 import BUILD, RESULTS, STUDY
from tests.data.stores.make_interrupted import TABLE, tree
from tests.results import assert_same_result
from tests.store.test_ensemble import assert_same_trees

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.HsimWarning")

ARCHIVE = samples.DATA / "stores/format-3.zip"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-3") / "stores"
    shutil.unpack_archive(ARCHIVE, folder)
    return folder


def test_each_store_is_sound_and_has_its_values(released):
    assert {hs.info(store)["format_version"] for store in released.iterdir()} == {3}
    assert all(hs.verify(store)["complete"] for store in released.iterdir())
    first = hs.open_ensemble(released / "lengths")[0]
    assert (first.leaves, first.lengths[:5].tolist()) == (tuple("abcde"), [1, 5, 2, 3, 0.25])
    assert_same_trees(hs.open_ensemble(released / "nights"), list(map(tree, range(10))))
    fine = hs.open_ensemble(released / "partitions")["fine"]
    assert fine.cut(height=0).tolist() == [0] * 4 + [1] * 4 + [2] * 4
    assert hs.open_result(released / "comparison").weighted_robinson_foulds[0, 2] == 3.5
    assert hs.open_result(released / "consensus").leaf_length.sel(leaf="e") == 0.5


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_equals_a_fresh_one_and_extends(released, tmp_path, name):
    ensemble, job = RESULTS[name]
    trees, out = (shutil.copytree(released / store, tmp_path / store) for store in (ensemble, name))
    assert_same_result(hs.open_result(out), job(trees))
    hs.write_ensemble(trees, [hs.Tree(hs.open_ensemble(trees)[1], name="again")], append=True)
    assert_same_result(job(trees, out), job(trees))


def test_a_build_and_a_study_extend(released, tmp_path):
    built, study = (
        shutil.copytree(released / name, tmp_path / name) for name in ("built", "stability")
    )
    fresh = hs.build(TABLE, tmp_path / "fresh", replicates=3, **BUILD)
    assert_same_trees(hs.build(TABLE, built, replicates=3, **BUILD), fresh)
    longer = hs.stability(TABLE, study, replicates=6, **STUDY)
    assert_same_result(longer, hs.stability(TABLE, replicates=6, **STUDY))
