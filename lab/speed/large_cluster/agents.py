"""Simulated agents. Each has its own address, and sends what a real agent sends for a node with 8 GPUs."""

from __future__ import annotations

import asyncio
import random
import secrets
import socket
import time
import uuid
from dataclasses import replace
from typing import Any, NoReturn

from gpufleet.common.convert import to_json
from gpufleet.findings import Action, Finding, fail
from gpufleet.jobs.progress.messages import Activity, GpuReading, Process, ProgressReport
from gpufleet.jobs.usage import GpuUsage, Usage
from gpufleet.protocol import wire
from gpufleet.protocol.reports import NodeReport
from gpufleet.protocol.settings import ServiceSettings
from speed.large_cluster.host import PORT, address_of

INTERVAL_S = ServiceSettings.interval_s

_CHECKS_BETWEEN_PROGRESS = 3  # while a batch job writes
_CONNECT_TIMEOUT_S, _ANSWER_TIMEOUT_S, _RETRY_S, _ATTEMPTS = 5, 45, 5, 10
_MINORS = {f"0000:{bus:02x}:00": minor for minor, bus in enumerate((0x18, 0x2A, 0x3A, 0x5D, 0x9A, 0xAB, 0xBA, 0xDB))}
_USAGE = to_json(Usage(1, 1, 1, 0, 8, 412_000, {str(gpu): GpuUsage(1, 1, 0, 1, 74_500) for gpu in range(8)}))


class Agent:
    def __init__(self, node: str, job: int | None, reports_progress: bool) -> None:
        self.node, self._job, self._reports_progress = node, job, reports_progress
        self.retries = 0
        self._random = random.Random(node)
        self._boot = uuid.UUID(int=self._random.getrandbits(128))
        self._pid = self._random.randrange(10_000, 4_000_000)
        self._findings: tuple[Finding, ...] = ()
        self._checked_at = self._started_at = time.time()
        self._checks = self._random.randrange(_CHECKS_BETWEEN_PROGRESS)

    async def run(self, first_check_in_s: float) -> NoReturn:
        due = time.monotonic() + first_check_in_s
        while True:
            await asyncio.sleep(due - time.monotonic())
            due += INTERVAL_S
            self._checked_at, self._checks = time.time(), self._checks + 1
            await self.report()
            await self.sample()
            if self._checks % _CHECKS_BETWEEN_PROGRESS == 0:
                await self.report_progress()

    async def lose_a_gpu(self) -> None:
        summary = f"Xid 79: GPU 0000:5d:00 has fallen off the bus of {self.node}"  # so that no two reasons are alike
        line = f"NVRM: Xid (PCI:0000:5d:00): 79, pid={self._pid}, name=python3, GPU has fallen off the bus."
        self._findings = (replace(fail("xid", summary, Action.REBOOT, line), logged_at=int(time.time())),)
        await self.report()

    async def report(self) -> None:
        report = NodeReport(self.node, self._findings, self._checked_at, time.time(), f"{self._boot}:{self._pid}")
        report = replace(report, gpu_minors=_MINORS, jobs=(self._job,) if self._job else (), has_pyxis=False)
        await self.ask("report", **to_json(report))

    async def sample(self) -> None:
        if self._job:
            job = {**_USAGE, "cgroup": f"{self._boot}/4711", "readings": [vars(self._reading(gpu)) for gpu in range(8)]}
            await self.ask("samples", node=self.node, jobs={str(self._job): job}, has_strays=False)

    async def report_progress(self) -> None:
        if self._job and self._reports_progress:
            ranks = tuple(Process(self._pid + gpu, Activity.COMPUTING) for gpu in range(8))
            report = ProgressReport(self.node, self._job, time.time() - self._started_at, 2, True, True, ranks)
            await self.ask("progress", **to_json(report))

    async def ask(self, request: str, **arguments: Any) -> Any:
        """With the time limits and the pause of a real agent."""
        for _ in range(_ATTEMPTS):
            try:
                reply = await self._exchange({"request": request, "arguments": arguments})
            except OSError:
                self.retries += 1
                await asyncio.sleep(_RETRY_S)
            else:
                if "error" in reply:
                    raise SystemExit(f"{self.node}: its {request} was refused: {reply['error']}")
                return reply["result"]
        raise SystemExit(f"{self.node}: its {request} got no answer in {_ATTEMPTS} attempts.")

    async def _exchange(self, content: dict[str, Any]) -> dict[str, Any]:
        message = wire.pack({**content, "nonce": secrets.token_hex(16)}, wire.ROOT_UID)
        # A real agent sends as soon as it is connected. So no other agent may get a turn in between.
        connection = socket.create_connection(("127.0.0.1", PORT), _CONNECT_TIMEOUT_S, (address_of(self.node), 0))
        connection.sendall(message)
        reader, writer = await asyncio.open_connection(sock=connection)
        try:
            async with asyncio.timeout(_ANSWER_TIMEOUT_S):
                if not (answer := await reader.read()):
                    raise ConnectionError
        finally:
            writer.close()
        return wire.unpack(answer)[1]

    def _reading(self, gpu: int) -> GpuReading:
        between = self._random.randint
        figures = between(92, 100), between(35, 60), between(60_000, 69_500) / 100, 700.0, between(1920, 1980)
        return GpuReading(gpu, "NVIDIA H100 80GB HBM3", (self._pid + gpu,), *figures)
