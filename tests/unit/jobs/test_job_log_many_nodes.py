"""The common ways for a job on many nodes to end."""

import pytest

from gpufleet.explain import explain
from gpufleet.findings import Action
from gpufleet.hardware import Hardware

STEPS = "step 10 loss 2.31\nstep 20 loss 2.29"
TRANSFER = "a1:5:6 [0] net_ib.cc:9 NCCL WARN NET/IB : Got completion from peer 10.0.0.2<4000> with status=12 len=0"
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
NO_MODULE = "ModuleNotFoundError: No module named 'apex'"
NO_MEETING = "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 2/4 clients joined."


def findings_in(*parts):
    return explain("\n".join(parts).splitlines(), Hardware()).findings


def traceback(error, label="", function="<module>"):
    lines = ["Traceback (most recent call last):", f'  File "fit.py", line 9, in {function}', "    f()", error]
    return "\n".join(label + line for line in lines)


def timeout(rank):
    return f"[rank{rank}]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)"


@pytest.mark.parametrize(
    ("error", "check", "action"),
    [
        (ILLEGAL, "gpu-crash", Action.NONE),
        ("  what():  CUDA error: unspecified launch failure", "gpu-crash", Action.NONE),
        ("RuntimeError: CUDA error: unknown error", "gpu-crash", Action.NONE),
        ("OSError: [Errno 5] Input/output error: '/data/7.tar'", "disk", Action.NONE),
        ("OSError: [Errno 116] Stale file handle", "disk", Action.NONE),
        (NO_MODULE, "program", Action.FIX_JOB),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'a.json'", "program", Action.FIX_JOB),
        ("OSError: [Errno 24] Too many open files", "program", Action.FIX_JOB),
        ("RuntimeError: PytorchStreamReader failed reading zip archive: no directory", "program", Action.FIX_JOB),
        ("RuntimeError: Expected to have finished reduction in the prior iteration", "program", Action.FIX_JOB),
    ],
)
def test_a_ranks_common_error_gets_advice_and_names_the_rank(error, check, action):
    exit_line = "srun: error: a2: task 1: Exited with exit code 1"
    (finding,) = findings_in(STEPS, traceback(error, "[rank6]: "), exit_line, timeout(0))
    assert (finding.check, finding.action) == (check, action)
    assert finding.summary.endswith("Rank 6 on a2 failed first")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (NO_MEETING, "did not connect to the others"),
        ("torch.distributed.elastic.rendezvous.api.RendezvousTimeoutError", "did not connect to the others"),
        ("a1:5:6 [0] s.cc:9 NCCL WARN Connect to 10.0.0.2<4000> failed : Connection refused", "a1 could not connect"),
        ("An MPI peer process has unexpectedly disconnected.\n  Local host: a1\n  Peer host:  a2", "its peer a2"),
        ("ORTE has lost communication with a remote daemon.\n  Remote daemon: [[1,0],1] on node a2", "on a2 failed"),
        ("srun: error: Task launch for StepId=7.0 failed on node a2: Communication connection failure", "tasks on a2"),
        ("slurmstepd: error: pyxis: couldn't start container", "container did not start"),
        ("fit.py: error: unrecognized arguments: --local-rank=0", "rejected its arguments"),
    ],
)
def test_a_failure_to_start_or_to_connect_is_not_blamed_on_a_guess(lines, words):
    (finding,) = findings_in(lines)
    assert words in finding.summary
    assert (finding.action is Action.FIX_JOB) == ("arguments" in words)


def test_a_last_resort_yields_to_another_rule_and_hides_no_other_error():
    ecc = traceback("RuntimeError: CUDA error: uncorrectable ECC error encountered", "[rank6]: ")
    (finding,) = findings_in(STEPS, traceback(ILLEGAL, "[rank7]: "), ecc)
    assert finding.summary == "A GPU had an uncorrectable ECC error. Rank 6 failed"
    both = findings_in(STEPS, traceback(NO_MODULE), traceback("RuntimeError: CUDA error: invalid argument"))
    assert [finding.check for finding in both] == ["program", "unexplained"]


@pytest.mark.parametrize(
    "error",
    [
        NO_MODULE,
        "TimeoutError: The client socket has timed out after 60s while trying to connect to (a1, 29500).",
        "OSError: [Errno 116] Stale file handle",
    ],
)
def test_an_error_that_the_job_trained_past_gets_no_advice(error):
    assert findings_in(traceback(error, function="load"), STEPS) == []


@pytest.mark.parametrize("ending", ["srun: error: a1: task 0: Segmentation fault", traceback("KeyError: 1")])
def test_a_transfer_that_failed_before_another_error_is_a_finding(ending):
    assert [finding.check for finding in findings_in(STEPS, TRANSFER, ending)] == ["network", "unexplained"]


@pytest.mark.parametrize(
    "parts",
    [
        (traceback("KeyError: 1"), TRANSFER),
        (traceback("torch.OutOfMemoryError: CUDA out of memory."), TRANSFER),
        (TRANSFER, "srun: error: a2: task 1: Segmentation fault"),
        (TRANSFER, STEPS, traceback("KeyError: 1")),
    ],
)
def test_a_transfer_that_may_only_be_a_result_is_quoted(parts):
    (finding,) = findings_in(STEPS, *parts)
    assert finding.check != "network"
    assert any(line.endswith(TRANSFER) for line in finding.evidence)
    assert not any(line.startswith("change: ") for line in finding.evidence[:-1])


def test_a_transfer_is_not_quoted_beside_the_port_that_went_down():
    (finding,) = findings_in(STEPS, "a1:5:6 [0] c.cc:9 NCCL WARN NET/IB : Got async event : port error", TRANSFER)
    assert not any(line.endswith(TRANSFER) for line in finding.evidence)


@pytest.mark.parametrize("host", ["a2.cluster.example", "a2-hsn0"])
def test_torchruns_and_sruns_names_for_a_host_are_one(host):
    report = f"  time : 2026-03-12_04:11:07\n  host : {host}\n  rank : 6 (local_rank: 2)\n  exitcode : 1 (pid: 9)"
    (finding,) = findings_in(STEPS, "Root Cause:\n[0]:", report, "srun: error: a2: task 1: Exited with exit code 1")
    assert finding.summary.startswith("Rank 6 on a2 failed")


def test_ranks_that_were_stopped_after_their_neighbours_timeout_are_not_blamed():
    members = [f"a{rank // 4}:{rank}:7 [0] NCCL INFO comm 0x5a rank {rank} nranks 8 cudaDev 0" for rank in range(8)]
    (finding,) = findings_in(STEPS, *members, *map(timeout, (1, 4, 5, 6, 7)))
    assert "kept the others" not in finding.summary
