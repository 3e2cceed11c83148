"""What differs between Slurm, PBS, SGE and LSF: their scripts, their queues and their refusals."""

import getpass
import logging
import math
import os
import re
import subprocess
from contextlib import suppress
from shlex import quote
from typing import Any

import dask
from dask.utils import parse_bytes

from hsim_dist.engine.connection import HTTP_ON_LOOPBACK
from hsim_dist.engine.encryption import security_across_machines
from hsim_dist.engine.options import BatchOptions

_FINAL_REFUSAL = re.compile(
    r"invalid|unknown|unrecognized|illegal|bad |no such|not found|denied|configuration is not",
    re.IGNORECASE,
)
_QUEUE_SECONDS = 120


def cluster_settings(options: BatchOptions) -> dict[str, Any]:
    """For dask-jobqueue. The lists in a site's jobqueue.yaml come before the job file's."""

    def site(*names: str) -> Any:
        """A setting by its name, or by an older one."""
        values = (dask.config.get(f"jobqueue.{options.batch}.{name}", None) for name in names)
        return next(filter(None, values), [])

    directives = [*site("job-extra-directives", "job-extra"), *options.directives]
    if options.batch == "sge":
        directives += _sge_resources(options, " ".join([*directives, site("resource-spec") or ""]))
    scheduler = dict(site("scheduler-options"))
    for key in ("host", "interface"):
        scheduler.pop(key, None)
    scheduler |= {"host": options.host} if options.host else {}
    no_dashboard = ["--no-dashboard", "--dashboard-address", HTTP_ON_LOOPBACK]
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
            "dashboard_address": HTTP_ON_LOOPBACK,
        },
        "security": security_across_machines(),
        "silence_logs": logging.CRITICAL,
    }


def queued_job_ids(batch: str) -> set[str] | None:
    """The jobs that wait or run, or None if the batch system does not say."""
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


def goes_to_another_cluster(header: str) -> bool:
    """Slurm's queue would not list such a job."""
    return bool(re.search(r"#SBATCH.*\s(-M|--cluster)", header))


def is_final_refusal(error: Exception) -> bool:
    """Whether the request itself is at fault, so that waiting cannot help."""
    reason = str(error).split("stderr:")[-1]
    return isinstance(error, FileNotFoundError) or bool(_FINAL_REFUSAL.search(reason))


def _sge_resources(options: BatchOptions, asked: str) -> list[str]:
    """Sites name these differently, so those that the user or the site asks for come first."""
    resources = []
    if options.cores > 1 and "-pe " not in asked:
        resources.append(f"-pe smp {options.cores}")
    if not re.search(r"(mem|rss|h_data)\w*=", asked):
        for_each_slot = math.ceil(parse_bytes(options.memory) / options.cores / 2**20)
        resources.append(f"-l mem_free={for_each_slot}M")
    return resources


def _in_minutes(walltime: str) -> str:
    """LSF takes hours:minutes, and no seconds."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", walltime)):
        return walltime
    days, hours, minutes, seconds = (int(number or 0) for number in match.groups())
    hours, minutes = divmod((24 * days + hours) * 60 + minutes + math.ceil(seconds / 60), 60)
    return f"{hours:02}:{minutes:02}"


def mended(job_class: type) -> type:
    """dask-jobqueue's job, with its log folder quoted and bsub's complaints kept."""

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
