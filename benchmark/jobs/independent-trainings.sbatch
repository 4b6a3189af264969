#!/bin/bash
# Independent trainings at the same time, each on its own GPU with its own cores. --ntasks says how many.
#
#   sbatch --ntasks=4 independent-trainings.sbatch python train.py --seed {}
#
# {} becomes the training's number, from 0, as does $TRAINING. Each writes to slurm-JOB-NUMBER.out, and sees its GPU
# as device 0. If one fails, the others go on, and the job fails at the end.

#SBATCH --job-name=trainings
#SBATCH --ntasks=4
#SBATCH --gpus-per-task=1
#SBATCH --time=4:00:00

set -e
: "${SLURM_JOB_ID:?Submit this script with sbatch.}"
: "${1:?Name the command to run, as in: sbatch independent-trainings.sbatch python train.py}"

# The job inherits the modules and the Python environment of the shell that submits it. In your own copy, set them here.

export PYTHONUNBUFFERED=1 # or a job that is killed takes its last lines with it

# What srun inherits from sbatch differs between Slurm's releases, so each training's share is spelt out.
# --exact leaves the rest of the job to the other trainings.
cpus=${SLURM_CPUS_PER_TASK:-$((SLURM_CPUS_ON_NODE / SLURM_GPUS_ON_NODE))}
unset SLURM_CPUS_PER_GPU SLURM_CPUS_PER_TASK SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_NTASKS_PER_NODE SLURM_TRES_PER_TASK
share=(--exact --nodes=1 --ntasks=1 --gpus-per-task=1 --cpus-per-task="$cpus")
if [[ -n $SLURM_MEM_PER_NODE ]]; then
    share+=(--mem=0) # or the first would claim all of sbatch's --mem, and the others would wait for it
fi

pids=()
for ((number = 0; number < SLURM_NTASKS; number++)); do
    TRAINING=$number srun "${share[@]}" --output="slurm-%j-$number.out" "${@//'{}'/$number}" &
    pids+=($!)
done

# A bare `wait` would report success whatever happened.
status=0
for number in "${!pids[@]}"; do
    if wait "${pids[number]}"; then
        echo "Training $number finished."
    else
        status=$?
        echo "Training $number failed with exit code $status. The end of slurm-$SLURM_JOB_ID-$number.out:"
        tail --lines=40 "slurm-$SLURM_JOB_ID-$number.out" || true
    fi
done
exit "$status"
