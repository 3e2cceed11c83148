"""The shapes and the order of tiles, what workers keep, and how matrices are stored."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import hsim_dist as hs
from hsim_dist.jobs.compare import bands, tiling
from tests import samples
from tests.jobs.compare.test_job import METRICS, SOME
from tests.results import assert_same_result
from tests.running import receipts

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


@pytest.mark.parametrize(("cache_bytes", "most_reads"), [(10**9, 12), (25_000, 48)])
def test_a_worker_reads_a_band_once_while_it_has_room(monkeypatch, cache_bytes, most_reads):
    """Without the cache, 78 tiles would read 144 bands."""
    trees, read, band_from = samples.forest(48, 40), [], bands.band_from
    expected = hs.compare(trees, levels="2-6")
    monkeypatch.setattr(tiling, "CACHE_BYTES", cache_bytes)
    monkeypatch.setattr(bands, "band_from", lambda *given: read.append(1) or band_from(*given))
    workers = 2 if most_reads == 12 else 1
    assert_same_result(hs.compare(trees, levels="2-6", tile=4, workers=workers), expected)
    assert most_reads / 4 < len(read) <= most_reads


@pytest.mark.parametrize("long_side", ["trees", "against"])
@pytest.mark.parametrize("summary_only", [False, True])
def test_thin_jobs_have_thin_chunks_and_extend_on_both_sides(tmp_path, long_side, summary_only):
    many, few = samples.forest(300, 12), samples.forest(5, 14, seed=1, share=0.8)
    short_side = "against" if long_side == "trees" else "trees"
    job = {long_side: tmp_path / "many", short_side: tmp_path / "few", "metrics": SOME}
    job |= {"summary_only": summary_only, "dtype": "float64"}
    for more, others in [(many[:200], few[:1]), (many[200:], []), ([], few[1:])]:
        for store, trees in ((tmp_path / "many", more), (tmp_path / "few", others)):
            if trees:
                hs.write_ensemble(store, trees, append=True)
        result = hs.compare(out=tmp_path / "result", **job)
        square = hs.compare(**job, tile=128)
        assert_allclose(result.get("cophenetic", 0), square.get("cophenetic", 0), atol=1e-14)
        assert_same_result(*(r.drop_vars("cophenetic", errors="ignore") for r in (result, square)))
        assert not hs.verify(tmp_path / "result")["faults"]
        in_strips = long_side == "trees" and result.sizes["tree_b"] == 1
        assert bool(receipts(tmp_path / "result", "band-a")) != in_strips
    if not summary_only:
        assert sorted(result.adjusted_rand.encoding["chunks"][1:]) == [1, 128]


@pytest.mark.parametrize("digits", [0, 2, 4, 9])
def test_digits_round_the_matrices_and_nothing_else(tmp_path, digits):
    trees = samples.forest(7, 16, share=0.7)
    job = {"metrics": list(METRICS), "tile": 3}
    exact = hs.compare(trees, dtype="float64", **job)
    hs.compare(trees[:5], tmp_path, digits=digits, **job)
    hs.compare(trees, tmp_path, digits=digits, **job)
    plain = xr.open_zarr(tmp_path).load()
    for name in METRICS:
        assert plain[name].dtype.kind == "f"
        assert_allclose(plain[name], exact[name], rtol=1e-15, atol=0.5 * 10.0**-digits + 1e-14)
        assert_allclose(plain[f"{name}_summary"], exact[f"{name}_summary"], atol=1e-12)
    assert set(plain.nmi.attrs) == {"long_name", "unpacked_valid_range"}
    assert_array_equal(plain.robinson_foulds, exact.robinson_foulds)
    with pytest.raises(hs.InputError, match=f"digits is {digits} there and None here"):
        hs.compare(trees, tmp_path, **job)


def test_variables_say_what_they_hold():
    result = hs.compare(samples.forest(8, 12, share=0.9), metrics=list(METRICS))
    assert all(variable.long_name for variable in result.values())
    assert result.adjusted_rand.attrs == {
        "long_name": "adjusted Rand index",
        "valid_range": [-0.5, 1],
    }
    assert result.robinson_foulds_tree_mean.valid_min == 0
    for name, metric in METRICS.items():
        assert metric.lowest <= np.nanmin(result[name]) <= np.nanmax(result[name]) <= metric.highest
