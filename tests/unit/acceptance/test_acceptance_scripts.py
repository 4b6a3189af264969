"""The jobs' scripts in a real shell, and the verdict on what they print."""

import json
import math
import os
import random
import subprocess
import sys
from dataclasses import replace
from unittest.mock import MagicMock, call

import pytest

from gpufleet.bench.acceptance import cpu_test, read, scripts, torch_test
from gpufleet.bench.acceptance.results import Survey
from gpufleet.bench.acceptance.settings import LoadTools
from gpufleet.bench.campaign.settings import Launch, Machine
from gpufleet.bench.runs import CampaignJob

NODE = Machine("h100", 2)


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "python3").symlink_to(os.path.realpath(sys.executable))

    def run(task, **programs):
        for name, script in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        done = subprocess.run(
            ["bash", "-s"], input=task.step.script, env=env, text=True, capture_output=True, check=False
        )
        return replace(task.job, exit_code=done.returncode), done.stdout + done.stderr

    return run


def burn(errors="0 - 0", verdicts=("OK", "OK")):
    """The errors are in the middle of the run, since gpu-burn resets its counts at each summary."""
    line = "\r50.0%  proc'd: 9 (100 Gflop/s) - 9 (120 Gflop/s)   errors: {}   temps: 60 C - 60 C ".format
    ending = "".join(f"\tGPU {index}: {verdict}\n" for index, verdict in enumerate(verdicts))
    start = f"{line('0 - 0') * 50}{line(errors)}\n\tSummary at: now\n{line('0 - 0')}"
    return f"{start}\nKilling processes\ndone\n\nTested {len(verdicts)} GPUs:\n{ending}"


def diagnosis(*statuses, test="diagnostic"):
    results = [{"entity_id": index, "status": status} for index, status in enumerate(statuses)]
    return json.dumps({"DCGM Diagnostic": {"test_categories": [{"tests": [{"name": test, "results": results}]}]}})


def ours(*changes):
    found = {"wrong": {"float32": 0}, "figures": {"bytes": 8, "bytes_s": 1}, "error": ""}
    return "\n".join(torch_test.result_line({"device": index, **found, **each}) for index, each in enumerate(changes))


def judged(tool, output, **ending):
    return read.judge_load(CampaignJob("f", tool, "load", ("a1",), **{"exit_code": 0, **ending}), output, Survey(), 2)


def test_the_survey_lists_only_tools_that_work_and_are_wanted(shell):
    programs = {"gpu_burn": "", "dcgmi": "exit 1", "all_reduce_perf": "", "torch": "", "nvidia-smi": "exit 9"}
    for names, found in ((LoadTools().names, ("pytorch", "gpu-burn")), (("dcgm",), ())):
        job, output = shell(scripts.survey_task("a1", NODE, LoadTools(names, "torch")), **programs)
        assert (read.survey_in(output).tools, read.why_cut_off(job, output)) == (("nccl-tests", *found), "")
    assert read.survey_in(output).system["kernel"] == os.uname().release


@pytest.mark.parametrize(("errors", "status"), [("0 - 0", "ok"), ("0 - 3  (WARNING!)", "fail")])
def test_gpu_burns_progress_is_shortened_without_losing_an_error(shell, tmp_path, errors, status):
    (tmp_path / "printed").write_text(burn(errors))
    job, output = shell(scripts.load_task("gpu-burn", "a1", NODE, LoadTools(), 7), gpu_burn='echo "$*"; cat printed')
    step = read.judge_load(job, output, Survey(), 2)
    assert (step.status.value, step.figures["GPU 1"], output.count("proc'd")) == (status, {"Gflop/s": 120}, 2)
    assert output.startswith("-tc 7\n")


