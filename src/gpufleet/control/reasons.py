"""The reason of a drain says whose it is, why, and what to do next."""

from __future__ import annotations

from gpufleet.findings import Action, Finding
from gpufleet.slurm.nodes import as_reason

_MAX_CAUSE_CHARACTERS = 140  # leaves room for the next step


def reason_for(node: str, cause: Finding, held: bool, needs_benchmark: bool) -> str:
    steps = next_steps(node, cause.action, held, needs_benchmark) or "investigate"
    return as_reason(f"gpufleet: {as_reason(cause.summary)[:_MAX_CAUSE_CHARACTERS]}; next: {steps}")


def next_steps(node: str, action: Action, held: bool, needs_benchmark: bool) -> str:
    steps = {action.value: action is not Action.NONE, "benchmark it": needs_benchmark, f"gpufleet release {node}": held}
    return ", then ".join(step for step, needed in steps.items() if needed)
