"""Break and repair a node's simulated hardware. The faults themselves are in lab/hardware."""

from __future__ import annotations

import subprocess

from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from labctl.shell import PODMAN
from labctl.state import Lab


def listing(lab: Lab) -> str:
    return _simulate(lab, "gpu1", "faults")


def inject(lab: Lab, node: str, fault: str) -> None:
    _simulate(lab, node, "inject", fault)


def clear(lab: Lab, node: str) -> None:
    _simulate(lab, node, "clear")


def _simulate(lab: Lab, node: str, *arguments: str) -> str:
    container, gpu_nodes = lab.container(node), lab.shape.groups.get("compute", [])
    if node not in gpu_nodes:
        raise UserError(f"{node} has no simulated hardware. Choose one of {fold(gpu_nodes)}.")
    argv = [*PODMAN, "exec", container, "/opt/lab/bin/simulate", *arguments]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(f"{node}: {(done.stderr or done.stdout).strip()}")
    return done.stdout.rstrip()
