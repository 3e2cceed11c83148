"""What the terminal and the page say of a study's outcome."""

import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import DBSCAN, KMeans

import hsim_dist as hs
from hsim_dist.cli.display import show_result
from tests.report import samples as reports
from tests.report.samples import Page, quietly, trace
from tests.samples import DATA

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SMALL = {"levels": "2-7", "replicates": 10, "null_sets": 2, "null_replicates": 2}
OUTLIER = "[bold]it's (far)[/x]"


def nested_blobs():
    """Two groups, far apart, of three blobs and of two."""
    centres = np.repeat([(0, 0), (10, 0), (5, 9), (80, 0), (90, 0)], 20, axis=0)
    return centres + np.random.default_rng(0).normal(size=centres.shape)


@cache
def auto():
    return quietly(hs.stability, nested_blobs(), method="auto", **SMALL)


@cache
def noise():
    return quietly(hs.stability, np.random.default_rng(0).normal(size=(80, 3)), **SMALL)


@pytest.fixture
def told(capsys, tmp_path):
    """The terminal's text. The page has to have each of its sentences too."""

    def tell(result):
        show_result(result, "result")
        hs.write_report(result, tmp_path / "page.html")
        printed, page = capsys.readouterr().out, Page(tmp_path / "page.html").text
        assert {line for line in printed.splitlines() if line.endswith(".")} <= set(page)
        return printed

    return tell


def test_auto_gives_each_methods_evidence_and_the_nested_answer(told):
    study, text = auto(), told(auto())
    assert "suggested_k = 5\n" in text
    assert "The data have structure (structure_p is 0.001 or less)" in text
    assert "2 groups divide into 5 in all." in text
    assert f"The method chosen is {study.suggested_method}:" in text
    assert "Those that make k = 2 to 5 part the leaves" in text
    figure = hs.plot.cut_scores(study)
    for method, k in study["candidate_k"].to_series().items():
        scores = study["candidate_score"].sel(candidate=method)
        assert f"{method} scores {scores.sel(k=k):.2f} at k = {k}" in text
        assert_array_equal(trace(figure, method).y, scores)
    assert_array_equal(trace(hs.plot.split_tests(study), "split_p").y, study["split_p"])


def test_a_close_runner_up_is_named(told):
    assert "None of the other levels comes close" in told(auto())
    score = auto()["cut_score"].sel(k=4)
    assert f"the runner-up is k = 4 ({score:.2f})" in told(auto().assign_attrs(runners_up=[4]))


def test_doubts_about_a_suggestion_are_told(told):
    study = auto().drop_dims("candidate")
    assert not [words for words in ("may be one cluster", "touch") if words in told(study)]
    doubtful = study.assign(
        split_p=study.split_p.where(study.k != 4, 0.5).where(study.k != 7, 0.01),
        separation=study.separation * 0.3,
        main_clusters=study.main_clusters.where(study.k != 5, 4),
    )
    text = told(doubtful)
    assert "At k = 4, the split that makes the level does not beat noise" in text
    assert "7 part the leaves" not in text
    assert "2 groups divide into 4 in all." in text
    assert "This finding is weak: the clusters of this cut touch" in text
    assert "may not be round" in text


def test_a_higher_score_than_the_suggestions_is_explained(told):
    study = auto().drop_dims("candidate")
    assert "The score is highest" not in told(study)
    higher = study.cut_score.where(study.k != 6, 1.01 * study.cut_score.max())
    assert "The score is highest at k = 6, but" in told(study.assign(cut_score=higher))


@pytest.mark.filterwarnings("ignore:9 rows cannot")
@pytest.mark.parametrize("rows", [9, 14])
def test_too_few_rows_are_not_called_noise(told, rows):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    text = told(quietly(hs.stability, values, **SMALL | {"levels": 2}))
    assert f"{rows} rows are too few to prove" in text
    assert "cloud of noise" not in text


