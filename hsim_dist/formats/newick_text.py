"""Writing trees as Newick and NEXUS, in forms that ape, ete3, DendroPy and FigTree read."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import parse_qsl, quote

import numpy as np

from hsim_dist.arrays import Floats
from hsim_dist.errors import InputError
from hsim_dist.trees.tree import (
    FILE,
    LOST_LENGTHS,
    NO_HEIGHTS,
    POSITIONAL_LEAVES,
    RANKS,
    SAMPLER,
    UNROOTED,
    WEIGHT,
    Attribute,
    Tree,
    added_merges,
    attributes_to_store,
    describe,
    has_root_polytomy,
    is_marked,
    leaf_count,
)

UNNAMED_LEAVES = ("leaves", "unnamed")

# Newick has no place for a tree's name or attributes. An NHX comment after the root is the one
# kind of comment that all four programs accept.
_NOTES_START, _NOTE = "&&NHX:", "hsim_"
_NOTED_MARKS = (NO_HEIGHTS, POSITIONAL_LEAVES, UNROOTED, LOST_LENGTHS)
_NOTED_TEXTS, _NOTED_NUMBERS = (FILE, SAMPLER), {RANKS: int, WEIGHT: float}
# Exports made before trees kept their lengths have this comment before the tree.
_EARLIER_NOTES_START = "hsim "

# ape and ete3 keep quotes as part of a name, so only the names that must have them get them.
_PLAIN_IN_NEWICK = re.compile(r"""[^\s()\[\]{}:;,'"=\\]+""")
_PLAIN_IN_NEXUS = re.compile(r"[\w.|]+")


def newick_text(
    tree: Tree,
    node_labels: Sequence[object] | None = None,
    lengths: bool = True,
    leaf_labels: Sequence[str] | None = None,
) -> str:
    """Write one tree with its semicolon. Unnamed leaves get their numbers.

    `node_labels` has a text, or None, to follow each linkage row, and `leaf_labels` one to stand
    for each leaf. Rows that only make a polytomy binary are left out, with their labels.
    """
    n = leaf_count(tree)
    if leaf_labels is None:
        leaf_labels = [_quoted(str(name), _PLAIN_IN_NEWICK) for name in tree.leaves or range(n)]
    inner = [None] * (n - 1) if node_labels is None else node_labels
    ends = [*leaf_labels, *(")" if label is None else f"){label}" for label in inner)]
    if lengths:
        for node, length in enumerate(_lengths_of(tree).tolist()):
            ends[node] += "" if math.isnan(length) else f":{length!r}"
    pairs, added = tree.linkage[:, :2].astype(np.int64).tolist(), added_merges(tree).tolist()
    pieces: list[str] = []
    to_write: list[str | int] = [";", 2 * n - 2]
    while to_write:
        item = to_write.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif item < n:
            pieces.append(ends[item])
        else:
            left, right = pairs[item - n]
            to_write += (
                [right, ",", left] if added[item - n] else [ends[item], right, ",", left, "("]
            )
    return "".join(pieces)


def file_text(
    trees: Iterable[Tree],
    is_nexus: bool,
    taxa: Sequence[str],
    same_leaves: bool,
    supports: Mapping[str, Floats] | None = None,
) -> Iterator[str]:
    """Write a file of trees. `taxa` is all their leaves.

    A result's tree has `supports` on its nodes. Other trees have notes by which they are read back.
    """
    # ape takes every tree of a file with a TRANSLATE table to have all the taxa.
    numbers = {name: str(number) for number, name in enumerate(taxa, 1)} if same_leaves else {}
    if is_nexus:
        yield _nexus_start(taxa, same_leaves)
    for tree in trees:
        labels = None
        if is_nexus:
            leaves = tree.leaves or map(str, range(leaf_count(tree)))
            labels = [numbers.get(name) or _quoted(name, _PLAIN_IN_NEXUS) for name in leaves]
        if supports is None:
            text = _noted_text(tree, labels)
        else:
            text = newick_text(tree, _node_labels(supports, is_nexus), _has_lengths(tree), labels)
        yield _tree_command(tree, text) if is_nexus else f"{text}\n"
    if is_nexus:
        yield "END;\n"


def read_notes(comment: str) -> dict[str, Attribute] | None:
    """Read the name and attributes that an export noted. Any other comment gives None."""
    notes: dict[str, Attribute]
    if comment.startswith(_EARLIER_NOTES_START):
        notes = dict(parse_qsl(comment.removeprefix(_EARLIER_NOTES_START)))
        is_lost = FILE in notes and not is_marked(notes, NO_HEIGHTS)
        return notes | dict([LOST_LENGTHS]) if is_lost else notes
    if not comment.startswith(_NOTES_START) or _NOTE not in comment:
        return None
    pairs = parse_qsl(comment, separator=":")
    texts = {key.removeprefix(_NOTE): text for key, text in pairs if key.startswith(_NOTE)}
    return {key: _NOTED_NUMBERS.get(key, str)(text) for key, text in texts.items()}


def _noted_text(tree: Tree, leaf_labels: Sequence[str] | None) -> str:
    attrs = attributes_to_store(tree)
    notes: dict[str, Attribute] = {} if tree.name is None else {"name": tree.name}
    notes.update(mark for mark in _NOTED_MARKS if is_marked(attrs, mark))
    notes.update((key, attrs[key]) for key in _NOTED_TEXTS if key in attrs)
    for key, kind in _NOTED_NUMBERS.items():
        if type(attrs.get(key)) in (int, kind):
            notes[key] = attrs[key]
    if tree.leaves is None:
        notes.update([UNNAMED_LEAVES])
    # Where row numbers stand in for a linkage's heights, they keep the order of its merges.
    text = newick_text(tree, None, _has_lengths(tree) or FILE not in attrs, leaf_labels)
    comment = ":".join(f"{_NOTE}{key}={quote(str(value), safe='')}" for key, value in notes.items())
    return f"{text[:-1]}[{_NOTES_START}{comment}];" if notes else text


def _has_lengths(tree: Tree) -> bool:
    return tree.lengths is not None or not is_marked(tree.attrs, NO_HEIGHTS)


def _lengths_of(tree: Tree) -> Floats:
    if (own := tree.lengths) is not None:
        return own
    heights = np.concatenate([np.zeros(leaf_count(tree)), tree.linkage[:, 2]])
    if not np.isfinite(heights).all():
        raise InputError(
            f"{describe(tree)} has infinite heights, which Newick cannot hold. Use .npz."
        )
    parent_heights = np.empty(len(heights) - 1)
    parent_heights[tree.linkage[:, :2].astype(np.int64)] = tree.linkage[:, 2:3]
    return parent_heights - heights[:-1]


def _node_labels(supports: Mapping[str, Floats], is_annotated: bool) -> list[str]:
    """Label each node with the first of the supports, and annotate it with them all."""
    labels = []
    for values in zip(*(each.tolist() for each in supports.values()), strict=True):
        pairs = zip(supports, values, strict=True)
        notes = ",".join(f"{name}={value:.6g}" for name, value in pairs if not math.isnan(value))
        label = "" if math.isnan(values[0]) else f"{values[0]:.4f}"
        labels.append(f"{label}[&{notes}]" if notes and is_annotated else label)
    return labels


def _nexus_start(taxa: Sequence[str], has_table: bool) -> str:
    names = [_quoted(name, _PLAIN_IN_NEXUS) for name in taxa]
    listed = "".join(f"\t\t{name}\n" for name in names)
    table = ",\n".join(f"\t\t{number}\t{name}" for number, name in enumerate(names, 1))
    return (
        f"#NEXUS\nBEGIN TAXA;\n\tDIMENSIONS NTAX={len(names)};\n\tTAXLABELS\n{listed}\t;\nEND;\n"
        "BEGIN TREES;\n" + (f"\tTRANSLATE\n{table}\n\t;\n" if has_table else "")
    )


def _tree_command(tree: Tree, text: str) -> str:
    # ape takes the first = and ; on the line for the command's own. The notes keep the exact name.
    name = re.sub(r"[^\w.|]", "_", tree.name or "tree1")
    # Over two children at the root may be a polytomy, or the way to save an unrooted tree.
    rooting = "" if has_root_polytomy(tree) else " [&R]"
    rooting = " [&U]" if is_marked(tree.attrs, UNROOTED) else rooting
    is_weighted = type(tree.attrs.get(WEIGHT)) in (int, float)
    weight = f" [&W {tree.attrs[WEIGHT]}]" if is_weighted else ""
    return f"\tTREE {name} ={rooting}{weight} {text}\n"


def _quoted(name: str, plain: re.Pattern[str]) -> str:
    return name if plain.fullmatch(name) else "'" + name.replace("'", "''") + "'"
