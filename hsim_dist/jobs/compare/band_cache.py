"""The bands that a worker process keeps from one task to the next."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class _Slot(Generic[T]):
    def __init__(self) -> None:
        self.loading = threading.Lock()
        self.value: T | None = None


class BandCache(Generic[T]):
    """Holds the most recently used values of one run. Threads that want the same one share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._run = ""
        self._slots: dict[str, _Slot[T]] = {}

    def get(self, run: str, name: str, capacity: int, load: Callable[[], T]) -> T:
        with self._lock:
            if run != self._run:
                self._run, self._slots = run, {}
            slot = self._slots[name] = self._slots.pop(name, _Slot())
            while len(self._slots) > capacity:
                del self._slots[next(iter(self._slots))]
        with slot.loading:
            if slot.value is None:
                slot.value = load()
            return slot.value

    def clear(self) -> None:
        with self._lock:
            self._slots = {}
