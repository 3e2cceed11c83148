"""Exporting a consensus."""

import dendropy
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hsim_dist as hs
from tests.jobs.consensus.samples import QUIET, alike_trees, clades_in, read_newick
from tests.report.samples import quietly

TREES = alike_trees(9, 14)


@pytest.fixture(scope="module")
def result():
    return hs.consensus(TREES, levels="2-4", **QUIET)


def nodes_in(path):
    nodes = dendropy.Tree.get(path=path, schema="newick", rooting="force-rooted").internal_nodes()
    return {frozenset(leaf.taxon.label for leaf in node.leaf_iter()): node for node in nodes}


@pytest.mark.parametrize("support", [None, "clade_transfer"])
def test_newick_has_the_majority_clades_alone_with_their_support(result, tmp_path, support):
    hs.export(result, tmp_path / "tree.nwk", support=support)
    values = result[support or "clade_frequency"].values
    rows = zip(clades_in(result), values, result.clade_tied.values, strict=True)
    nodes = nodes_in(tmp_path / "tree.nwk")
    assert {clade: float(node.label) for clade, node in nodes.items()} == pytest.approx(
        {clade: value for clade, value, is_tied in rows if not is_tied}, abs=1e-4
    )
    assert max(len(node.child_nodes()) for node in nodes.values()) > 2
    lengths = dict(zip(clades_in(result)[:-1], result.clade_length.values, strict=False))
    for clade in nodes.keys() & lengths.keys():
        assert nodes[clade].edge.length == pytest.approx(lengths[clade])


def test_a_reference_keeps_its_heights(tmp_path):
    hs.export(hs.consensus(TREES, levels=2, reference="t0", **QUIET), tmp_path / "tree.nwk")
    assert_allclose(hs.read_trees(tmp_path / "tree.nwk")[0].linkage[:, 2], TREES[0].linkage[:, 2])


def exported(folder, text, **options):
    (folder / "trees.nwk").write_text(text)
    hs.export(hs.consensus(folder / "trees.nwk", **options, **QUIET), folder / "tree.nwk")
    tree = dendropy.Tree.get(path=folder / "tree.nwk", schema="newick")
    return {
        "".join(sorted(leaf.taxon.label for leaf in node.leaf_iter())): node.edge.length
        for node in tree.nodes()[1:]
    }


@pytest.mark.parametrize(
    ("options", "lengths"),
    [
        ({}, {"A": 2, "B": 4, "C": 2, "D": 4, "AB": 2, "CD": 3}),
        ({"unrooted": True}, {"A": 2, "B": 4, "C": 2, "D": 4, "CD": 5}),
        (
            {"unrooted": True, "summary_tree": "mcc"},
            {"A": 2, "B": 4, "C": 2, "D": 4, "AB": 2.5, "CD": 2.5},
        ),
        ({"reference": "trees.nwk"}, {"A": 1, "B": 5, "C": 2, "D": 3, "AB": 1, "CD": 1}),
    ],
)
def test_a_summary_tree_has_mean_lengths_and_a_reference_its_own(tmp_path, options, lengths):
    first = "((A:1,B:5):1,(C:2,D:3):1);"
    if "reference" in options:
        options = {"reference": tmp_path / "first.nwk"}
        options["reference"].write_text(first)
    assert exported(tmp_path, f"{first}\n((A:3,B:3):3,(C:2,D:5):5);", **options) == lengths


def test_the_leaves_at_a_height_are_exported_at_the_suggested_level(tmp_path):
    result = hs.consensus(TREES, height=1.5, **QUIET)
    hs.export(result, tmp_path / "out.csv", table="leaves")
    found, level = pd.read_csv(tmp_path / "out.csv"), result.sel(k=result.suggested_k)
    assert found.cluster.tolist() == level.membership.values.tolist()
    assert set(found.tied) == {level.tied.item()}
    hs.export(result, tmp_path / "out.csv", metrics="pac")
    assert_allclose(pd.read_csv(tmp_path / "out.csv").pac, [result.pac])


@pytest.mark.parametrize(
    ("table", "index", "columns"),
    [
        (None, ["k", "cluster"], ["cluster_size", "cluster_consensus"]),
        ("leaves", ["k", "leaf"], ["leaf_consensus", "leaf_transfers"]),
        ("clades", ["clade"], ["clade_frequency", "clade_transfer"]),
    ],
)
def test_tables_hold_the_results_values(result, tmp_path, table, index, columns):
    hs.export(result, tmp_path / "out.csv", table=table)
    found = pd.read_csv(tmp_path / "out.csv").set_index(index)[columns].dropna(how="all")
    expected = result[columns].to_dataframe(index)[columns].dropna(how="all")
    assert found.index.tolist() == expected.index.tolist()
    assert_allclose(found, expected)


def test_the_matrix_is_exported_as_any_variable_is(result, tmp_path):
    hs.export(result, tmp_path / "out.csv", metrics="consensus_matrix", levels=3)
    found = pd.read_csv(tmp_path / "out.csv").consensus_matrix
    assert_allclose(found, result.consensus_matrix.sel(k=3).values.ravel(), rtol=1e-7)


def test_what_a_consensus_lacks_is_named(result, tmp_path):
    with pytest.raises(hs.InputError, match=r"no au\. Choose from: clade_frequency, clade_tr"):
        hs.export(result, tmp_path / "tree.nwk", support="au")
    resampled = hs.consensus(alike_trees(4, 14, share=0.8), levels=2, **QUIET)
    for name, options in [("tree.nwk", {}), ("clades.csv", {"table": "clades"})]:
        with pytest.raises(hs.InputError, match="Run it with a reference"):
            hs.export(resampled, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("summary_tree", ["majority", "mcc"])
def test_no_length_is_made_up_where_a_tree_lacks_them(tmp_path, ignoring, summary_tree):
    ignoring("convention")
    ignoring("shape alone")
    text = "((A:1,B:5):1,(C:2,D:3):1);" * 2 + "((A,B),(C,D));"
    with pytest.warns(hs.HsimWarning, match="without branch lengths, because 1 of the trees"):
        assert set(exported(tmp_path, text, summary_tree=summary_tree).values()) == {None}


def test_a_negative_branch_at_the_root_keeps_its_length(tmp_path, ignoring):
    ignoring("convention")
    lengths = exported(tmp_path, "(((A:1,B:1):1,C:1):-3,D:1);", summary_tree="mcc", unrooted=True)
    assert lengths["ABC"] + lengths["D"] == -2


def test_a_tree_without_weight_is_never_the_most_credible(tmp_path):
    shapes = ["(((A,B),C),((D,E),F))", "(((A,B),C),((D,F),E))", "(((A,C),B),((D,E),F))"]
    lines = (f"[&W {min(at, 1)}] {shape};" for at, shape in enumerate(shapes))
    trees = read_newick(tmp_path, *lines)
    result = quietly(hs.consensus, trees, summary_tree="mcc")
    assert result.attrs["mcc_tree"] == trees[1].name
