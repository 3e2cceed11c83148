"""Whether a sampler's runs agree, by a consensus and by a comparison."""

import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.report.kinds import is_alarm
from tests.report.samples import Page, quietly, trace

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*no branch lengths")

USUAL, OTHER = "(((a,b),c),((d,e),(f,g)));", "(((a,c),b),((d,e),(f,g)));"
REROOTED, RANDOM = "((a,b),(c,((d,e),(f,g))));", "((((a,g),d),(c,f)),(b,e));"


def runs(folder, *samples, rooting="U", name="gen.{}", file="{}.nex"):
    paths = [folder / file.format(letter) for letter, _ in zip("ABC", samples, strict=False)]
    for path, trees in zip(paths, samples, strict=True):
        lines = (f"tree {name.format(at)} = [&{rooting}] {tree}\n" for at, tree in enumerate(trees))
        path.write_text(f"#NEXUS\nbegin trees;\n{''.join(lines)}end;\n")
    return hs.read_trees(paths)


def sample(usual, other):
    """A run that mixes as badly as can be: it changes its tree once."""
    return [USUAL] * usual + [OTHER] * other


def both(trees, unrooted=True):
    metric = "robinson_foulds_unrooted" if unrooted else "robinson_foulds"
    return quietly(hs.consensus, trees, unrooted=unrooted), quietly(
        hs.compare, trees, metrics=metric
    )


@pytest.mark.parametrize(
    ("counts", "agree", "words"),
    [
        ([(61, 39), (97, 3)], False, "{a, b} has 0.61 in A.nex and 0.97 in B.nex"),
        ([(50, 50), (52, 48), (48, 52)], True, "The 3 runs agree"),
        ([(5, 0), (5, 0), (0, 5)], False, "The 3 runs do not agree"),
        ([(6, 4), (3, 7)], False, "do not agree yet"),
        ([(3, 1), (1, 3)], None, "too few trees for a verdict"),
        ([(50, 50), (50, 50), (1, 1)], None, "too few trees for a verdict"),
        ([(90, 10), (10, 90), (1, 1)], False, "The 3 runs do not agree"),
    ],
)
def test_a_consensus_and_a_comparison_give_one_verdict(tmp_path, counts, agree, words):
    shares = [usual / (usual + other) for usual, other in counts]
    for result in both(runs(tmp_path, *(sample(*each) for each in counts))):
        summary = hs.summarize(result)
        assert summary.asdsf == pytest.approx(2 * np.std(shares, ddof=1) / 5)
        assert summary.largest_split_difference == pytest.approx(np.ptp(shares))
        assert summary.runs_agree.item() is agree
        assert words in " ".join(hs.findings(result))


def test_the_page_plots_the_frequencies_and_a_comparison_also_the_distances(tmp_path):
    consensus, comparison = both(runs(tmp_path, sample(61, 39), sample(97, 3)))
    points = trace(hs.plot.runs(consensus), "disputed")
    assert sorted(zip(points.text, points.x, points.y, strict=True)) == [
        ("a, b", 0.61, 0.97),
        ("a, c", 0.39, 0.03),
    ]
    summary, matrix = hs.summarize(comparison), comparison.robinson_foulds_unrooted.values
    within = (matrix[:100, :100].sum() + matrix[100:, 100:].sum()) / (2 * 100 * 99)
    assert summary.run_ratio == pytest.approx(matrix[:100, 100:].mean() / within)
    assert len(hs.plot.runs(comparison).data) == 3
    hs.write_report(comparison, tmp_path / "page.html")
    headings = {"Whether the runs agree", "The disputed splits"}
    assert {*headings, *hs.findings(comparison)} <= set(Page(tmp_path / "page.html").text)


def test_runs_that_differ_in_the_root_fail_or_are_said_to_be_judged_without_it(tmp_path):
    trees = runs(tmp_path, [USUAL] * 20, [REROOTED] * 20, rooting="R")
    for result in both(trees, unrooted=False):
        assert not hs.summarize(result).runs_agree
        assert "{all but a, b} has 0.00 in A.nex" in " ".join(hs.findings(result))
    for result in both(trees):
        assert hs.summarize(result).runs_agree
        assert "may still differ in the root" in hs.findings(result)[1]
    for result in both(runs(tmp_path, [USUAL] * 20, [REROOTED] * 20), unrooted=False):
        assert hs.summarize(result).runs_agree


