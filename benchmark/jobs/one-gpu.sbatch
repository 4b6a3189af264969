#!/bin/bash
# One training on one GPU. The job also gets the GPU's share of the node's cores and memory.
#
#   sbatch one-gpu.sbatch python train.py --epochs 10
#
# Options before the script's name override those below: sbatch --time=2-0 one-gpu.sbatch ...
# If the program continues from its checkpoint by itself, --comment=gpufleet:restart restarts it after a fault.

#SBATCH --job-name=one-gpu
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --time=4:00:00
#SBATCH --open-mode=append

set -e
: "${SLURM_JOB_ID:?Submit this script with sbatch.}"

# A requeued job runs this script again and adds to its logs. This line tells `gpufleet job` where the new run begins.
start="=== Job $SLURM_JOB_ID starts at $(date --iso-8601=seconds) ==="
if [[ -s /dev/stdout ]]; then echo "$start"; fi
if [[ -s /dev/stderr && ! /dev/stderr -ef /dev/stdout ]]; then echo "$start" >&2; fi

: "${1:?Name the command to run, for example: sbatch one-gpu.sbatch python train.py}"

# The job inherits the modules and the Python environment of the shell that submits it. In your own copy, set them here.

export PYTHONUNBUFFERED=1 # otherwise a killed job loses its last lines of output
exec "$@"
