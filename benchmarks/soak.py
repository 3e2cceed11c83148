"""Kill the driver, a worker or the scheduler at random moments, and check every finished store.

    python benchmarks/soak.py [KILLS] [--small] [--only NAME...]

The kills are shared among all the jobs, and among their extensions and overwrites. Each lands after
the job has made some progress and before its driver has ended. An ensemble that had trees must read
as before or as after at every kill. A job that ends is verified and compared with an undisturbed
run, and a fresh one is started. Everything listens on loopback.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yardstick

import hsim_dist as hs

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.results import assert_same_result
from tests.running import Processes, hsim, wait_until

COMPARE = "--metrics adjusted_rand,purity --levels log:30 --tile 6"
BUILD = "--methods ward,average --resample bootstrap"
STUDY = "stability table.npy --method ward --levels 2-8 --null-sets 4"


class Scenario(NamedTuple):
    """A command, and the one that makes the store with which it starts."""

    command: str
    before: str = ""


SCENARIOS = {
    "compare": Scenario(f"compare trees {COMPARE}"),
    "compare extended": Scenario(f"compare trees {COMPARE}", f"compare half {COMPARE}"),
    "compare overwritten": Scenario(f"compare trees {COMPARE} --overwrite", "compare half"),
    "consensus": Scenario("consensus many --levels 2-30"),
    "score": Scenario("score many --labels labels.csv --metrics nmi,ami --levels 2-30"),
    "monitor extended": Scenario("monitor trees", "monitor half"),
    "stability": Scenario(f"{STUDY} --replicates {{replicates}}"),
    "stability extended": Scenario(
        f"{STUDY} --replicates {{replicates}}", f"{STUDY} --replicates 9"
    ),
    "build": Scenario(f"build table.npy {BUILD} --replicates {{replicates}}"),
    "build extended": Scenario(
        f"build table.npy {BUILD} --replicates {{replicates}}",
        f"build table.npy {BUILD} --replicates 9",
    ),
    "build overwritten": Scenario(
        f"build table.npy {BUILD} --replicates {{replicates}} --overwrite", "import half"
    ),
    "import appended": Scenario("import many --append", "import half"),
    "import overwritten": Scenario("import many --overwrite", "import half"),
}


def write_inputs(leaves, trees, many, **_):
    linkages = yardstick.ward_like_ensemble(leaves, trees)
    hs.write_ensemble("half", linkages[: trees // 2])
    hs.write_ensemble("trees", linkages)
    hs.write_ensemble("many", (linkages[number % trees] for number in range(many)))
    rows = np.arange(leaves)
    np.save("table.npy", np.random.default_rng(0).normal(size=(leaves, 5)) + rows[:, None] % 3 * 4)
    Path("labels.csv").write_text("id,class\n" + "".join(f"{row},{row % 3}\n" for row in rows))


def trees_in(store):
    return [(tree.name, hash(tree.linkage.tobytes())) for tree in hs.open_ensemble(store)]


class Cluster:
    def __init__(self, processes):
        self.processes = processes
        self.start()

    def start(self):
        self.scheduler = self.processes.scheduler()
        self.workers = [self.processes.worker(self.scheduler) for _ in range(2)]

    def kill_a_worker(self):
        self.workers.pop(0).kill()
        self.workers.append(self.processes.worker(self.scheduler))

    def kill_the_scheduler(self, driver):
        self.scheduler.kill()
        driver.wait(120)
        for worker in self.workers:
            worker.kill()
        self.start()


class Job:
    """One scenario, which is run to its end again and again."""

    def __init__(self, scenario, sizes, cluster):
        self.command, self.cluster = scenario.command.format(**sizes).split(), cluster
        self.is_import = self.command[0] == "import"
        self.makes_trees = self.is_import or self.command[0] == "build"
        self.out, self.driver, self.finished = Path("out"), None, 0
        for store in ("start", "expected"):
            shutil.rmtree(store, ignore_errors=True)
        if scenario.before:
            hsim(*scenario.before.split(), "-o", "start")
        self.reset()
        hsim(*self.command, "-o", self.out)
        self.out.rename("expected")
        self.reset()

    def reset(self):
        shutil.rmtree(self.out, ignore_errors=True)
        if Path("start").exists():
            shutil.copytree("start", self.out)
        self.has_begun = False

    def start(self):
        # Once it has begun, a job with tasks carries on only without overwrite.
        resumes = self.has_begun and not self.is_import
        command = [word for word in self.command if word != "--overwrite" or not resumes]
        cluster = [] if self.is_import else ["--scheduler", self.cluster.scheduler.address]
        self.driver = self.cluster.processes.hsim(*command, "-o", self.out, *cluster)

    def wait_for_progress(self):
        def work():
            files = self.out.glob("parts/*/c/*/*" if self.is_import else "_hsim/receipts/*")
            try:
                return {(file, file.stat().st_mtime_ns) for file in files}
            except FileNotFoundError:
                return set()

        before = work()
        if self.driver is None:
            self.start()
        wait_until(lambda: work() - before or self.driver.poll() is not None, 300)
        self.has_begun = True

    def kill(self, victim):
        if victim == "worker":
            return self.cluster.kill_a_worker()
        if victim == "scheduler":
            self.cluster.kill_the_scheduler(self.driver)
        self.driver.kill()
        if self.driver.wait() != 0:  # It may have had all its tasks done by then.
            self.driver = None
        if self.makes_trees and Path("start").exists():
            hs.verify(self.out)
            assert trees_in(self.out) in (trees_in("start"), trees_in("expected"))

    def finish(self):
        if self.driver is None:
            self.start()
        assert self.driver.wait(600) == 0, self.driver.log.read_text()
        hs.verify(self.out)
        if self.makes_trees:
            assert trees_in(self.out) == trees_in("expected")
        else:
            assert_same_result(hs.open_result(self.out), hs.open_result("expected"))
        self.driver, self.finished = None, self.finished + 1
        self.reset()


def soak(job, kills, longest_pause, chance):
    victims = Counter()
    while victims.total() < kills:
        job.wait_for_progress()
        time.sleep(chance.uniform(0, longest_pause))
        if job.driver.poll() is None:
            victim = chance.choice(
                ["driver"] if job.is_import else ["driver", "worker", "scheduler"]
            )
            job.kill(victim)
            victims[victim] += 1
        else:
            job.finish()
    job.finish()
    return victims


def main(kills, names, sizes):
    chance, victims, started = random.Random(0), Counter(), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        processes = Processes(Path(scratch))
        try:
            write_inputs(**sizes)
            cluster = Cluster(processes)
            for number, name in enumerate(names, 1):
                job = Job(SCENARIOS[name], sizes, cluster)
                share = kills * number // len(names) - victims.total()
                victims += soak(job, share, sizes["longest_pause"], chance)
                print(f"{name}: {share} kills; runs that ended: {job.finished}.", flush=True)
        finally:
            processes.end_all()
    print(f"{kills} kills ({dict(victims)}) in {time.monotonic() - started:.0f} s.")
    print("Every run that ended had the undisturbed run's values.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", nargs="?", type=int, default=52)
    parser.add_argument("--small", action="store_true", help="tiny inputs")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hs.HsimWarning)
    full = {"leaves": 1000, "trees": 200, "many": 3000, "replicates": 300, "longest_pause": 0.7}
    small = {"leaves": 100, "trees": 30, "many": 1500, "replicates": 30, "longest_pause": 0.05}
    main(arguments.kills, arguments.only, small if arguments.small else full)
