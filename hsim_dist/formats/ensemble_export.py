"""An ensemble as .npz or Newick."""

import json
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import FilePath, listed
from hsim_dist.formats.newick_text import newick_text, own_comment
from hsim_dist.formats.readers.numpy_files import INDEX, INDEX_VERSION
from hsim_dist.formats.writing import NEWICK_SUFFIXES, replacing
from hsim_dist.trees.tree import FILE, Tree, added_merges

_HARMLESS_PADDING = 2**16  # characters


def export_ensemble(trees: Sequence[Tree], path: FilePath) -> None:
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".npz", *NEWICK_SUFFIXES):
        raise InputError(f"{path}: an ensemble is exported as .npz, or as Newick (.nwk).")
    with replacing(path) as temporary:
        (_write_npz if path.suffix.lower() == ".npz" else _write_newick)(trees, temporary)


def _write_npz(trees: Iterable[Tree], path: Path) -> None:
    """np.savez would need every tree in memory. A run of trees shares one copy of its leaves."""
    entries: list[dict[str, Any]] = []
    leaves, leaves_key = None, None
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def save(key: str, array: Any) -> str:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
            return key

        for position, tree in enumerate(trees):
            if tree.leaves != leaves:
                leaves = tree.leaves
                leaves_key = (
                    None if leaves is None else save(f"leaves_{position}", _compact(leaves))
                )
            key = save(f"linkage_{position}", tree.linkage)
            entries.append(
                {"name": tree.name, "linkage": key, "leaves": leaves_key, "attrs": tree.attrs}
            )
            if (added := added_merges(tree)).any():
                entries[-1]["added"] = save(f"added_{position}", added)
        save(INDEX, json.dumps({"version": INDEX_VERSION, "trees": entries}).encode())


def _compact(names: tuple[str, ...]) -> tuple[str, ...] | bytes:
    """An array pads every name to the longest, and drops the NUL characters that end one."""
    text = "".join(names)
    padding = len(names) * max(map(len, names)) - len(text)
    is_wasteful = padding > max(_HARMLESS_PADDING, 4 * len(text))
    return json.dumps(names).encode() if is_wasteful or "\0" in text else names


def _write_newick(trees: Iterable[Tree], path: Path) -> None:
    unordered = []
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for position, tree in enumerate(trees):
            file.write(f"{own_comment(tree)}{newick_text(tree)}\n")
            # Ties that were read from Newick are in the order that reading gives them again.
            if FILE not in tree.attrs and (np.diff(tree.linkage[:, 2]) <= 0).any():
                unordered.append(tree.name or position)
    if unordered:
        warn(
            "Newick does not keep the order of tied or falling merges, so tied cuts may come back "
            f"differently for {listed(unordered)}. An .npz keeps it."
        )
