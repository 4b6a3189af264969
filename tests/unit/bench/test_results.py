import json

import pytest

from gpufleet.bench.criteria import Criteria, Floor
from gpufleet.bench.judge import judge_results
from gpufleet.bench.read import read_job
from gpufleet.bench.results import MANIFEST, Manifest
from gpufleet.bench.runs import FIO, NCCL, CampaignJob
from gpufleet.bench.show.document import as_json
from gpufleet.common import convert
from gpufleet.errors import UserError
from speed.tool_output import fio_json, nccl_log

GOOD = nccl_log("ab", gpus=4)
JOB = convert.to_json(CampaignJob("x", FIO, "x", ()))


@pytest.mark.parametrize(
    ("output", "ending", "outcome", "problem"),
    [
        (GOOD, {"exit_code": 0}, "pass", ""),
        (nccl_log(["A.cluster", "b.cluster"], gpus=4), {}, "pass", ""),
        (None, {"timed_out": True}, "fail", "hung"),
        (GOOD, {"timed_out": True}, "fail", "hung"),
        (GOOD, {"exit_code": 139}, "fail", "exited with 139"),
        (GOOD + "srun: error: b: task 4: Segmentation fault\n", {}, "fail", "error"),
        (nccl_log("ab", gpus=4, wrong=1), {"exit_code": 7}, "fail", "wrong values"),
        ("", {"exit_code": 0}, "incomplete", "no result"),
        (nccl_log("a", gpus=4) + nccl_log("b", gpus=4), {"exit_code": 0}, "invalid", "MPI=1"),
        (nccl_log("a", gpus=8), {"exit_code": 0}, "invalid", "MPI=1"),
        (nccl_log("ac", gpus=4), {}, "invalid", "ran on a,c"),
        (nccl_log("ab"), {}, "invalid", "2 ranks, not 8"),
        (nccl_log("ab", test="alltoall", gpus=4), {}, "invalid", "ran alltoall"),
        ("gpufleet: no module nccl\n", {"exit_code": 127}, "invalid", "no module nccl"),
        ("slurmstepd: error: execve(): x: No such file\n", {"exit_code": 2}, "invalid", "could not be started"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_output_is_compared_with_what_was_asked(tmp_path, output, ending, outcome, problem):
    if output is not None:
        (tmp_path / "1.out").write_text(output)
    (run,) = read_job(
        tmp_path, CampaignJob("1.out", NCCL, "all_reduce", ("a", "b"), 8, **ending), {"a": "h100", "b": "h100"}
    )
    assert (run.outcome.value, run.hosts, run.hardware) == (outcome, ("a", "b"), "h100")
    assert problem in run.problem


@pytest.fixture
def manifest(tmp_path):
    """Three nodes' disks, of which c's is slow twice."""
    criteria = Criteria(0.2, (Floor("seq-read", 1e8),))
    manifest = Manifest(dict.fromkeys("abc", "h100"), criteria=criteria, finished=True, simulated=True)
    for number, host in enumerate("abcc"):
        (tmp_path / f"{number}.out").write_text(fio_json(2e8 if host == "c" else 1e9))
        manifest.jobs.append(CampaignJob(f"{number}.out", FIO, "seq-read", (host,), filesystem="/scratch", exit_code=0))
    manifest.save(tmp_path)
    return manifest


def test_the_command_gives_the_campaigns_verdict(tmp_path, manifest, report):
    (tmp_path / "abandoned.out").write_text(nccl_log("ab", wrong=1))
    result = report(tmp_path)
    assert Manifest.load(tmp_path) == manifest
    assert result == {**as_json(judge_results(tmp_path)), "exit": 2}
    assert (result["nodes"]["c"]["verdict"], result["simulated"], len(result["runs"])) == ("bad", True, 4)


def test_what_was_not_run_is_not_ok(tmp_path, manifest):
    manifest.finished, manifest.not_run = False, {"a": "taken by a job", "c": "taken by a job"}
    manifest.save(tmp_path)
    report = judge_results(tmp_path)
    assert [node.verdict.value for node in report.nodes.values()] == ["untested", "ok", "bad"]
    assert "not finished" in report.findings[0].summary


def test_campaigns_are_not_mixed(tmp_path, report):
    for name in ("monday", "tuesday"):
        (tmp_path / name).mkdir()
        Manifest({}).save(tmp_path / name)
    assert "Name one" in report(tmp_path)["error"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer"),
        ({"nodes": 3}, "damaged"),
        ({"jobs": [{**JOB, "file": "../x"}]}, "outside the folder"),
        ({"jobs": [{**JOB, "ranks": "8"}]}, "ranks"),
        ({"jobs": [{**JOB, "tool": "iperf"}]}, "iperf"),
        ({"criteria": {"tolerance": 0.1, "floors": [], "baseline": {"x": -1}}}, "x is -1"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused(tmp_path, manifest, change, message):
    path = tmp_path / MANIFEST
    path.write_text(json.dumps({**json.loads(path.read_text()), **change}))
    with pytest.raises(UserError, match=message):
        judge_results(tmp_path)
