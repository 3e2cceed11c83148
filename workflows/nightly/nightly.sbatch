#!/bin/sh
# Submit from this folder: sbatch nightly.sbatch
# After pre-emption Slurm queues it again, and it carries on from the finished work.
# A change makes the job exit with 3, which Slurm mails as a failure.
#SBATCH --job-name=hsim-nightly
#SBATCH --cpus-per-task=2
#SBATCH --mem=16G
#SBATCH --time=02:00:00
#SBATCH --mail-type=FAIL
#SBATCH --requeue
#SBATCH --output=nightly.log
#SBATCH --open-mode=append

exec "${HSIM:-hsim}" run job.toml
