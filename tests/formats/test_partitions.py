"""Trees from columns of labels."""

import pickle
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

import hsim_dist as hs
from hsim_dist.formats.options import ImportOptions
from hsim_dist.formats.tree_files import import_trees
from hsim_dist.trees.tree import added_merges

TABLE = pd.DataFrame(
    {
        "n_genes": [5, 5, 7, 8, 9],
        "leiden_0.5_s1": pd.Categorical(["1", "1", "0", "0", "0"]),
        "leiden_1_s2": ["1.1", "1.10", "1.1", "-1", "-1"],
    },
    index=list("abcde"),
)


def described(trees):
    return [(tree.name, tree.leaves, tree.cut(height=0).tolist()) for tree in trees]


@pytest.fixture(
    params=["frame", "anndata", "t.csv", "t.tsv", "t.xlsx", "t.parquet", "t.h5ad", "t.zarr"]
)
def table(request, tmp_path):
    path, annotated = tmp_path / request.param, anndata.AnnData(obs=TABLE.copy())
    writers = {
        ".csv": TABLE.to_csv,
        ".tsv": lambda path: TABLE.reset_index(names="cell").to_csv(path, sep="\t", index=False),
        ".xlsx": TABLE.to_excel,
        ".parquet": TABLE.to_parquet,
        ".h5ad": annotated.write_h5ad,
        ".zarr": annotated.write_zarr,
    }
    if not path.suffix:
        return TABLE if request.param == "frame" else annotated
    writers[path.suffix](path)
    return path


def test_every_kind_of_table_gives_the_same_partitions(table):
    trees = hs.read_trees(table, partitions="leiden_{resolution}_s{seed}")
    assert described(trees) == [
        ("leiden_0.5_s1", tuple("abcde"), [0, 0, 1, 1, 1]),
        ("leiden_1_s2", tuple("abcde"), [0, 1, 0, 2, 2]),
    ]
    keys = "resolution", "seed", "ranks"
    assert [[tree.attrs[key] for key in keys] for tree in trees] == [[0.5, 1, 1], [1, 2, 1]]
    assert trees[1].linkage[:, 2].tolist() == [0, 0, 1, 1]


def test_columns_come_in_the_order_asked_for():
    names = [tree.name for tree in hs.read_trees(TABLE, partitions=["leiden_1_s2", "*s[12]"])]
    assert names == ["leiden_1_s2", "leiden_0.5_s1"]


def test_ranks_join_two_leaves_at_the_finest_group_that_they_share():
    rng = np.random.default_rng(0)
    for _ in range(40):
        n, depth = rng.integers(2, 25), rng.integers(1, 4)
        labels = rng.choice(["x", "y", "z", None], (n, depth))
        table = pd.DataFrame(labels, columns=list("abc")[:depth])
        with warnings.catch_warnings(action="ignore"):
            (tree,) = hs.read_trees(table, ranks=list(table))
        expected, clades = np.full((n, n), depth), {frozenset(range(n))}
        for rank in range(depth):
            for row in labels[labels[:, rank] != None]:  # noqa: E711
                group = np.flatnonzero((labels[:, : rank + 1] == row[: rank + 1]).all(axis=1))
                expected[np.ix_(group, group)] = depth - 1 - rank
                clades.add(frozenset(group))
        np.fill_diagonal(expected, 0)
        checked = hs.Tree(pickle.loads(pickle.dumps(tree)))
        assert np.array_equal(squareform(cophenet(checked.linkage.copy())), expected)
        assert np.sum(~added_merges(checked)) == sum(len(clade) > 1 for clade in clades)
        assert tree.attrs == {"ranks": depth}


def test_a_leaf_without_a_label_is_left_out_of_a_partition(write, tmp_path):
    with pytest.warns(hs.HsimWarning) as notices:
        trees = hs.read_trees(write("t.csv", "p,q\n1,u\n1.0,u\n2,v\nn/a,v\n"), partitions="*")
    assert "'n/a' is read as no label" in str(notices[0].message)
    assert "left out of 'p'" in str(notices[1].message)
    assert described(hs.write_ensemble(tmp_path / "store", trees)) == [
        ("p", tuple("012"), [0, 0, 1]),
        ("q", tuple("0123"), [0, 0, 1, 1]),
    ]


@pytest.mark.parametrize(
    ("text", "leaves"),
    [
        ("p\nu\nu\nv\n", None),
        (",p\n0,u\n1,u\n2,v\n", None),
        ('"","id","p"\n"1","a","u"\n"2","b","u"\n"3","c","v"\n', tuple("abc")),
        ("patient;p\n007;u\n12;u\n3;v\n", ("007", "12", "3")),
        ("umap,p\n0.1,u\n0.2,u\n0.3,v\n", None),
        (",customer_id,p\n0,17,u\n1,12,u\n2,15,v\n", ("17", "12", "15")),
        (",customer,p\n2,a,u\n0,b,u\n7,c,v\n", tuple("abc")),
        (",p\n2,u\n0,u\n7,v\n", tuple("207")),
        ("p,sample\nu,a\nu,b\nv,c\n", tuple("abc")),
    ],
)
def test_the_column_that_names_the_leaves(write, text, leaves):
    assert described(hs.read_trees(write("t.csv", text), partitions="p")) == [
        ("p", leaves, [0, 0, 1])
    ]


