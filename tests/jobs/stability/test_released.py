"""A finished study of an earlier release keeps what it found, until it is extended."""

import shutil

import pytest
import xarray as xr

import hsim_dist as hs
from tests import samples
from tests.data.stores.make_studies import STUDIES
from tests.jobs.stability.test_numbers import QUIET
from tests.running import contents, receipts
from tests.store.test_released_stores import STUDY, TABLE

pytestmark = pytest.mark.filterwarnings("ignore:Ties in the distances")


@pytest.mark.parametrize("name", ["stability", *STUDIES])
def test_one_of_0_1_is_left_alone_and_when_extended_gets_the_new_rule(tmp_path, name):
    for archive in ("format-1.zip", "format-1-studies.zip"):
        shutil.unpack_archive(samples.DATA / "stores" / archive, tmp_path)
    store, (data, options) = tmp_path / name, STUDIES.get(name, (TABLE, STUDY))
    before, old = contents(store), hs.open_result(store).load()
    again = hs.stability(data, store, replicates=old.sizes["replicate"], **options, **QUIET)
    xr.testing.assert_identical(again.load(), old)
    assert contents(store) == before
    assert "structure_p" not in old.attrs

    with pytest.warns(hs.HsimWarning, match="release 0.1.*new rule"):
        longer = hs.stability(data, store, replicates=7, **options, **QUIET).load()
    fresh = hs.stability(data, replicates=7, **options, **QUIET)
    xr.testing.assert_allclose(longer, fresh, rtol=1e-14)
    assert (longer.structure_p, longer.suggested_k) == (fresh.structure_p, fresh.suggested_k)
    assert set(old.variables) < set(longer.variables)
    xr.testing.assert_equal(longer.adjusted_rand.sel(replicate=old.replicate), old.adjusted_rand)
    assert hs.verify(store)["faults"] == {}


@pytest.mark.parametrize(
    ("name", "replicates"),
    [("finished_stability", 8), ("stability", 6), ("stability_extension", 9)],
)
def test_one_of_0_2_keeps_its_replicates_and_gets_the_new_transfer(tmp_path, name, replicates):
    shutil.unpack_archive(samples.DATA / "stores/format-2-interrupted.zip", tmp_path)
    before = receipts(tmp_path / name, "[rn]")
    with pytest.warns(hs.HsimWarning, match="release 0.2.*new rule"):
        study = hs.stability(TABLE, tmp_path / name, replicates=replicates, **STUDY, **QUIET).load()
    assert before.items() <= receipts(tmp_path / name, "[rn]").items()
    fresh = hs.stability(TABLE, replicates=replicates, **STUDY, **QUIET)
    xr.testing.assert_allclose(study, fresh, rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "options"),
    [("tree.nex", {}), ("t.csv", {"table": "clades"}), ("t.csv", {"metrics": "clade_transfer"})],
)
def test_an_export_of_the_transfer_support_of_0_2_says_that_it_is_too_high(tmp_path, name, options):
    shutil.unpack_archive(samples.DATA / "stores/format-2-interrupted.zip", tmp_path)
    with pytest.warns(hs.HsimWarning, match="clade_transfer is too high"):
        hs.export(tmp_path / "finished_stability", tmp_path / name, **options)
