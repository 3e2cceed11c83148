import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hsim_dist import HsimError, Tree, compare, open_ensemble, read_trees, write_ensemble
from hsim_dist.formats import result_tables
from hsim_dist.formats.export import export
from hsim_dist.formats.result_tables import write_tables
from tests.formats.samples import AVERAGE, chain


@pytest.fixture
def result():
    random = np.random.default_rng(0)
    rand = random.normal(size=(7, 3, 3)).astype(np.float32)
    rand[0, 0, 1] = np.nan
    return xr.Dataset(
        {
            "rand": (("k", "tree_a", "tree_b"), rand),
            "cophenetic": (("tree_a", "tree_b"), random.random((3, 3))),
            "tied": (("k", "tree_a"), random.random((7, 3)) < 0.5),
            "rand_summary": (("statistic", "k"), random.random((2, 7))),
        },
        {
            "k": range(2, 9),
            "tree_a": list("abc"),
            "tree_b": list("abc"),
            "statistic": ["mean", "std"],
        },
        {"kind": "comparison", "options": {"metrics": ["rand", "cophenetic"]}},
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("block_rows", [5, 1000])
def test_a_row_for_each_cell(result, tmp_path, monkeypatch, suffix, block_rows):
    monkeypatch.setattr(result_tables, "BLOCK_ROWS", block_rows)
    result["rand"].encoding["chunks"] = (3, 2, 2)
    path = tmp_path / f"out.{suffix}"
    export(result, path, levels="2,4-6,8")
    table = getattr(pd, f"read_{suffix}")(path)
    assert list(table) == ["tree_a", "tree_b", "k", "rand", "cophenetic"]
    expected = result[["rand", "cophenetic"]].sel(k=[2, 4, 5, 6, 8]).to_dataframe()
    table = table.set_index(expected.index.names).sort_index()
    assert table.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(table, expected, rtol=1e-7)


def test_other_variables_and_summaries(result, tmp_path):
    export(result, tmp_path / "tied.csv", metrics="tied")
    assert pd.read_csv(tmp_path / "tied.csv").tied.tolist() == result.tied.values.ravel().tolist()
    summary_only = result.drop_dims("tree_b").assign_attrs(options={"metrics": ["rand"]})
    export(summary_only, tmp_path / "summary.csv")
    assert list(pd.read_csv(tmp_path / "summary.csv")) == ["statistic", "k", "rand_summary"]


def test_a_result_without_levels_gives_a_header(result, tmp_path):
    export(result.isel(k=slice(0)), tmp_path / "out.csv", metrics="rand")
    assert (tmp_path / "out.csv").read_text() == '"tree_a","tree_b","k","rand"\n'


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("out.xlsx", {}, ".csv or .parquet"),
        ("out.csv", {"metrics": "rnd"}, "Did you mean 'rand'"),
        ("out.csv", {"metrics": "rand,rand_summary"}, "file of its own"),
        ("out.csv", {"levels": "5-10"}, "k = 9-10.*2-8"),
    ],
)
def test_bad_options_write_nothing(result, tmp_path, name, options, reason):
    with pytest.raises(HsimError, match=reason):
        export(result, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    block = pd.DataFrame({"name": pd.Categorical(["=A1", "-x", 'a "b"']), "value": [-1.5, None, 2]})
    with pytest.warns(UserWarning, match="apostrophe") as notices:
        write_tables([block, block], tmp_path / "out.csv")
    assert len(notices) == 1
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:] == ['"\'=A1",-1.5', '"\'-x",', '"a ""b""",2'] * 2
    write_tables([block], tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").name.tolist() == block.name.tolist()


def test_export_takes_a_store_or_what_it_opens_as(tmp_path):
    trees = [Tree(AVERAGE, "abcde", "average"), Tree(chain(5), "abcde", "chain")]
    write_ensemble(tmp_path / "trees.zarr", trees)
    for source in (tmp_path / "trees.zarr", open_ensemble(tmp_path / "trees.zarr")):
        export(source, tmp_path / "out.npz")
        assert [tree.name for tree in read_trees(tmp_path / "out.npz")] == ["average", "chain"]
        with pytest.raises(HsimError, match="levels does not apply to an ensemble"):
            export(source, tmp_path / "out.npz", levels=2)
        with pytest.raises(HsimError, match="inside the store"):
            export(source, tmp_path / "trees.zarr" / "out.npz")
    result = compare(trees, tmp_path / "result.zarr", metrics="rand", progress=False)
    for source in (tmp_path / "result.zarr", result):
        export(source, tmp_path / "out.csv", levels=[3])
        table = pd.read_csv(tmp_path / "out.csv")
        np.testing.assert_allclose(table.rand, result.rand.sel(k=3).values.ravel())


@pytest.mark.parametrize(
    ("source", "path", "options", "reason"),
    [
        ("absent.zarr", "out.csv", {"levls": 2}, "Did you mean 'levels'"),
        ("absent.zarr", "out.csv", {}, "no store"),
        ("absent.zarr", "file:///out.csv", {}, "local file"),
        (xr.Dataset(), "out.csv", {}, "not the result of a job"),
        ([AVERAGE], "out.nwk", {}, "A list cannot be exported"),
    ],
)
def test_export_names_what_is_wrong(source, path, options, reason):
    with pytest.raises(HsimError, match=reason):
        export(source, path, **options)
