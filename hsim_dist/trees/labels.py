"""The one way to match known classes to leaves, for scores and for reports alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.trees.leaves import loosely

_BY_NAME = "Give the labels as a Series, a mapping or a table with the leaf names."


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
    _warn_of_other_spellings(wanted, names)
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


def _warn_of_other_spellings(leaves: Sequence[str], names: Sequence[str]) -> None:
    unused = {loosely(name): name for name in set(names) - set(leaves)}
    missed = sorted(leaf for leaf in set(leaves) - set(names) if loosely(leaf) in unused)
    if missed:
        warn(
            "Names that differ only by underscore and space, by case, or by R's renaming are not "
            f"matched: {len(missed):,}, such as {missed[0]!r} and {unused[loosely(missed[0])]!r}. "
            "Spell the labels' names as the trees do."
        )
