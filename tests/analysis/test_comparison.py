"""A comparison's summary, against plain loops over its matrices."""

from itertools import product

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import hsim_dist as hs
from hsim_dist import findings
from hsim_dist.analysis import matrices
from tests.report import samples as reports
from tests.report.samples import quietly
from tests.samples import forest

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CHOICES = ["method", "scale", "seed"]


def designed(count, seed, share=1.0):
    """Trees with repeated and missing attributes, and one attribute that never varies."""
    rng = np.random.default_rng(seed)
    values = {"method": ["a", "b", "c"], "scale": ["log", None], "seed": [1, 2, None], "lab": ["x"]}
    return [
        hs.Tree(
            tree.linkage,
            tree.leaves,
            f"{seed}-{at}",
            {name: held[rng.integers(len(held))] for name, held in values.items()},
        )
        for at, tree in enumerate(forest(count, 12, share=share))
    ]


def across_by_loops(scores, rows, columns, choice, by):
    found = [
        scores[..., a, b]
        for (a, one), (b, other) in product(enumerate(rows), enumerate(columns))
        if [name for name in by if one.attrs.get(name) != other.attrs.get(name)] == [choice]
    ]
    return np.ma.masked_invalid(np.array(found, float)).mean(axis=0)


@pytest.mark.parametrize("metric", ["adjusted_rand", "purity", "robinson_foulds"])
@pytest.mark.parametrize("against", [False, True])
def test_agreement_across_is_the_mean_over_pairs_that_differ_in_one_choice(
    metric, against, tmp_path, monkeypatch
):
    monkeypatch.setattr(matrices, "_BLOCK_VALUES", 100)
    rows = designed(17, 0, share=0.5)
    columns = designed(9, 1, share=0.5) if against else rows
    second = {"against": columns} if against else {}
    result = quietly(
        hs.compare, rows, tmp_path / "r", metrics=metric, levels="2-6", tile=4, **second
    )
    for by, source in ((None, result), (["scale", "method"], result.load()), ("method", result)):
        found = hs.summarize(source, by=by)["agreement_across"]
        names = [by] if isinstance(by, str) else by or CHOICES
        assert sorted(found["choice"].values) == sorted(names)
        assert found.dims == (("k", "choice") if "k" in result[metric].dims else ("choice",))
        for choice in names:
            expected = across_by_loops(result[metric].values, rows, columns, choice, names)
            assert_allclose(found.sel(choice=choice), np.ma.filled(expected, np.nan), atol=1e-9)


