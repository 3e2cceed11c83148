"""A name of its own for each tree that is read, and the same name each time that it is read.

Samplers give the trees of every run the same names. A name that is taken gets in front of it what
sets the new tree apart: its file, and any attributes that the user gave, as in `run2.t:gen.0`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import stem_of
from hsim_dist.store.ensemble import Ensemble, open_catalog
from hsim_dist.store.twins import is_reading_of
from hsim_dist.trees.tree import FILE, Attribute, Tree


def file_labels(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's name, with as many of its folders as it takes to tell it from the others."""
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
    """`stored` is the ensemble that the trees are to join, if there is one."""

    def __init__(self, stored: Ensemble | None) -> None:
        self._stored = stored
        self._positions = {} if stored is None else open_catalog(stored).positions
        self._origins: dict[str, tuple[Path, int]] = {}
        # Once a tree is renamed, so are the rest of its file's.
        self._renamed_file: Path | None = None
        self._prefix = ""
        # The stored trees that were renamed, by their file's name and their own.
        self._renamed: dict[tuple[str, str], list[str]] = {}
        for name, position in self._positions.items():
            if ":" in name:
                key = _base(self._attrs_of(position).get(FILE)), name.partition(":")[2]
                self._renamed.setdefault(key, []).append(name)

    def name(self, tree: Tree, path: Path, position: int, marks: Mapping[str, Attribute]) -> str:
        """`marks` are the attributes that set the trees of this file apart from others."""
        name = str(tree.name)
        if marks:
            name = self._stored_name(tree, path, marks) or self._new_name(name, path, marks)
        if name in self._origins:
            first, first_position = self._origins[name]
            raise InputError(
                f"Two trees are named {name!r}: tree {first_position + 1} of {first} and "
                f"tree {position + 1} of {path}. Rename one of them, or its file."
            )
        self._origins[name] = path, position
        return name

    def _stored_name(self, tree: Tree, path: Path, marks: Mapping[str, Attribute]) -> str | None:
        """The name that an earlier import of the same file gave to the tree."""
        if self._stored is None or not self._positions:
            return None
        own = str(tree.name)
        for name in (*self._renamed.get((_base(tree.attrs.get(FILE)), own), ()), own):
            if name not in self._positions or name in self._origins:
                continue
            attrs = self._attrs_of(self._positions[name])
            unlike = [key for key in marks if attrs.get(key) != marks[key]]
            if any(key in attrs and not _may_be(key, attrs[key], marks[key]) for key in unlike):
                continue
            # Release 0.1 noted no file, but it named most trees after theirs.
            is_named_so = unlike == [FILE] and FILE not in attrs and own.startswith(stem_of(path))
            if not unlike or is_named_so or is_reading_of(self._stored[name], tree):
                return name
        return None

    def _new_name(self, own: str, path: Path, marks: Mapping[str, Attribute]) -> str:
        if own in self._origins and (FILE not in marks or self._origins[own][0].samefile(path)):
            return own  # which is refused
        if not (own in self._origins or own in self._positions or path is self._renamed_file):
            return own
        if path is not self._renamed_file:
            # The files of one command have the same attributes, but for their own names.
            values = [marks[FILE]] if own in self._origins else marks.values()
            self._renamed_file, self._prefix = path, "-".join(map(str, values)).replace(":", "_")
            if own not in self._origins:
                warn(
                    f"The ensemble has another {own!r}, so the trees of {path} are named like "
                    f"'{self._prefix}:{own}'."
                )
        return f"{self._prefix}:{own}"

    def _attrs_of(self, position: int) -> dict[str, Attribute]:
        assert self._stored is not None
        return open_catalog(self._stored).attrs_of(position)


def _may_be(key: str, stored: Attribute, new: Attribute) -> bool:
    """Whether two labels may stand for one file: with more of its folders, or since compressed."""
    shorter, longer = sorted((f"/{label}".removesuffix(".gz") for label in (stored, new)), key=len)
    return key == FILE and longer.endswith(shorter)


def _base(label: Attribute | None) -> str:
    return PurePosixPath(str(label or "")).name.removesuffix(".gz")
