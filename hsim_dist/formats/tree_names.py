"""Trees as readers find them, and a name for each that is the same whenever it is read.

Samplers give the trees of every run the same names. A name that is taken gets in front of it what
sets the new tree apart: its file, and any attributes that the user gave, as in `run2.t:gen.0`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hsim_dist.arrays import Flags, Floats
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import stem_of
from hsim_dist.formats.options import ImportOptions
from hsim_dist.store.ensemble import Ensemble, open_catalog
from hsim_dist.store.legacy import is_reading_of
from hsim_dist.trees.tree import (
    FILE,
    Attribute,
    Tree,
    checked_attributes,
    picked_leaves,
    tree_with_polytomies,
)

# What people call a variable, or a tool a tree, when there is only one.
STOCK_NAMES = {
    "z", "l", "h", "x", "t", "ans", "arr_0", "hc", "hclust", "fit", "link", "linkage", "linkages",
    "linkage_matrix", "children", "children_", "tree", "trees", "tree1", "untitled",
}  # fmt: skip
_AFRESH = "Import all the files again with `overwrite=True`"


class Found(NamedTuple):
    """The parts of a tree. `merges` is a Tree where the reader has checked it in full."""

    merges: Any
    name: str = ""
    leaves: Iterable[Any] | None = None
    attrs: Mapping[str, Any] = {}
    # The name was given to the tree on purpose, so it is kept whatever it is.
    is_name_chosen: bool = False
    added: Flags | None = None
    lengths: Floats | None = None

    def tree(self, leaves: Iterable[Any] | None) -> Tree:
        """Check the parts and make the tree. `leaves` is used if it has no names of its own."""
        leaves = self.leaves if self.has_leaves else leaves
        if isinstance(self.merges, Tree) and leaves is None:
            self.merges.name = self.name
            return self.merges
        parts = leaves, self.name, self.attrs, self.lengths
        if self.added is None:
            return Tree(self.merges, *parts)
        return tree_with_polytomies(self.merges, self.added, *parts)

    @property
    def has_leaves(self) -> bool:
        """Whether the leaves have names."""
        if isinstance(self.merges, Tree):
            return picked_leaves(self.merges) is not None or self.merges.leaves is not None
        return self.leaves is not None


def named_by_stem(trees: Iterable[Found], stem: str) -> Iterator[Found]:
    """Give trees without a name the file's stem, and their position if there are several."""
    rest = iter(trees)
    first = list(islice(rest, 2))
    for position, tree in enumerate(chain(first, rest)):
        is_stock = len(first) == 1 and not tree.is_name_chosen and tree.name.lower() in STOCK_NAMES
        if is_stock or not tree.name:
            yield tree._replace(name=stem if len(first) == 1 else f"{stem}_{position}")
        else:
            yield tree


def file_labels(paths: Sequence[Path]) -> dict[Path, str]:
    """Give each file's name, with as many of its folders as tell it from the others."""
    parts = {path: path.absolute().parts for path in paths}
    labels: dict[Path, str] = {}
    depth = 0
    while parts:
        depth += 1
        times = Counter(whole[-depth:] for whole in set(parts.values()))
        for path in [path for path, whole in parts.items() if times[whole[-depth:]] == 1]:
            labels[path] = Path(*parts.pop(path)[-depth:]).as_posix()
    return labels


