"""Read the output of an acceptance test's jobs, and judge the load tests. Only a whole result for every GPU passes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from gpufleet.bench.acceptance import torch_test
from gpufleet.bench.acceptance.results import CHECK, Board, StepResult, Survey, excerpt
from gpufleet.bench.acceptance.settings import DCGM, GPU_BURN, PYTHON, PYTORCH
from gpufleet.bench.runs import NCCL, CampaignJob, Point, RunOutcome, ToolRun
from gpufleet.common.convert import from_json
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status, fail, unknown
from gpufleet.health.devices import GpuListing, UnreadableError
from gpufleet.health.judge import diagnostic, gpu_burn
from gpufleet.health.parse import dcgm, gpu_xml

TITLES = {PYTORCH: "PyTorch", GPU_BURN: "gpu-burn", DCGM: "DCGM", PYTHON: "Python"}

_FACT = re.compile(r"^survey: (\w+): (.+)$", re.MULTILINE)
_OUR_MESSAGE = re.compile(r"^gpufleet: (.*)", re.MULTILINE)
# Other errors, such as a driver that is too old for this PyTorch, say nothing about the hardware.
_HARDWARE_ERROR = re.compile(r"uncorrectable|launch failure|illegal (?:memory|instruction)|hardware stack", re.I)
_COLLECTIVE_ERROR = re.compile(r"NCCL|DistBackendError")
_GFLOPS = re.compile(r"\((\d{1,12}) Gflop/s\)")
_CALCULATED = re.compile(r"(?<= )(-?\d{1,20}) \(\d{1,12} Gflop/s\)")
_LAST_REPORTS = 4  # the job keeps one for each tenth of the run

_Figures = dict[str, dict[str, float]]
_Judged = tuple[list[Finding], int, _Figures]  # the number is that of the devices with a whole result


@dataclass(frozen=True)
class _DeviceResult:
    """A line of torch_test.py or cpu_test.py."""

    device: int
    wrong: dict[str, int]
    figures: dict[str, float]
    error: str


def survey_in(output: str) -> Survey:
    facts, listing = _FACT.findall(output), GpuListing((), 0)
    if "<nvidia_smi_log" in output:
        with suppress(UnreadableError):
            listing = gpu_xml.parse(gpu_xml.split(output)[0])
    return Survey(
        tools=tuple(value for name, value in facts if name == "has"),
        system={name: value.strip() for name, value in facts if name != "has"},
        driver=listing.driver_version,
        gpus=tuple(Board(gpu.index, gpu.address, gpu.name, gpu.serial, gpu.uuid) for gpu in listing.gpus),
    )


def why_cut_off(job: CampaignJob, output: str) -> str:
    """Return "" for a job that ran to its end."""
    if message := _OUR_MESSAGE.search(output):
        return message[1]
    if job.timed_out:
        return "it hung until its time limit"
    is_its_verdict = job.tool == DCGM and dcgm.is_diagnostic(output)  # dcgmi also exits so for a mere warning
    return f"it exited with {job.exit_code}" if job.exit_code and not is_its_verdict else ""


def judge_load(job: CampaignJob, output: str, survey: Survey, gpus: int) -> StepResult:
    """`gpus` is what the inventory says."""
    title = TITLES[job.tool]
    if job.tool in (GPU_BURN, DCGM):
        findings, tested, figures = _judge_gpu_burn(output) if job.tool == GPU_BURN else _judge_dcgm(output)
    else:
        findings, tested, figures = _judge_ours(output, gpus)
    last_lines = [line for line in output.splitlines() if line.strip()][-3:]
    if why := why_cut_off(job, output):
        findings.insert(0, unknown(CHECK, f"The load test with {title} did not finish: {why}", *last_lines))
    elif tested < max(1, gpus):
        what = f"{tested} of the inventory's {counted(gpus, 'GPU')}" if gpus else "no CPU"
        findings.append(unknown(CHECK, f"{title} has tested {what}", *last_lines))
    summary = f"no wrong result on {counted(tested, 'GPU') if gpus else 'the CPUs'}"
    named = tuple(_with_serial(finding, survey) for finding in findings)
    return StepResult(f"load test, {title}", summary, named, figures, excerpt(output))


def _judge_gpu_burn(output: str) -> _Judged:
    text = "\n".join(line.strip() for line in output.splitlines())
    last = next((line for line in reversed(text.splitlines()) if "proc'd:" in line), "")
    figures = {f"GPU {index}": {"Gflop/s": float(rate)} for index, rate in enumerate(_GFLOPS.findall(last))}
    return [*gpu_burn.judge(text), *_stalls(text)], (gpu_burn.tested_gpus(text) or 0) if last else 0, figures


def _stalls(text: str) -> Iterator[Finding]:
    """gpu-burn's worker waits for ever for a GPU that hangs. Its count then stands still, and its verdict is OK."""
    last_reports = [counts for line in text.splitlines() if (counts := _CALCULATED.findall(line))][-_LAST_REPORTS:]
    seen = [set(map(int, counts)) for counts in zip(*last_reports)]
    others_went_on = max(map(len, seen), default=0) > 2
    for index, own in enumerate(seen):
        if others_went_on and len(own) == 1 and min(own) > 0:
            yield unknown("gpu-burn", f"GPU {index} stopped calculating in the middle of gpu-burn's run")


