"""Matching leaves across trees: by name when trees have names, by position when none has."""

from collections.abc import Iterable

import numpy as np

from hsim_dist.errors import InputError
from hsim_dist.kernels.compiling import Indices
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.tree import POSITIONAL_LEAVES, Tree, describe, is_marked, leaf_count


class LeafIndex:
    """Gives each distinct leaf of many trees one number, in order of first appearance.

    Trees resampled from a table without names carry row numbers as leaf names and are marked so.
    They count as positional, which lets them meet a plain linkage of the whole table.
    """

    def __init__(
        self, named: bool | None = None, names: Iterable[str] = (), whole: int = 0
    ) -> None:
        self.named = named
        self.whole = whole  # the size of the trees that have no leaf names at all, if any
        self._numbers = {name: number for number, name in enumerate(names)}
        self._last: tuple[tuple[str, ...] | None, Indices] | None = None

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    def add_tree(self, tree: Tree) -> Indices:
        """The number of each of the tree's leaves."""
        named = tree.leaves is not None and not is_marked(tree.attrs, POSITIONAL_LEAVES)
        self._admit(named, leaf_count(tree) if tree.leaves is None else 0, describe(tree))
        if self._last is None or self._last[0] != tree.leaves:
            names = tree.leaves or map(str, range(self.whole))
            self._last = tree.leaves, self._number(names)
        return self._last[1]

    def add_index(self, other: "LeafIndex", who: str) -> Indices:
        """The number here of each leaf of another index."""
        self._admit(bool(other.named), other.whole, who)
        return self._number(other.names)

    def _admit(self, named: bool, whole: int, who: str) -> None:
        if self.named is not None and named != self.named:
            has, others = ("has", "none") if named else ("has no", "them")
            raise InputError(
                f"{who} {has} leaf names, but the other trees have {others}. Give names to all "
                "(leaves= or --leaves), or to none, which matches leaves by position."
            )
        if whole and self.whole and whole != self.whole:
            raise InputError(
                f"{who} has {whole:,} leaves and the other trees {self.whole:,}. Without names "
                "nothing says which leaves they share: give names with leaves= or --leaves."
            )
        self.named, self.whole = named, self.whole or whole

    def _number(self, names: Iterable[str]) -> Indices:
        known = self._numbers
        numbers = np.fromiter((known.setdefault(name, len(known)) for name in names), np.uint32)
        if len(known) > MAX_LEAVES:
            raise InputError(f"The trees have over {MAX_LEAVES:,} distinct leaves, the limit.")
        return numbers


def leaf_numbers_of_pair(a: Tree, b: Tree) -> tuple[Indices, Indices] | None:
    """One numbering for two trees' leaves, or None where their own numberings already agree."""
    if a.leaves == b.leaves and leaf_count(a) == leaf_count(b):
        return None
    index = LeafIndex()
    return index.add_tree(a), index.add_tree(b)
