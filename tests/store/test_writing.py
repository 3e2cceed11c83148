"""A write that fails or is killed at any moment loses nothing and locks nothing."""

import errno
import itertools
import os
import shutil
import stat
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.cluster import hierarchy

import hsim_dist as hs
from hsim_dist.errors import JobError
from hsim_dist.jobs import running
from hsim_dist.store.location import Folder
from tests import samples
from tests.results import assert_same_result
from tests.running import contents, receipts
from tests.store.test_ensemble import assert_same_trees

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.HsimWarning")

QUIET = {"progress": False, "workers": 1}
TREES = samples.forest(6, 8)
TABLE = np.random.default_rng(0).random((10, 5))
BUILD = {"methods": "ward", "resample": "bootstrap", **QUIET}
# One of the first 2,000 replicates draws a single column five times, which has no correlation.
FRAGILE = {"distances": "correlation", "methods": "average", "resample": "features", **QUIET}


class Killed(BaseException):
    pass


@contextmanager
def killed_after(writes):
    """Let so many changes reach the disk, and none after them, not even in a clean-up."""
    count = itertools.count()

    def mortal(method):
        def change(*arguments):
            if next(count) >= writes:
                raise Killed
            return method(*arguments)

        return change

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        for name in ("put", "delete", "delete_tree"):
            patch.setattr(Folder, name, mortal(getattr(Folder, name)))
        yield


def kills(start, write):
    """Give a copy of the store for each moment at which the write can be killed."""
    for writes in itertools.count():
        store = shutil.copytree(start, start.with_name(f"killed-{writes}"))
        try:
            with killed_after(writes):
                write(store)
        except Killed:
            yield store
        else:
            return


def imported(store, **how):
    return hs.write_ensemble(store, [hs.Tree(samples.linkage(10, 5), name="new")], **how)


WRITES = {
    "append": lambda store, **_: imported(store, append=True),
    "import over": lambda store, **_: imported(store, overwrite=True),
    "more replicates": lambda store, **_: hs.build(TABLE, store, replicates=3, **BUILD),
    "build over": lambda store, overwrite=True: hs.build(
        TABLE[:7], store, replicates=2, overwrite=overwrite, **BUILD
    ),
}


@pytest.mark.parametrize("name", WRITES)
def test_an_ensemble_reads_as_before_or_as_after_wherever_a_write_is_killed(tmp_path, name):
    before = list(hs.build(TABLE, tmp_path / "start", replicates=2, **BUILD))
    after = list(WRITES[name](shutil.copytree(tmp_path / "start", tmp_path / "whole")))
    outcomes = []
    for store in kills(tmp_path / "start", WRITES[name]):
        found = list(hs.open_ensemble(store))
        is_done = found[-1].leaves != before[-1].leaves
        assert_same_trees(found, after if is_done else before)
        assert hs.verify(store)["complete"]
        if not is_done or name != "append":
            assert_same_trees(WRITES[name](store), after)
        # Even if the spare copy was left behind, a lost root then comes back with all the trees.
        (store / "zarr.json").unlink()
        hs.verify(store, repair=True)
        assert_same_trees(hs.open_ensemble(store), after)
        outcomes.append(is_done)
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {False, True}


def test_a_killed_overwrite_carries_on_without_overwrite(tmp_path, monkeypatch):
    hs.build(TABLE, tmp_path / "start", replicates=2, **BUILD)
    old = receipts(tmp_path / "start", "")
    store = next(
        s for s in kills(tmp_path / "start", WRITES["build over"]) if len(receipts(s, "")) > 2
    )
    done = {name: time for name, time in receipts(store, "").items() if name not in old}
    with monkeypatch.context() as patch:
        patch.setattr(running, "run_tasks", Mock(side_effect=JobError("No scheduler answered.")))
        with pytest.raises(JobError):
            WRITES["build over"](store, overwrite=False)
    assert len(WRITES["build over"](store, overwrite=False)[0].leaves) <= 7
    assert done.items() < receipts(store, "").items()
    assert len(list(store.glob("parts/*/"))) == 1


