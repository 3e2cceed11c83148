"""A consensus resumes, extends, verifies and refuses as the other jobs do."""

import shutil

import numpy as np
import pytest
import xarray as xr

import hsim_dist as hs
from hsim_dist.cli.job_file import run_job_file
from hsim_dist.jobs.consensus import job, tasks
from tests.data.stores.make_interrupted import tree
from tests.jobs.consensus.samples import QUIET, alike_trees, read_newick
from tests.running import receipts
from tests.samples import DATA

pytestmark = pytest.mark.filterwarnings("ignore:.*branch lengths")

TREES = alike_trees(11, 16, polytomies=0.05)
OPTIONS = {"levels": "2-4", "unrooted": True, **QUIET}


@pytest.fixture(autouse=True)
def small_bands(monkeypatch):
    monkeypatch.setattr(job, "_MOST_TREES", 4)


def assert_same(found, expected):
    xr.testing.assert_identical(found.load(), expected)


def test_neither_bands_nor_workers_change_a_value(tmp_path, monkeypatch):
    hs.write_ensemble(tmp_path / "trees", TREES)
    found = hs.consensus(tmp_path / "trees", **OPTIONS | {"workers": 2})
    monkeypatch.setattr(job, "_MOST_TREES", 100)
    expected, lengths = hs.consensus(TREES, **OPTIONS), ["clade_length", "leaf_length"]
    assert_same(found.drop_vars(lengths), expected.drop_vars(lengths))
    xr.testing.assert_allclose(found[lengths], expected[lengths], rtol=1e-14)


@pytest.mark.filterwarnings("ignore:The reference lacks")
@pytest.mark.parametrize("reference", [None, "t1"])
@pytest.mark.parametrize("more", [TREES[6:], [hs.Tree(alike_trees(1, 19)[0], name="larger")]])
def test_an_extended_result_keeps_its_work_and_equals_a_fresh_one(tmp_path, reference, more):
    out, options = tmp_path / "out", {**OPTIONS, "reference": reference}
    hs.consensus(TREES[:6], out, **options)
    first_band = receipts(out, "cuts-0-4")
    found = hs.consensus(TREES[:6] + more, out, **options)
    assert receipts(out, "cuts-0-4") == first_band != {}
    assert_same(found, hs.consensus(TREES[:6] + more, **options))
    assert set(xr.open_zarr(out).variables) == set(found.variables)
    hs.verify(out)


def test_a_result_that_outgrows_the_matrix_loses_it(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "MATRIX_LEAVES", 17)
    assert "consensus_matrix" in hs.consensus(TREES, tmp_path, **OPTIONS)
    trees = [*TREES, hs.Tree(alike_trees(1, 19)[0], name="larger")]
    assert_same(hs.consensus(trees, tmp_path, **OPTIONS), hs.consensus(trees, **OPTIONS))
    assert not (tmp_path / "consensus_matrix").exists()
    hs.verify(tmp_path)


def test_a_reference_that_spells_a_leaf_otherwise_is_told_so():
    reference = hs.Tree(TREES[0], [name.replace("s7", "S7") for name in TREES[0].leaves])
    with pytest.warns(hs.HsimWarning) as notices:
        hs.consensus(TREES, reference=reference, dry_run=True)
    assert "'s7' and 'S7'" in str(notices[0].message)


def test_a_stopped_job_and_a_damaged_one_are_finished_by_running_again(tmp_path, monkeypatch):
    out, expected = tmp_path / "out", hs.consensus(TREES, **OPTIONS)

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(tasks, "_support_band", stop)
        hs.consensus(TREES, out, **OPTIONS)
    assert not hs.info(out)["complete"]
    assert "consensus_matrix" not in hs.open_result(out, partial=True)
    done = receipts(out, "clusters")
    assert_same(hs.consensus(TREES, out, **OPTIONS), expected)
    assert receipts(out, "clusters") == done != {}

    (out / "consensus_matrix/c/1/0/0").unlink()
    with pytest.warns(hs.HsimWarning, match="damaged"):
        hs.verify(out, repair=True)
    assert_same(hs.consensus(TREES, out, **OPTIONS), expected)


def test_a_dry_run_counts_the_tasks_and_writes_nothing(tmp_path):
    plan = hs.consensus(TREES, tmp_path / "out", dry_run=True, **OPTIONS)
    assert not (tmp_path / "out").exists()
    hs.consensus(TREES, tmp_path / "out", **OPTIONS)
    assert (plan.trees, plan.tasks) == (11, len(receipts(tmp_path / "out", "")))


def test_a_store_refuses_other_options_trees_and_references(tmp_path):
    options = {**OPTIONS, "reference": hs.Tree(TREES[0], name="best")}
    hs.consensus(TREES, tmp_path, **options)
    for trees, change, reason in [
        (TREES, {"levels": "2-5"}, "levels is '2-4' there"),
        (TREES, {"unrooted": False}, "unrooted is True there"),
        (TREES, {"reference": None}, "reference is 'best' there"),
        (TREES, {"reference": hs.Tree(TREES[1], name="best")}, "another reference tree"),
        (TREES[1:], {}, "other trees"),
    ]:
        with pytest.raises(hs.InputError, match=reason):
            hs.consensus(trees, tmp_path, **options | change)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"levels": "2-17"}, "smallest tree has 16 leaves"),
        ({"reference": "t99"}, "neither a file nor a tree of the ensemble"),
        ({"reference": hs.Tree([[0, 1]], "xy")}, "shares 0 of its 2 leaves"),
        ({"reference": TREES[0].linkage}, "has no leaf names"),
        ({"reference": 3}, "'reference' has the shape"),
        ({"reference": "t1", "summary_tree": "mcc"}, "no `reference`"),
    ],
)
def test_bad_options_are_named(options, reason):
    with pytest.raises(hs.InputError, match=reason):
        hs.consensus(TREES, **options)


