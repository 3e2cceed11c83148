import itertools
import shutil
import warnings

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hsim_dist as hs
from hsim_dist.jobs.compare import all_pairs, bands
from hsim_dist.metrics.definitions import LEVEL_METRICS, TREE_METRICS
from tests import samples
from tests.oracles import levels as oracle
from tests.results import assert_same_result, assert_summaries_fit_the_matrix
from tests.running import contents

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")
METRICS = LEVEL_METRICS | TREE_METRICS
SOME = ["adjusted_rand", "nmi", "purity", "cophenetic"]


@pytest.mark.parametrize("share", [1, 0.7])
def test_result_equals_the_oracle(share):
    trees = samples.forest(4, 11, share=share)
    n = len(trees[0].leaves)
    result = hs.compare(trees, metrics=list(METRICS), levels=f"1-{n}", dtype="float64", tile=3)
    levels = result.k.values
    assert_array_equal(levels, np.arange(1, n + 1))
    for a, b in itertools.product(trees, repeat=2):
        cell, pair = result.sel(tree_a=a.name, tree_b=b.name), hs.similarity_metrics(a, b)
        for metric in METRICS:
            whole = METRICS[metric].whole_tree
            expected = getattr(pair, metric)() if whole else oracle.curve(metric, a, b, levels)
            assert_allclose(cell[metric], expected, rtol=0, atol=1e-9, err_msg=metric)
        assert cell.get("shared_leaves", n) == len(set(a.leaves) & set(b.leaves))
        assert_array_equal(cell.tied, [oracle.tied(a.linkage, k) for k in levels])
        largest = [np.bincount(oracle.cut(a.linkage, k)).max() / n for k in levels]
        assert_array_equal(cell.largest_cluster, largest)
    assert ("shared_leaves" in result) == (share < 1)
    for metric in METRICS:
        assert_summaries_fit_the_matrix(result, metric)


@settings(max_examples=12)
@given(
    count=st.integers(1, 19),
    leaves=st.sampled_from([3, 40, 700]),
    share=st.sampled_from([1, 0.8]),
    levels=st.sampled_from(["all", "log:5", "2"]),
    tile=st.sampled_from([2, 5, 9, 32]),
    metrics=st.sampled_from([SOME[:3], ["jaccard", "fowlkes_mallows_z"]]),
)
def test_any_tiling_gives_the_bits_of_single_pairs(count, leaves, share, levels, tile, metrics):
    trees = samples.forest(count, leaves, seed=tile, share=share if leaves > 3 else 1)
    result = hs.compare(trees, metrics=metrics, levels=levels, dtype="float64", tile=tile)
    for (i, a), (j, b) in itertools.product(enumerate(trees), repeat=2):
        pair = hs.similarity_metrics(a, b, levels=levels)
        for metric in metrics:
            assert_array_equal(result[metric].values[::-1, i, j], getattr(pair, metric)())
    assert_summaries_fit_the_matrix(result, metrics[-1])


def test_against_and_summary_only_agree_with_all_pairs():
    trees = samples.forest(7, 30, share=0.8)
    options = {"metrics": SOME, "tile": 2, "dtype": "float64"}
    everything = hs.compare(trees, **options)
    result = hs.compare(trees[:3], against=trees[3:], **options)
    for name in [*SOME, "shared_leaves"]:
        assert_allclose(result[name], everything[name][..., :3, 3:], rtol=0, atol=1e-14)
    assert_array_equal(result.tied_b, everything.tied[:, 3:])
    assert_array_equal(result.largest_cluster_b, everything.largest_cluster[:, 3:])
    assert_array_equal(result.shape_b, [tree.attrs["shape"] for tree in trees[3:]])
    assert_summaries_fit_the_matrix(result, "purity", against=True)
    summary = hs.compare(trees, summary_only=True, **options)
    assert_same_result(summary, everything.drop_vars([*SOME, "shared_leaves"]))


def test_plain_xarray_opens_the_store_without_a_warning(tmp_path):
    trees = [
        hs.Tree(samples.linkage(9, seed), name=f"é/{seed}", attrs=attrs)
        for seed, attrs in enumerate([{"k": 1, "a b": "x"}, {"k": 2.5, "tied": True}])
    ]
    result = hs.compare(trees, tmp_path / "result")
    with warnings.catch_warnings(action="error"):
        plain = xr.open_zarr(tmp_path / "result").load()
        assert set(
            zarr.open_group(tmp_path / "result", use_consolidated=False).array_keys()
        ) == set(plain.variables)
    xr.testing.assert_equal(plain, result)
    assert plain.adjusted_rand.dims == ("k", "tree_a", "tree_b")
    assert plain.adjusted_rand.dtype == np.float32
    assert (plain.attrs["complete"], plain.attrs["format_version"]) == (True, 3)
    assert (plain.attr_k.values.tolist(), plain.a_b.values.tolist()) == ([1, 2.5], ["x", ""])
    assert plain.adjusted_rand.sel(tree_a="é/0").groupby("a_b_b").mean().shape == (7, 2)
    plain.adjusted_rand.to_dataframe().to_parquet(tmp_path / "table.parquet")


