"""Show a report as JSON. New keys may be added, but no key may be removed."""

from __future__ import annotations

from typing import Any

from gpufleet.bench.compare import Comparison
from gpufleet.bench.runs import FIO, LAUNCHER, NCCL, TRAINING, ToolRun, Training
from gpufleet.bench.show.summary import headline, notes
from gpufleet.bench.tuning import in_effect
from gpufleet.bench.verdicts import BenchmarkReport
from gpufleet.findings import JSON_SCHEMA


def as_json(report: BenchmarkReport) -> dict[str, Any]:
    return {
        "schema": JSON_SCHEMA,
        "status": report.status.value,
        "summary": headline(report),
        "simulated": report.simulated,
        "nodes": {
            host: {
                "verdict": node.verdict.value,
                "summary": node.summary,
                "next": node.next_step,
                "rails": list(node.rails),
                "evidence": list(node.evidence),
            }
            for host, node in report.nodes.items()
        },
        "links": [
            {
                "hosts": list(link.hosts),
                "verdict": link.verdict,
                "summary": link.summary,
                "evidence": list(link.evidence),
            }
            for link in report.links
        ],
        "groups": report.groups,
        "findings": [finding.to_json() for finding in report.findings],
        "notes": notes(report),
        "left_out": report.campaign.left_out if report.campaign else {},
        "comparisons": [_comparison(comparison) for comparison in report.comparisons if comparison.typical],
        "runs": [run_as_json(run) for run in report.runs],
    }


def run_as_json(run: ToolRun) -> dict[str, Any]:
    return {
        "file": run.file,
        "tool": run.tool,
        "test": run.test,
        "status": run.outcome.value,
        "hosts": list(run.hosts),
        **{NCCL: _collective, LAUNCHER: _collective, FIO: _transfers, TRAINING: _training}[run.tool](run),
        "hardware": run.hardware,
        "variant": run.variant,
        "settings": list(in_effect((*run.settings, *run.logged_settings))),
        "version": run.version,
        "problem": run.problem,
        "evidence": list(run.evidence),
        "notes": list(run.notes),
    }


def _collective(run: ToolRun) -> dict[str, Any]:
    return {
        "ranks": run.ranks or None,
        "rail": run.rail,
        "round": run.round,
        "rows": len(run.points),
        "avg_busbw_gb_s": run.avg_busbw_gb_s,
        "peak_busbw_gb_s": run.peak_busbw_gb_s,
        "largest_size_bytes": run.size,
        "busbw_bytes_s": round(run.bytes_s),
        "networks": {
            route.host: {"name": route.network, "gpudirect": route.gpudirect and route.gpudirect.value}
            for route in run.routes
        },
    }


def _transfers(run: ToolRun) -> dict[str, Any]:
    return {
        "filesystem": run.filesystem,
        "read_bytes_s": round(run.read.bytes_s),
        "write_bytes_s": round(run.write.bytes_s),
        "read_iops": run.read.iops,
        "write_iops": run.write.iops,
    }


def _training(run: ToolRun) -> dict[str, Any]:
    figures = run.training._asdict() if run.training else dict.fromkeys(Training._fields)
    return {"gpus_seen": run.gpus_seen, **figures}


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return {
        "name": comparison.name,
        "results": len(comparison.results),
        "typical_bytes_s": round(comparison.typical),
        "slow_below_bytes_s": round(comparison.limit),
        "floor_bytes_s": comparison.floor,
        "baseline_bytes_s": comparison.baseline,
        "links_bytes_s": round(comparison.capacity.bytes_s) if comparison.capacity else None,
        "speed_judged": comparison.has_reference,
        "change_from_baseline": comparison.change_from_baseline,
    }
