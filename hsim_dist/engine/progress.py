"""Progress: a bar on a terminal, one changing line in a notebook, and timestamped lines elsewhere.

Neither the bar nor the notebook's line appears for a stage that is over at once.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from numba.core.event import Listener, install_listener

from hsim_dist.engine.tasks import Stage
from hsim_dist.limits import format_duration
from hsim_dist.log import in_notebook, log

# The seconds between two reports.
_LOG_SECONDS, _NOTEBOOK_SECONDS, _TERMINAL_SECONDS = 10, 1, 0.25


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
def progress_meter(
    stage: Stage, done: int, total: int, shown: bool
) -> Iterator[Callable[[int], None]]:
    """Give a function that adds finished work. Called with 0, it shows that the job is alive."""
    if not shown:
        yield lambda amount: None
        return
    with ExitStack() as stack:
        meter = _Meter(stage, done, total, stack)
        yield meter.advance
        meter.finish()


class _Meter:
    def __init__(self, stage: Stage, done: int, total: int, stack: ExitStack) -> None:
        self._stage, self._stack = stage, stack
        self._before, self._done, self._total = done, done, total
        self._started = self._reported = time.monotonic()
        self._show: Callable[[], None] | None = None
        if in_notebook():
            self._open, self._pause = self._open_line, float(_NOTEBOOK_SECONDS)
        elif sys.stderr.isatty():
            self._open, self._pause = self._open_bar, _TERMINAL_SECONDS
        else:
            self._show, self._pause = self._log, _LOG_SECONDS
            self._log()

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._done < self._total and time.monotonic() - self._reported > self._pause:
            self._reported, self._show = time.monotonic(), self._show or self._open()
            self._show()

    def finish(self) -> None:
        if self._show:
            self._show()
        elif not in_notebook():
            self._log()

    def _status(self) -> str:
        done, total, unit = self._done, self._total, self._stage.unit
        text, elapsed = f"{done:,} of {total:,} {unit}", time.monotonic() - self._started
        if done == self._before or not elapsed:
            return text
        rate = (done - self._before) / elapsed
        left = f"{format_duration((total - done) / rate)} left"
        tail = left if done < total else f"took {format_duration(elapsed)}"
        return f"{text}, {rate:,.{0 if rate > 99 else 1}f} {unit}/s, {tail}"

    def _line(self) -> str:
        return f"{self._stage.title}: {self._status()}"

    def _log(self) -> None:
        log(self._line())

    def _open_line(self) -> Callable[[], None]:
        display = sys.modules["IPython.display"].display
        handle = display({"text/plain": self._line()}, raw=True, display_id=True)
        return lambda: handle.update({"text/plain": self._line()}, raw=True)

    def _open_bar(self) -> Callable[[], None]:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn

        columns = (self._stage.title, BarColumn(20), TaskProgressColumn(), "{task.description}")
        console = Console(stderr=True)
        bar = Progress(*columns, console=console, auto_refresh=False, redirect_stdout=False)
        row = bar.add_task(self._status(), total=self._total, completed=self._done)
        self._stack.enter_context(bar)
        return lambda: bar.update(
            row, completed=self._done, description=self._status(), refresh=True
        )
