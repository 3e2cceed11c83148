"""Leaf names that differ only in spelling: by case, or by an underscore for a space."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence

from hsim_dist.errors import warn

_SHOWN = 3


def loosely(name: str) -> str:
    """What all the spellings of a name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


def near_misses(names: Iterable[str]) -> list[list[str]]:
    """Each group of several spellings of one name."""
    first: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    for name in names:
        if (earlier := first.setdefault(loosely(name), name)) != name:
            groups.setdefault(earlier, [earlier]).append(name)
    return list(groups.values())


def warn_of_near_misses(groups: Sequence[Sequence[str]]) -> None:
    if not groups:
        return
    shown = "; ".join(" and ".join(map(repr, group[:_SHOWN])) for group in groups[:_SHOWN])
    more = f"; and {len(groups) - _SHOWN:,} more" if groups[_SHOWN:] else ""
    warn(
        f"Some leaves are not matched, though their names differ only by underscore and space, or "
        f"by case: {shown}{more}. To match them, read the trees together with "
        "read_trees(..., loose_names=True) or hsim import --loose-names."
    )


def warn_of_unmatched(a: Collection[str], b: Collection[str]) -> None:
    """Of the names in just one collection that are spelled another way in just the other."""
    in_a, in_b = set(a), set(b)
    if in_b <= in_a:
        return
    only_in_a = {loosely(name): name for name in a if name not in in_b}
    only_in_b = ((loosely(name), name) for name in b if name not in in_a)
    warn_of_near_misses([[only_in_a[key], name] for key, name in only_in_b if key in only_in_a])


class Speller:
    """Gives each name the first spelling that it met. The `known` names stay as they are."""

    def __init__(self, known: Sequence[str]) -> None:
        self._first = {loosely(name): name for name in reversed(known)}
        self._spelling = {name: name for name in known}

    def respelled(self, leaves: tuple[str, ...]) -> tuple[str, ...]:
        """Of one tree's leaves. Names that one tree tells apart are different leaves for good."""
        for name in leaves:
            if name not in self._spelling:
                self._spelling[name] = self._first.setdefault(loosely(name), name)
        names = tuple(map(self._spelling.__getitem__, leaves))
        if len(set(names)) == len(names):
            return names
        self._spelling.update((name, name) for group in near_misses(leaves) for name in group)
        return tuple(map(self._spelling.__getitem__, leaves))
