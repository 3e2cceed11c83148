import sys

import numpy as np
import pytest

from hsim_dist import HsimError, Tree, read_trees
from hsim_dist.formats.newick_text import newick_text
from tests.formats.samples import AVERAGE, FIXTURES, chain, clusters, tied_levels


def test_a_polytomy_is_tied(write):
    (tree,) = read_trees(write("t.nwk", "((a:1,b:1,c:1):1,d:2);"))
    assert clusters(tree, 2) == {"abc", "d"}
    assert tied_levels(tree) == [3]


def test_merges_go_in_order_of_height(write):
    (tree,) = read_trees(write("t.txt", "((a:3,b:3):1,(((c:1):1,d:2)95:1):1):7;"))
    assert tree.linkage[:, 2].tolist() == [2, 3, 4]
    assert clusters(tree, 3) == {"a", "b", "cd"}


def test_rounding_in_sums_does_not_hide_a_tie(write):
    text = "(((a:0.1,b:0.1):0.2,c:0.3):1,(d:0.3,e:0.3):1);"
    assert tied_levels(read_trees(write("t.nwk", text))[0]) == [3]


def test_quotes_comments_and_several_trees(write):
    text = "[&R] (('it''s (x)':1[&rate={1,2}],a_b:1)[;]:1,\r\n (A_b:1.5,007:1.5):.5);(x:1,y:1);"
    first, second = read_trees(write("runs.tre.gz", text, "utf-8-sig"))
    assert first.leaves == ("it's (x)", "a_b", "A_b", "007")
    assert (first.name, second.name, second.leaves) == ("runs_0", "runs_1", ("x", "y"))


def test_nexus_from_ape():
    average, complete = read_trees(FIXTURES / "ape.nex")
    assert (average.name, complete.name) == ("average", "complete")
    assert clusters(average, 3) == {"ab", "cd", "e"}
    assert average.linkage[:, 2].tolist() == (AVERAGE[:, 2] / 2).tolist()


def test_a_translate_table_whose_names_are_numbers(write):
    text = (
        "#nexus\nbegin trees; translate 1 3, 2 'b c', 3 1; tree t [&l=1] = ((1:1,2:1):1,3:2);end;"
    )
    assert read_trees(write("run.t", text))[0].leaves == ("3", "b c", "1")


def test_numbers_in_nexus_are_names_unless_the_file_lists_its_taxa(write):
    trees = (
        "begin trees; tree UNTITLED = ((3:1,1:1):1,2:2); tree UNTITLED = ((2:1,3:1):1,1:2); end;"
    )
    first, second = read_trees(write("p.nex", f"#NEXUS\n{trees}"))
    assert (first.leaves, second.leaves) == (tuple("312"), tuple("231"))
    assert (first.name, second.name) == ("p_0", "p_1")
    taxa = "#NEXUS\nbegin taxa; dimensions ntax=3; taxlabels a b c; end;\n"
    assert read_trees(write("p.nex", taxa + trees))[0].leaves == tuple("cab")
    for text in (
        taxa + trees.replace("3", "4"),
        "#NEXUS\n" + trees.replace("trees;", "trees; translate 1 a, 2 b;"),
    ):
        with pytest.raises(HsimError, match="not among the taxa"):
            read_trees(write("p.nex", text))


def test_nexus_cut_short_anywhere_gives_whole_trees_or_a_message(write):
    text = (FIXTURES / "ape.nex").read_text()
    for end in range(1, text.index(";\n\tTREE * complete") + 1, 3):
        with pytest.raises(HsimError):
            read_trees(write("cut.nex", text[:end]))


@pytest.mark.parametrize(
    ("text", "convention", "pair"),
    [
        ("(((a,b),c),d);", "no branch lengths", "ab"),
        ("(((a:3,b:3):-1,c:2):2,d:4);", "negative branch lengths", "ab"),
    ],
)
def test_a_convention_is_announced_once(write, text, convention, pair):
    with pytest.warns(UserWarning, match=f"3 of 3 trees .*{convention}") as notices:
        trees = read_trees(write("t.nwk", text * 3))
    assert len(notices) == 1
    assert pair in clusters(trees[0], 3)
    assert ("heights" in trees[0].attrs) == (convention == "no branch lengths")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("((a:1,b:1):1,c:2", "cannot be read as Newick"),
        ("((a:1,b:1):1,c:2));", "cannot be read as Newick"),
        ("(a b:1,c:1);", "single quotes"),
        ("((a:1,b):1,c:2);", "branch to 'b'"),
        ("(a:nan,b:1);", "no finite length"),
        ("(a:1,a:1);", "'a' 2 times"),
        ("(a:1,:1);", "has no name"),
        ("(a:1);", "one leaf"),
        ("((a:0,11,b:0,12):0,21,(c:0,13,d:0,14):0,22);", "0,11 has a decimal comma"),
        ("((a:1,b:1):1,5e-05,c:2);", "decimal comma"),
        ("#NEXUS begin trees; translate 1 a, 2 b; tree t = (1:0,5,2:0,25);", "decimal comma"),
        ("((a,b):0,4,(c,d):2,5);", "0,4 has a decimal comma"),
        ("((a,b)0,95,(c,d)1,0);", "0,95 has a decimal comma"),
        ("((a:0.1,b:0.2)0,95:0.3,c:1);", "0,95 has a decimal comma"),
        ("(A:1:95,B:1);", "only one length"),
        ("(chr1:100-200:0.1,b:1);", "single quotes"),
        ("b:1),(c:1,d:1);", "out of place"),
        ("[&W -1] (a:1,b:1);", "weight '-1'"),
        ("[&W 1/0] (a:1,b:1);", "weight '1/0'"),
    ],
)
def test_faults_are_refused(write, text, reason):
    with pytest.raises(HsimError, match=reason):
        read_trees(write("t.nwk", text))


