"""Leaf names that differ only by underscore and space, or by case."""

import warnings

import pytest

import hsim_dist as hs

MERGES = [[0, 1, 1], [2, 3, 2], [4, 5, 4]]
A = hs.Tree(MERGES, ["Homo_sapiens", "pan", "c", "d"], "a")
B = hs.Tree(MERGES, ["Homo sapiens", "Pan", "c", "d"], "b")


def named():
    return pytest.warns(hs.HsimWarning, match="'Homo_sapiens' and 'Homo sapiens'; 'pan' and 'Pan'")


@pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")
def test_every_way_of_matching_names_them(tmp_path):
    with named():
        hs.similarity_metrics(A, B, levels=[2])
    with named():
        hs.write_ensemble(tmp_path, [A, B])
    with named():
        hs.compare(tmp_path, dry_run=True)
    with named():
        hs.compare([A], against=[B], dry_run=True)


def test_names_that_one_tree_tells_apart_are_different_leaves(tmp_path):
    trees = [hs.Tree(MERGES, leaves) for leaves in ("Bbcd", "bcde", "Bcde")]
    with warnings.catch_warnings(action="error"):
        hs.write_ensemble(tmp_path, trees)
        read = hs.read_trees(tmp_path, loose_names=True)
    assert [tree.leaves for tree in read] == [tree.leaves for tree in trees]


def test_loose_names_take_the_first_spelling_or_the_given_one(tmp_path):
    file = tmp_path / "t.nwk"
    file.write_text("(Homo_sapiens:1,pan:1,c:1);('Homo sapiens':1,c:1,Pan:1);")
    first, second = hs.read_trees(file, loose_names=True)
    assert (first.leaves, second.leaves) == (A.leaves[:3], ("Homo_sapiens", "c", "pan"))
    assert hs.read_trees(file, leaves=B.leaves, loose_names=True)[0].leaves == B.leaves[:3]


def test_names_that_r_renamed_are_near_misses_but_other_signs_are_not(tmp_path):
    file = tmp_path / "t.nwk"
    file.write_text("(P-1:1,'P (2)':1,3c:1,CD4+:1);(P.1:1,P..2.:1,X3c:1,CD4-:1);")
    with pytest.warns(hs.HsimWarning, match="'P-1' and 'P.1'.*'3c' and 'X3c'. To match"):
        hs.write_ensemble(tmp_path / "store", hs.read_trees(file))
    assert hs.read_trees(file, loose_names=True)[1].leaves == ("P-1", "P (2)", "3c", "CD4-")
