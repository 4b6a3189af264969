"""Measure what the agent costs a healthy node in whole minutes, and how soon it reports a fault.

Today's agent and the last release's run side by side, each on a node with no job and on a node that is full.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path

from gpufleet.admin import bundle
from labctl.state import LAB_SOURCE
from speed.agent_node import GPUS, Cost, Node, Version
from speed.figure import Figure
from speed.release import released_tree

NEEDS_CROWD = False

_MINUTES = 3  # a job's progress is reported once in that time
_START_S = 20  # then the first reports are over, and the minutes begin between two runs of the checks
_FAULTS = 5
_JOBS = {"no job": 0, f"{GPUS} jobs": GPUS}
_BUNDLE_OF_RELEASE = "import sys; from gpufleet import bundle; sys.stdout.buffer.write(bundle.executable())"
# A munged of its own, a network with no route out, and no process left behind.
_NAMESPACES = ("unshare", "--map-root-user", "--mount", "--net", "--pid", "--mount-proc", "--fork", "--kill-child")
_WITH_MUNGED = """
set -e; PATH=$PATH:/usr/sbin
ip link set lo up; mount -t tmpfs -o mode=755 run /run; mkdir /run/munge
mungekey --keyfile=/run/key
munged --key-file=/run/key --log-file=/run/log --seed-file=/run/seed --origin=127.0.0.1
exec "$@"
"""


def measure() -> Iterator[Figure]:
    subprocess.run(["sh", "-c", 'command -v munge >/dev/null || "$0" munge', LAB_SOURCE / "apt-install"], check=True)
    argv = [*_NAMESPACES, "sh", "-c", _WITH_MUNGED, "sh", sys.executable, "-B", "-m", __name__]
    return (Figure(*fields) for fields in json.loads(subprocess.check_output(argv)))


def _measure_beside_munged() -> Iterator[Figure]:
    with released_tree() as release:
        released = subprocess.check_output([sys.executable, "-c", _BUNDLE_OF_RELEASE], cwd=release / "src")
    versions = Version(bundle.executable(), "gpufleet.controller.server"), Version(released, "gpufleet.control.server")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        nodes = {}
        for number, version in enumerate(versions):
            for jobs in _JOBS.values():
                node = stack.enter_context(Node.started(Path(scratch, f"{number}-{jobs}"), version, jobs))
                node.await_healthy_run(jobs)  # so they start in turn, and their runs do not compete for a core
                nodes[version, jobs] = node
        costs = dict(zip(nodes, _costs_of_a_minute(list(nodes.values()))))
        for (_, jobs), node in nodes.items():
            for _ in range(_MINUTES):
                node.await_healthy_run(jobs)
        for title, jobs in _JOBS.items():
            yield from _cpu_figures(title, *(costs[version, jobs] for version in versions))
        ours, theirs = (nodes[version, GPUS] for version in versions)
        yield Figure("agent, peak memory", ours.peak_memory_mb(), "MB", f"0.1.0: {theirs.peak_memory_mb():.3g}", 40)
        yield _latency(ours, theirs)


def _costs_of_a_minute(nodes: list[Node]) -> list[Cost]:
    time.sleep(_START_S)
    before = [node.cost() for node in nodes]
    time.sleep(_MINUTES * 60)
    pairs = zip(before, [node.cost() for node in nodes])
    return [Cost(*((end - start) / _MINUTES for start, end in zip(*pair))) for pair in pairs]


def _cpu_figures(title: str, ours: Cost, theirs: Cost) -> Iterator[Figure]:
    for what, ours_ms, theirs_ms, target in (
        ("its own CPU", ours.own_ms, theirs.own_ms, 0.25),
        ("with the simulated tools that it starts", sum(ours), sum(theirs), None),
    ):
        detail = f"{ours_ms:.1f} against {theirs_ms:.1f} ms a minute, over {_MINUTES} minutes"
        yield Figure(f"agent with {title}, {what}, over 0.1.0", ours_ms / theirs_ms, "x", detail, at_most=target)


def _latency(ours: Node, theirs: Node) -> Figure:
    """The drain needs Slurm: tests/cluster/test_draining.py prints the time until then."""
    rounds = []
    for gpu in range(_FAULTS):
        rounds.append([node.seconds_to_report_a_fault(gpu) for node in (ours, theirs)])
        time.sleep(1.33)  # an agent sends at most one report a second
    our_times, their_times = zip(*rounds)
    detail = f"worst of {_FAULTS}; median {statistics.median(our_times):.3f} s; 0.1.0's worst: {max(their_times):.3f} s"
    return Figure("agent, from an Xid in the kernel log to the report", max(our_times), "s", detail, at_most=0.5)


if __name__ == "__main__":
    print(json.dumps(list(map(astuple, _measure_beside_munged()))))