def test_a_long_chain_needs_no_recursion(write):
    limit = sys.getrecursionlimit()
    (tree,) = read_trees(write("chain.nwk", newick_text(Tree(chain(20_000)))))
    assert np.array_equal(tree.linkage[:, 2:], chain(20_000)[:, 2:])
    assert tree.leaves[np.bincount(tree.cut(2)).argmin()] == "19999"
    assert sys.getrecursionlimit() == limit


def test_lengths_are_those_of_the_file(write):
    text = "((A:1,B:5):1,((C:2):1,D:3,E:0.25):1.5):9;((a:1,b:1):1,c:2);"
    uneven, ultrametric = read_trees(write("t.nwk", text))
    assert uneven.lengths[:5].tolist() == [1, 5, 3, 3, 0.25]
    assert sorted(uneven.lengths[5:]) == [0, 1, 1.5]
    assert ultrametric.lengths is None


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("OG1: T;\nOG2: T;\n", ["OG1", "OG2"]),
        ("OG1\tT;\nOG2\tT;\n", ["OG1", "OG2"]),
        ("7 T;\ngene 8 = [&R] T;", ["7", "gene 8"]),
        ("3 1\nT;", ["t"]),
        (" 3\t2\r\n\r\nT;\r\nT;", ["t_0", "t_1"]),
        ("1\nbest: T;", ["best"]),
        ("T", ["t"]),
        ("T:0.0\n\n", ["t"]),
    ],
)
def test_names_and_counts_may_come_before_trees(write, text, names):
    trees = read_trees(write("t.txt", text.replace("T", "((a:1,b:1):1,c:2)")))
    assert [(tree.name, tree.leaves) for tree in trees] == [(name, tuple("abc")) for name in names]


def test_weights_are_kept(write):
    lines = "".join(f"tree t = {mark} (a:1,b:1);" for mark in ("[&W 0.9]", "[&U][&w 1/4]", ""))
    trees = read_trees(write("t.nex", f"#NEXUS\nbegin trees; {lines} end;"))
    assert [tree.attrs.get("tree_weight") for tree in trees] == [0.9, 0.25, None]


@pytest.mark.parametrize(
    "text",
    [
        "(((a:1)F:1,b:2):1,((c:1,d:1)Clade:1)95:1);",
        "#NEXUS begin trees; translate 1 a, 2 b, 3 F; tree t = ((1:1)3:1,2:2);",
    ],
)
def test_a_sampled_ancestor_is_named(write, text):
    with pytest.warns(UserWarning, match="left out: 'F'. "):
        read_trees(write("t.nwk", text))


def test_advice_on_an_encoding_needs_no_option(write):
    with pytest.raises(HsimError, match="Save it as UTF-8") as refusal:
        read_trees(write("t.nex", "#NEXUS [é] begin trees; tree t = (a:1,b:1); end;", "cp1252"))
    assert "encoding" not in str(refusal.value).partition("is not")[2]


@pytest.mark.parametrize(
    "text",
    [
        "((1,2)1,3);",
        "((a:1,b:1):1,7:2);",
        "((a,b)95,7);",
        "((a,b)1,4711);",
        "((a,b)0,'12');",
        "((1,2):1,3);",
    ],
)
def test_a_number_that_can_be_a_leaf_is_one(write, ignoring, text):
    ignoring("rest on a convention")
    assert len(read_trees(write("t.nwk", text))[0].leaves) == 3


@pytest.mark.parametrize("mark", ["[&W0.9]", "[&U &W 0.9]", "[&U,&W=0.9]"])
def test_a_weight_is_read_however_it_is_spaced_and_a_burn_in_of_such_trees_is_named(write, mark):
    with pytest.warns(UserWarning, match="has weighted trees"):
        (tree,) = read_trees(write("t.nwk", f"{mark} (a:1,b:1);" * 2), burn_in=1)
    assert tree.attrs["tree_weight"] == 0.9
