"""Matching leaves across trees, and known classes to leaves: by name, or else by position."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Indices, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.tree import (
    POSITIONAL_LEAVES,
    PickedLeaves,
    Tree,
    describe,
    is_marked,
    leaf_count,
    picked_leaves,
)

_SHOWN = 3
_UNSEEN = np.uint32(2**32 - 1)
_BY_NAME = "Give the labels as a Series, a mapping or a table with the leaf names."
_NOT_IN_R_NAMES = re.compile(r"\W")


def without_case_or_underscores(name: str) -> str:
    """Reduce a name to lower case, with one space for any run of spaces and underscores."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


def _loosely(name: str) -> str:
    """Reduce a name to what all its spellings have in common, R's renaming of it included."""
    return _NOT_IN_R_NAMES.sub(".", _unprefixed(name))


def _unprefixed(name: str) -> str:
    """R puts an X before a name that starts with a digit."""
    plain = without_case_or_underscores(name)
    return plain[1:] if name[:1] == "X" and name[1:2].isdigit() else plain


def _may_be_renamed(a: str, b: str) -> bool:
    """Say whether two loosely equal names differ in no two signs, as CD4+ and CD4- do."""
    pairs = zip(_unprefixed(a), _unprefixed(b), strict=True)
    return all(one == other or one in ". " or other in ". " for one, other in pairs)


def near_misses(names: Sequence[str]) -> list[list[str]]:
    """Find each group of several spellings of one name."""
    first: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    for name in _alike_in_letters(names):
        earlier = first.setdefault(_loosely(name), name)
        if earlier != name and _may_be_renamed(earlier, name):
            groups.setdefault(earlier, [earlier]).append(name)
    return list(groups.values())


def _alike_in_letters(names: Sequence[str]) -> Sequence[str]:
    """Rule out most names at once, by a coarser key than `_loosely` that needs no loop."""
    text = unicodedata.normalize("NFC", "\0".join(names)).casefold()
    ignored = [sign for sign in set(text) if sign == "x" or not (sign.isalnum() or sign == "\0")]
    keys = text.translate(dict.fromkeys(map(ord, ignored))).split("\0")
    if len(keys) != len(names):
        return names
    if len(set(keys)) == len(keys):
        return []
    times = Counter(keys)
    return [name for name, key in zip(names, keys, strict=True) if times[key] > 1]


def warn_of_near_misses(groups: Sequence[Sequence[str]]) -> None:
    """Warn of groups of names that are spelled nearly alike, but count as different leaves."""
    if not groups:
        return
    shown = "; ".join(" and ".join(map(repr, group[:_SHOWN])) for group in groups[:_SHOWN])
    more = f"; and {len(groups) - _SHOWN:,} more" if groups[_SHOWN:] else ""
    warn(
        "Some leaves are not matched, though their names differ only by underscore and space, by "
        f"case, or by R's renaming: {shown}{more}. To match them, read or import the trees "
        "together with loose_names."
    )


def warn_of_unmatched(a: Collection[str], b: Collection[str]) -> None:
    """Warn of the names in just one collection that are spelled another way in just the other."""
    warn_of_near_misses([pair for pair in _unmatched(a, b) if _may_be_renamed(*pair)])


def _unmatched(a: Collection[str], b: Collection[str]) -> list[tuple[str, str]]:
    in_a, in_b = set(a), set(b)
    if in_b <= in_a:
        return []
    only_in_a = {_loosely(name): name for name in a if name not in in_b}
    only_in_b = ((_loosely(name), name) for name in b if name not in in_a)
    return [(only_in_a[key], name) for key, name in only_in_b if key in only_in_a]


class Speller:
    """Gives each name the first spelling that it met. The `known` names stay as they are."""

    def __init__(self, known: Sequence[str]) -> None:
        self._first = {_loosely(name): name for name in reversed(known)}
        self._spelling = {name: name for name in known}

    def respelled(self, leaves: tuple[str, ...]) -> tuple[str, ...]:
        """Respell one tree's leaves. Names that a tree tells apart stay different for good."""
        for name in leaves:
            if name not in self._spelling:
                first = self._first.setdefault(_loosely(name), name)
                self._spelling[name] = first if _may_be_renamed(first, name) else name
        names = tuple(map(self._spelling.__getitem__, leaves))
        if len(set(names)) == len(names):
            return names
        times = Counter(names)
        self._spelling.update((name, name) for name in leaves if times[self._spelling[name]] > 1)
        return tuple(map(self._spelling.__getitem__, leaves))


