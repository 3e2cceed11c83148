"""The nightly job and the README's example run as they stand, so that neither rots."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hsim_dist as hs
from benchmarks.monitor_rates import series
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


def test_the_nightly_job_is_silent_until_the_night_of_the_change(tmp_path):
    folder = shutil.copytree(samples.ROOT / "workflows/nightly", tmp_path / "nightly")
    (folder / "incoming").mkdir()
    environment = {**os.environ, "HSIM": str(Path(sys.executable).with_name("hsim"))}
    trees, moved = series(1, "move", nights=7, change=5)
    outcomes = []
    for arrivals in (trees[:5], trees[5:6], trees[6:]):
        for tree in arrivals:
            hs.write_ensemble(tmp_path / "one", [tree], overwrite=True)
            hs.export(tmp_path / "one", folder / f"incoming/{tree.name}.npz")
        done = subprocess.run(
            folder / "nightly.sh", env=environment, capture_output=True, text=True
        )
        outcomes.append((done.returncode, done.stdout + done.stderr))
    assert outcomes[0] == outcomes[2] == (0, "")
    assert outcomes[1][0] == 3
    assert set(re.findall(r"item\d+", outcomes[1][1].splitlines()[1])) == set(moved)


def test_the_readmes_python_runs(tmp_path, monkeypatch):
    shutil.copytree(samples.ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec((samples.ROOT / "README.md").read_text().split("```python")[1].split("```")[0], names)
    assert names["result"].adjusted_rand.sel(k=3)[0, 1] == np.float32(
        names["pair"].adjusted_rand()[-2]
    )
