"""From the tokens of trees to their merges and leaves, many trees at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import InputError
from hsim_dist.formats.readers.statements import Taxa, Tokens
from hsim_dist.kernels.parsing.branches import TIE, fill_merges
from hsim_dist.kernels.parsing.newick import NO_TOKEN, SEMICOLON, find_nodes
from hsim_dist.trees.block import TreeBlock, blank_block
from hsim_dist.trees.leaves import loosely
from hsim_dist.trees.linkage import ROUNDING


class _Known(NamedTuple):
    """`numbers` has each label's place in `names`."""

    taxa: Taxa
    labels: pa.Array
    numbers: Indices
    names: NDArray[np.object_]


class LeafNumbering:
    """Keeps the labels that it last met, since most files repeat them. Threads may share it."""

    def __init__(self) -> None:
        self._known: _Known | None = None

    def numbered(
        self, tokens: Tokens, labels: Integers, taxa: Taxa
    ) -> tuple[NDArray[np.object_], Indices]:
        """The distinct names and then the empty one, and the place there of each label's token."""
        missing = labels == NO_TOKEN
        texts = tokens.words.take(pa.array(labels, mask=missing if missing.any() else None))
        texts, known = texts.fill_null(""), self._known
        places = compute.index_in(texts, known.labels) if known and known.taxa is taxa else None
        if known is None or places is None or places.null_count:
            encoded = texts.dictionary_encode()
            places, names = encoded.indices, list(map(taxa.name_of, encoded.dictionary.to_pylist()))
            if None in names:
                token = labels[(places.to_numpy() == names.index(None)).argmax()]
                reason = f"the leaf {tokens.spelling(token)} is not among the taxa that it lists."
                raise tokens.fault(token, reason)
            known = self._known = _Known(taxa, encoded.dictionary, *_in_order(names))
        return known.names, known.numbers.take(places.to_numpy())


def _in_order(names: list[str | None]) -> tuple[Indices, NDArray[np.object_]]:
    """The order is the same for all spellings of the names."""
    table = [*sorted(set(filter(None, names)), key=lambda name: (loosely(name), name)), ""]
    place = {name: place for place, name in enumerate(table)}
    return np.array([place[name or ""] for name in names], np.uint32), np.array(table, object)


_RULE = "so their levels rest on a convention: a node's height is its greatest"
NO_LENGTHS = f"have no branch lengths, {_RULE} number of branches to a leaf"
SOME_LENGTHS = f"have lengths on only some branches, {_RULE} number of branches to a leaf"
NOT_ULTRAMETRIC = f"are not ultrametric, {_RULE} distance to a leaf"
NEGATIVE_LENGTHS = f"have negative branch lengths, {_RULE} distance to a leaf"

# As a share of the height: what files with few decimals show.
_ULTRAMETRIC = 1e-4
_QUOTES = "A label with spaces or any of ( ) [ ] : ; , needs single quotes."


class Nodes(NamedTuple):
    """Of several trees, children first. `labels` and `lengths` are tokens, or `NO_TOKEN`."""

    offsets: Integers
    children: Indices
    labels: Integers
    lengths: Integers

    def flagged(self, flags: Flags) -> Integers:
        """How many of each tree's nodes are flagged."""
        return np.add.reduceat(flags, self.offsets[:-1], dtype=np.int64)

    def spread(self, by_tree: Flags) -> Flags:
        return np.repeat(by_tree, np.diff(self.offsets))

    def tree_of(self, node: int) -> int:
        return int(self.offsets.searchsorted(node, "right")) - 1


class ParsedTrees(NamedTuple):
    """Not yet checked. A leaf's number is its place in `names`, of which the last is empty."""

    block: TreeBlock
    names: NDArray[np.object_]
    # For each tree, any convention that its levels rest on.
    conventions: list[str]


def nodes_of(tokens: Tokens, firsts: Sequence[int]) -> Nodes:
    """The nodes of the trees that start at these tokens. A cut tree may end anywhere."""
    most = len(tokens.kinds)
    offsets, children = np.zeros(len(firsts) + 1, np.int64), np.empty(most, np.uint32)
    labels, lengths = np.empty((2, most), np.int64)
    starts, stack = np.array(firsts, np.int64), np.empty(most + 1, np.uint32)
    fault = find_nodes(tokens.kinds, starts, offsets, children, labels, lengths, stack)
    if fault != NO_TOKEN and tokens.kinds[fault] != SEMICOLON:
        found = tokens.spelling(fault)[:40]
        advice = "Each tree ends with a semicolon. " if found == "(" else ""
        raise tokens.fault(fault, f"{found!r} is out of place. {advice}{_QUOTES}")
    if fault != NO_TOKEN and not tokens.is_cut:
        raise tokens.fault(fault, f"a tree ends with a ')' or a length still to come. {_QUOTES}")
    count = offsets[-1]
    return Nodes(offsets, children[:count], labels[:count], lengths[:count])


