"""From the tokens of trees to their merges and leaves, many trees at a time."""

import re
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
from hsim_dist.kernels.parsing.newick import COLON, NO_TOKEN, SEMICOLON, find_nodes
from hsim_dist.trees.block import TreeBlock, blank_block
from hsim_dist.trees.leaves import without_case_or_underscores
from hsim_dist.trees.linkage import ROUNDING


class _Known(NamedTuple):
    """The labels that were last met. `numbers` has each one's place in `names`."""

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
        """Give the distinct names and then the empty one, and each label's place among them."""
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
    """Sort the names in an order that neither case nor underscores change."""
    distinct = set(filter(None, names))
    table = [*sorted(distinct, key=lambda name: (without_case_or_underscores(name), name)), ""]
    place = {name: place for place, name in enumerate(table)}
    return np.array([place[name or ""] for name in names], np.uint32), np.array(table, object)


_RULE = "so their levels rest on a convention: a node's height is its greatest"
NO_LENGTHS = f"have no branch lengths, {_RULE} number of branches to a leaf"
SOME_LENGTHS = f"have lengths on only some branches, {_RULE} number of branches to a leaf"
NEGATIVE_LENGTHS = f"have negative branch lengths, {_RULE} distance to a leaf"

_DECIMALS = re.compile(r"\d+([eE][-+]?\d+)?")
_DECIMAL_POINTS = "Write branch lengths with decimal points."
_QUOTES = "A label with spaces or any of ( ) [ ] : ; , needs single quotes."


class Nodes(NamedTuple):
    """The nodes of several trees, children first. `labels` and `lengths` are tokens."""

    offsets: Integers
    children: Indices
    labels: Integers
    lengths: Integers

    def flagged(self, flags: Flags) -> Integers:
        """Count each tree's flagged nodes."""
        return np.add.reduceat(flags, self.offsets[:-1], dtype=np.int64)

    def by_node(self, by_tree: Flags) -> Flags:
        """Repeat each tree's flag for its nodes."""
        return np.repeat(by_tree, np.diff(self.offsets))

    def tree_of(self, node: int) -> int:
        """Find the tree that a node is in."""
        return int(self.offsets.searchsorted(node, "right")) - 1


class ParsedTrees(NamedTuple):
    """Trees that are not yet checked. A leaf's number is its place in `names`."""

    block: TreeBlock
    names: NDArray[np.object_]
    # For each tree, any convention that its levels rest on.
    conventions: list[str]
    # The names of the nodes with one child, such as sampled ancestors, which are no leaves.
    ancestors: list[str]


def nodes_of(tokens: Tokens, firsts: Sequence[int]) -> Nodes:
    """Parse the trees that start at these tokens. A cut tree may end anywhere."""
    most = len(tokens.kinds)
    offsets, children = np.zeros(len(firsts) + 1, np.int64), np.empty(most, np.uint32)
    labels, lengths = np.empty((2, most), np.int64)
    starts, stack = np.array(firsts, np.int64), np.empty(most + 1, np.uint32)
    fault = find_nodes(tokens.kinds, starts, offsets, children, labels, lengths, stack)
    if fault != NO_TOKEN and tokens.kinds[fault] != SEMICOLON:
        found = tokens.spelling(fault)[:40]
        advice = {
            "(": f"Each tree ends with a semicolon. {_QUOTES}",
            ":": f"A branch has only one length. {_QUOTES}",
            ",": f"Look for a ')' too many, or for decimal commas. {_QUOTES}",
        }.get(found, _QUOTES)
        raise tokens.fault(fault, f"{found!r} is out of place. {advice}")
    if fault != NO_TOKEN and not tokens.is_cut:
        raise tokens.fault(fault, f"a tree ends with a ')' or a length still to come. {_QUOTES}")
    count = offsets[-1]
    return Nodes(offsets, children[:count], labels[:count], lengths[:count])


