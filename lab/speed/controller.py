"""gpufleet-controller with 4,000 simulated agents and a real slurmctld, against the last release and against 400."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from gpufleet.admin import bundle
from labctl.shell import as_root
from labctl.state import LAB_SOURCE
from speed.figure import Figure
from speed.release import released_tree

NEEDS_CROWD = False

_NODES = 4000
_PACK_RELEASE = "import sys; from gpufleet import bundle; sys.stdout.buffer.write(bundle.executable())"


def measure() -> Iterator[Figure]:
    with released_tree() as release:
        environment = os.environ | {"PYTHONPATH": f"{release}/src"}
        ours, theirs = release / "command-of-today", release / "command-of-the-release"
        ours.write_bytes(bundle.executable())
        theirs.write_bytes(subprocess.check_output([sys.executable, "-c", _PACK_RELEASE], cwd=release, env=environment))
        large, released, small = _trial(ours, _NODES), _trial(theirs, _NODES, "--release"), _trial(ours, _NODES // 10)

    def ratio(name: str, key: str, other: dict[str, float], at_most: float | None = None) -> Figure:
        detail = f"{large[key]:.2f} s against {other[key]:.2f} s"
        return Figure(f"controller, {name}", large[key] / other[key], "x", detail, at_most)

    yield ratio("CPU of a minute at rest with its child processes, over 0.1.0", "rest_service_s", released, 1 / 3)
    yield ratio("munged's CPU in that minute, with the agents' share, over 0.1.0", "rest_munged_s", released)
    yield ratio("slurmctld's CPU in that minute, over 0.1.0", "rest_slurmctld_s", released)
    yield Figure("controller, peak memory", large["peak_mb"], "MB", f"0.1.0 at rest: {released['peak_mb']:.0f} MB", 200)
    retries = f"{large['retries']:.0f} requests of the whole trial were sent again"
    yield Figure("controller, all agents report at once, the last answer", large["burst_s"], "s", retries)
    yield Figure("controller, 400 nodes fail at once, the last drain", large["drained_s"], "s", at_most=10)
    yield Figure("controller, the slowest status meanwhile", large["slowest_answer_s"], "s")
    yield Figure("controller, the oldest metrics", large["oldest_metrics_s"], "s", at_most=30)
    yield ratio("CPU at rest, 4,000 nodes over 400", "rest_service_s", small, 12)
    yield ratio("CPU of the 30 s after a tenth has failed, 4,000 nodes over 400", "fault_service_s", small, 12)


def _trial(command: Path, nodes: int, *options: str) -> dict[str, float]:
    trial = ["-m", "speed.large_cluster", str(command), str(nodes), *options]
    done = subprocess.run(
        as_root(f"PYTHONPATH={LAB_SOURCE}", sys.executable, *trial), stdout=subprocess.PIPE, check=False
    )
    if done.returncode:
        raise SystemExit(f"The trial of {command.name} on {nodes} nodes has failed, so there is no figure.")
    return dict(json.loads(done.stdout))
