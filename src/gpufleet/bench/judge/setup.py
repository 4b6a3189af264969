"""What most nodes share is the fault of the set-up, and takes no node out of service."""

from __future__ import annotations

from dataclasses import replace

from gpufleet.bench import units
from gpufleet.bench.compare import Comparison
from gpufleet.bench.judge.evidence import evidence_of
from gpufleet.bench.runs import FIO, Outcome
from gpufleet.bench.verdicts import CHECK, Conclusion, NodeVerdict, Verdict
from gpufleet.findings import Action, Finding, Status

_NEXT_STEP = "check the set-up"


def blame_the_setup(comparison: Comparison, conclusion: Conclusion) -> None:
    title, nodes = comparison.kind.title, conclusion.nodes
    bad = [host for host, node in nodes.items() if node.verdict is Verdict.BAD]
    if len(bad) > 1 and 2 * len(bad) >= len(nodes):
        for host in bad:
            summary = f"{nodes[host].summary}; so are half the nodes or more"
            nodes[host] = replace(nodes[host], verdict=Verdict.SUSPECT, summary=summary, next_step=_NEXT_STEP)
        _add(conclusion, comparison, Status.FAIL, f"{title} is poor on {len(bad)} of {len(nodes)} nodes")
    elif _fails_everywhere(comparison):
        _hold(conclusion, f"{title} fails here as everywhere", Verdict.SUSPECT)
        _add(conclusion, comparison, Status.FAIL, f"{title} fails everywhere")
    if comparison.below_floor or comparison.below_baseline:
        name, level = ("floor", comparison.floor) if comparison.below_floor else ("baseline", comparison.baseline)
        problem = (
            f"{title} typically gives {units.rate(comparison.typical)}, below the {name} of {units.rate(level or 0)}"
        )
        _hold(conclusion, f"{title} is below the {name}, but not below any peer", Verdict.OK)
        _add(conclusion, comparison, Status.FAIL if comparison.below_floor else Status.WARN, problem)


def _fails_everywhere(comparison: Comparison) -> bool:
    failed = [result for result in comparison.results if any(run.outcome is Outcome.FAIL for run in result.runs)]
    return not comparison.typical and comparison.kind.nodes > 0 and len({result.hosts[:1] for result in failed}) > 1


def _hold(conclusion: Conclusion, summary: str, instead_of: Verdict) -> None:
    """Such nodes are not drained, but neither have they passed."""
    held = NodeVerdict(Verdict.SUSPECT, summary, next_step=_NEXT_STEP)
    conclusion.nodes.update({host: held for host, node in conclusion.nodes.items() if node.verdict is instead_of})


def _add(conclusion: Conclusion, comparison: Comparison, status: Status, problem: str) -> None:
    causes = (
        "the file server, its load and the mount options"
        if comparison.kind.tool == FIO
        else ("the NCCL and UCX variables, the modules, the drivers and the fabric")
    )
    summary = f"{problem}. That points to the set-up, not to a node: check {causes}"
    evidence = (comparison.name, *evidence_of(comparison.results[:2]))
    conclusion.findings.append(Finding(CHECK, status, summary, Action.FIX_CONFIG, evidence))
