#!/bin/bash
# One training on one GPU. The GPU's share of the node's cores and memory comes with it.
#
#   sbatch one-gpu.sbatch python train.py --epochs 10
#
# Options before the script's name overrule those below: sbatch --time=2-0 one-gpu.sbatch ...

#SBATCH --job-name=one-gpu
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --time=4:00:00

set -e
: "${SLURM_JOB_ID:?Submit this script with sbatch.}"
: "${1:?Name the command to run, as in: sbatch one-gpu.sbatch python train.py}"

# The job inherits the modules and the Python environment of the shell that submits it. In your own copy, set them here.

export PYTHONUNBUFFERED=1 # or a job that is killed takes its last lines with it
exec "$@"
