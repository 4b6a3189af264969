"""Replay a cluster's history of faults through the real drain policy, to see what it misses and what it costs.

    python lab/fault_replay.py gpu-server-faults.json --nodes 400

The trace is a JSON list of {"node_id", "event_time" (days), "event_type" ("fault_start" or "fault_end")}, in order.
Every fault is hard, and an admin releases a held node 24 hours after its last fault has ended.
"""

from __future__ import annotations

import argparse
import heapq
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from gpufleet.controller.nodes.observe import observe_node
from gpufleet.controller.nodes.policy import plan
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.findings import Action, Finding, Status
from gpufleet.protocol.reports import NodeReport
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm.nodes import Node

DAY_S = 86400


@dataclass
class Outcome:
    faults: int = 0
    capped: int = 0  # not drained at once, because the cap was reached
    missed: int = 0  # not drained at once, although there was room
    holds: int = 0
    most_drained: int = 0
    still_drained: int = 0
    faulty_hours: float = 0  # node-hours, as are the next three
    faulty_in_service_hours: float = 0
    held_hours: float = 0  # healthy, and waiting for a release
    proving_hours: float = 0  # healthy, and passing checks


class Replay:
    """Slurm is one partition that does as it is told. A healthy node in service needs no reports, so it sends none."""

    def __init__(
        self, trace: Sequence[Mapping[str, Any]], size: int, action: Action, settings: ServiceSettings
    ) -> None:
        names = list(dict.fromkeys(event["node_id"] for event in trace))
        names += [f"never-faulty-{number}" for number in range(size - len(names))]
        self._nodes = {name: Node(name, partitions=("all",)) for name in names}
        self._state = ControllerState(settings, started_at=0, nodes=self._nodes)
        self._finding = Finding("trace", Status.FAIL, "a fault", action)
        self._open_faults: Counter[str] = Counter()
        self._drained: set[str] = set()
        self._healthy_since: dict[str, float] = {}
        self._order = count()
        self._agenda = [(e["event_time"] * DAY_S, next(self._order), e["event_type"], e["node_id"]) for e in trace]
        self._now = 0.0
        self._outcome = Outcome()

    def run(self) -> Outcome:
        handlers = {"fault_start": self._start, "fault_end": self._end, "check": self._check, "release": self._release}
        while self._agenda:
            moment, _, kind, name = heapq.heappop(self._agenda)
            self._advance_to(moment)
            handlers[kind](name)
        holds = sum(event.event == "hold" for event in self._state.unlogged)
        return replace(self._outcome, holds=holds, still_drained=len(self._drained))

    def _advance_to(self, moment: float) -> None:
        hours, self._now = (moment - self._now) / 3600, moment
        faulty = set(self._open_faults)
        held = sum(bool(self._state.record_of(name).hold) for name in self._drained - faulty)
        self._outcome.faulty_hours += hours * len(faulty)
        self._outcome.faulty_in_service_hours += hours * len(faulty - self._drained)
        self._outcome.held_hours += hours * held
        self._outcome.proving_hours += hours * (len(self._drained - faulty) - held)

    def _start(self, name: str) -> None:
        self._open_faults[name] += 1
        self._healthy_since.pop(name, None)
        self._report(name)
        if name not in self._drained:
            self._reconcile()
        self._outcome.faults += 1
        if name not in self._drained:
            has_room = len(self._drained) < self._state.settings.cap_for(len(self._nodes))
            self._outcome.missed += has_room
            self._outcome.capped += not has_room

    def _end(self, name: str) -> None:
        self._open_faults -= Counter([name])
        if name not in self._open_faults:
            self._healthy_since[name] = self._now
            self._check(name)
            if self._state.record_of(name).hold:
                self._schedule(DAY_S, "release", name)

    def _release(self, name: str) -> None:
        if self._healthy_since.get(name, self._now) + DAY_S <= self._now:
            self._report(name)
            self._state.release(name, "the admin", skip_benchmark=False, now=self._now)
            self._reconcile()
            self._check(name)

    def _check(self, name: str) -> None:
        """The scheduled runs of a node that is on its way back."""
        self._report(name)
        if name in self._drained and name not in self._open_faults and not self._state.record_of(name).hold:
            if self._state.health[name].passes >= self._state.settings.passes_to_resume:
                self._reconcile()
            else:
                self._schedule(self._state.settings.interval_s, "check", name)

    def _schedule(self, delay_s: float, kind: str, name: str) -> None:
        heapq.heappush(self._agenda, (self._now + delay_s, next(self._order), kind, name))

    def _report(self, name: str) -> None:
        findings = (self._finding,) if name in self._open_faults else ()
        self._state.record_report(NodeReport(name, findings, checked_at=self._now, sent_at=self._now), self._now)

    def _reconcile(self) -> None:
        for name in self._open_faults.keys() - self._drained:
            self._report(name)
        while steps := plan(self._state, self._now).steps:
            step = steps[0]
            self._state.records[step.node].intent = step
            flags = frozenset({"DRAIN"} if step.change.drains else ())
            node = replace(self._nodes[step.node], flags=flags, reason=step.reason)
            observe_node(self._state, node, self._now)
            (self._drained.add if node.is_drained else self._drained.discard)(node.name)
            self._outcome.most_drained = max(self._outcome.most_drained, len(self._drained))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--nodes", type=int, required=True, help="the cluster's size")
    parser.add_argument("--cap", default=ServiceSettings.cap)
    arguments = parser.parse_args()
    trace = json.loads(arguments.trace.read_text(encoding="utf-8"))
    settings = ServiceSettings(drain=True, cap=arguments.cap)
    actions = (Action.REBOOT, Action.REPAIR)
    outcomes = [vars(Replay(trace, arguments.nodes, action, settings).run()) for action in actions]
    print(f"{'every fault needs a':24}", *(f"{action.value:>9}" for action in actions))
    for key in outcomes[0]:
        print(f"{key.replace('_', ' '):24}", *(f"{outcome[key]:9,.0f}" for outcome in outcomes))
    print(f"{'node-hours in the trace':24} {arguments.nodes * trace[-1]['event_time'] * 24:9,.0f}")


if __name__ == "__main__":
    main()
