"""Jobs on this machine: in the caller's thread, on threads, and on processes."""

import os
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import hsim_dist as hs
from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Estimate, Stage, Task, Work
from hsim_dist.engine.worker import one_library_thread
from hsim_dist.jobs.running import ResultPlan, run_result_job
from tests import samples
from tests.running import hsim

SCRIPT_WITH_NO_GUARD = """
import sys
import hsim_dist as hs
from tests import samples

print("started")
trees = samples.forest(3, 8)
on_threads = hs.compare(trees, timeout=60)
assert hs.compare(trees, processes=True, workers=1).adjusted_rand.equals(on_threads.adjusted_rand)
print([name for name in ("distributed", "numba.np.linalg") if name in sys.modules])
"""


def run_functions(functions, seconds=0.0, holds_gil=False, **options):
    """Runs a job of these functions, and returns what they returned."""
    names = [f"task-{number}" for number in range(len(functions))]

    def tasks(_):
        for name, function in zip(names, functions, strict=True):
            yield Task(name, 1, partial(lambda call, _: {"value": call()}, function))

    def gather(workspace):
        return {
            "value": (("task",), np.array([workspace.result_of(n)["value"] for n in names]))
        }, {}

    estimate = Estimate("tasks", len(names), len(names), seconds, 1, 1)
    work = Work([Stage("Testing", "tasks", tasks)], estimate, holds_gil=holds_gil)
    plan = ResultPlan({}, {}, {}, work, [], {"task": (("task",), np.arange(len(names)))}, gather)
    result = run_result_job("test", lambda *_: plan, None, RunOptions(progress=False, **options))
    return result["value"].values.tolist()


def test_a_script_needs_no_main_guard_and_imports_no_scheduler_or_compiler(tmp_path):
    hs.compare(samples.forest(3, 8))  # the kernels are now in the cache
    (tmp_path / "script.py").write_text(SCRIPT_WITH_NO_GUARD)
    environment = {**os.environ, "PYTHONPATH": str(samples.ROOT)}
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment)
    assert printed.split() == [b"started", b"[]"]


def test_a_local_command_imports_no_part_of_dask(tmp_path):
    hs.write_ensemble(tmp_path / "trees", samples.forest(3, 8))
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    imports = hsim("compare", tmp_path / "trees", "-o", tmp_path / "out", env=environment).stderr
    assert " xarray.core" in imports
    assert " dask.config" not in imports


def test_a_tiny_job_starts_in_the_callers_thread_and_leaves_it_if_it_proves_slow(monkeypatch):
    monkeypatch.setattr("hsim_dist.engine.driver._SECONDS_WORTH_THREADS", 0.5)

    def is_main(seconds):
        time.sleep(seconds)
        return int(threading.current_thread() is threading.main_thread())

    assert run_functions([partial(is_main, 0.5), partial(is_main, 0)]) == [1, 0]


def test_threads_run_tasks_at_the_same_time():
    meet = partial(threading.Barrier(3).wait, 20)
    assert sorted(run_functions([meet] * 3, 1, workers=3)) == [0, 1, 2]


def test_a_failure_stops_the_job_and_reaches_the_caller_as_it_is():
    started = []
    with pytest.raises(ZeroDivisionError):
        run_functions([lambda: 1 / 0, *[partial(started.append, 1)] * 5], 1, workers=1)
    assert not started
    with pytest.raises(hs.HsimError, match="task-0 ran out of memory"):
        run_functions([partial(np.empty, 2**58)])


def test_a_stuck_thread_ends_the_job(monkeypatch):
    monkeypatch.setattr("hsim_dist.engine.local._GRACE_SECONDS", 0)
    release = threading.Event()
    with pytest.raises(hs.HsimError, match=r"No progress for 0\.1 s"):
        run_functions([release.wait], timeout=0.1)
    release.set()


def test_only_a_long_job_that_holds_the_gil_gets_processes():
    def noisy_process_id():
        print("A clusterer may print.")
        return os.getpid()

    assert run_functions([os.getpid], 1, holds_gil=True, workers=2) == [os.getpid()]
    found = run_functions([noisy_process_id] * 2, 100, holds_gil=True, workers=2)
    assert len(set(found) - {os.getpid()}) == 2


@pytest.mark.slow
def test_a_dead_process_is_replaced_and_a_task_that_kills_each_is_named(tmp_path):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(9)
        return 7

    assert run_functions([die_once], processes=True) == [7]
    with pytest.raises(hs.HsimError, match=r"task-0 killed its worker.*memory"):
        run_functions([partial(os._exit, 9)], processes=True)
    with pytest.raises(ZeroDivisionError, match="In the worker process"):
        run_functions([lambda: 1 / 0], processes=True)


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


# The pickle imports a module, and then gives `int` as the work to call.
TWO_CALLS_AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
from hsim_dist.engine import worker

def call(module):
    worker.call(worker.version(), f"c{module}\\n__name__\\n0cbuiltins\\nint\\n.".encode())

with ThreadPoolExecutor(2) as pool:
    list(pool.map(call, ["numba", "numba.core.event"]))
"""


def test_a_new_worker_loads_its_check_and_its_first_task_at_once():
    ran = subprocess.run([sys.executable, "-c", TWO_CALLS_AT_ONCE], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
