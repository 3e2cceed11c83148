"""Tables of every kind, through whole jobs."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import cophenet, linkage

import hsim_dist as hs
from hsim_dist.clustering.table import Table
from hsim_dist.jobs.input_table import read_as_before, table_inputs
from hsim_dist.store.location import locate
from hsim_dist.store.manifest import ResultManifest

DATA = Path(__file__).parents[1] / "data" / "distances"
R = pd.read_csv(DATA / "answers.csv")


@pytest.mark.parametrize(
    ("file", "distance", "answer"),
    [("mixed", "gower", "gower_from_csv"), ("numbers", "euclidean", "euclidean")],
)
def test_build_links_the_distances_of_r(tmp_path, file, distance, answer):
    options = {"methods": "average", "distances": distance, "missing": "pairwise"}
    (tree,) = hs.build(DATA / f"{file}.csv", tmp_path / "trees", **options)
    np.testing.assert_allclose(cophenet(tree.linkage), cophenet(linkage(R[answer], "average")))


def test_anndata_is_clustered_on_its_chosen_columns_and_the_choice_is_recorded(tmp_path):
    counts = np.random.default_rng(0).gamma([1, 30, 2, 50, 1, 40], size=(30, 6))
    cells = anndata.AnnData(sparse.csr_matrix(counts))
    (tree,) = hs.build(cells, tmp_path / "trees", methods="ward", top_variance=3)
    np.testing.assert_allclose(cophenet(tree.linkage), cophenet(linkage(counts[:, 1::2], "ward")))
    with pytest.raises(hs.InputError, match="top_variance is 3 there and 4 here"):
        hs.build(cells, tmp_path / "trees", methods="ward", top_variance=4)


@pytest.mark.parametrize(("first_format", "leaves"), [(1, None), (2, ("a", "b"))])
def test_a_store_of_format_1_keeps_its_numbered_leaves(tmp_path, first_format, leaves):
    inputs = table_inputs(Table(np.eye(2), 2), locate(tmp_path), None)
    earlier = ResultManifest(kind="stability", first_format=first_format, inputs=inputs)
    assert read_as_before(Table(np.eye(2), 2, ("a", "b")), earlier).leaves == leaves
