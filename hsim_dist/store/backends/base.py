"""What every place for a store can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from zarr.abc.store import Store


class Location(ABC):
    """`str()` of one is safe to print: it holds no credentials."""

    # Other processes cannot reach a store in this one's memory.
    in_memory = False

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def head(self, key: str, length: int) -> bytes | None:
        """The first bytes of a value."""

    @abstractmethod
    def tail(self, key: str, length: int) -> bytes | None:
        """The last bytes of a value."""

    @abstractmethod
    def put(self, key: str, data: bytes, staging: str, durable: bool = False) -> None:
        """Replace a value atomically. A folder does so by way of its sub-folder `staging`."""

    @abstractmethod
    def put_new(self, key: str, data: bytes) -> bool:
        """Store a value unless the key is taken, and say whether it was stored."""

    @abstractmethod
    def children(self, prefix: str) -> list[str]: ...

    @abstractmethod
    def keys(self, prefix: str) -> Iterator[str]:
        """Every key below a prefix."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def delete_tree(self, prefix: str) -> None: ...

    @abstractmethod
    def zarr_store(self) -> Store: ...

    def flush(self, prefixes: Iterable[str], most_bytes: float) -> None:
        """Make what lies at or below each key outlast a power cut, unless that is too much."""
        return

    def modified(self, key: str) -> float:
        """When a value was written, or 0 where that is not known."""
        return 0

    def identity(self) -> str | None:
        """What tells this store from a copy of it on the same machine, if anything does."""
        return None

    def free_bytes(self) -> float:
        return float("inf")

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this place or lies inside it."""
        return f"{other}/".startswith(f"{self}/")