class LeafIndex:
    """Gives each distinct leaf of many trees one number: its position, or its name's turn.

    Trees resampled from a table without names carry row numbers as leaf names and are marked so.
    They count as positional, which lets them meet a plain linkage of the whole table.
    """

    def __init__(self, names: Iterable[str] = (), positions: int = 0) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}
        self._positions = positions
        self._last: tuple[tuple[str, ...], Indices] | None = None
        self._numbers_in_table: Indices = np.zeros(0, np.uint32)
        self._last_picked: tuple[PickedLeaves | None, Indices] = None, self._numbers_in_table

    def __len__(self) -> int:
        return len(self._numbers) or self._positions

    @property
    def names(self) -> list[str]:
        """The leaves' names in order of their numbers; empty where they are known by position."""
        return list(self._numbers)

    def add_tree(self, tree: Tree) -> Indices:
        """Give each of a tree's leaves its number."""
        if (picked := picked_leaves(tree)) is not None:
            return self._add_picked(picked, tree)
        if tree.leaves is None:
            return self._add_positions(leaf_count(tree), describe(tree))
        if is_marked(tree.attrs, POSITIONAL_LEAVES):
            return self._add_row_numbers(tree.leaves, describe(tree))
        if self._last is None or self._last[0] != tree.leaves:
            self._last = tree.leaves, self._add_names(tree.leaves, describe(tree))
        return self._last[1]

    def add_index(self, other: "LeafIndex", who: str) -> Indices:
        """Give each leaf of another index its number in this one."""
        if other._numbers:
            warn_of_unmatched(self._numbers, other._numbers)
            return self._add_names(other._numbers, who)
        return self._add_positions(len(other), who)

    def _add_picked(self, picked: PickedLeaves, tree: Tree) -> Indices:
        """Look up each name only once for all the trees that share a table of names."""
        is_positional = is_marked(tree.attrs, POSITIONAL_LEAVES)
        last, numbers = self._last_picked
        if last is None or last.names is not picked.names or is_positional == bool(self._numbers):
            self._numbers_in_table = np.full(len(picked.names), _UNSEEN)
        elif last is picked:
            return numbers
        numbers = self._numbers_in_table.take(picked.places)
        if len(unseen := np.flatnonzero(numbers == _UNSEEN)):
            add = self._add_row_numbers if is_positional else self._add_names
            places = picked.places[unseen]
            numbers[unseen] = add(picked.names[places].tolist(), describe(tree))
            self._numbers_in_table[places] = numbers[unseen]
        self._last_picked = picked, numbers
        return numbers

    def _add_row_numbers(self, names: Sequence[str], who: str) -> Indices:
        self._refuse_mixing(False, who)
        numbers = _row_numbers(names, who)
        self._positions = max(self._positions, int(numbers.max()) + 1)
        return numbers

    def _add_positions(self, count: int, who: str) -> Indices:
        self._refuse_mixing(False, who)
        if self._positions not in (0, count):
            raise InputError(
                f"{who} has {count:,} leaves and the other trees {self._positions:,}. Without "
                "names nothing says which they share: give their names as leaves."
            )
        self._positions = count
        return np.arange(count, dtype=np.uint32)

    def _add_names(self, names: Collection[str], who: str) -> Indices:
        self._refuse_mixing(True, who)
        known = self._numbers
        new = list(itertools.filterfalse(known.__contains__, names))
        known.update(zip(new, itertools.count(len(known))))
        if len(known) > MAX_LEAVES:
            raise InputError(f"The trees have over {MAX_LEAVES:,} distinct leaves, the limit.")
        return np.fromiter(map(known.__getitem__, names), np.uint32, len(names))

    def _refuse_mixing(self, named: bool, who: str) -> None:
        if len(self) and named != bool(self._numbers):
            has, others = ("has", "none") if named else ("has no", "them")
            raise InputError(
                f"{who} {has} leaf names, but the other trees have {others}. Give names to all "
                "with the option leaves, or to none, which matches leaves by position."
            )


