"""Getting a Dask client: an embedded cluster, a running scheduler, or a batch system."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
from dask.system import cpu_count
from distributed import Client, LocalCluster

from hsim_dist.engine.options import BatchOptions, RunOptions
from hsim_dist.engine.waiting import in_background
from hsim_dist.errors import InputError, JobError

LOOPBACK = "127.0.0.1"
# Without its own address, Dask's HTTP server listens on every interface.
_HTTP_ON_LOOPBACK = f"{LOOPBACK}:0"
_CONNECT_SECONDS, _CLOSE_SECONDS = 30, 3
_EMBEDDED_SETTINGS = {
    # Each of these would take the GIL from the workers' threads many times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    # Routes that import Bokeh or Prometheus slow the start.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.worker-ttl": None,
}


@dataclass(frozen=True)
class Connection:
    client: Client
    # Whether having no workers means waiting in a batch queue.
    queued: bool = False
    keep_up: Callable[[], None] = lambda: None


def available_cpus() -> int:
    """Within the affinity mask, the control group and what a batch system says it granted."""
    granted = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS")]
    return int(min([cpu_count(), *(int(text) for text in granted if text.isdigit() and int(text))]))


def refuse_unusable_client(client: object) -> None:
    if client is None or isinstance(client, BatchCluster):
        return
    if not isinstance(client, Client) or client.asynchronous:
        raise InputError(
            "client must be a synchronous distributed.Client; an address is scheduler=."
        )
    if client.status != "running":
        raise InputError(f"The client is {client.status}.")


def is_embedded(options: RunOptions) -> bool:
    return options.client is None and options.scheduler is None


@contextmanager
def connect(options: RunOptions, workers: int) -> Iterator[Connection]:
    if isinstance(options.client, BatchCluster):
        yield options.client.connection()
    elif options.client is not None:
        modules = {base.__module__ for base in type(options.client.cluster).__mro__}
        yield Connection(options.client, queued="dask_jobqueue.core" in modules)
    elif options.scheduler is not None:
        client = _join(
            options.scheduler, min(options.timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)
        )
        try:
            yield Connection(client)
        finally:
            _close(client)
    else:
        with _embedded(workers, options.processes) as client:
            yield Connection(client)


class BatchCluster:
    """Workers from a batch system. Jobs are submitted only once there is work to do."""

    def __init__(self, options: BatchOptions) -> None:
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError("batch needs dask-jobqueue: install the jobqueue extra.") from None
        self._options = options
        self._connection: Connection | None = None
        self._kind = getattr(dask_jobqueue, f"{options.batch.upper()}Cluster")

    def settings(self) -> dict[str, Any]:
        options = self._options
        address = {"host": options.host} if options.host else {}
        account = {"account" if options.batch in ("slurm", "pbs") else "project": options.account}
        worker_flags = ["--no-dashboard", "--dashboard-address", _HTTP_ON_LOOPBACK]
        return {
            **options.model_dump(include={"cores", "memory", "walltime", "queue", "interface"}),
            **account,
            "processes": options.cores,
            "job_extra_directives": options.directives,
            "job_script_prologue": options.prologue,
            "log_directory": options.log_directory,
            "worker_extra_args": worker_flags,
            "scheduler_options": {
                **address,
                "dashboard": False,
                "dashboard_address": _HTTP_ON_LOOPBACK,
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
            self._connection = Connection(client, queued=True, keep_up=self._keep_up)
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            with suppress(Exception):
                in_background(self._cluster.close).result(_CONNECT_SECONDS)
            _close(self._connection.client)

    def _keep_up(self) -> None:
        """Submit the jobs that are lacking: a pre-empted one is not replaced until asked for."""
        self._cluster.scale(jobs=self._options.jobs)
        try:
            self._cluster.sync(self._cluster._correct_state)
        except (RuntimeError, OSError) as error:
            raise JobError(f"Could not submit a {self._options.batch} job: {error}") from error


def _join(address: str, seconds: float) -> Client:
    try:
        attempt = in_background(lambda: Client(address, timeout=seconds, set_as_default=False))
        return attempt.result(seconds + 1)
    except ValueError as error:
        raise InputError(f"scheduler cannot be {address!r}: {error}") from error
    except OSError as error:
        raise JobError(f"No Dask scheduler answered at {address} in {seconds:g} s.") from error


@contextmanager
def _embedded(workers: int, processes: bool) -> Iterator[Client]:
    with dask.config.set(_EMBEDDED_SETTINGS):
        cluster = LocalCluster(
            n_workers=workers if processes else 1,
            threads_per_worker=1 if processes else workers,
            processes=processes,
            host=LOOPBACK,
            protocol="tcp://",
            dashboard_address=_HTTP_ON_LOOPBACK,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # the plan has checked memory; Dask would pause on the caller's data
            silence_logs=logging.CRITICAL,
        )
        client = Client(cluster, set_as_default=False)
    try:
        yield client
    finally:
        _close(client, cluster)


def _close(*things: Any) -> None:
    for thing in things:
        with suppress(Exception):
            in_background(thing.close).result(_CLOSE_SECONDS)
