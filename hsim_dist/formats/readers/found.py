"""A tree as a reader found it, and the name that it gets."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

from hsim_dist.arrays import Flags

# What people call a variable, or a tool a tree, when there is only one.
_SAY_NOTHING = {
    "", "z", "l", "h", "x", "t", "ans", "arr_0", "hc", "hclust", "fit", "link", "linkage",
    "linkages", "linkage_matrix", "children", "children_", "tree", "trees", "tree1", "untitled",
}  # fmt: skip


class Found(NamedTuple):
    """A reader gives `PickedLeaves` only for a tree that it has checked in full."""

    merges: Any
    name: str = ""
    leaves: Iterable[Any] | None = None
    attrs: Mapping[str, Any] = {}
    is_name_chosen: bool = False  # given to the tree on purpose, so kept whatever it is
    added: Flags | None = None


def telling_name(variable: str) -> str:
    """The name of a file's only variable, or nothing where the file's own name says more."""
    return "" if variable.lower() in _SAY_NOTHING else variable


def named(trees: Iterable[Found], stem: str) -> Iterator[Found]:
    """Trees without a name get the file's stem, and their position where there are several."""
    rest = iter(trees)
    first = list(islice(rest, 2))
    if len(first) == 1:
        name = first[0].name if first[0].is_name_chosen else telling_name(first[0].name)
        yield first[0]._replace(name=name or stem)
        return
    for position, tree in enumerate(chain(first, rest)):
        yield tree if tree.name else tree._replace(name=f"{stem}_{position}")
