"""Test NCCL inside each node and in pairs, with idle nodes as partners. The benchmark plans and judges the runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count

from gpufleet.bench import baseline
from gpufleet.bench.acceptance import read, scripts
from gpufleet.bench.acceptance.isolation import Isolation
from gpufleet.bench.acceptance.network_verdict import NetworkVerdict
from gpufleet.bench.acceptance.results import BETWEEN, INSIDE, NO_PARTNER, NodeResult, StepResult, excerpt
from gpufleet.bench.acceptance.rig import Rig
from gpufleet.bench.acceptance.settings import NCCL_TESTS, PYTORCH, SUITE
from gpufleet.bench.campaign import progress
from gpufleet.bench.campaign.node_selection import PARTNERS, nearest, why_left_out
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.bench.campaign.tasks import Task, nccl_tasks
from gpufleet.bench.plan import next_round, runs_to_repeat
from gpufleet.bench.read import read_job
from gpufleet.bench.runs import ToolRun
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold, natural_key
from gpufleet.findings import Status
from gpufleet.slurm.nodes import read_nodes

_SETS_OF_PARTNERS = 2
_PARTNERS_TO_END_A_DOUBT = 2  # with fewer, no pair shows what the speed should be
_NO_TOOL = (
    "It has no tool to test NCCL. Name a Python that has PyTorch with CUDA in benchmark_accept_python, "
    "or set benchmark_nccl_tests_path"
)


def run_network(rig: Rig, isolation: Isolation, results: Mapping[str, NodeResult], unfit: Collection[str]) -> None:
    """The `unfit` nodes, which include those under test, are not taken as partners."""
    ready = [host for host, result in results.items() if result.may_continue and result.expected_gpus]
    for hardware, hosts in grouped((results[host].hardware, host) for host in ready).items():
        has = {tool: sum(tool in results[host].survey.tools for host in hosts) for tool in (NCCL_TESTS, PYTORCH)}
        tool = max(has, key=has.__getitem__) if any(has.values()) else ""
        for host, steps in _Kind(rig, hardware, tool).test(isolation, hosts, set(unfit)).items():
            results[host].steps += steps


class _Kind:
    """The test of the nodes that have one kind of hardware."""

    def __init__(self, rig: Rig, hardware: str, tool: str) -> None:
        settings, saved = rig.settings.benchmark, CampaignStore().baseline
        self._rig, self._hardware, self._tool, self._suite = rig, hardware, tool, settings.suite(SUITE)
        self._alike = sorted((h for h, each in settings.machines.items() if each.hardware == hardware), key=natural_key)
        self._criteria = replace(settings.criteria, baseline=baseline.load(saved) if saved.exists() else {})
        self._has_inside = rig.machine(self._alike[0]).gpus > 1 and bool(self._suite.shaped("node"))
        self._has_pairs = len(self._alike) > 1 and bool(self._suite.shaped("pairs", "rails"))
        self._outputs: dict[str, str] = {}

    def test(self, isolation: Isolation, hosts: list[str], taken: set[str]) -> dict[str, list[StepResult]]:
        """If the partners leave a node in doubt, it gets others."""
        if not (self._has_inside or self._has_pairs):
            return {}
        if not self._tool:
            return {host: [StepResult.incomplete("NCCL", _NO_TOOL)] for host in hosts}
        steps: dict[str, list[StepResult]] = {}
        for _ in range(_SETS_OF_PARTNERS):
            wanted = self._idle_partners(hosts, taken)
            if steps and len(wanted) < _PARTNERS_TO_END_A_DOUBT:
                break
            with isolation.with_partners(wanted):
                partners = [name for name, node in read_nodes().items() if name in wanted and node.is_idle]
                if not steps or len(partners) >= _PARTNERS_TO_END_A_DOUBT:  # a job may have taken one just now
                    steps.update(self._test_with(hosts, partners))
            taken = {*taken, *wanted}
            if not (hosts := [host for host in hosts if NodeResult("", 0, steps=steps[host]).status is Status.UNKNOWN]):
                break
        return steps

    def _idle_partners(self, hosts: Sequence[str], taken: Collection[str]) -> list[str]:
        """A node that is PLANNED is about to start a job."""
        nodes = (node for node in read_nodes().values() if node.name not in taken and node.is_idle)
        idle = [node.name for node in nodes if not why_left_out(node, False) and "PLANNED" not in node.flags]
        return nearest(self._alike, hosts, idle)[:PARTNERS]

    def _test_with(self, hosts: Sequence[str], partners: Sequence[str]) -> dict[str, list[StepResult]]:
        progress.say(f"NCCL on {fold(hosts)}" + (f", with the partners {fold(partners)}" if partners else ""))
        self._rig.not_run.clear()
        steps: dict[str, list[StepResult]] = {host: [] for host in hosts}
        if self._has_inside:
            tasks = self._tasks(["node"], [[host] for host in (*hosts, *partners)], 0)
            runs = self._run(tasks)
            poor = {run.file for run in runs_to_repeat(runs, self._criteria) if run.hosts[0] in hosts}
            runs += self._run([task.again() for task in tasks if task.job.file in poor])
            for host, step in self._steps(INSIDE, hosts, runs, partners).items():
                steps[host].append(step)
        fit = [host for host in hosts if all(step.status is not Status.FAIL for step in steps[host])]
        if self._has_pairs and len(fit) + len(partners) == 1 and fit:
            finding = replace(NO_PARTNER, status=Status.UNKNOWN) if self._rig.settings.require_partner else NO_PARTNER
            steps[fit[0]].append(StepResult(BETWEEN, findings=(finding,)))
        elif self._has_pairs and fit:
            for host, step in self._steps(BETWEEN, fit, self._pairs(fit, partners), partners).items():
                steps[host].append(step)
        return steps

    def _pairs(self, hosts: Sequence[str], partners: Sequence[str]) -> list[ToolRun]:
        """The partners go back to work as soon as a single node has clearly passed."""
        runs: list[ToolRun] = []
        for number in count(1):
            left = {host: self._hardware for host in (*hosts, *partners) if host not in self._rig.not_run}
            if not (pairs := next_round(number, left, runs, self._criteria)):
                break
            runs += self._run(self._tasks(["pairs", "rails"], pairs, number))
            if len(hosts) == 1 and NetworkVerdict(runs, self._criteria, partners).is_settled(hosts[0]):
                break
        return runs

    def _steps(
        self, name: str, hosts: Sequence[str], runs: Sequence[ToolRun], partners: Sequence[str]
    ) -> dict[str, StepResult]:
        verdict, steps = NetworkVerdict(runs, self._criteria, partners), {}
        for host in hosts:
            output = "\n".join(self._outputs[run.file] for run in runs if host in run.hosts)
            steps[host] = replace(verdict.step(name, host), output=excerpt(output))
            if host in self._rig.not_run and steps[host].status is not Status.FAIL:
                steps[host] = StepResult.incomplete(name, f"{name} did not run: {self._rig.not_run[host]}")
        return steps

    def _tasks(self, shapes: Sequence[str], places: Sequence[Sequence[str]], round_number: int) -> list[Task]:
        rig, tests = self._rig, self._suite.shaped(*shapes)
        if self._tool == NCCL_TESTS:
            each = (nccl_tasks(test, rig.machine(at[0]), at, round_number) for at in places for test in tests)
            return [task for tasks in each for task in tasks]
        addresses = {name: node.host_name or name for name, node in read_nodes().items()}
        return [
            scripts.all_reduce_task(test, at, addresses[at[0]], rig.machine(at[0]), rig.tools(at[0]), round_number)
            for at in places
            for test in tests[:1]
        ]

    def _run(self, tasks: Sequence[Task]) -> list[ToolRun]:
        runs = []
        for job, output in self._rig.run(tasks):
            self._outputs[job.file] = output
            if job.tool == PYTORCH:
                found = [read.all_reduce_run(job, output, self._hardware)]
            else:
                found = read_job(self._rig.dispatcher.folder, job, dict.fromkeys(job.hosts, self._hardware))
            progress.say(f"  {progress.outcome(job, found)}")
            runs += found
        return runs
