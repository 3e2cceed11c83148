import pytest

from tests.test_scripts import run  # noqa: F401


@pytest.mark.parametrize(
    ("command", "sign"),
    [("feeding.py", "1 GB/s feeds"), ("first_run.py adjusted_rand:2-50", "more at first")],
)
def test_benchmarks_run_small(run, command, sign):  # noqa: F811
    assert sign in run(*f"benchmarks/{command} --small".split())
