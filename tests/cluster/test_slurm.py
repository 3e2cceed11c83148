import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hsim_dist as hs
from tests import samples
from tests.results import assert_same_result
from tests.running import HSIM, hsim, receipts, wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("slurm")]


def queued_jobs():
    return subprocess.check_output(["squeue", "--noheader", "--format=%i"], text=True).split()


@pytest.fixture
def job_file(tmp_path):
    hs.write_ensemble(tmp_path / "trees", samples.forest(80, 30))

    def write(cluster):
        file = tmp_path / "job.toml"
        file.write_text(
            '[compare]\ntrees = "trees"\nout = "result"\ntile = 2\n'
            '[cluster]\nbatch = "slurm"\nmemory = "1500MB"\nhost = "127.0.0.1"\n'
            f'log_directory = "my 100% logs"\n{cluster}'
        )
        return file

    return write


@pytest.fixture
def busy_controller(tmp_path):
    """An environment in which Dask gives up on lost jobs while the driver is cancelling one."""
    slow = tmp_path / "scancel"
    slow.write_text(f'#!/bin/sh\nsleep 4\nexec {shutil.which("scancel")} "$@"\n')
    slow.chmod(0o755)
    return {
        **os.environ,
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "17s",
    }


@pytest.mark.parametrize("shape", ["jobs = 2", "cores = 2"])
def test_cancelled_jobs_are_replaced_and_none_is_left(
    job_file, tmp_path, processes, busy_controller, shape
):
    driver = processes.start(*HSIM, "run", job_file(shape), env=busy_controller)
    wait_until(lambda: receipts(tmp_path / "result") or driver.poll())
    cancelled = queued_jobs()
    subprocess.run(["scancel", "--signal=KILL", "--full", *cancelled], check=True)
    assert driver.wait(150) == 0, driver.log.read_text()
    assert len(list(tmp_path.glob("my 100% logs/*.err"))) > len(cancelled)
    assert_same_result(hs.open_result(tmp_path / "result"), hs.compare(tmp_path / "trees"))
    wait_until(lambda: not queued_jobs())


def test_a_busy_controller_and_a_job_that_ends_early_do_not_end_the_run(job_file, tmp_path):
    flaky = tmp_path / "sbatch"
    flaky.write_text(
        f"""#!/bin/sh
        echo >> {tmp_path}/tries
        if [ "$(wc -l < {tmp_path}/tries)" -gt 2 ]; then exec {shutil.which("sbatch")} "$@"; fi
        echo "sbatch: error: Batch job submission failed: Socket timed out" >&2; exit 1"""
    )
    flaky.chmod(0o755)
    (tmp_path / "jobqueue.yaml").write_text(
        f"jobqueue: {{slurm: {{job-script-prologue: ['echo site >> {tmp_path}/prologue']}}}}"
    )
    first_fails = 'prologue = ["mkdir once && exit 1", "echo own >> prologue"]'
    environment = {
        **os.environ,
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "DASK_CONFIG": str(tmp_path / "jobqueue.yaml"),
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
    }
    log = hsim("run", job_file(first_fails), env=environment, cwd=tmp_path).stderr
    assert log.count("Socket timed out") == 2
    assert log.count("ended before its workers connected") == 1
    assert (tmp_path / "prologue").read_text().split() == ["site", "site", "own"]
    assert_same_result(hs.open_result(tmp_path / "result"), hs.compare(tmp_path / "trees"))
    wait_until(lambda: not queued_jobs())


def test_waiting_in_the_queue_has_a_limit_of_its_own(job_file):
    held = job_file('directives = ["--hold"]\ntimeout = 3\nqueue_timeout = 7')
    assert "No worker came from the batch queue in 7 s" in hsim("run", held, code=1).stderr
    wait_until(lambda: not queued_jobs())


def test_a_job_that_slurm_refuses_is_explained(job_file):
    assert "invalid partition" in hsim("run", job_file('queue = "absent"'), code=1).stderr


def test_the_nightly_batch_script(tmp_path):
    folder = shutil.copytree(samples.ROOT / "workflows/nightly", tmp_path / "nightly")
    (folder / "incoming").mkdir()
    for night in range(2):
        np.save(folder / f"incoming/night{night}.npy", samples.linkage(60, night))
        exported = f"--export=ALL,HSIM={Path(sys.executable).with_name('hsim')}"
        command = ["sbatch", "--wait", "--cpus-per-task=1", "--mem=1G", exported, "nightly.sbatch"]
        subprocess.run(command, cwd=folder, check=True)
    assert hs.open_result(folder / "comparison.zarr").tree_a.values.tolist() == ["night0", "night1"]