@pytest.mark.parametrize(
    "text", ["date,sku,p\nmon,17,u\nmon,12,u\nmon,15,v\n", ",p,sku\n0,u,17\n1,u,12\n2,v,15\n"]
)
def test_distinct_numbers_name_the_leaves_with_a_warning_or_by_id_column(write, text):
    expected = [("p", ("17", "12", "15"), [0, 0, 1])]
    with pytest.warns(hs.HsimWarning, match="read from 'sku'"):
        assert described(hs.read_trees(write("t.csv", text), partitions="p")) == expected
    trees = hs.read_trees(write("t.csv", text), partitions="p", id_column="sku")
    assert described(trees) == expected


def test_ids_with_a_repeat_are_not_passed_over_in_silence(write):
    with pytest.warns(hs.HsimWarning, match="'sku' has gaps or repeats"):
        hs.read_trees(write("t.csv", "sku,p\n1,u\n2,u\n3,v\n4,v\n4,v\n"), partitions="p")


def test_a_wildcard_takes_neither_the_index_nor_the_names(write):
    trees = hs.read_trees(write("t.csv", ",cell,p\n0,a,u\n1,b,u\n2,c,v\n"), partitions="*")
    assert described(trees) == [("p", tuple("abc"), [0, 0, 1])]


def test_given_names_name_the_rows_of_a_table_without_any():
    (tree,) = hs.read_trees(pd.DataFrame({"p": [1, 1, 2]}), partitions="p", leaves=[7, 8, 9])
    assert tree.leaves == tuple("789")


@pytest.mark.parametrize(
    ("table", "options", "reason"),
    [
        (TABLE, {}, "`partitions` or `ranks`"),
        (TABLE, {"partitions": "louvain*"}, "no column that matches.*n_genes"),
        (TABLE, {"partitions": "*", "ranks": "n_genes"}, "not both"),
        (TABLE, {"partitions": []}, "at least one column"),
        (TABLE, {"partitions": "{a}_{a}"}, "cannot be"),
        (TABLE, {"ranks": ["n_genes", "n_genes"]}, "twice"),
        (TABLE.set_axis(list("aabcd")), {"ranks": "n_genes"}, "needs its own"),
        (TABLE.assign(x=np.arange(5) / 7 + 0.1), {"partitions": "x"}, "measurements"),
        (TABLE.set_axis(list("aabcd")).reset_index(), {"ranks": "n_genes"}, "needs its own"),
        (TABLE[:1], {"partitions": "n_genes"}, "fewer than two"),
        (TABLE.to_numpy(), {"partitions": "*"}, "no headings"),
    ],
)
def test_refusals(table, options, reason):
    with pytest.raises(hs.InputError, match=reason):
        hs.read_trees(table, **options)


def test_empty_rows_do_not_shift_unnamed_leaves(write):
    with pytest.raises(hs.InputError, match="positions are not clear"):
        hs.read_trees(write("t.csv", "p\nu\n\nu\nv\n"), partitions="p")


def test_ranks_from_fine_to_coarse_get_a_warning():
    with pytest.warns(hs.HsimWarning, match="coarse to fine"):
        hs.read_trees(pd.DataFrame({"g": list("aabc"), "f": list("xxxy")}), ranks=["g", "f"])


def test_a_folder_of_tables_gives_a_tree_a_night_even_if_nothing_changed(tmp_path):
    (folder := tmp_path / "nights").mkdir()
    for night in (9, 10, 11):
        TABLE.to_csv(folder / f"night{night}.csv")
        options = ImportOptions(partitions="n_genes", append=True)
        names = import_trees([str(folder)], tmp_path / "store", options).names
    assert names == [f"night{night}.csv:n_genes" for night in (9, 10, 11)]


@pytest.mark.parametrize("option", ["partitions", "ranks"])
@pytest.mark.parametrize("rows", [3, 300])
def test_a_row_with_a_cell_too_many_is_named(write, option, rows):
    text = "id,a,b\n" + "".join(f"s{at},x,{at % 2}\n" for at in range(rows)) + "last,T, CD4,1\n"
    with pytest.raises((hs.HsimWarning, hs.InputError), match=f"(row|line) {rows + 2}"):
        hs.read_trees(write("t.csv", text), **{option: "a,b"})


def test_a_blank_beside_the_table_is_no_cell(write):
    path = write("t.csv", "id,p,\na,x,\u00a0\nb,x,\nc,y,\n")
    assert described(hs.read_trees(path, partitions="p")) == [("p", tuple("abc"), [0, 0, 1])]


def test_a_matching_column_that_is_taken_for_the_names_is_named(write):
    path = write("t.csv", "otu_100,otu_97\nA,x\nB,x\nC,y\n")
    with pytest.warns(hs.HsimWarning, match="'otu_100' matches `partitions`, but"):
        assert described(hs.read_trees(path, partitions="otu_*")) == [
            ("otu_97", tuple("ABC"), [0, 0, 1])
        ]