def leaf_numbers_of_pair(a: Tree, b: Tree) -> tuple[Indices, Indices] | None:
    """Number two trees' leaves alike, or give None where their own numberings already agree."""
    if a.leaves == b.leaves and leaf_count(a) == leaf_count(b):
        return None
    if a.leaves and b.leaves:
        warn_of_unmatched(a.leaves, b.leaves)
    index = LeafIndex()
    if b.leaves is None and is_marked(a.attrs, POSITIONAL_LEAVES):
        whole = index.add_tree(b)
        return index.add_tree(a), whole
    return index.add_tree(a), index.add_tree(b)


def _row_numbers(names: Sequence[str], who: str) -> Indices:
    if not all(
        name.isdecimal() and str(int(name)) == name and int(name) < MAX_LEAVES for name in names
    ):
        raise InputError(
            f"{who} has the attribute {POSITIONAL_LEAVES[0]} = {POSITIONAL_LEAVES[1]!r}, but its "
            "leaf names are not row numbers. Remove the attribute."
        )
    return np.fromiter(map(int, names), np.uint32)


class Labels(NamedTuple):
    """Known classes as the user gave them. A class is text, which is empty where there is none."""

    classes: list[str]
    # The leaf of each class, or None where the classes go by position.
    names: Sequence[str] | None = None
    # The labels are a Series or a DataFrame, whose default index may name the leaves 0, 1, 2...
    has_index: bool = False
    # The labels are a mapping, whose keys may be the positions of unnamed leaves in any order.
    is_mapping: bool = False


def match_labels(
    labels: Labels, leaves: Sequence[str] | int, has_one_order: bool = True
) -> list[str]:
    """Give each leaf its class, which is empty for a leaf that has none.

    `leaves` is their names in the order of the ensemble or table that they came from, or their
    number if they have no names. Labels without names go by that order, so they are refused
    unless all the trees have it, as `has_one_order` says.
    """
    count, named = (leaves, []) if isinstance(leaves, int) else (len(leaves), leaves)
    names = labels.names
    if names is None and labels.has_index and named:
        index = [str(row) for row in range(len(labels.classes))]
        names = index if set(named) <= set(index) else None
    if names is None:
        if len(labels.classes) != count:
            raise InputError(
                f"There are {len(labels.classes):,} labels for {count:,} leaves. {_BY_NAME}"
            )
        if named and not has_one_order:
            raise InputError(
                f"The labels have no names, and the trees differ in their leaves' order. {_BY_NAME}"
            )
        return labels.classes
    if not named and not labels.is_mapping:
        _refuse_unless_positions(names, count)
    wanted = named or [str(position) for position in range(count)]
    class_of = dict(zip(names, labels.classes, strict=True))
    if missed := _unmatched(names, wanted):
        spelled, leaf = missed[0]
        warn(
            "Names that differ only by underscore and space, by case, or by R's renaming are not "
            f"matched: {len(missed):,}, such as {leaf!r} and {spelled!r}. Spell the labels' names "
            "as the trees do."
        )
    if class_of.keys().isdisjoint(wanted):
        like = f"named like {named[0]!r}" if named else "unnamed"
        raise InputError(
            f"The labels match no leaf: they are for names like {names[0]!r}, and the leaves "
            f"are {like}. Check id_column, or give an array in the order of the leaves."
        )
    return [class_of.get(leaf, "") for leaf in wanted]


def class_numbers(classes: Sequence[str]) -> Integers:
    """Number the classes from 0 by their first leaf. A leaf without a class gets -1."""
    numbers = {"": -1}
    numbered = (numbers.setdefault(name, len(numbers) - 1) for name in classes)
    return np.fromiter(numbered, np.int64, len(classes))


def _refuse_unless_positions(names: Sequence[str], count: int) -> None:
    """Accept an index of ascending row numbers, which is what filtering a Series leaves."""
    rows = [int(name) if name.isdecimal() else -1 for name in names]
    if min(rows) < 0 or max(rows) >= count or rows != sorted(rows):
        raise InputError(
            f"The labels have names such as {names[0]!r}, but the trees' leaves have none. "
            "Name the leaves, or give the labels without names, in the order of the leaves."
        )
