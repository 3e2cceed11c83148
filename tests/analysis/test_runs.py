"""Whether a sampler's runs agree."""

import numpy as np
import pytest
from hsim_dist.report.findings import findings

import hsim_dist as hs
from tests.report import samples as reports
from tests.report.samples import Page, quietly
from tests.samples import forest

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*no branch lengths")

LADDER = "(((((({},{}),{}),{}),{}),{}),{},{});"


def unresolved(names, rng):
    names = list(names)
    while len(names) > 1:
        rng.shuffle(names)
        names.append(f"({names.pop()},{names.pop()})")
    return names[0]


def write_run(path, order, seed, stay=1):
    """Eight uncertain groups on a certain backbone. The sampler keeps each tree `stay` times."""
    rng, trees = np.random.default_rng(seed), []
    for _ in range(100 // stay):
        groups = [unresolved((f"t{group}x{leaf}" for leaf in range(10)), rng) for group in order]
        trees += [LADDER.format(*groups)] * stay
    lines = "".join(f"tree gen.{at} = [&U] {tree}\n" for at, tree in enumerate(trees))
    path.write_text(f"#NEXUS\nbegin trees;\n{lines}end;\n")
    return path


@pytest.mark.parametrize("shift", [False, True])
def test_runs_agree_unless_they_drew_other_trees(shift):
    result = reports.runs(shift)
    summary, matrix = hs.summarize(result), result["robinson_foulds"].values.astype(float)
    between = matrix[:40, 40:].mean()
    within = (matrix[:40, :40].sum() + matrix[40:, 40:].sum()) / (2 * 40 * 39)
    assert float(summary["run_ratio"]) == pytest.approx(between / within)
    assert bool(summary["runs_agree"]) != shift
    assert findings(result)[0] == (
        f"The two runs {'do not agree' if shift else 'agree'}: the mean Robinson-Foulds distance "
        f"between the trees of run1.t and run2.t is {between:.2f}, against {within:.2f} within "
        "a run."
    )


@pytest.mark.parametrize(("seeds", "agree"), [((0, 0, 0), True), ((0, 0, 1), False)])
def test_runs_that_never_move_agree_only_on_the_same_tree(seeds, agree):
    shapes = forest(2, 12)
    trees = [
        hs.Tree(shapes[seed].linkage, attrs={"file": f"run{run}"})
        for run, seed in enumerate(seeds)
        for _ in range(5)
    ]
    result = quietly(hs.compare, trees, metrics="robinson_foulds")
    assert hs.summarize(result)["runs_agree"] == agree
    assert findings(result)[0].startswith(f"The 3 runs {'agree' if agree else 'do not agree'}")


@pytest.mark.parametrize(("order", "excess"), [("01234567", 0), ("02134567", 2)])
def test_one_conflicting_split_shows_among_many_uncertain_ones(order, excess, tmp_path):
    files = [write_run(tmp_path / "a.t", "01234567", 0), write_run(tmp_path / "b.t", order, 1)]
    result = quietly(hs.compare, hs.read_trees(files), metrics="robinson_foulds_unrooted")
    summary = hs.summarize(result)
    assert summary["run_ratio"] < summary["run_ratio_allowed"]
    assert float(summary["run_excess"]) == pytest.approx(excess, abs=0.2)
    assert summary["runs_agree"] == (not excess)
    hs.write_report(result, tmp_path / "page.html")
    assert {"Whether the runs agree", *findings(result)} <= set(Page(tmp_path / "page.html").text)


def test_a_slow_samplers_chance_excess_is_allowed_for(tmp_path):
    files = [write_run(tmp_path / f"{seed}.t", "01234567", seed, stay=5) for seed in (0, 1)]
    trees = hs.read_trees(files)
    summary = hs.summarize(quietly(hs.compare, trees, metrics="robinson_foulds_unrooted"))
    assert summary["run_excess"] > 0.5
    assert summary["runs_agree"]


def test_trees_from_small_files_or_from_none_are_no_run():
    strays = [
        hs.Tree(tree.linkage, attrs={"file": "best.nwk" if at else None})
        for at, tree in enumerate(forest(3, 24))
    ]
    trees = [strays[1], *reports.run_trees(False), *[strays[0]] * 6]
    result = quietly(hs.compare, trees, metrics="robinson_foulds")
    summary = hs.summarize(result)
    assert summary["run_a"].values.tolist() == ["run1.t", "run2.t"]
    assert summary["run_ratio"] == hs.summarize(reports.runs(False))["run_ratio"]
    assert len(hs.plot.runs(result).data) == 3


@pytest.mark.parametrize(
    "options", [{"metrics": "robinson_foulds", "summary_only": True}, {"levels": 2}]
)
def test_runs_that_cannot_be_judged_are_told_how(options):
    trees = [
        hs.Tree(tree.linkage, attrs={**tree.attrs, "rooting": "unrooted"})
        for tree in reports.run_trees(False, 5)
    ]
    result = quietly(hs.compare, trees, **options)
    assert "runs_agree" not in hs.summarize(result)
    assert "by robinson_foulds_unrooted if they have no root" in " ".join(findings(result))
