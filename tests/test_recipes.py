"""Runs the code of docs/recipes.md, and checks what the page says of it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from sklearn.datasets import load_wine

from tests import samples


def blocks(language):
    page = (samples.ROOT / "docs/recipes.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    matplotlib.use("agg")
    names = {"folder": tmp_path_factory.mktemp("recipes")}
    with contextlib.chdir(names["folder"]):
        exec("\n".join(blocks("python")), names)
    return SimpleNamespace(**names)


def cultivars(names):
    return load_wine().target[[int(name.removeprefix("wine")) for name in names]]


def test_every_observation_gets_its_cluster(page):
    expected = page.cut.membership.sel(leaf=page.adata.obs_names.tolist())
    assert page.adata.obs.cluster.astype(int).tolist() == expected.values.tolist()
    assert page.adata.obs.stability.between(0, 1).all()


def test_the_clustermap_keeps_each_cluster_together(page):
    drawn = page.clusters[page.grid.data2d.index]
    assert np.count_nonzero(np.diff(drawn)) + 1 == page.study.suggested_k == 3
    assert (page.folder / "clustermap.png").exists()


def test_proline_marks_the_first_cultivar(page):
    assert "proline" in page.markers[page.clusters["wine0"]]


def test_new_wines_join_their_own_cultivar(page):
    known = page.clusters.groupby(cultivars(page.clusters.index)).agg(lambda own: own.mode()[0])
    assert np.mean(page.assigned.cluster == known[cultivars(page.new.index)].values) >= 0.9


def test_the_nearest_tree_is_the_same_method_on_the_same_table(page):
    assert page.nearest.index[0].startswith("ward")
    assert page.nearest.iloc[0] == 0 < page.nearest.iloc[1]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("snakemake"), reason="needs the snakemake command")
def test_the_snakemake_rule_writes_the_findings(tmp_path):
    (tmp_path / "Snakefile").write_text(*blocks("snakemake"))
    (tmp_path / "tables").mkdir()
    wines = load_wine(as_frame=True).data.rename(index="wine{}".format)
    wines.to_csv(tmp_path / "tables/red wine.csv", index_label="sample")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [shutil.which("snakemake"), "--cores", "2", "findings/red wine.json"]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PATH": path}, check=True)
    assert json.loads((tmp_path / "findings/red wine.json").read_text())["suggested_k"] == 3
