"""Who failed first in a job on many nodes, and who only failed because of that."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.explain import explain
from gpufleet.findings import Action
from gpufleet.hardware import Hardware

STEPS = "step 10 loss 2.31\nstep 20 loss 2.29\n"
LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4000"
NO_MEMORY = "torch.OutOfMemoryError: CUDA out of memory."


def labelled(label, text):
    return "".join(f"{label}{line}\n" for line in text.splitlines())


def traceback(error, label=""):
    return labelled(label, f'Traceback (most recent call last):\n  File "fit.py", line 9, in <module>\n  f()\n{error}')


def timeouts(*ranks, number=512, operation="ALLREDUCE"):
    return "".join(
        f"[rank{rank}]:[E312 04:21:07.118 ProcessGroupNCCL.cpp:632] [Rank {rank}] Watchdog caught collective operation "
        f"timeout: WorkNCCL(SeqNum={number}, OpType={operation}, Timeout(ms)=600000) ran for 600010 milliseconds\n"
        for rank in ranks
    )


def root_cause(host, rank, code, time="04:11:07"):
    return (
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\nRoot Cause (first observed failure):\n"
        f"[0]:\n  time      : 2026-03-12_{time}\n  host      : {host}\n  rank      : {rank} (local_rank: {rank % 4})\n"
        f"  exitcode  : {code} (pid: {5000 + rank})\n"
    )


def members(size, hosts=("a1", "a2")):
    return "".join(
        f"{hosts[rank * len(hosts) // size]}:{5000 + rank}:77 [{rank % 4}] NCCL INFO ncclCommInitRank comm 0x5a "
        f"rank {rank} nranks {size} cudaDev 0 - Init COMPLETE\n"
        for rank in range(size)
    )


def srun(host, task, how="Exited with exit code 1"):
    return f"srun: error: {host}: task {task}: {how}\n"


def completion(host, peer, status="status=12"):
    return f"{host}:5:6 [0] net_ib.cc:9 NCCL WARN NET/IB : Got completion from peer {peer}<4000> with {status} len=0\n"


def findings_in(text):
    return explain(text.splitlines(), Hardware()).findings


WAITING_RANKS = timeouts(0, 1) + root_cause("a1", 1, -6, "04:21:40")
STOP = "slurmstepd: error: *** STEP 7.0 ON a1 CANCELLED AT 2026-03-12T04:11:09 ***\n"
DUMP = (
    "Received a dump signal due to a collective timeout. Last enqueued NCCL work: 511, last completed NCCL work: 511."
)
NAMED = {
    "its own error": (
        "Rank 6 on a2 failed first",
        [traceback("KeyError: 1", "[rank6]: "), root_cause("a2", 6, 1), WAITING_RANKS],
    ),
    "a known error": (
        "memory. Rank 6 on a2 failed first",
        [traceback(NO_MEMORY, "[rank6]: "), members(8), WAITING_RANKS],
    ),
    "a neighbour of the rank that torchrun lists": (
        "Rank 7 on a2 failed first",
        [traceback("KeyError: 1", "[rank7]: "), traceback(LOST, "[rank6]: ") + root_cause("a2", 6, 1), WAITING_RANKS],
    ),
    "killed without a word": ("Rank 6 on a2 failed first", [root_cause("a2", 6, -9), WAITING_RANKS]),
    "an exit without a word": ("Rank 6 on a2 failed first", [root_cause("a2", 6, 3), WAITING_RANKS]),
    "tracebacks without ranks": (
        "Rank 6 on a2 failed first",
        [traceback("KeyError: 1"), traceback(LOST), root_cause("a2", 6, 1), root_cause("a1", 0, 1, "04:11:09")],
    ),
    "the earlier of two errors": (
        "Rank 6 on a2 failed first",
        [
            traceback("KeyError: 1", "[rank6]: ") + root_cause("a2", 6, 1),
            traceback("ValueError: 2", "[rank0]: ") + root_cause("a1", 0, 1, "04:11:20"),
        ],
    ),
    "srun's labels": (
        "Task 5 on a2 failed first",
        [traceback("KeyError: 1", " 5: "), traceback(LOST, " 0: "), srun("a1", 0), srun("a2", 5)],
    ),
    "labels and ranks": (
        "Rank 6 on a2 failed first",
        [traceback("KeyError: 1", "1: [rank6]: "), labelled("0: ", timeouts(0)), srun("a1", 0), srun("a2", 1)],
    ),
    "a task's signal": (
        "Task 5 on a2 failed first",
        [srun("a2", 5, "Segmentation fault"), traceback(LOST), srun("a1", 0)],
    ),
    "then Slurm kills the rest": ("Task 5 on a2 failed first", [srun("a2", 5) + STOP + srun("a1", 0, "Killed")]),
    "host memory": (
        "Task 5 on a2 failed first",
        [srun("a2", 5, "Out Of Memory"), timeouts(0), srun("a1", 0, "Aborted")],
    ),
    "mpirun": (
        "Rank 6 on a2 failed",
        ["mpirun noticed that process rank 6 with PID 0 on node a2 exited on signal 9 (Killed).\n"],
    ),
    "PALS": ("Rank 6 on a2 failed first", ["a1: rank 0 died from signal 15\n", "a2: rank 6 died from signal 11\n"]),
    "Intel MPI": (
        "Rank 6 on a2 failed first",
        [
            "=   RANK 0 PID 9 RUNNING AT a1\n=   KILLED BY SIGNAL: 9 (Killed)\n",
            "=   RANK 6 PID 9 RUNNING AT a2\n=   KILLED BY SIGNAL: 6 (Aborted)\n",
        ],
    ),
    "pdsh": ("Rank 6 on a2 failed first", [traceback("KeyError: 1", "a2: [rank6]: "), labelled("a1: ", timeouts(0))]),
    "NCCL's prefix": (
        "Rank 6 on a2 failed first",
        [members(8), "a2:5006:9 [2] NCCL WARN Cuda failure 214 'uncorrectable ECC error encountered'\n", WAITING_RANKS],
    ),
    "the peer of a failed transfer": (
        "Rank 6 on a2 failed first",
        [completion("a1", "10.0.0.2"), root_cause("a2", 6, -11), WAITING_RANKS],
    ),
    "the only silent rank": ("Rank 6 on a2 kept the others", [members(8), timeouts(0, 1, 2, 3), timeouts(4, 5, 7)]),
    "a silent node": ("Ranks 6-7 on a4 kept", [members(8, ["a1", "a2", "a3", "a4"]), timeouts(*range(6))]),
    "another operation": ("Rank 2 on a2 kept", [members(4), timeouts(0, 1, 3), timeouts(2, operation="BROADCAST")]),
    "a rank that is behind": ("Rank 6 kept", [timeouts(0, 1), f"[rank6]: {DUMP}\n"]),
    "a barrier": ("Rank 3 kept", ["RuntimeError: [Rank 0]: Rank 3 failed to pass monitoredBarrier in 2000 ms\n"]),
}
UNNAMED = {
    "every rank timed out": members(4) + timeouts(0, 1, 2, 3) + root_cause("a1", 1, -6, "04:21:40"),
    "some ranks' lines are missing": members(8) + WAITING_RANKS,
    "the number of ranks is not known": timeouts(0, 1, 3),
    "every rank has the error": "".join(traceback("KeyError: 1", f"[rank{rank}]: ") for rank in range(4)),
    "only a waiting rank's launcher reports": timeouts(0) + root_cause("a1", 1, 1, "04:21:20") + srun("a1", 0),
    "every task exits": traceback("KeyError: 1") * 2 + srun("a1", 0) + srun("a2", 1),
    "the node of Slurm's message": STOP + srun("a1", 0, "Killed"),
    "a waiting rank's second error": timeouts(0) + traceback("ValueError: no group", "[rank0]: "),
}
FABRIC = [
    (completion("a1", "10.0.0.2", "error 12, opcode 0,"), "on a1, in a transfer with 10.0.0.2"),
    ("a2:5:5 [0] NCCL INFO Bootstrap: Using ib0:10.0.0.2<0>\n" + completion("a1", "10.0.0.2"), "with a2 (10.0.0.2)"),
    (completion("a4", "10.0.0.1") + completion("a1", "10.0.0.4") + completion("a2", "10.0.0.4"), "with 10.0.0.4"),
    (completion("a1", "10.0.0.2", "status=IBV_WC_WR_FLUSH_ERR(5)"), "failed on a1"),
    (completion("a1", "10.0.0.2", "error 4,"), "could not set up the network on a1"),
    ("a1:5:6 [0] common.cc:9 NCCL WARN NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)\n", "down on a1"),
    ("a1:5:6 [0] common.cc:9 NCCL WARN NET/IB : mlx5_0:1 async fatal event: local catastrophic error\n", "error on a1"),
    ("[a1:5:0:5] ib_mlx5_log.c:177  Transport retry count exceeded on mlx5_0:1/RoCE (synd 0x15)\n", "failed on a1"),
    ("a1:5:6 [0] f:9 NCCL WARN NET/OFI Request 0x7f completed with error. RC: 103. Error: 4126\n", "failed on a1"),
    ("RuntimeError: [gloo/transport/tcp/pair.cc:799] connect [10.0.0.2]:4000: No route to host\n", "network failed"),
]


@pytest.mark.parametrize("name", NAMED)
def test_the_first_failure_is_named_in_either_order_of_the_hosts_lines(name):
    words, parts = NAMED[name]
    for ordered in (parts, parts[::-1]):
        (finding,) = findings_in(STEPS + "".join(ordered))
        assert words in finding.summary
        assert "a1" not in finding.summary


@pytest.mark.parametrize("name", UNNAMED)
def test_nobody_is_named_if_the_log_is_not_clear(name):
    (finding,) = findings_in(STEPS + UNNAMED[name])
    assert not any(word in finding.summary for word in ("Rank", "Task", "a1", "a2"))


@given(st.randoms(use_true_random=True))
def test_the_lines_of_labelled_nodes_may_be_mixed_in_any_way(random):
    own = traceback("KeyError: 1", "[rank6]: ") + root_cause("a2", 6, 1)
    nodes = [labelled("0: ", WAITING_RANKS).splitlines(), labelled("1: ", own).splitlines()]
    turns = [node for node in nodes for _ in node]
    random.shuffle(turns)
    (finding,) = findings_in("\n".join(node.pop(0) for node in turns))
    assert finding.summary.startswith("Rank 6 on a2 failed first")
    assert finding.evidence[1] == "raised from fit.py, line 9: f()"


def test_one_error_is_found_among_those_of_thousands_of_waiting_ranks():
    lines = [f"[rank{rank}]: {'KeyError: 1' if rank == 2900 else LOST}\n" for rank in range(3000)]
    (finding,) = findings_in(STEPS + "".join(lines))
    assert finding.summary.startswith("Rank 2900 failed first")


@pytest.mark.parametrize(("lines", "words"), FABRIC)
def test_a_fabric_error_is_not_the_users_fault(lines, words):
    consequence = traceback(
        "DistBackendError: NCCL error: remote process exited or there was a network error", "[rank2]: "
    )
    (finding,) = findings_in(STEPS + lines + consequence + WAITING_RANKS + srun("a1", 0))
    assert (finding.check, words in finding.summary) == ("network", True)
    assert finding.action is not Action.FIX_JOB


def test_the_first_collective_points_at_the_network_only_if_no_rank_is_missing():
    (everybody,) = findings_in(members(4) + timeouts(0, 1, 2, 3, number=1))
    (all_but_one,) = findings_in(members(4) + timeouts(1, 2, 3, number=1))
    assert (everybody.check, all_but_one.check) == ("network", "nccl-timeout")


def test_a_nameless_exit_does_not_hide_the_fabric_error_before_it():
    exits = "E0312 04:11:07.4 9 api.py:869] failed (exitcode: 1) local_rank: 2 (pid: 9)\n"
    (finding,) = findings_in(STEPS + completion("a2", "10.0.0.1") + exits + WAITING_RANKS)
    assert finding.check == "network"


def test_a_failed_node_explains_the_rest():
    (finding,) = findings_in(STEPS + traceback(LOST) + WAITING_RANKS + "srun: error: Node failure on a2\n" + STOP)
    assert finding.summary == "The node a2 failed while the job ran"
