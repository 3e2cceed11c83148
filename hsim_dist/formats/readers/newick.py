"""Newick files, NEXUS files and samplers' traces, streamed."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from hsim_dist.arrays import Flags, Floats, Indices, Integers
from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, open_text, stem_of
from hsim_dist.formats.newick_text import UNNAMED_LEAVES, read_notes
from hsim_dist.formats.readers import statements
from hsim_dist.formats.readers.statements import (
    NEWICK,
    NEXUS,
    TRACE,
    Commands,
    Origin,
    Sign,
    Statement,
    Taxa,
    Tokens,
    tokens_in,
    trace_statements,
)
from hsim_dist.formats.tree_names import Found
from hsim_dist.kernels.linkage import first_unsound_tree
from hsim_dist.kernels.parsing import newick as parsing
from hsim_dist.kernels.parsing.newick import NO_TOKEN
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.block import TreeBlock, blank_block
from hsim_dist.trees.leaves import without_case_or_underscores
from hsim_dist.trees.linkage import ROUNDING
from hsim_dist.trees.tree import (
    FILE,
    NO_HEIGHTS,
    SAMPLER,
    UNROOTED,
    WEIGHT,
    Attribute,
    PickedLeaves,
    Tree,
    added_merges,
    is_marked,
)

_THREADS = 2
_WEIGHT_COMMENT = re.compile(r"&W(?=[\s=\d.])[\s=]*(.*)", re.IGNORECASE | re.DOTALL)
_BEFORE_A_MARK = re.compile(r"(?<=^&[RrUu])[\s,]+(?=&)")

_RULE = "so their levels rest on a convention: a node's height is its greatest"
_NO_LENGTHS = f"have no branch lengths, {_RULE} number of branches to a leaf"
_SOME_LENGTHS = f"have lengths on only some branches, {_RULE} number of branches to a leaf"
_NEGATIVE_LENGTHS = f"have negative branch lengths, {_RULE} distance to a leaf"

_DECIMALS = r"\d+([eE][-+]?\d+)?"
_QUOTES = "A label with spaces or any of ( ) [ ] : ; , needs single quotes."


class _Heading(NamedTuple):
    """What a file says of a tree, and the token at which the tree starts."""

    first: int
    name: str
    attrs: dict[str, Attribute]
    # The name comes from this product's own export.
    is_name_chosen: bool
    taxa: Taxa


class _Batch(NamedTuple):
    """Parsed trees. A leaf's number is its place in `names`."""

    headings: list[_Heading]
    block: TreeBlock
    names: NDArray[np.object_]
    # For each tree, any convention that its levels rest on.
    conventions: list[str]
    # The names of the nodes with one child, such as sampled ancestors, which are no leaves.
    ancestors: list[str]
    # Each tree has distinct, named leaves and passes every other check.
    is_sound: bool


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
            places, met = encoded.indices, encoded.dictionary.to_pylist()
            if taxa and (strays := [text for text in met if text.isdigit() and text not in taxa]):
                token = labels[(places.to_numpy() == met.index(strays[0])).argmax()]
                raise tokens.fault(
                    token, f"the leaf {strays[0]} is not among the taxa that it lists."
                )
            names = [taxa.get(text, text) for text in met]
            known = self._known = _Known(taxa, encoded.dictionary, *_in_order(names))
        return known.names, known.numbers.take(places.to_numpy())


def _in_order(names: list[str]) -> tuple[Indices, NDArray[np.object_]]:
    """Sort the names in an order that neither case nor underscores change."""
    distinct = set(filter(None, names))
    table = [*sorted(distinct, key=lambda name: (without_case_or_underscores(name), name)), ""]
    place = {name: place for place, name in enumerate(table)}
    return np.array([place[name] for name in names], np.uint32), np.array(table, object)


def read_newick(path: Path, format: str, numbering: LeafNumbering) -> Iterator[Found]:
    """Read the trees of a file in one of the three text formats. Files may share `numbering`."""
    conventions: Counter[str] = Counter()
    times_named: dict[str, int] = {}
    ancestors: dict[str, None] = {}
    for trees in _batches(path, format, numbering):
        conventions.update(trees.conventions)
        ancestors.update(dict.fromkeys(trees.ancestors))
        for position, (_, name, attrs, is_chosen, _) in enumerate(trees.headings):
            if trees.conventions[position] in (_NO_LENGTHS, _SOME_LENGTHS):
                attrs.update([NO_HEIGHTS])
            name = name if is_chosen else _not_repeated(name, times_named)
            # These are copies, so that the trees which thinning keeps hold on to no others.
            leaves = PickedLeaves(trees.names, trees.block.leaves_of(position).copy())
            tree = trees.block.tree(position, leaves, name, attrs)
            if trees.is_sound and not is_marked(attrs, UNNAMED_LEAVES):
                yield Found(tree, name, is_name_chosen=is_chosen)
            else:
                yield _to_be_checked(tree, is_chosen)
    for convention, times in conventions.items():
        if convention:
            warn(f"{path}: {times:,} of {conventions.total():,} trees {convention}.")
    if ancestors:
        warn(
            f"{path}: named nodes with one child are no leaves, and are left out: "
            f"{listed(ancestors)}. To keep a sampled ancestor, write it as a tip of length 0."
        )


