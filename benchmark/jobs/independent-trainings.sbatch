#!/bin/bash
# Independent trainings at the same time, each on its own GPU with its own cores. --ntasks says how many.
#
#   sbatch --ntasks=4 independent-trainings.sbatch python train.py --seed {}
#
# {} becomes the training's number, from 0, as does $TRAINING. Each writes to slurm-JOB-NUMBER.out, and sees its GPU
# as device 0. If one fails, the others continue, and the job fails at the end. If the job is requeued, only those
# that have not finished run again.

#SBATCH --job-name=trainings
#SBATCH --ntasks=4
#SBATCH --gpus-per-task=1
#SBATCH --time=4:00:00
#SBATCH --open-mode=append

set -e
: "${SLURM_JOB_ID:?Submit this script with sbatch.}"

# A requeued job runs this script again and adds to its logs. This line tells `gpufleet job` where the new run begins.
start="=== Job $SLURM_JOB_ID starts at $(date --iso-8601=seconds) ==="
if [[ -s /dev/stdout ]]; then echo "$start"; fi
if [[ -s /dev/stderr && ! /dev/stderr -ef /dev/stdout ]]; then echo "$start" >&2; fi

: "${1:?Name the command to run, for example: sbatch independent-trainings.sbatch python train.py}"

# The job inherits the modules and the Python environment of the shell that submits it. In your own copy, set them here.

export PYTHONUNBUFFERED=1 # otherwise a killed job loses its last lines of output

# What srun inherits from sbatch differs between Slurm's releases, so each training's share is given explicitly.
# --exact leaves the rest of the job to the other trainings.
cpus=${SLURM_CPUS_PER_TASK:-$((SLURM_CPUS_ON_NODE / SLURM_GPUS_ON_NODE))}
unset SLURM_CPUS_PER_GPU SLURM_CPUS_PER_TASK SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_NTASKS_PER_NODE SLURM_TRES_PER_TASK
share=(--exact --nodes=1 --ntasks=1 --gpus-per-task=1 --cpus-per-task="$cpus")
if [[ -n $SLURM_MEM_PER_NODE ]]; then
    share+=(--mem=0) # otherwise the first would take all of sbatch's --mem, and the others would wait for it
fi

finished="=== This training has finished ==="

# A training that is told to stop may save a checkpoint and exit with 0. It has not finished.
job_continues() {
    [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --Format=State,PreemptTime) == *RUNNING*N/A* ]]
}

train() {
    local log="slurm-$SLURM_JOB_ID-$TRAINING.out"
    if [[ -s $log ]]; then
        if [[ -n $SLURM_RESTART_COUNT && $(tail --lines=1 "$log") == *"$finished" ]]; then
            return 0 # a second run would overwrite its results
        fi
        echo "$start" >>"$log"
    fi
    srun "${share[@]}" --output="slurm-%j-$TRAINING.out" "${@//'{}'/$TRAINING}" || return
    if job_continues; then echo "$finished" >>"$log"; fi
}

pids=()
for ((number = 0; number < SLURM_NTASKS; number++)); do
    TRAINING=$number train "$@" &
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
