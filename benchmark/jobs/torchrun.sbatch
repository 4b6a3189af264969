#!/bin/bash
# One PyTorch training over several nodes: a torchrun on each node starts a process for each of its GPUs.
#
#   sbatch --nodes=2 --gpus-per-node=8 torchrun.sbatch train.py --epochs 10
#
# train.py calls torch.distributed.init_process_group(), and uses the GPU whose number is in $LOCAL_RANK.
# If it continues from its checkpoint by itself, let gpufleet restart it after a fault: see resumable.sbatch.

#SBATCH --job-name=torchrun
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --time=4:00:00
#SBATCH --open-mode=append

set -e
: "${SLURM_JOB_ID:?Submit this script with sbatch.}"

# A requeued job runs this script again and adds to its logs. This line tells `gpufleet job` where the new run begins.
start="=== Job $SLURM_JOB_ID starts at $(date --iso-8601=seconds) ==="
if [[ -s /dev/stdout ]]; then echo "$start"; fi
if [[ -s /dev/stderr && ! /dev/stderr -ef /dev/stdout ]]; then echo "$start" >&2; fi

: "${1:?Name the Python file to run, for example: sbatch torchrun.sbatch train.py}"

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
    "$@"
