"""Stated limits, and what this machine has room for."""

import functools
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
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, path = line.split(":", 2)
        # Slurm sets the limit on an ancestor of the group that the process is in.
        group = Path("/sys/fs/cgroup", controller, path.lstrip("/"))
        for folder in (group, *group.parents):
            for file in (folder / "memory.max", folder / "memory.limit_in_bytes"):
                if file.exists() and (text := file.read_text().strip()).isdigit():
                    limit = min(limit, int(text))
    return limit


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
