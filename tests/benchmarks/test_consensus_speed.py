from tests.test_scripts import run  # noqa: F401


def test_the_consensus_benchmark_runs_small(run):  # noqa: F811
    printed = run("benchmarks/consensus_speed.py", "--small", "--no-r")
    assert all(words in printed for words in ("phangorn: not run", "µs a tree", "peak memory"))
