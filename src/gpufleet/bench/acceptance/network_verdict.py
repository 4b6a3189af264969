"""Turn the benchmark's verdict on a node's NCCL runs into a step of its acceptance test."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from gpufleet.bench.acceptance.results import CHECK, StepResult
from gpufleet.bench.criteria import Criteria
from gpufleet.bench.judge import judge
from gpufleet.bench.runs import RunOutcome, ToolRun
from gpufleet.bench.verdicts import BenchmarkReport, Verdict
from gpufleet.common import units
from gpufleet.common.hostlist import fold
from gpufleet.findings import Action, Finding, fail, unknown, warn


class NetworkVerdict:
    """Only a `bad` node fails. Where a partner or the set-up may be the cause, the test is incomplete."""

    def __init__(self, runs: Sequence[ToolRun], criteria: Criteria, partners: Collection[str]) -> None:
        self._runs, self._criteria, self._partners = runs, criteria, set(partners)
        self._report = judge(runs, criteria)

    def is_settled(self, host: str) -> bool:
        """It has passed, and a run without it shows what the figure should be."""
        others = (run for run in self._runs if run.outcome is RunOutcome.PASS and host not in run.hosts)
        return host in self._report.passed and any(others)

    def step(self, name: str, host: str) -> StepResult:
        own = [run for run in self._runs if host in run.hosts]
        figures: dict[str, dict[str, float]] = {}
        for run in (run for run in own if run.outcome is RunOutcome.PASS):
            title = " on ".join(filter(None, (run.test, run.rail)))
            figures.setdefault(fold(run.hosts), {})[f"{title}, bus bandwidth in GB/s"] = round(run.bytes_s / 1e9, 6)
        best = max((run for run in own if run.outcome is RunOutcome.PASS), key=lambda run: run.bytes_s, default=None)
        others = fold(set(best.hosts) - {host}) if best else ""
        summary = f"{units.rate(best.bytes_s)}{others and f' with {others}'}" if best else ""
        return StepResult(name, summary, tuple(self._findings(name, host, own)), figures)

    def _findings(self, name: str, host: str, own: Sequence[ToolRun]) -> list[Finding]:
        node = self._report.nodes.get(host)
        if node is None or node.verdict is Verdict.UNTESTED:
            why = next((run.problem for run in own if run.problem), "no run has finished")
            return [unknown(CHECK, f"{name} gave no result: {why}", *(line for run in own for line in run.evidence))]
        if node.verdict is Verdict.BAD:
            return [fail(CHECK, f"{name}: {node.summary}", Action.REPAIR, *node.evidence)]
        if any(run.wrong_values and self._is_in_doubt(run, host) for run in own):
            return [unknown(CHECK, f"{name}: a run gave wrong values, and it is not clear which node caused them")]
        if node.verdict is Verdict.OK:
            return []
        if node.is_like_its_peers or self._is_like_nodes_in_service(host):
            return [warn(CHECK, f"{name}: {node.summary}, as on the other nodes", Action.FIX_CONFIG)]
        return [unknown(CHECK, f"{name}: {node.summary}. The node may not be the cause", *node.evidence)]

    def _is_in_doubt(self, run: ToolRun, host: str) -> bool:
        """The benchmark would blame the link. A partner explains wrong values only if it is poor with others too."""
        return all(other in self._report.passed for other in run.hosts if other != host)

    def _is_like_nodes_in_service(self, host: str) -> bool:
        """If the nodes that run jobs are below the baseline or the links' rate too, that keeps no node out."""
        theirs = (run for run in self._runs if run.outcome is RunOutcome.PASS and self._partners.issuperset(run.hosts))
        return any(theirs) and host in self._among_peers.passed

    @cached_property
    def _among_peers(self) -> BenchmarkReport:
        wiring = {name: replace(each, nvlinks=0, port_rate_gbps=0) for name, each in self._criteria.wiring.items()}
        return judge(self._runs, replace(self._criteria, baseline={}, wiring=wiring))