def test_a_sweep_names_the_setting_to_use_and_its_stable_clusters(told):
    sweep = {"eps": [3, 4, 5, 20]}
    study = quietly(hs.stability, nested_blobs(), method=DBSCAN(), sweep=sweep, **SMALL)
    text = told(study)
    assert "one value of eps: 20 gives 2 and 4 gives 5." in text
    assert "Use eps = 4, which gives these 5 clusters." in text
    assert "finest that was studied: other settings, or wider levels, may give finer ones." in text
    assert "noise (-1), they count as one of the clusters." in text
    assert hs.summarize(study)["suggested_setting"] == 4
    assert trace(hs.plot.cut_scores(study), "suggested, k = 5 at eps 4")
    shaky = study.assign(cluster_jaccard=study.cluster_jaccard.where(study.cluster != 1, 0.6))
    assert "The stable clusters are 0, 2, 3 and 4." in told(shaky)


def test_where_nothing_is_found_the_best_cut_is_unproven_and_auto_is_mentioned(told):
    text = told(noise())
    assert f"one cloud of noise (structure_p = {noise().structure_p:.2f})" in text
    assert f"The best cut is k = {noise().best_k}, but it is unproven" in text
    assert 'method="auto"' in text
    assert "together" not in text
    assert "The data do have structure" in told(noise().assign_attrs(structure_p=0.01))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "a bootstrap sample of the rows"),
        ({"resample": "subsample", "fraction": 0.7}, "a subsample of 70% of the rows"),
        ({"resample": "features"}, "a resample of the columns"),
        ({"prototypes": 30}, "links 30 prototypes"),
        ({"method": KMeans(n_init=1, random_state=0)}, "The clusterer gives no tree"),
    ],
)
def test_a_study_says_how_it_was_made(options, words, told):
    sizes = {"levels": "2-3", "replicates": 4, "null_sets": 0}
    text = told(quietly(hs.stability, nested_blobs(), **sizes, **options))
    assert words in text
    assert "there is no noise control" in text


def test_ties_that_made_the_tree_arbitrary_are_mentioned(told):
    assert "Ties in the distances" not in told(noise())
    assert "Ties in the distances" in told(noise().assign_attrs(arbitrary_tree=True))


def test_outliers_are_named_as_they_are(told):
    rows = pd.DataFrame(
        [*nested_blobs()[40:80], (40, 900)], [*(f"s{n}" for n in range(40)), OUTLIER]
    )
    text = told(quietly(hs.stability, rows, **SMALL))
    assert "Of the 3 clusters, 2 are main clusters." in text
    assert f"1 leaf in all ({OUTLIER})" in text


def test_a_dendrogram_shows_every_leaf_when_asked():
    folded, whole = (hs.plot.dendrogram(auto(), all_leaves=asked) for asked in (False, True))
    assert len(folded.layout.xaxis.ticktext) == 40
    assert set(whole.layout.xaxis.ticktext) == set(auto().leaf.values)


def test_a_studys_summary_equals_its_variables():
    study = reports.study_of_variables()
    summary = hs.summarize(study, k=4)
    assert_array_equal(summary["membership"], study["membership"].sel(k=4))
    assert_array_equal(summary["cluster_size"], np.bincount(summary["membership"]))
    for k in study["k"].values:
        clusters = study["membership"].sel(k=k).to_series()
        runs = zip(summary["clade_start"].values, summary["clade_stop"].values, strict=True)
        clades = [set(summary["leaf_order"].values[start:stop]) for start, stop in runs]
        assert all(
            set(part.index) in clades for _, part in clusters.groupby(clusters) if len(part) > 1
        )


def test_results_of_the_first_release_are_reported_by_its_rule(told, tmp_path):
    shutil.unpack_archive(DATA / "stores/format-1.zip", tmp_path)
    study = hs.open_result(tmp_path / "stability")
    text = told(study)
    assert f"suggested_k = {study.suggested_k}\n" in text
    assert "is needed to beat it clearly" in text
    assert "the rule of release 0.1" in text
    needed = trace(hs.plot.stability(study), "needed to beat noise")
    assert_array_equal(needed.y, study["adjusted_rand_needed"])
    for kind, words in (("comparison", "adjusted Rand index"), ("score", "best recovered")):
        assert words in told(hs.open_result(tmp_path / kind))
        assert hs.summarize(tmp_path / kind).attrs["kind"] == kind
