"""Assertions about whole results."""

import warnings

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def assert_same_result(found, expected):
    assert set(found.variables) == set(expected.variables)
    for name in expected.variables:
        if name.endswith(("_summary", "_tree_mean")):
            assert_allclose(found[name], expected[name], rtol=1e-12, atol=1e-14, err_msg=name)
        else:
            assert_array_equal(found[name], expected[name], err_msg=name)


def assert_summaries_fit_the_matrix(result, metric, against=False):
    values = result[metric].values.copy()
    if not against:
        values[..., np.eye(result.sizes["tree_a"], dtype=bool)] = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        statistics = [
            f(values, axis=(-2, -1)) for f in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)
        ]
        tree_means = np.nanmean(values, axis=-1)
    count = np.sum(~np.isnan(values), axis=(-2, -1))
    assert_allclose(result[f"{metric}_summary"], [*statistics, count], rtol=1e-12, atol=1e-13)
    assert_allclose(result[f"{metric}_tree_mean"], tree_means, rtol=1e-12, atol=1e-13)