@pytest.mark.parametrize(
    ("file", "judged"), [("{}.nex", False), ("{}_chain1.nex", True), ("{}_run1.ufboot", False)]
)
def test_files_that_are_no_runs_get_no_verdict(tmp_path, file, judged):
    for result in both(runs(tmp_path, sample(9, 0), sample(0, 9), name="gene{}", file=file)):
        assert ("runs_agree" in hs.summarize(result)) == judged
        assert ("not agree" in " ".join(hs.findings(result))) == judged


def test_other_trees_beside_the_runs_are_left_out_of_the_verdict(tmp_path):
    trees = runs(tmp_path, sample(9, 1), sample(9, 1), [RANDOM])
    for result in both([*trees, hs.Tree(trees[-1].linkage, trees[-1].leaves, "stray")]):
        summary = hs.summarize(result)
        assert (summary.run_a.values.tolist(), summary.asdsf) == (["A.nex", "B.nex"], 0)


def test_distances_alone_can_fail_runs_but_not_pass_them(tmp_path):
    for second, verdict in ((sample(9, 1), None), (sample(1, 9), False)):
        result = both(runs(tmp_path, sample(9, 1), second))[1].drop_dims(["run_file", "run_split"])
        assert hs.summarize(result).runs_agree.item() is verdict
        assert is_alarm(hs.summarize(result)) == (verdict is False)
        assert ("no split frequencies" in " ".join(hs.findings(result))) == (verdict is None)


def test_the_excess_fails_runs_whose_conflict_hides_among_uncertain_splits(tmp_path):
    random = np.random.default_rng(0)

    def tree(start):
        for at in range(60):
            start = "({},(({},{}),{}))".format(start, *random.permutation(3) + 3 * at)
        return f"{start};"

    samples = ([tree(start[:-1]) for _ in range(200)] for start in (USUAL, OTHER))
    result = both(runs(tmp_path, *samples))[1].drop_dims(["run_file", "run_split"])
    summary = hs.summarize(result)
    assert summary.run_ratio < summary.run_ratio_allowed
    assert summary.run_excess_allowed < summary.run_excess == pytest.approx(2, abs=0.3)
    assert not summary.runs_agree


def test_a_leaf_with_a_comma_stays_one_leaf_of_a_disputed_split(tmp_path):
    samples = ([tree.replace("b", "'Gray, 1821'")] * 9 for tree in (USUAL, OTHER))
    hs.write_report(both(runs(tmp_path, *samples))[0], tmp_path / "page.html")
    assert "{Gray,1821, a}" in " ".join(Page(tmp_path / "page.html").text)


def test_a_rare_tree_of_a_run_is_no_outlier_but_its_burn_in_is(tmp_path):
    mixed = [USUAL, OTHER, *sample(30, 1), *sample(9, 0)]
    summary = hs.summarize(both(runs(tmp_path, mixed, [RANDOM, *mixed]))[1])
    assert np.flatnonzero(summary.outlier).tolist() == [len(mixed)]


@pytest.mark.parametrize("options", [{"summary_only": True}, {"pairs": 20}, {"levels": 2}])
def test_any_comparison_of_runs_gives_the_verdict(tmp_path, options):
    result = quietly(hs.compare, runs(tmp_path, sample(20, 0), sample(0, 20)), **options)
    assert hs.findings(result)[0].startswith("The two runs do not agree")
    hs.write_report(result, tmp_path / "page.html")
    assert "The disputed splits" in Page(tmp_path / "page.html").text


def test_a_tree_with_other_leaves_beside_the_runs_does_not_cost_the_verdict(tmp_path):
    stray = hs.Tree([[0, 1, 1], [2, 3, 2]], ["outgroup", "g", "a"], "stray")
    for result in both([stray, *runs(tmp_path, sample(20, 0), sample(0, 20))]):
        assert hs.summarize(result).runs_agree.item() is False
        assert "{a, b} has 1.00 in A.nex" in " ".join(hs.findings(result))


@pytest.mark.parametrize("other", [USUAL.replace("g", "h"), USUAL.replace("g", "(g,h)")])
def test_a_consensus_says_when_its_runs_cannot_be_judged(tmp_path, other):
    trees = runs(tmp_path, sample(9, 0), [other] * 9)
    with pytest.warns(hs.HsimWarning) as caught:
        assert "run_frequency" not in hs.consensus(trees, progress=False)
    assert any("2 runs get no verdict" in str(each.message) for each in caught)
