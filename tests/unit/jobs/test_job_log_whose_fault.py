"""Whose fault it is, where Slurm, MPI or the driver gives up."""

import pytest

from gpufleet.explain import explain
from gpufleet.findings import Action
from gpufleet.hardware import Hardware

STEPS = "step 10 loss 2.31\nstep 20 loss 2.29"
NO_GPU = "RuntimeError: No CUDA GPUs are available"
FLUSHED = "a1:5:6 [0] n.cc:9 NCCL WARN NET/IB: Got completion from peer 10.0.0.2<4000> with status=5 len=0"
JAX_TIMEOUT = "XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: "


def findings_in(*parts):
    return explain("\n".join(parts).splitlines(), Hardware()).findings


def not_launched(node, why):
    return f"srun: error: Task launch for StepId=7.0 failed on node {node}: {why}"


def cray(rank, host, error="Other MPI error", why=""):
    start = f"MPICH ERROR [Rank {rank}] [job id 7.0] [Mon Mar  2 04:11:07 2026] [{host}] - Abort(15)"
    stack = f"PMPI_Wait(9)....: failed\nMPIDI_OFI_handle_cq_error(9): OFI poll failed (a.c:9:f:{why})\n" if why else ""
    end = f"srun: error: {host}: task {rank}: Exited with exit code 255"
    return f"{start} (rank {rank} in comm 0): Fatal error in PMPI_Wait: {error}, error stack:\n{stack}{end}"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (not_launched("a2", "Unable to satisfy cpu bind request"), "inherited"),
        ("srun: error: Unable to create step for job 7: More processors requested than permitted", "does not have"),
        ("slurmstepd: error: execve(): torchrun: No such file or directory", "could not run torchrun"),
        ("but OMPI was not built with SLURM's PMI support and therefore cannot", "Open MPI"),
        ("There are not enough slots available in the system to satisfy the 8", "more ranks"),
        ("ValueError: No available memory for the cache blocks.", "KV cache"),
        ("(GTL DEBUG: 3) cuIpcOpenMemHandle: invalid argument\n" + cray(3, "a1", "Invalid count"), "binds each task"),
    ],
)
def test_the_users_mistake_is_not_the_nodes(lines, words):
    (finding,) = findings_in(lines)
    assert finding.action is Action.FIX_JOB
    assert words in finding.summary


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (not_launched("a2", "Job credential expired"), "on a2, usually because the clock"),
        ("\n".join(not_launched(node, "Connection refused") for node in ("a1", "a2", "a3")), "on a[1-3]"),
        ("slurmstepd: error: execve(): /var/spool/d/job7/slurm_script: No such file or directory", "its copy"),
        ("srun: error: Munge encode failed: Failed to connect", "Slurm's daemons"),
        (f"UserWarning: CUDA initialization: CUDA unknown error - this may be\n{NO_GPU}", "does not answer"),
        (f"E0302 04:11:07.1 a.cc:9] failed call to cuInit: CUDA_ERROR_UNKNOWN\n{STEPS}", "does not answer"),
        ("a2:5:6 [0] n.cc:9 NCCL WARN nvmlDeviceGetHandleByIndex(3) failed: Unknown Error", "GPU on a2 does not"),
        (f"E a.cc:9] kernel version 570.1.0 does not match DSO version 580.2.0\n{STEPS}", "does not match"),
        (cray(9, "a3", why="Input/output error - UNDELIVERABLE"), "The network failed on a3"),
        (cray(9, "a3", why="Input/output error - CANCELED"), "on a3, because of the network or"),
        (FLUSHED, "its peer 10.0.0.2 ended"),
        (FLUSHED + "\n" + FLUSHED.replace("=5", "=12"), "The network failed on a1"),
        (JAX_TIMEOUT + "PjRT_Client_Connect.", "did not connect to the others"),
        (f"{STEPS}\nRuntimeError: CUDA error: misaligned address", "kernel crashed"),
        (f"{STEPS}\nRuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", "kernel crashed"),
        (f"{STEPS}\nOSError: We couldn't connect to 'https://hub.example' to load this file", "web server"),
    ],
)
def test_what_may_be_the_clusters_fault_is_not_the_users(lines, words):
    (finding,) = findings_in(lines)
    assert finding.action is not Action.FIX_JOB
    assert words in finding.summary


def test_the_mpi_rank_with_its_own_error_is_named_and_not_the_one_that_lost_it():
    (finding,) = findings_in(cray(9, "a3", "Message truncated"), cray(0, "a1", why="Input/output error - CANCELED"))
    assert finding.summary.startswith("Rank 9 on a3 failed first")


@pytest.mark.parametrize(
    "line",
    [JAX_TIMEOUT + "save.", "[rank1]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=SEND)"],
)
def test_a_timeout_alone_does_not_say_that_a_rank_is_missing(line):
    (finding,) = findings_in(STEPS, line)
    assert finding.summary == "The job timed out in a collective operation"


@pytest.mark.parametrize(
    "line",
    [
        "srun: error: Unable to confirm allocation for job 7: Socket timed out on send/recv operation",
        "W a.cc:9] Failed call to cuDeviceGet: CUDA_ERROR_INVALID_DEVICE: invalid device ordinal",
        "a2:5:6 [0] NCCL INFO nvmlDeviceGetFieldValues() failed: Unknown Error",
    ],
)
def test_what_the_job_trained_past_is_no_finding(line):
    assert findings_in(line, STEPS) == []
