"""Exporting and printing a stability study."""

import dendropy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hsim_dist as hs
from hsim_dist.errors import HsimWarning, InputError
from tests.jobs.stability.test_numbers import QUIET
from tests.oracles import stability as oracle

OUTLIER = "[bold]it's (far)[/x]"


@pytest.fixture(scope="module")
def study():
    """Three blobs and a far outlier."""
    data = (
        np.random.default_rng(0).normal(size=(61, 6))
        + 8 * np.eye(3).repeat(2, 1)[np.arange(61) % 3]
    )
    data[60] = -40
    frame = pd.DataFrame(data, index=[*(f"s{row}" for row in range(60)), OUTLIER])
    return hs.stability(frame, levels="2-6", replicates=60, null_sets=5, multiscale=True, **QUIET)


def exported(result, path, **options):
    hs.export(result, path, **options)
    return path


def support_in(path):
    nodes = dendropy.Tree.get(path=path, schema="newick").internal_nodes()
    return {
        frozenset(leaf.taxon.label for leaf in node.leaf_iter()): float(node.label)
        for node in nodes
        if node.label
    }


def test_the_cluster_table_has_a_row_for_each_cluster_of_each_level(study, tmp_path):
    table = pd.read_csv(exported(study, tmp_path / "clusters.csv")).set_index(["k", "cluster"])
    assert len(table) == 2 + 3 + 4 + 5 + 6
    assert_allclose(table, study[list(table)].to_dataframe().dropna(), rtol=1e-14)
    assert {"cluster_size", "cluster_jaccard", "dissolved", "recovered"} < set(table)


@pytest.mark.parametrize(
    ("options", "levels"), [({}, [4]), ({"levels": "2"}, [2]), ({"levels": "all"}, range(2, 7))]
)
def test_leaves_are_at_the_suggested_k_or_those_chosen(study, tmp_path, options, levels):
    table = pd.read_parquet(exported(study, tmp_path / "x.parquet", table="leaves", **options))
    assert table.leaf.tolist() == study.leaf.values.tolist() * len(levels)
    assert_array_equal(table.cluster, study.membership.sel(k=levels).values.ravel())
    assert_array_equal(table.leaf_stability, study.leaf_stability.sel(k=levels).values.ravel())


def test_the_clade_table_has_the_linkage_and_its_support(study, tmp_path):
    table = pd.read_parquet(exported(study, tmp_path / "x.parquet", table="clades"))
    assert_array_equal(table[["left", "right", "height", "size"]], study.linkage)
    assert_array_equal(table.si, study.si)


@pytest.mark.parametrize(("support", "name"), [(None, "au"), ("bp", "bp")])
def test_newick_labels_each_clade_with_its_support(study, tmp_path, support, name):
    found = support_in(exported(study, tmp_path / "tree.nwk", support=support))
    clades = [frozenset(study.leaf.values[[*c]]) for c in oracle.clades(study.linkage.values)]
    assert_allclose([found[clade] for clade in clades], study[name], atol=5.1e-5)


def test_without_clade_support_clusters_get_their_highest_jaccard(study, tmp_path):
    with pytest.warns(HsimWarning, match="only clusters have support"):
        path = exported(study.drop_vars(["au", "bp", "si", "clade_frequency"]), tmp_path / "x.nwk")
    expected = {}
    for k in study.k.values:
        for number, members in enumerate(oracle.clusters(range(61), study.linkage.values, k)):
            names, value = frozenset(study.leaf.values[[*members]]), study.cluster_jaccard.sel(k=k)
            if len(names) > 1:
                expected[names] = max(expected.get(names, 0), float(value[number]))
    assert support_in(path) == pytest.approx(expected, abs=5.1e-5)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x.csv", {"table": "leaves"}, "suggests no k"),
        ("x.csv", {"levels": "9"}, "does not have k = 9"),
        ("x.csv", {"support": "au"}, "support does not apply"),
        ("x.nwk", {"table": "leaves"}, "table does not apply"),
        ("x.nwk", {"support": "si"}, "has no si"),
        ("x.npz", {}, "or its tree as .nwk"),
    ],
)
def test_an_impossible_export_is_refused(study, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        exported(study.drop_vars("si").assign_attrs(suggested_k=0), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
