"""The nightly job and the manual's examples run as they stand, so that none rots."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import hsim_dist as hs
from benchmarks.monitor_rates import series
from hsim_dist.cli.job_file import run_job_file
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


def test_the_nightly_job_is_silent_but_for_a_change_and_a_bad_file(tmp_path):
    folder = shutil.copytree(samples.ROOT / "workflows/nightly", tmp_path / "nightly")
    (folder / "incoming").mkdir()
    environment = {**os.environ, "HSIM": str(Path(sys.executable).with_name("hsim"))}

    def night(arrivals):
        for tree in arrivals:
            hs.write_ensemble(tmp_path / "one", [tree], overwrite=True)
            hs.export(tmp_path / "one", folder / f"incoming/{tree.name}.npz")
        done = subprocess.run(
            folder / "nightly.sh", env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    trees, moved = series(1, "move", nights=7, change=5)
    assert night(trees[:5]) == (0, "")
    code, printed = night(trees[5:6])
    assert code == 3
    assert set(re.findall(r"item\d+", printed.splitlines()[1])) == set(moved)
    (folder / "incoming/torn.nwk").write_text("((a,b),(c")
    code, printed = night(trees[6:])
    assert (code, len(printed.splitlines())) == (0, 1)
    assert "torn.nwk" in printed


def python_in(page):
    names = {}
    for block in (samples.ROOT / page).read_text().split("```python")[1:]:
        exec(block.split("```")[0], names)
    return names


def test_the_readmes_python_runs_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = python_in("README.md")
    assert names["study"].suggested_k == 3
    of_pair = names["pair"].adjusted_rand()[names["pair"].k == 9]
    assert names["result"].adjusted_rand.sel(k=9)[0, 1] == np.float32(of_pair[0])


def test_the_tutorials_find_what_they_plant(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clusters = python_in("docs/tutorials/stability.md")["clusters"]
    assert adjusted_rand_score(clusters, np.arange(150) // 50) > 0.95
    clusters = python_in("docs/tutorials/ensembles.md")["clusters"]
    assert adjusted_rand_score(clusters, np.arange(200) // 50) > 0.9
    assert "matters most is the method" in capsys.readouterr().out
    movers = hs.summarize(python_in("docs/tutorials/scheduled.md")["result"])["mover"].values
    assert set(movers) == {f"item-{number}" for number in range(30)}


def test_before_the_first_tree_the_nightly_job_has_nothing_to_do(tmp_path, capsys):
    folder = shutil.copytree(samples.ROOT / "workflows/nightly", tmp_path / "nightly")
    (folder / "incoming").mkdir()
    run_job_file(folder / "job.toml", {})
    assert "[summarize] is not run: its input does not exist yet." in capsys.readouterr().err
    assert not [*folder.glob("*.zarr"), *folder.glob("*.html")]


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [samples.ROOT / "README.md", *samples.ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\(([^):]+)\)", page.read_text()):
            file, _, anchor = link.partition("#")
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
