"""The rule behind suggested_k. Its rates are measured by benchmarks/stability_validation.py."""

import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.jobs.stability.rule import judge
from tests.jobs.stability.test_numbers import QUIET


def suggestion(*levels, tied=(), score=0.95, null=(0.5,) * 19):
    """A level is the size and Jaccard index of each of its clusters."""
    k = np.array([len(level) for level in levels])
    clusters = np.full((len(k), k[-1], 2), np.nan)
    for row, level in zip(clusters, levels, strict=True):
        row[: len(level)] = level
    scores, noise = np.full((len(k), 1), score), np.tile(null, (len(k), 1))[..., None]
    return judge(k, clusters[..., 0], clusters[..., 1], np.isin(k, tied), scores, noise).suggested_k


FIRM, FAIR, WEAK, STRAY = (20, 1.0), (20, 0.85), (20, 0.8), (4, 0.1)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([[FIRM, FIRM], [FIRM, FIRM, (5, 0.95)]], 3),
        ([[FIRM, FIRM], [FIRM, FAIR, FAIR]], 2),
        ([[FAIR, FAIR], [FIRM, FAIR, FAIR]], 3),
        ([[FIRM, FIRM], [FIRM, FIRM, (4, 1.0)]], 2),
        ([[FIRM, STRAY], [FIRM, FIRM, STRAY]], 3),
        ([[FIRM], [FIRM, (4, 1.0)]], 0),
        ([[FIRM, WEAK]], 0),
        ([[STRAY, STRAY]], 0),
    ],
)
def test_the_most_main_clusters_that_are_about_as_stable_as_any(levels, expected):
    assert suggestion(*levels) == expected


def test_a_level_that_most_replicates_give_exactly_is_among_the_best():
    assert suggestion([FIRM, FIRM], [FIRM, FAIR, FAIR], score=1) == 3


def test_a_tied_cut_is_never_suggested():
    assert suggestion([FIRM, FIRM], [FIRM, FIRM, FIRM], tied=[3]) == 2


def test_a_level_must_get_halfway_from_noise_to_1():
    assert [suggestion([FIRM, FIRM], score=score) for score in (0.75, 0.76)] == [0, 2]
    assert suggestion([FIRM, FIRM], null=(0.5,) * 18 + (1,)) == 2
    assert suggestion([FIRM, FIRM], score=1, null=(1,) * 19) == 0


@pytest.mark.parametrize("method", ["ward", "average", "single"])
@pytest.mark.parametrize(("separation", "expected"), [(10, 4), (0, 0)])
def test_blobs_are_found_and_noise_is_not(method, separation, expected):
    noise = np.random.default_rng(0).normal(size=(120, 4))
    data = noise + separation * np.eye(4)[np.arange(120) % 4]
    assert hs.stability(data, method=method, **QUIET).suggested_k == expected
