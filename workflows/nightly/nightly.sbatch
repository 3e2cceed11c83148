#!/bin/sh
# Submit from this folder: sbatch nightly.sbatch
# After pre-emption Slurm queues it again, and it carries on from the finished tiles.
#SBATCH --job-name=hsim-nightly
#SBATCH --cpus-per-task=16
#SBATCH --mem=16G
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --output=nightly.log
#SBATCH --open-mode=append

exec "${HSIM:-hsim}" run job.toml
