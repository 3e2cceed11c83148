"""Linkages from NumPy, pandas, zarr, R and MATLAB."""

import json
import zipfile

import numcodecs
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy.io import savemat
from sklearn.metrics import adjusted_rand_score, fowlkes_mallows_score

from hsim_dist import HsimError, InputError, Tree, read_trees
from tests.formats.samples import AVERAGE, DATA, FIXTURES, chain

HEADINGS = ["left", "right", "height", "size"]
TEXT_WRITERS = {
    "savetxt": np.savetxt,
    "savetxt header": lambda path, z: np.savetxt(path, z, header=" ".join(HEADINGS[: z.shape[1]])),
    "savetxt commas": lambda path, z: np.savetxt(path, z, "%g", ","),
    "aligned": lambda path, z: np.savetxt(path, z, "%9.3f"),
    "pandas": lambda path, z: pd.DataFrame(z).to_csv(path),
    "no index": lambda path, z: pd.DataFrame(z).to_csv(path, index=False),
    "no header": lambda path, z: pd.DataFrame(z).to_csv(path, header=False),
    "named index": lambda path, z: pd.DataFrame(z).to_csv(path, index_label="step", sep="\t"),
    "decimal comma": lambda path, z: pd.DataFrame(z).to_csv(path, sep=";", decimal=","),
}
# The first column counts up like an index, and the first row is 0, 1, 2 like a header.
LOOKALIKE = np.array([[0, 1, 2, 2], [2, 4, 3, 3], [3, 5, 4, 4]], float)
COUNTING = np.array([[0, 3, 1, 2], [1, 4, 2, 3], [2, 5, 3, 4]], float)


@pytest.mark.parametrize("writer", TEXT_WRITERS)
def test_text_linkages(tmp_path, writer):
    for linkage in (AVERAGE, LOOKALIKE, COUNTING, chain(2), chain(150)):
        for table in (linkage, linkage[:, :3], linkage[:, :3] + [1, 1, 0]):
            TEXT_WRITERS[writer](tmp_path / "run.txt", table)
            (tree,) = read_trees(tmp_path / "run.txt")
            assert tree.linkage.tolist() == linkage.tolist()


def test_a_third_column_of_sizes_is_not_taken_for_heights(write):
    (tree,) = read_trees(write("t.csv", "left,right,size\n0,1,2\n2,5,3\n3,4,2\n6,7,5\n"))
    assert "heights" in tree.attrs
    assert (np.diff(tree.linkage[:, 2]) > 0).all()


def test_small_matrices_beside_a_linkage_are_left_out(tmp_path):
    others = {
        "krange": [[1, 2, 3]],
        "ks": [[2, 3, 4, 5]],
        "counts": np.arange(30).reshape(10, 3) % 4,
    }
    savemat(tmp_path / "run.mat", {"Z": AVERAGE[:, :3] + [1, 1, 0], **others})
    with pytest.warns(UserWarning, match="'krange', 'ks', 'counts'"):
        (tree,) = read_trees(tmp_path / "run.mat")
    assert tree.linkage.tolist() == AVERAGE.tolist()


def test_text_keeps_every_bit_of_a_height(tmp_path):
    linkage = chain(500)
    linkage[:, 2] = np.sort(np.random.default_rng(0).lognormal(size=499))
    np.savetxt(tmp_path / "run.txt.gz", linkage)
    (tree,) = read_trees(tmp_path / "run.txt.gz")
    assert (tree.name, tree.linkage.tolist()) == ("run", linkage.tolist())


@pytest.mark.parametrize(
    "name",
    [
        "single.rds",
        "unlabelled.rds",
        "merge.csv",
        "merge_csv2.csv",
        "merge_table.txt",
        "single.mat",
        "ascii.txt",
        "csvwrite.csv",
    ],
)
def test_files_from_r_and_octave(name):
    (tree,) = read_trees(FIXTURES / name)
    assert tree.linkage.tolist() == AVERAGE.tolist()
    assert tree.name == name.split(".")[0]


