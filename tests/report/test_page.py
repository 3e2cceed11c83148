"""The page and its findings."""

import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.cluster import hierarchy

import hsim_dist as hs
from hsim_dist import findings
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report import page as page_module
from tests.report import samples as reports
from tests.report.samples import HOSTILE, UNUSUAL, Page, quietly
from tests.samples import forest, linkage

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Pages without Plotly's 5 MB, which the browser tests cover."""
    monkeypatch.setattr(page_module, "get_plotlyjs", str)

    def write(result):
        hs.write_report(result, tmp_path / "report.html")
        return Page(tmp_path / "report.html")

    return write


def said(result):
    return " ".join(findings(result))


def test_findings_do_not_import_plotly():
    code = "import sys, hsim_dist.report.kinds; print('plotly' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_comparisons_findings_equal_its_matrices():
    result = reports.comparison()
    others = result["adjusted_rand"].where(~np.eye(9, dtype=bool))
    means = others.mean(["tree_a", "tree_b"])
    lopsided = (result["largest_cluster"] >= 0.9).sum("tree_a")
    k = int(means.where(lopsided <= 4).sel(k=slice(2, 13)).idxmax())
    text = said(result)
    assert f"agree best at k = {k}: the mean adjusted Rand index is {means.sel(k=k):.2f}" in text
    pairs = others.sel(k=k).to_series()
    assert f"closest pair is {' and '.join(pairs.idxmax())} ({pairs.max():.2f})" in text
    assert f"farthest is {' and '.join(pairs.idxmin())}" in text
    by_tree = others.mean(["k", "tree_b"]).to_series()
    assert f"most typical tree is {by_tree.idxmax()}:" in text
    assert f"least typical is {by_tree.idxmin()} ({by_tree.min():.2f})" in text
    last = int(result["k"][lopsided > 0][-1])
    assert f"at k = 2 to {last}, in up to {int(lopsided.max())} of the 9 trees" in text
    assert "tied" not in text


def test_for_a_distance_the_lowest_is_the_closest_and_trivial_levels_never_win():
    result = reports.unusual("distance")
    means = result["variation_of_information_summary"].sel(statistic="mean")
    by_tree = result["variation_of_information_tree_mean"].mean("k").to_series()
    text = said(result)
    assert f"agree best at k = {int(means.sel(k=slice(2, 10)).idxmin())}:" in text
    assert f"agreement is best at k = {int(means.sel(k=slice(2, 19)).idxmin())} " in text
    assert f"most typical tree is {by_tree.idxmin()}:" in text
    assert "Cuts are tied" in text


def test_a_tree_unlike_the_rest_is_called_an_outlier():
    trees = [*[linkage(30, 0)] * 6, hs.Tree(linkage(30, 1), name="odd")]
    last = findings(quietly(hs.compare, trees, metrics=["robinson_foulds"]))[-1]
    assert last.startswith("1 tree is an outlier")
    assert ": odd (" in last
    assert "outlier" not in said(reports.unusual("equal trees"))


def test_undefined_values_are_owned_up_to():
    assert "undefined for every pair at k = 1 and 11 to 12." in said(reports.unusual("gaps"))
    assert "the means leave those out" in said(reports.unusual("gaps"))
    assert "cophenetic correlation is undefined" in said(reports.unusual("nothing shared"))


@pytest.mark.parametrize(("dropped", "judge"), [([], "adjusted_rand"), (["adjusted_rand"], "nmi")])
def test_a_score_names_the_best_tree_and_cut(dropped, judge):
    result = reports.score().drop_vars(dropped)
    values = result[judge].to_series()
    k, tree = values.idxmax()
    assert findings(result)[0].startswith(
        f"The labels are best recovered by {tree}, cut at k = {k}: "
        f"{METRICS[judge].label} {values.max():.2f}"
    )
    assert ("not corrected for chance" in said(result)) == bool(dropped)


def test_a_score_near_chance_says_so():
    result = quietly(hs.score, [linkage(400, 0)], np.arange(400) % 2, levels="2-5")
    assert "little better than chance" in said(result)
    assert "chance" not in said(reports.score())


def test_a_studys_findings_equal_its_variables():
    level, text = reports.study().sel(k=3), said(reports.study())
    assert text.startswith("The suggested number of clusters is 3:")
    data, noise = level["adjusted_rand"].mean(), level["null_adjusted_rand"].mean()
    assert f"is {data:.2f}, against {noise:.2f} for noise" in text
    assert f"weakest is cluster {int(level['cluster_jaccard'].idxmin())} " in text
    assert f"least stable leaves are {level['leaf_stability'].to_series().idxmin()} " in text
    assert f"{level['pac']:.0%} of the leaf pairs" in text


def test_a_study_without_a_suggestion_says_why(written):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    sizes = {"replicates": 10, "null_sets": 2, "null_replicates": 3}
    noise = quietly(hs.stability, rows, method="single", levels="2-4", **sizes)
    assert said(noise).startswith("No clusters were proven at k = 2 to 4")
    assert "holds together" not in said(noise)
    assert not [text for text in written(noise).text if "suggested" in text]
    variables = reports.study_of_variables()
    assert "there is no noise control" in findings(variables)[0]
    assert f"for {int((variables['au'][:-1] >= 0.95).sum())} of the 11 clades" in said(variables)