def test_pytorchs_test_gets_the_sites_variables_and_says_when_it_cannot_start(shell, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('the wrong build')")
    machine = replace(NODE, launch=Launch(env={"PYTHONPATH": str(tmp_path)}))
    step = read.judge_load(*shell(scripts.load_task("pytorch", "a1", machine, LoadTools(), 1)), Survey(), 2)
    assert (step.status.value, step.findings[0].summary) == (
        "unknown",
        "GPU 0 could not be tested: ImportError: the wrong build",
    )


def test_the_test_for_cpus_passes_here_and_finds_a_wrong_root(shell, monkeypatch):
    task = scripts.load_task("python", "c1", Machine("cpu"), LoadTools(), 0)
    step = read.judge_load(*shell(task), Survey(), 0)
    assert (step.status.value, step.figures["CPUs"]["CPUs"]) == ("ok", len(os.sched_getaffinity(0)))
    monkeypatch.setattr(math, "sqrt", lambda square: 8.0 if square == 81 else square**0.5)
    assert +cpu_test.work(0) == {"float64": 1, "rounds": 1}


@pytest.mark.parametrize(
    ("tool", "output", "status"),
    [
        ("gpu-burn", burn(verdicts=("OK", "FAULTY")), "fail"),
        ("gpu-burn", burn("0 - 0  (DIED!)"), "fail"),
        ("gpu-burn", burn(verdicts=("OK",)), "unknown"),
        ("dcgm", "Welcome {user}\n" + diagnosis("Pass", "Pass"), "ok"),
        ("dcgm", diagnosis("Pass", "Fail"), "fail"),
        ("dcgm", diagnosis("Pass", "Skip"), "unknown"),
        ("dcgm", diagnosis("Pass", "Pass", test="software"), "unknown"),
        ("pytorch", ours({}, {"wrong": {"memory": 1}}), "fail"),
        ("pytorch", ours({}, {"error": "CUDA error: uncorrectable ECC error encountered"}), "fail"),
        ("pytorch", ours({}, {"error": "CUDA error: no kernel image is available"}), "unknown"),
        ("pytorch", ours({}, {"device": 0}), "unknown"),
    ],
    ids=lambda value: value[:8],
)
def test_only_a_good_result_for_every_gpu_passes(tool, output, status):
    assert judged(tool, output).status.value == status


@pytest.mark.parametrize(
    ("tool", "output"), [("gpu-burn", burn()), ("dcgm", diagnosis("Pass", "Pass")), ("pytorch", ours({}, {}))], ids=len
)
def test_output_that_is_cut_off_anywhere_neither_passes_nor_fails(tool, output):
    assert judged(tool, output).status.value == "ok"
    assert judged(tool, output, exit_code=None, timed_out=True).status.value == "unknown"
    whole = len(output.rstrip())
    for length in (0, whole - 1, *random.Random(1).sample(range(whole), 60)):
        assert judged(tool, output[:length]).status.value == "unknown", length


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        (ours({}, {}), "pass"),
        (ours({}), "invalid"),
        (ours({}, {"wrong": {"all_reduce": 1}}), "fail"),
        (ours({"error": "DistBackendError: NCCL error"}), "fail"),
        (ours({"error": "ModuleNotFoundError: No module named 'torch'"}), "invalid"),
    ],
    ids=len,
)
def test_pytorchs_all_reduce_counts_against_a_node_only_if_nccl_failed(output, outcome):
    job = CampaignJob("f", "pytorch", "all_reduce", ("a1", "a2"), ranks=2, exit_code=0)
    assert read.all_reduce_run(job, output, "h100").outcome.value == outcome


@pytest.mark.parametrize(
    ("status", "error", "verdict"),
    [("Pass", 0, "ok"), ("Warn", 40, "warn"), ("Fail", 40, "unknown"), ("Fail", 74, "unknown"), ("Fail", 111, "fail")],
)
def test_a_load_that_dcgm_itself_has_failed_is_never_a_pass(status, error, verdict):
    warnings = [{"error_id": error, "warning": "its message"}] if error else []
    results = [{"entity_id": 0, "status": "Pass"}, {"entity_id": 1, "status": status, "warnings": warnings}]
    output = json.dumps(
        {"DCGM Diagnostic": {"test_categories": [{"tests": [{"name": "diagnostic", "results": results}]}]}}
    )
    job = CampaignJob("load.log", "dcgm", "load", ("a1",), exit_code=226 if error else 0)
    assert read.judge_load(job, output, Survey(), 2).status.value == verdict


@pytest.mark.parametrize(("stops_at", "step", "verdict"), [(10, 1, "ok"), (4, 1, "unknown"), (7, 4, "ok")])
def test_a_gpu_that_stops_in_the_middle_of_gpu_burn_does_not_pass(stops_at, step, verdict):
    """A `step` above 1 is a short run, in which even a good GPU reports rarely."""
    counts = [(1 + tenth // step, 1 + min(tenth, stops_at) // step) for tenth in range(1, 11)]
    progress = "50.0%  proc'd: {} (400 Gflop/s) - {} (400 Gflop/s)   errors: 0 - 0   temps: 60 C - 60 C\n"
    output = "".join(progress.format(*each) for each in counts) + "Tested 2 GPUs:\n\tGPU 0: OK\n\tGPU 1: OK\n"
    job = CampaignJob("load.log", "gpu-burn", "load", ("a1",), exit_code=0)
    assert read.judge_load(job, output, Survey(), 2).status.value == verdict


def test_a_rank_waits_for_the_others_on_its_own_gpu(monkeypatch):
    """Rank 1 has GPU 0 of the second node, where PyTorch's barrier would guess GPU 1."""
    for name, value in {"PROCID": 1, "NTASKS": 2, "LOCALID": 0, "JOB_ID": 7}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    monkeypatch.setenv("SLURMD_NODENAME", "a2")
    torch, device = MagicMock(), MagicMock()
    request = {"bytes": 4096, "timeout_s": 1, "server": "a1", "address": "a1", "iterations": 2}
    torch_test.all_reduce(torch, device, request, {"wrong": {}})
    torch.distributed.barrier.assert_not_called()
    assert torch.zeros.call_args_list == [call(1, device=device)] * 4
    assert torch.distributed.all_reduce.call_args_list.count(call(torch.zeros.return_value)) == 4
