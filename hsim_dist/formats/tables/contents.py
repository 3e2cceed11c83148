"""What a reader finds in a file or an object, before it is prepared for clustering."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from scipy.sparse import csr_array

from hsim_dist.errors import InputError
from hsim_dist.formats.arrays import Array
from hsim_dist.trees.table import ColumnKind

ALLOW_GAPS = "To measure each pair of rows on the columns that both have, use --missing pairwise."


@dataclass(frozen=True)
class Contents:
    """Values that are finite, or gaps where those are allowed, with the user's words for them."""

    source: str
    values: Array | csr_array
    place: Callable[[int, int], str]
    titles: list[str] | None = None  # what messages call the columns
    row_names: tuple[str, ...] | None = None
    headings: tuple[str, ...] | None = None
    origin: dict[str, str] = field(default_factory=dict)
    kinds: tuple[ColumnKind, ...] = ()

    def headings_as_leaves(self) -> tuple[str, ...] | None:
        if self.headings is None:
            return None
        name, times = Counter(self.headings).most_common(1)[0]
        if "" in self.headings:
            fault = "a column without a heading"
        elif times > 1:
            fault = f"{times} columns {name!r}"
        else:
            return self.headings
        raise InputError(f"{self.source} has {fault}. Its columns are the leaves: name each.")
