"""Find and read a job's log. The owner chooses its path, so it is read with the owner's permissions only."""

from __future__ import annotations

import os
import pwd
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpufleet.common import process
from gpufleet.common.inputs import read_lines
from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.log import START_WORDS, JobLog
from gpufleet.jobs.log_analysis.outcome import RuleHit
from gpufleet.jobs.log_rules import Kind
from gpufleet.jobs.run_log import CLOCKS_DIFFER_S, RunLog
from gpufleet.jobs.script import Script
from gpufleet.slurm.runs import JobRun, appends_to_logs

_WRITES_AFTER_END_S = 60  # a job that is being killed may still write after Slurm has recorded its end
_FILE_SERVER_CLOCK_S = 600  # a file server's clock may be this far behind
_STAT_S = 10
_PLACEHOLDER = re.compile(r"%([0-9]?)([%AaJjNnstux])")


@dataclass
class Logs:
    files: list[str] = field(default_factory=list)
    hits: list[RuleHit] = field(default_factory=list)
    unexplained: Finding | None = None  # the errors in one log that no rule explains
    crash: bool = False  # those errors are certainly a crash, whatever the job's state in Slurm
    has_own_error: bool = False  # those errors say more than that a process died
    has_cause: bool = False  # a log shows more than ranks that waited or were stopped
    problems: list[str] = field(default_factory=list)
    uncertain_errors: list[str] = field(default_factory=list)  # they may be from another run

    def add(self, file: str, log: JobLog) -> None:
        self.files.append(file)
        self.hits += log.outcome.hits
        self.has_cause |= log.outcome.has_cause
        if log.outcome.unexplained and not self.crash:
            self.unexplained, self.crash = log.outcome.unexplained, log.ends_in_crash()
            self.has_own_error = any(event.kind is Kind.ERROR for event in log.outcome.errors)


def read_named(files: Sequence[str], facts: JobFacts) -> Logs:
    """The caller chose these files, so only lines that are known to be from another run are left out."""
    logs = Logs()
    for file in dict.fromkeys(files):
        log = RunLog(Path(file).name, facts)
        try:
            for line in read_lines(file):
                log.take(line)
        except UserError as error:
            logs.problems.append(str(error))
            logs.hits += log.part.outcome.hits
        else:
            logs.add(file, log.part)
    return logs


def read_own(facts: JobFacts) -> Logs:
    """Read the files that Slurm wrote the job's output to."""
    run, logs, script = facts.run, Logs(), Script(facts.script, facts.run.command)
    if not run.is_batch or not run.started_at:
        return logs
    try:
        account = pwd.getpwuid(run.uid)
    except KeyError:
        return Logs(problems=[f"it cannot be read: the job's owner (uid {run.uid}) has no account on this host."])
    with _acting_as(account) if os.geteuid() != run.uid else nullcontext():
        for path in dict.fromkeys([*paths_of(run, script, account.pw_name), *_logs_of_trainings(run)]):
            try:
                _read_part(path, facts, script, logs)
            except UserError as error:
                logs.problems.append(str(error))
    return logs


def paths_of(run: JobRun, script: Script, user: str) -> list[Path]:
    array, _, task = run.id.partition("_")
    default = "slurm-%A_%a.out" if task else "slurm-%j.out"
    written = [script.option("--output", "-o") or default, script.option("--error", "-e")]
    # If no option names a file, squeue shows a wrong name for a task of an array.
    patterns = [output for output in run.outputs if not output.endswith(f"/slurm-{run.number}.out")]
    values = {"%": "%", "A": array, "a": task or "4294967294", "N": "".join(run.hosts[:1]), "u": user, "x": run.name}
    values.update(j=str(run.number), J=str(run.number), n="0", t="0", s="batch")

    def fill(found: re.Match[str]) -> str:
        value = values[found[2]]
        return value.zfill(int(found[1] or 0)) if value.isdecimal() else value

    if len(patterns) < len(run.outputs) or not patterns:
        patterns += filter(None, written)
    return list(dict.fromkeys(Path(run.folder, _PLACEHOLDER.sub(fill, pattern)) for pattern in patterns))


def _logs_of_trainings(run: JobRun) -> list[Path]:
    """independent-trainings.sbatch writes a log for each training. The job's own log shows failures only later."""
    with suppress(OSError):
        return sorted(Path(run.folder).glob(f"slurm-{run.number}-*.out"))
    return []


def _read_part(path: Path, facts: JobFacts, script: Script, logs: Logs) -> None:
    """Read this run's part. Slurm appends, so the file may also hold errors of earlier runs and of other jobs."""
    run, log, written_at = facts.run, RunLog(path.name, facts), _written_at(path)
    for line in read_lines(path):
        log.take(line)
    after_end_s = 0 if log.has_end or _is_named_after(run, path) else written_at - facts.end
    if after_end_s > _WRITES_AFTER_END_S:
        raise UserError(f"{path}: was changed after the job ended, so it is probably from another job.")
    is_shared = log.is_shared or (after_end_s > CLOCKS_DIFFER_S and run.state in ("COMPLETED", "FAILED"))
    if not is_shared and (log.has_start or _was_empty_at_start(path, facts, script)):
        logs.add(str(path), log.part)
        return
    has_written = written_at >= run.started_at
    is_last_writer = has_written and written_at <= facts.end + 1 and not (log.has_end or is_shared)
    certain = log.final_traceback() if is_last_writer else JobLog()
    logs.add(str(path), certain)
    last_hit = next((hit.finding for hit in reversed(log.part.outcome.hits)), None)
    error = log.part.outcome.unexplained if log.part.ends_in_crash() else last_hit
    if error and has_written and not certain.outcome.hits:
        logs.uncertain_errors.append(error.evidence[0])


def _written_at(path: Path) -> float:
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}.") from error
    if not stat.S_ISREG(status.st_mode):
        raise UserError(f"{path}: is not a file.")
    return status.st_mtime


def _was_empty_at_start(path: Path, facts: JobFacts, script: Script) -> bool:
    run, created_at = facts.run, _created_at(path)
    if created_at >= run.started_at:
        return True
    if START_WORDS in (facts.script or ""):
        return _written_at(path) >= run.started_at  # the script writes no start line to an empty log
    is_from_older_job = 0 < created_at < run.started_at - _FILE_SERVER_CLOCK_S
    if _is_named_after(run, path) and not facts.earlier_runs and not is_from_older_job:
        return True
    mode = script.option("--open-mode")
    return mode.lower().startswith("t") if mode else not appends_to_logs()


def _created_at(path: Path) -> int:
    """0 if the file system does not record it. Python's own stat does not give it on Linux."""
    with suppress(process.ToolError, ValueError):
        return int(process.run(["stat", "--dereference", "--format=%W", "--", str(path)], _STAT_S).stdout)
    return 0


def _is_named_after(run: JobRun, path: Path) -> bool:
    numbers = {int(number) for number in re.findall("[0-9]+", str(path).removeprefix(run.folder))}
    return run.number in numbers or {int(number) for number in re.findall("[0-9]+", run.id)} <= numbers


@contextmanager
def _acting_as(account: pwd.struct_passwd) -> Iterator[None]:
    """Only root gets here, as gpufleet-controller refuses other users a job that is not their own."""
    uid, gid, groups = os.geteuid(), os.getegid(), os.getgroups()
    os.initgroups(account.pw_name, account.pw_gid)
    os.setegid(account.pw_gid)
    os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(uid)
        os.setegid(gid)
        os.setgroups(groups)
