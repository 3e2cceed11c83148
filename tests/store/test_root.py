"""Nothing but overwrite deletes finished work, whatever has become of a store's root."""

import json
import os
import shutil
from pathlib import Path

import pytest
import xarray as xr
import zarr

import hsim_dist as hs
from tests import samples
from tests.results import assert_same_result
from tests.running import contents, hsim, receipts
from tests.store.test_ensemble import assert_same_trees

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

TREES = samples.forest(6, 12, share=0.7)


def edit(change):
    def damage(store):
        document = json.loads((store / "zarr.json").read_text())
        change(document["attributes"])
        (store / "zarr.json").write_text(json.dumps(document))

    return damage


DAMAGE = {
    "deleted": lambda store: (store / "zarr.json").unlink(),
    "empty": lambda store: (store / "zarr.json").write_text(""),
    "a list": lambda store: (store / "zarr.json").write_text("[]"),
    "replaced": edit(dict.clear),
    "no kind": edit(lambda attributes: attributes.pop("kind")),
    "no arrays": edit(lambda attributes: attributes.pop("arrays")),
    "wrong type": edit(lambda attributes: attributes.update(versions=3)),
}
ENSEMBLE_DAMAGE = DAMAGE | {
    "no leaves": edit(lambda attributes: attributes.pop("leaves")),
    "more leaves": edit(lambda attributes: attributes.update(leaves=99)),
    "no parts": edit(lambda attributes: attributes.update(parts=[], trees=0)),
    "a part less": edit(lambda attributes: attributes["parts"].pop()),
}


@pytest.fixture
def ensemble(request, tmp_path):
    if request.param == "format 1":
        shutil.unpack_archive(samples.DATA / "stores/format-1.zip", tmp_path)
        return tmp_path / "imported"
    for first in (0, 2, 4):
        hs.write_ensemble(tmp_path / "trees", TREES[first : first + 2], append=True)
    if request.param != "current":
        shutil.rmtree(tmp_path / "trees/_hsim")
    return tmp_path / "trees"


@pytest.mark.parametrize(
    ("ensemble", "damage"),
    [
        *(("format 1", damage) for damage in ENSEMBLE_DAMAGE),
        *(("current", damage) for damage in ("deleted", "a list", "replaced", "a part less")),
        *(("current without bookkeeping", damage) for damage in ("deleted", "no kind")),
    ],
    indirect=["ensemble"],
)
def test_an_ensemble_with_a_damaged_root_loses_nothing_and_is_repaired(ensemble, damage):
    expected, new = list(hs.open_ensemble(ensemble)), hs.Tree(samples.linkage(6, 0), "abcdef", "n")
    ENSEMBLE_DAMAGE[damage](ensemble)
    before = contents(ensemble)
    for attempt in (
        hs.open_ensemble,
        hs.verify,
        lambda store: hs.write_ensemble(store, [new], append=True),
        lambda store: hs.write_ensemble(store, ["no tree"], append=True),
    ):
        with pytest.raises(hs.HsimError, match=r"damaged: its zarr\.json.*repair=True"):
            attempt(ensemble)
    with pytest.raises(hs.InputError, match="holds trees"):
        hs.compare(TREES, ensemble, overwrite=True)
    assert contents(ensemble) == before
    with pytest.raises(hs.InputError):
        hs.write_ensemble(ensemble, [new, "no tree"], overwrite=True)
    with pytest.warns(hs.HsimWarning, match="made again"):
        assert hs.verify(ensemble, repair=True)["complete"]
    assert_same_trees(hs.write_ensemble(ensemble, [new], append=True), [*expected, new])


@pytest.mark.parametrize("damage", ["deleted", "replaced", "no arrays"])
def test_a_result_with_a_damaged_root_never_starts_afresh_by_itself(tmp_path, damage):
    expected, done = hs.compare(TREES, tmp_path).load(), receipts(tmp_path, "")
    DAMAGE[damage](tmp_path)
    for attempt in (hs.open_result, hs.info, lambda store: hs.compare(TREES, store)):
        with pytest.raises(hs.HsimError, match="damaged"):
            attempt(tmp_path)
    with pytest.warns(hs.HsimWarning, match="made again"):
        hs.verify(tmp_path, repair=True)
    assert_same_result(hs.compare(TREES, tmp_path), expected)
    assert receipts(tmp_path, "") == done
    DAMAGE[damage](tmp_path)
    assert "purity" in hs.compare(TREES, tmp_path, metrics="purity", overwrite=True)
    assert not (tmp_path / "adjusted_rand").exists()


@pytest.mark.parametrize("has_spare", [True, False])
def test_a_root_from_an_old_backup_does_not_cost_the_trees_added_since(tmp_path, has_spare):
    hs.write_ensemble(tmp_path, TREES[:2])
    old = (tmp_path / "zarr.json").read_bytes()
    hs.write_ensemble(tmp_path, TREES[2:4], append=True)
    (tmp_path / "zarr.json").write_bytes(old)
    if not has_spare:  # as in format 1
        (tmp_path / "_hsim/root").unlink()
    with pytest.raises(hs.HsimError, match="older than its trees"):
        hs.write_ensemble(tmp_path, TREES[4:], append=True)
    with pytest.warns(hs.HsimWarning, match="made again"):
        hs.verify(tmp_path, repair=True)
    assert_same_trees(hs.write_ensemble(tmp_path, TREES[4:], append=True), TREES)


