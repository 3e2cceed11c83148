"""Newick and NEXUS files, parsed by DendroPy a tree at a time."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import dendropy
import numpy as np

from hsim_dist.errors import warn
from hsim_dist.formats.files import open_text, reading
from hsim_dist.formats.newick_text import OWN_COMMENT, UNNAMED_LEAVES
from hsim_dist.formats.readers.branches import NO_LENGTHS, merges_of
from hsim_dist.formats.readers.found import Found
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.tree import NO_HEIGHTS, is_marked

_ADVICE = "Labels with spaces or any of ( ) [ ] { } : ; , = need single quotes."


def read_newick(path: Path) -> Iterator[Found]:
    return _read(path, "Newick", suppress_leaf_node_taxa=True)


def read_nexus(path: Path) -> Iterator[Found]:
    return _read(path, "NEXUS")


def _read(path: Path, schema: str, **settings: bool) -> Iterator[Found]:
    conventions: Counter[str] = Counter()
    with reading(path, schema, _ADVICE), open_text(path) as file:
        parser = _Tree.yield_from_files(
            [file],
            schema.lower(),
            taxon_namespace=_Taxa(),
            preserve_underscores=True,
            case_sensitive_taxon_labels=True,
            extract_comment_metadata=False,
            **settings,
        )
        count = 0
        for count, parsed in enumerate(_without_depth_limit(iter(parser)), 1):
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
    return Found(
        merges, name or parsed.label or "", leaves if any(leaves) else None, attrs, bool(name)
    )


def _without_depth_limit(trees: Iterator[Any]) -> Iterator[Any]:
    """DendroPy recurses once for each level, in Python alone, which uses none of the C stack."""
    while True:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(usual + MAX_LEAVES)
        try:
            tree = next(trees, None)
        finally:
            sys.setrecursionlimit(usual)
        if tree is None:
            return
        yield tree


class _Node(dendropy.Node):  # type: ignore[misc]
    def add_child(self, node: Any) -> Any:
        """DendroPy searches the children first, which is quadratic on a wide polytomy."""
        self._child_nodes.append(node)
        return node


class _Tree(dendropy.Tree):  # type: ignore[misc]
    node_factory = _Node


class _Taxa(dendropy.TaxonNamespace):  # type: ignore[misc]
    """DendroPy searches a list for each label, which is quadratic on a translate table."""

    def __init__(self) -> None:
        super().__init__(is_case_sensitive=True)
        self._by_label: dict[str, Any] = {}

    def new_taxon(self, label: str | None) -> Any:
        if label is None:  # DendroPy would go on asking for ever
            raise EOFError("it ends within its list of taxa")
        self._by_label[label] = super().new_taxon(label)
        return self._by_label[label]

    def require_taxon(self, label: str, is_case_sensitive: bool | None = None) -> Any:
        return self._by_label[label] if label in self._by_label else self.new_taxon(label)

    get_taxon = require_taxon
