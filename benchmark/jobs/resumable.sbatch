#!/bin/bash
# A PyTorch training over several nodes that gpufleet restarts after a fault or a hang. It then continues from its
# checkpoint. Copy this file and resumable.py into a folder in your home, and there run:
#
#   sbatch --nodes=2 --gpus-per-node=8 resumable.sbatch --steps 100000
#
# To continue an earlier job's training, add --checkpoint checkpoint-JOB.pt.

#SBATCH --job-name=resumable
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --time=4:00:00
#SBATCH --open-mode=append
#SBATCH --requeue

# Ask for this only for a program that resumes. Ten minutes with no output and no heartbeat count as a hang.
#SBATCH --comment=gpufleet:restart,hang=10m

set -e
: "${SLURM_JOB_ID:?Submit this script with sbatch.}"

# A requeued job runs this script again and adds to its logs. This line tells `gpufleet job` where the new run begins.
start="=== Job $SLURM_JOB_ID starts at $(date --iso-8601=seconds) ==="
if [[ -s /dev/stdout ]]; then echo "$start"; fi
if [[ -s /dev/stderr && ! /dev/stderr -ef /dev/stdout ]]; then echo "$start" >&2; fi

program=resumable.py
if [[ ! -f $program ]]; then
    echo "$PWD has no $program. Copy it from beside resumable.sbatch, and submit the job again." >&2
    exit 1
fi

# The job inherits the modules and the Python environment of the shell that submits it. In your own copy, set them here.

if ! command -v torchrun >/dev/null; then
    echo "torchrun is not on the PATH. Activate the environment that has PyTorch, and submit the job again." >&2
    exit 127
fi

export PYTHONUNBUFFERED=1 # otherwise a killed job loses its last lines of output
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$(((SLURM_CPUS_ON_NODE + SLURM_GPUS_ON_NODE - 1) / SLURM_GPUS_ON_NODE))}
port=$((20000 + SLURM_JOB_ID % 10000)) # another job on this node must not use the same port

# With no count of cores and no binding, each torchrun has all the job's cores on its node, in every release of Slurm.
unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK

# The ranks meet on this run's first node, under this run's id, which keeps out a process that an earlier run has left.
# --kill-on-bad-exit ends the job when one node fails. Otherwise the others would wait until NCCL times out.
exec srun --cpu-bind=none --kill-on-bad-exit=1 torchrun \
    --nnodes="$SLURM_JOB_NUM_NODES" \
    --nproc_per_node="$SLURM_GPUS_ON_NODE" \
    --rdzv_backend=c10d \
    --rdzv_endpoint="$SLURMD_NODENAME:$port" \
    --rdzv_id="$SLURM_JOB_ID${SLURM_RESTART_COUNT:+-$SLURM_RESTART_COUNT}" \
    "$program" --checkpoint="checkpoint-$SLURM_JOB_ID.pt" "$@" # a restarted job keeps its number
