import runpy

import numpy as np
import pytest

import hsim_dist as hs
from tests import samples

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning"),
]


def test_the_speed_benchmark_runs_small(run):
    printed = run("benchmarks/stability_speed.py", "--small", "--no-r")
    assert all(words in printed for words in ("fastcluster", "linkage_vector", "| overlapping |"))


def test_the_validation_runs_small_and_scores_a_labelled_set(run, tmp_path):
    groups = np.arange(60) % 3
    data = np.random.default_rng(0).normal(size=(60, 3)) + 20 * np.eye(3)[groups]
    np.savetxt(tmp_path / "three.data.gz", data)
    np.savetxt(tmp_path / "three.labels0.gz", groups + 1, fmt="%d")
    printed = run("benchmarks/stability_validation.py", tmp_path, "--small")
    assert "/three | 1.000 | 1.000 | 1.000 |" in printed
    assert all(words in printed for words in ("| lognormal |", "gower", "| Wine"))


def test_the_validations_shortcut_suggests_what_a_whole_study_does(monkeypatch):
    monkeypatch.syspath_prepend(samples.ROOT / "benchmarks")
    answers = runpy.run_path(str(samples.ROOT / "benchmarks/stability_validation.py"))["answers"]
    options = {"standardize": True, "ignore_columns": "class", "replicates": 10, "null_sets": 1}
    found = answers(samples.WINE, **options)
    for method in ("auto", "genie"):
        study = hs.stability(samples.WINE, method=method, progress=False, **options)
        assert found[method].k == study.suggested_k > 0
        np.testing.assert_array_equal(
            found[method].membership, study.membership.sel(k=found[method].k)
        )
