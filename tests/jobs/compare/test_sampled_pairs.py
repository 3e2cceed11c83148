import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import hsim_dist as hs
from hsim_dist.jobs.compare import sampled_pairs
from hsim_dist.jobs.compare.sampled_pairs import draw_pairs
from tests import samples
from tests.jobs.compare.test_whole_trees import replicates
from tests.results import assert_same_result
from tests.running import contents

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")
METRICS = ["adjusted_rand", "purity", "cophenetic", "robinson_foulds"]


@pytest.mark.parametrize("count", [4, 17])
def test_every_pair_of_different_trees_is_equally_likely(count):
    drawn = np.zeros((7, 7), int)
    for seed in range(1000):
        pairs = draw_pairs((7, 7), False, count, seed)
        assert len(set(zip(*pairs, strict=True))) == count
        drawn[pairs] += 1
    assert not np.tril(drawn).any()
    assert chisquare(drawn[np.triu_indices(7, 1)]).pvalue > 0.01


def test_pairs_of_a_million_trees_are_in_range_and_spread_evenly():
    a, b = draw_pairs((10**6, 10**6), False, 100_000, 0)
    assert ((a >= 0) & (a < b) & (b < 10**6)).all()
    assert (a.mean(), b.mean()) == pytest.approx((1e6 / 3, 2e6 / 3), rel=0.01)


@pytest.mark.parametrize("against", [None, samples.forest(9, 24, seed=3, share=0.8)])
def test_summaries_are_those_of_the_drawn_pairs(monkeypatch, against):
    monkeypatch.setattr(sampled_pairs, "BAND_LEAVES", 7 * 20)  # several bands
    job = {"trees": samples.forest(30, 20, share=0.7), "against": against, "metrics": METRICS}
    every, sample = hs.compare(**job, dtype="float64"), hs.compare(**job, pairs=150, seed=4)
    shape = every.cophenetic.shape
    a, b = draw_pairs(shape, bool(against), 150, 4)
    population = 30 * 9 if against else 30 * 29 / 2
    for name in METRICS:
        matrix = every[name].values
        values = np.array([matrix[..., a, b], matrix[..., a, b] if against else matrix[..., b, a]])
        of_pairs = values.mean(axis=0)
        count = np.sum(~np.isnan(of_pairs), axis=-1)
        error = np.nanstd(of_pairs, axis=-1, ddof=1) * np.sqrt((1 - 150 / population) / count)
        expected = [f(values, axis=(0, -1)) for f in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)]
        assert_allclose(sample[f"{name}_summary"], [*expected, count, error], atol=1e-13)
    assert sample.statistic.values[-1] == "standard_error"
    assert set(sample.dims) == {"statistic", "k"}


def test_asking_for_all_the_pairs_or_more_gives_exact_summaries():
    trees = samples.forest(12, 20)
    every, sample = (
        hs.compare(trees, metrics=METRICS),
        hs.compare(trees, metrics=METRICS, pairs=10**9),
    )
    assert (sample.sampled_pairs, sample.sampled_trees) == (66, 12)
    for name in METRICS:
        assert_allclose(sample[f"{name}_summary"][:4], every[f"{name}_summary"][:4], atol=1e-13)
        assert not sample[f"{name}_summary"].sel(statistic="standard_error").any()
    assert_allclose(sample.tied_share, every.tied.mean("tree_a"))
    assert_allclose(sample.lopsided_share, (every.largest_cluster >= 0.9).mean("tree_a"))


def test_two_standard_errors_cover_the_true_mean_19_times_in_20(tmp_path):
    """Some trees are unlike the rest, so pairs that share a tree are far from independent."""
    trees = hs.write_ensemble(
        tmp_path, replicates(32, 40) + [samples.linkage(40, n) for n in range(8)]
    )
    job = {"trees": trees, "metrics": METRICS, "levels": "3,8,20", "workers": 1}
    every, errors = hs.compare(**job), []
    for seed in range(40):
        sample = hs.compare(**job, pairs=300, seed=seed)
        for name in METRICS:
            found, true = sample[f"{name}_summary"].values, every[f"{name}_summary"].values
            errors.extend(np.ravel((found[0] - true[0]) / found[-1]))
    assert np.mean(np.abs(errors) < 1.96) > 0.88
    assert 0.8 < np.std(errors) < 1.2


def test_a_sample_is_kept_extended_and_verified_like_any_result(tmp_path):
    trees, job = samples.forest(20, 12), {"metrics": METRICS, "pairs": 50}
    hs.compare(trees[:15], tmp_path, **job)
    before = contents(tmp_path)
    hs.compare(trees[:15], tmp_path, **job)
    for other in ({"pairs": 51}, {"seed": 1}, {"pairs": None}):
        with pytest.raises(hs.InputError, match=f"{next(iter(other))} is .* there"):
            hs.compare(trees[:15], tmp_path, **job | other)
    assert contents(tmp_path) == before
    assert_same_result(hs.compare(trees, tmp_path, **job), hs.compare(trees, **job))
    assert not hs.verify(tmp_path)["faults"]


def test_impossible_samples_are_refused():
    with pytest.raises(hs.InputError, match="there is one tree"):
        hs.compare(samples.forest(1, 5), pairs=10)
    with pytest.raises(hs.InputError, match="pairs cannot be 0"):
        hs.compare(samples.forest(2, 5), pairs=0)
    with pytest.raises(hs.InputError, match="can be up to 20,000,000"):
        draw_pairs((10**5, 10**5), False, 10**8, 0)
