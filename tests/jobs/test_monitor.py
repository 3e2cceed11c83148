"""The monitor, against scikit-learn and on series with planted changes."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs
from benchmarks.monitor_rates import CHANGE, series
from hsim_dist.cli.job_file import run_job_file
from tests.report.samples import Page, quietly

TREES, MOVED = series(1, "move")


def cut(tree, **where):
    if "k" in where:
        labels = hierarchy.cut_tree(tree.linkage.copy(), where["k"]).ravel()
    else:
        labels = hierarchy.fcluster(tree.linkage.copy(), where["height"], "distance")
    return pd.Series(labels, tree.leaves)


@pytest.mark.parametrize("where", [{"k": 4}, {"height": 12.0}])
def test_agreement_is_the_mean_of_scikit_learns_on_the_shared_leaves(where):
    trees = TREES[:7]
    options = {"height": where["height"]} if "height" in where else {"levels": "2-5"}
    result = hs.monitor(trees, baseline=3, **options)
    cuts = [cut(tree, **where) for tree in trees]
    expected = [
        np.mean([adjusted_rand_score(*now.align(old, "inner")) for old in cuts[max(t - 3, 0) : t]])
        for t, now in enumerate(cuts[1:], 1)
    ]
    found = result["agreement"] if "height" in where else result["agreement"].sel(k=4)
    assert found.dims == ("tree",)
    np.testing.assert_allclose(found, [np.nan, *expected], rtol=1e-6)


def test_a_lasting_change_is_flagged_once_with_its_movers_and_the_leaves_that_came_and_went():
    result = hs.monitor(TREES)
    assert np.flatnonzero(result["changed"]).tolist() == [CHANGE]
    changes = result["leaf_change"].sel(change=TREES[CHANGE].name).to_series()
    assert set(changes.nlargest(30).index) == set(MOVED)
    assert set(changes.dropna().index) == set(TREES[CHANGE].leaves) & set(TREES[CHANGE - 1].leaves)
    assert 0 <= changes.min() < changes.max() <= 1
    assert result["entered"].values.tolist() == result["left"].values.tolist() == [0] + [6] * 19
    summary = hs.summarize(result)
    assert set(summary["mover"].values) == set(MOVED)
    assert set(summary["entered_leaf"].values) == set(TREES[-1].leaves) - set(TREES[-2].leaves)
    assert set(summary["left_leaf"].values) == set(TREES[-2].leaves) - set(TREES[-1].leaves)
    assert summary["level_changed"].sel(k=6)


@pytest.mark.parametrize("event", ["merge", "split", "move together"])
def test_other_kinds_of_change_are_noticed(event):
    result = hs.monitor(series(2, event)[0])
    assert np.flatnonzero(result["changed"]).tolist() == [CHANGE]


def test_one_odd_tree_is_flagged_and_the_return_is_not():
    quiet, _ = series(1, "none")
    trees = [*quiet[:CHANGE], TREES[CHANGE], *quiet[CHANGE + 1 :]]
    assert np.flatnonzero(hs.monitor(trees)["changed"]).tolist() == [CHANGE]


def test_changes_in_the_baseline_do_not_hide_the_next():
    groups, nights = np.arange(300) % 6, {}
    for night in range(20):
        if night in (12, 14, 16, 18):
            groups = np.where(np.arange(300) // 30 == night - 12, (groups + 1) % 6, groups)
        nights[f"n{night:02}"] = groups
    result = hs.monitor(hs.read_trees(pd.DataFrame(nights), partitions="n*"))
    assert result["change"].values.tolist() == ["n12", "n14", "n16", "n18"]


def test_ranks_are_watched_at_their_own_levels_only():
    genus = np.arange(120) % 6
    tables = [pd.DataFrame({"family": genus // 2, "genus": genus}) for _ in range(5)]
    tables[-1].loc[[0, 6, 12], ["family", "genus"]] = 2, 5
    trees = [
        hs.Tree(hs.read_trees(table, ranks=["family", "genus"])[0], name=f"n{at}")
        for at, table in enumerate(tables)
    ]
    result = hs.monitor(trees)
    assert result["agreement"].isel(tree=-1).dropna("k")["k"].values.tolist() == [3, 6]
    assert set(hs.summarize(result)["mover"].values) == {"0", "6", "12"}


def test_partitions_are_watched_as_they_are_and_renumbering_is_no_change():
    rng, groups = np.random.default_rng(0), np.arange(200) % 5
    table = pd.DataFrame({f"n{night}": rng.permutation(5)[groups] for night in range(6)})
    table.loc[[0, 7, 14], "n5"] = table.loc[1, "n5"]
    result = hs.monitor(hs.read_trees(table.rename(index="s{}".format), partitions="n*"))
    assert "k" not in result.dims
    assert result["change"].values.tolist() == ["n5"]
    assert set(hs.summarize(result)["mover"].values) == {"s0", "s7", "s14"}


def test_an_extended_result_equals_a_fresh_one_across_bands(tmp_path):
    trees, _ = series(3, "move", items=2500, nights=18)
    store, out, done = tmp_path / "trees", tmp_path / "monitor", 0
    for count in (1, 7, 8, 15, 18):
        hs.write_ensemble(store, trees[done:count], append=bool(done))
        extended, done = hs.monitor(store, out), count
    assert extended["changed"][CHANGE]
    xr.testing.assert_equal(extended.load(), hs.monitor(trees))
    assert not hs.verify(out)["faults"]
    with pytest.raises(hs.InputError, match="baseline is 10 there and 5 here"):
        hs.monitor(store, out, baseline=5)


def test_trees_that_cannot_be_judged_are_not_called_unchanged():
    strangers = hs.Tree(TREES[5].linkage, [f"other{at}" for at in range(300)], "strangers")
    for trees in (TREES[:1], TREES[:3], [*TREES[:5], strangers]):
        assert "cannot be judged" in hs.findings(quietly(hs.monitor, trees))[0]
    with pytest.warns(hs.HsimWarning, match="lacks 300 of the 300 leaves"):
        hs.monitor([*TREES[:5], strangers])
    assert hs.monitor([*TREES[:CHANGE], strangers, *TREES[CHANGE:]])["changed"][CHANGE + 1]
    with pytest.warns(hs.HsimWarning, match="no tree can be flagged"):
        hs.monitor(TREES[:3], baseline=2)


def test_a_job_file_gives_strict_json_and_a_page_and_then_exits_with_3(tmp_path, capsys):
    hs.write_ensemble(tmp_path / "trees", TREES[: CHANGE + 1])
    (tmp_path / "job.toml").write_text(
        '[summarize]\njson = true\ncheck = true\n[report]\nout = "page.html"\n'
        '[monitor]\ntrees = "trees"\nout = "monitor"\n[compare]\ntrees = "trees"\nout = "pairs"\n'
    )
    with pytest.raises(SystemExit, match=r"^3$"):
        run_job_file(tmp_path / "job.toml", {})
    lines = capsys.readouterr().out.splitlines()
    comparison, monitor = (json.loads(line, parse_constant=pytest.fail) for line in lines)
    assert (comparison["kind"], comparison["alarm"], monitor["alarm"]) == (
        "comparison",
        False,
        True,
    )
    assert set(monitor["mover_change"]) == set(MOVED)
    assert monitor["findings"] == hs.findings(tmp_path / "monitor")
    summary = hs.summarize(tmp_path / "pairs")
    assert comparison["agreement"] == summary["agreement"].sel(k=comparison["detail_k"])
    assert len(lines[0]) < 4000
    assert "\n".join(monitor["mover_change"]) in " ".join(Page(tmp_path / "page.html").text)


@pytest.mark.parametrize("ranks", [["family", "genus"], ["family", "genus", "species"]])
def test_a_whole_genus_that_changes_its_family_is_noticed(ranks):
    genus, trees = np.arange(240) // 10, []
    table = pd.DataFrame({"family": genus // 6, "genus": genus, "species": np.arange(240)})
    for night in range(6):
        table.loc[genus == 0, "family"] = int(night == 5)
        trees.append(hs.Tree(hs.read_trees(table[ranks], ranks=ranks)[0], name=f"n{night}"))
    summary = hs.summarize(hs.monitor(trees))
    assert summary["change"].values.tolist() == ["n5"]
    assert set(summary["mover"].values) == set(map(str, range(10)))


def test_a_table_that_is_cut_short_gets_a_warning():
    table = pd.DataFrame({"n": np.arange(100) % 4}).rename(index="s{}".format)
    trees = [hs.read_trees(table[:rows], partitions="n")[0] for rows in (100, 100, 99, 99, 80)]
    with pytest.warns(hs.HsimWarning, match="lacks 19 of the 99 leaves"):
        hs.monitor([hs.Tree(tree, name=f"n{at}") for at, tree in enumerate(trees)])


def test_the_movers_are_named_when_a_quiet_tree_has_followed_the_change():
    text = " ".join(hs.findings(hs.monitor(TREES[: CHANGE + 2])))
    assert all(name in text for name in MOVED)
