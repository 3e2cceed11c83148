"""Progress on stderr: a bar on a terminal or in a notebook, timestamped lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from numba.core.event import Listener, install_listener
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from hsim_dist.limits import format_duration
from hsim_dist.log import log

_LOG_SECONDS = 10


class _CompilationNotice(Listener):  # type: ignore[misc]
    said = False

    def on_start(self, event: object) -> None:
        if not self.said:
            self.said = True
            log("Compiling the kernels, which later runs need not do.")

    def on_end(self, event: object) -> None:
        pass


def announcing_compilation(shown: bool) -> AbstractContextManager[object]:
    return install_listener("numba:compile", _CompilationNotice()) if shown else nullcontext()


@contextmanager
def meter(
    title: str, unit: str, done: int, total: int, shown: bool
) -> Iterator[Callable[[int], None]]:
    """Gives a function that adds finished work. Called with 0, it shows that the job is alive."""
    before, started = done, time.monotonic()
    logged = started

    def status() -> str:
        text, elapsed = f"{done:,} of {total:,} {unit}", time.monotonic() - started
        if done == before:
            return text
        rate = (done - before) / elapsed
        left = f"{format_duration((total - done) / rate)} left"
        tail = left if done < total else f"took {format_duration(elapsed)}"
        return f"{text}, {rate:,.{0 if rate > 99 else 1}f} {unit}/s, {tail}"

    console = Console(stderr=True)
    with_bar, with_lines = shown and (sys.stderr.isatty() or console.is_jupyter), shown
    columns = (
        TextColumn(title),
        BarColumn(20),
        TaskProgressColumn(),
        TextColumn("{task.description}"),
    )
    bar = Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False)
    row = bar.add_task(status(), total=total, completed=done)

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        if with_bar:
            bar.update(row, completed=done, description=status())
        elif with_lines and (
            (amount and done == total) or time.monotonic() - logged > _LOG_SECONDS
        ):
            logged = time.monotonic()
            log(f"{title}: {status()}")

    if with_bar:
        with bar:
            yield advance
    else:
        if with_lines:
            log(f"{title}: {status()}")
        yield advance