def trees_of(
    tokens: Tokens, firsts: Sequence[int], taxa: Taxa, numbering: LeafNumbering
) -> ParsedTrees:
    """Turn the trees that start at these tokens into a block."""
    nodes = nodes_of(tokens, firsts)
    is_leaf = nodes.children == 0
    sizes = nodes.flagged(is_leaf)
    if sizes.min() < 2:
        raise tokens.fault(firsts[int(sizes.argmin())], "a tree has one leaf, and it needs two.")
    _refuse_decimal_commas(tokens, nodes)
    block = blank_block(np.concatenate([[0], sizes.cumsum()]), ["lengths"])
    assert block.lengths is not None
    names, block.leaves[:] = numbering.numbered(tokens, nodes.labels.compress(is_leaf), taxa)
    steps, given, conventions = _lengths(tokens, nodes, firsts)
    outputs = block.merges, block.heights, block.added, block.lengths
    fill_merges((nodes.offsets, nodes.children, steps, given), block.offsets, block.leaves, outputs)
    if (has_none := conventions == NO_LENGTHS).any():
        block.lengths[np.repeat(has_none, sizes)] = np.nan
    shortest = np.minimum.reduceat(steps, nodes.offsets[:-1])
    rounding = np.minimum(-TIE * block.heights[block.offsets[1:] - 2], 0)
    conventions[shortest < rounding] = NEGATIVE_LENGTHS
    if block.heights.min() < 0:
        _lift_to_zero(block)
    return ParsedTrees(block, names, conventions.tolist(), _ancestors(tokens, nodes, taxa))


def _refuse_decimal_commas(tokens: Tokens, nodes: Nodes) -> None:
    """Refuse a:0,11, which would be a branch of length 0 and a leaf 11 without a length."""
    is_leaf, has_length = nodes.children == 0, nodes.lengths != NO_TOKEN
    if not (is_bare := is_leaf & ~has_length & (nodes.labels > 2)).any():
        return
    labels = nodes.labels[is_bare & nodes.by_node(nodes.flagged(is_leaf & has_length) > 0)]
    for label in labels[tokens.kinds[labels - 3] == COLON].tolist():
        whole, decimals = tokens.spelling(label - 2), tokens.spelling(label)
        if whole.lstrip("+-").isdigit() and _DECIMALS.fullmatch(decimals):
            reason = f"the length {whole},{decimals} has a decimal comma. {_DECIMAL_POINTS}"
            raise tokens.fault(label - 2, reason)


def _ancestors(tokens: Tokens, nodes: Nodes, taxa: Taxa) -> list[str]:
    """Name the nodes with one child. A number that stands for no taxon is a support value."""
    labels = nodes.labels[nodes.children == 1]
    texts = tokens.words.take(labels[labels != NO_TOKEN]).unique().to_pylist()
    return [
        taxa.names.get(text, text)
        for text in texts
        if text in taxa.names or text.strip("0123456789./")
    ]


def _lift_to_zero(block: TreeBlock) -> None:
    """Raise the nodes that lie below their leaves by more than rounding."""
    lowest, highest = (
        f.reduceat(block.heights, block.offsets[:-1]) for f in (np.minimum, np.maximum)
    )
    is_sunk = np.repeat(lowest < -ROUNDING * np.maximum(highest, 1), block.sizes)
    block.heights[is_sunk & (block.heights < 0)] = 0


def _lengths(
    tokens: Tokens, nodes: Nodes, firsts: Sequence[int]
) -> tuple[Floats, Floats, NDArray[np.object_]]:
    """Give each node's length for the heights and its length as given, and each tree's convention.

    In a tree that lacks some lengths, each branch counts 1 towards the heights.
    """
    roots, is_leaf = nodes.offsets[1:] - 1, nodes.children == 0
    is_given = nodes.lengths != NO_TOKEN
    lengths = np.full(len(is_given), np.nan)
    lengths[is_given] = _numbers(tokens, nodes.lengths[is_given])
    lengths[roots], is_given[roots] = 0, False
    conventions = np.full(len(roots), "", object)
    if np.isfinite(lengths).all():
        return lengths, lengths, conventions
    given, on_leaves = nodes.flagged(is_given), nodes.flagged(is_given & is_leaf)
    # Programs leave out many lengths. A single tip without one is more likely a slip.
    lacks_some = given < np.diff(nodes.offsets) - 1
    is_topology = lacks_some & (on_leaves != nodes.flagged(is_leaf) - 1)
    conventions[is_topology] = SOME_LENGTHS
    conventions[given == 0] = NO_LENGTHS
    steps = np.where(nodes.by_node(is_topology), nodes.children != 1, lengths)
    if not (is_finite := np.isfinite(steps)).all():
        raise _no_length(tokens, nodes, int(is_finite.argmin()), firsts)
    return steps, np.where(np.isinf(lengths), np.nan, lengths), conventions


def _numbers(tokens: Tokens, which: Integers) -> Floats:
    words = tokens.words.take(which)
    try:
        numbers: Floats = words.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:  # It does not say where.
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
