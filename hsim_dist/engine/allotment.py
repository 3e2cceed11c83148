"""Which worker gets which task: a group stays on one worker, which then reads its inputs once."""

import itertools
from collections import deque
from collections.abc import Iterable

from hsim_dist.engine.tasks import Task


class Allotment:
    """Holds no more than one group for each worker, however many tasks are still to come."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        runs = itertools.groupby(tasks, lambda task: object() if task.group is None else task.group)
        self._groups = (deque(run) for _, run in runs)
        self._next_group = next(self._groups, None)
        self._waiting: dict[str, deque[Task]] = {}

    def __bool__(self) -> bool:
        return bool(self._next_group) or any(self._waiting.values())

    def next_for(self, worker: str) -> Task:
        """There must be a task left."""
        if not self._waiting.get(worker):
            self._waiting[worker] = self._next_group or self._half_of_the_longest()
            self._next_group = next(self._groups, None)
        return self._waiting[worker].popleft()

    def _half_of_the_longest(self) -> deque[Task]:
        """This also empties the share of a worker that has died."""
        longest = max(self._waiting.values(), key=len)
        taken = [longest.pop() for _ in range(-(-len(longest) // 2))]
        return deque(reversed(taken))
