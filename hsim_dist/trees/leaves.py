"""Matching leaves across trees: by name when trees have names, by position when none has."""

from collections.abc import Iterable

import numpy as np

from hsim_dist.arrays import Indices
from hsim_dist.errors import InputError
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.spellings import warn_of_unmatched
from hsim_dist.trees.tree import (
    POSITIONAL_LEAVES,
    PickedLeaves,
    Tree,
    describe,
    is_marked,
    leaf_count,
    picked_leaves,
)

_UNSEEN = np.uint32(2**32 - 1)


class LeafIndex:
    """Gives each distinct leaf of many trees one number: its position, or its name's turn.

    Trees resampled from a table without names carry row numbers as leaf names and are marked so.
    They count as positional, which lets them meet a plain linkage of the whole table.
    """

    def __init__(self, names: Iterable[str] = (), positions: int = 0) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}
        self._positions = positions
        self._last: tuple[tuple[str, ...], Indices] | None = None
        self._table: object = None
        self._numbers_in_table: Indices = np.zeros(0, np.uint32)

    def __len__(self) -> int:
        return len(self._numbers) or self._positions

    @property
    def names(self) -> list[str]:
        """Empty where leaves are known by position."""
        return list(self._numbers)

    def add_tree(self, tree: Tree) -> Indices:
        """The number of each of the tree's leaves."""
        picked = picked_leaves(tree)
        if picked is not None and not is_marked(tree.attrs, POSITIONAL_LEAVES):
            return self._add_picked(picked, tree)
        who = describe(tree)
        if tree.leaves is None:
            return self._add_positions(leaf_count(tree), who)
        if is_marked(tree.attrs, POSITIONAL_LEAVES):
            self._refuse_mixing(False, who)
            numbers = _row_numbers(tree.leaves, who)
            self._positions = max(self._positions, int(numbers.max()) + 1)
            return numbers
        if self._last is None or self._last[0] != tree.leaves:
            self._last = tree.leaves, self._add_names(tree.leaves, who)
        return self._last[1]

    def add_index(self, other: "LeafIndex", who: str) -> Indices:
        """The number here of each leaf of another index."""
        if other._numbers:
            warn_of_unmatched(self._numbers, other._numbers)
            return self._add_names(other._numbers, who)
        return self._add_positions(len(other), who)

    def _add_picked(self, picked: PickedLeaves, tree: Tree) -> Indices:
        """Trees that share a table of names need each name looked up only once."""
        if self._table is not picked.names:
            self._table, self._numbers_in_table = picked.names, np.full(len(picked.names), _UNSEEN)
        numbers: Indices = self._numbers_in_table.take(picked.places)
        if np.count_nonzero(numbers == _UNSEEN):
            numbers = self._add_names(picked.names[picked.places].tolist(), describe(tree))
            self._numbers_in_table[picked.places] = numbers
        return numbers

    def _add_positions(self, count: int, who: str) -> Indices:
        self._refuse_mixing(False, who)
        if self._positions not in (0, count):
            raise InputError(
                f"{who} has {count:,} leaves and the other trees {self._positions:,}. Without "
                "names nothing says which they share: give names with leaves= or --leaves."
            )
        self._positions = count
        return np.arange(count, dtype=np.uint32)

    def _add_names(self, names: Iterable[str], who: str) -> Indices:
        self._refuse_mixing(True, who)
        known = self._numbers
        numbers = np.fromiter((known.setdefault(name, len(known)) for name in names), np.uint32)
        if len(known) > MAX_LEAVES:
            raise InputError(f"The trees have over {MAX_LEAVES:,} distinct leaves, the limit.")
        return numbers

    def _refuse_mixing(self, named: bool, who: str) -> None:
        if len(self) and named != bool(self._numbers):
            has, others = ("has", "none") if named else ("has no", "them")
            raise InputError(
                f"{who} {has} leaf names, but the other trees have {others}. Give names to all "
                "(leaves= or --leaves), or to none, which matches leaves by position."
            )


def leaf_numbers_of_pair(a: Tree, b: Tree) -> tuple[Indices, Indices] | None:
    """One numbering for two trees' leaves, or None where their own numberings already agree."""
    if a.leaves == b.leaves and leaf_count(a) == leaf_count(b):
        return None
    if a.leaves and b.leaves:
        warn_of_unmatched(a.leaves, b.leaves)
    index = LeafIndex()
    if b.leaves is None and is_marked(a.attrs, POSITIONAL_LEAVES):
        whole = index.add_tree(b)
        return index.add_tree(a), whole
    return index.add_tree(a), index.add_tree(b)


def _row_numbers(names: tuple[str, ...], who: str) -> Indices:
    if not all(
        name.isdecimal() and str(int(name)) == name and int(name) < MAX_LEAVES for name in names
    ):
        raise InputError(
            f"{who} has the attribute {POSITIONAL_LEAVES[0]} = {POSITIONAL_LEAVES[1]!r}, but its "
            "leaf names are not row numbers. Remove the attribute."
        )
    return np.fromiter(map(int, names), np.uint32)
