"""Choices, runs, attributes and known classes, in figures and on the page."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs
from hsim_dist import findings
from hsim_dist.cli.main import hsim
from tests.report import samples as reports
from tests.report.samples import Page, notes, quietly, trace
from tests.samples import WINE, forest

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CLASSES = pd.read_csv(WINE, index_col=0)["class"]


def test_agreement_by_choice_draws_the_summary():
    result = reports.comparison().sel(k=slice(2, 30))
    across, figure = hs.summarize(result)["agreement_across"], hs.plot.agreement_by_choice(result)
    for choice in ("method", "distance"):
        assert_allclose(trace(figure, f"changing the {choice}").y, across.sel(choice=choice))
    (dots,) = hs.plot.agreement_by_choice(result, k=8).data
    assert dots.y == ("method", "distance")
    assert_allclose(dots.x, across.sel(k=8, choice=list(dots.y)))


@pytest.mark.parametrize(
    ("by", "shown"), [(None, ["method", "distance"]), ("distance", ["distance"])]
)
def test_the_heatmaps_bars_give_each_rows_attributes_at_every_level(by, shown):
    result = reports.comparison()
    figure = hs.plot.heatmap(result, by=by)
    bars = list(figure.select_traces({"type": "bar"}))
    drawn = {(bar.legendgrouptitle.text, tree): bar.name for bar in bars for tree in bar.y}
    assert drawn == {
        (name, tree): value for name in shown for tree, value in result[name].to_series().items()
    }
    assert all(
        all(step.args[0]["visible"][-len(bars) :]) for step in figure.layout.sliders[0].steps
    )


def test_the_figure_of_runs_has_each_sort_of_pair():
    matrix, figure = reports.runs(True)["robinson_foulds"].values, hs.plot.runs(reports.runs(True))
    sorts = {
        "within run2.t": matrix[40:, 40:][np.triu_indices(40, 1)],
        "between the runs": matrix[:40, 40:],
    }
    for name, values in sorts.items():
        line = trace(figure, name)
        assert_allclose(line.y, [np.mean(values == distance) for distance in line.x])
        assert line.y.sum() == pytest.approx(1)


def test_clusters_that_do_not_nest_get_a_line_for_each_flow_of_leaves():
    consensus = quietly(hs.consensus, forest(5, 40), levels="2-5")
    figure, members = hs.plot.cluster_splits(consensus), consensus["membership"].values
    cluster_at = {
        (x, y): int(facts[1])
        for dots in figure.select_traces(lambda dots: dots.customdata is not None)
        for x, y, facts in zip(dots.x, dots.y, dots.customdata, strict=True)
    }
    drawn = set()
    for links in figure.select_traces({"mode": "lines"}):
        ends = list(zip(links.x, links.y, strict=True))
        drawn |= {
            (a[0], cluster_at[a], cluster_at[b]) for a, b in zip(ends[::3], ends[1::3], strict=True)
        }
    assert drawn == {
        (at + 2, *flow)
        for at in range(3)
        for flow in zip(members[at], members[at + 1], strict=True)
    }
    assert len(drawn) > 3 + 4 + 5
    assert "heavier line" in notes(figure)


def test_known_classes_lie_under_the_leaves_that_have_them():
    figure = hs.plot.dendrogram(reports.study(), labels=CLASSES.sample(frac=1, random_state=0))
    tips = figure.layout.xaxis.ticktext
    sizes = np.array([int(tip[1:-1]) if tip[0] == "(" else 1 for tip in tips])
    for name, count in CLASSES.value_counts().items():
        bar = trace(figure, name)
        assert sizes[list(bar.x)] @ bar.y / 0.9 == pytest.approx(count)
        assert {CLASSES[tips[at]] for at in bar.x if sizes[at] == 1} <= {name}


def test_the_command_puts_results_on_one_page_with_their_labels(tmp_path):
    trees = reports.wine_trees()
    quietly(hs.compare, trees, tmp_path / "comparison", levels="2-4")
    level = quietly(hs.consensus, trees, tmp_path / "consensus", levels="2-4").sel(k=2)
    stores = [tmp_path / "comparison", tmp_path / "consensus", "-o", tmp_path / "page.html"]
    flags = ["--labels", WINE, "--label-column", "class", "--k", 2]
    assert CliRunner().invoke(hsim, ["report", *map(str, stores + flags)]).exit_code == 0
    page = Page(tmp_path / "page.html")
    text, counts = " ".join(page.text), CLASSES[level["membership"].values == 0].value_counts()
    assert f"at k = 2, cluster 0 has {counts.iloc[0]} of {counts.index[0]}" in text
    assert "At k = 2, changing the method alone" in text
    ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (reports.comparison, {"labels": CLASSES}, "use score"),
        (reports.study, {"labels": [1, 2, 1]}, "3 labels for 178 leaves"),
        (reports.study, {"labels": {"x": "a", "y": "b"}}, "match no leaf"),
        (reports.study, {"label_column": "class"}, "Give those too"),
        (reports.study, {"k": 40}, "no k = 40"),
        (list, {}, "empty"),
    ],
)
def test_labels_and_levels_that_do_not_fit_are_refused(make, options, message, tmp_path):
    with pytest.raises(hs.InputError, match=message):
        hs.write_report(make(), tmp_path / "page.html", **options)
    assert not list(tmp_path.iterdir())


def test_a_sample_of_pairs_is_reported_with_its_standard_error(tmp_path):
    metrics = ["adjusted_rand", "robinson_foulds"]
    result = quietly(hs.compare, forest(30, 20), metrics=metrics, levels="2-6", pairs=100)
    k = int(hs.summarize(result)["best_k"])
    mean, error = result["adjusted_rand_summary"].sel(k=k, statistic=["mean", "standard_error"])
    text = " ".join(findings(result))
    assert f"index is {mean:z.2f} (standard error {error:.2g};" in text
    assert "a random sample of 100 pairs" in text
    assert "undefined" not in text
    hs.write_report(result, tmp_path / "page.html")
    assert len(Page(tmp_path / "page.html").figures) == 1
    with pytest.raises(hs.InputError, match="Leave pairs out"):
        hs.plot.typical_trees(result)


def test_a_page_gives_the_adjusted_rand_index_with_the_labelled_leaves(tmp_path):
    study, classes = reports.study(), pd.read_csv(WINE, index_col=0)["class"].iloc[20:]
    with pytest.warns(hs.HsimWarning, match="without a label"):
        hs.write_report(
            study, tmp_path / "page.html", labels=classes.sample(frac=1, random_state=0), k=3
        )
    expected = adjusted_rand_score(classes, study["membership"].sel(k=3, leaf=classes.index.values))
    assert f"with the known classes is {expected:.2f}." in " ".join(
        Page(tmp_path / "page.html").text
    )


@pytest.mark.parametrize("column", ["alcohol", "proline"])
def test_measurements_are_refused_as_labels(column, tmp_path):
    with pytest.raises(hs.InputError, match="look like measurements"):
        hs.write_report(reports.study(), tmp_path / "page.html", labels=WINE, label_column=column)
