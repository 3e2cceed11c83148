"""Keeping workers running on Slurm, PBS, SGE or LSF for one Dask scheduler."""

import asyncio
import getpass
import logging
import math
import os
import re
import subprocess
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from shlex import quote
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Client
from distributed.security import Security

from hsim_dist.engine.cluster import Connection, close_quickly
from hsim_dist.engine.options import BatchOptions
from hsim_dist.engine.worker import in_background
from hsim_dist.errors import GO_ON, InputError, JobError, log

_FINAL_REFUSAL = re.compile(
    r"invalid|unknown|unrecognized|illegal|bad |no such|not found|denied|configuration is not",
    re.IGNORECASE,
)
_QUEUE_SECONDS, _CANCEL_SECONDS = 120, 30
# A worker that its nanny restarts is back well within this.
_LOST_SECONDS = 15
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 60
# So many setbacks in a row end a run that has no job left. The pauses add up to 10 and 1 minutes.
_MOST_REFUSALS, _MOST_EARLY_ENDS = 15, 6
# Without an address of its own, Dask's HTTP server listens on every interface.
_HTTP_ON_LOOPBACK = "127.0.0.1:0"


def _cluster_settings(options: BatchOptions) -> dict[str, Any]:
    """Return dask-jobqueue's settings. The lists in a site's jobqueue.yaml come first."""

    def site(*names: str) -> Any:
        """Look up a setting by its name, or by an older one."""
        values = (dask.config.get(f"jobqueue.{options.batch}.{name}", None) for name in names)
        return next(filter(None, values), [])

    directives = [*site("job-extra-directives", "job-extra"), *options.directives]
    if options.batch == "sge":
        directives += _sge_resources(options, " ".join([*directives, site("resource-spec") or ""]))
    scheduler = dict(site("scheduler-options"))
    for key in ("host", "interface"):
        scheduler.pop(key, None)
    scheduler |= {"host": options.host} if options.host else {}
    no_dashboard = ["--no-dashboard", "--dashboard-address", _HTTP_ON_LOOPBACK]
    return {
        **options.model_dump(include={"cores", "memory", "queue", "interface", "log_directory"}),
        "account" if options.batch in ("slurm", "pbs") else "project": options.account,
        "walltime": _in_minutes(options.walltime) if options.batch == "lsf" else options.walltime,
        "processes": options.cores,
        "job_extra_directives": directives,
        "job_script_prologue": [*site("job-script-prologue", "env-extra"), *options.prologue],
        "worker_extra_args": [*site("worker-extra-args", "extra"), *no_dashboard],
        "scheduler_options": {
            **scheduler,
            "dashboard": False,
            "dashboard_address": _HTTP_ON_LOOPBACK,
        },
        "security": _security(),
        "silence_logs": logging.CRITICAL,
    }


def _security() -> Security | None:
    """Where Dask requires encryption, use the site's certificates, or else temporary ones."""
    configured = Security()
    if not configured.require_encryption:
        return None
    has_own = configured.get_tls_config_for_role("worker")["ca_file"]
    return configured if has_own else Security.temporary()


def _queued_job_ids(batch: str) -> set[str] | None:
    """Return the jobs that wait or run, or None if the batch system does not say."""
    command = {
        "slurm": ["squeue", "--all", "--noheader", "--format=%i", f"--user={getpass.getuser()}"],
        "lsf": ["bjobs"],
    }.get(batch, ["qstat"])
    unfiltered = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    with suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.check_output(
            command, stderr=subprocess.DEVNULL, text=True, env=unfiltered, timeout=_QUEUE_SECONDS
        )
        return set(re.findall(r"(?m)^\s*(\d+)", listing))
    return None


def _sge_resources(options: BatchOptions, asked: str) -> list[str]:
    """Ask for cores and memory, unless the user or the site does: their names vary."""
    resources = []
    if options.cores > 1 and "-pe " not in asked:
        resources.append(f"-pe smp {options.cores}")
    if not re.search(r"(mem|rss|h_data)\w*=", asked):
        for_each_slot = math.ceil(parse_bytes(options.memory) / options.cores / 2**20)
        resources.append(f"-l mem_free={for_each_slot}M")
    return resources