def test_the_command_repairs_a_root_that_xarray_replaced(tmp_path):
    hs.write_ensemble(tmp_path, TREES)
    xr.Dataset({"mine": ("x", [1, 2])}, attrs={"note": "kept"}).to_zarr(tmp_path, mode="a")
    assert "made again" in hsim("verify", tmp_path, "--repair").stderr
    assert_same_trees(hs.open_ensemble(tmp_path), TREES)
    assert (tmp_path / "mine").exists()
    assert zarr.open_group(tmp_path).attrs["note"] == "kept"


def test_format_1_without_its_metadata_or_with_an_emptied_attribute_is_damaged(tmp_path):
    shutil.unpack_archive(samples.DATA / "stores/format-1.zip", tmp_path)
    for file in tmp_path.glob("imported/**/zarr.json"):
        file.unlink()
    before = contents(tmp_path / "imported")
    with pytest.raises(hs.HsimError, match="damaged"):
        hs.write_ensemble(tmp_path / "imported", ["no tree"], append=True)
    assert contents(tmp_path / "imported") == before
    edit(lambda attributes: attributes.update(layout={}))(tmp_path / "comparison")
    with pytest.raises(hs.HsimError, match=r"damaged.*layout\.smallest_tree.*from a backup"):
        hs.verify(tmp_path / "comparison")


def test_an_edited_option_is_damage_and_a_users_attribute_is_kept(tmp_path):
    expected = hs.compare(TREES[:4], tmp_path).load()
    zarr.open_group(tmp_path, use_consolidated=False).attrs["doi"] = "10.1000/1"
    assert hs.verify(tmp_path)["complete"]
    assert_same_result(hs.open_result(tmp_path), expected)
    assert hs.compare(TREES, tmp_path).attrs["doi"] == "10.1000/1"
    edit(lambda attributes: attributes["options"].update(levels="2"))(tmp_path)
    with pytest.raises(hs.HsimError, match="wrong checksum"):
        hs.open_result(tmp_path)


def test_trees_reach_the_disk_before_the_root_that_lists_them(tmp_path, monkeypatch):
    synced, before_the_root, replace = set(), set(), Path.replace

    def noting_replace(self, target):
        if target == tmp_path / "zarr.json":
            assert self.stat().st_ino in synced
            before_the_root.update(synced)
        return replace(self, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", noting_replace)
    hs.write_ensemble(tmp_path, TREES)
    assert {path.stat().st_ino for path in tmp_path.glob("parts/*/**/*")} <= before_the_root


def test_a_result_takes_few_fsyncs_and_a_power_cut_is_noticed_and_mended(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    expected = hs.compare(TREES, tmp_path).load()
    for file in tmp_path.rglob("*"):
        if file.is_file() and file.stat().st_ino not in synced:
            file.write_bytes(b"")
    assert len(synced) < 10
    with pytest.raises(hs.HsimError, match="damaged"):
        hs.open_result(tmp_path).load()
    with pytest.warns(hs.HsimWarning):
        hs.verify(tmp_path, repair=True)
    assert hs.compare(TREES, tmp_path).identical(expected)
    assert hs.verify(tmp_path)["complete"]


def test_an_overwrite_that_cannot_delete_says_so(tmp_path, monkeypatch):
    def deny(*_, **__):
        raise PermissionError(13, "Permission denied")

    hs.compare(TREES, tmp_path)
    monkeypatch.setattr(shutil, "rmtree", deny)
    with pytest.raises(hs.HsimError, match=r"Cannot remove.*Permission denied"):
        hs.compare(TREES[::-1], tmp_path, overwrite=True)
    with pytest.raises(hs.HsimError, match="unfinished"):
        hs.open_result(tmp_path)


def test_urls_name_one_place(tmp_path):
    hs.write_ensemble((tmp_path / "my trees").as_uri(), TREES)
    assert_same_trees(hs.open_ensemble(tmp_path / "my trees"), TREES)
    for url in ("memory://brackets/run1", "memory://brackets/run[1]") * 2:
        hs.compare(TREES, url, overwrite=True)
    assert hs.verify("memory://brackets/run1")["complete"]


def test_a_root_that_was_restored_with_its_spare_is_noticed(tmp_path):
    hs.write_ensemble(tmp_path, TREES[:2])
    old = (tmp_path / "zarr.json").read_bytes()
    hs.write_ensemble(tmp_path, TREES[2:], append=True)
    for name in ("zarr.json", "_hsim/root"):
        (tmp_path / name).write_bytes(old)
    with pytest.warns(hs.HsimWarning, match="4 further trees.*delete zarr.json"):
        hs.verify(tmp_path)
    (tmp_path / "zarr.json").unlink()
    with pytest.warns(hs.HsimWarning, match="made again"):
        hs.verify(tmp_path, repair=True)
    assert_same_trees(hs.open_ensemble(tmp_path), TREES)


def test_repair_does_not_guess_between_an_ensemble_and_a_killed_overwrite(tmp_path):
    hs.write_ensemble(tmp_path / "trees", TREES[:2])
    hs.write_ensemble(tmp_path / "other", TREES[2:])
    (stray,) = (tmp_path / "other/parts").glob("*/")
    shutil.copytree(stray, tmp_path / "trees/parts" / stray.name)
    for name in ("zarr.json", "_hsim/root"):
        (tmp_path / "trees" / name).unlink()
    with pytest.raises(hs.HsimError, match=f"several ensembles.*{stray.name}"):
        hs.verify(tmp_path / "trees", repair=True)
    shutil.rmtree(tmp_path / "trees/parts" / stray.name)
    with pytest.warns(hs.HsimWarning, match="made again"):
        hs.verify(tmp_path / "trees", repair=True)
    assert_same_trees(hs.open_ensemble(tmp_path / "trees"), TREES[:2])