def test_the_default_levels_fit_small_trees():
    assert hs.consensus(alike_trees(2, 5), **QUIET).k.values.tolist() == [2, 3, 4]


def test_a_linkage_of_the_whole_table_is_a_reference_for_its_resamples(tmp_path):
    points = np.random.default_rng(0).normal(size=(12, 2)) + 20 * (np.arange(12) // 6)[:, None]
    whole = hs.build(points, tmp_path / "whole", methods="ward", **QUIET)[0]
    drawn = {"resample": "subsample", "replicates": 8}
    trees = hs.build(points, tmp_path / "trees", methods="ward", **drawn, **QUIET)
    result = hs.consensus(trees, levels=2, reference=whole.linkage, **QUIET)
    assert result.leaf.values.tolist() == list(map(str, range(12)))
    assert result.clade_frequency.values[whole.linkage[:, 3] == 6].tolist() == [1, 1]


@pytest.mark.parametrize("text", ["((a,b),c,(d,e));", "[&U] ((a,b),(c,(d,e)));"])
def test_trees_that_look_unrooted_get_a_warning(tmp_path, text):
    trees = read_newick(tmp_path, text)
    with pytest.warns(hs.HsimWarning, match="look unrooted"):
        hs.consensus(trees, levels=2, **QUIET)


def test_clades_that_a_tie_may_have_made_get_a_warning():
    with pytest.warns(hs.HsimWarning, match="tied heights"):
        hs.consensus([[[0, 1, 1, 2], [2, 3, 1, 3]]], **QUIET)


@pytest.mark.parametrize("reference", ["best.nwk", "t3"])
def test_a_job_file_finds_its_reference_by_path_or_by_name(tmp_path, reference):
    trees = hs.write_ensemble(tmp_path / "trees", TREES)
    hs.export(hs.write_ensemble(tmp_path / "best", [trees["t3"]]), tmp_path / "best.nwk")
    (tmp_path / "job.toml").write_text(
        f'[consensus]\ntrees = "trees"\nout = "out"\nreference = "{reference}"\nunrooted = true\n'
        '[export]\nout = "tree.nwk"\n'
    )
    run_job_file(tmp_path / "job.toml", {})
    assert hs.open_result(tmp_path / "out").options["reference"] == "t3"
    assert (tmp_path / "tree.nwk").read_text().endswith(";\n")


def test_trees_without_lengths_are_counted_and_get_a_warning(tmp_path):
    (tmp_path / "trees.nwk").write_text("(((a,b),c),(d,e));\n(((a,c),b),(d,e));")
    with pytest.warns(hs.HsimWarning, match="Without branch lengths"):
        result = hs.consensus(tmp_path / "trees.nwk", levels=2, **QUIET)
    assert result.trees_without_heights == 2
    assert "clade_length" not in result
    with pytest.raises(hs.InputError, match="no heights to cut at"):
        hs.consensus(tmp_path / "trees.nwk", height=1)


def test_where_and_last_choose_trees_and_the_reference_need_not_be_among_them():
    trees = [hs.Tree(tree, attrs={"half": at % 2}) for at, tree in enumerate(TREES)]
    found = hs.consensus(trees, where={"half": 1}, last=3, reference="t0", **OPTIONS)
    xr.testing.assert_equal(found, hs.consensus(trees[5::2], reference=trees[0], **OPTIONS))


def test_the_default_levels_at_a_height_grow_with_the_trees(tmp_path):
    trees = [TREES[2], hs.Tree(TREES[0].linkage * [1, 1, 9, 1], TREES[0].leaves, "finer")]
    first = hs.consensus(trees[:1], tmp_path, height=3, unrooted=True, **QUIET).sizes["k"]
    found = hs.consensus(trees, tmp_path, height=3, unrooted=True, **QUIET)
    assert found.sizes["k"] > first
    assert_same(found, hs.consensus(trees, height=3, unrooted=True, **QUIET))


def test_a_result_of_0_2_says_what_it_holds_and_is_extended_without_the_old_support(tmp_path):
    shutil.unpack_archive(DATA / "stores/format-2-interrupted.zip", tmp_path)
    out, options = tmp_path / "finished_consensus", {"levels": "2-3", "reference": tree(9), **QUIET}
    assert "transfer support is too high" in hs.findings(out)[-1]
    hs.write_ensemble(tmp_path / "trees", [tree(5)], append=True)
    found = hs.consensus(tmp_path / "trees", out, **options)
    fresh = hs.consensus(list(map(tree, range(6))), **options)
    xr.testing.assert_allclose(found.load(), fresh, rtol=1e-14, atol=0)
    assert "too high" not in " ".join(hs.findings(out))


def test_too_many_clusters_at_a_height_and_bad_weights_are_refused(monkeypatch):
    monkeypatch.setattr(tasks, "MOST_CLUSTERS", 15)
    with pytest.raises(hs.InputError, match="has 16 clusters at the height 0"):
        hs.consensus(TREES, height=0, **QUIET)
    for weight, reason in ((-1, "'t0' has the tree_weight -1"), (0, "Every tree has the weight 0")):
        with pytest.raises(hs.InputError, match=reason):
            hs.consensus([hs.Tree(TREES[0], attrs={"tree_weight": weight})], **QUIET)