def _in_minutes(walltime: str) -> str:
    """Round a time limit up to hours:minutes, as LSF takes it."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", walltime)):
        return walltime
    days, hours, minutes, seconds = (int(number or 0) for number in match.groups())
    hours, minutes = divmod((24 * days + hours) * 60 + minutes + math.ceil(seconds / 60), 60)
    return f"{hours:02}:{minutes:02}"


def _mended(job_class: type) -> type:
    """Extend dask-jobqueue's job to quote its log folder and to keep bsub's complaints."""

    class MendedJob(job_class):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            super().__init__(*arguments, **settings)
            folder = str(self.log_directory or "")
            if re.search(r"[^\w./-]", folder):
                # In Slurm's file names, % starts a pattern.
                literal = folder.replace("%", "%%") if self.config_name == "slurm" else folder
                self.job_header: str = re.sub(
                    rf"(?m)^(#\S+ -[eo]) {re.escape(folder)}(/.*)$",
                    lambda line: f'{line[1]} "{literal}{line[2]}"',
                    self.job_header,
                )

        async def _submit_job(self, script: str) -> Any:
            if getattr(self, "use_stdin", False):
                return await self._call([f"{self.submit_command} < {quote(script)}"], shell=True)
            return await super()._submit_job(script)

    return MendedJob


@dataclass(eq=False)
class _BatchJob:
    handle: Any  # dask-jobqueue's
    worker_names: list[str]
    last_seen: float | None = None


class _BackOff:
    """Pauses that double, so that a busy controller is not made busier."""

    def __init__(self) -> None:
        self.count, self._until = 0, 0.0

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._until

    def pause(self) -> float:
        seconds = min(_FIRST_PAUSE_SECONDS * 2.0 ** min(self.count, 10), _LONGEST_PAUSE_SECONDS)
        self.count, self._until = self.count + 1, time.monotonic() + seconds
        return seconds


class BatchCluster(Connection):
    """A scheduler with batch jobs for workers, which are submitted once there is work to do.

    dask-jobqueue writes the scripts and submits them. The jobs are held here, since its own scaling
    hides refusals and misses jobs that end.
    """

    def __init__(self, options: BatchOptions) -> None:
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError("batch needs dask-jobqueue: install the jobqueue extra.") from None
        self._options = options
        self._kind = getattr(dask_jobqueue, f"{options.batch.upper()}Cluster")
        self._cluster: Any = None
        self.queued = True
        self._jobs: list[_BatchJob] = []
        self._refusals, self._early_ends, self._looks = _BackOff(), _BackOff(), _BackOff()
        self._round: Future[None] | None = None
        self._is_closing = False

    def open(self) -> None:
        if self._cluster is None:
            try:
                settings = _cluster_settings(self._options)
                self._cluster = self._kind(job_cls=_mended(self._kind.job_cls), **settings)
            except (ValueError, RuntimeError) as error:
                raise InputError(f"The [cluster] table cannot be used: {error}") from error
            self.client = Client(self._cluster, set_as_default=False)

    def close(self) -> None:
        self._is_closing = True
        if self._cluster is not None:
            with suppress(Exception):
                in_background(self._cancel_all).result(_CANCEL_SECONDS)
            close_quickly(self.client, self._cluster)

    def _cancel_all(self) -> None:
        if self._round:
            self._round.exception()  # a submission may be under way
        self._cluster.sync(self._cancel, list(self._jobs))

    def keep_up(self) -> None:
        """Replace lost jobs in the background, since a busy controller can take minutes."""
        if self._round is None or self._round.done():
            if self._round:
                self._round.result()
            self._round = in_background(lambda: self._cluster.sync(self._replace_jobs))

    async def _replace_jobs(self) -> None:
        await self._cancel(self._lost_jobs())
        await self._drop_jobs_that_ended_early()
        while len(self._jobs) < self._options.jobs and not self._is_closing:
            if not (self._refusals.is_over and self._early_ends.is_over):
                return
            await self._submit()

    def _lost_jobs(self) -> list[_BatchJob]:
        now = time.monotonic()
        present = {worker.name for worker in self._cluster.scheduler.workers.values()}
        for job in self._jobs:
            if present.intersection(job.worker_names):
                job.last_seen, self._early_ends = now, _BackOff()
        return [job for job in self._jobs if now - (job.last_seen or now) > _LOST_SECONDS]

    async def _cancel(self, jobs: list[_BatchJob]) -> None:
        await asyncio.gather(*(job.handle.close() for job in jobs), return_exceptions=True)
        self._jobs = [job for job in self._jobs if job not in jobs]

    async def _drop_jobs_that_ended_early(self) -> None:
        """Ask the batch system which jobs ended before any of their workers connected."""
        unseen = [job for job in self._jobs if job.last_seen is None]
        if not unseen or not self._looks.is_over:
            return
        if re.search(r"#SBATCH.*\s(-M|--cluster)", unseen[0].handle.job_header):
            return  # Slurm's queue does not list a job that went to another cluster
        self._looks.pause()
        queued = await asyncio.to_thread(_queued_job_ids, self._options.batch)
        ended = [job for job in unseen if queued is not None and job.handle.job_id not in queued]
        if ended:
            await self._cancel(ended)
            self._early_ends.pause()
            what = f"The batch job {ended[0].handle.job_id} ended before its workers connected"
            if not self._jobs and self._early_ends.count >= _MOST_EARLY_ENDS:
                raise JobError(f"{what}, as did those before it. Look at the jobs' logs. {GO_ON}")
            log(f"{what}. Another takes its place.")

    async def _submit(self) -> None:
        name, spec = f"hsim-{uuid.uuid4().hex[:8]}", self._cluster.new_spec
        handle = spec["cls"](self._cluster.scheduler_address, name=name, **spec["options"])
        try:
            await handle.start()
        except (RuntimeError, OSError, ValueError) as error:
            self._note_refusal(error)
        else:
            self._jobs.append(_BatchJob(handle, [name + end for end in spec.get("group", [""])]))
            self._refusals, self._looks = _BackOff(), _BackOff()
            self._looks.pause()

    def _note_refusal(self, error: Exception) -> None:
        reason = " ".join(str(error).split("stderr:")[-1].split())
        what, seconds = f"Could not submit a {self._options.batch} job", self._refusals.pause()
        # Where the request itself is at fault, waiting cannot help.
        is_final = isinstance(error, FileNotFoundError) or _FINAL_REFUSAL.search(reason)
        if not self._jobs and (is_final or self._refusals.count >= _MOST_REFUSALS):
            raise JobError(f"{what}: {reason}")
        log(f"{what}; the next try is in {seconds:g} s: {reason}")
