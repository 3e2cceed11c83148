"""Newick and NEXUS files, a tree at a time."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import numpy as np

from hsim_dist.errors import warn
from hsim_dist.formats.files import open_text, reading
from hsim_dist.formats.newick_text import OWN_COMMENT, UNNAMED_LEAVES
from hsim_dist.formats.readers.branches import NO_LENGTHS, merges_of
from hsim_dist.formats.readers.dendropy_trees import parsed_trees
from hsim_dist.formats.readers.found import Found
from hsim_dist.trees.tree import NO_HEIGHTS, is_marked

_ADVICE = "Labels with spaces or any of ( ) [ ] { } : ; , = need single quotes."


def read_newick(path: Path) -> Iterator[Found]:
    return _read(path, "Newick")


def read_nexus(path: Path) -> Iterator[Found]:
    return _read(path, "NEXUS")


def _read(path: Path, schema: str) -> Iterator[Found]:
    conventions: Counter[str] = Counter()
    with reading(path, schema, _ADVICE), open_text(path) as file:
        count = 0
        for count, parsed in enumerate(parsed_trees(file, schema), 1):
            merges, leaves, convention = merges_of(parsed.seed_node, f"{path}, tree {count}")
            conventions[convention] += 1
            yield _found(parsed, merges, leaves, convention)
    for convention, times in conventions.items():
        if convention:
            warn(f"{path}: {times:,} of {count:,} trees {convention}.")


def _found(parsed: Any, merges: Any, leaves: list[str], convention: str) -> Found:
    own = next((text for text in parsed.comments if text.startswith(OWN_COMMENT)), "")
    attrs = dict(parse_qsl(own.removeprefix(OWN_COMMENT)))
    name = attrs.pop("name", None)
    if convention == NO_LENGTHS:
        attrs.update([NO_HEIGHTS])
    if is_marked(attrs, UNNAMED_LEAVES):
        del attrs[UNNAMED_LEAVES[0]]
        node_ids = np.r_[list(map(int, leaves)), len(leaves) : 2 * len(leaves)]
        merges[:, :2] = node_ids[merges[:, :2].astype(int)]
        leaves = []
    label = "" if parsed.label in (None, "UNTITLED") else parsed.label  # ape's word for no name
    return Found(merges, name or label, leaves if any(leaves) else None, attrs, bool(name))
