"""Workflows run whole, and benchmarks run small, so that neither rots."""

import runpy
import shutil
import sys

import numpy as np
import pytest

import hsim_dist as hs
from hsim_dist.cli.job_file import run_job_file
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


@pytest.fixture
def run(monkeypatch, capsys):
    def run_script(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        monkeypatch.syspath_prepend((samples.ROOT / script).parent)
        runpy.run_path(str(samples.ROOT / script), run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_nightly_job(tmp_path):
    folder = shutil.copytree(samples.ROOT / "workflows/nightly", tmp_path / "nightly")
    (folder / "incoming").mkdir()
    for night in range(3):
        np.save(folder / f"incoming/night{night}.npy", samples.linkage(60, night))
        run_job_file(folder / "job.toml", {})
        assert hs.open_result(folder / "comparison.zarr").sizes["tree_a"] == night + 1


@pytest.mark.parametrize(
    ("script", "sign"),
    [("speed.py append", "ratio"), ("peers.py", "scikit-learn"), ("measures.py", "SciPy")],
)
def test_benchmarks_run_small(run, script, sign):
    assert sign in run(*f"benchmarks/{script} --small".split())


def test_the_readmes_python_runs(tmp_path, monkeypatch):
    shutil.copytree(samples.ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec((samples.ROOT / "README.md").read_text().split("```python")[1].split("```")[0], names)
    assert names["result"].adjusted_rand.sel(k=3)[0, 1] == np.float32(
        names["pair"].adjusted_rand()[-2]
    )
