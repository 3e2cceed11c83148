"""Many real Dask workers in one process, for tasks that only wait."""

import asyncio
import logging
from contextlib import AsyncExitStack

import dask
from distributed import Worker

# Hundreds of workers on a few cores have no time to watch themselves.
QUIET_WORKERS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.admin.tick.interval": "60s",
    "distributed.worker.http.routes": [],
}


def serve(address, count):
    async def workers():
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        async with AsyncExitStack() as stack:
            for _ in range(count):
                worker = Worker(address, nthreads=1, memory_limit=0, **loopback)
                await stack.enter_async_context(worker)
            await asyncio.Event().wait()

    logging.disable(logging.CRITICAL)
    with dask.config.set(QUIET_WORKERS):
        asyncio.run(workers())
