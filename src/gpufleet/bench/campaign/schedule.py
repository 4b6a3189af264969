"""Order a campaign's tests: inside each node, in pairs, on many nodes, then storage. A training runs alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from gpufleet.bench.campaign.settings import Filesystem
from gpufleet.bench.campaign.store import CampaignPlan
from gpufleet.bench.campaign.suites import FioTest, TrainingTest
from gpufleet.bench.campaign.tasks import Task, fio_task, nccl_tasks, training_task
from gpufleet.bench.criteria import Criteria
from gpufleet.bench.judge import judge
from gpufleet.bench.plan import MAX_ROUNDS, all_pairs, next_round, runs_to_repeat
from gpufleet.bench.runs import ToolRun
from gpufleet.bench.verdicts import Verdict
from gpufleet.common.grouping import grouped


class Batch(NamedTuple):
    """Tasks that run at the same time. Only tasks on the same hosts run in turn."""

    title: str
    tasks: list[Task]


@dataclass(frozen=True)
class Schedule:
    """Plans each batch after the previous one has run, from the results so far and the nodes that are left."""

    plan: CampaignPlan
    criteria: Criteria
    runs: Callable[[], list[ToolRun]]
    hosts: Callable[[], list[str]]

    def batches(self) -> Iterator[Batch]:
        with_links_inside = [[host] for host in self.hosts() if self.plan.settings.machines[host].gpus > 1]
        yield from self._with_repeats([Batch("Inside each node", self._nccl(["node"], with_links_inside))])
        if self.plan.suite.shaped("pairs", "rails"):
            yield from self._with_repeats(self._every_link()) if self.plan.options.all_pairs else self._rounds()
        yield from self._sweep()
        if fio := self.plan.suite.fio:
            yield from self._with_repeats(self._storage(fio))
            if self.plan.options.fio_together:
                yield from self._storage_together(fio)
        if training := self.plan.suite.training:
            yield from self._training(training)

    def never_paired(self) -> list[str]:
        """Return the nodes whose network was not tested. A node whose hardware is unique needs no pair test."""
        if not self.plan.suite.shaped("pairs", "rails"):
            return []
        kinds = Counter(machine.hardware for machine in self.plan.settings.machines.values())
        paired = {host for run in self.runs() if run.round for host in run.hosts}
        return [host for host, hardware in self._gpu_nodes().items() if host not in paired and kinds[hardware] > 1]

    def _with_repeats(self, batches: Sequence[Batch]) -> Iterator[Batch]:
        """Run the batches, then repeat each poor run, so that one noisy figure makes no node bad."""
        yield from batches
        doubtful = {run.file for run in runs_to_repeat(self.runs(), self.criteria)}
        for batch in batches:
            yield Batch("Repeats of poor runs", [task.again() for task in batch.tasks if task.job.file in doubtful])

    def _rounds(self) -> Iterator[Batch]:
        for number in count(1):
            pairs = next_round(number, self._gpu_nodes(), self.runs(), self.criteria)
            if not pairs:
                return
            yield Batch(f"Pairs, round {number} of at most {MAX_ROUNDS}", self._nccl(["pairs", "rails"], pairs, number))

    def _every_link(self) -> list[Batch]:
        rounds = all_pairs(self._gpu_nodes(self.plan.selection.hosts))
        return [
            Batch(f"All pairs, round {number} of {len(rounds)}", self._nccl(["pairs", "rails"], pairs, number))
            for number, pairs in enumerate(rounds, 1)
        ]

    def _sweep(self) -> Iterator[Batch]:
        """Test on 2, 4, 8, ... nodes. Bad and suspect nodes are left out, because one slow node slows the whole run."""
        if not self.plan.suite.shaped("sweep"):
            return
        nodes = self._gpu_nodes()
        report = judge(self.runs(), self.criteria, nodes=nodes)
        doubted = {*report.hosts(Verdict.BAD), *report.hosts(Verdict.SUSPECT)} - set(report.passed)
        for hardware in dict.fromkeys(nodes.values()):
            hosts = [host for host in nodes if nodes[host] == hardware and host not in doubted]
            for size in sorted({min(2**power, len(hosts)) for power in range(1, len(hosts).bit_length() + 1)} - {1}):
                yield Batch(f"Scaling, {hardware}", self._nccl(["sweep"], [hosts[:size]]))

    def _storage(self, test: FioTest) -> list[Batch]:
        batches = []
        for filesystem, hosts in self._filesystems().items():
            for turn in [hosts] if filesystem.local else [[host] for host in hosts]:
                tasks = [self._fio(test, name, host, filesystem) for host in turn for name in test.jobs]
                batches.append(Batch(f"fio in {filesystem.path}", tasks))
        return batches

    def _storage_together(self, test: FioTest) -> Iterator[Batch]:
        for filesystem, hosts in self._filesystems().items():
            for name in test.jobs:
                tasks = [self._fio(test, name, host, filesystem, together=True) for host in hosts]
                yield Batch(f"fio in {filesystem.path}, all at once", tasks)

    def _training(self, test: TrainingTest) -> list[Batch]:
        """A mode that hangs ends its Slurm job. Each further batch then runs the modes that have not run yet."""
        machines = self.plan.settings.machines
        tasks = [training_task(test, mode, host, machines[host]) for host in self.hosts() for mode in test.modes]
        return [Batch("Training", tasks)] * len(test.modes)

    def _nccl(self, shapes: Sequence[str], places: Sequence[Sequence[str]], round_number: int = 0) -> list[Task]:
        return [
            task
            for hosts in places
            for test in self.plan.suite.shaped(*shapes)
            for task in nccl_tasks(test, self.plan.settings.machines[hosts[0]], hosts, round_number)
        ]

    def _fio(self, test: FioTest, name: str, host: str, filesystem: Filesystem, together: bool = False) -> Task:
        return fio_task(test, name, self.plan.settings.fio_jobs[name], host, filesystem, together)

    def _gpu_nodes(self, hosts: Sequence[str] = ()) -> dict[str, str]:
        machines = self.plan.settings.machines
        return {host: machines[host].hardware for host in hosts or self.hosts() if machines[host].gpus}

    def _filesystems(self) -> dict[Filesystem, list[str]]:
        machines = self.plan.settings.machines
        return grouped((filesystem, host) for host in self.hosts() for filesystem in machines[host].filesystems)
