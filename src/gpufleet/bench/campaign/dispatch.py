"""Run tasks in parallel, in one Slurm job for each set of hosts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Barrier, Event
from typing import NamedTuple

from gpufleet.bench.campaign.node_selection import is_available, why_unusable
from gpufleet.bench.campaign.scratch import NO_DIRECT_IO, SET_UP_FAILED
from gpufleet.bench.campaign.settings import BenchmarkSettings
from gpufleet.bench.campaign.tasks import Task
from gpufleet.bench.parse.nccl_debug import without_needless_info
from gpufleet.bench.runs import CampaignJob
from gpufleet.common.grouping import grouped
from gpufleet.slurm import running_config
from gpufleet.slurm.jobs import Allocation, AllocationRequest, NotRunError, allocate, is_preemption_on
from gpufleet.slurm.nodes import Node, read_nodes
from gpufleet.slurm.salloc import USING_FILES

_POLL_S = 0.2  # the main thread must wake up to handle signals
_JOBS_AT_ONCE = 500  # each has two processes here, and four of SrunPortRange's 3,000 ports
_NO_CONTAINER = re.compile(
    r"spank_pyxis\.so: task_init\(\) failed|^srun: unrecognized option '--container-", re.MULTILINE
)


class NotRun(NamedTuple):
    hosts: tuple[str, ...]  # the hosts that were not available
    cause: str


_Events = SimpleQueue["CampaignJob | NotRun"]


@dataclass(frozen=True)
class Dispatcher:
    folder: Path
    settings: BenchmarkSettings
    stop: Event
    partition: str = ""
    reservation: str = ""

    def run(self, tasks: Sequence[Task]) -> Iterator[CampaignJob | NotRun]:
        """Yield each job when it ends. Tasks on the same hosts run in turn. Other tasks must not share a host."""
        job_tasks = grouped((task.job.hosts, task) for task in tasks)
        nodes = read_nodes()
        for hosts in list(job_tasks):
            if unusable := [NotRun((host,), why) for host in hosts if (why := why_unusable(nodes.get(host)))]:
                del job_tasks[hosts]
                yield from unusable
        if job_tasks:
            yield from self._run_jobs(list(job_tasks.values()), nodes)

    def _run_jobs(self, job_tasks: list[list[Task]], nodes: Mapping[str, Node]) -> Iterator[CampaignJob | NotRun]:
        events: _Events = SimpleQueue()
        together = job_tasks[0][0].job.together
        all_allocated = Barrier(len(job_tasks) if together else 1)
        could_preempt = is_preemption_on()
        with ThreadPoolExecutor(len(job_tasks) if together else _JOBS_AT_ONCE) as pool:
            futures = [
                pool.submit(self._run_job, tasks, self._request(tasks, nodes, could_preempt), all_allocated, events)
                for tasks in job_tasks
            ]
            try:
                while not (all(future.done() for future in futures) and events.empty()):
                    with suppress(Empty):
                        yield events.get(timeout=_POLL_S)
            except BaseException:
                self.stop.set()
                raise
        for future in futures:
            future.result()

    def _run_job(self, tasks: list[Task], request: AllocationRequest, all_allocated: Barrier, events: _Events) -> None:
        try:
            with ExitStack() as stack:
                try:
                    allocation = stack.enter_context(allocate(request, self.stop))
                finally:
                    all_allocated.wait()
                for task in tasks:
                    events.put(job := self._run_task(task, allocation))
                    if job.timed_out:  # the Slurm job is cancelled, and the other tasks would probably hang too
                        break
        except NotRunError as error:
            if not self.stop.is_set():
                events.put(NotRun(_busy_hosts(request.hosts), str(error)))

    def _run_task(self, task: Task, allocation: Allocation) -> CampaignJob:
        output = self.folder / task.job.file
        output.parent.mkdir(parents=True, exist_ok=True)
        try:
            exit_code = allocation.run(task.step, output)
        except NotRunError:
            output.unlink(missing_ok=True)
            raise
        with USING_FILES:
            return ended(task.job, exit_code, output)

    def _request(self, tasks: list[Task], nodes: Mapping[str, Node], could_preempt: bool) -> AllocationRequest:
        hosts = tasks[0].job.hosts
        shared = [name for name in nodes[hosts[0]].partitions if all(name in nodes[host].partitions for host in hosts)]
        must_boot = any(nodes[host].is_powered_down or nodes[host].is_waking for host in hosts)
        boot_s = sum(map(running_config.seconds, ("SuspendTimeout", "ResumeTimeout"))) if must_boot else 0
        return AllocationRequest(
            hosts=hosts,
            gpus=self.settings.machines[hosts[0]].gpus,
            time_limit_s=sum(task.step.time_limit_s for task in tasks) + self.settings.wait_s * tasks[0].job.together,
            wait_s=self.settings.wait_s + boot_s,
            user=self.settings.user,
            partitions=(self.partition,) if self.partition else tuple(shared),
            reservation=self.reservation,
            could_preempt=could_preempt,
            cpus=nodes[hosts[0]].cpus,
        )


def ended(job: CampaignJob, exit_code: int | None, output: Path) -> CampaignJob:
    """Record how a job ended, and shorten its output.

    When one rank finds a program or a module missing, srun kills the other ranks and returns their exit code. That must
    not count as a fault of a node.
    """
    text = output.read_text(encoding="utf-8", errors="replace")
    messages = re.findall(r"^gpufleet: (.*)", text, re.MULTILINE)
    # srun may lose a rank's last output when it ends the step, but it always reports that rank's exit code.
    failed_hosts = re.findall(rf"^srun: error: (\S+): .*: Exited with exit code {SET_UP_FAILED}$", text, re.MULTILINE)
    assumed_errors = [f"{host}: a program or a module is missing. See {output.name}.full." for host in failed_hosts]
    if _NO_CONTAINER.search(text):
        assumed_errors = [f"pyxis cannot start the image. See {output.name}.full, and set enroot to true."]
    if errors := [line for line in messages if line != NO_DIRECT_IO] or assumed_errors:
        output.replace(f"{output}.full")  # the output of the killed ranks would look like a crash
        output.write_text("".join(f"gpufleet: {line}\n" for line in sorted(set(errors))), encoding="utf-8")
        return replace(job, exit_code=SET_UP_FAILED)
    if exit_code == 0 and "NCCL INFO" in text:  # a run that failed keeps every line
        output.write_text("".join(without_needless_info(text.splitlines(keepends=True))), encoding="utf-8")
    return replace(job, exit_code=exit_code, timed_out=exit_code is None, note=NO_DIRECT_IO if messages else job.note)


def _busy_hosts(hosts: tuple[str, ...]) -> tuple[str, ...]:
    """Return the hosts that kept a job from starting, so that the others can continue. If none is busy, return all."""
    with USING_FILES:
        nodes = read_nodes(*hosts)
    return tuple(host for host in hosts if nodes[host].state != "IDLE" or not is_available(nodes[host])) or hosts
