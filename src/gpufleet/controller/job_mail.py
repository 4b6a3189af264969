"""Mail a job's faults, hangs and restarts to its owner, in a thread of gpufleet-controller.

The outbox is saved before a mail is sent, so a kill can lose one mail, but never repeat one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NoReturn

from gpufleet.common.convert import from_json, to_json
from gpufleet.common.service import ProblemLog, repeat_forever
from gpufleet.common.stored import Format
from gpufleet.common.units import local_time
from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.controller.recent_events import RecentEvents, as_run_event
from gpufleet.jobs.comment import JobRequest, parse_comment
from gpufleet.jobs.events import JobEvent, RunKey
from gpufleet.jobs.story import HOW_TO_ASK
from gpufleet.slurm import mail
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.running import Job, read_jobs

_FORMAT = Format("gpufleet outbox", 1)
_PAUSE_S = 5
_GATHER_S = 60  # so that a fault and the restart after it are one mail
_BETWEEN_MAILS_S = 600  # to one address
_TOO_OLD_S = 3600
_MAX_LINES = 50
_MAX_REPEATS = 3  # of one event in one run, such as a GPU that is slow again and again
_MAIL_TYPES = {"FAIL", "REQUEUE"}


@dataclass
class Letter:
    uid: int
    address: str
    jobs: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    left_out: int = 0
    due_at: float = 0  # while it has no lines: the earliest time for the next mail


@dataclass
class Outbox:
    read_at: float  # the time and the number of the last event that was looked at
    read_number: int
    letters: list[Letter] = field(default_factory=list)

    def add(self, run: RunKey, address: str, line: str, now: float) -> None:
        letter = next((each for each in self.letters if (each.uid, each.address) == (run.uid, address)), None)
        if not letter:
            self.letters.append(letter := Letter(run.uid, address))
        if not letter.lines:
            letter.due_at = max(letter.due_at, now + _GATHER_S)
        if len(letter.lines) >= _MAX_LINES:
            letter.left_out += 1
        else:
            letter.lines.append(line)
            letter.jobs = list(dict.fromkeys([*letter.jobs, run.id]))

    def take_due(self, now: float) -> Letter | None:
        self.letters = [each for each in self.letters if now < each.due_at + (_TOO_OLD_S if each.lines else 0)]
        due = next((each for each in self.letters if each.due_at <= now), None)
        if due:
            self.letters[self.letters.index(due)] = Letter(due.uid, due.address, due_at=now + _BETWEEN_MAILS_S)
        return due


class JobMail:
    """`path` is in memory: after a reboot, or from a backup, no old event is mailed again."""

    def __init__(self, path: Path, read_events: Callable[[float], list[AuditEvent]], restarts_are_on: bool) -> None:
        self._path, self._restarts_are_on = path, restarts_are_on
        self._events = RecentEvents(read_events)

    def run(self) -> NoReturn:
        repeat_forever(self.run_round, _PAUSE_S, ProblemLog("no mail about jobs"))

    def run_round(self, now: float) -> None:
        events = self._events.until(now)
        if not self._path.exists():
            self._save(Outbox(now, events[-1].number if events else 0))
        outbox = _FORMAT.load(self._path, partial(from_json, Outbox))
        # The time counts too: if the audit log is moved away, its numbers begin at 1 again.
        if new := {event for event in events if event.number > outbox.read_number or event.at > outbox.read_at}:
            self._post(
                [each for each in _news(events) if each[1] in new and now - each[1].at < _TOO_OLD_S], outbox, now
            )
            outbox.read_at, outbox.read_number = max(outbox.read_at, *(each.at for each in new)), events[-1].number
            self._save(outbox)
        while letter := outbox.take_due(now):
            self._save(outbox)
            mail.send(letter.address, *_subject_and_body(letter))

    def _post(self, news: Sequence[tuple[RunKey, AuditEvent]], outbox: Outbox, now: float) -> None:
        """The address is looked up at once, because Slurm forgets a job soon after its end."""
        owned = {(run.number, run.uid) for run, _ in news}
        jobs = {job.number: job for job in read_jobs() if (job.number, job.uid) in owned} if news else {}
        addresses = {number: self._address_of(job) for number, job in jobs.items()}
        for run, event in news:
            if (address := addresses.get(run.number)) and jobs[run.number].uid == run.uid:
                outbox.add(run, address, _line(run, event, parse_comment(jobs[run.number].comment)), now)

    def _address_of(self, job: Job) -> str:
        """An upgrade alone starts no mail: the job or the site must have asked for something from gpufleet."""
        if self._restarts_are_on or parse_comment(job.comment) != JobRequest():
            with suppress(SlurmError):  # it has just been forgotten
                wish = mail.read_wish(job.number)
                return wish.address if wish and wish.types & _MAIL_TYPES else ""
        return ""

    def _save(self, outbox: Outbox) -> None:
        _FORMAT.save(self._path, to_json(outbox))


def _news(events: Sequence[AuditEvent]) -> Iterator[tuple[RunKey, AuditEvent]]:
    seen: Counter[tuple[RunKey, str]] = Counter()
    for event in events:
        if event.job and event.event != JobEvent.STRAGGLER_ENDED.value:
            seen[event.job, event.event] += 1
            if seen[event.job, event.event] <= _MAX_REPEATS:
                yield event.job, event


def _line(run: RunKey, event: AuditEvent, request: JobRequest) -> str:
    """No line begins with text from outside: mail reads a line that begins with ~ as a command."""
    line = f"{local_time(event.at)}  job {run.id}: {as_run_event(event, run.started_at).text}"
    if event.event in (JobEvent.HIT.value, JobEvent.HANG.value) and not request.restart:
        return f"{line}\n    To have such a job restarted, add this line to its script: {HOW_TO_ASK}"
    return line


def _subject_and_body(letter: Letter) -> tuple[str, str]:
    others = f" and {len(letter.jobs) - 1} more" if letter.jobs[1:] else ""
    lines = [
        *letter.lines,
        *([f"Events that are left out: {letter.left_out}"] if letter.left_out else []),
        "",
        f"To see each run of a job: gpufleet job {letter.jobs[0]}",
        "You get this mail because the job has --mail-type=FAIL, REQUEUE or ALL.",
    ]
    return f"gpufleet: what happened to job {letter.jobs[0]}{others}", "".join(f"{line}\n" for line in lines)
