"""Tell Slurm the steps that the main loop has saved. Nothing else drains or resumes a node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from gpufleet.controller.nodes.records import Step
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.command import SlurmError

_LARGEST_BATCH = 32


def batch_size(changes_so_far: int) -> int:
    """Slurm is read again after each batch. The usual one or two changes go alone, and then the batches double."""
    return min(max(changes_so_far, 1), _LARGEST_BATCH)


def tell_slurm(steps: Sequence[Step], nodes: Mapping[str, slurm.Node]) -> str:
    """All at once, so that none waits while its node's reading gets old. It returns a refusal, which stops no other."""
    with ThreadPoolExecutor(len(steps)) as pool:
        return max(pool.map(_tell, steps, (nodes[step.node] for step in steps)))


def _tell(step: Step, node: slurm.Node) -> str:
    try:
        if step.cause:
            slurm.drain(node.name, step.reason)
        elif step.change.drains:
            slurm.restore_drain(node.name, step.reason)
        elif node.is_out_of_service:  # after a retest, the node is in service already
            slurm.resume(node.name)
    except SlurmError as error:
        return str(error)
    return ""
