"""Stated limits, and what this machine has room for."""

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# The fixed-point sums of x log x fit int64 up to twice this many leaves.
MAX_LEAVES = 10_000_000
MAX_TREES = 1_000_000
# Decimals that a matrix can be kept to.
MAX_DIGITS = 9
MAX_RESULT_IN_MEMORY = 2 * 10**9


@functools.cache
def memory_limit() -> int:
    """Give the bytes that this process may use: the machine's, or less under a control group."""
    import psutil

    limit = int(psutil.virtual_memory().total)
    settings = (*_group_settings("memory.max"), *_group_settings("memory.limit_in_bytes"))
    return min([limit, *(size for (size,) in settings)])


@functools.cache
def cpu_quota() -> int | None:
    """Give the CPUs that a control group allows this process, if one limits them."""
    settings = (
        *_group_settings("cpu.max"),
        *_group_settings("cpu.cfs_quota_us", "cpu.cfs_period_us"),
    )
    return min((math.ceil(quota / period) for quota, period in settings), default=None)


def _group_settings(*files: str) -> Iterator[list[int]]:
    """Read the numbers in these files, for each control group of this process that sets them."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, path = line.split(":", 2)
        # Slurm sets its limits on an ancestor of the group that the process is in.
        group = Path("/sys/fs/cgroup", controller, path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError):
                words = [word for file in files for word in (folder / file).read_text().split()]
                if all(map(str.isdigit, words)):  # No limit is written as "max" or as -1.
                    yield list(map(int, words))


def format_bytes(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} PB"


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s"