def trees_of(
    tokens: Tokens, firsts: Sequence[int], taxa: Taxa, numbering: LeafNumbering
) -> ParsedTrees:
    nodes = nodes_of(tokens, firsts)
    is_leaf = nodes.children == 0
    sizes = nodes.flagged(is_leaf)
    if sizes.min() < 2:
        raise tokens.fault(firsts[int(sizes.argmin())], "a tree has one leaf, and it needs two.")
    block = blank_block(np.concatenate([[0], sizes.cumsum()]))
    names, block.leaves[:] = numbering.numbered(tokens, nodes.labels.compress(is_leaf), taxa)
    lengths, conventions = _lengths(tokens, nodes, firsts)
    spreads = fill_merges(
        (nodes.offsets, nodes.children, lengths),
        block.offsets,
        block.leaves,
        block.merges,
        block.heights,
        block.added,
    )
    has_lengths = conventions == ""
    shortest = np.minimum.reduceat(lengths, nodes.offsets[:-1])
    conventions[has_lengths & (spreads > _ULTRAMETRIC)] = NOT_ULTRAMETRIC
    conventions[shortest < np.minimum(-TIE * block.heights[block.offsets[1:] - 2], 0)] = (
        NEGATIVE_LENGTHS
    )
    if block.heights.min() < 0:
        _lift_to_zero(block)
    return ParsedTrees(block, names, conventions.tolist())


def _lift_to_zero(block: TreeBlock) -> None:
    """No node lies below its leaves. Heights that only rounding took below zero are left alone."""
    lowest, highest = (
        f.reduceat(block.heights, block.offsets[:-1]) for f in (np.minimum, np.maximum)
    )
    is_sunk = np.repeat(lowest < -ROUNDING * np.maximum(highest, 1), block.sizes)
    block.heights[is_sunk & (block.heights < 0)] = 0


def _lengths(
    tokens: Tokens, nodes: Nodes, firsts: Sequence[int]
) -> tuple[Floats, NDArray[np.object_]]:
    """The length above each node; in a tree that lacks some, each branch counts 1."""
    roots, is_leaf = nodes.offsets[1:] - 1, nodes.children == 0
    is_given = nodes.lengths != NO_TOKEN
    lengths = np.full(len(is_given), np.nan)
    lengths[is_given] = _numbers(tokens, nodes.lengths[is_given])
    lengths[roots], is_given[roots] = 0, False
    conventions = np.full(len(roots), "", object)
    if np.isfinite(lengths).all():
        return lengths, conventions
    given, on_leaves = nodes.flagged(is_given), nodes.flagged(is_given & is_leaf)
    # Programs leave out many lengths. A single tip without one is more likely a slip.
    lacks_some = given < np.diff(nodes.offsets) - 1
    is_topology = lacks_some & (on_leaves != nodes.flagged(is_leaf) - 1)
    conventions[is_topology] = SOME_LENGTHS
    conventions[given == 0] = NO_LENGTHS
    lengths = np.where(nodes.spread(is_topology), nodes.children != 1, lengths)
    if not (is_finite := np.isfinite(lengths)).all():
        raise _no_length(tokens, nodes, int(is_finite.argmin()), firsts)
    return lengths, conventions


def _numbers(tokens: Tokens, which: Integers) -> Floats:
    words = tokens.words.take(which)
    try:
        numbers: Floats = words.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:  # which does not say where
        numbers = np.empty(len(which))
        for at, word in enumerate(words.to_pylist()):
            try:
                numbers[at] = float(word)
            except ValueError:
                reason = f"the branch length {word[:40]!r} is not a number. {_QUOTES}"
                raise tokens.fault(which[at], reason) from None
    return numbers


def _no_length(tokens: Tokens, nodes: Nodes, node: int, firsts: Sequence[int]) -> InputError:
    label, length = nodes.labels[node], nodes.lengths[node]
    is_named_leaf = nodes.children[node] == 0 and label != NO_TOKEN
    branch = f"the branch to {tokens.spelling(label)!r}" if is_named_leaf else "a branch"
    return tokens.fault(
        max(label, length, firsts[nodes.tree_of(node)]),
        f"{branch} has no finite length. Give every tip a length, or none.",
    )
