"""Extending, resuming and refusing a stability study."""

import signal

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import hsim_dist as hs
from hsim_dist.errors import InputError, UnfinishedError
from hsim_dist.jobs.stability import job
from tests.jobs.stability.test_numbers import QUIET, points
from tests.running import contents, hsim, receipts, wait_until

SMALL = {"levels": "2-4", "replicates": 10, "null_sets": 2, "null_replicates": 3, **QUIET}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.zarr"
    hs.stability(points(40, 4), path, **SMALL)
    return path


@pytest.mark.parametrize("resample", ["bootstrap", "features"])
def test_more_replicates_are_only_the_new_ones_and_equal_a_fresh_run(
    tmp_path, monkeypatch, resample
):
    data, out = points(30, 5), tmp_path / "study.zarr"
    options = {**SMALL, "resample": resample, "multiscale": True, "replicates": 37}
    fresh = hs.stability(data, **options)
    monkeypatch.setattr(job, "_TASK_LEAVES", 30 * 16)
    hs.stability(data, out, **options | {"replicates": 21})
    before = receipts(out, "[rns]")
    longer = hs.stability(data, out, **options | {"workers": 2})
    xr.testing.assert_identical(longer.load(), fresh)
    after = receipts(out, "[rns]")
    assert before.items() < after.items()
    assert all(name.endswith("-21-37") for name in after.keys() - before.keys())


@pytest.mark.parametrize("method", ["ward", "auto"])
def test_wider_levels_equal_a_fresh_run_and_can_be_extended(tmp_path, method):
    data, options = points(30, 3), {**SMALL, "method": method, "replicates": 4}
    hs.stability(data, tmp_path, **options)
    for change in ({"levels": "1-6"}, {"levels": "1-6", "replicates": 6}):
        wider = hs.stability(data, tmp_path, **options | change).load()
        xr.testing.assert_identical(wider, hs.stability(data, **options | change))
    assert hs.verify(tmp_path)["faults"] == {}


def test_paris_has_levels_up_to_30_and_joins_auto():
    data, options = points(70, 3), {**SMALL, "levels": None, "replicates": 2, "neighbors": 8}
    paris, auto = (hs.stability(data, method=method, **options) for method in ("paris", "auto"))
    assert paris.k.values.tolist() == list(range(2, 31))
    assert auto.options["neighbors"] == 8
    assert_allclose(auto.candidate_score.sel(candidate="paris"), paris.cut_score.sel(k=auto.k))


@pytest.mark.slow
def test_a_killed_study_is_refused_and_then_carries_on(tmp_path, processes):
    data, out = points(1500, 5), tmp_path / "study.zarr"
    np.save(tmp_path / "data.npy", data)
    command = ("stability", tmp_path / "data.npy", "-o", out, "--null-sets", 3, "--replicates", 100)
    driver = processes.hsim(*command, "--workers", 1)
    wait_until(lambda: receipts(out, "replicates"))
    driver.send_signal(signal.SIGKILL)
    driver.wait()
    with pytest.raises(UnfinishedError):
        hs.open_result(out)
    assert hs.open_result(out, partial=True).sizes["leaf"] == 1500
    done = receipts(out, "replicates*[0-9]")
    printed = hsim(*command, "--workers", 2).stdout
    assert done.items() <= receipts(out, "replicates").items()
    undisturbed = hs.stability(tmp_path / "data.npy", null_sets=3, replicates=100, **QUIET)
    xr.testing.assert_identical(hs.open_result(out).load(), undisturbed)
    assert f"suggested_k = {undisturbed.suggested_k}" in printed


def test_damage_is_found_and_repaired(tmp_path):
    data, out = points(40, 4), tmp_path / "study.zarr"
    sound = hs.stability(data, out, **SMALL).load()
    for key in ("cluster_jaccard/c/0/0", "_hsim/receipts/reference"):
        (out / key).write_bytes((out / key).read_bytes()[:-1])
    with pytest.warns(hs.HsimWarning):
        assert len(hs.verify(out, repair=True)["faults"]) == 2
    xr.testing.assert_identical(hs.stability(data, out, **SMALL).load(), sound)


