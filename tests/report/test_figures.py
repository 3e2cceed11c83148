"""What hs.plot draws equals what the result holds."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

import hsim_dist as hs
from hsim_dist.analysis import matrices
from tests.report import samples as reports
from tests.report.samples import notes, quietly, trace
from tests.samples import forest, linkage

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def by_row(figure):
    """A dot plot's values, from the top."""
    values = {name: x for dots in figure.data for name, x in zip(dots.y, dots.x, strict=True)}
    return {name: values[name] for name in figure.layout.yaxis.categoryarray}


def test_the_public_names_are_functions_with_keyword_only_options():
    assert [name for name in dir(hs.plot) if name[0] != "_"] == hs.plot.__all__
    for name in hs.plot.__all__:
        for parameter in inspect.signature(getattr(hs.plot, name)).parameters.values():
            is_option = parameter.default is not parameter.empty
            assert is_option == (parameter.kind == parameter.KEYWORD_ONLY)


def test_agreement_draws_the_summary_each_pair_and_the_lopsided_cuts():
    result = reports.comparison()
    figure, summary = hs.plot.agreement(result, metric="nmi"), result["nmi_summary"]
    assert figure.layout.xaxis.type == "log"
    assert_array_equal(trace(figure, "mean").x, result["k"])
    assert_array_equal(trace(figure, "mean").y, summary.sel(statistic="mean"))
    highest, lowest = np.split(trace(figure, "lowest to highest").y[:-1], 2)
    assert_array_equal([highest, lowest[::-1]], summary.sel(statistic=["max", "min"]))
    pairs = list(figure.select_traces({"name": "each pair"}))
    assert len(pairs) == 36
    for pair in pairs:
        a, b = pair.meta[0].split(" vs ")
        assert_array_equal(pair.y, result["nmi"].sel(tree_a=a, tree_b=b))
    (strip,) = figure.select_traces({"yaxis": "y2"})
    assert_allclose(strip.y, (result["largest_cluster"] >= 0.9).mean("tree_a"))


def test_tied_cuts_are_marked():
    result = reports.unusual("distance")
    figure = hs.plot.agreement(result)
    assert_allclose(trace(figure, "the cut is tied").y, result["tied"].mean("tree_a"))
    assert "Lower is closer" in notes(figure)


@pytest.mark.parametrize(
    ("make", "metric"),
    [
        (reports.comparison, "adjusted_rand"),
        (lambda: reports.unusual("against"), "purity"),
        (lambda: reports.unusual("gaps"), "mutual_info"),
    ],
)
def test_each_step_of_the_slider_shows_its_levels_matrix_on_one_scale(make, metric):
    figure = hs.plot.heatmap(make(), metric=metric)
    scale, (slider,) = figure.layout.coloraxis, figure.layout.sliders
    assert figure.data[slider.active].visible
    for step in slider.steps:
        layer = figure.data[step.args[0]["visible"].index(True)]
        cells = {"k": int(step.label), "tree_a": list(layer.y), "tree_b": list(layer.x)}
        assert_array_equal(layer.z, make()[metric].sel(cells))
        assert step.args[1]["title.text"].endswith(f"k = {step.label}")
        assert not ((layer.z < scale.cmin) | (layer.z > scale.cmax)).any()


def test_like_trees_sit_together():
    names = hs.plot.heatmap(reports.comparison(), k=8).data[0].y
    singles = [at for at, name in enumerate(names) if name.startswith("single")]
    assert np.ptp(singles) == 2
    trees = [hs.Tree(linkage(20, at % 2), name=f"{at % 2}-{at}") for at in range(6)]
    names = hs.plot.heatmap(quietly(hs.compare, trees)).data[0].y
    assert "".join(name[0] for name in names) in ("000111", "111000")


def test_a_map_of_three_trees_keeps_their_distances():
    result = quietly(hs.compare, reports.wine_trees()[::3])
    figure = hs.plot.tree_map(result, k=5, by="method")
    assert [dots.name for dots in figure.data[:3]] == ["average", "complete", "single"]
    points = [(dots.x[0], dots.y[0]) for dots in figure.data[:3]]
    expected = np.sqrt(2 * (1 - result["adjusted_rand"].sel(k=5)))
    assert_allclose(squareform(pdist(points)), expected, atol=1e-6)
    typical = int(result["adjusted_rand_tree_mean"].sel(k=5).argmax("tree_a"))
    assert trace(figure, "most typical tree").x[0] == points[typical][0]


