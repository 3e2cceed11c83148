"""The shipped workflows and job files run whole, and the numbers that they print are right."""

import re
import runpy
import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs
from hsim_dist.cli.job_file import run_job_file
from tests.report.samples import Page
from tests.samples import ROOT, WINE

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.HsimWarning")


def workflow(name):
    return runpy.run_path(str(ROOT / "workflows" / name))


@pytest.fixture
def configs(tmp_path):
    return shutil.copytree(ROOT / "configs", tmp_path / "configs")


def test_the_study_of_choices_prints_what_scipy_and_scikit_learn_give(tmp_path, capsys):
    study = workflow("ensemble_comparison.py")
    study["main"](tmp_path)
    printed, table = capsys.readouterr().out, pd.read_csv(WINE, index_col=0).drop(columns="class")
    cuts = {
        (scale, method, distance): hierarchy.fcluster(
            hierarchy.linkage(rows, method, distance), 3, "maxclust"
        )
        for scale, rows in study["preparations"](table).items()
        for method in study["METHODS"]
        for distance in study["DISTANCES"]
        if method != "ward" or distance == "euclidean"
    }
    scores = {(a, b): adjusted_rand_score(cuts[a], cuts[b]) for a, b in combinations(cuts, 2)}
    means = {}
    for at, choice in enumerate(("scale", "method", "distance")):
        alone = [np.flatnonzero(np.not_equal(*pair)).tolist() == [at] for pair in scores]
        means[choice] = np.mean(list(scores.values()), where=alone)
        assert f"  {choice}: {means[choice]:.2f}\n" in printed
    assert f"matters most: {min(means, key=means.get)}\n" in printed
    singles = np.mean([score for (a, b), score in scores.items() if a[1] == b[1] == "single"])
    assert re.search(rf"^single .* {singles:.2f}$", printed, re.MULTILINE)


def test_the_stability_workflow_names_the_clades_with_support_and_none_that_a_tie_made(
    tmp_path, capsys
):
    table = pd.read_csv(WINE, index_col=0)
    table = table.assign(ash_again=table["ash"], ash_once_more=table["ash"])
    table.to_csv(tmp_path / "wine.csv")
    study_columns = workflow("stability_study.py")["study_columns"]
    study_columns.__globals__["TABLE"] = tmp_path / "wine.csv"
    study_columns(tmp_path)
    study = hs.open_result(tmp_path / "columns.zarr")
    _, nodes = hierarchy.to_tree(study["linkage"].values, rd=True)
    lines = [
        (f"au {au:.3f}: {', '.join(sorted(study['leaf'].values[node.pre_order()]))}", tied)
        for node, au, tied in zip(
            nodes[15:], study["au"].values, study["clade_tied"].values, strict=True
        )
        if au >= 0.95 and node.count < 15
    ]
    printed = capsys.readouterr().out.splitlines()
    assert any(tied for _, tied in lines)
    assert printed == [line for line, tied in lines if not tied]
    assert "au 1.000: ash, ash_again, ash_once_more" in printed


def test_the_stability_workflow_prints_a_methods_outcome(tmp_path, capsys):
    study_rows = workflow("stability_study.py")["study_rows"]
    study_rows.__globals__["METHODS"] = ["ward"]
    study_rows(tmp_path)
    printed, level = capsys.readouterr().out, hs.open_result(tmp_path / "ward.zarr").sel(k=3)
    weakest = float(level["cluster_jaccard"].min())
    assert f"ward: 3 main clusters at k = 3, the weakest with Jaccard {weakest:.2f}\n" in printed
    assert (
        f"in doubt: {', '.join(level['leaf'].values[level['leaf_stability'] < 0.5])}\n" in printed
    )


def test_the_stability_job_finds_three_kinds_of_wine(configs):
    run_job_file(configs / "stability.toml", {})
    assert hs.open_result(configs.parent / "output/wine-stability.zarr").suggested_k == 3


def test_one_job_takes_wine_to_its_consensus_its_unsure_samples_and_the_choice_that_matters(
    configs,
):
    output = configs.parent / "output"
    run_job_file(configs / "choices.toml", {"dry_run": True})
    assert not output.exists()
    for _ in range(2):
        run_job_file(configs / "choices.toml", {})
    text = " ".join(Page(output / "wine-choices.html").text)
    assert "The choice that matters most is the preparation." in text
    consensus = hs.open_result(output / "wine-choices-consensus.zarr")
    level = consensus.sel(k=int(re.search(r"clusters are (?:given )?at k = (\d+)", text)[1]))
    largest = int(level["cluster_size"].idxmax())
    members = level["leaf"].values[level["membership"] == largest]
    assert f"cluster {largest} ({len(members)} leaves, consensus " in text
    assert "\n".join(members) in text
    assert re.search(f"unsure.*: {level['leaf_consensus'].to_series().idxmin()} ", text)
