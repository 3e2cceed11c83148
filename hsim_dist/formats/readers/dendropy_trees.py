"""DendroPy's parser, adjusted so that any tree takes linear time and no depth is too great."""

import sys
from collections.abc import Iterator
from typing import Any, TextIO

import dendropy
from dendropy.dataio.nexusprocessing import NexusTaxonSymbolMapper, NexusTokenizer

from hsim_dist.limits import MAX_LEAVES


def parsed_trees(file: TextIO, schema: str) -> Iterator[Any]:
    """Labels are kept as they are written: case matters, and an underscore stays one."""
    parser = _Tree.yield_from_files(
        [file],
        schema.lower(),
        taxon_namespace=_Taxa(),
        preserve_underscores=True,
        case_sensitive_taxon_labels=True,
        extract_comment_metadata=False,
        suppress_leaf_node_taxa=schema != "NEXUS",
    )
    if schema == "NEXUS":
        parser._nexus_tokenizer = _Tokenizer(file, preserve_unquoted_underscores=True)
        parser._get_taxon_symbol_mapper = lambda taxon_namespace: _Symbols(
            taxon_namespace, parser._file_specified_ntax is not None, case_sensitive=True
        )
    return _without_depth_limit(iter(parser))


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

    def new_taxon(self, label: str) -> Any:
        self._by_label[label] = super().new_taxon(label)
        return self._by_label[label]

    def require_taxon(self, label: str, is_case_sensitive: bool | None = None) -> Any:
        return self._by_label[label] if label in self._by_label else self.new_taxon(label)

    get_taxon = require_taxon


class _Symbols(NexusTaxonSymbolMapper):  # type: ignore[misc]
    """A number stands for a taxon only where the file lists its taxa, and then it must do so."""

    def new_taxon(self, label: str) -> Any:
        if label.isdigit() and (self.enable_lookup_by_taxon_number or self.token_taxon_map):
            raise ValueError(f"the leaf {label} is not among the taxa that the file lists")
        return super().new_taxon(label)


class _Tokenizer(NexusTokenizer):  # type: ignore[misc]
    """In a file that is cut short, DendroPy would ask for the end of a block for ever."""

    _asked_past_end = 0

    def __next__(self) -> Any:
        self._asked_past_end += self.is_eof()
        if self._asked_past_end > 100:
            raise EOFError("it ends within a block")
        return super().__next__()
