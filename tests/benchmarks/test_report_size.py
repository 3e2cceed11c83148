import runpy
import sys

import pytest

import hsim_dist as hs
from tests import samples

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::hsim_dist.HsimWarning")]


def test_every_case_of_the_report_benchmark_runs_small(monkeypatch, capsys, tmp_path):
    monkeypatch.syspath_prepend(samples.ROOT / "benchmarks")
    script = runpy.run_path(str(samples.ROOT / "benchmarks/report_size.py"))
    monkeypatch.setattr(sys, "argv", ["report_size.py", "--small", "--only", "two runs"])
    assert script["main"]() == 0
    assert "two runs, 40 trees" in capsys.readouterr().out
    # In this process, as a new one for each page would be slow.
    for number, (_, make) in enumerate(script["cases"](small=True)):
        make(store := tmp_path / f"{number}.zarr")
        hs.write_report(store, tmp_path / f"{number}.html")
    assert len(list(tmp_path.glob("*.html"))) == 8
