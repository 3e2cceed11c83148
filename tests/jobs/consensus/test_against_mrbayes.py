"""Real runs of MrBayes beside what its `sumt` says of them: see tests/data/mrbayes/make.nex."""

import re
import shutil

import dendropy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hsim_dist as hs
from hsim_dist.cli.job_file import run_job_file
from tests.jobs.consensus.samples import QUIET, clades_in
from tests.report.samples import Page
from tests.samples import DATA, ROOT

SUMT = DATA / "mrbayes"
RUNS = {
    "birds": sorted((ROOT / "configs/data").glob("birds.run?.t")),
    "primates": sorted(SUMT.glob("primates.run?.t")),
}
CASES = pytest.mark.parametrize(("name", "unrooted"), [("birds", True), ("primates", False)])


def key_of(clade, name):
    """MrBayes holds a split as its side without the first taxon."""
    taxa = re.findall(r"^ +\d+ (\w+)[,;]$", RUNS[name][0].read_text(), re.MULTILINE)
    is_flipped = name == "birds" and taxa[0] in clade
    return "".join(".*"[(taxon in clade) != is_flipped] for taxon in taxa)


def sumt(name):
    parts, support, values = (
        pd.read_csv(SUMT / f"{name}.{suffix}", sep=r"\s+", skiprows=1, index_col=0)
        for suffix in ("parts", "tstat", "vstat")
    )
    parts["length"] = [values.Mean.get(f"length[{number}]") for number in parts.index]
    return parts.join(support).set_index("Partition")


@CASES
def test_support_lengths_and_asdsf_are_those_of_sumt(name, unrooted):
    trees, expected = hs.read_trees(RUNS[name], burn_in=0.25), sumt(name)
    result = hs.consensus(trees, unrooted=unrooted, **QUIET)
    is_clade = result.clade_length.notnull().values
    clades = expected.loc[[key_of(clade, name) for clade in np.array(clades_in(result))[is_clade]]]
    assert len(clades) == (expected["Probability(=s)"] > 0.5).sum()
    assert_allclose(result.clade_frequency[is_clade], clades["Probability(=s)"], rtol=1e-6)
    assert_allclose(result.clade_length[is_clade], clades.length, rtol=1e-6)
    tips = expected.loc[[key_of({leaf}, name) for leaf in result.leaf.values]]
    assert_allclose(result.leaf_length, tips.length, rtol=1e-6)

    summary, differences = hs.summarize(result), expected["Max(s)"] - expected["Min(s)"]
    assert summary.asdsf == pytest.approx(expected["Stddev(s)"].mean(), rel=1e-5)
    assert summary.largest_split_difference == pytest.approx(differences.max(), rel=1e-5)
    assert summary.runs_agree == (name == "primates")
    compared = hs.compare(trees, metrics=f"robinson_foulds{'_unrooted' * unrooted}", **QUIET)
    verdict = ["asdsf", "largest_split_difference", "runs_agree"]
    assert hs.summarize(compared)[verdict].equals(summary[verdict])


@CASES
def test_the_mcc_tree_is_that_of_dendropy(name, unrooted):
    theirs = dendropy.TreeArray(is_rooted_trees=not unrooted)
    theirs.read_from_files(RUNS[name], "nexus", tree_offset=25, preserve_underscores=True)
    scores, _ = theirs.calculate_log_product_of_split_supports(include_external_splits=True)
    trees = hs.read_trees(RUNS[name], burn_in=25)
    result = hs.consensus(trees, summary_tree="mcc", unrooted=unrooted, **QUIET)
    best = trees[np.round(scores, 9).argmax()]
    assert result.mcc_tree == best.name
    as_reference = hs.consensus(trees, reference=best, unrooted=unrooted, **QUIET)
    assert clades_in(result) == clades_in(as_reference)
    assert_allclose(result.clade_length, as_reference.clade_length)
    assert np.log(result.clade_frequency).sum() == pytest.approx(max(scores))


def test_the_job_file_gives_the_verdict_the_disputed_split_and_the_tree_of_sumt(tmp_path):
    run_job_file(shutil.copytree(ROOT / "configs", tmp_path / "configs") / "runs.toml", {})
    expected, page = sumt("birds"), " ".join(Page(tmp_path / "output/birds.html").text)
    assert "The two runs do not agree" in page
    leaves = (
        hs.summarize(tmp_path / "output/birds-consensus.zarr").split_leaves[0].item().split(", ")
    )
    assert key_of(leaves, "birds") == expected["Stddev(s)"].idxmax()
    assert "\n".join(leaves) in page

    path = tmp_path / "output/birds.nex"
    nodes = dendropy.Tree.get(path=path, schema="nexus", preserve_underscores=True).nodes()[1:]
    assert len(nodes) == 30 + (expected["Probability(=s)"] > 0.5).sum()
    for node in nodes:
        row = expected.loc[key_of({leaf.taxon.label for leaf in node.leaf_iter()}, "birds")]
        assert node.edge.length == pytest.approx(row.length, rel=1e-6)
        if node.is_internal():
            support = float(node.annotations.get_value("clade_frequency"))
            assert support == pytest.approx(row["Probability(=s)"], abs=1e-4)