@pytest.mark.parametrize("then", ["earlier", "other", pytest.param("same", marks=pytest.mark.slow)])
def test_a_result_goes_back_or_on_wherever_its_extension_is_killed(tmp_path, then):
    options = {"levels": "2-3", "tile": 2, **QUIET}
    other = hs.Tree(TREES[5], name=TREES[3].name)
    trees = {"earlier": TREES[:3], "same": TREES[:4], "other": [*TREES[:3], other]}[then]
    expected = hs.compare(trees, **options)
    hs.compare(TREES[:3], tmp_path / "start", **options)
    stores = kills(tmp_path / "start", lambda store: hs.compare(TREES[:4], store, **options))
    for store in itertools.islice(stores, 0, None, 5):
        facts = hs.info(store)
        if then == "same" or not (facts["complete"] and facts["trees"] == 4):
            assert_same_result(hs.compare(trees, store, **options), expected)
        assert hs.verify(store)["complete"]


def test_an_overwrite_whose_clusterer_or_table_fails_keeps_the_old_trees(tmp_path):
    def picky(rows):
        assert len(np.unique(rows[:, 0])) != 6
        return hierarchy.ward(rows)

    old = list(hs.build(TABLE, tmp_path, replicates=2, **BUILD))
    for failing in ({**BUILD, "methods": picky}, FRAGILE):
        with pytest.raises(hs.HsimError, match="Replicate"):
            hs.build(TABLE[:, :2], tmp_path, overwrite=True, **failing)
        assert_same_trees(hs.open_ensemble(tmp_path), old)
        assert hs.verify(tmp_path)["complete"]
        assert len(list(tmp_path.glob("parts/*/"))) == 1
    with pytest.raises(hs.InputError, match="other options"):
        hs.build(TABLE[:, :2], tmp_path, **FRAGILE)


@pytest.mark.parametrize("with_its_spare", [False, True])
def test_a_root_that_was_copied_during_an_append_costs_no_trees(tmp_path, with_its_spare):
    def append(store, method="single"):
        return hs.build(TABLE, store, methods=method, append=True, **QUIET)

    hs.build(TABLE, tmp_path / "trees", methods="ward", **QUIET)
    backup = next(s for s in kills(tmp_path / "trees", append) if len(receipts(s, "")) == 2)
    store = shutil.copytree(backup, tmp_path / "finished")
    both, parts = list(append(store)), contents(store / "parts")
    for key in ("zarr.json", "_hsim/root")[: 1 + with_its_spare]:
        shutil.copy(backup / key, store / key)
    if not with_its_spare:
        for attempt in (hs.verify, lambda store: imported(store, append=True)):
            with pytest.raises(hs.HsimError, match="older than its trees"):
                attempt(store)
        hs.verify(store, repair=True)
        assert_same_trees(hs.open_ensemble(store), both)
    append(store, "average")
    assert parts.items() < contents(store / "parts").items()


def test_a_spare_copy_that_is_stale_or_damaged_is_made_again(tmp_path):
    hs.compare(TREES[:2], tmp_path, **QUIET)
    spare = tmp_path / "_hsim/root"
    stale = spare.read_bytes()
    hs.compare(TREES[:3], tmp_path, **QUIET)
    sound = spare.read_bytes()
    spare.write_bytes(stale)
    hs.compare(TREES[:3], tmp_path, **QUIET)
    assert spare.read_bytes() == sound
    spare.write_bytes(sound[:100])
    with pytest.raises(hs.HsimError, match="_hsim/root, which is unreadable"):
        hs.verify(tmp_path)
    assert hs.verify(tmp_path, repair=True)["complete"]
    assert spare.read_bytes() == sound


def test_a_build_that_cannot_be_extended_stays_what_it_was(tmp_path):
    old = list(hs.build(TABLE, tmp_path, replicates=3, **FRAGILE))
    with pytest.raises(hs.HsimError, match=r"Replicate \d+"):
        hs.build(TABLE, tmp_path, replicates=2000, **FRAGILE)
    assert_same_trees(hs.open_ensemble(tmp_path), old)
    assert_same_trees(hs.build(TABLE, tmp_path, replicates=3, **FRAGILE), old)
    assert_same_trees(hs.build(TABLE, tmp_path, replicates=5, **FRAGILE)[:3], old)
    assert len(list(tmp_path.glob("parts/*/"))) == 2
    assert hs.verify(tmp_path)["complete"]


