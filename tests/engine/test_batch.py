"""The four batch systems through stand-in commands. tests/cluster has a real Slurm."""

import os
from contextlib import closing

import dask
import dask_jobqueue  # noqa: F401 - its defaults must be in the configuration that tests change
import pytest

import hsim_dist as hs
from hsim_dist.engine import batch
from hsim_dist.engine.options import BatchOptions
from tests import samples

JOB = {"cores": 4, "memory": "8GiB", "walltime": "02:30:10", "account": "lab7", "queue": "long"}


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Runs a job whose submit command saves the script and then does as it is told."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(batch, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(batch, "_MOST_REFUSALS", 3)
    monkeypatch.setattr(batch, "_MOST_EARLY_ENDS", 2)

    def run(system, answer, error, **options):
        bodies = dict.fromkeys(["squeue", "qstat", "bjobs", "scancel", "qdel", "bkill"], "")
        bodies |= dict.fromkeys(["sbatch", "qsub", "bsub"], f"cat $1 >> {tmp_path}/sent; {answer}")
        for name, body in bodies.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        chosen = BatchOptions.checked({"batch": system, "host": "127.0.0.1", **JOB, **options})
        with (
            closing(batch.BatchCluster(chosen)) as cluster,
            pytest.raises(hs.HsimError, match=error),
        ):
            hs.compare(samples.forest(2, 5), client=cluster)
        return (tmp_path / "sent").read_text()

    return run


@pytest.mark.parametrize(
    ("system", "lines"),
    [
        ("slurm", ["#SBATCH --cpus-per-task=4", "#SBATCH --mem=8G", "#SBATCH -t 02:30:10"]),
        ("pbs", ["#PBS -l select=1:ncpus=4:mem=8192MB", "#PBS -l walltime=02:30:10"]),
        ("sge", ["#$ -pe smp 4", "#$ -l mem_free=2048M", "#$ -l h_rt=02:30:10"]),
        ("lsf", ["#BSUB -n 4", "#BSUB -W 02:31"]),
    ],
)
def test_scripts_and_jobs_that_end_before_they_connect(submit, tmp_path, system, lines):
    site = {"job-script-prologue": ["module load site"], "job-extra-directives": ["-site"]}
    with dask.config.set({f"jobqueue.{system}.{key}": value for key, value in site.items()}):
        sent = submit(
            system,
            "echo 41",
            "job 41 ended before its workers connected.*logs",
            prologue=["source own"],
            log_directory=str(tmp_path / "my logs"),
        )
    assert sent.count("#!/") == 2
    assert set(lines) <= set(sent.splitlines())
    for part in ["lab7", " long\n", " -site\n", "module load site\nsource own\n", "--nworkers 4"]:
        assert part in sent
    assert f' -o "{tmp_path}/my logs/' in sent
    assert "--dashboard-address 127.0.0.1:0" in sent


@pytest.mark.parametrize(("reason", "tries"), [("Socket timed out", 3), ("Invalid account", 1)])
def test_a_refusal_is_tried_again_unless_the_request_is_at_fault(submit, reason, tries):
    assert submit("slurm", f"echo {reason} >&2; exit 1", reason).count("#!/") == tries


def test_lsf_gives_its_reason(submit):
    assert submit("lsf", "echo No such queue >&2; exit 1", "No such queue").count("#!/") == 1


def test_a_sites_older_settings_are_kept(submit):
    older = dask.config.set({"jobqueue.slurm.env-extra": ["module load old"]})
    with older, pytest.warns(FutureWarning, match="env_extra"):
        sent = submit("slurm", "echo Invalid >&2; exit 1", "Invalid", prologue=["source own"])
    assert "module load old\nsource own\n" in sent


def test_a_users_own_sge_resources_stand_alone(submit):
    sent = submit(
        "sge", "echo Unknown >&2; exit 1", "Unknown", directives=["-pe mp 4 -l h_vmem=2G"]
    )
    assert "smp" not in sent
    assert "mem_free" not in sent
