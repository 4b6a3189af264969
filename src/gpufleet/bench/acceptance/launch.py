"""Start and stop the test of a repaired node, for gpufleet-controller.

The test is a systemd unit of its own, so it outlives a restart of the service.
"""

from __future__ import annotations

import os
import re

from gpufleet.bench.acceptance import isolation
from gpufleet.common import systemd
from gpufleet.common.tools import output_of

_COMMAND = "/usr/local/bin/gpufleet"
_INHERITED = ("PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH")
# Only the test itself gets SIGTERM. It then cancels its jobs, and gives the node back.
_PROPERTIES = ("KillMode=mixed", "TimeoutStopSec=60", "SuccessExitStatus=1 2 3 130")


def start_test(node: str) -> None:
    """It returns at once. The test borrows the node, and sends its result to gpufleet-controller."""
    output_of(
        "systemd-run",
        "--quiet",
        "--collect",
        f"--unit={_unit(node)}",
        f"--description=gpufleet: test {node} before it takes jobs",
        *(f"--property={each}" for each in _PROPERTIES),
        *(f"--setenv={name}={os.environ[name]}" for name in _INHERITED if name in os.environ),
        *(_COMMAND, "accept", "--for-controller", "--", node),
    )


def is_running(node: str) -> bool:
    return systemd.property_of(_unit(node), "ActiveState") in ("activating", "active", "deactivating")


def stop_test(node: str) -> None:
    """Also remove its jobs and its reservation. It asks gpufleet-controller, so do not hold that service's lock."""
    if is_running(node):
        output_of("systemctl", "stop", _unit(node))
    isolation.end_dead_runs()


def _unit(node: str) -> str:
    return "gpufleet-accept-{}.service".format(re.sub(r"[^\w.-]", "_", node, flags=re.ASCII))
