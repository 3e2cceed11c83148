"""Real commands and real clusters for the tests. Everything listens on loopback."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from tests.samples import ROOT

HSIM = [sys.executable, "-m", "hsim_dist"]


def hsim(*arguments, code=0, **settings):
    done = subprocess.run(
        [*HSIM, *map(str, arguments)], capture_output=True, text=True, timeout=200, **settings
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return outcome


def receipts(store, kind="tile"):
    return {file.name: file.stat().st_mtime_ns for file in store.glob(f"_hsim/receipts/{kind}*")}


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


class Processes:
    """Starts processes in groups of their own, and ends just those."""

    def __init__(self, folder):
        self._folder, self._started = folder, []

    def start(self, *command, **settings):
        log = self._folder / f"process-{len(self._started)}.log"
        settings.setdefault("env", {**os.environ, "PYTHONPATH": str(ROOT)})
        with log.open("w") as file:
            process = subprocess.Popen(
                [*map(str, command)], stdout=file, stderr=file, start_new_session=True, **settings
            )
        process.log = log
        self._started.append(process)
        return process

    def hsim(self, *arguments):
        return self.start(*HSIM, *arguments)

    def scheduler(self):
        file = self._folder / f"scheduler-{len(self._started)}.json"
        process = self.start(
            *(sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", 0),
            *(*_ON_LOOPBACK, "--scheduler-file", file),
        )
        text = wait_until(lambda: file.exists() and "}" in (found := file.read_text()) and found)
        process.address = text.split('"address": "')[1].split('"')[0]
        return process

    def worker(self, scheduler, *flags, wrapper=(), **settings):
        command = (sys.executable, "-m", "distributed.cli.dask_worker", scheduler.address)
        flags = flags or ("--no-nanny",)
        return self.start(*wrapper, *command, *_ON_LOOPBACK, "--nthreads", 1, *flags, **settings)

    def end_all(self):
        for process in self._started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


_ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
