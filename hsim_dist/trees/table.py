"""The data that trees are built from."""

from dataclasses import dataclass, field

from hsim_dist.arrays import Floats


@dataclass(frozen=True)
class Table:
    """Finite, C-contiguous values: a row for each leaf, or condensed distances between leaves."""

    values: Floats
    rows: int
    leaves: tuple[str, ...] | None = None
    # The file and its columns in the user's words, for the record only.
    origin: dict[str, str] = field(default_factory=dict)

    @property
    def precomputed(self) -> bool:
        return self.values.ndim == 1

    @property
    def columns(self) -> int:
        return 0 if self.precomputed else int(self.values.shape[1])
