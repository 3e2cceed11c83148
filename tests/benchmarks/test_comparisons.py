import pytest

from tests import samples
from tests.test_scripts import run  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning")


@pytest.mark.parametrize(
    ("script", "signs"),
    [
        ("whole_trees.py", ["rapidtrees", "corrcoef", "10,000 leaves", "summary_only"]),
        ("scale.py", ["against one", "for the report", "MB read"]),
    ],
)
def test_the_benchmarks_of_compare_run_small(run, monkeypatch, script, signs):  # noqa: F811
    monkeypatch.syspath_prepend(samples.ROOT / "benchmarks")
    monkeypatch.setattr("timing.in_new_process", lambda function, *given: function(*given))
    monkeypatch.setattr("os.sync", lambda: None)
    printed = run(f"benchmarks/{script}", "--small")
    assert [sign for sign in signs if sign not in printed] == []
