from tests.test_scripts import run  # noqa: F401


def test_the_reading_benchmark_runs_small(run):  # noqa: F811
    printed = run("benchmarks/reading.py", "--small")
    assert (printed.count("DendroPy"), printed.count("opened")) == (2, 1)
