"""The promises to batch jobs, with real processes and real signals."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import psutil
import pytest
from distributed import Client
from distributed.comm import CommClosedError

import hsim_dist as hs
from hsim_dist.store import claim
from hsim_dist.store.location import locate
from tests import samples
from tests.results import assert_same_result
from tests.running import HSIM, contents, hsim, receipts, wait_until
from tests.store.test_ensemble import assert_same_trees

OPTIONS = {"metrics": "adjusted_rand,purity", "levels": "2-6"}
TREES = samples.forest(48, 30, share=0.9)


@pytest.fixture(scope="module")
def undisturbed():
    return hs.compare(TREES, **OPTIONS)


@pytest.fixture
def job(tmp_path):
    """A comparison of 300 small tiles, long enough to be hit in the middle."""

    class Job:
        trees, out = tmp_path / "trees", tmp_path / "result"
        command = (
            "compare",
            trees,
            "-o",
            out,
            "--tile",
            2,
            *(f"--{k}={v}" for k, v in OPTIONS.items()),
        )

        def wait_for_tiles(self):
            done = len(receipts(self.out))
            wait_until(lambda: len(receipts(self.out)) > done + 5)

        def finish(self):
            """Carry on in this process; finished tiles must stay as they are."""
            before = receipts(self.out)
            result = hs.compare(self.trees, self.out, **OPTIONS, workers=3)
            assert before.items() <= receipts(self.out).items()
            return result

    hs.write_ensemble(Job.trees, TREES)
    return Job()


@pytest.mark.parametrize(
    ("how", "code"),
    [
        (signal.SIGKILL, -9),
        (signal.SIGINT, 130),
        pytest.param(signal.SIGTERM, 143, marks=pytest.mark.slow),
    ],
)
def test_a_stopped_driver_is_resumed(job, processes, undisturbed, how, code):
    driver = processes.hsim(*job.command)
    job.wait_for_tiles()
    driver.send_signal(how)
    assert driver.wait(30) == code
    assert how == signal.SIGKILL or "run the same command again" in driver.log.read_text()
    with pytest.raises(hs.HsimError, match=r"unfinished: \d+ of 348 tasks"):
        hs.open_result(job.out)
    partial = hs.open_result(job.out, partial=True).purity
    assert 0 < partial.count() < undisturbed.purity.count()
    assert (partial.isnull() | (partial == undisturbed.purity)).all()
    assert_same_result(job.finish(), undisturbed)


@pytest.mark.slow
def test_a_live_output_shows_progress_and_refuses_a_second_driver(job, processes):
    driver = processes.hsim(*job.command, "--processes", "--workers", 2)
    job.wait_for_tiles()
    driver.send_signal(signal.SIGSTOP)
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children()]
    assert len(family) == 3
    assert not [c for p in family for c in p.net_connections() if c.status == "LISTEN"]
    facts = json.loads(hsim("info", job.out, "--json").stdout)
    assert (facts["running"], facts["complete"], facts["progress"]["total"]) == (True, False, 348)
    assert 24 < facts["progress"]["done"] < 348
    with pytest.raises(hs.HsimError, match=f"process {driver.pid} on"):
        hs.compare(job.trees, job.out, overwrite=True)
    driver.send_signal(signal.SIGCONT)
    assert driver.wait(90) == 0
    assert re.search(
        r"(?m)^\d{4}-\S+T\S+ Comparing: 1,128 of 1,128 pairs, .* pairs/s", driver.log.read_text()
    )


def test_a_claim_from_another_machine_holds_while_it_is_renewed(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(claim, "LAPSE_SECONDS", 1)
    with claim.claimed(locate(tmp_path)):
        record = (tmp_path / "_hsim/claims/1").read_bytes()
        monkeypatch.setattr(socket, "gethostname", lambda: "another-machine")
        with pytest.raises(hs.HsimError, match="Another run"):
            hs.compare(TREES[:2], tmp_path)
    (tmp_path / "_hsim/claims/1").write_bytes(record)  # as its holder's death would leave it
    assert hs.compare(TREES[:2], tmp_path).complete


@pytest.mark.slow
def test_a_separate_scheduler_outlasts_a_worker_and_is_missed_when_it_dies(
    job, processes, undisturbed
):
    scheduler = processes.scheduler()
    first, _ = processes.worker(scheduler), processes.worker(scheduler)
    with Client(scheduler.address, set_as_default=False) as client:
        client.wait_for_workers(2)
        assert_same_result(hs.compare(TREES, client=client, **OPTIONS), undisturbed)
        with pytest.raises(hs.HsimError, match="cannot see memory://elsewhere"):
            hs.compare(TREES, "memory://elsewhere", client=client, overwrite=True)
    driver = processes.hsim(*job.command, "--scheduler", scheduler.address)
    job.wait_for_tiles()
    first.kill()
    job.wait_for_tiles()
    scheduler.kill()
    assert driver.wait(60) == 1
    assert "scheduler was lost" in driver.log.read_text()
    assert_same_result(job.finish(), undisturbed)


@pytest.mark.slow
def test_a_job_goes_on_when_its_only_worker_is_replaced(job, processes, undisturbed):
    scheduler = processes.scheduler()
    only = processes.worker(scheduler)
    driver = processes.hsim(*job.command, "--scheduler", scheduler.address, "--timeout", 60)
    job.wait_for_tiles()
    only.kill()
    processes.worker(scheduler)
    assert driver.wait(120) == 0, driver.log.read_text()
    assert_same_result(hs.open_result(job.out), undisturbed)


@pytest.mark.slow
def test_only_a_broken_connection_is_blamed_on_the_scheduler(processes):
    scheduler = processes.scheduler()
    processes.worker(scheduler)
    for method in ("nthreads", "submit"):
        with (
            patch.object(Client, method, side_effect=KeyError("another fault")),
            pytest.raises(KeyError, match="another fault"),
        ):
            hs.compare(TREES[:2], scheduler=scheduler.address)
        with (
            patch.object(Client, method, side_effect=CommClosedError),
            pytest.raises(hs.HsimError, match="scheduler was lost"),
        ):
            hs.compare(TREES[:2], scheduler=scheduler.address)


@pytest.mark.slow
def test_no_workers_and_a_frozen_scheduler_end_the_job(job, processes):
    scheduler = processes.scheduler()
    with pytest.raises(hs.HsimError, match=r"No progress for 2 s.*has no workers"):
        hs.compare(job.trees, scheduler=scheduler.address, timeout=2)
    processes.worker(scheduler)
    with Client(scheduler.address, set_as_default=False) as client:
        client.wait_for_workers(1)
        client.run(__import__, "hsim_dist.jobs.compare.job", on_error="ignore")
    driver = processes.hsim(*job.command, "--scheduler", scheduler.address, "--timeout", 8)
    job.wait_for_tiles()
    scheduler.send_signal(signal.SIGSTOP)
    assert driver.wait(60) == 1
    assert "the scheduler does not answer" in driver.log.read_text()


@pytest.mark.slow
def test_a_worker_of_an_earlier_run_cannot_harm_a_later_one(job, processes):
    scheduler = processes.scheduler()
    worker = start_patched_worker(
        processes,
        scheduler,
        f"""
        from hsim_dist.store.location import Folder
        put = Folder.put
        def slow_put(self, key, *rest):
            if key.startswith("adjusted_rand/"):
                os.kill(os.getpid(), {signal.SIGSTOP:d})
            try:
                put(self, key, *rest)
            finally:
                print("tried to write", key, flush=True)
        Folder.put = slow_put
        """,
    )
    driver = processes.hsim(*job.command, "--scheduler", scheduler.address)
    wait_until(lambda: psutil.Process(worker.pid).status() == "stopped")
    driver.kill()
    driver.wait()
    hs.compare(TREES[::-6], job.out, tile=2, overwrite=True, **OPTIONS)
    finished = contents(job.out)
    worker.send_signal(signal.SIGCONT)
    wait_until(lambda: "tried to write adjusted_rand/" in worker.log.read_text())
    assert contents(job.out) == finished


def start_patched_worker(processes, scheduler, code, *flags):
    preload = scheduler.log.with_name("preload.py")
    preload.write_text("import os\ndef dask_setup(worker):" + code)
    return processes.worker(scheduler, *(flags or ["--no-nanny"]), "--preload", preload)


def test_a_worker_with_another_version_is_caught_before_work_starts(job, processes):
    scheduler = processes.scheduler()
    start_patched_worker(processes, scheduler, " import hsim_dist; hsim_dist.__version__ = '0.0.1'")
    with pytest.raises(hs.HsimError, match=r"runs hsim_dist version 0\.0\.1"):
        hs.compare(job.trees, job.out, scheduler=scheduler.address)
    assert not receipts(job.out, "")


@pytest.mark.slow
def test_a_worker_with_too_little_memory_is_caught_before_work_starts(job, processes):
    scheduler = processes.scheduler()
    processes.worker(scheduler, "--no-nanny", "--memory-limit", "200MB")
    with pytest.raises(hs.InputError, match=r"memory for each worker.*200 MB is there"):
        hs.compare(job.trees, job.out, scheduler=scheduler.address)
    assert not receipts(job.out, "")


@pytest.mark.slow
def test_a_tile_that_kills_its_worker_is_named(tmp_path, processes, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    scheduler = processes.scheduler()
    code = """
        from hsim_dist.jobs.compare import all_pairs
        score = all_pairs.score_tile
        all_pairs.score_tile = lambda *given: os._exit(9) if given[1:3] == (0, 2) else score(*given)
    """
    start_patched_worker(processes, scheduler, code, "--nanny")
    with pytest.raises(hs.HsimError, match=r"tile-0-2-\S+ killed its worker.*memory"):
        hs.compare(TREES[:6], tile=2, scheduler=scheduler.address)


def test_a_failed_write_is_explained_and_resumed(tmp_path):
    trees = hs.write_ensemble(tmp_path / "trees", samples.forest(40, 200))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    done = hsim(
        "compare",
        tmp_path / "trees",
        "-o",
        tmp_path / "out",
        "--tile",
        32,
        code=1,
        preexec_fn=limit_file_size,
    )
    assert "Cannot write to" in done.stderr
    assert_same_result(hs.compare(trees, tmp_path / "out"), hs.compare(trees))


def test_a_killed_build_is_resumed(tmp_path, processes):
    data = np.random.default_rng(0).random((1000, 3))
    np.save(tmp_path / "data.npy", data)
    options = {"methods": "average", "resample": "bootstrap", "replicates": 400}
    flags = [f"--{name}={value}" for name, value in options.items()]
    driver = processes.hsim(
        "build", tmp_path / "data.npy", "-o", tmp_path / "trees", *flags, "--workers=1"
    )
    wait_until(lambda: receipts(tmp_path / "trees", "build"))
    driver.kill()
    driver.wait()
    with pytest.raises(hs.HsimError, match="unfinished"):
        hs.open_ensemble(tmp_path / "trees")
    before = receipts(tmp_path / "trees", "build")
    resumed = hs.build(data, tmp_path / "trees", **options)
    assert before.items() < receipts(tmp_path / "trees", "build").items()
    assert_same_trees(resumed, hs.build(data, tmp_path / "whole", **options))


@pytest.mark.slow
def test_old_values_survive_a_kill_in_either_step_of_an_append(job, processes, undisturbed):
    hs.write_ensemble(job.trees, TREES[:15], overwrite=True)
    old = hs.compare(job.trees, job.out, tile=2, **OPTIONS).load()
    killed_append = f"""if True:
        import os, hsim_dist as hs
        from hsim_dist.store import ensemble_writer
        from tests import samples
        ensemble_writer.CHUNK_ROWS = 50
        def trees():
            yield from samples.forest(30, 30, seed=9)[15:]
            os.kill(os.getpid(), 9)
        hs.write_ensemble({str(job.trees)!r}, trees(), append=True)
    """
    assert processes.start(sys.executable, "-c", killed_append).wait() == -9
    assert_same_trees(hs.open_ensemble(job.trees), TREES[:15])
    hs.write_ensemble(job.trees, TREES[15:], append=True)
    assert len(list(job.trees.glob("parts/*/"))) == 2
    driver = processes.hsim(*job.command)
    job.wait_for_tiles()
    driver.kill()
    driver.wait()
    assert hs.open_result(job.out, partial=True).purity[:, :15, :15].equals(old.purity)
    assert_same_result(hs.compare(job.trees, job.out, **OPTIONS), undisturbed)


@pytest.mark.slow
def test_the_memory_estimate_holds(tmp_path):
    trees = hs.write_ensemble(
        tmp_path / "trees", [samples.linkage(20_000, seed) for seed in range(4)] * 16
    )
    options = {"tile": 32, "workers": 1, "dtype": "float64"}
    estimate = hs.compare(trees, dry_run=True, **options).worker_bytes
    hs.compare(trees[:32], **options)  # compiling has its own peak
    measure = (
        "import sys, subprocess, resource; subprocess.check_call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [
        sys.executable,
        "-c",
        measure,
        *HSIM,
        "compare",
        tmp_path / "trees",
        "-o",
        tmp_path / "out",
        *flags,
    ]
    peak = 1024 * int(subprocess.check_output(command).split()[-1])
    assert 0.6 < peak / estimate < 1.1


def test_a_local_job_keeps_to_the_cpus_it_was_given(job):
    one_cpu = {min(os.sched_getaffinity(0))}
    done = hsim(*job.command, "--dry-run", preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert "with 1 worker" in done.stdout
    assert "pairs: 1,128" in done.stdout
    assert not job.out.exists()
