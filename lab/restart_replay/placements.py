"""The trace has no jobs and no time of day. So the job is placed many times, on servers and at an hour drawn by lot."""

from __future__ import annotations

import json
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpufleet.common.inputs import read_text
from gpufleet.errors import UserError
from restart_replay.assumptions import Assumptions
from restart_replay.job import DAY, Account, Outage, follow_job


@dataclass(frozen=True)
class Trace:
    outages: Sequence[Outage]  # in order
    minutes: float
    servers: int


def read_trace(path: Path, servers: int) -> Trace:
    """A server can have several faults at once. A fault with no end lasts until the trace ends."""
    numbers: dict[str, int] = {}
    begun: dict[int, list[float]] = defaultdict(list)
    outages, end = [], 0.0
    try:
        for event in sorted(json.loads(read_text(path)), key=lambda event: float(event["event_time"])):
            node, end = numbers.setdefault(event["node_id"], len(numbers)), float(event["event_time"]) * DAY
            if {"fault_start": True, "fault_end": False}[event["event_type"]]:
                begun[node].append(end)
            else:
                outages.append(Outage(begun[node].pop(0), end, node))
    except (IndexError, KeyError, TypeError, ValueError):
        raise UserError(f"{path}: not a trace of faults, or a fault ends before it starts. See --help.") from None
    if not 0 < end < math.inf:
        raise UserError(f"{path}: the trace covers no time. Give one that has faults.")
    if len(numbers) > servers:
        raise UserError(f"{path}: it names {len(numbers)} servers. Give --nodes {len(numbers)} or more.")
    outages += [Outage(start, end, node) for node, starts in begun.items() for start in starts]
    return Trace(sorted(outages), end, servers)


def replay(trace: Trace, given: Assumptions, restarts: bool, draws: int, seed: int) -> Iterator[Account]:
    """The same seed gives the same placements, whatever the assumptions are."""
    pool = given.job_nodes + given.spares
    if pool > trace.servers:
        raise UserError(f"The job and its spares need {pool} of {trace.servers} nodes. Lower --job-nodes or --spares.")
    lot = random.Random(seed)
    for _ in range(draws):
        places = lot.sample(range(trace.servers), trace.servers)
        morning = lot.uniform(0, DAY)
        placed = [
            Outage(start, end + given.return_minutes, places[node], lot.uniform(0, 100) < given.seen_percent)
            for start, end, node, _ in trace.outages
        ]
        ours = [outage for outage in placed if outage.node < pool]
        yield follow_job(ours, trace.minutes, given, restarts, list(other_restarts(placed, given)), morning)


def other_restarts(outages: Sequence[Outage], given: Assumptions) -> Iterator[float]:
    """The rest of the cluster runs jobs of the same size, whose restarts count towards the cluster's cap."""
    running_from: dict[int, float] = {}
    for outage in outages:
        job = (outage.node - given.job_nodes - given.spares) // given.job_nodes
        if job >= 0 and outage.is_seen and outage.start > running_from.get(job, 0):
            running_from[job] = outage.start + given.restart_minutes
            yield outage.start