class TreeNames:
    """Names the trees that are to join the ensemble `stored`, and gives them their attributes."""

    def __init__(self, stored: Ensemble | None, options: ImportOptions) -> None:
        self._stored, self._options = stored, options
        self._attrs = checked_attributes(options.attrs, "The import")
        # The file and the position of the tree that took each name, in the order taken.
        self.taken: dict[str, tuple[Path, int]] = {}
        self._positions = {} if stored is None else open_catalog(stored).positions
        # The stored trees that were renamed, by their file's name and their own.
        self._renamed: dict[tuple[str, str], list[str]] = {}
        for name in self._positions:
            if ":" in name:
                key = _base(self._attrs_of(name).get(FILE)), name.partition(":")[2]
                self._renamed.setdefault(key, []).append(name)

    def of_file(
        self, trees: Iterable[tuple[Tree, int, bool]], path: Path, label: Attribute, by_file: bool
    ) -> Iterator[Tree]:
        """Name one file's trees. With `by_file`, each new name starts with the file's label.

        A tree comes with its position, and whether it gets the label as its attribute `file`.
        """
        # Once one tree of the file has a prefix, so have all its new ones.
        prefix = _prefix([label]) if by_file else ""
        has_stored = has_unlabelled = has_new = False
        for tree, position, notes_file in trees:
            own = str(tree.name)
            marks = (
                self._attrs | {FILE: self._attrs.get(FILE, label)} if notes_file else self._attrs
            )
            tree.attrs.update(marks)
            name = self._stored_name(tree, own, path, marks)
            if name is None and position == 0:
                # While it was the only tree in its file, it was named after the file.
                name = self._stored_name(tree, stem_of(path), path, marks)
                name = name if name and self._is_stored_as(name, tree) else None
            if name is None:
                prefix, has_new = prefix or self._needed_prefix(own, path, marks), True
                name = prefix + own
            else:
                stored_label, has_stored = self._attrs_of(name).get(FILE), True
                has_unlabelled |= notes_file and stored_label is None
                label = label if stored_label is None else stored_label
                prefix = name.removesuffix(own) if name.endswith(f":{own}") else prefix
            self._take(name, path, position)
            tree.name = name
            yield tree
        if has_stored and has_new and 0 < self._options.burn_in < 1:
            warn(
                f"{path} has grown, and with it a burn_in that is a share, so the ensemble keeps "
                f"trees that a fresh import would leave out. {_AFRESH}, or give `burn_in` as a "
                "number of trees."
            )
        if has_unlabelled and has_new:
            warn(
                f"The first trees of {path} were stored without the attribute file, so a report "
                f"takes them for another run than the new ones. {_AFRESH}."
            )

    def _take(self, name: str, path: Path, position: int) -> None:
        if name in self.taken:
            first, first_position = self.taken[name]
            raise InputError(
                f"Two trees are named {name!r}: tree {first_position + 1} of {first} and "
                f"tree {position + 1} of {path}. Rename one of them, or its file."
            )
        self.taken[name] = path, position

    def _stored_name(
        self, tree: Tree, own: str, path: Path, marks: Mapping[str, Attribute]
    ) -> str | None:
        """Find the name that an earlier import of the same file gave to the tree."""
        if not self._positions:
            return None
        renamed = self._renamed.get((_base(tree.attrs.get(FILE)), own), []) if marks else []
        for name in (*renamed, own):
            if name not in self._positions or name in self.taken:
                continue
            attrs = self._attrs_of(name)
            unlike = [key for key in marks if attrs.get(key) != marks[key]]
            if any(key in attrs and not _may_be(key, attrs[key], marks[key]) for key in unlike):
                continue
            # A tree that was stored without its file is most often named after it.
            is_named_so = unlike == [FILE] and FILE not in attrs and own.startswith(stem_of(path))
            if not unlike or is_named_so or self._is_stored_as(name, tree):
                return name
        return None

    def _needed_prefix(self, own: str, path: Path, marks: Mapping[str, Attribute]) -> str:
        """Give what sets a new tree apart from another of its name, if there is any such thing."""
        if own in self.taken:
            # The files of one command have the same attributes, but for their own names.
            is_other_file = FILE in marks and not self.taken[own][0].samefile(path)
            return _prefix([marks[FILE]]) if is_other_file else ""
        if own not in self._positions:
            return ""
        prefix = _prefix(marks.values())
        warn(
            f"The ensemble has another {own!r}, so the trees of {path} are named like "
            f"{prefix + own!r}."
        )
        return prefix

    def _is_stored_as(self, name: str, tree: Tree) -> bool:
        return self._stored is not None and is_reading_of(self._stored[name], tree)

    def _attrs_of(self, name: str) -> dict[str, Attribute]:
        assert self._stored is not None
        return open_catalog(self._stored).attrs_of(self._positions[name])


def _prefix(values: Iterable[Attribute]) -> str:
    return "-".join(map(str, values)).replace(":", "_") + ":"


def _may_be(key: str, stored: Attribute, new: Attribute) -> bool:
    """Say whether two labels may be one file's, with more of its folders or since compressed."""
    shorter, longer = sorted((f"/{label}".removesuffix(".gz") for label in (stored, new)), key=len)
    return key == FILE and longer.endswith(shorter)


def _base(label: Attribute | None) -> str:
    return PurePosixPath(str(label or "")).name.removesuffix(".gz")
