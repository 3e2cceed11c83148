"""The nightly job and the README's example run as they stand, so that neither rots."""

import shutil

import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.cli.job_file import run_job_file
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


def test_nightly_job(tmp_path):
    folder = shutil.copytree(samples.ROOT / "workflows/nightly", tmp_path / "nightly")
    (folder / "incoming").mkdir()
    for night in range(3):
        np.save(folder / f"incoming/night{night}.npy", samples.linkage(60, night))
        run_job_file(folder / "job.toml", {})
        assert hs.open_result(folder / "comparison.zarr").sizes["tree_a"] == night + 1


def test_the_readmes_python_runs(tmp_path, monkeypatch):
    shutil.copytree(samples.ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec((samples.ROOT / "README.md").read_text().split("```python")[1].split("```")[0], names)
    assert names["result"].adjusted_rand.sel(k=3)[0, 1] == np.float32(
        names["pair"].adjusted_rand()[-2]
    )
