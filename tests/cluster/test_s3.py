import json

import numpy as np
import pytest
import xarray as xr

import hsim_dist as hs
from hsim_dist.store.claim import claimed
from hsim_dist.store.location import locate
from tests import samples
from tests.cluster.conftest import SECRET
from tests.jobs.test_compare import assert_same_result
from tests.running import hsim, wait_until
from tests.store.test_ensemble import assert_same_trees

pytestmark = pytest.mark.cluster


def test_kill_resume_append_and_repair_on_s3(s3, processes):
    trees, store, out = samples.forest(26, 20), "s3://bucket/trees.zarr", "s3://bucket/result.zarr"
    hs.write_ensemble(store, trees[:23])
    driver = processes.hsim("compare", store, "-o", out, "--tile", 2, "--processes", "--workers", 2)
    wait_until(lambda: s3.glob(f"{out}/_hsim/receipts/tile*") or driver.poll())
    with pytest.raises(hs.HsimError, match="Another run"):
        hs.compare(store, out)
    driver.kill()
    assert driver.wait() == -9
    assert not json.loads(hsim("info", out, "--json").stdout)["complete"]
    assert_same_result(hs.compare(store, out), hs.compare(trees[:23]))

    assert_same_trees(hs.write_ensemble(store, trees[23:], append=True), trees)
    expected = hs.compare(trees)
    assert_same_result(hs.compare(store, out), expected)

    s3.rm(f"{out}/adjusted_rand/c/0/3/1")
    with pytest.raises(hs.HsimError, match="adjusted_rand/c/0/3/1 is missing"):
        hs.open_result(out).load()
    assert "adjusted_rand/c/0/3/1 is missing" in hsim("verify", out, "--repair", code=1).stdout
    log = hsim("compare", store, "-o", out).stderr + driver.log.read_text()
    assert_same_result(xr.open_zarr(out), expected)
    assert not any(
        SECRET.encode() in data for data in [log.encode(), *s3.cat(s3.find("bucket")).values()]
    )


def test_build_and_overwrite_on_s3(s3, tmp_path):
    data, store = np.random.default_rng(0).random((30, 3)), "s3://bucket/built"
    s3.pipe("bucket/built-too/notes.txt", b"mine")
    hs.build(data, store, resample="bootstrap", replicates=3)
    assert_same_trees(hs.build(data, store, overwrite=True), hs.build(data, tmp_path))
    with pytest.raises(hs.HsimError, match="not an hsim_dist store"):
        hs.build(data, "s3://bucket/built-too", overwrite=True)
    assert s3.cat("bucket/built-too/notes.txt") == b"mine"


def test_a_write_under_an_old_claim_is_refused(s3):
    location = locate("s3://bucket/fenced")
    with claimed(location) as old:
        old.put("key", b"first")
    with claimed(location), pytest.raises(hs.HsimError, match="no longer holds"):
        old.put("key", b"late")
    assert s3.cat("bucket/fenced/key") == b"first"
