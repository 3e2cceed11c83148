"""Newick files, NEXUS files and samplers' traces, streamed."""

from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import numpy as np

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import open_text, stem_of
from hsim_dist.formats.newick_text import OWN_COMMENT, UNNAMED_LEAVES
from hsim_dist.formats.readers import statements
from hsim_dist.formats.readers.branches import (
    NO_LENGTHS,
    SOME_LENGTHS,
    LeafNumbering,
    ParsedTrees,
    nodes_of,
    trees_of,
)
from hsim_dist.formats.readers.choice import NEXUS, TRACE
from hsim_dist.formats.readers.found import Found
from hsim_dist.formats.readers.statements import (
    Commands,
    Origin,
    Taxa,
    Tokens,
    tokens_in,
    trace_statements,
)
from hsim_dist.kernels.linkage import first_unsound_tree
from hsim_dist.limits import MAX_LEAVES
from hsim_dist.trees.tree import FILE, NO_HEIGHTS, UNROOTED, PickedLeaves, is_marked

_THREADS = 2


class _Heading(NamedTuple):
    """What a file says of a tree, and the token at which the tree starts."""

    first: int
    name: str
    comments: list[str]
    taxa: Taxa


class _ParsedText(NamedTuple):
    """With `is_sound`, each tree has distinct, named leaves and passes every other check."""

    headings: list[_Heading]
    trees: ParsedTrees
    is_sound: bool


def read_newick(path: Path, format: str) -> Iterator[Found]:
    conventions: Counter[str] = Counter()
    times_named: dict[str, int] = {}
    for headings, (block, names, rests_on), is_sound in _batches(path, format):
        conventions.update(rests_on)
        linkages, offsets = block.linkages(), block.offsets.tolist()
        has_polytomy = np.logical_or.reduceat(block.added, block.offsets[:-1]).tolist()
        for tree, heading in enumerate(headings):
            first, stop = offsets[tree], offsets[tree + 1]
            attrs, own_name = _attributes(heading, rests_on[tree], path)
            # Copies, so that the few trees which thinning keeps do not hold on to the others.
            found = Found(
                linkages[first : stop - 1].copy(),
                own_name or _not_repeated(heading.name, times_named),
                PickedLeaves(names, block.leaves[first:stop].copy()),
                attrs,
                bool(own_name),
                block.added[first : stop - 1].copy() if has_polytomy[tree] else None,
            )
            yield found if is_sound and UNNAMED_LEAVES[0] not in attrs else _to_be_checked(found)
    for convention, times in conventions.items():
        if convention:
            warn(f"{path}: {times:,} of {conventions.total():,} trees {convention}.")


def _batches(path: Path, format: str) -> Iterator[_ParsedText]:
    """Threads parse a few batches ahead, since the kernels and Arrow release the GIL."""
    numbering = LeafNumbering()
    ahead: deque[Future[_ParsedText]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for tokens, headings in _trees_in(path, format):
            ahead.append(pool.submit(_batch, tokens, headings, numbering))
            if len(ahead) > _THREADS:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _batch(tokens: Tokens, headings: list[_Heading], numbering: LeafNumbering) -> _ParsedText:
    trees = trees_of(tokens, [heading.first for heading in headings], headings[0].taxa, numbering)
    block, named = trees.block, len(trees.names) - 1
    columns = block.offsets, block.merges, block.heights, block.added, block.leaves
    is_in_bounds = bool(block.heights.min() >= 0 and block.sizes.max() <= MAX_LEAVES)
    is_sound = is_in_bounds and first_unsound_tree(*columns, named, block.counts) < 0
    return _ParsedText(headings, trees, is_sound)


def count_trees(path: Path, format: str) -> int:
    """Of the whole trees, without parsing them."""
    return sum(len(some) for tokens, some in _headings_in(path, format) if not tokens.is_cut)


def _trees_in(path: Path, format: str) -> Iterator[tuple[Tokens, list[_Heading]]]:
    count = 0
    for tokens, headings in _headings_in(path, format):
        if not tokens.is_cut:
            count += len(headings)
            yield tokens, headings
            continue
        nodes_of(tokens, [headings[0].first])  # any other fault is still one
        if not count:
            raise tokens.fault(
                headings[0].first,
                "its only tree starts, but the file is cut off before the tree's semicolon.",
            )
        warn(
            f"{path} is cut off in the middle of its last tree, as a running sampler's file is. "
            f"That tree, which has no semicolon, is left out; whole trees read: {count:,}."
        )


def _headings_in(path: Path, format: str) -> Iterator[tuple[Tokens, list[_Heading]]]:
    """Runs of trees whose labels have the same meaning."""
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
    format, stem = tokens.origin.format, stem_of(tokens.origin.path)
    for statement in tokens.statements():
        first, name = statement.body, None
        if format == NEXUS:
            name = commands.tree_name(tokens, statement)
        elif format == TRACE:
            name = "_".join([stem, *statement.words])
        elif statement.words or tokens.has_tree(statement):
            first, name = statement.first, ""
        if name is not None:
            name = "" if name == "UNTITLED" else name  # ape's word for no name
            yield _Heading(first, name, statement.comments, commands.taxa)


def _attributes(heading: _Heading, convention: str, path: Path) -> tuple[dict[str, Any], str]:
    """Also the name that the tree had when this product exported it, if it did."""
    attrs = {FILE: path.name}
    for comment in heading.comments:
        if comment.startswith(OWN_COMMENT):
            attrs.pop(FILE, "")
            attrs.update(parse_qsl(comment.removeprefix(OWN_COMMENT)))
        elif comment.strip() in ("&U", "&u"):
            attrs.update([UNROOTED])
    if convention in (NO_LENGTHS, SOME_LENGTHS):
        attrs.update([NO_HEIGHTS])
    return attrs, attrs.pop("name", "")


def _not_repeated(name: str, times_named: dict[str, int]) -> str:
    """A file's second `gen.0` is `gen.0#2`."""
    new = name
    while name and new in times_named:
        times_named[name] += 1
        new = f"{name}#{times_named[name]}"
    times_named[new] = 1
    return new


def _to_be_checked(found: Found) -> Found:
    """The tree in the plain form that any reader gives, so that `Tree` judges it."""
    assert isinstance(found.leaves, PickedLeaves)
    merges, leaves = found.merges[:, :3].copy(), found.leaves.names[found.leaves.places].tolist()
    attrs = dict(found.attrs)
    if is_marked(attrs, UNNAMED_LEAVES):
        del attrs[UNNAMED_LEAVES[0]]
        if set(leaves) != set(map(str, range(len(leaves)))):
            raise InputError(f"Tree {found.name!r} should have numbers from 0 for its leaves.")
        node_ids = np.r_[list(map(int, leaves)), len(leaves) : 2 * len(leaves)]
        merges[:, :2] = node_ids[merges[:, :2].astype(int)]
        leaves = []
    return found._replace(merges=merges, leaves=leaves if any(leaves) else None, attrs=attrs)
