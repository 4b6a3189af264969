"""Find a job's log and read it, with its owner's rights and no more: the path is theirs to choose."""

from __future__ import annotations

import os
import pwd
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpufleet.errors import UserError
from gpufleet.inputs import read_lines
from gpufleet.jobs.facts import Facts
from gpufleet.jobs.log import Hit, JobLog
from gpufleet.jobs.script import Script
from gpufleet.slurm.runs import Run

_LAST_WORDS_S = 60  # a job that is being killed writes on after Slurm has noted its end
_PLACEHOLDER = re.compile(r"%([0-9]?)([%AaJjNnstux])")


@dataclass
class Logs:
    files: list[str] = field(default_factory=list)
    hits: list[Hit] = field(default_factory=list)
    last_error: str = ""
    crash: str = ""  # the error with which one of them ends
    problems: list[str] = field(default_factory=list)

    def read(self, file: str) -> None:
        log = JobLog(Path(file).name)
        try:
            for line in read_lines(file):
                log.take(line)
        except UserError as error:
            self.problems.append(str(error))
        else:
            self.files.append(file)
        self.hits += log.hits()
        self.last_error = log.last_error or self.last_error
        self.crash = self.crash or (log.last_error if log.ends_in_crash() else "")


def read_named(files: Sequence[str]) -> Logs:
    logs = Logs()
    for file in dict.fromkeys(files):
        logs.read(file)
    return logs


def read_own(facts: Facts) -> Logs:
    """The files that Slurm wrote the job's output to."""
    run, logs, script = facts.run, Logs(), Script(facts.script, facts.run.command)
    if not run.is_batch or not run.started_at:
        return logs
    try:
        account = pwd.getpwuid(run.uid)
    except KeyError:
        return Logs(problems=[f"uid {run.uid} has no account on this host, to read the log as."])
    with _acting_as(account) if os.geteuid() != run.uid else nullcontext():
        for path in dict.fromkeys([*paths_of(run, script, account.pw_name), *_logs_of_trainings(run)]):
            if objection := _objection(path, facts, script):
                logs.problems.append(f"{path}: {objection}.")
            else:
                logs.read(str(path))
    return logs


def paths_of(run: Run, script: Script, user: str) -> list[Path]:
    array, _, task = run.id.partition("_")
    default = "slurm-%A_%a.out" if task else "slurm-%j.out"
    written = [script.option("--output", "-o") or default, script.option("--error", "-e")]
    # Where no option names a file, squeue's guess at an array's is wrong.
    patterns = [output for output in run.outputs if not output.endswith(f"/slurm-{run.number}.out")]
    values = {"%": "%", "A": array, "a": task or "4294967294", "N": run.hosts[0], "u": user, "x": run.name}
    values.update(j=str(run.number), J=str(run.number), n="0", t="0", s="batch")

    def fill(found: re.Match[str]) -> str:
        value = values[found[2]]
        return value.zfill(int(found[1] or 0)) if value.isdecimal() else value

    if len(patterns) < len(run.outputs) or not patterns:
        patterns += filter(None, written)
    return list(dict.fromkeys(Path(run.folder, _PLACEHOLDER.sub(fill, pattern)) for pattern in patterns))


def _logs_of_trainings(run: Run) -> list[Path]:
    """independent-trainings.sbatch gives each its own, and the job's says nothing while the first still runs."""
    with suppress(OSError):
        return sorted(Path(run.folder).glob(f"slurm-{run.number}-*.out"))
    return []


def _objection(path: Path, facts: Facts, script: Script) -> str:
    """Under a fixed name lies whatever job ran last, and its errors are not this one's."""
    try:
        status = path.stat()
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    if not stat.S_ISREG(status.st_mode):
        return "is not a file"
    if not any(number in str(path) for number in (str(facts.run.number), facts.run.id)):
        if status.st_mtime > facts.end + _LAST_WORDS_S:
            return "was written after the job had ended, so it is another job's by now"
        if script.option("--open-mode") == "append":
            return "is appended to, so it may hold other jobs' errors"
    return ""


@contextmanager
def _acting_as(account: pwd.struct_passwd) -> Iterator[None]:
    """Only root is told about a job that is not their own."""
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
