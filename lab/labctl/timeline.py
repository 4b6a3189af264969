"""Tell the demo's story from the job's log and the audit log, and say which part of it has not happened."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpufleet.common.hostlist import expand
from gpufleet.controller.nodes.records import AuditEvent

# The first words of the moments.
STARTS, SAVES, RESUMES, ENDS = "starts from step 0", "saves step", "resumes from step", "ends at step"
BREAKS, DRAINED, REQUEUED = "loses a GPU", "is drained", "is requeued"
REBOOTS, BOOTED, TESTED = "reboots", "has booted", "gets a load test"
PASSED, RETURNS = "has passed", "is back in service"
_OF_THE_NODE = (BREAKS, DRAINED, REBOOTS, BOOTED, TESTED, PASSED, RETURNS)
_ORDERS = ((STARTS, BREAKS, REQUEUED, RESUMES, ENDS), (STARTS, SAVES, RESUMES), _OF_THE_NODE)

_WORDS = {
    "drain": DRAINED + ": {cause}",
    "job-requeued": REQUEUED + ", and keeps its place",
    "reboot": REBOOTS,
    "test": TESTED + " and an NCCL test, while no user's job can land on it",
    "test-passed": PASSED,
    "resume": RETURNS,
}
_DEAD_ENDS = ("hold", "not-restarted", "test-failed", "would-drain", "would-repair", "would-restart")
_SETBACKS = (*_DEAD_ENDS, "step-failed", "test-incomplete")
_LOG_LINE = re.compile(r"^(\d+\.\d+) (.+)\n", re.MULTILINE)


class Moment(NamedTuple):
    at: float
    who: str
    what: str


def of_training(job: str, log: str) -> Iterator[Moment]:
    """Of its checkpoints, only the last one of the first run matters."""
    said = [Moment(float(at), f"job {job}", what) for at, what in _LOG_LINE.findall(log)]
    resumed_at = min((moment.at for moment in said if moment.what.startswith(RESUMES)), default=float("inf"))
    saves = [moment for moment in said if moment.what.startswith(SAVES)]
    yield from [moment for moment in saves if moment.at < resumed_at][-1:]
    yield from (moment for moment in said if moment not in saves)


def of_gpufleet(events: Iterable[AuditEvent]) -> Iterator[Moment]:
    for event in events:
        who = f"job {event.job.id}" if event.job else event.node
        if event.event in _WORDS:
            cause = event.detail.removeprefix("gpufleet: ").partition("; next: ")[0]
            yield Moment(event.at, who, _WORDS[event.event].format(cause=cause))
        elif event.event == "step-done" and event.detail.startswith("reboot:"):
            yield Moment(event.at, who, BOOTED)
        elif event.event in _SETBACKS:
            yield Moment(event.at, who, f"{event.event}: {event.detail}")


def first(moments: Iterable[Moment], words: str) -> Moment | None:
    return min((moment for moment in moments if moment.what.startswith(words)), default=None)


def is_at_dead_end(moments: Iterable[Moment]) -> bool:
    return any(moment.what.startswith(_DEAD_ENDS) for moment in moments)


def nodes_of(start: Moment) -> list[str]:
    return expand(start.what.rpartition(" on ")[2])


def flaw(moments: Sequence[Moment]) -> str:
    """What is wrong with the story, or empty."""
    found: dict[str, Moment] = {}
    for chain in _ORDERS:
        for before, words in zip((chain[0], *chain), chain):
            if not (moment := first(moments, words)):
                return f'"{words}" is missing'
            found[words] = moment
            if moment.at < found[before].at:
                return f'"{words}" came before "{before}"'
    broken = found[BREAKS].who
    if others := {found[words].who for words in _OF_THE_NODE} - {broken}:
        return f"{broken} was broken, and gpufleet repaired {min(others)}"
    if broken in nodes_of(found[RESUMES]):
        return f"the job resumed on {broken}, which was broken"
    if not found[RESUMES].what.startswith(f"{RESUMES} {found[SAVES].what.split()[-1]} "):
        return "the job did not resume from its last checkpoint"
    return ""


def as_text(moments: Iterable[Moment]) -> str:
    ordered = sorted(moments, key=lambda moment: moment.at)
    return "\n".join(f"{clock(at - ordered[0].at)}   {who:6}  {what}" for at, who, what in ordered)


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