def test_stores_in_memory():
    trees, result = zarr.storage.MemoryStore(), zarr.storage.MemoryStore()
    hs.write_ensemble(trees, samples.forest(3, 10))
    hs.compare(trees, result)
    assert_same_result(hs.open_result(result), hs.compare(samples.forest(3, 10)))


@pytest.mark.parametrize(
    "options", [{}, {"summary_only": True}, {"against": samples.forest(3, 20, seed=5)}]
)
def test_append_computes_only_the_new_pairs(tmp_path, monkeypatch, options):
    trees = samples.forest(6, 20) + [
        hs.Tree(tree, name=f"new{number}")
        for number, tree in enumerate(samples.forest(4, 25, seed=1, share=0.8))
    ]
    options = {"metrics": SOME, "tile": 4, **options}
    store, out, computed = tmp_path / "trees", tmp_path / "result", []
    hs.compare(hs.write_ensemble(store, trees[:5]), out, **options)
    count_pairs = bands.batches
    monkeypatch.setattr(
        bands, "batches", lambda *given: computed.append(len(given[2].a)) or count_pairs(*given)
    )
    for added in (trees[5:6], trees[6:]):
        result = hs.compare(hs.write_ensemble(store, added, append=True), out, **options)
    new_pairs = 5 * 3 if "against" in options else 55 - 15
    assert sum(computed) == new_pairs
    assert_same_result(result, hs.compare(trees, **options))


@pytest.mark.parametrize("share", [1, 0.8])
def test_append_reads_only_the_new_trees_at_the_top_levels(tmp_path, monkeypatch, share):
    trees, read, cuts = samples.forest(15, 20, share=share), [], all_pairs.Cuts
    hs.compare(trees[:11], tmp_path, levels="2-6", tile=8)
    expected = hs.compare(trees, levels="2-6")
    monkeypatch.setattr(
        all_pairs, "Cuts", lambda *given: read.append(len(given[0].trees)) or cuts(*given)
    )
    assert_same_result(hs.compare(trees, tmp_path, levels="2-6"), expected)
    assert read == [4]


def test_a_tree_appended_with_too_few_leaves_gets_nan(tmp_path):
    trees = samples.forest(2, 10)
    small = hs.Tree(samples.linkage(6, 0), trees[0].leaves[:6], "small")
    hs.compare(trees, tmp_path, metrics=[*SOME, "ami"])
    result = hs.compare([*trees, small], tmp_path, metrics=[*SOME, "ami"])
    assert result.k.values[-1] == 9
    for metric in ["adjusted_rand", "purity", "ami"]:
        for other in (trees[0], small):
            expected = oracle.curve(metric, small, other, result.k.values)
            assert_allclose(
                result[metric].sel(tree_a="small", tree_b=other.name), expected, atol=1e-6
            )
    assert np.isnan(result.largest_cluster.sel(tree_a="small", k=7))


def test_a_complete_result_is_left_alone(tmp_path):
    trees = samples.forest(3, 10)
    hs.compare(trees, tmp_path, metrics="nmi,rand", levels="2-4")
    before = contents(tmp_path)
    assert hs.compare(
        trees, tmp_path, metrics=["rand", "nmi"], levels=[4, 3, 2], workers=1
    ).complete
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metrics": "nmi"}, r"metrics is \['adjusted_rand'\] there and \['nmi'\] here"),
        ({"levels": "2-3"}, "levels is 'all' there and '2-3' here"),
        ({"dtype": "float64"}, "dtype"),
        ({"summary_only": True}, "summary_only"),
        ({"against": samples.forest(1, 10)}, "against"),
        ({"trees": samples.forest(2, 10)}, "there were 3 and now there are 2"),
        (
            {"trees": [*samples.forest(2, 10), samples.forest(3, 10, 1)[2]]},
            "tree 2, 't2', has changed",
        ),
    ],
)
def test_other_options_or_trees_are_refused_until_overwrite(tmp_path, change, message):
    job = {"trees": samples.forest(3, 10), "out": tmp_path}
    hs.compare(**job)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(hs.HsimError, match=message):
        hs.compare(**job | change)
    assert contents(tmp_path) == before
    replaced = hs.compare(**job | change, overwrite=True)
    assert_same_result(replaced, hs.compare(**job | change | {"out": None}))
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_overwrite_spares_other_folders_and_the_input(tmp_path):
    hs.write_ensemble(tmp_path / "trees", samples.forest(2, 5))
    zarr.create_array(tmp_path / "theirs", data=np.ones(3))
    (tmp_path / "file").write_text("text")
    before = contents(tmp_path)
    for out in ["trees", "trees/inside", "trees/../trees", ".", "theirs", "file"]:
        with pytest.raises(hs.HsimError, match=r"overlaps the input|not an hsim_dist store"):
            hs.compare(tmp_path / "trees", tmp_path / out, overwrite=True)
    with pytest.raises(hs.HsimError, match="a result never replaces"):
        hs.compare(hs.open_ensemble(tmp_path / "trees")[:], tmp_path / "trees", overwrite=True)
    assert contents(tmp_path) == before