def test_r_labels_and_methods():
    trees = {tree.name: tree for tree in read_trees(FIXTURES / "labels.rds")}
    assert trees["factor"].leaves == tuple("edcba")
    assert trees["integer"].leaves == trees["deferred"].leaves == ("11", "12", "13", "14", "15")
    assert trees["named"].leaves == ("NA", "007", "Zürich", "a b", "=1")
    assert trees["two"].linkage.tolist() == [[0, 1, 3, 2]]
    assert trees["two"].attrs == {"method": "complete", "distance": "euclidean"}


@pytest.mark.parametrize(
    ("name", "names", "left_out"),
    [
        ("mixed.rds", ["first", "mixed_1", "more.x", "more.y"], "'failed'"),
        ("workspace.RData", ["hc", "runs_0", "runs_1"], "'frame', 'fit', 'helper'"),
        ("workspace.mat", ["runs_0", "runs_1", "stack_0", "stack_1", "study.average"], "'X'"),
    ],
)
def test_trees_among_other_objects(name, names, left_out):
    with pytest.warns(UserWarning, match=left_out):
        trees = read_trees(FIXTURES / name)
    assert [tree.name for tree in trees] == names
    assert {tree.linkage[-1, 2] for tree in trees} == {24.25, 30}
    assert {tree.leaves for tree in trees} == {tuple("abcde")}


@pytest.mark.parametrize(
    ("name", "reason"), [("clash.rds", "named 'same'"), ("dendrogram.rds", "as.hclust")]
)
def test_r_files_that_are_refused(name, reason):
    with pytest.raises(HsimError, match=reason):
        read_trees(FIXTURES / name)


@pytest.mark.parametrize(("name", "count"), [("wine_trees.rds", 5), ("wine_trees.nwk", 4)])
def test_the_wine_trees_give_the_scores_of_r(name, count):
    methods = ["ward.D2", "average", "complete", "single", "centroid"][:count]
    trees = dict(zip(methods, read_trees(DATA / name), strict=True))
    expected = pd.read_csv(DATA / "wine_levels.csv").query(f"tree_b in {methods}")
    assert len(expected) == 6 * count * (count - 1)
    for row in expected.itertuples():
        a, b = (trees[m].cut(row.k)[np.argsort(trees[m].leaves)] for m in (row.tree_a, row.tree_b))
        assert adjusted_rand_score(a, b) == pytest.approx(row.adjusted_rand, abs=1e-9)
        assert fowlkes_mallows_score(a, b) == pytest.approx(row.fowlkes_mallows, abs=1e-9)


def test_a_stack_in_npy(tmp_path):
    np.save(tmp_path / "runs.npy", [AVERAGE, chain(5)])
    trees = read_trees(tmp_path / "runs.npy")
    assert [tree.name for tree in trees] == ["runs_0", "runs_1"]
    assert trees[1].linkage.tolist() == chain(5).tolist()


@pytest.mark.parametrize(
    ("arrays", "names"),
    [
        ({"ward": AVERAGE, "single": chain(5)}, ["ward", "single"]),
        ({"ward": AVERAGE}, ["ward"]),
        ({"Z": AVERAGE}, ["run"]),
        ({"Z": [AVERAGE, chain(5)], "names": ["p", "q"]}, ["p", "q"]),
    ],
)
def test_names_in_npz(tmp_path, arrays, names):
    np.savez(tmp_path / "run.npz", leaves=list("vwxyz"), **arrays)
    trees = read_trees(tmp_path / "run.npz")
    assert [tree.name for tree in trees] == names
    assert (trees[0].leaves, trees[0].linkage.tolist()) == (tuple("vwxyz"), AVERAGE.tolist())


