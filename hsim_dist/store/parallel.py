"""Many small requests to a store at once, since each can be a round trip."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_parallel(function: Callable[[str], T], keys: Iterable[str]) -> Iterator[tuple[str, T]]:
    """Each key with its outcome, in the keys' sorted order."""
    waiting = iter(sorted(keys))
    with ThreadPoolExecutor(8) as pool:
        while some := list(itertools.islice(waiting, 256)):
            yield from zip(some, pool.map(function, some), strict=True)
