from tests.test_scripts import run  # noqa: F401


def test_the_ward_benchmark_runs_small(run):  # noqa: F811
    assert "linkage_vector" in run("benchmarks/ward.py", "--small")
