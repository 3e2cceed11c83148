"""Kill the driver, a worker or the scheduler at random moments, and check every finished result.

    python benchmarks/soak.py [KILLS] [--small]

Each kill lands while the store is unfinished. Half of the kills fall on comparisons, and half on
consensuses. A job that ends is verified and compared with an undisturbed run, and a fresh one is
started. Everything listens on loopback.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import yardstick

import hsim_dist as hs

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.running import Processes, receipts, wait_until

JOBS = {
    "compare": {"metrics": "adjusted_rand,purity", "levels": "log:30", "tile": 6},
    "consensus": {"levels": "2-30"},
}


class Soak:
    def __init__(self, folder, processes):
        self.folder, self.processes = folder, processes
        self.finished, self.summary_gap, self.driver = Counter(), 0.0, None
        self.start_cluster()

    def take_up(self, verb, leaves, trees):
        self.verb, self.trees, self.out = verb, self.folder / f"{verb}-trees", self.folder / verb
        hs.write_ensemble(self.trees, yardstick.ward_like_ensemble(leaves, trees))
        self.expected = getattr(hs, verb)(self.trees, progress=False, **JOBS[verb])

    def finish(self):
        self.keep_driver_running()
        assert self.driver.wait(300) == 0, self.driver.log.read_text()
        self.check_result()
        self.driver = None

    def start_cluster(self):
        self.scheduler = self.processes.scheduler()
        self.workers = [self.processes.worker(self.scheduler) for _ in range(2)]

    def keep_driver_running(self):
        if self.driver and self.driver.poll() == 0:
            self.check_result()
            shutil.rmtree(self.out)
        elif self.driver and self.driver.poll() is not None:
            raise SystemExit(f"The driver failed by itself:\n{self.driver.log.read_text()}")
        if self.driver is None or self.driver.poll() is not None:
            flags = [f"--{name}={value}" for name, value in JOBS[self.verb].items()]
            address = self.scheduler.address
            self.driver = self.processes.hsim(
                self.verb, self.trees, "-o", self.out, "--scheduler", address, *flags
            )

    def wait_for_progress(self):
        before = len(receipts(self.out, ""))
        wait_until(lambda: len(receipts(self.out, "")) > before or self.driver.poll() is not None)

    def is_unfinished(self):
        return (
            self.driver.poll() is None
            and '"complete": true' not in (self.out / "zarr.json").read_text()
        )

    def kill(self, victim):
        if victim == "worker":
            self.workers.pop(0).kill()
            self.workers.append(self.processes.worker(self.scheduler))
            return
        (self.driver if victim == "driver" else self.scheduler).kill()
        if self.driver.wait(60) != 0:  # it may have had all its tasks done by then
            self.driver = None
        if victim == "scheduler":
            for worker in self.workers:
                worker.kill()
            self.start_cluster()

    def check_result(self):
        hs.verify(self.out)
        found = hs.open_result(self.out)
        for name, expected in self.expected.data_vars.items():
            if name.endswith(("_summary", "_tree_mean")):
                np.testing.assert_allclose(found[name], expected, rtol=1e-12, atol=1e-14)
                self.summary_gap = max(self.summary_gap, float(abs(found[name] - expected).max()))
            else:
                np.testing.assert_array_equal(found[name], expected)
        self.finished[self.verb] += 1


def main(kills, sizes):
    chance, victims, started = random.Random(0), Counter(), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        processes = Processes(Path(scratch))
        try:
            soak = Soak(Path(scratch), processes)
            for number, verb in enumerate(JOBS, 1):
                soak.take_up(verb, *sizes[verb])
                while victims.total() < kills * number // len(JOBS):
                    soak.keep_driver_running()
                    soak.wait_for_progress()
                    time.sleep(chance.uniform(0, sizes["longest pause"]))
                    if soak.is_unfinished():
                        victim = chance.choice(["driver", "worker", "scheduler"])
                        soak.kill(victim)
                        victims[victim] += 1
                soak.finish()
        finally:
            processes.end_all()
    print(f"{kills} kills ({dict(victims)}) in {time.monotonic() - started:.0f} s.")
    print(f"These results had the undisturbed run's values exactly: {dict(soak.finished)}.")
    print(f"The comparisons' summaries differed by at most {soak.summary_gap:.1g}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", nargs="?", type=int, default=50)
    parser.add_argument("--small", action="store_true", help="tiny ensembles")
    arguments = parser.parse_args()
    full = {"compare": (1000, 240), "consensus": (2000, 2000), "longest pause": 1}
    small = {"compare": (40, 30), "consensus": (40, 30), "longest pause": 0}
    main(arguments.kills, small if arguments.small else full)
