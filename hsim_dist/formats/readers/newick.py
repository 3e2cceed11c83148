"""Newick files, NEXUS files and samplers' traces, streamed."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, open_text, stem_of
from hsim_dist.formats.newick_text import UNNAMED_LEAVES, read_notes
from hsim_dist.formats.readers import statements
from hsim_dist.formats.readers.branches import (
    NO_LENGTHS,
    SOME_LENGTHS,
    LeafNumbering,
    ParsedTrees,
    nodes_of,
    trees_of,
)
from hsim_dist.formats.readers.found import Found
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
from hsim_dist.kernels.linkage import first_unsound_tree
from hsim_dist.kernels.parsing.newick import CLOSE, COLON, COMMENT, OPEN
from hsim_dist.limits import MAX_LEAVES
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
_WEIGHT_COMMENT = re.compile(r"&W[\s=]\s*(.*)", re.IGNORECASE | re.DOTALL)


class _Heading(NamedTuple):
    """What a file says of a tree, and the token at which the tree starts."""

    first: int
    name: str
    attrs: dict[str, Attribute]
    # The name comes from this product's own export.
    is_name_chosen: bool
    taxa: Taxa


class _Batch(NamedTuple):
    """Parsed trees. With `is_sound`, each has distinct, named leaves and passes every check."""

    headings: list[_Heading]
    trees: ParsedTrees
    is_sound: bool


def read_newick(path: Path, format: str, numbering: LeafNumbering) -> Iterator[Found]:
    """Read the trees of a file in one of the three text formats. Files may share `numbering`."""
    conventions: Counter[str] = Counter()
    times_named: dict[str, int] = {}
    ancestors: dict[str, None] = {}
    for headings, trees, is_sound in _batches(path, format, numbering):
        conventions.update(trees.conventions)
        ancestors.update(dict.fromkeys(trees.ancestors))
        for position, (_, name, attrs, is_chosen, _) in enumerate(headings):
            if trees.conventions[position] in (NO_LENGTHS, SOME_LENGTHS):
                attrs.update([NO_HEIGHTS])
            name = name if is_chosen else _not_repeated(name, times_named)
            # These are copies, so that the trees which thinning keeps hold on to no others.
            leaves = PickedLeaves(trees.names, trees.block.leaves_of(position).copy())
            tree = trees.block.tree(position, leaves, name, attrs)
            if is_sound and not is_marked(attrs, UNNAMED_LEAVES):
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


def _batch(tokens: Tokens, headings: list[_Heading], numbering: LeafNumbering) -> _Batch:
    trees = trees_of(tokens, [heading.first for heading in headings], headings[0].taxa, numbering)
    block, named = trees.block, len(trees.names) - 1
    columns = block.offsets, block.merges, block.heights, block.added, block.leaves
    is_in_bounds = bool(block.heights.min() >= 0 and block.sizes.max() <= MAX_LEAVES)
    is_sound = is_in_bounds and first_unsound_tree(*columns, named, block.counts) < 0
    return _Batch(headings, trees, is_sound)


def _whole_trees_in(path: Path, format: str) -> Iterator[tuple[Tokens, list[_Heading]]]:
    count = 0
    for tokens, headings in _headings_in(path, format):
        if not tokens.is_cut or (format == NEWICK and not count and _is_closed(tokens)):
            count += len(headings)
            yield tokens, headings
            continue
        nodes_of(tokens, [headings[0].first])  # Any other fault is still one.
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
    opened, closed = (np.count_nonzero(tokens.kinds == kind) for kind in (OPEN, CLOSE))
    return bool(0 < opened == closed and tokens.kinds[-2] != COLON)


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
    is_command = len(words) > 1 and words[0].upper() == "TREE" and statement.words[-1] == "="
    return " ".join(words[1:] if is_command else words).removeprefix(">")


def _notes_and_marks(
    tokens: Tokens, statement: Statement
) -> tuple[dict[str, Attribute] | None, dict[str, Attribute]]:
    """Give what this product's export noted of a tree, if it did, and its rooting and weight."""
    comments, last = statement.comments, statement.end - 1
    if last > statement.body and tokens.kinds[last] == COMMENT:
        comments = [*comments, tokens.spelling(last)]
    notes = None
    marks: dict[str, Attribute] = {}
    for comment in map(str.strip, comments):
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
