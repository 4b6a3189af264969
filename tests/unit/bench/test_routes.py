"""Sockets and GPUDirect RDMA, by NCCL's own log."""

from itertools import combinations

import pytest

from gpufleet.bench.campaign.dispatch import ended
from gpufleet.bench.campaign.saved_verdicts import SavedVerdict, updated
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine
from gpufleet.bench.criteria import Criteria, Wiring
from gpufleet.bench.judge import judge
from gpufleet.bench.runs import NCCL, CampaignJob
from gpufleet.bench.verdicts import Verdict
from speed.tool_output import nccl_log

RECEIVE = "Channel 00/0 : 1[0] -> 0[0] [receive] via NET/"
DIRECT = ["Using network IB", f"{RECEIVE}IB/0/GDRDMA", "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0"]
STAGED = ["Using network IBext_v8", f"{RECEIVE}IBext_v8/0"]
SOCKETS = ["NET/IB : No device found.", "Using network Socket"]
PLUGIN = ["Using network AWS Libfabric", f"{RECEIVE}AWS Libfabric/0"]
FAR = [*STAGED, "GPU Direct RDMA Disabled for GPU 1b000 / HCA 0 (distance 7 > 4)"]
REFUSED = [*STAGED, "NCCL_NET_GDR_LEVEL set by environment to LOC"]


def info(host, messages):
    return "".join(f"{host}:7:9 [0] NCCL INFO {message}\n" for message in messages)


def log(gb_s=40, **by_host):
    lines = "".join(info(host, messages) for host, messages in by_host.items())
    return nccl_log(list(by_host), gb_s, gpus=2).replace("#       size", f"{lines}#       size")


@pytest.mark.parametrize(
    ("a", "b", "ports", "suspects", "words"),
    [
        (DIRECT, DIRECT, None, "", ""),
        (SOCKETS, SOCKETS, None, "ab", "TCP sockets"),
        (SOCKETS, SOCKETS, 8, "ab", "TCP sockets"),
        (SOCKETS, SOCKETS, 0, "", ""),
        (DIRECT, SOCKETS, 0, "b", "TCP sockets"),
        (STAGED, STAGED, 8, "ab", "GPUDirect"),
        (DIRECT, STAGED, 8, "b", "GPUDirect"),
        (PLUGIN, PLUGIN, 8, "", ""),
        (PLUGIN, [f"{RECEIVE}AWS Libfabric/0/GDRDMA"], 8, "a", "GPUDirect"),
        ([*PLUGIN, "NET/OFI Selected Provider is tcp"], PLUGIN, 8, "a", "TCP sockets"),
        (FAR, FAR, 8, "", ""),
        (DIRECT, FAR, 8, "b", "GPUDirect"),
        (REFUSED, REFUSED, 8, "", ""),
        (*[[*SOCKETS, "comm 0x1 rank 0 nRanks 4 nNodes 1 localRanks 4"]] * 2, 8, "", ""),
    ],
)
def test_the_log_alone_makes_a_node_suspect_and_no_worse(read, a, b, ports, suspects, words):
    report = judge(read(log(a=a, b=b)), Criteria(wiring={} if ports is None else {"": Wiring(ports=ports)}))
    assert "".join(report.hosts(Verdict.SUSPECT)) == suspects
    assert report.status.value == ("warn" if suspects else "ok")
    assert [words in finding.summary for finding in report.findings] == [True] * bool(suspects)


def test_inside_one_node_the_network_does_not_matter(read):
    assert judge(read(log(a=SOCKETS)), Criteria()).status.value == "ok"


def test_a_node_that_is_measured_to_be_bad_gets_its_cause(read):
    text = "".join(
        log(2 if "c" in pair else 40, **{host: STAGED if host == "c" else DIRECT for host in pair})
        for pair in combinations("abcd", 2)
    )
    report = judge(read(text), Criteria())
    assert (report.hosts(Verdict.BAD), report.hosts(Verdict.OK)) == (["c"], ["a", "b", "d"])
    assert "without GPUDirect" in report.nodes["c"].summary


def test_a_file_of_debug_lines_alone(tmp_path, report):
    (tmp_path / "run").write_text(nccl_log("ab"))
    (tmp_path / "healthy").write_text(info("a", DIRECT))
    (tmp_path / "one-node").write_text(info("a", [*SOCKETS, "Channel 00 : 0[0] -> 1[1] via P2P/IPC"]))
    assert report(tmp_path)["status"] == "ok"
    (tmp_path / "sockets").write_text(info("b", SOCKETS))
    (finding,) = report(tmp_path / "sockets")["findings"]
    assert (finding["summary"][:24], finding["action"]) == ("b: NCCL uses TCP sockets", "fix-config")


def test_a_campaign_keeps_only_the_useful_lines_and_reads_the_same(read, tmp_path):
    chatter = [f"{RECEIVE}IB/{number}" for number in range(300)] + ["Trees [0] 1/-1/-1"] * 300
    text = log(a=[*DIRECT, *chatter], b=["Using network IB", *chatter])
    text = text.replace("sum    -1", "sum    -1" + info("a", ["Launch mode Parallel", "Connected all trees"]), 1)
    text = text.replace("sum    -1 ", "sum    -1" + info("b", ["NET/IB : GPU Direct RDMA Disabled for HCA 0"]), 1)
    (output := tmp_path / "log").write_text(text)
    ended(CampaignJob("log", NCCL, "all_reduce", ("a", "b")), 0, output)
    (run,) = read(output.read_text())
    assert [run] == read(text)
    assert (len(run.points), [route.host for route in run.routes]) == (11, ["a", "b"])
    assert output.read_text().count("NCCL INFO") == 7


@pytest.mark.parametrize(
    ("own", "others", "verdict"),
    [(STAGED, STAGED, Verdict.OK), (STAGED, DIRECT, Verdict.BAD), (SOCKETS, SOCKETS, Verdict.BAD)],
)
def test_a_repaired_node_passes_its_retest_where_no_node_has_gpudirect(read, own, others, verdict):
    text = "".join(log(**{host: own if host == "a" else others for host in pair}) for pair in combinations("abcd", 2))
    settings = BenchmarkSettings(dict.fromkeys("abcd", Machine("h100x8")), {"full": None}, "full")
    before = {"a": SavedVerdict(Verdict.BAD, "full", 0)}
    after = updated(before, judge(read(text), Criteria()), "full", settings, now=1)
    assert after["a"].verdict is verdict
    assert after["b"].verdict is (Verdict.OK if others is DIRECT else Verdict.SUSPECT)
