"""Time playbooks/render.yml against the release, and check that it grows no faster than the number of hosts."""

from __future__ import annotations

import os
import resource
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from labctl.state import REPOSITORY
from speed.figure import Figure, seconds_of
from speed.release import released_tree

NEEDS_CROWD = False

EXAMPLE_HOSTS = 106
SIZES = (EXAMPLE_HOSTS, 500, 2000)
RUNS = 2


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def measure() -> Iterator[Figure]:
    seconds = {}
    with released_tree() as release, tempfile.TemporaryDirectory() as folder:
        for hosts in SIZES:
            places = [Path(folder, f"{hosts}-{run}") for run in range(RUNS)]
            runs = [(render(hosts, place / "ours"), render(hosts, place / "release", release)) for place in places]
            seconds[hosts] = min(ours.seconds for ours, _ in runs)
            ours, released = (min(cost.cpu_seconds for cost in costs) for costs in zip(*runs))
            detail = f"{ours:.1f} s of CPU against {released:.1f} s, best of {RUNS}"
            yield Figure(f"render.yml, {hosts:,} hosts, against the release", ours / released, "x", detail, at_most=1.1)
    for fewer, more in zip(SIZES, SIZES[1:]):
        yield Figure(
            f"render.yml, time per host with {more:,} hosts against {fewer:,}",
            (seconds[more] / more) / (seconds[fewer] / fewer),
            "x",
            f"{seconds[more]:.1f} s and {seconds[fewer]:.1f} s",
            at_most=1,
        )


def render(hosts: int, folder: Path, tree: Path = REPOSITORY) -> Cost:
    """Render the example, grown to that many hosts, into folder/rendered."""
    inventory = shutil.copytree(tree / "inventory/example", folder / "inventory")
    if hosts > EXAMPLE_HOSTS:
        (inventory / "more.ini").write_text(f"[gpu_cluster_b]\nd[0001:{hosts - EXAMPLE_HOSTS:04}]\n")
    # `false` stands in for ssh, so a task that tried to reach a host would fail the run before a packet is sent.
    variables = (f"render_folder={folder / 'rendered'}", "ansible_connection=ssh", "ansible_ssh_executable=false")
    argv = [str(Path(sys.executable).with_name("ansible-playbook")), "playbooks/render.yml", f"--inventory={inventory}"]
    outside_lab = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    argv += [f"--extra-vars={variable}" for variable in variables]
    cpu_before = _cpu_seconds_of_children()
    return Cost(seconds_of(argv, cwd=tree, env=outside_lab), _cpu_seconds_of_children() - cpu_before)


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