def test_trees_are_ranked_by_their_means():
    means = reports.comparison()["adjusted_rand_tree_mean"].sel(k=4).to_series()
    drawn = by_row(hs.plot.typical_trees(reports.comparison(), k=4))
    assert list(drawn.items()) == list(means.sort_values(ascending=False).items())
    distances = list(by_row(hs.plot.typical_trees(reports.unusual("whole trees"))).values())
    assert distances == sorted(distances)


def test_thinning_is_stated_and_keeps_the_notable_trees(tmp_path, monkeypatch):
    monkeypatch.setattr(matrices, "MOST_TREES", 8)
    monkeypatch.setattr(matrices, "_DECODED_BYTES", 1)
    result = quietly(hs.compare, forest(40, 12), tmp_path / "result.zarr", tile=8)
    means = result["adjusted_rand_tree_mean"].mean("k").to_series()
    figure = hs.plot.heatmap(result)
    layer = figure.data[0]
    assert {means.idxmax(), means.idxmin()} <= set(layer.y)
    cells = {"k": 2, "tree_a": list(layer.y), "tree_b": list(layer.x)}
    assert_array_equal(layer.z, result["adjusted_rand"].sel(cells))
    assert "Thinned to 8 of 40 trees" in notes(figure)
    assert "Thinned to 8 of 40 trees" in notes(hs.plot.tree_map(result))
    assert "Thinned to 30 of 40 trees" in notes(hs.plot.typical_trees(result))
    assert "of 176 levels" in notes(hs.plot.heatmap(reports.comparison()))


def test_long_names_are_shortened_but_stay_apart():
    names = [f"{'a' * 50}{at}{'z' * 50}\x1b" for at in range(3)]
    trees = [hs.Tree(linkage(9, at), name=name) for at, name in enumerate(names)]
    drawn = hs.plot.heatmap(quietly(hs.compare, trees), k=2).data[0].y
    assert len(set(drawn)) == 3
    assert all(len(name) < 40 and name.isprintable() for name in drawn)


def test_scores_draws_each_tree_and_marks_the_best_cut():
    result = reports.score()
    figure, values = hs.plot.scores(result), result["adjusted_rand"]
    for name in result["tree"].values:
        assert_array_equal(trace(figure, name).y, values.sel(tree=name))
    k, _ = values.to_series().idxmax()
    assert trace(figure, f"best cut, k = {k}").y == (float(values.max()),)
    assert by_row(hs.plot.best_cuts(result)) == values.max("k").to_series().to_dict()
    looks = {(line.line.color, line.line.dash) for line in figure.data[:9]}
    assert len(looks) == 9


def test_a_studys_curves():
    result = reports.study()
    figure = hs.plot.stability(result)
    assert_allclose(trace(figure, "data: mean").y, result["adjusted_rand"].mean("replicate"))
    noise = result["null_adjusted_rand"].mean(["null_set", "null_replicate"])
    assert_allclose(trace(figure, "noise: mean").y, noise)
    assert trace(figure, "suggested, k = 3").x == (3,)
    assert_array_equal(trace(hs.plot.pac(result), "PAC").y, result["pac"])


def test_every_cluster_is_drawn_at_its_jaccard():
    figure = hs.plot.cluster_stability(reports.study())
    drawn = {
        (round(x), int(facts[1])): y
        for dots in figure.data
        for x, y, facts in zip(dots.x, dots.y, dots.customdata, strict=True)
    }
    assert drawn == reports.study()["cluster_jaccard"].to_series().dropna().to_dict()
    assert [shape.y0 for shape in figure.layout.shapes[:2]] == [0.5, 0.75]


def test_a_split_joins_each_cluster_to_the_one_that_held_its_leaves():
    links, *marks = hs.plot.cluster_splits(reports.study()).data
    cluster_at = {
        (x, y): int(facts[1])
        for dots in marks
        for x, y, facts in zip(dots.x, dots.y, dots.customdata, strict=True)
    }
    ends = list(zip(links.x, links.y, strict=True))
    drawn = {
        (a[0], cluster_at[a], cluster_at[b]) for a, b in zip(ends[::3], ends[1::3], strict=True)
    }
    members = reports.study()["membership"].values
    assert drawn == {
        (k, parent, child)
        for at, k in enumerate(range(2, 6))
        for parent, child in zip(members[at], members[at + 1], strict=True)
    }


