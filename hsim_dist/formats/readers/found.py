"""A tree as a reader found it, and the name that it gets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

# What people call a variable, or a tool a tree, when there is only one.
_SAY_NOTHING = {
    "", "z", "l", "h", "x", "t", "ans", "arr_0", "hc", "hclust", "fit", "link", "linkage",
    "linkages", "linkage_matrix", "children", "children_", "tree", "trees", "tree1", "untitled",
}  # fmt: skip


@dataclass(frozen=True)
class Found:
    merges: Any
    name: str = ""
    leaves: Iterable[Any] | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    is_name_chosen: bool = False  # given to the tree on purpose, so kept whatever it is


def telling_name(variable: str) -> str:
    """The name of a file's only variable, or nothing where the file's own name says more."""
    return "" if variable.lower() in _SAY_NOTHING else variable


def named(trees: Iterable[Found], stem: str) -> Iterator[Found]:
    """Trees without a name get the file's stem, and their position where there are several."""
    rest = iter(trees)
    first = list(islice(rest, 2))
    if len(first) == 1:
        name = first[0].name if first[0].is_name_chosen else telling_name(first[0].name)
        yield replace(first[0], name=name or stem)
        return
    for position, tree in enumerate(chain(first, rest)):
        yield replace(tree, name=tree.name or f"{stem}_{position}")