def test_a_study_that_cannot_be_extended_goes_back(tmp_path):
    options = {"method": "average", "distance": "correlation", "resample": "features", **QUIET}
    options |= {"levels": "2-3", "null_sets": 0}
    expected = hs.stability(TABLE, tmp_path, replicates=5, **options).load()
    with pytest.raises(hs.HsimError, match=r"Replicate \d+"):
        hs.stability(TABLE, tmp_path, replicates=2000, **options)
    with pytest.raises(hs.HsimError, match="its earlier job to go back"):
        hs.open_result(tmp_path)
    assert_same_result(hs.stability(TABLE, tmp_path, replicates=5, **options), expected)
    assert hs.verify(tmp_path)["complete"]


@pytest.mark.parametrize("corrected", ["replicates", "distance", "import", "result"])
def test_a_failed_first_attempt_does_not_block_the_corrected_command(tmp_path, corrected):
    with pytest.raises(hs.HsimError, match=r"Replicate \d+"):
        hs.build(TABLE, tmp_path, replicates=2000, **FRAGILE)
    {
        "replicates": lambda: hs.build(TABLE, tmp_path, replicates=3, **FRAGILE),
        "distance": lambda: hs.build(TABLE, tmp_path, replicates=3, **BUILD),
        "import": lambda: imported(tmp_path),
        "result": lambda: hs.compare(TREES, tmp_path, **QUIET),
    }[corrected]()
    assert hs.verify(tmp_path)["complete"]
    assert len(list(tmp_path.glob("parts/*/"))) == (corrected != "result")


def test_a_killed_first_attempt_is_not_given_up_for_a_typing_error(tmp_path):
    (tmp_path / "start").mkdir()
    stores = kills(tmp_path / "start", lambda store: hs.build(TABLE, store, replicates=4, **BUILD))
    with pytest.raises(hs.InputError, match="seed is 0 there and 1 here"):
        hs.build(TABLE, next(s for s in stores if receipts(s, "")), replicates=4, seed=1, **BUILD)


def write_each_kind(folder):
    hs.build(TABLE, folder / "trees", replicates=2, **BUILD)
    imported(folder / "trees", append=True)
    hs.compare(folder / "trees", folder / "result", **QUIET)
    assert hs.verify(folder / "trees")["complete"]
    assert hs.verify(folder / "result")["complete"]


def test_stores_are_written_as_windows_allows(tmp_path, monkeypatch):
    real_open, real_replace, writable, synced, refusals = os.open, Path.replace, {}, [], [1, 1]

    def open_files_only(path, flags, *rest, **more):
        is_being_removed = "staging" in Path(path).parts  # On POSIX, rmtree opens folders.
        if Path(path).is_absolute() and Path(path).is_dir() and not is_being_removed:
            raise PermissionError(errno.EACCES, "Permission denied")
        assert not flags & os.O_RDWR, "In text mode, this cuts off a file's last byte if it is 26."
        descriptor = real_open(path, flags, *rest, **more)
        writable[descriptor] = bool(flags & os.O_WRONLY)
        return descriptor

    def replace_unless_read(self, target):
        if Path(target).name == "zarr.json" and refusals and refusals.pop():
            raise PermissionError(errno.EACCES, "Access is denied")
        return real_replace(self, target)

    monkeypatch.setattr(os, "open", open_files_only)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(writable[descriptor]))
    monkeypatch.setattr(Path, "replace", replace_unless_read)
    write_each_kind(tmp_path)
    assert set(synced) == {True}
    assert not refusals


def test_stores_are_written_where_folders_cannot_be_flushed(tmp_path, monkeypatch):
    def fsync_as_on_smb(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync_as_on_smb)
    write_each_kind(tmp_path)


def test_a_disk_that_fails_to_flush_fails_the_write(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    hs.write_ensemble(tmp_path, TREES[:2])
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(hs.HsimError, match="Input/output error"):
        hs.write_ensemble(tmp_path, TREES[2:], append=True)
    assert_same_trees(hs.open_ensemble(tmp_path), TREES[:2])
    assert len(list(tmp_path.glob("parts/*/"))) == 1


def test_a_first_attempt_that_ran_out_of_memory_does_not_block_a_smaller_job(tmp_path):
    def greedy(rows):
        raise MemoryError if len(rows) > 100 else ValueError

    table = np.random.default_rng(0).normal(size=(120, 3))
    with pytest.raises(hs.HsimError, match="ran out of memory"):
        hs.build(table, tmp_path, methods=["ward", greedy], workers=1)
    assert hs.info(tmp_path)["progress"]["done"] == 1
    assert len(hs.build(table, tmp_path, methods="single")) == 1