def test_the_dendrogram_has_its_cut_and_support_in_the_right_places():
    result = reports.study_of_variables()
    figure, heights = hs.plot.dendrogram(result, k=3, support="bp"), result["linkage"].values[:, 2]
    assert_array_equal(trace(figure, "bp").y, heights[:-1])
    assert_array_equal(trace(figure, "bp").customdata, result["bp"][:-1])
    assert np.count_nonzero(heights > figure.layout.shapes[0].y0) == 2
    names = figure.layout.xaxis.ticktext
    for cluster, lines in enumerate(figure.data[1:4]):
        drawn = {names[int(x)] for x in lines.x[lines.y == 0]}
        assert drawn == set(result["leaf"].values[result["membership"].sel(k=3) == cluster])


def test_a_large_dendrogram_is_truncated_and_accounts_for_every_leaf():
    figure = hs.plot.dendrogram(reports.study())
    tips = figure.layout.xaxis.ticktext
    assert sum(int(tip[1:-1]) if tip[0] == "(" else 1 for tip in tips) == 178
    assert "Truncated to the top 40 branches of 178 leaves" in notes(figure)


def test_the_least_stable_leaves():
    expected = reports.study()["leaf_stability"].sel(k=4).to_series().nsmallest(20)
    assert by_row(hs.plot.leaf_stability(reports.study(), k=4)) == expected.to_dict()


def test_a_pairs_curve_equals_its_scores_where_it_is_thinned():
    a, b = linkage(1000, 0), linkage(1000, 1)
    figure = hs.plot.similarity(a, b, metrics="adjusted_rand, purity")
    line = trace(figure, "purity")
    assert_allclose(line.y, hs.similarity_metrics(a, b).purity()[::-1][line.x - 2])
    assert "Thinned to 400 of 998 levels" in notes(figure)


def test_a_tanglegram_joins_the_two_places_of_each_shared_leaf():
    a, b = forest(2, 20, share=0.8)
    figure = hs.plot.tanglegram(a, b, k=3)
    left, right = (
        {round(y, 6): name.strip() for y, name in zip(tags.y, tags.text, strict=True)}
        for tags in figure.data[-2:]
    )
    joined = [
        (left[round(start, 6)], right[round(end, 6)])
        for links in figure.select_traces({"xaxis": "x2", "mode": "lines"})
        for start, end in zip(links.y[links.x == 0], links.y[links.x == 1], strict=True)
    ]
    assert sorted(joined) == sorted((leaf, leaf) for leaf in set(a.leaves) & set(b.leaves))


def test_a_deep_tree_and_its_mirror_image_are_untangled():
    chain = linkage(5000, 0, "chain")
    figure = hs.plot.tanglegram(chain, chain[:, [1, 0, 2, 3]])
    links = list(figure.select_traces({"xaxis": "x2", "mode": "lines"}))
    assert sum(lines.customdata[lines.x == 0].sum() for lines in links) == 5000
    for lines in links:
        assert_array_equal(lines.y[lines.x == 0], lines.y[lines.x == 1])
    assert "Truncated to 40 branches" in notes(figure)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: hs.plot.heatmap(reports.comparison(), metric="nm"), "Did you mean 'nmi'"),
        (lambda: hs.plot.heatmap(reports.comparison(), k=500), "It has k = 2 to 177"),
        (lambda: hs.plot.heatmap(reports.comparison(), metric="cophenetic", k=2), "no level"),
        (lambda: hs.plot.heatmap(reports.unusual("summary_only")), "summary_only"),
        (lambda: hs.plot.heatmap(reports.score()), "needs a result of hs.compare"),
        (lambda: hs.plot.agreement(reports.unusual("whole trees")), "per-level metric"),
        (lambda: hs.plot.tree_map(reports.unusual("against")), "with each other"),
        (lambda: hs.plot.tree_map(reports.comparison(), by="metod"), "Did you mean 'method'"),
        (lambda: hs.plot.dendrogram(reports.study(), support="au"), "no clade support"),
        (lambda: hs.plot.similarity(*forest(2, 9), metrics=["cophenetic"]), "no curve"),
        (lambda: hs.plot.tanglegram(*forest(2, 9), k=10), "1 to 9 clusters"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(draw, message):
    with pytest.raises(hs.HsimError, match=message):
        draw()


def test_a_dendrogram_shows_all_of_its_leaves_when_asked():
    names = hs.plot.dendrogram(reports.study(), all_leaves=True).layout.xaxis.ticktext
    assert sorted(names) == sorted(reports.study()["leaf"].values)
