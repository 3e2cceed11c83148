"""A name of its own for each tree that is read, and the same name each time that it is read.

Samplers give the trees of every run the same names. A name that is taken gets in front of it what
sets the new tree apart: its file, and any attributes that the user gave, as in `run2.t:gen.0`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import stem_of
from hsim_dist.store.ensemble import Ensemble, open_catalog
from hsim_dist.store.legacy import is_reading_of
from hsim_dist.trees.tree import FILE, Attribute, Tree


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


@dataclass
class Source:
    """A file that is being read, and what its trees so far have shown."""

    path: Path
    # Its trees' attribute `file`: that of its stored trees, once one has been met.
    label: Attribute
    # Once one of its trees has this in front of its name, so have all the new ones.
    prefix: str = ""
    has_stored_trees: bool = False
    has_unlabelled_trees: bool = False
    has_new_trees: bool = False

    def name_trees_by_file(self) -> None:
        """Put the file's label in front of the names of all its new trees."""
        self.prefix = _prefix([self.label])


class TreeNames:
    """Names the trees that are to join the ensemble `stored`, with the user's `attrs`."""

    def __init__(self, stored: Ensemble | None, attrs: Mapping[str, Attribute]) -> None:
        self._stored, self._attrs = stored, attrs
        self._positions = {} if stored is None else open_catalog(stored).positions
        self._origins: dict[str, tuple[Path, int]] = {}
        # The stored trees that were renamed, by their file's name and their own.
        self._renamed: dict[tuple[str, str], list[str]] = {}
        for name in self._positions:
            if ":" in name:
                key = _base(self._attrs_of(name).get(FILE)), name.partition(":")[2]
                self._renamed.setdefault(key, []).append(name)

    def settle(self, tree: Tree, source: Source, position: int, notes_file: bool) -> None:
        """Give a tree its name, the user's attributes and, with `notes_file`, its file."""
        marks = dict(self._attrs)
        if notes_file:
            marks.setdefault(FILE, source.label)
        tree.attrs.update(marks)
        own = str(tree.name)
        name = self._stored_name(tree, own, source.path, marks)
        if name is None and position == 0:
            # While it was the only tree in its file, it was named after the file.
            name = self._stored_name(tree, stem_of(source.path), source.path, marks)
            name = name if name and self._is_stored_as(name, tree) else None
        if name is None:
            name, source.has_new_trees = self._new_name(own, source, marks), True
        else:
            label = self._attrs_of(name).get(FILE)
            source.has_stored_trees = True
            source.has_unlabelled_trees |= notes_file and label is None
            source.label = source.label if label is None else label
            source.prefix = name.removesuffix(own) if name.endswith(f":{own}") else source.prefix
        if name in self._origins:
            first, first_position = self._origins[name]
            raise InputError(
                f"Two trees are named {name!r}: tree {first_position + 1} of {first} and "
                f"tree {position + 1} of {source.path}. Rename one of them, or its file."
            )
        self._origins[name], tree.name = (source.path, position), name

    def _stored_name(
        self, tree: Tree, own: str, path: Path, marks: Mapping[str, Attribute]
    ) -> str | None:
        """Find the name that an earlier import of the same file gave to the tree."""
        if not self._positions:
            return None
        for name in (*self._renamed.get((_base(tree.attrs.get(FILE)), own), ()), own):
            if name not in self._positions or name in self._origins:
                continue
            attrs = self._attrs_of(name)
            unlike = [key for key in marks if attrs.get(key) != marks[key]]
            if not marks and name != own:
                continue
            if any(key in attrs and not _may_be(key, attrs[key], marks[key]) for key in unlike):
                continue
            # A tree that was stored without its file is most often named after it.
            is_named_so = unlike == [FILE] and FILE not in attrs and own.startswith(stem_of(path))
            if not unlike or is_named_so or self._is_stored_as(name, tree):
                return name
        return None

    def _new_name(self, own: str, source: Source, marks: Mapping[str, Attribute]) -> str:
        if own in self._origins:
            if FILE not in marks or self._origins[own][0].samefile(source.path):
                return own  # The caller refuses it.
            # The files of one command have the same attributes, but for their own names.
            source.prefix = source.prefix or _prefix([marks[FILE]])
        elif own in self._positions and not source.prefix:
            source.prefix = _prefix(marks.values())
            warn(
                f"The ensemble has another {own!r}, so the trees of {source.path} are named like "
                f"{source.prefix + own!r}."
            )
        return source.prefix + own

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
