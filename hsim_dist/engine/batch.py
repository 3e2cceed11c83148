"""Workers from a batch system, through dask-jobqueue."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client
from distributed.deploy.spec import ProcessInterface

from hsim_dist.engine.connection import HTTP_ON_LOOPBACK, Connection, close_quickly
from hsim_dist.engine.options import BatchOptions
from hsim_dist.errors import InputError, JobError

# A worker that its nanny restarts is back well within this.
_LOST_SECONDS = 15
_SUBMIT_EVERY_SECONDS, _CANCEL_SECONDS = 5, 30


class BatchCluster:
    """Jobs are submitted only once there is work to do."""

    def __init__(self, options: BatchOptions) -> None:
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError("batch needs dask-jobqueue: install the jobqueue extra.") from None
        self._options, self._kind = (
            options,
            getattr(dask_jobqueue, f"{options.batch.upper()}Cluster"),
        )
        self._connection: Connection | None = None
        # By job and not by name, which a replacement takes over.
        self._last_seen = WeakKeyDictionary[ProcessInterface, float]()
        self._next_submission = 0.0

    def settings(self) -> dict[str, Any]:
        options = self._options
        address = {"host": options.host} if options.host else {}
        account = {"account" if options.batch in ("slurm", "pbs") else "project": options.account}
        return {
            **options.model_dump(include={"cores", "memory", "walltime", "queue", "interface"}),
            **account,
            "processes": options.cores,
            "job_extra_directives": options.directives,
            "job_script_prologue": options.prologue,
            "log_directory": options.log_directory,
            "worker_extra_args": ["--no-dashboard", "--dashboard-address", HTTP_ON_LOOPBACK],
            "scheduler_options": {
                **address,
                "dashboard": False,
                "dashboard_address": HTTP_ON_LOOPBACK,
            },
            "silence_logs": logging.CRITICAL,
        }

    def connection(self) -> Connection:
        if self._connection is None:
            try:
                self._cluster = self._kind(**self.settings())
            except (ValueError, RuntimeError) as error:
                raise InputError(f"The [cluster] table cannot be used: {error}") from error
            client = Client(self._cluster, set_as_default=False)
            self._connection = Connection(client, True, lambda: self._cluster.sync(self._keep_up))
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            close_quickly(self._connection.client)
            close_quickly(self._cluster, seconds=_CANCEL_SECONDS)

    async def _keep_up(self) -> None:
        """Replace lost jobs. Dask would miss those of several processes, and hide a refusal."""
        cluster, now = self._cluster, time.monotonic()
        cancellations = [job.close() for job in self._take_lost_jobs(now)]
        await asyncio.gather(*cancellations, return_exceptions=True)
        if now < self._next_submission:
            return
        self._next_submission = now + _SUBMIT_EVERY_SECONDS
        cluster.scale(jobs=self._options.jobs)
        with suppress(RuntimeError, OSError):
            await cluster._correct_state_internal()
        # Awaiting a job submits it, unless that is done.
        outcomes = await asyncio.gather(*cluster.workers.values(), return_exceptions=True)
        if outcomes and all(isinstance(outcome, Exception) for outcome in outcomes):
            reason = " ".join(str(outcomes[0]).split("stderr:")[-1].split())
            raise JobError(f"Could not submit a {self._options.batch} job: {reason}")

    def _take_lost_jobs(self, now: float) -> list[ProcessInterface]:
        """Must not await: a timer of Dask's also takes jobs out of `cluster.workers`."""
        cluster, lost = self._cluster, []
        present = {worker.name for worker in cluster.scheduler.workers.values()}
        for name, job in list(cluster.workers.items()):
            suffixes = cluster.worker_spec[name].get("group", [""])
            if any(name + suffix in present for suffix in suffixes):
                self._last_seen[job] = now
            elif now - self._last_seen.get(job, now) > _LOST_SECONDS:
                lost.append(cluster.workers.pop(name))
        return lost
