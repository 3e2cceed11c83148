import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

import hsim_dist as hs
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.trees.levels import format_levels, resolve_levels
from tests import samples
from tests.oracles import levels as oracle

Z = np.array([[0, 1, 1, 2], [2, 3, 2, 2], [4, 5, 4, 4]], float)
ignore_disjoint = pytest.mark.filterwarnings("ignore:The trees share fewer")


def tree_with_cut(labels):
    """A tree whose cut into as many clusters as there are labels is `labels`."""
    labels, n = np.asarray(labels), len(labels)
    rows, tops = [], []
    for label in np.unique(labels):
        top, *others = np.flatnonzero(labels == label).tolist()
        for leaf in others:
            rows.append([top, leaf])
            top = n + len(rows) - 1
        tops.append(top)
    top = tops[0]
    for other in tops[1:]:
        rows.append([top, other])
        top = n + len(rows) - 1
    return hs.Tree(rows)


def test_oracle_and_methods_cover_the_table():
    assert set(oracle.SCORES) == {name for name, m in METRICS.items() if not m.whole_tree}
    of_pairs = METRICS.keys() - {"dendrogram_purity"}
    assert all(callable(getattr(hs.similarity_metrics(Z, Z), name)) for name in of_pairs)


@ignore_disjoint
@settings(max_examples=60)
@given(samples.tree_pairs())
def test_every_metric_equals_the_oracle_at_every_level(pair):
    last = min(len(tree.leaves) for tree in pair)
    found = hs.similarity_metrics(*pair, levels=range(1, last + 1))
    for metric in oracle.SCORES:
        expected = oracle.curve(metric, *pair, found.k)
        assert_allclose(getattr(found, metric)(), expected, rtol=0, atol=1e-9, err_msg=metric)


@pytest.mark.parametrize("share", [1, 0.7])
def test_top_levels_have_the_same_bits_as_all_levels(share):
    a, b, c, _ = samples.forest(4, 400, share=share)
    for pair in [(a, b), (c, a)]:
        top, every = hs.similarity_metrics(*pair, levels="2-30"), hs.similarity_metrics(*pair)
        for metric in set(oracle.SCORES) - {"ami", "accuracy"}:
            assert_array_equal(getattr(top, metric)(), getattr(every, metric)()[-29:], metric)
            assert_allclose(getattr(top, metric)()[:2], oracle.curve(metric, *pair, [30, 29]))


@pytest.mark.parametrize("shape", samples.SHAPES)
def test_matching_matrix_gives_the_kernels_integers(shape):
    a, b = samples.linkage(300, 1, shape), samples.linkage(300, 2)
    matrix, steps = hs.MatchingMatrix(300), []
    for row, (row_a, row_b) in enumerate(zip(a[:-1], b[:-1], strict=True)):
        assert matrix.merge_rows(*row_a[:2]) == matrix.merge_columns(*row_b[:2]) == 300 + row
        steps.append((matrix.T, matrix.P, matrix.Q))
    found = hs.similarity_metrics(a, b)
    assert_array_equal(found.k, np.arange(299, 1, -1))
    assert_array_equal(np.transpose(steps), [found.T, found.P, found.Q])
    assert steps[-10] == oracle.pair_counts(oracle.cut(a, 11), oracle.cut(b, 11))


def test_matching_matrix_refuses_a_bad_merge_and_stays_usable():
    matrix = hs.MatchingMatrix(3)
    for first, second in [(0, 0), (0, 3), (-1, 1)]:
        with pytest.raises(hs.HsimError, match="row"):
            matrix.merge_rows(first, second)
    assert (matrix.merge_rows(0, 1), matrix.P) == (3, 1)


def test_values_from_r():
    wine = pd.read_csv(samples.WINE, index_col=0).drop(columns="class")
    scaled = (wine - wine.mean()) / wine.std()
    expected = pd.read_csv(samples.DATA / "wine_levels.csv").replace("ward.D2", "ward")
    for methods, rows in expected.groupby(["tree_a", "tree_b"]):
        found = hs.similarity_metrics(
            *(hierarchy.linkage(scaled, m) for m in methods), levels=rows.k
        )
        for metric in ["adjusted_rand", "fowlkes_mallows", "fowlkes_mallows_z"]:
            assert_allclose(getattr(found, metric)()[::-1], rows[metric], rtol=0, atol=1e-9)