def test_an_open_result_never_shows_a_later_runs_numbers(tmp_path):
    trees = samples.forest(4, 20)
    first = hs.compare(trees[:3], tmp_path, levels="2-5")
    extended = hs.compare(trees, tmp_path, levels="2-5")
    hs.compare(trees, tmp_path, levels="12-15", overwrite=True)
    for stale in (first.adjusted_rand_summary, extended.adjusted_rand):
        with pytest.raises(hs.HsimError, match="changed since it was opened"):
            stale.load()


def test_results_are_ordinary_xarray(tmp_path):
    seeds = {"a": 5, "b": 2**63 + 11, "c": 2**63 + 12}
    trees = {
        name: hs.Tree(samples.linkage(9, seed), attrs={"seed": seed})
        for name, seed in seeds.items()
    }
    result = hs.compare(trees, tmp_path / "result", dtype=np.float64)
    means = result.adjusted_rand_tree_mean.mean("k")
    assert means.idxmax("tree_a") == "abc"[means.values.argmax()]
    assert list(map(int, result.seed.values)) == list(seeds.values())
    result.drop_encoding().to_zarr(tmp_path / "copy", consolidated=False)
    with pytest.raises(hs.HsimError, match="not an hsim_dist store"):
        hs.compare(trees, tmp_path / "copy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "adjusted_rnd"}, "Did you mean 'adjusted_rand'"),
        ({"metrics": []}, "metrics is empty"),
        ({"levels": "2-11"}, "k = 11, but the smallest tree has 10 leaves"),
        ({"level": 3}, "no option 'level'"),
        ({"workers": 0}, "workers cannot be 0"),
        ({"workers": 1, "scheduler": "127.0.0.1:1"}, "only one of"),
        ({"workers": 10**6}, "of memory for each worker"),
        ({"client": "127.0.0.1:1"}, "distributed.Client"),
        ({"against": [samples.linkage(10, 0)]}, "against has no leaf names"),
    ],
)
def test_bad_options_are_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(hs.HsimError, match=message) as refusal:
        hs.compare(samples.forest(2, 10), tmp_path / "result", **options)
    assert refusal.value.exit_code == 2
    assert not (tmp_path / "result").exists()


def test_plans_too_large_for_the_disk_or_for_memory_are_refused(tmp_path):
    trees = hs.write_ensemble(tmp_path / "trees", itertools.repeat(samples.linkage(50, 0), 30_000))
    with pytest.raises(hs.HsimError, match="out=None holds up to 2 GB"):
        hs.compare(trees)
    options = {"metrics": list(oracle.SCORES), "dtype": "float64"}
    plan = hs.compare(trees, tmp_path / "result", dry_run=True, **options)
    assert plan.pairs == 30_000 * 29_999 // 2
    assert len(contents(tmp_path)) < 100
    if plan.disk_bytes < 2 * shutil.disk_usage(tmp_path).free:
        pytest.skip("this disk has terabytes free")
    with pytest.raises(hs.HsimError, match=r"needs about [\d.]+ TB of disk.*pairs=100000"):
        hs.compare(trees, tmp_path / "result", **options)


def test_a_costly_metric_draws_a_warning():
    trees = [samples.linkage(20_000, 0, "chain")] * 60
    with pytest.warns(UserWarning, match="accuracy will take about"):
        hs.compare(trees, metrics="accuracy", dry_run=True)


def test_whole_tree_caveats_reach_the_caller():
    flat = hs.Tree(samples.linkage(6, 0)[:, :3] * [1, 1, 0], name="flat")
    with pytest.warns(UserWarning, match="cophenetic is undefined.*one height in tree 'flat'"):
        result = hs.compare([flat, samples.linkage(6, 1)], metrics="cophenetic")
    assert_array_equal(result.cophenetic, [[np.nan, np.nan], [np.nan, 1]])
    with pytest.raises(hs.HsimError, match="none in tree 'tree_0'"):
        hs.compare([flat.linkage[:, :2]], metrics="cophenetic")


def test_a_lost_chunk_is_made_again_when_the_result_is_extended(tmp_path):
    trees = samples.forest(6, 10)
    hs.compare(trees[:4], tmp_path, tile=2)
    (tmp_path / "adjusted_rand/c/0/1/0").unlink()
    with pytest.warns(hs.HsimWarning, match="missing or outdated are done again: 1"):
        assert_same_result(hs.compare(trees, tmp_path), hs.compare(trees))
