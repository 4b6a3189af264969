"""The replay as JSON, in joules, watts and seconds."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import Any

from gpufleet.admin.replay.outcome import Outcome
from gpufleet.admin.replay.recommend import Recommendation, Trial
from gpufleet.admin.replay.study import Study
from gpufleet.admin.replay.workload import Case
from gpufleet.findings import JSON_SCHEMA


def as_json(study: Study) -> dict[str, Any]:
    workload = study.workload
    return {
        "schema": JSON_SCHEMA,
        "trace": {
            "file": workload.source,
            "format": workload.format,
            "rows": workload.rows,
            "jobs": len(workload.jobs),
            "left_out": _counts(workload.left_out),
            "kept": _counts(workload.kept),
            "recorded_mean_wait_s": workload.recorded_mean_wait_s,
        },
        "nodes": workload.nodes,
        "slots_per_node": workload.slots,
        "power": asdict(study.figures.power),
        "power_from": study.figures.origins,
        "policies": [_policy(outcome, study.always_on) for outcome in study.outcomes],
        "recommendation": study.recommendation and _recommendation(study.recommendation, study.inventory),
        "notes": study.notes,
    }


def _counts(cases: Counter[Case]) -> dict[str, int]:
    return {case.name.lower(): cases[case] for case in Case if cases[case]}


def _policy(outcome: Outcome, always_on: Outcome) -> dict[str, Any]:
    return {
        **outcome.policy._asdict(),
        "energy_j": outcome.energy_j,
        "wasted_energy_j": outcome.wasted_energy_j,
        "energy_saved": outcome.saving(always_on),
        "mean_wait_s": outcome.mean_wait_s,
        "p95_wait_s": outcome.p95_wait_s,
        "mean_slowdown": outcome.mean_slowdown,
        "switches": outcome.switches,
        "switches_on": outcome.switches_on,
        "switches_off": outcome.switches_off,
        "duration_s": outcome.duration_s,
        "node_seconds": outcome.node_seconds._asdict(),
    }


def _recommendation(recommendation: Recommendation, inventory: dict[str, bool | int]) -> dict[str, Any]:
    return {
        **recommendation.policy._asdict(),
        **recommendation.weighting._asdict(),
        "chosen_on": _trial(recommendation.chosen_on),
        "reported_on": _trial(recommendation.reported_on),
        "holds": recommendation.holds,
        "by_energy_weight": [
            {"from": span.lowest, "to": span.highest, "idle_timeout_s": span.policy.idle_timeout_s}
            for span in recommendation.spans
        ],
        "inventory": inventory,
    }


def _trial(trial: Trial) -> dict[str, Any]:
    return {
        "jobs": len(trial.chosen.waits_s),
        **_policy(trial.chosen, trial.always_on),
        "always_on": _policy(trial.always_on, trial.always_on),
    }