def test_a_damaged_linkage_among_good_ones_is_refused_not_left_out(tmp_path):
    damaged = AVERAGE.copy()
    damaged[1, 0] = 1.5
    np.savez(tmp_path / "run.npz", good=AVERAGE, bad=damaged)
    with pytest.raises(HsimError, match=r"run\.npz: Tree 'bad', row 1"):
        read_trees(tmp_path / "run.npz")


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_arrays(tmp_path, version):
    stack = np.array([AVERAGE, chain(5), AVERAGE])
    settings = {"zarr_format": version, "attributes": {"leaves": list("abcde")}}
    zarr.create_array(tmp_path / "runs.zarr", data=stack, chunks=(2, 3, 4), **settings)
    trees = read_trees(tmp_path / "runs.zarr")
    assert [tree.linkage.tolist() for tree in trees] == stack.tolist()
    assert (trees[2].name, trees[2].leaves) == ("runs_2", tuple("abcde"))
    zarr.save_group(tmp_path / "group", run10=AVERAGE, run9=chain(5), zarr_format=version)
    assert [tree.name for tree in read_trees(tmp_path / "group")] == ["run9", "run10"]


def test_too_many_trees_are_refused_before_reading(tmp_path):
    zarr.create_array(tmp_path / "big.zarr", shape=(10**7, 1000, 4), dtype=float)
    with pytest.raises(HsimError, match="10,000,000 trees; the limit"):
        read_trees(tmp_path / "big.zarr")


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", AVERAGE.astype(object))
    np.savez(tmp_path / "b.npz", AVERAGE.astype(object))
    pd.to_pickle(AVERAGE, tmp_path / "c.pkl")
    pd.to_pickle(AVERAGE, tmp_path / "d.npy")
    zarr.create_array(
        tmp_path / "e.zarr", shape=(4, 4), dtype=float, zarr_format=2, compressors=numcodecs.Zlib()
    )
    metadata = tmp_path / "e.zarr" / ".zarray"
    metadata.write_text(
        json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": "pickle"}})
    )
    for path in tmp_path.iterdir():
        with pytest.raises(HsimError, match=r"never (read|unpickled)|'pickle'"):
            read_trees(path)


@pytest.mark.parametrize("name", ["single.rds", "workspace.RData", "single.mat", "merge.csv"])
def test_a_file_cut_short_is_refused(tmp_path, name):
    data = (FIXTURES / name).read_bytes()
    (tmp_path / name).write_bytes(data[:-10])
    with pytest.raises(HsimError, match=name):
        read_trees(tmp_path / name)


@pytest.mark.parametrize("saved", ["version2", "version3", "marked"])
def test_r_data_from_windows(saved):
    (tree,) = read_trees(FIXTURES / f"cp1252_{saved}.rds")
    assert (tree.name, tree.leaves) == ("Zürich", ("Zürich", "Škoda", "5 €", "d", "e"))


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 0, 1], [3, 2, 1]])
def test_a_linkage_is_read_by_its_headings(tmp_path, order, index):
    headings = ["parent", "left_child", "right_child", "distance", "size"]
    frame = pd.DataFrame(np.column_stack([range(5, 9), AVERAGE]), columns=headings).iloc[:, order]
    frame = frame[::-1] if "parent" in frame else frame
    frame.to_csv(tmp_path / "z.csv", index=index)
    for tree in (*read_trees(tmp_path / "z.csv"), Tree(frame)):
        assert tree.linkage.tolist() == AVERAGE.tolist()


@pytest.mark.parametrize(
    ("key", "kind", "shape"), [("Z", "<f8", (10**9, 4)), ("leaves", "<U0", (10**9,))]
)
def test_an_archive_that_declares_more_than_it_holds_is_refused(tmp_path, key, kind, shape):
    with zipfile.ZipFile(tmp_path / "z.npz", "w") as zipped, zipped.open(f"{key}.npy", "w") as file:
        header = {"descr": kind, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="declares the shape"):
        read_trees(tmp_path / "z.npz")


def test_other_columns_beside_a_headed_linkage_are_named(tmp_path):
    pd.DataFrame(AVERAGE, columns=HEADINGS).assign(note="x", au=0.5).to_csv(tmp_path / "z.csv")
    with pytest.warns(UserWarning, match="does not have: 'note', 'au'"):
        assert read_trees(tmp_path / "z.csv")[0].linkage.tolist() == AVERAGE.tolist()
