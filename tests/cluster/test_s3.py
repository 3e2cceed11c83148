import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import s3fs
import xarray as xr
from distributed import Client
from zarr.storage import FsspecStore

import hsim_dist as hs
from hsim_dist.store.claim import claimed
from hsim_dist.store.location import locate
from tests import samples
from tests.cluster.conftest import SECRET
from tests.results import assert_same_result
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


def test_only_one_of_many_takes_a_new_key(s3):
    location = locate("s3://bucket/race")
    with ThreadPoolExecutor(8) as pool:
        for key in map(str, range(10)):
            taken = pool.map(location.put_new, [key] * 8, [bytes([number]) for number in range(8)])
            assert sum(taken) == 1


def test_brackets_in_a_url_are_no_pattern(s3):
    trees = samples.forest(4, 9)
    sibling = hs.compare(trees, "s3://bucket/run1").load()
    hs.compare(trees, "s3://bucket/run[1]", metrics="purity")
    replaced = hs.compare(trees[:3], "s3://bucket/run[1]", overwrite=True)
    assert_same_result(replaced, hs.compare(trees[:3]))
    assert not [key for key in s3.find("bucket/run[1]") if "purity" in key]
    assert hs.verify("s3://bucket/run1")["complete"]
    assert_same_result(hs.open_result("s3://bucket/run1"), sibling)


def test_without_the_right_to_delete_a_store_grows_and_is_never_half_replaced(s3, monkeypatch):
    trees, out = samples.forest(5, 9), "s3://bucket/kept"
    call = s3fs.S3FileSystem._call_s3

    async def denying(self, method, *arguments, **more):
        if method.startswith("delete_"):
            raise PermissionError("Access Denied")
        return await call(self, method, *arguments, **more)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", denying)
    hs.compare(trees[:3], out, tile=2)
    assert_same_result(hs.compare(trees, out), expected := hs.compare(trees))
    with pytest.raises(hs.HsimError, match="Access Denied"):
        hs.compare(trees[::-1], out, tile=2, overwrite=True)
    assert_same_result(hs.open_result(out), expected)
    assert hs.verify(out)["complete"]


@pytest.mark.parametrize("has_its_own", [True, False])
def test_credentials_reach_only_a_worker_without_any_and_never_a_task(
    s3, processes, monkeypatch, has_its_own
):
    def lent():
        from hsim_dist.store import location

        return bool(location.LENT)

    options = {"key": "dummy", "secret": SECRET, "endpoint_url": os.environ["AWS_ENDPOINT_URL"]}
    out = FsspecStore.from_url(f"s3://bucket/lent-{has_its_own}", storage_options=options)
    if not has_its_own:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    scheduler, payloads, trees = processes.scheduler(), [], samples.forest(5, 9)
    processes.worker(scheduler)
    with Client(scheduler.address, set_as_default=False) as client:
        submit = client.submit
        client.submit = lambda *given, **more: payloads.append(given[2]) or submit(*given, **more)
        assert_same_result(hs.compare(trees, out, tile=2, client=client), hs.compare(trees))
        assert list(client.run(lent).values()) == [not has_its_own]
    assert payloads
    assert not any(SECRET.encode() in payload for payload in payloads)