def count_trees(path: Path, format: str) -> int:
    """Count a file's whole trees without parsing them."""
    return sum(len(some) for tokens, some in _headings_in(path, format) if not tokens.is_cut)


def _batches(path: Path, format: str, numbering: LeafNumbering) -> Iterator[_Batch]:
    """Parse a few batches ahead on threads, since the kernels and Arrow release the GIL."""
    texts = _whole_trees_in(path, format)
    # Most files are one batch, and starting a thread would take longer than parsing it.
    yield from (_batch(tokens, headings, numbering) for tokens, headings in islice(texts, 1))
    ahead: deque[Future[_Batch]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for tokens, headings in texts:
            ahead.append(pool.submit(_batch, tokens, headings, numbering))
            if len(ahead) > _THREADS:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _whole_trees_in(path: Path, format: str) -> Iterator[tuple[Tokens, list[_Heading]]]:
    count = 0
    for tokens, headings in _headings_in(path, format):
        if not tokens.is_cut or (format == NEWICK and not count and _is_closed(tokens)):
            count += len(headings)
            yield tokens, headings
            continue
        _nodes_of(tokens, [headings[0].first])  # Any other fault is still one.
        if not count:
            raise tokens.fault(
                headings[0].first,
                "its only tree starts, but the file is cut off before the tree's semicolon.",
            )
        warn(
            f"{path} is cut off in the middle of its last tree, as a running sampler's file is. "
            f"That tree, which has no semicolon, is left out; whole trees read: {count:,}."
        )


def _is_closed(tokens: Tokens) -> bool:
    """Say whether a tree that ends a file lacks nothing but its semicolon."""
    times = np.bincount(tokens.kinds, minlength=parsing.SPACE)
    is_balanced = 0 < times[parsing.OPEN] == times[parsing.CLOSE]
    return bool(is_balanced and tokens.kinds[-2] != parsing.COLON)


def _headings_in(path: Path, format: str) -> Iterator[tuple[Tokens, list[_Heading]]]:
    """Give runs of trees whose labels have the same meaning."""
    commands = Commands()
    with open_text(path) as file:
        if format == TRACE:
            pieces = trace_statements(file, path)
        else:
            pieces = iter(partial(file.read, statements.PIECE), "")
        for tokens in tokens_in(pieces, Origin(path, format)):
            for _, run in groupby(_headings(tokens, commands), lambda heading: heading.taxa):
                yield tokens, list(run)


def _headings(tokens: Tokens, commands: Commands) -> Iterator[_Heading]:
    path, format = tokens.origin.path, tokens.origin.format
    stem, of_file = stem_of(path), {FILE: path.name}
    if format == TRACE:
        of_file[SAMPLER] = "trace"
    for statement in tokens.statements():
        first, name = statement.body, None
        if format == NEXUS:
            name = commands.tree_name(tokens, statement)
        elif format == TRACE:
            name = "_".join([stem, *statement.words])
        elif tokens.has_tree(statement):
            name = _name_before_tree(tokens, statement)
        if name is None and format == NEWICK and statement.words:
            first, name = statement.first, ""  # The parser then finds the fault, and its place.
        if name is not None:
            notes, attrs = _notes_and_marks(tokens, statement)
            attrs = (of_file if notes is None else notes) | attrs
            own_name = str(attrs.pop("name", ""))
            name = own_name or ("" if name == "UNTITLED" else name)  # That is ape's word for none.
            yield _Heading(first, name, attrs, bool(own_name), commands.taxa)


def _name_before_tree(tokens: Tokens, statement: Statement) -> str | None:
    """Read `OG1:`, `OG1 =` or `OG1` before a Newick tree. Other words give None."""
    words = statement.words
    # PAML and PHYLIP put the numbers of taxa and of trees on a line of their own.
    for count, word in enumerate(words[:2], 1):
        after = tokens.places[statement.first + count - 1 : statement.first + count + 1]
        if not word.isdigit():
            break
        if b"\n" in tokens.text[after[0] : after[1]]:
            words = words[count:]
            break
    has_sign = bool(words) and isinstance(words[-1], Sign) and words[-1] in ":="
    words = words[:-1] if has_sign else words
    if any(isinstance(word, Sign) for word in words) or (len(words) > 1 and not has_sign):
        return None
    return " ".join(words)


def _notes_and_marks(
    tokens: Tokens, statement: Statement
) -> tuple[dict[str, Attribute] | None, dict[str, Attribute]]:
    """Give what this product's export noted of a tree, if it did, and its rooting and weight."""
    comments, last = statement.comments, statement.end - 1
    if last > statement.body and tokens.kinds[last] == parsing.COMMENT:
        comments = [*comments, tokens.spelling(last)]
    notes = None
    marks: dict[str, Attribute] = {}
    # One comment may hold several marks, as in [&U &W 0.9].
    for comment in (mark.strip() for whole in comments for mark in _BEFORE_A_MARK.split(whole)):
        if comment in ("&U", "&u"):
            marks.update([UNROOTED])
        elif found := _WEIGHT_COMMENT.match(comment):
            marks[WEIGHT] = _weight(found[1], tokens, statement)
        elif (own := read_notes(comment)) is not None:
            notes = own
    return notes, marks


def _weight(text: str, tokens: Tokens, statement: Statement) -> float:
    """Read a weight, which PAUP* writes as a fraction."""
    try:
        weight = float(Fraction(text.replace(" ", "")) if "/" in text else text)
    except (ValueError, ArithmeticError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        reason = f"a tree has the weight {text[:40]!r}, which is not a number of 0 or more."
        raise tokens.fault(statement.body, reason)
    return weight


def _not_repeated(name: str, times_named: dict[str, int]) -> str:
    """Call a file's second `gen.0` by the name `gen.0#2`."""
    new = name
    while name and new in times_named:
        times_named[name] += 1
        new = f"{name}#{times_named[name]}"
    times_named[new] = 1
    return new


def _to_be_checked(tree: Tree, is_name_chosen: bool) -> Found:
    """Take an unchecked tree apart into the form that any reader gives, so that Tree judges it."""
    merges, lengths, attrs = tree.linkage[:, :3].copy(), tree.lengths, tree.attrs
    leaves = tree.leaves or ()
    if is_marked(attrs, UNNAMED_LEAVES):
        del attrs[UNNAMED_LEAVES[0]]
        if sorted(leaves) != sorted(map(str, range(len(leaves)))):
            raise InputError(f"Tree {tree.name!r} should have numbers from 0 for its leaves.")
        node_ids = np.r_[list(map(int, leaves)), len(leaves) : 2 * len(leaves) - 2].astype(int)
        merges[:, :2] = node_ids[merges[:, :2].astype(int)]
        lengths, leaves = None if lengths is None else lengths[node_ids.argsort()], ()
    names = leaves if any(leaves) else None
    return Found(merges, tree.name or "", names, attrs, is_name_chosen, added_merges(tree), lengths)


class _Nodes(NamedTuple):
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


def _nodes_of(tokens: Tokens, firsts: Sequence[int]) -> _Nodes:
    """Parse the trees that start at these tokens. A cut tree may end anywhere."""
    most = len(tokens.kinds)
    offsets, children = np.zeros(len(firsts) + 1, np.int64), np.empty(most, np.uint32)
    labels, lengths = np.empty((2, most), np.int64)
    starts, stack = np.array(firsts, np.int64), np.empty(most + 1, np.uint32)
    fault = parsing.find_nodes(tokens.kinds, starts, offsets, children, labels, lengths, stack)
    if fault != NO_TOKEN and tokens.kinds[fault] != parsing.SEMICOLON:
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
    return _Nodes(offsets, children[:count], labels[:count], lengths[:count])


def _batch(tokens: Tokens, headings: list[_Heading], numbering: LeafNumbering) -> _Batch:
    """Parse trees whose labels have the same meaning into a block."""
    firsts, taxa = [heading.first for heading in headings], headings[0].taxa
    nodes = _nodes_of(tokens, firsts)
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
    parsing.fill_merges(
        (nodes.offsets, nodes.children, steps, given), block.offsets, block.leaves, outputs
    )
    if (has_none := conventions == _NO_LENGTHS).any():
        block.lengths[np.repeat(has_none, sizes)] = np.nan
    shortest = np.minimum.reduceat(steps, nodes.offsets[:-1])
    rounding = np.minimum(-parsing.TIE * block.heights[block.offsets[1:] - 2], 0)
    conventions[shortest < rounding] = _NEGATIVE_LENGTHS
    if block.heights.min() < 0:
        _lift_to_zero(block)
    columns = block.offsets, block.merges, block.heights, block.added, block.leaves
    is_in_bounds = bool(block.heights.min() >= 0 and sizes.max() <= MAX_LEAVES)
    is_sound = is_in_bounds and first_unsound_tree(*columns, len(names) - 1, block.counts) < 0
    ancestors = _ancestors(tokens, nodes, taxa)
    return _Batch(headings, block, names, conventions.tolist(), ancestors, is_sound)


def _refuse_decimal_commas(tokens: Tokens, nodes: _Nodes) -> None:
    """Refuse a:0,11 and (a,b)0,95, which would be a length or a support of 0, and another leaf."""
    is_leaf, has_length = nodes.children == 0, nodes.lengths != NO_TOKEN
    has_length[nodes.offsets[1:] - 1] = True
    if has_length.all():
        return
    is_named = is_leaf & (nodes.labels != NO_TOKEN)
    before = np.where(is_named & (nodes.labels > 2), tokens.kinds[nodes.labels - 3], parsing.OPEN)
    is_length, is_support = (before == parsing.COLON) & ~has_length, before == parsing.CLOSE

    def spelt(flags: Flags, back: int, pattern: str) -> Flags:
        words, found = tokens.words.take(nodes.labels[flags] - back), flags.copy()
        found[flags] = compute.match_substring_regex(words, f"^({pattern})$").to_numpy(False)
        return found

    is_length = spelt(is_length, 2, r"[-+]?\d+")
    is_support = spelt(is_support, 2, "0") | spelt(spelt(is_support, 2, "1"), 0, "0+")
    if not (is_suspect := spelt(is_length | is_support, 0, _DECIMALS)).any():
        return
    starts = np.frombuffer(tokens.text, np.uint8)[tokens.places[nodes.labels.clip(0)]]
    is_suspect &= ~np.isin(starts, list(b"'\""))
    # Leaves may be numbers, but then some are elsewhere, or they have lengths as the others do.
    has_no_others = nodes.flagged(spelt(is_named, 0, _DECIMALS) & ~is_suspect) == 0
    has_tip_lengths = nodes.flagged(is_leaf & has_length) > 0
    is_wrong = nodes.by_node(has_no_others) | (is_length & nodes.by_node(has_tip_lengths))
    if (is_wrong := is_wrong & is_suspect).any():
        label = int(nodes.labels[is_wrong.argmax()])
        number = f"{tokens.spelling(label - 2)},{tokens.spelling(label)}"
        raise tokens.fault(label - 2, f"{number} has a decimal comma. Write decimal points.")


def _ancestors(tokens: Tokens, nodes: _Nodes, taxa: Taxa) -> list[str]:
    """Name the nodes with one child. A number that stands for no taxon is a support value."""
    labels = nodes.labels[nodes.children == 1]
    texts = tokens.words.take(labels[labels != NO_TOKEN]).unique().to_pylist()
    return [taxa.get(text, text) for text in texts if text in taxa or text.strip("0123456789./")]


def _lift_to_zero(block: TreeBlock) -> None:
    """Raise the nodes that lie below their leaves by more than rounding."""
    lowest = np.minimum.reduceat(block.heights, block.offsets[:-1])
    highest = np.maximum.reduceat(block.heights, block.offsets[:-1])
    is_sunk = np.repeat(lowest < -ROUNDING * np.maximum(highest, 1), block.sizes)
    block.heights[is_sunk & (block.heights < 0)] = 0


def _lengths(
    tokens: Tokens, nodes: _Nodes, firsts: Sequence[int]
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
    conventions[is_topology] = _SOME_LENGTHS
    conventions[given == 0] = _NO_LENGTHS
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


def _no_length(tokens: Tokens, nodes: _Nodes, node: int, firsts: Sequence[int]) -> InputError:
    label, length = nodes.labels[node], nodes.lengths[node]
    is_named_leaf = nodes.children[node] == 0 and label != NO_TOKEN
    branch = f"the branch to {tokens.spelling(label)!r}" if is_named_leaf else "a branch"
    return tokens.fault(
        max(label, length, firsts[int(nodes.offsets.searchsorted(node, "right")) - 1]),
        f"{branch} has no finite length. Give every tip a length, or none.",
    )
