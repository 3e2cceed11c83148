"""Scripts that were written for the similarity_indices package."""

import pytest
from numpy.testing import assert_array_equal

import hsim_dist as hs
from tests import samples

A, B = samples.linkage(12, 0), samples.linkage(12, 1)


def test_indices_come_under_the_names_asked_for():
    pair = hs.similarity_metrics(A=A, B=B)
    expected = {
        **dict.fromkeys(["r", "rand", "R"], pair.rand()),
        **dict.fromkeys(["ar", "adjustedrand", "adjusted_rand"], pair.adjusted_rand()),
        **dict.fromkeys(["b", "fm", "fowlkesmallows"], pair.fowlkes_mallows()),
    }
    together = pair.get_index(list(expected))
    assert list(together) == list(expected)
    for name, curve in expected.items():
        assert_array_equal(together[name], curve)
        assert list(pair.get_index(name)) == [name]
    with pytest.raises(hs.HsimError, match="no index 'ari'"):
        pair.get_index(["r", "ari"])


def test_n_counts_the_leaves_that_are_compared():
    assert hs.similarity_metrics(A, B).n == 12
    assert hs.similarity_metrics(hs.Tree(A, range(12)), hs.Tree(B, range(3, 15))).n == 9
