"""Allocate whole nodes as a Slurm job, and run steps in that job.

A job ends when this process ends. No other job is ever cancelled. Output comes back through srun, so no shared folder
is needed.
"""

from __future__ import annotations

import math
import os
import pwd
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm import running_config
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.installation import environment
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.salloc import COMMAND, USING_FILES, Salloc

JOB_NAME = "gpufleet-benchmark"

_POLL_S = 0.1
_IDLE_POLL_S = 2
_KILL_WAIT_S = 40  # Slurm gives a cancelled job 30 s to exit
_NODE_START_S = 60  # for the prolog, after the nodes are allocated


class NotRunError(Exception):
    """The job never started, or somebody cancelled it. That says nothing about its nodes."""


@dataclass(frozen=True)
class AllocationRequest:
    hosts: tuple[str, ...]
    gpus: int  # on each node
    time_limit_s: int
    wait_s: int
    user: str = "root"
    partitions: tuple[str, ...] = ()
    reservation: str = ""
    could_preempt: bool = False
    cpus: int = 0  # of each node, if known


@dataclass(frozen=True)
class JobStep:
    script: str  # each task runs it in a login shell; it goes to standard input, so `ps` cannot show it
    time_limit_s: int
    tasks_per_node: int = 1
    srun_args: tuple[str, ...] = ()


@dataclass(frozen=True)
class Allocation:
    job_id: str
    request: AllocationRequest
    stop: Event

    def run(self, step: JobStep, output: Path) -> int | None:
        """The step's exit code, or None if it ran out of time, in which case the whole job is cancelled."""
        nodes = len(self.request.hosts)
        argv = ["srun", f"--jobid={self.job_id}", f"--nodes={nodes}", f"--ntasks={nodes * step.tasks_per_node}"]
        argv += [f"--ntasks-per-node={step.tasks_per_node}", "--kill-on-bad-exit=1", "--wait=0", *step.srun_args]
        with USING_FILES, tempfile.TemporaryFile() as script, output.open("wb") as log:
            script.write(step.script.encode())
            script.seek(0)
            srun = _start([*argv, "bash", "-l", "-s"], self.request.user, stdin=script, stdout=log, stderr=log)
        deadline = time.monotonic() + step.time_limit_s
        while srun.poll() is None and time.monotonic() < deadline and not self.stop.wait(_POLL_S):
            pass
        if (exit_code := srun.poll()) == 0:
            return 0
        try:
            self._raise_if_cancelled()
        finally:
            if exit_code is None:
                with USING_FILES, suppress(SlurmError):
                    run_slurm("scancel", self.job_id)
                _wait_or_kill(srun)
        return exit_code

    def _raise_if_cancelled(self) -> None:
        if self.stop.is_set():
            raise NotRunError("interrupted")
        try:
            with USING_FILES:
                state = run_slurm(
                    "squeue", "--noheader", "--states=all", f"--jobs={self.job_id}", "--format=%T"
                ).strip()
        except SlurmError as error:
            raise NotRunError(str(error)) from error
        if state not in ("RUNNING", "NODE_FAIL"):
            raise NotRunError(f"job {self.job_id} was ended from outside ({state})")


def is_preemption_on() -> bool:
    return running_config.setting("PreemptMode") != "OFF"


@contextmanager
def allocate(request: AllocationRequest, stop: Event) -> Iterator[Allocation]:
    if request.could_preempt:
        _wait_until_idle(request, stop)
    if stop.is_set():
        raise NotRunError("interrupted")
    salloc = Salloc(partial(_start, _salloc_argv(request), request.user))
    try:
        deadline = time.monotonic() + request.wait_s + _NODE_START_S
        while salloc.is_waiting():
            if stop.wait(_POLL_S) or time.monotonic() > deadline:
                raise NotRunError("the job did not start")
        if not salloc.job_id:
            raise NotRunError(salloc.error)
        yield Allocation(salloc.job_id, request, stop)
    finally:
        salloc.end(_KILL_WAIT_S)


def cancel_ours_in(reservation: str) -> None:
    """Our jobs outlive their salloc only if its host goes down."""
    with suppress(SlurmError):
        run_slurm("scancel", f"--name={JOB_NAME}", f"--reservation={reservation}")


def account_of(user: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(user)
    except KeyError:
        raise UserError(f"There is no user {user} to run jobs as. Correct benchmark_user.") from None


def _wait_until_idle(request: AllocationRequest, stop: Event) -> None:
    """No option stops a job from preempting others, so submit it only when its nodes are idle."""
    deadline = time.monotonic() + request.wait_s
    while True:
        with USING_FILES:
            if all(node.state == "IDLE" for node in read_nodes(*request.hosts).values()):
                return
        if time.monotonic() > deadline or stop.wait(_IDLE_POLL_S):
            raise NotRunError("busy with a job that the benchmark might preempt")


def _salloc_argv(request: AllocationRequest) -> list[str]:
    options = {
        "job-name": JOB_NAME,
        "nodelist": ",".join(request.hosts),
        "nodes": len(request.hosts),
        "ntasks-per-node": min(request.gpus, request.cpus or request.gpus) or 1,
        "gres": request.gpus and f"gpu:{request.gpus}",
        "time": math.ceil(request.time_limit_s / 60) + 1,  # in case the steps' own limits fail
        "immediate": request.wait_s,
        "partition": ",".join(request.partitions),
        "reservation": request.reservation,
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value]
    return ["salloc", *flags, "--exclusive", "--mem=0", "--no-bell", *COMMAND]


def _start(argv: Sequence[str], user: str, **streams: Any) -> subprocess.Popen[bytes]:
    """The job does not inherit the caller's environment, and Ctrl-C does not reach it."""
    account = account_of(user)
    env = {name: value for name, value in environment().items() if name == "PATH" or name.startswith("SLURM_CONF")}
    env.update(HOME=account.pw_dir, USER=user, LOGNAME=user)
    if account.pw_uid != os.getuid():
        streams.update(user=user, group=account.pw_gid, extra_groups=os.getgrouplist(user, account.pw_gid))
    try:
        return subprocess.Popen(argv, env=env, cwd="/", start_new_session=True, **streams)
    except OSError as error:
        raise NotRunError(f"{argv[0]} cannot be run: {error.strerror}") from error


def _wait_or_kill(process: subprocess.Popen[bytes]) -> None:
    try:
        process.wait(_KILL_WAIT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
