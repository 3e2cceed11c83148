"""Getting a Dask client: an embedded cluster, a running scheduler, or a batch system."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
import distributed.core
from dask.system import cpu_count
from distributed import Client, LocalCluster

from hsim_dist.engine.batch import BatchCluster
from hsim_dist.engine.connection import (
    HTTP_ON_LOOPBACK,
    LOOPBACK,
    Connection,
    close_quickly,
    in_background,
    security_on_loopback,
)
from hsim_dist.engine.options import RunOptions
from hsim_dist.errors import InputError, JobError

_CONNECT_SECONDS = 30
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
            close_quickly(client)
    else:
        with _embedded(workers, options.processes) as client:
            yield Connection(client)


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
    security = security_on_loopback()
    with dask.config.set(_EMBEDDED_SETTINGS):
        cluster = LocalCluster(
            n_workers=workers if processes else 1,
            threads_per_worker=1 if processes else workers,
            processes=processes,
            host=LOOPBACK,
            protocol="tls://" if security else "tcp://",
            security=security,
            dashboard_address=HTTP_ON_LOOPBACK,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # the plan has checked memory; Dask would pause on the caller's data
            silence_logs=logging.CRITICAL,
        )
        client = Client(cluster, set_as_default=False)
    try:
        yield client
    finally:
        # Closing can strand a timer of Dask's, about which asyncio would print an error.
        loop: Any = cluster.loop
        loop.asyncio_loop.set_exception_handler(lambda *_: None)
        close_quickly(client, cluster)
        _forget_closed_servers()


def _forget_closed_servers() -> None:
    """Dask caches the handlers of every scheduler and worker, which keeps them all alive."""
    for value in list(vars(distributed.core).values()):
        if hasattr(value, "cache_clear"):
            value.cache_clear()
