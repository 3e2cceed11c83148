import sys
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from hsim_dist import InputError
from hsim_dist.formats.tables.annotated import read_observations
from tests.formats.tables.shortcuts import content, read

COUNTS = np.random.default_rng(0).poisson(np.linspace(0.05, 2, 40)[::-1], (12, 40))
CELLS = tuple(f"cell{at}" for at in range(12))


def top_columns(counts, count):
    """In whole numbers, so that equal variances are exactly equal."""
    spread = len(counts) * (counts**2).sum(axis=0) - counts.sum(axis=0) ** 2
    return np.sort(np.argsort(-spread, kind="stable")[:count])


@pytest.fixture
def cells():
    return anndata.AnnData(
        sparse.csr_matrix(COUNTS.astype(np.float32)),
        obs=pd.DataFrame({"type": pd.Categorical(["B", "T", None] * 4)}, list(CELLS)),
        var=pd.DataFrame(index=[f"g{at}" for at in range(40)]),
        layers={"doubled": 2.0 * COUNTS},
        obsm={"X_pca": COUNTS[:, :3] / 4},
    )


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_top_variance_takes_the_first_of_equal_variances(form):
    assert content(form(COUNTS)) == (None, COUNTS.tolist())
    for count in range(1, 41):
        expected = COUNTS[:, top_columns(COUNTS, count)]
        assert content(form(COUNTS), top_variance=count)[1] == expected.tolist()


def test_top_variance_comes_before_standardize_and_transpose():
    kept = top_columns(COUNTS, 5)
    expected = content(COUNTS.take(kept, axis=1), standardize=True, transpose=True)[1]
    for data in (COUNTS, sparse.csr_array(COUNTS)):
        found = content(data, top_variance=5, standardize=True, transpose=True)
        assert found == (tuple(map(str, kept)), expected)
    with pytest.warns(UserWarning, match="only 40 features"):
        assert read(COUNTS, top_variance=41).columns == 40


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_variances_pass_over_gaps(form):
    random = np.random.default_rng(1)
    values = COUNTS * random.random(COUNTS.shape)
    values[random.random(COUNTS.shape) < 0.3] = np.nan
    kept = np.sort(np.argsort(-np.nanvar(values, axis=0, ddof=1))[:9])
    table = read(form(values), missing="pairwise", top_variance=9)
    np.testing.assert_array_equal(table.values, values[:, kept])
    row, column = np.argwhere(np.isnan(values))[0]
    with pytest.raises(InputError, match=f"row {row}, column {column} .*missing=.pairwise"):
        read(form(values))


def test_a_sparse_matrix_is_not_made_dense_before_its_columns_are_chosen():
    at = np.arange(5)
    huge = sparse.csr_array((at + 1.0, (at, 1000 * at)), (2_000_000, 50_000))
    tracemalloc.start()
    table = read(huge, top_variance=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
    assert table.values[3:5].tolist() == [[4, 0], [0, 5]]
    with pytest.raises(InputError, match=r"800 GB.*`top_variance"):
        read(huge)


def test_repeated_entries_are_summed_in_a_copy():
    matrix = sparse.csr_array(([1.0, 1, 1.5], [0, 0, 1], [0, 2, 3]))
    assert content(matrix, top_variance=1)[1] == [[2], [0]]
    assert matrix.nnz == 3


def test_anndata_in_memory_in_a_file_and_backed(cells, tmp_path):
    cells.write_h5ad(tmp_path / "c.h5ad")
    cells.copy().write_h5ad(tmp_path / "dense.h5ad", as_dense=["X"])
    cells.write_zarr(tmp_path / "c.zarr")
    backed = anndata.read_h5ad(tmp_path / "c.h5ad", backed="r")
    for data in (cells, tmp_path / "c.h5ad", tmp_path / "dense.h5ad", tmp_path / "c.zarr", backed):
        assert content(data) == (CELLS, COUNTS.tolist())
        assert content(data, layer="doubled")[1] == (2 * COUNTS).tolist()
        assert content(data, use_rep="X_pca") == (CELLS, (COUNTS[:, :3] / 4).tolist())
        assert content(data, ignore_columns="g0,g1")[1] == COUNTS[:, 2:].tolist()
        genes = read(data, top_variance=3, transpose=True).leaves
        assert genes == tuple(f"g{at}" for at in top_columns(COUNTS, 3))
        assert read_observations(data).texts(1) == ["B", "T", ""] * 4
    for view in (cells[2:5], backed[2:5]):
        assert content(view) == (CELLS[2:5], COUNTS[2:5].tolist())
    backed.file.close()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"layer": "double"}, "Did you mean 'doubled'"),
        ({"use_rep": "pca"}, "no entry of obsm 'pca'.*X_pca"),
        ({"id_column": "type"}, "'type': the name is missing"),
        ({"ignore_columns": "g99"}, "no column 'g99'"),
        ({"precomputed": True}, "sparse.*every pair"),
    ],
)
def test_what_anndata_lacks_is_named(cells, options, reason):
    with pytest.raises(InputError, match=reason):
        read(cells, **options)


def test_only_the_chosen_matrix_is_loaded_and_a_huge_one_is_refused(cells, tmp_path):
    cells.write_h5ad(tmp_path / "c.h5ad")
    with h5py.File(tmp_path / "c.h5ad", "a") as file:
        for name in ("layers/huge", "obsp/huge", "uns/huge"):
            file.create_dataset(name, (12, 10**11), "f4", chunks=(1, 1000))
    assert content(tmp_path / "c.h5ad") == (CELLS, COUNTS.tolist())
    with pytest.raises(InputError, match=r"takes 4\.8 TB to read"):
        read(tmp_path / "c.h5ad", layer="huge", top_variance=3)


def test_faults_in_h5ad_files(cells, tmp_path, write, monkeypatch):
    cells.X = None
    cells.write_h5ad(tmp_path / "c.h5ad")
    with pytest.raises(InputError, match=r"no X.*`layer` \('doubled'\)"):
        read(tmp_path / "c.h5ad")
    assert read(tmp_path / "c.h5ad", use_rep="X_pca").columns == 3
    with pytest.raises(InputError, match="cannot be read as an AnnData file"):
        read(write("text.h5ad", "a,b\n"))
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(InputError, match=r"hsim_dist\[anndata\]"):
        read(tmp_path / "c.h5ad")
