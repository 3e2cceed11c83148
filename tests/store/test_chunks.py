"""Arrays kept to a number of decimals, as plain xarray reads them."""

import math

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from hsim_dist.limits import MAX_DIGITS
from hsim_dist.store.chunks import Array, encode_json, group_document, scaled_dtype


def read_back(folder, array, block):
    """Only the first chunk is written."""
    files = {"zarr.json": group_document({}), array.key([0, 0]): array.encode(array.stored(block))}
    files[f"{array.name}/zarr.json"] = encode_json(array.metadata())
    for key, data in files.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(data)
    return xr.open_zarr(folder, consolidated=False, chunks=None)[array.name].values


@pytest.mark.parametrize("digits", range(MAX_DIGITS + 1))
@pytest.mark.parametrize(("bound", "reached"), [(1, 1), (2, 2), (math.inf, 1000)])
def test_values_come_back_within_half_a_unit(tmp_path, digits, bound, reached):
    values = np.random.default_rng(digits).uniform(-reached, reached, (3, 50))
    values[0, :5] = np.nan, 1, 0, reached, -reached
    dtype = scaled_dtype(digits, bound)
    array = Array("score", ("k", "tree"), (50, 8), (50, 4), dtype, True, digits)
    found = read_back(tmp_path, array, values).T

    assert found.dtype == np.float64
    assert_array_equal(np.isnan(found[:3]), np.isnan(values))
    assert np.nanmax(abs(found[:3] - values)) <= 10**-digits / 2
    assert found[0, 1:3].tolist() == [1, 0]
    assert np.isnan(found[3:]).all()


def test_the_largest_distance_fits_with_every_digit(tmp_path):
    dtype = scaled_dtype(MAX_DIGITS, math.inf)
    array = Array("score", ("a", "b"), (1, 1), (1, 1), dtype, digits=MAX_DIGITS)
    assert read_back(tmp_path, array, np.array([[2e7 - 4]])) == pytest.approx(2e7 - 4, rel=1e-15)


def test_the_smallest_type_is_taken():
    found = [scaled_dtype(digits, 1) for digits in (2, 3, 4, 5, 9)]
    assert found == ["int8", "int16", "int16", "int32", "int32"]
