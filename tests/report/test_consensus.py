"""What is said and drawn of a consensus."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy

import hsim_dist as hs
from hsim_dist import findings
from hsim_dist.report.dendrograms import Cladogram
from hsim_dist.report.kinds import sentences
from tests.jobs.consensus.samples import alike_trees, clades_in
from tests.oracles.consensus import clades_by_row
from tests.report.samples import Page, hostile_trees, quietly, study, trace
from tests.samples import forest, linkage

GROUPS = np.repeat([0, 1, 2], [12, 10, 8])
NAMES = [*(f"s{leaf}" for leaf in range(30)), "drifter"]


@cache
def planted():
    """Three groups under a little noise, and one leaf that visits each in turn."""
    rng, centres = np.random.default_rng(0), 30 * np.eye(3)
    points, trees = centres[GROUPS] + rng.normal(size=(30, 3)), []
    for number in range(12):
        rows = np.vstack([points, points[0]])
        rows += (
            rng.normal(0, [0.03, 0.03, 0.3], rows.shape) + rng.normal(0, 3, (3, 3))[[*GROUPS, 0]]
        )
        rows[-1] = rows[[0, 5, 12, 22, 13, 23, 1, 14, 24, 2, 15, 3][number]] + 0.01
        trees.append(hs.Tree(hierarchy.linkage(rows, "average"), NAMES))
    return quietly(hs.consensus, trees, levels="2,3,9")


@cache
def unusual(case):
    whole, resampled = alike_trees(1, 60)[0], alike_trees(4, 60, share=0.5)
    trees, options = {
        "hostile names": (hostile_trees(), {"reference": hostile_trees()[0]}),
        "a star": (forest(5, 12), {}),
        "no tree": (resampled, {}),
        "leaves in no tree": (resampled, {"reference": whole, "unrooted": True}),
        "leaves not in the reference": (resampled, {"reference": "t0"}),
        "two leaves": ([[[0, 1, 1, 2]]], {"levels": "1-2"}),
    }[case]
    return quietly(hs.consensus, trees, **{"levels": "2-3", **options})


UNUSUAL = {
    "hostile names": "The reference tree, </script><b>, has 4 clades",
    "a star": "the majority-rule tree is a star",
    "no tree": "need a reference tree",
    "leaves in no tree": "The reference tree, t0, has",
    "leaves not in the reference": "The reference tree, t0, has 28 clades",
    "two leaves": "cannot differ",
}


def test_the_summary_finds_the_groups_the_unsure_leaf_and_the_rogue():
    result, summary = planted(), hs.summarize(planted())
    assert summary.detail_k == 3
    assert summary.membership.values[:30].tolist() == GROUPS.tolist()
    assert summary.leaf[summary.unsure].values.tolist() == ["drifter"]
    assert "drifter" in summary.leaf[summary.rogue]
    clades, order = clades_in(result), summary.leaf_order.values
    for row in np.flatnonzero(summary.clade_transfer.notnull()):
        assert (
            set(order[summary.clade_start.values[row] : summary.clade_stop.values[row]])
            == clades[row]
        )
    assert summary.clade_transfer.count() == result.clade_transfer.count() - 1
    assert hs.summarize(result, k=2).sizes["cluster"] == 2
    assert hs.summarize(result.sortby("leaf")).identical(summary)


def test_the_sentences_state_the_results_numbers():
    level, text = planted().sel(k=3), " ".join(findings(planted()))
    assert f"at k = 3, where the clarity is {level.clarity:.2f}" in text
    assert "cluster 2 (8 leaves, consensus 1.00)" in text
    assert f"1 leaf is unsure, with a consensus below 0.5: drifter ({5 / 12:.2f})" in text
    assert f"they are drifter ({level.leaf_transfers.sel(leaf='drifter'):.2f})" in text


def test_the_heatmap_has_the_matrix_with_each_cluster_in_one_frame():
    figure = hs.plot.consensus_heatmap(planted(), labels=pd.Series([*GROUPS, 0], NAMES))
    cells, level = figure.data[0], planted().sel(k=3)
    assert_allclose(cells.z, level.consensus_matrix.sel(leaf_a=list(cells.y), leaf_b=list(cells.x)))
    clusters = level.membership.sel(leaf=list(cells.y)).values
    framed = [set(clusters[int(f.x0 + 0.5) : int(f.x1 + 0.5)]) for f in figure.layout.shapes]
    assert sorted(framed, key=min) == [{0}, {1}, {2}]
    assert set(trace(figure, "2").y) == set(NAMES[22:30])


@pytest.mark.parametrize("support", ["clade_transfer", "clade_frequency"])
def test_the_tree_marks_every_clade_with_its_support(support):
    result, figure = planted(), hs.plot.supported_tree(planted(), support=support)
    marks = np.vstack(
        [each.customdata for each in figure.select_traces({"legendgroup": "support"})]
    )
    expected = np.column_stack([result[support], result.linkage[:, 3]])[~result.clade_tied.values]
    assert sorted(marks.tolist()) == sorted(expected[:-1].tolist())
    assert sorted(figure.layout.yaxis.ticktext) == sorted(NAMES)


def test_a_study_has_the_same_figures():
    cells, level = hs.plot.consensus_heatmap(study(), k=3).data[0], study().sel(k=3)
    assert_allclose(cells.z, level.consensus_matrix.sel(leaf_a=list(cells.y), leaf_b=list(cells.x)))
    assert (np.diff(level.membership.sel(leaf=list(cells.y))) >= 0).all()
    marks = hs.plot.supported_tree(study()).select_traces({"legendgroup": "support"})
    drawn = np.vstack([each.customdata for each in marks])
    assert drawn[:, 1].max() == study().linkage[:-1, 3].max()
    assert np.isin(drawn[:, 0], study().clade_transfer).all()


@pytest.mark.parametrize(("shape", "most_tips"), [("random", 50), ("random", 8), ("chain", 8)])
def test_each_drawn_clade_spans_just_its_own_tips(shape, most_tips):
    merges, is_clade = linkage(40, 0, shape), np.arange(39) % 3 != 1
    drawn, clades = Cladogram(merges, is_clade, most_tips), clades_by_row(merges, range(40))
    under = [set(np.flatnonzero(drawn.tip_of_leaf == tip)) for tip in range(drawn.tips)]
    under += [set() for _ in drawn.rows]
    for node, parent in enumerate(drawn.parents):
        under[parent] |= under[node]
    assert under[drawn.tips :] == [clades[row] for row in drawn.rows]
    assert is_clade[drawn.rows].all()
    for clade in under:
        places = drawn.positions()[1][np.unique(drawn.tip_of_leaf[list(clade)])]
        assert np.ptp(places) == len(places) - 1


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_results_get_a_page(case, tmp_path):
    result = unusual(case)
    classes = pd.Series(np.arange(result.sizes["leaf"]) % 2, result.leaf.values)
    hs.write_report(result, tmp_path / "page.html", labels=classes)
    page = Page(tmp_path / "page.html")
    assert UNUSUAL[case] in " ".join(page.text)
    assert "nan" not in " ".join(findings(result))
    assert not {"b", "img"} & {tag for tag, _ in page.elements}
    assert hs.summarize(result).sizes["leaf"] == (result.membership[0] >= 0).sum()


def test_figures_name_what_a_result_lacks():
    for draw in (hs.plot.supported_tree, hs.plot.rogue_leaves):
        with pytest.raises(hs.InputError, match="reference"):
            draw(unusual("no tree"))
    with pytest.raises(hs.InputError, match="5,000 leaves"):
        hs.plot.consensus_heatmap(planted().drop_vars("consensus_matrix"))
    with pytest.raises(hs.InputError, match="clade_transfer, clade_frequency"):
        hs.plot.supported_tree(planted(), support="au")


@pytest.mark.filterwarnings("ignore::hsim_dist.HsimWarning")
def test_without_heights_the_clades_come_first_and_the_clusters_get_a_warning(tmp_path):
    (tmp_path / "trees.nwk").write_text("((((a,b),c),d),((e,f),g));\n((((a,b),d),c),((e,f),g));\n")
    trees = hs.read_trees(tmp_path / "trees.nwk")
    said = findings(hs.consensus(trees, levels="2-3", unrooted=True, progress=False))
    assert said[0].startswith("The majority-rule tree has 3 splits, where a tree can have 4.")
    (warning,) = (text for text in said if text.startswith("Rely on the clades"))
    assert "a root" in warning
    assert "heights, which were made up for 2 trees" in warning
    assert "Rely on" not in " ".join(findings(planted()))


def with_clarity(*clarity):
    return planted().assign(clarity=("k", list(clarity)), tied_at_cut=("k", [False] * 3))


@pytest.mark.parametrize(
    ("clarity", "star", "said", "unsaid"),
    [
        ((0.7, 0.9, 0.6), "clearest clusters, k = 3", ["clearest consensus"], ["weak", "No level"]),
        ((0.91, 0.9, 0.6), "chosen level, k = 3", ["highest at k = 2 (0.91)"], ["clearest"]),
        ((0.1, 0.2, 0.25), "clearest clusters, k = 9", ["weak", "No level above k = 9"], []),
    ],
)
def test_what_is_said_of_the_clearest_level_agrees_with_its_figure(clarity, star, said, unsaid):
    result = with_clarity(*clarity)
    assert hs.plot.pac(result).data[-1].name == star
    text = " ".join(findings(result))
    assert [words for words in said + unsaid if words in text] == said


def test_only_a_resolved_tree_is_said_to_have_no_rogue():
    trees = alike_trees(9, 30, noise=0.3)
    majority, mcc = (
        " ".join(findings(quietly(hs.consensus, trees, levels=2, summary_tree=tree)))
        for tree in ("majority", "mcc")
    )
    assert "not resolved enough" in majority
    assert "No leaf is a rogue" not in majority
    assert "No leaf is a rogue" in mcc
    assert "The maximum clade credibility tree, t" in mcc


def test_a_consensus_of_partitions_shows_their_clusters_and_no_arbitrary_ones(tmp_path):
    table = pd.DataFrame({"a": GROUPS, "b": 5 - GROUPS, "c": np.minimum(GROUPS, 1)}, NAMES[:30])
    result = quietly(hs.consensus, hs.read_trees(table, partitions=["a", "b", "c"]))
    said = findings(result)
    assert said[0].startswith("The partitions have 2 to 3 clusters")
    assert hs.summarize(result).membership.values.tolist() == GROUPS.tolist()
    assert not {"clade", "clades", "rogue", "ties"} & set(" ".join(said).split())
    assert "ties decide the clusters" in " ".join(sentences(hs.summarize(result, k=5)))
    hs.write_report(result, tmp_path / "page.html")
    listed = {attrs.get("data-k") for _, attrs in Page(tmp_path / "page.html").elements}
    assert listed == {None, "2", "3"}


@pytest.mark.parametrize(("height", "how"), [(0, "part"), (1e9, "join")])
def test_a_height_that_misses_the_trees_names_no_clusters(height, how):
    said = findings(quietly(hs.consensus, alike_trees(3, 20), height=height))
    assert f"They {how} every pair of leaves" in said[0]
    assert "cluster" not in " ".join(said[1:])


def test_labels_by_position_follow_the_ensemble_and_not_the_reference():
    linkage = hierarchy.linkage(30 * np.eye(3)[GROUPS] + np.arange(30)[:, None] / 9, "average")
    tree = hs.Tree(linkage, NAMES[:30])
    result = quietly(hs.consensus, [tree], levels=3, reference=hs.Tree(linkage, NAMES[29::-1]))
    figure = hs.plot.consensus_heatmap(result, labels=GROUPS)
    assert set(trace(figure, "2").y) == set(NAMES[22:30])
