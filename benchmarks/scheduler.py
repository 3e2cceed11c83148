"""How many workers one scheduler and one driver can feed, from real workers whose tasks only wait.

    python benchmarks/scheduler.py [--small]

The scheduler has a process of its own. The workers share a few processes, but each has its own
connections and heartbeats. Every task goes the product's whole way, and writes its receipt.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import timing
from distributed import Client
from waiting_workers import serve

from hsim_dist.engine.options import RunOptions
from hsim_dist.engine.tasks import Estimate, Stage, Task, Work
from hsim_dist.jobs.running import ResultPlan, run_result_job

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.running import Processes

WORKERS_IN_A_PROCESS, TASKS_IN_A_GROUP = 100, 8


def wait(seconds, _workspace):
    time.sleep(seconds)
    return {}


def run_waiting_job(client, count, seconds):
    def tasks(_):
        for number in range(count):
            yield Task(f"wait-{number}", 1, partial(wait, seconds), number // TASKS_IN_A_GROUP)

    work = Work([Stage("Waiting", "tasks", tasks)], Estimate("tasks", count, count, 1, 1, 1))
    plan = ResultPlan(
        {}, {}, {}, work, [], {"task": (("task",), np.arange(count))}, lambda _: ({}, {})
    )
    run_result_job("waiting", lambda *_: plan, None, RunOptions(client=client, progress=False))


def measure(scheduler, workers, rounds, seconds):
    def cpu_seconds():
        return np.array([sum(psutil.Process(scheduler.pid).cpu_times()[:2]), time.process_time()])

    with Client(scheduler.address, set_as_default=False) as client:
        client.wait_for_workers(workers, timeout=300)
        run_waiting_job(client, workers, 0)
        before, started = cpu_seconds(), time.perf_counter()
        run_waiting_job(client, workers * rounds, seconds)
        took = time.perf_counter() - started
        costs = (cpu_seconds() - before) / (workers * rounds)
    print(
        f"{workers} workers, {workers * rounds:,} tasks of {seconds:g} s: the workers were busy "
        f"for {rounds * seconds / took:.0%} of the job. A task costs the scheduler "
        f"{costs[0] * 1e3:.1f} ms and the driver {costs[1] * 1e3:.1f} ms of CPU time."
    )
    print(
        f"For each second that a task takes, they can feed {1 / max(costs):,.0f} workers, "
        f"or {1 / sum(costs):,.0f} if they share a process."
    )


def main(workers, rounds, seconds):
    with tempfile.TemporaryDirectory() as scratch:
        processes, hosts = Processes(Path(scratch)), []
        try:
            scheduler = processes.scheduler()
            for first in range(0, workers, WORKERS_IN_A_PROCESS):
                share = scheduler.address, min(WORKERS_IN_A_PROCESS, workers - first)
                hosts.append(multiprocessing.get_context("spawn").Process(target=serve, args=share))
                hosts[-1].start()
            measure(scheduler, workers, rounds, seconds)
        finally:
            for host in hosts:
                host.kill()
            processes.end_all()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a few workers")
    size = (3, 4, 0.05) if parser.parse_args().small else (300, 16, 3)
    timing.describe_machine()
    main(*size)
