"""One trial, inside the sandbox: the service starts, rests, and then a tenth of the nodes fail. It prints JSON."""

from __future__ import annotations

import argparse
import asyncio
import json
import time
from collections.abc import Awaitable, Iterable, Mapping
from typing import NoReturn

from gpufleet.jobs.progress.gpus import KEPT
from speed.large_cluster import host
from speed.large_cluster.agents import INTERVAL_S, Agent

_SETTLING_S = 10
_AFTER_THE_FAULT_S = 30
_GIVE_UP_S = 120

Results = dict[str, float]


class Trial:
    def __init__(self, size: int, is_release: bool) -> None:
        self._is_release = is_release
        nodes = [f"n{number:04}" for number in range(1, size + 1)]
        open_files = host.allow_all_open_files()
        self._daemons = {"munged": host.start_munge(), "slurmctld": host.start_slurm(nodes)}
        jobs = host.start_jobs(nodes)
        self._agents = [Agent(node, jobs.get(node), reports_progress=not is_release) for node in nodes]
        self._service = self._daemons["service"] = host.start_service(open_files if is_release else host.OPEN_FILES)
        self._oldest_metrics_s = self._slowest_answer_s = 0.0

    async def run(self) -> Results:
        watching = asyncio.create_task(self._watch_metrics())
        results = await self._burst()
        step_s = INTERVAL_S / len(self._agents)
        running = [asyncio.create_task(agent.run(place * step_s)) for place, agent in enumerate(self._agents)]
        await self._warm_up()
        results |= await self._rest()
        if not self._is_release:  # it would need many minutes
            results |= await self._mass_fault()
        for task in filter(asyncio.Task.done, [*running, watching]):
            task.result()  # only an error ends it
        results |= {"peak_mb": self._service.peak_mb, "oldest_metrics_s": self._oldest_metrics_s}
        return results | {"retries": sum(agent.retries for agent in self._agents)}

    async def _burst(self) -> Results:
        """As after a takeover, all agents report at once."""
        began = time.monotonic()
        await _all((agent.report() for agent in self._agents), 8 if self._is_release else len(self._agents))
        return {"burst_s": time.monotonic() - began}

    async def _warm_up(self) -> None:
        """The service gets as many samples of each GPU as it keeps, so that it compares the GPUs of each job."""
        for _ in range(1 if self._is_release else KEPT):
            await _all((agent.sample() for agent in self._agents), 4)
        await _all((agent.report_progress() for agent in self._agents), 4)

    async def _rest(self) -> Results:
        """In one interval, each agent reports once."""
        await asyncio.sleep(_SETTLING_S)
        before = {name: daemon.cpu_s for name, daemon in self._daemons.items()}
        await asyncio.sleep(INTERVAL_S)
        used = {f"rest_{name}_s": daemon.cpu_s - before[name] for name, daemon in self._daemons.items()}
        _require_metric("controller.prom", "gpufleet_node_status{", " 0", len(self._agents))
        return used

    async def _mass_fault(self) -> Results:
        """Meanwhile, root keeps asking for the status."""
        failing = self._agents[4::10]
        wanted = {agent.node: f"off the bus of {agent.node};" for agent in failing}
        began, cpu_s = time.monotonic(), self._service.cpu_s
        reporting = asyncio.gather(*(agent.lose_a_gpu() for agent in failing))
        asking = asyncio.create_task(self._keep_asking())
        while not await asyncio.to_thread(_are_drained, wanted) and time.monotonic() < began + _GIVE_UP_S:
            await asyncio.sleep(0.2)
        drained_s = time.monotonic() - began
        await reporting
        await asyncio.sleep(began + _AFTER_THE_FAULT_S - time.monotonic())
        if not asking.cancel():
            asking.result()
        _require_metric("controller.prom", "gpufleet_node_drained{", " 1", len(failing))
        _require_metric("slurm.prom", "gpufleet_slurm_node_usable{", " 0", len(failing))
        cpu_s = self._service.cpu_s - cpu_s
        return {"drained_s": drained_s, "fault_service_s": cpu_s, "slowest_answer_s": self._slowest_answer_s}

    async def _keep_asking(self) -> NoReturn:
        while True:
            await asyncio.sleep(0.5)
            began = time.monotonic()
            await self._agents[0].ask("status", node=None)
            self._slowest_answer_s = max(self._slowest_answer_s, time.monotonic() - began)
            await asyncio.sleep(4.5)

    async def _watch_metrics(self) -> NoReturn:
        while True:
            written_at = min((host.METRICS / name).stat().st_mtime for name in ("controller.prom", "slurm.prom"))
            self._oldest_metrics_s = max(self._oldest_metrics_s, time.time() - written_at)
            await asyncio.sleep(0.1)


async def _all(requests: Iterable[Awaitable[None]], at_once: int) -> None:
    async def take_turns() -> None:
        for request in requests:
            await request

    await asyncio.gather(*(take_turns() for _ in range(at_once)))


def _are_drained(reasons: Mapping[str, str]) -> bool:
    """Each for its own reason, and no other node."""
    lines = host.run("sinfo", "--noheader", "--Node", "--states=drain", "--format=%N|%E").splitlines()
    found = dict(line.split("|") for line in lines)
    return found.keys() == reasons.keys() and all(reasons[node] in found[node] for node in found)


def _require_metric(file: str, start: str, end: str, count: int) -> None:
    """A service that does not do its work would look cheap."""
    lines = (host.METRICS / file).read_text().splitlines()
    if (found := sum(line.startswith(start) and line.endswith(end) for line in lines)) != count:
        shown = host.run("sinfo")[:1000] + host.LOG.read_text()[-3000:]
        raise SystemExit(f"{file} has {found} of {count} lines like {start}...{end}\n{shown}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int)
    parser.add_argument("--release", action="store_true", help="the service is release 0.1.0's")
    options = parser.parse_args()
    print(json.dumps(asyncio.run(Trial(options.nodes, options.release).run())))
