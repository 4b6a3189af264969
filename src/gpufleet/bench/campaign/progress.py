"""Print a campaign's progress, and choose the settings that its manifest shows."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from gpufleet.bench.campaign.store import CampaignPlan
from gpufleet.bench.runs import CampaignJob, RunOutcome, ToolRun
from gpufleet.bench.tuning import SECRET_WORDS
from gpufleet.common import units
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold

_TUNING = re.compile(rf"(?:NCCL|UCX|UCC|OMPI|FI|CUDA)_(?!\w*(?:{SECRET_WORDS}))")
_OTHER_SETTING = re.compile(rf"(?<![\w-])(?!{_TUNING.pattern})(\w+)=.*", re.DOTALL)


def say(text: str) -> None:
    """Ignores a closed terminal, so that the campaign can still clean up."""
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def opening(plan: CampaignPlan) -> Iterator[str]:
    selection = plan.selection
    yield f"Suite {plan.options.suite} on {fold(selection.tested) or 'no node'}"
    if selection.retested:
        yield f"  to retest: {fold(selection.retested)}, compared with {fold(selection.partners) or 'the others'}"
    for reason, hosts in grouped((reason, host) for host, reason in selection.left_out.items()).items():
        yield f"  left out: {fold(hosts)} ({reason})"
    machines = {host: plan.settings.machines[host] for host in selection.hosts}
    without_rails = [host for host, machine in machines.items() if machine.gpus and not machine.launch.rails]
    if without_rails and plan.suite.shaped("rails"):
        yield f"  no rail tests on: {fold(without_rails)} (benchmark_rails is not set)"


def outcome(job: CampaignJob, runs: Sequence[ToolRun]) -> str:
    results = map(_result, runs)
    test = f"{job.test} on {job.rail}" if job.rail else job.test
    return f"{fold(job.hosts):<14} {test:<24} {', '.join(results)}{f' ({job.note})' if job.note else ''}"


def _result(run: ToolRun) -> str:
    if run.training:
        return f"{run.training.training_s:.2f} s, R² {run.training.r2:.3f}, on {run.training.devices}"
    if run.outcome is RunOutcome.PASS:
        return units.rate(run.bytes_s)
    return f"skipped: {run.problem}" if run.outcome is RunOutcome.SKIPPED else run.problem


def public_settings(plan: CampaignPlan) -> dict[str, Any]:
    """Return the settings for the manifest. People share reports, so only tuning variables keep their values."""
    shown = {name: value for name, value in asdict(plan.options).items() if value}
    shown["tests"] = asdict(plan.suite)
    for host in plan.selection.hosts:
        machine = plan.settings.machines[host]
        env = {name: value if _TUNING.match(name) else "(hidden)" for name, value in machine.launch.env.items()}
        # A launcher's arguments set variables too, as in -x NAME=value or --export=A=1,B=2.
        arguments = [_OTHER_SETTING.sub(r"\1=(hidden)", argument) for argument in machine.launch.launcher_args]
        if plan.suite.training:
            shown[f"launch on {machine.hardware}"] = {**asdict(machine.training), "env": env}
        elif machine.gpus:
            shown[f"launch on {machine.hardware}"] = {**asdict(machine.launch), "env": env, "launcher_args": arguments}
    return shown
