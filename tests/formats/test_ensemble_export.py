import zipfile

import dendropy
import numpy as np
import pytest
from zarr.storage import MemoryStore

import hsim_dist as hs
from hsim_dist import HsimError, Tree, read_trees
from tests.formats.samples import AVERAGE, DATA, chain, clusters

AWKWARD = ["=1+1", 'say "a"', "it's [x]", "é,\n;", " 007"]
TREES = [
    Tree(AVERAGE, AWKWARD, "=a/b [c] 'd' &e", {"replicate": 3, "kept": True, "r": 0.5}),
    Tree(AVERAGE[:, :2], AWKWARD, "Z"),
    Tree(chain(5), name="unnamed leaves"),
]


def export_ensemble(trees, path):
    hs.export(hs.write_ensemble(MemoryStore(), trees), path)
    return path


def described(tree):
    return tree.name, tree.leaves, tree.attrs, tree.linkage.tolist()


@pytest.mark.parametrize("trees", [TREES[:2], TREES[2:]])
def test_npz_keeps_everything(tmp_path, trees):
    back = read_trees(export_ensemble(trees, tmp_path / "out.npz"))
    assert list(map(described, back)) == list(map(described, trees))


@pytest.mark.parametrize("name", ["out.nwk", "out.nex"])
def test_text_keeps_names_levels_and_heights(tmp_path, name):
    first, second = read_trees(export_ensemble(TREES[:2], tmp_path / name))
    for back, tree in ((first, TREES[0]), (second, TREES[1])):
        assert back.name == tree.name
        assert back.linkage[:, 2].tolist() == tree.linkage[:, 2].tolist()
        assert all(clusters(back, k) == clusters(tree, k) for k in range(1, 6))
    assert second.attrs == {"heights": "row numbers"}
    (third,) = read_trees(export_ensemble(TREES[2:], tmp_path / name))
    assert described(third) == described(TREES[2])


def test_newick_warns_of_falling_merges(tmp_path):
    with pytest.warns(UserWarning, match="for 'centroid'"):
        export_ensemble(read_trees(DATA / "wine_trees.rds"), tmp_path / "out.nwk")


def test_a_failed_export_loses_nothing(write):
    path = write("out.nwk", "earlier")
    with pytest.raises(HsimError, match="infinite heights"):
        export_ensemble([Tree([[0, 1, 1]]), Tree([[0, 1, np.inf]])], path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_one_very_long_name_does_not_pad_the_others(tmp_path):
    tree = Tree(chain(500), ["x" * 100_000, *map(str, range(499))])
    export_ensemble([tree], tmp_path / "out.npz")
    with zipfile.ZipFile(tmp_path / "out.npz") as archive:
        assert sum(member.file_size for member in archive.infolist()) < 200_000
    assert read_trees(tmp_path / "out.npz")[0].leaves == tree.leaves


UNEVEN = "((A:0.25,B_b:5):1,(C-1:2,D:3,E:1e-07):0.1);\n"
UNEVEN += "[&U][&W 0.5] ((A:1,C-1:-2):0.3,B_b:1,(D:1,E:2):0);"


def lengths_by_clade(tree):
    return {
        frozenset(leaf.taxon.label for leaf in node.leaf_iter()): node.edge.length
        for node in tree.nodes()
    }


def read_by_dendropy(path):
    schema = "nexus" if path.suffix == ".nex" else "newick"
    trees = dendropy.TreeList.get(path=path, schema=schema, preserve_underscores=True)
    return list(map(lengths_by_clade, trees))


@pytest.mark.parametrize("name", ["out.nwk", "out.nex", "out.npz"])
def test_lengths_weights_and_rooting_survive_a_store_and_its_export(write, ignoring, name):
    ignoring("negative")
    source = write("in.nwk", UNEVEN)
    path = export_ensemble(trees := read_trees(source), source.with_name(name))
    back = read_trees(path)
    assert [tree.attrs for tree in back] == [tree.attrs for tree in trees]
    assert read_by_dendropy(
        export_ensemble(back, source.with_name("again.nwk"))
    ) == read_by_dendropy(source)
    if name != "out.npz":
        assert read_by_dendropy(path) == read_by_dendropy(source)


def test_newick_has_no_quote_or_comment_that_ape_or_ete3_would_trip_on(write):
    source = write("in.nwk", "[&U] (a_b:1,P-1:2,c:3);")
    assert export_ensemble(read_trees(source), source.with_name("out.nwk")).read_text() == (
        "(a_b:1.0,c:3.0,P-1:2.0)[&&NHX:hsim_name=in:hsim_rooting=unrooted:hsim_file=in.nwk];\n"
    )


@pytest.mark.parametrize("text", ["((a,b),(c,d));", "((a,b):0.4,(c,d):2.0);"])
def test_no_length_is_made_up(write, ignoring, text):
    ignoring("rest on a convention")
    path = write("in.nwk", text)
    assert export_ensemble(read_trees(path), path).read_text().startswith(text[:-1])


def test_unnamed_leaves_keep_their_lengths(tmp_path):
    tree = Tree([[2, 0, 5], [1, 3, 6]], lengths=[5, 2, 3, 1])
    (back,) = read_trees(export_ensemble([tree], tmp_path / "out.nwk"))
    assert (back.leaves, back.lengths.tolist()) == (None, [5, 2, 3, 1])


@pytest.mark.parametrize("name", ["out.nwk", "out.nex", "out.npz"])
def test_lost_lengths_are_announced_however_often_they_are_exported(write, name):
    path = write("old.nwk", "[hsim name=t&file=run.t]((A:5.0,B:5.0):1.0,C:6.0);")
    for _ in range(2):
        with pytest.warns(
            UserWarning, match="lengths of 't' were not kept.*Import the files again"
        ):
            path = export_ensemble(read_trees(path), path.with_name(name))


def test_nexus_has_each_support_as_an_annotation(write):
    trees = read_trees(write("in.nwk", "((a:1,b:2):1,c:1,d:1);" * 3 + "((a:1,c:2):1,b:2,d:1);"))
    path = write("out.nex", "")
    hs.export(hs.consensus(trees, unrooted=True, progress=False), path)
    tree = dendropy.Tree.get(path=path, schema="nexus")
    (pair,) = tree.internal_nodes(exclude_seed_node=True)
    assert (pair.label, pair.annotations.get_value("clade_frequency")) == ("0.7500", "0.75")
    lengths = {leaf.taxon.label: leaf.edge.length for leaf in tree.leaf_nodes()}
    assert (lengths, pair.edge.length) == ({"a": 1, "b": 2, "c": 1.25, "d": 1}, 1)


def test_dendropy_reads_numbers_as_names_where_the_trees_differ_in_their_leaves(tmp_path):
    trees = [Tree(chain(4), leaves) for leaves in ([7, 1, 2, 0], [3, 2, 9, 1])]
    path = export_ensemble(trees, tmp_path / "out.nex")
    for read in (read_by_dendropy(path), ([set(tree.leaves)] for tree in read_trees(path))):
        assert [max(clades, key=len) for clades in read] == [set(tree.leaves) for tree in trees]
