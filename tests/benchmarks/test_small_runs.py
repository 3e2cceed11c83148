"""Every benchmark runs on a tiny input, so that none rots."""

import pytest

from tests import samples

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::hsim_dist.errors.HsimWarning"),
]

# Each command, with words that only a whole run of it prints.
COMMANDS = {
    "consensus_speed.py --small --no-r": ["phangorn: not run", "µs a tree", "peak memory"],
    "feeding.py --small": ["1 GB/s feeds"],
    "first_run.py adjusted_rand:2-50 --small": ["more at first"],
    "measures.py --small": ["SciPy"],
    "monitor_rates.py cost --trees 20": ["after 20 trees"],
    "monitor_rates.py rates --series 1": ["6 overlapping groups"],
    "paris.py --small": ["Leiden", "scikit-learn"],
    "peers.py --small": ["scikit-learn"],
    "reading.py --small": ["DendroPy", "opened"],
    "scale.py --small": ["against one", "for the report", "MB read"],
    "scheduler.py --small": ["they can feed"],
    "soak.py 2 --small --only compare build": ["undisturbed"],
    "speed.py append lopsided --small": ["extending", "yardstick"],
    "ward.py --small": ["linkage_vector"],
    "whole_trees.py --small": ["rapidtrees", "corrcoef", "10,000 leaves", "summary_only"],
    "yardstick.py 50 4": ["us a pair"],
}
TESTED_BESIDE = {"report_size.py", "stability_speed.py", "stability_validation.py"}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_benchmark_runs_small(run, monkeypatch, command):
    monkeypatch.syspath_prepend(samples.ROOT / "benchmarks")
    monkeypatch.setattr("timing.in_new_process", lambda function, *given: function(*given))
    monkeypatch.setattr("os.sync", lambda: None)
    printed = run(*f"benchmarks/{command}".split())
    assert [words for words in COMMANDS[command] if words not in printed] == []


def test_no_benchmark_is_left_out():
    scripts = {
        file.name for file in samples.ROOT.glob("benchmarks/*.py") if "__main__" in file.read_text()
    }
    assert scripts == {command.split()[0] for command in COMMANDS} | TESTED_BESIDE
