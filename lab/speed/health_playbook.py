"""playbooks/health-check.yml on every host, against clush starting an empty Python.

Each host of the crowd gets 4 simulated GPUs, 2 ports and a kernel log, and every check runs but that of services,
since the crowd has no systemd. The simulated tools answer at once, where a real nvidia-smi takes a second or more.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from statistics import median

from labctl.state import REPOSITORY, Lab
from speed.crowd import clush_seconds, playbook_seconds, run_everywhere
from speed.figure import Figure
from speed.release import compile_tree

NEEDS_CROWD = True

_RUNS = 3
# The crowd has no group_vars. These hold the profile, and point the checks at the simulated hardware.
_LAB_VARIABLES = [REPOSITORY / "inventory/lab/group_vars/all" / name for name in ("hardware.yml", "health.yml")]
_CROWD_VARIABLES = {
    "gpufleet_profile": "lab-gpu",
    "health_skip": ["services"],
    "health_mounts": ["/home"],
    "health_disks": ["/dev/shm"],
    "health_site_checks": [],
    "health_dcgm_level": 0,
    "health_timeout_s": 60,
}


def measure() -> Iterator[Figure]:
    lab = Lab.load()
    options = []
    if lab.shape.crowd:
        run_everywhere("/opt/lab/bin/simulate devices")
        options = [*(f"--extra-vars=@{file}" for file in _LAB_VARIABLES), "-e", json.dumps(_CROWD_VARIABLES)]
    compile_tree(REPOSITORY)
    playbook = str(REPOSITORY / "playbooks/health-check.yml")
    ours, floor = map(median, zip(*[(playbook_seconds(playbook, *options), clush_seconds()) for _ in range(_RUNS)]))
    detail = f"{ours:.1f} s against {floor:.1f} s, medians of {_RUNS}, {len(lab.addresses)} simulated hosts"
    yield Figure("health-check.yml, over clush", ours / floor, "x", detail, at_most=2)
