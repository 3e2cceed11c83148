import zipfile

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
