"""A copy taken while a store is written mixes older files with newer ones."""

import random
import shutil
import warnings

import pytest
import zarr

import hsim_dist as hs
from hsim_dist.store.chunks import encode_record, read_record
from hsim_dist.store.claim import claimed
from hsim_dist.store.location import locate
from tests import samples
from tests.results import assert_same_result
from tests.running import contents

TREES = samples.forest(7, 10)
OPTIONS = {"metrics": "purity,cophenetic", "tile": 4}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """One result before and after an extension, and what a further one should give."""
    folder = tmp_path_factory.mktemp("history")
    hs.compare(TREES[:3], folder / "new", **OPTIONS)
    shutil.copytree(folder / "new", folder / "old")
    extended = hs.compare(TREES[:5], folder / "new", **OPTIONS).load()
    return folder / "old", folder / "new", extended, hs.compare(TREES, **OPTIONS)


def test_an_old_chunk_under_a_new_root_is_neither_read_nor_signed_again(history, tmp_path):
    old, new, _, expected = history
    copy = shutil.copytree(new, tmp_path / "copy")
    shutil.copy(old / "purity/c/0/0/0", copy / "purity/c/0/0/0")
    with pytest.raises(hs.HsimError, match="purity/c/0/0/0 is not what its task wrote"):
        hs.open_result(copy).load()
    with pytest.warns(hs.HsimWarning, match="outdated are done again: 1"):
        assert_same_result(hs.compare(TREES, copy, **OPTIONS), expected)
    assert hs.verify(copy)["complete"]


@pytest.mark.parametrize("seed", [2, 4, 7])
def test_any_mixture_gives_the_right_values_or_an_error_and_then_extends(history, tmp_path, seed):
    old, new, extended, expected = history
    copy, chance = shutil.copytree(new, tmp_path / "copy"), random.Random(seed)
    for file, data in sorted(contents(old).items()):
        if file != old / "zarr.json" and chance.random() < 0.05 * seed:
            (copy / file.relative_to(old)).write_bytes(data)
    try:
        found = hs.open_result(copy).load()
    except hs.HsimError:
        with pytest.raises(hs.HsimError, match="damaged"):
            hs.verify(copy)
    else:
        assert_same_result(found, extended)
    with warnings.catch_warnings(action="ignore"):
        assert_same_result(hs.compare(TREES, copy, **OPTIONS), expected)
    assert hs.verify(copy)["complete"]


def test_a_copy_taken_during_an_overwrite_never_passes_old_values_for_new(history, tmp_path):
    copy, replaced = (shutil.copytree(history[1], tmp_path / name) for name in ("copy", "replaced"))
    expected = hs.compare(TREES[2:], replaced, overwrite=True, **OPTIONS)
    shutil.copy(replaced / "zarr.json", copy)
    with pytest.raises(hs.HsimError, match="damaged"):
        hs.open_result(copy)
    with pytest.warns(hs.HsimWarning, match="another job's"):
        hs.verify(copy, repair=True)
    assert_same_result(hs.compare(TREES[2:], copy, **OPTIONS), expected)


def test_format_1_with_the_chunks_and_receipts_of_fewer_trees_is_not_read(tmp_path):
    shutil.unpack_archive(samples.DATA / "stores/format-1.zip", tmp_path)
    receipt = tmp_path / "comparison/_hsim/receipts/tile-0-0-2-2-1"
    receipt.rename(receipt.with_name("tile-0-0-1-1-1"))
    with pytest.raises(hs.HsimError, match="is not what its task wrote"):
        hs.open_result(tmp_path / "comparison")


def test_the_seal_lists_every_chunk(tmp_path):
    hs.compare(TREES, tmp_path, **OPTIONS)
    files = {file.relative_to(tmp_path).as_posix() for file in contents(tmp_path)}
    values = {file for file in files if not file.startswith(("_hsim/", "zarr.json"))}
    assert set(read_record(locate(tmp_path), "_hsim/seal")) == values


def test_a_copy_of_a_running_store_is_not_held_by_that_run(history, tmp_path):
    running = shutil.copytree(history[1], tmp_path / "running")
    with claimed(locate(running)):
        copy = shutil.copytree(running, tmp_path / "copy")
        assert (hs.info(running)["running"], hs.info(copy)["running"]) == (True, False)
        assert_same_result(hs.compare(TREES, copy, **OPTIONS), history[3])


def test_a_result_opens_without_its_bookkeeping(history, tmp_path):
    copy = shutil.copytree(history[1], tmp_path / "copy", ignore=shutil.ignore_patterns("_hsim"))
    assert_same_result(hs.open_result(copy), history[2])


def test_a_receipt_of_a_newer_format_is_refused(history, tmp_path):
    copy = shutil.copytree(history[1], tmp_path / "copy")
    file = next(copy.glob("_hsim/receipts/*"))
    record = read_record(locate(copy), str(file.relative_to(copy)))
    file.write_bytes(encode_record({**record, "version": 4}))
    with pytest.raises(hs.InputError, match=r"format version 4.*Upgrade"):
        hs.compare(TREES, copy, **OPTIONS)


@pytest.mark.parametrize("pipeline", ["BatchedCodecPipeline", "FusedCodecPipeline"])
def test_a_missing_chunk_is_an_error_with_each_codec_pipeline(history, tmp_path, pipeline):
    if not hasattr(zarr.core.codec_pipeline, pipeline):
        pytest.skip(f"zarr {zarr.__version__} has no {pipeline}")
    copy = shutil.copytree(history[1], tmp_path / "copy")
    with zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{pipeline}"}):
        assert_same_result(hs.open_result(copy), history[2])
        (copy / "purity/c/0/0/1").unlink()
        with pytest.raises(hs.HsimError, match="is missing"):
            hs.open_result(copy).load()
