"""Run an acceptance test's tasks as Slurm jobs inside its reservation, and read what they printed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpufleet.bench.acceptance.settings import AcceptanceSettings, LoadTools
from gpufleet.bench.campaign.dispatch import Dispatcher, NotRun
from gpufleet.bench.campaign.settings import Machine
from gpufleet.bench.campaign.tasks import Task
from gpufleet.bench.runs import CampaignJob

_SIMULATED = "# SIMULATED"


@dataclass
class Rig:
    settings: AcceptanceSettings
    dispatcher: Dispatcher
    not_run: dict[str, str] = field(default_factory=dict)  # why a job could not run on a node
    is_simulated: bool = False  # a program has said so in its output

    def machine(self, host: str) -> Machine:
        return self.settings.benchmark.machines[host]

    def tools(self, host: str) -> LoadTools:
        return self.settings.tools.get(host, LoadTools())

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[CampaignJob, str]]:
        """Yield each job that has ended, with its output. After Ctrl-C, this raises KeyboardInterrupt."""
        for event in self.dispatcher.run(tasks) if tasks and not self.dispatcher.stop.is_set() else ():
            if isinstance(event, NotRun):
                self.not_run.update(dict.fromkeys(event.hosts, public(event.cause)))
            else:
                output = (self.dispatcher.folder / event.file).read_text(encoding="utf-8", errors="replace")
                self.is_simulated |= _SIMULATED in output
                yield event, output
        if self.dispatcher.stop.is_set():
            raise KeyboardInterrupt


def public(cause: str) -> str:
    """The report leaves the site, and a person's reason for a drain may name users."""
    state, _, reason = cause.partition(": ")
    is_by_a_person = state in ("drained", "down") and not reason.startswith("gpufleet: ")
    return f"it is {state}" if is_by_a_person else cause
