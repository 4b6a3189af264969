"""Whether the time of playbooks/render.yml grows faster than the number of hosts."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from labctl.state import REPOSITORY
from speed.figure import Figure, seconds_of

NEEDS_CROWD = False

EXAMPLE_HOSTS = 106
SIZES = (EXAMPLE_HOSTS, 500, 2000)


def measure() -> Iterator[Figure]:
    seconds = {}
    for hosts in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            seconds[hosts] = min(render(hosts, Path(folder, str(attempt))) for attempt in range(2))
    for fewer, more in zip(SIZES, SIZES[1:]):
        yield Figure(
            f"render.yml, time per host with {more:,} hosts against {fewer:,}",
            (seconds[more] / more) / (seconds[fewer] / fewer),
            "x",
            f"{seconds[more]:.1f} s and {seconds[fewer]:.1f} s",
            at_most=1,
        )


def render(hosts: int, folder: Path) -> float:
    """Render the example, grown to that many hosts, into folder/rendered. Gives the seconds."""
    inventory = shutil.copytree(REPOSITORY / "inventory/example", folder / "inventory")
    if hosts > EXAMPLE_HOSTS:
        (inventory / "more.ini").write_text(f"[gpu_cluster_b]\nd[0001:{hosts - EXAMPLE_HOSTS:04}]\n")
    # `false` stands in for ssh, so a task that tried to reach a host would fail the run before a packet is sent.
    variables = (f"render_folder={folder / 'rendered'}", "ansible_connection=ssh", "ansible_ssh_executable=false")
    argv = [str(Path(sys.executable).with_name("ansible-playbook")), "playbooks/render.yml", f"--inventory={inventory}"]
    outside_lab = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    return seconds_of([*argv, *(f"--extra-vars={variable}" for variable in variables)], cwd=REPOSITORY, env=outside_lab)
