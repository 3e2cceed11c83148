"""The answers of ape, phangorn and ConsensusClusterPlus, from tests/data/consensus/make.R."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs
from tests.jobs.consensus.samples import QUIET, clades_in
from tests.oracles.consensus import split_of
from tests.samples import DATA

pytestmark = pytest.mark.filterwarnings("ignore:.*not ultrametric")

FROM_R = DATA / "consensus"


def by_clade(clades, values, unrooted):
    """Without the root, and without the splits that part one leaf from the rest."""
    leaves = max(clades, key=len)
    return {
        split_of(clade, leaves) if unrooted else clade: value
        for clade, value in zip(clades, values, strict=True)
        if len(clade) < len(leaves) - unrooted and not pd.isna(value)
    }


def r_support(file, column, unrooted):
    table = pd.read_csv(FROM_R / file)
    return by_clade([frozenset(row.split()) for row in table.leaves], table[column], unrooted)


@pytest.mark.parametrize("rooting", ["rooted", "unrooted"])
def test_the_majority_tree_is_that_of_ape(rooting):
    unrooted = rooting == "unrooted"
    result = hs.consensus(hs.read_trees(FROM_R / "trees.nwk"), unrooted=unrooted, **QUIET)
    expected = r_support(f"majority_{rooting}.csv", "frequency", unrooted)
    assert len(expected) > 8
    assert by_clade(clades_in(result), result.clade_frequency.values, unrooted) == pytest.approx(
        expected
    )


def test_transfer_support_is_that_of_phangorn():
    trees = hs.read_trees(FROM_R / "trees.nwk")
    result = hs.consensus(trees, reference=FROM_R / "reference.nwk", unrooted=True, **QUIET)
    found = by_clade(clades_in(result), 100 * result.clade_transfer.values, True)
    assert len(found) == 21
    assert found == pytest.approx(r_support("transfer.csv", "percent", True))


def test_consensus_clusters_are_those_of_consensus_cluster_plus():
    result = hs.consensus(hs.read_trees(FROM_R / "subsampled.nwk"), levels="2-4", **QUIET)
    for k, table in pd.read_csv(FROM_R / "clusters.csv").groupby("k"):
        names = table.leaf.tolist()
        level = result.sel(k=k, leaf=names, leaf_a=names, leaf_b=names)
        assert_allclose(level.consensus_matrix, table[names], atol=1e-6)
        assert adjusted_rand_score(level.membership, table.cluster) == 1
        assert_allclose(level.leaf_consensus, table.leaf_consensus)
        assert_allclose(level.cluster_consensus.values[level.membership], table.cluster_consensus)