def test_choices_that_only_change_together_are_nan_and_the_report_says_so():
    trees = [
        hs.Tree(tree.linkage, attrs={"scale": at % 2, "genes": at % 2, "method": at // 2})
        for at, tree in enumerate(forest(6, 12))
    ]
    result = quietly(hs.compare, trees, levels="2-4")
    is_nan = hs.summarize(result)["agreement_across"].isnull().all("k").to_series()
    assert is_nan.to_dict() == {"scale": True, "genes": True, "method": False}
    assert "cannot be told apart" in " ".join(findings(result))


def test_files_that_only_hold_the_choices_are_no_choice_themselves():
    trees = [
        hs.Tree(tree.linkage, attrs={"file": f"{at}.nwk", "scale": at % 2, "method": at // 2})
        for at, tree in enumerate(forest(4, 12))
    ]
    across = hs.summarize(quietly(hs.compare, trees, levels="2-4"))["agreement_across"]
    assert sorted(across["choice"].values) == ["method", "scale"]
    assert across.notnull().all()


def test_replicates_alone_agree_across_as_all_pairs_do_and_marks_are_no_choice():
    trees = [
        hs.Tree(tree.linkage, attrs={"replicate": at, "ties": "arbitrary" if at else None})
        for at, tree in enumerate(forest(5, 12))
    ]
    result = quietly(hs.compare, trees, levels="2-4")
    expected = across_by_loops(
        result["adjusted_rand"].values, trees, trees, "replicate", ["replicate"]
    )
    assert_allclose(hs.summarize(result)["agreement_across"].squeeze("choice"), expected, atol=1e-6)
    assert "Ties in the distances made the tree arbitrary" in findings(result)[-1]


def test_the_report_names_the_choice_that_matters_with_the_summarys_numbers():
    summary = hs.summarize(reports.comparison())
    across = summary["agreement_across"].sel(k=summary["judged"], choice=["method", "distance"])
    method, distance = across.mean("k").values
    assert method < distance
    assert summary["main_choice"] == "method"
    assert findings(reports.comparison())[1].startswith(
        "The choice that matters most is the method. Over k = 2 to 177, changing the method alone "
        f"leaves agreement at {method:.2f}, and changing the distance alone at {distance:.2f}"
    )


def test_agreement_between_groups_pairs_no_tree_with_itself():
    result = reports.comparison()
    found = hs.summarize(result, k=3, by="method")["agreement_between"]
    others = result["adjusted_rand"].sel(k=3).values + np.where(np.eye(9), np.nan, 0)
    assert_allclose(found, np.nanmean(others.reshape(3, 3, 3, 3), axis=(1, 3)), atol=1e-9)
    assert found["value_a"].values.tolist() == ["average", "complete", "single"]


def test_a_level_and_a_metric_can_be_asked_for():
    result = reports.comparison()
    summary, matrix = hs.summarize(result, "nmi", 5), result["nmi"].sel(k=5)
    means = (matrix.sum("tree_b") - 1) / 8
    assert_allclose(summary["tree_mean"], means, atol=1e-6)
    assert summary["medoid"] == means.idxmax()
    assert summary["best_k"] == hs.summarize(result, "nmi")["best_k"]
    assert summary["detail_k"] == 5
    assert summary.sizes["k"] == result.sizes["k"]


def test_the_map_of_three_trees_keeps_their_distances():
    result = quietly(hs.compare, forest(3, 20), metrics="robinson_foulds")
    positions = hs.summarize(result)["map_position"]
    assert_allclose(squareform(pdist(positions)) ** 2, result["robinson_foulds"], atol=1e-6)


@pytest.mark.parametrize("case", reports.UNUSUAL)
def test_any_comparison_has_a_summary_that_lives_in_memory(case, tmp_path):
    summary = hs.summarize(reports.unusual(case))
    summary.to_zarr(tmp_path / "summary.zarr", zarr_format=2)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "summary.zarr", engine="zarr"), summary)


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (reports.comparison, {"by": "metod"}, "Did you mean 'method'"),
        (reports.comparison, {"metric": "rand"}, "Choose from: adjusted_rand, nmi, cophenetic"),
        (reports.comparison, {"k": 1}, "It has k = 2 to 177"),
        (reports.comparison, {"metric": "cophenetic", "k": 2}, "no level"),
        (lambda: reports.unusual("summary_only"), {"by": "method"}, "needs the matrices"),
        (reports.score, {"by": "method"}, "hs.compare"),
        (reports.study, {"metric": "nmi"}, "metric is for a result of hs.compare or hs.score"),
    ],
)
def test_what_cannot_be_summarized_is_refused(make, arguments, message):
    with pytest.raises(hs.InputError, match=message):
        hs.summarize(make(), **arguments)


def test_a_choice_that_matters_only_at_finer_levels_is_still_named():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 4)) + 100 * (np.arange(60) % 2)[:, None]
    trees = [
        hs.Tree(
            hierarchy.linkage(rows, method, distance),
            attrs={"method": method, "distance": distance},
        )
        for method in ("single", "complete")
        for distance in ("euclidean", "sqeuclidean")
    ]
    result = hs.compare(trees, levels="2-12")
    summary = hs.summarize(result)
    assert summary["best_k"] == 2
    assert (summary["choice_agreement"] == 1).all()
    assert summary["main_choice"] == "method"
    assert summary["choice_mean"].sel(choice="distance") == 1
    assert "The choice that matters most is the method. Over k = 2 to 12" in findings(result)[1]
