import gc

import dask
import pytest
from distributed import Scheduler, Worker
from threadpoolctl import threadpool_info, threadpool_limits

import hsim_dist as hs
from hsim_dist.engine.worker import one_library_thread
from tests import samples
from tests.results import assert_same_result
from tests.running import wait_until

TREES = samples.forest(3, 8)


def servers():
    gc.collect()
    return sum(type(thing) in (Scheduler, Worker) for thing in gc.get_objects())


def test_a_call_leaves_no_scheduler_or_worker_behind():
    before = servers()
    for _ in range(2):
        assert hs.compare(TREES, timeout=60).complete  # with a timeout, a small job has a cluster
    wait_until(lambda: servers() <= before, 10)


def test_a_small_job_starts_no_cluster(monkeypatch):
    expected = hs.compare(TREES, timeout=60)
    monkeypatch.setattr("hsim_dist.engine.driver._SMALL_JOB_SECONDS", 60)
    monkeypatch.delattr("hsim_dist.engine.driver.connect")
    assert_same_result(hs.compare(TREES), expected)


@pytest.mark.parametrize("placement", [{"timeout": 60}, {"processes": True, "workers": 1}])
def test_a_local_run_where_dask_requires_encryption(placement):
    with dask.config.set({"distributed.comm.require-encryption": True}):
        assert_same_result(hs.compare(TREES, **placement), hs.compare(TREES))


def test_blas_has_one_thread_until_the_last_task_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        first, second = one_library_thread(), one_library_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