@pytest.mark.filterwarnings("error")
def test_a_complete_study_is_left_alone_and_opens_in_plain_xarray(store):
    before = contents(store)
    result = hs.stability(points(40, 4), store, **SMALL | {"levels": [4, 2, 3]})
    assert contents(store) == before
    xr.testing.assert_equal(xr.open_zarr(store, chunks=None), result)


@pytest.mark.parametrize(
    "change",
    [
        {"method": "average"},
        {"resample": "subsample"},
        {"replicates": 9},
        {"levels": "3-5"},
        {"null_sets": 3},
        {"null_replicates": 4},
        {"multiscale": True},
        {"seed": 1},
        {"smallest_cluster": 4},
        {"prototypes": 20},
        {"standardize": True},
    ],
)
def test_another_option_is_refused_by_name(store, change):
    with pytest.raises(InputError, match=f"other options: {next(iter(change))} is "):
        hs.stability(points(40, 4), store, **SMALL | change)


def test_another_table_is_refused(store):
    with pytest.raises(InputError, match="another table"):
        hs.stability(points(40, 4, seed=1), store, **SMALL)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8, 3), {"levels": "2-10"}, "k can be 1 to 8"),
        ((7, 3), {}, "7 rows has too few"),
        (
            (20, 3),
            {"levels": "2-10"},
            r"Too few rows for levels up to k = 10.*Ask for levels up to \d,",
        ),
        ((12, 3), {"resample": "subsample", "levels": 10}, "as few as 10 distinct rows of 12"),
        ((40, 3), {"resample": "subsample", "fraction": 1}, "draws all 40 rows"),
        ((40, 1), {"resample": "features"}, "one column"),
        ((40, 2), {"multiscale": True}, "at least three"),
        ((9000, 1), {"levels": "all"}, "fewer levels"),
        ((40, 3), {"distance": "cosine"}, "needs Euclidean"),
        ((40, 3), {"method": "auto", "null_sets": 0}, "null_sets` cannot be 0"),
        ((40, 3), {"prototypes": 5, "levels": "2-6"}, "5 prototypes cannot make 6"),
    ],
)
def test_an_impossible_study_is_refused_before_anything_is_written(
    tmp_path, shape, options, message
):
    with pytest.raises(InputError, match=message):
        hs.stability(points(*shape), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [{"resample": "features"}, {"multiscale": True}])
def test_undefined_distances_in_a_replicate_end_the_study(tmp_path, options):
    data = points(20, 12)
    data[4] = np.arange(12) == 0
    with pytest.raises(InputError, match=r"Replicate \d+.*row 4 .* is constant"):
        hs.stability(
            data, tmp_path / "out", method="average", distance="correlation", **options, **SMALL
        )
    with pytest.raises(UnfinishedError):
        hs.open_result(tmp_path / "out")


def test_a_failed_extension_goes_back_or_on_to_fewer_replicates(tmp_path):
    data, options = points(20, 5), {**SMALL, "null_sets": 0, "resample": "features"}
    options |= {"method": "average", "distance": "correlation"}
    hs.stability(data, tmp_path, **options)
    for failing, replicates in (("2-6", 10), ("2-4", 12)):
        with pytest.raises(InputError, match="Replicate 201"):
            hs.stability(data, tmp_path, **options | {"replicates": 300, "levels": failing})
        asked = options | {"replicates": replicates}
        study = hs.stability(data, tmp_path, **asked).load()
        xr.testing.assert_identical(study, hs.stability(data, **asked))


def test_a_dry_run_counts_the_trees_names_prototypes_and_writes_nothing(tmp_path):
    with pytest.warns(hs.HsimWarning, match="hours of CPU time. With `prototypes"):
        plan = hs.stability(points(200_000, 2), tmp_path / "out", dry_run=True)
    assert plan.trees == 1 + 200 + 19 * 21
    assert plan.worker_bytes < 10**9
    assert not (tmp_path / "out").exists()