def test_leaves_are_matched_by_name():
    swapped = hs.similarity_metrics(hs.Tree(Z, "abcd"), hs.Tree(Z, "acbd"), levels=2)
    assert (swapped.adjusted_rand()[0], swapped.fowlkes_mallows()[0]) == (-0.5, 0)
    assert swapped.cophenetic() == pytest.approx(-0.4716981)
    assert (swapped.bakers_gamma(), swapped.robinson_foulds()) == (pytest.approx(-0.48), 4)
    assert hs.similarity_metrics(hs.Tree(Z, "abcd"), hs.Tree(Z, "abce")).adjusted_rand()[-1] == 1


def test_leaves_that_cannot_be_matched_are_refused():
    with pytest.raises(hs.HsimError, match="'B' has no leaf names"):
        hs.similarity_metrics(hs.Tree(Z, "abcd"), Z)
    with pytest.raises(hs.HsimError, match="'B' has 5 leaves"):
        hs.similarity_metrics(Z, samples.linkage(5, 0))


def test_large_counts_do_not_overflow():
    leaves = np.arange(200_000)
    cuts = leaves % 2, leaves // 2 % 2
    found = hs.similarity_metrics(*map(tree_with_cut, cuts), levels=2)
    assert found.adjusted_rand()[0] == pytest.approx(-5.00005e-6, rel=1e-6)
    assert found.fowlkes_mallows()[0] == pytest.approx(0.499995)
    assert found.fowlkes_mallows_z()[0] == pytest.approx(oracle.fowlkes_mallows_z(*cuts), abs=1e-9)


def test_lopsided_cuts_keep_their_digits():
    leaves = np.arange(300_000)
    cuts = (leaves < 3).astype(int), (leaves % 150_000 == 1).astype(int)
    found = hs.similarity_metrics(*map(tree_with_cut, cuts), levels=2)
    for metric in ["adjusted_rand", "nmi", "fowlkes_mallows_z"]:
        expected = oracle.SCORES[metric](*cuts)
        assert getattr(found, metric)()[0] == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_fowlkes_mallows_by_chance():
    cuts = tree_with_cut([1, 1, 1, 2, 2, 3]), tree_with_cut([1, 1, 2, 2, 2, 3])
    found = hs.similarity_metrics(*cuts, levels=3)
    assert found.fowlkes_mallows()[0] == 0.5
    assert found.fowlkes_mallows_z()[0] == pytest.approx((0.5 - 0.2666667) / math.sqrt(0.03930556))


def test_two_leaves_have_no_level_between_one_and_n():
    found = hs.similarity_metrics([[0, 1, 1, 2]], [[0, 1, 2, 2]])
    assert [getattr(found, metric)().shape for metric in oracle.SCORES] == [(0,)] * 14


def test_whole_tree_metrics_say_what_is_wrong():
    with pytest.raises(hs.HsimError, match="needs heights, and there are none in tree 'A'"):
        hs.similarity_metrics(Z[:, :2], Z).cophenetic()
    flat = hs.Tree([[0, 1, 1], [2, 3, 1], [4, 5, 1]], name="flat")
    with pytest.warns(UserWarning, match="one height in tree 'flat'"):
        assert math.isnan(hs.similarity_metrics(flat, Z).cophenetic())
    with pytest.warns(UserWarning, match="arbitrary in tree 'flat'"):
        assert hs.similarity_metrics(flat, Z).robinson_foulds() == 0


@pytest.mark.parametrize(
    ("levels", "expected"),
    [("all", "2-19"), ("2,3,5-8", "2-3,5-8"), (" 7, 3 ,3", "3,7"), (4, "4"), ([20, 1], "1,20")],
)
def test_levels(levels, expected):
    assert format_levels(resolve_levels(levels, 20)) == expected


@pytest.mark.parametrize("leaves", [3, 12, 101, 102, 103, 500, 10**6])
def test_log_levels_are_distinct_and_span_the_range(leaves):
    levels = resolve_levels("log:100", leaves)
    assert len(set(levels)) == len(levels) == min(100, leaves - 2)
    assert (levels[0], levels[-1]) == (2, leaves - 1)


@pytest.mark.parametrize("levels", ["0-3", "21", "5-3", "two", "", "log:0", [2.5], True, [], None])
def test_bad_levels_are_refused(levels):
    with pytest.raises(hs.HsimError, match="levels"):
        resolve_levels(levels, 20)


def test_one_pair_imports_neither_dask_nor_zarr():
    code = (
        "import sys, hsim_dist as hs; Z = [[0, 1], [2, 3]]; hs.similarity_metrics(Z, Z).nmi();"
        "print({'dask', 'distributed', 'zarr', 'xarray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
