"""The rule behind suggested_k. Its rates are measured by benchmarks/stability_validation.py."""

import numpy as np
import pytest

from hsim_dist.jobs.stability.rule import best_candidate, evidence_of, stable_levels, suggest

FIRM, FAIR, WEAK, STRAY = (20, 1.0), (20, 0.85), (20, 0.5), (4, 0.1)


def evidence(*levels, separation=1.0, tied=()):
    """A level is the size and Jaccard index of each of its clusters."""
    k = np.array([len(level) for level in levels])
    clusters = np.full((len(k), k[-1], 2), np.nan)
    for row, level in zip(clusters, levels, strict=True):
        row[: len(level)] = level
    apart = np.broadcast_to(separation, len(k))
    return k, evidence_of(clusters[..., 0], clusters[..., 1], apart, np.isin(k, tied), 5)


def suggestion(*levels, structure_p=0.01, split_p=0.01, **facts):
    return suggest(*evidence(*levels, **facts), structure_p, np.broadcast_to(split_p, len(levels)))


def test_the_score_is_the_documented_product():
    _, found = evidence([(30, 0.9), (10, 0.7), (4, 0.1)], separation=0.6)
    entropy = -0.75 * np.log(0.75) * 0.9**2 - 0.25 * np.log(0.25) * 0.7**2
    assert found.cut_score == pytest.approx([np.exp(-0.4) * np.sqrt(entropy)])
    assert (found.main_clusters, found.weakest_jaccard) == ([2], [0.7])


@pytest.mark.parametrize(
    ("levels", "facts", "expected"),
    [
        ([[FIRM, FIRM], [FIRM, FAIR, FAIR]], {}, 3),
        ([[FIRM, FIRM], [FIRM, WEAK, WEAK]], {}, 2),
        ([[FIRM, FIRM], [FIRM, FIRM, FIRM]], {"separation": [1, 0.2]}, 2),
        ([[FIRM, FIRM], [FIRM, FIRM, FIRM]], {"tied": [3]}, 2),
        ([[FIRM, (20, 0.99)], [FIRM, FIRM, STRAY]], {}, 2),
        ([[FIRM, STRAY], [FIRM, FIRM, STRAY]], {}, 3),
        ([[FIRM], [FIRM, (4, 1.0)]], {}, 0),
        ([[STRAY, STRAY]], {}, 0),
    ],
)
def test_the_finest_cut_that_is_stable_and_apart(levels, facts, expected):
    found = suggestion(*levels, **facts)
    assert found.suggested_k == found.best_k == expected


@pytest.mark.parametrize("doubt", [{"structure_p": 0.051}, {"separation": -0.1}])
def test_an_unproven_cut_is_named_but_not_suggested(doubt):
    assert suggestion([FIRM, FIRM], **doubt) == (0, 2, [], [])
    assert suggestion([FIRM, FIRM], structure_p=0.05).suggested_k == 2


def test_nested_answers_and_runners_up():
    found = suggestion([FIRM] * 2, [WEAK] * 3, [FIRM] * 4, [FIRM] * 4 + [(20, 0.45)])
    assert found == (4, 4, [5], [2, 4])


def test_levels_are_nested_only_across_a_split_that_passes_its_test():
    levels = [FIRM] * 2, [FIRM] * 3, [FIRM] * 4
    facts = {"separation": [1, 1, 0.6]}
    assert suggestion(*levels, **facts) == (3, 3, [], [2, 3, 4])
    assert suggestion(*levels, split_p=[0.01, 0.01, 0.4], **facts) == (3, 3, [], [2, 3])
    assert suggestion(*levels, split_p=[0.01, 0.4, 0.4], **facts) == (3, 3, [2], [])


def test_of_candidates_that_are_as_good_the_first_is_taken():
    near, far, best = ([(20, jaccard)] * 2 for jaccard in (0.99, 0.9, 1.0))
    assert best_candidate([evidence(level)[1] for level in (far, near, best)]) == 1


def test_a_stable_level_gets_halfway_from_noise_to_1():
    _, found = evidence([FIRM, FIRM], [FIRM, FIRM, FIRM], [FIRM, FIRM, FIRM, (20, 0.8)])
    scores, null = np.array([[0.75], [0.76], [0.99]]), np.full((3, 19, 1), 0.5)
    null[:, 0] = 1
    stable, needed = stable_levels(found, np.zeros(3, bool), scores, null)
    assert (stable.tolist(), needed.tolist()) == ([False, True, False], [0.75] * 3)
