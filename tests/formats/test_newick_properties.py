"""The parser against DendroPy on seeded random trees, and on any bytes at all."""

import random
import re
from collections import Counter

import dendropy
import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.formats.newick_text import newick_text
from hsim_dist.formats.readers import statements
from hsim_dist.trees.tree import added_merges
from tests.oracles.newick import leaves_and_clades, random_tree, spelled

NAMES = [*"abcdefg", "007", "1", "x_y", "it's (a:b);", "Zürich"]
LENGTHS = {
    "none": lambda rng: None,
    "tied and zero": lambda rng: rng.choice([0, 1, 1, 2]),
    "all digits": lambda rng: rng.random() * 10 ** rng.randint(-3, 3),
}


@pytest.fixture(autouse=True)
def _any_convention(ignoring):
    ignoring("rest on a convention|cut off|one child")


def forest(kind, count=60):
    rng = random.Random(kind)
    names = (NAMES[: rng.randint(2, len(NAMES))] for _ in range(count))
    return rng, [random_tree(rng, some, lambda: LENGTHS[kind](rng)) for some in names]


def text_of(rng, trees):
    return "".join(f"{spelled(rng, tree)};\n" for tree in trees)


def rows_of(tree):
    """Each row's leaves, its height, and whether it is a clade."""
    below = [frozenset([name]) for name in tree.leaves]
    for (left, right, height, _), is_added in zip(tree.linkage, added_merges(tree), strict=True):
        below.append(below[int(left)] | below[int(right)])
        yield below[-1], height, not is_added


def clades_of(tree):
    return {leaves: height for leaves, height, is_clade in rows_of(tree) if is_clade}


@pytest.mark.parametrize("piece", [7, 2**20])
@pytest.mark.parametrize("kind", LENGTHS)
def test_leaves_clades_and_heights_are_dendropys(write, monkeypatch, kind, piece):
    monkeypatch.setattr(statements, "PIECE", piece)
    text = text_of(*forest(kind))
    found = [(tree.leaves, clades_of(tree)) for tree in hs.read_trees(write("t.nwk", text))]
    assert found == list(leaves_and_clades(text))


@pytest.mark.parametrize("kind", ["tied and zero", "all digits"])
def test_lengths_are_dendropys(write, kind):
    def by_clade(text):
        for tree in dendropy.TreeList.get(data=text, schema="newick", preserve_underscores=True):
            lengths = Counter()
            for node in tree.nodes():
                leaves = frozenset(leaf.taxon.label for leaf in node.leaf_iter())
                lengths[leaves] += (node.edge.length or 0) * (len(leaves) < len(tree))
            yield dict(lengths)

    text = text_of(*forest(kind))
    written = "".join(map(newick_text, hs.read_trees(write("t.nwk", text))))
    for found, expected in zip(by_clade(written), by_clade(text), strict=True):
        assert found == pytest.approx(expected, rel=1e-14, abs=0)


@pytest.mark.parametrize("kind", LENGTHS)
def test_the_order_of_children_changes_no_merge(write, kind):
    rng, trees = forest(kind)
    first, second = (hs.read_trees(write("t.nwk", text_of(rng, trees))) for _ in range(2))
    assert [tree.leaves for tree in first] != [tree.leaves for tree in second]
    for a, b in zip(first, second, strict=True):
        assert list(rows_of(a)) == list(rows_of(b))


@pytest.mark.parametrize("name", ["out.npz", "out.nwk"])
@pytest.mark.parametrize("kind", ["none", "tied and zero"])
def test_polytomies_come_back_from_an_ensemble_and_its_export(write, tmp_path, kind, name):
    trees = hs.read_trees(write("t.nwk", text_of(*forest(kind, 20))))
    hs.write_ensemble(tmp_path / "store", trees)
    hs.export(tmp_path / "store", tmp_path / name)
    for path in (tmp_path / "store", tmp_path / name):
        for tree, back in zip(trees, hs.read_trees(path), strict=True):
            assert list(rows_of(back)) == list(rows_of(tree))
    for tree in trees:
        ((_, clades),) = leaves_and_clades(newick_text(tree))
        assert clades == clades_of(tree)


@pytest.mark.parametrize("form", ["{}", "#NEXUS\nbegin trees; translate 1 z; tree t = {} end;"])
def test_any_bytes_give_trees_or_a_message_with_a_place(tmp_path, monkeypatch, form):
    monkeypatch.setattr(statements, "PIECE", 16)
    rng, trees = forest("all digits", 200)
    path, outcomes = tmp_path / "t.nwk", set()
    for tree in trees:
        data = bytearray(form.format(text_of(rng, [tree])).encode())
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 3)] = rng.choices(b"(),:;[]'\"= \n-e1\0\xff", k=2)
        path.write_bytes(data)
        try:
            read, message = hs.read_trees(path), ""
        except hs.InputError as error:
            read, message = [], str(error)
        for found in read:
            assert np.array_equal(hs.Tree(found).linkage, found.linkage)  # which checks it afresh
        if message:
            assert re.search(r"at line \d+, column \d+|Tree '|not UTF-8|holds no trees", message)
        outcomes.add(bool(read))
    assert outcomes == {True, False}


@pytest.mark.parametrize("piece", [3, 2**20])
def test_a_fault_is_placed_by_line_and_character(write, monkeypatch, piece):
    monkeypatch.setattr(statements, "PIECE", piece)
    with pytest.raises(hs.InputError, match="line 3, column 16, 'c' is out of place"):
        hs.read_trees(write("t.nwk", "(a,b);\r\n(a,b);\r\n(ü,b); (é,'a b'c);"))
