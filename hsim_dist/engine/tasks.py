"""What the driver knows of a job: its tasks, in stages, and what they need."""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hsim_dist.store.chunks import Record
from hsim_dist.store.location import Location
from hsim_dist.store.workspace import Workspace

# A worker's interpreter and libraries.
PROCESS_BYTES = 280 * 10**6


class Task(NamedTuple):
    """`run` writes the task's chunks, and what it returns is kept in the task's receipt.

    A task whose receipt exists is done, so the name must change whenever the work does.
    `amount` counts the work in its stage's unit. Consecutive tasks of one `group` read much the
    same, and go to one worker process where that leaves none idle.
    """

    name: str
    amount: int
    run: Callable[[Workspace], Record]
    group: Hashable | None = None


# A runner yields the amount of each finished task, and 0 now and then while it waits.
Runner = Callable[[Iterable[Task]], Generator[int, None, None]]


class Stage(NamedTuple):
    """Tasks that may run in any order, once all earlier stages are done.

    `tasks` may be called many times, and is given the receipts that existed when the run began.
    Tasks that read a store in the driver's memory run `in_driver`.
    """

    title: str
    unit: str
    tasks: Callable[[set[str]], Iterator[Task]]
    in_driver: bool = False


@dataclass(frozen=True)
class Estimate:
    """What a whole job needs; `seconds` is on one core."""

    unit: str
    amount: int
    tasks: int
    seconds: float
    worker_bytes: int
    disk_bytes: int
    # What to try where a worker's memory or the disk is too small.
    less_memory: str = "Ask for fewer levels or metrics, or a smaller tile."
    less_disk: str = "Ask for fewer levels or metrics, or use summary_only."


@dataclass(frozen=True)
class Work:
    """A job's stages, the stores that its tasks read, and the record that they all get.

    A long job that `holds_gil` runs on processes, where others run on threads.
    """

    stages: Sequence[Stage]
    estimate: Estimate
    sources: Sequence[Location] = ()
    shared: Record = field(default_factory=dict)
    holds_gil: bool = False

    @property
    def stored_sources(self) -> list[Location]:
        """The sources that a worker in another process must be able to reach."""
        return [source for source in self.sources if not source.in_memory]