def _judge_dcgm(output: str) -> _Judged:
    try:
        results = dcgm.parse_json(output[output.find("\n{") + 1 :] if not output.startswith("{") else output)
    except UnreadableError as error:
        return [unknown("dcgm", f"DCGM: {error}")], 0, {}
    loaded = [each for each in results if each.test.lower() == "diagnostic" and each.status in ("pass", "warn", "fail")]
    findings = list(diagnostic.judge(results))
    failed = list(diagnostic.judge(loaded)) if any(each.status == "fail" for each in loaded) else []
    if failed and all(finding.status is not Status.FAIL for finding in failed):  # a setting or heat has spoilt the load
        findings.append(unknown("dcgm", failed[0].summary, *failed[0].evidence))
    return findings, len({gpu for each in loaded for gpu in re.findall(r"\d+", each.gpu)}), {}


def _judge_ours(output: str, gpus: int) -> _Judged:
    findings, figures = [], {}
    for result in sorted(_device_results(output), key=lambda result: result.device):
        device = f"GPU {result.device}" if gpus else "A CPU"
        if wrong := {kind: count for kind, count in result.wrong.items() if count}:
            counts = (f"{kind}: {count} wrong" for kind, count in wrong.items())
            findings.append(fail(CHECK, f"{device} gave wrong results in {', '.join(wrong)}", Action.REPAIR, *counts))
        elif _HARDWARE_ERROR.search(result.error):
            findings.append(fail(CHECK, f"{device} failed under load", Action.RESET_GPU, result.error))
        elif result.error:
            findings.append(unknown(CHECK, f"{device} could not be tested: {result.error}"))
        if result.figures and not result.error:
            figures[device if gpus else "CPUs"] = result.figures
    return findings, len(figures), figures


def _with_serial(finding: Finding, survey: Survey) -> Finding:
    """A vendor knows a GPU only by its serial number."""
    named = re.search(r"\bGPU (\d+)", finding.summary)
    boards = [str(gpu) for gpu in survey.gpus if named and gpu.index == int(named[1])]
    return replace(finding, evidence=(*boards, *finding.evidence)) if finding.status is Status.FAIL else finding


def all_reduce_run(job: CampaignJob, output: str, hardware: str) -> ToolRun:
    """Describe PyTorch's all_reduce as a run of nccl-tests, so that the benchmark's judge can compare it."""
    ranks = list(_device_results(output))
    errors = tuple(dict.fromkeys(rank.error for rank in ranks if rank.error))[:3]
    run = ToolRun(job.file, NCCL, job.test, RunOutcome.PASS, evidence=errors, hosts=job.hosts, hardware=hardware)
    run = replace(run, variant="PyTorch", round=job.round, by_campaign=True, ranks=job.ranks)
    if any(any(rank.wrong.values()) for rank in ranks):
        return replace(run, outcome=RunOutcome.FAIL, problem="wrong values", wrong_values=True)
    if job.timed_out or any(_COLLECTIVE_ERROR.search(error) or _HARDWARE_ERROR.search(error) for error in errors):
        return replace(run, outcome=RunOutcome.FAIL, problem="hung until its time limit" if job.timed_out else "failed")
    measured = [rank.figures for rank in ranks if rank.figures.keys() >= {"bytes", "bytes_s"}]
    if (
        why := next(iter(errors), "")
        or why_cut_off(job, output)
        or "a rank gave no result" * (len(measured) < job.ranks)
    ):
        return replace(run, outcome=RunOutcome.INVALID, problem=why)
    bytes_s = min(figures["bytes_s"] for figures in measured)
    return replace(run, points=(Point(int(measured[0]["bytes"]), bytes_s / 1e9, bytes_s),))


def _device_results(output: str) -> Iterator[_DeviceResult]:
    for line in output.splitlines():
        if line.startswith(f'{{"format": "{torch_test.FORMAT}"'):
            with suppress(KeyError, TypeError, ValueError):  # the device then counts as not tested
                yield from_json(_DeviceResult, json.loads(line))
