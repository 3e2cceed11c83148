"""Studies that vary one parameter of a flat clusterer."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN

import hsim_dist as hs
from hsim_dist.clustering.table import stream
from hsim_dist.errors import HsimWarning, InputError
from tests.jobs.stability.test_numbers import QUIET, points
from tests.oracles import stability as oracle
from tests.running import hsim, receipts

FEW = {"replicates": 3, "null_sets": 1, "null_replicates": 2, **QUIET}


def test_every_variable_is_the_oracles_whatever_number_of_clusters_a_replicate_finds():
    data, rows = points(40, 2), np.arange(40)
    model, sweep = DBSCAN(min_samples=2), {"eps": np.array([0.5, 0.7, 1.0])}
    study = hs.stability(data, method=model, sweep=sweep, replicates=8, null_sets=0, **QUIET)
    draws = [np.unique(stream(0, r).integers(40, size=40)) for r in range(8)]
    excess = set()
    for k, eps in study.setting.to_series().items():
        own, *cuts = (
            oracle.partition(some, DBSCAN(eps, min_samples=2).fit_predict(data[some]))
            for some in (rows, *draws)
        )
        assert len(own) == k
        excess |= {np.sign(len(cut) - k) for cut in cuts}
        for name, expected in oracle.of_partitions(own, cuts).items():
            values = study[name].sel(k=k)
            values = values[:k] if "cluster" in values.dims else values
            assert_allclose(values, expected, atol=1e-12, err_msg=f"{name} at {k}")
    assert excess == {-1, 0, 1}


def stripes(rows, step):
    counts = [1, 2, 3, 2, 2, 2, 3, 3, 3, 40]
    return np.arange(len(rows)) % counts[step]


def test_the_middle_of_the_longest_run_is_studied_and_what_is_left_out_is_named():
    options = {"method": stripes, "replicates": 1, "null_sets": 0, **QUIET}
    with pytest.warns(HsimWarning, match="levels 2-30: 0 gives 1, 9 gives 40"):
        study = hs.stability(
            points(80, 2), sweep={"step": [9, 4, 0, 1, 2, 3, 5, 6, 7, 8]}, **options
        )
    assert study.setting.to_series().to_dict() == {2: 4, 3: 7}
    with pytest.raises(InputError, match=r"No value of step gives .* 0 gives 1"):
        hs.stability(points(80, 2), sweep="step=0", **options)


@pytest.mark.parametrize("sweep", ["eps", {"eps": []}, {"eps": [np.nan]}, "eps=1,,2", [1, 2]])
def test_a_sweep_that_cannot_be_read_is_refused(sweep):
    with pytest.raises(InputError, match="sweep"):
        hs.stability(points(40, 2), method=DBSCAN(), sweep=sweep)


def test_leiden_finds_groups_and_extends_without_sweeping_again(tmp_path):
    groups = np.arange(90) % 3
    data = np.random.default_rng(0).normal(size=(90, 3)) + 9 * np.eye(3)[groups]
    hs.stability(data, tmp_path, method="leiden", **FEW)
    before = receipts(tmp_path, "[rn]")
    study = hs.stability(data, tmp_path, method="leiden", **FEW | {"replicates": 5}).load()
    assert before.items() < receipts(tmp_path, "[rn]").items()
    fresh = hs.stability(data, method="leiden", **FEW | {"replicates": 5})
    xr.testing.assert_identical(study, fresh)
    assert_array_equal(study.membership.sel(k=study.suggested_k), groups)
    assert study.stable.sel(k=3)
    with pytest.raises(InputError, match="other options: sweep"):
        hs.stability(
            data, tmp_path, method="leiden", sweep="resolution=1", **FEW | {"replicates": 5}
        )


@pytest.mark.slow
def test_the_command_takes_a_sweep_and_exports_its_settings(tmp_path):
    np.save(tmp_path / "data.npy", points(60, 8))
    few = "--replicates", 2, "--null-sets", 1, "--null-replicates", 1
    sweep = "--method", "leiden", "--sweep", "resolution=0.5,3"
    hsim("stability", tmp_path / "data.npy", "-o", tmp_path / "study", *sweep, *few)
    hs.export(tmp_path / "study", tmp_path / "clusters.csv", table="clusters")
    assert pd.read_csv(tmp_path / "clusters.csv")["setting"].unique().tolist() == [0.5, 3]
