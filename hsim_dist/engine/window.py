"""The tasks that are with the cluster: a few for each worker, however many the job has."""

import queue
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from distributed import Future

from hsim_dist.engine.tasks import Task


class Attempt(NamedTuple):
    task: Task
    # The worker for whose share of the window it counts, and which it prefers if it has a group.
    address: str
    is_second_try: bool = False


class Window:
    def __init__(self, submit: Callable[[Task, str], Future[Any]]) -> None:
        self._submit = submit
        self._running: dict[Future[Any], Attempt] = {}
        self._ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._load = Counter[str]()

    def __bool__(self) -> bool:
        return bool(self._running)

    def free_places(self, threads: Mapping[str, int]) -> list[str]:
        """A worker's address for each task that it has room for, the idlest workers first."""
        places = [
            (place, address)
            for address, count in threads.items()
            for place in range(self._load[address], 2 * count + 1)
        ]
        return [address for _, address in sorted(places)]

    def start(self, attempt: Attempt) -> None:
        future = self._submit(attempt.task, attempt.address)
        self._running[future] = attempt
        self._load[attempt.address] += 1
        future.add_done_callback(self._ended.put)

    def next_to_end(self, seconds: float) -> Future[Any] | None:
        with suppress(queue.Empty):
            if (future := self._ended.get(timeout=seconds)) in self._running:
                return future
        return None

    def remove(self, future: Future[Any]) -> Attempt:
        attempt = self._running.pop(future)
        future.release()  # or Dask runs it again when its worker dies
        self._load[attempt.address] -= 1
        return attempt

    def rescue_stranded(self, threads: Mapping[str, int]) -> None:
        """Once a task has found no worker at all, Dask waits for the one it prefers, for good."""
        gone = {address for address, load in self._load.items() if load and address not in threads}
        for future, (task, address, _) in list(self._running.items()) if gone else ():
            if address in gone and task.group is not None and not future.done():
                self.start(self.remove(future)._replace(task=task._replace(group=None)))

    def close(self) -> None:
        for future in list(self._running):
            self.remove(future)
