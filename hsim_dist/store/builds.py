"""What an ensemble's manifest remembers of the trees that were built from tables."""

from dataclasses import dataclass
from typing import Any

from hsim_dist.store.part_layout import Part


@dataclass(frozen=True)
class Lot:
    """The trees that one call asked for. They make one part, with a task for each chunk."""

    part: Part
    first: int
    stop: int
    per_task: int


@dataclass(frozen=True)
class Build:
    """One table with one set of options. Asking for more replicates adds a lot."""

    options: dict[str, Any]
    inputs: dict[str, Any]
    layout: dict[str, Any]
    lots: list[Lot]
