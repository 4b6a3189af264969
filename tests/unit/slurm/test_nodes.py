import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.controller.nodes.reasons import reason_for
from gpufleet.findings import Action, Finding, Status
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.nodes import Node, as_reason, parse_nodes


def record(state="MIXED+DRAIN", tail=""):
    return f"""NodeName=a001 Arch=x86_64 CoresPerSocket=56
   CPUAlloc=8 CPUEfctv=112 CPUTot=112 CPULoad=0.42
   Gres=gpu:h100:6(S:0,1),gpu:a100:2(S:1),shard:16
   OS=Linux 5.14.0 #1 SMP State=odd
   State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A
   NextState=RESUME
   Partitions=gpu,debug
   BootTime=1700000000 SlurmdStartTime=1700000100
   CfgTRES=cpu=112,mem=2000G,billing=112
{tail}
NodeName=c1 CoresPerSocket=1
   Gres=(null)
   State=UNKNOWN+NOT_RESPONDING ThreadsPerCore=1
   BootTime=None SlurmdStartTime=None

"""


def test_nodes_are_read():
    nodes = parse_nodes(record(tail="   Reason=cables [root@1700000200]\n   Comment=State=IDLE Reason=no\n"))
    gres = "gpu:h100:6(S:0,1),gpu:a100:2(S:1),shard:16"
    assert nodes == {
        "a001": Node("a001", "MIXED", frozenset({"DRAIN"}), "cables", ("gpu", "debug"), gres, 112, 1700000000),
        "c1": Node("c1", "UNKNOWN", frozenset({"NOT_RESPONDING"})),
    }
    assert (nodes["a001"].gpus, nodes["c1"].gpus) == (8, 0)


@pytest.mark.parametrize(
    ("shown", "reason"),
    [
        ("State=IDLE Partitions=x [a@b] 故障 [ann@example.org@1]", "State=IDLE Partitions=x [a@b] 故障"),
        ("first [root@1]\n          NodeName=second", "first\nNodeName=second"),
        ("no stamp", "no stamp"),
    ],
)
def test_a_reason_stays_text(shown, reason):
    nodes = parse_nodes(record(tail=f"   Reason={shown}\n"))
    assert (len(nodes), nodes["a001"].reason, nodes["a001"].state) == (2, reason, "MIXED")


@pytest.mark.parametrize(
    ("state", "usable", "out_of_service"),
    [
        ("ALLOCATED+COMPLETING", True, False),
        ("IDLE+POWERED_DOWN", True, False),
        ("IDLE+NOT_RESPONDING", False, False),
        ("IDLE+MAINTENANCE+RESERVED", False, False),
        ("MIXED+FAIL", False, True),
        ("DOWN", False, True),
    ],
)
def test_states(state, usable, out_of_service):
    node = parse_nodes(record(state))["a001"]
    assert (node.is_usable, node.is_out_of_service) == (usable, out_of_service)


@pytest.mark.parametrize(
    ("state", "reason", "by_slurm"),
    [
        ("DOWN+NOT_RESPONDING", "Not responding", True),
        ("IDLE+NOT_RESPONDING", "", True),
        ("DOWN", "Node unexpectedly rebooted", True),
        ("DOWN", "", True),
        ("DOWN+DRAIN", "Reboot ASAP : reboot issued : reboot timed out", True),
        ("IDLE+DRAIN", "Kill task failed (JobId=7 StepId=0)", True),
        ("IDLE+DRAIN+POWERED_DOWN", "Kill task failed", True),
        ("MIXED+DRAIN", "Prolog error", True),
        ("IDLE+DRAIN+INVALID_REG", "Low socket*core*thread count, Low CPUs", True),
        ("IDLE+DRAIN", "gres/gpu count reported lower than configured (7 < 8)", True),
        ("IDLE", "", False),
        ("IDLE+POWERED_DOWN+NOT_RESPONDING", "", False),
        ("MIXED+POWERING_UP+NOT_RESPONDING", "", False),
        ("DOWN+REBOOT_ISSUED+NOT_RESPONDING", "reboot requested : reboot issued", False),
        ("FUTURE+NOT_RESPONDING", "", False),
        ("IDLE+DRAIN", "Low bandwidth, ask Ann", False),
        ("DOWN+NOT_RESPONDING", "new mainboard", False),
        ("DOWN+DRAIN+NOT_RESPONDING", "cables : Not responding", False),
        ("IDLE+DRAIN+INVALID_REG", "gpufleet: 7 GPUs, expected 8; next: reboot", False),
    ],
)
def test_slurms_own_doing_is_told_from_a_persons_and_ours(state, reason, by_slurm):
    node = parse_nodes(record(state, f"   Reason={reason} [root@1]\n" if reason else ""))["a001"]
    assert node.is_taken_out_by_slurm is by_slurm


@given(st.text(), st.integers(1, 40))
def test_our_reason_reads_back_as_written_and_keeps_its_next_step(summary, repeats):
    reason = reason_for("a001", Finding("xid", Status.FAIL, summary * repeats, Action.REPAIR), True, True)
    assert as_reason(reason) == reason
    assert parse_nodes(record(tail=f"   Reason={reason} [root@1]\n"))["a001"].reason == reason
    assert reason.endswith("; next: repair, then benchmark it, then gpufleet release a001")


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["no-such-scontrol"], "on the PATH"),
        (["sleep", "5"], "no answer.*scontrol ping"),
        (["sh", "-c", "echo Invalid node name >&2; exit 1"], "failed: Invalid node name"),
    ],
)
def test_a_tool_that_fails_says_why(argv, message):
    with pytest.raises(SlurmError, match=message):
        run_slurm(*argv, timeout_s=0.05 if argv[0] == "sleep" else 20)


@pytest.mark.parametrize("name", ["SQUEUE_STATES", "SCANCEL_USER", "SLURM_CLUSTERS"])
def test_a_persons_settings_do_not_reach_the_tools(monkeypatch, name):
    monkeypatch.setenv(name, "theirs")
    monkeypatch.setenv("SLURM_CONF", "kept")
    assert run_slurm("sh", "-c", f"echo ${name}$SLURM_CONF") == "kept\n"