@pytest.mark.parametrize(
    ("make", "figures"), [(reports.comparison, 11), (reports.score, 4), (reports.study, 10)]
)
def test_the_page_has_findings_then_figures_then_provenance(make, figures, written):
    page = written(make())
    assert len(page.figures) == figures
    sections = [attributes["id"] for tag, attributes in page.elements if tag == "section"]
    assert (sections[0], sections[-1]) == ("findings", "provenance")
    assert {*findings(make()), *make().attrs["versions"].values()} <= set(page.text)
    assert "levels" in page.text
    assert {a.get("src") or a.get("href") for _, a in page.elements} == {None, "data:,"}


@pytest.mark.parametrize(("case", "sections"), UNUSUAL.items())
def test_unusual_comparisons_get_the_figures_that_they_can_have(case, sections, written):
    page = written(reports.unusual(case))
    assert [tag for tag, _ in page.elements].count("figure") == sections
    assert findings(reports.unusual(case))
    assert "nan" not in said(reports.unusual(case))


@pytest.mark.parametrize("kind", ["comparison", "score", "stability"])
def test_names_add_no_elements_to_the_page(kind, written):
    page = written(reports.hostile(kind))
    assert not {"b", "img", "a"} & {tag for tag, _ in page.elements}
    assert any(name in text for name in HOSTILE for text in page.text)
    assert "&lt;/script&gt;&lt;b&gt;" in str(page.figures)
    assert HOSTILE[0] not in str(page.figures)


def test_a_store_gives_the_same_page_as_a_result_in_memory(tmp_path, written):
    trees = forest(5, 20)
    quietly(hs.compare, trees, tmp_path / "result.zarr", tile=2)
    stored, in_memory = written(tmp_path / "result.zarr"), written(quietly(hs.compare, trees))
    assert stored.text == in_memory.text
    assert stored.figures[1] == in_memory.figures[1]


def test_a_failure_leaves_the_old_page_and_nothing_else(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("No space left on device")

    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr(page_module, "_figure_json", fail)
    with pytest.raises(hs.HsimError, match="No space left"):
        hs.write_report(reports.score(), path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize(
    ("spoil", "name", "message"),
    [
        (lambda result: result.assign_attrs(complete=False), "a.html", "unfinished"),
        (lambda result: result.drop_attrs(), "a.html", "needs a result of hs.compare"),
        (lambda result: result.isel(tree_a=[0, 1]), "a.html", "summaries are of them all"),
        (lambda result: result.sel(k=3), "a.html", "with a list"),
        (lambda result: result, "a.pdf", "written as .html"),
    ],
)
def test_what_cannot_be_reported_is_refused(spoil, name, message, tmp_path):
    with pytest.raises(hs.HsimError, match=message):
        hs.write_report(spoil(reports.comparison()), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("make", "rearrange"),
    [
        (reports.comparison, lambda result: result.sortby("tree_a", ascending=False)),
        (reports.comparison, lambda result: result.sortby("tree_b")),
        (reports.comparison, lambda result: result.transpose()),
        (reports.score, lambda result: result.transpose()),
        (reports.study, lambda result: result.transpose()),
        (reports.study, lambda result: result.sortby(result.leaf_stability.sel(k=3, drop=True))),
        (reports.study, lambda result: result.sortby(["cluster", "clade"], ascending=False)),
    ],
)
def test_sorting_or_transposing_a_result_changes_no_finding(make, rearrange):
    def words(result):
        return sorted(re.findall(r"[\w-]+(?:\.\d+)?", said(result)))

    assert words(rearrange(make())) == words(make())


def test_a_sorted_study_has_the_same_dendrogram_and_a_part_of_one_is_refused():
    study = reports.study_of_variables()
    assert hs.plot.dendrogram(study.sortby("leaf")).to_json() == hs.plot.dendrogram(study).to_json()
    with pytest.raises(hs.HsimError, match="select only levels"):
        findings(study.isel(leaf=slice(5)))


def test_repeated_rows_bring_a_caveat_and_their_clades_no_support():
    rows = np.repeat(np.eye(3), 20, axis=0)
    with pytest.warns(UserWarning, match="57 of 60 rows repeat"):
        study = hs.stability(rows * [1, 2, 4], levels="2-3", replicates=10, null_sets=3)
    assert "Repeats count once" in said(study)
    study = quietly(hs.stability, rows * [1, 2, 4], resample="features", levels=2, null_sets=0)
    assert study.linkage.sel(column="size")[~study.clade_tied].values.tolist() == [20] * 3 + [
        40,
        60,
    ]
    assert "of the 4 clades, leaving out 54 that only a tie made" in said(study)


@pytest.mark.parametrize("job", ["compare", "score", "consensus", "monitor"])
def test_a_result_at_a_height_has_a_page(job, tmp_path):
    labels = [[at % 3 for at in range(178)]] if job == "score" else []
    result = quietly(getattr(hs, job), reports.wine_trees(), *labels, height=4.5)
    hs.write_report(result, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert page.figures
    assert "height 4.5" in " ".join(page.text)


@pytest.mark.parametrize(("seeds", "is_weak"), [((0, 1, 2), True), ((0, 0, 0), False)])
def test_a_best_agreement_near_chance_is_called_weak(seeds, is_weak):
    linkages = [hierarchy.ward(np.random.default_rng(seed).random((60, 2))) for seed in seeds]
    assert ("agreement is weak" in said(hs.compare(linkages, levels="2-6"))) == is_weak
