"""Read, drain, reboot and resume nodes. It parses scontrol's text, which changes less often than its JSON."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from gpufleet.common.hostlist import expand, fold
from gpufleet.slurm.command import number_in, run_slurm

MAX_REASON_CHARACTERS = 250

_STAMP = re.compile(r" \[[^\[\]]*@[^\[\]@]*\]$")  # [user@time]
_REASON = re.compile(r"\n {3}Reason=(.*)((?:\n {10}.*)*)")
_FREE_TEXT = re.compile(r"\n {3}(?:OS|Reason|Comment|Extra)=.*(?:\n {10}.*)*")
_FIELD = re.compile(r" (State|Partitions|Gres|CPUTot|BootTime|NodeHostName|LastBusyTime)=(\S*)")
_GPU_COUNT = re.compile(r"(?:^|,)gpu(?::[^:,]+)*:([0-9]+)(?=,|$)")
# Slurm itself appends these when a drained node reboots.
_SLURM_REMARKS = re.compile(
    r"(?: : (?:reboot (?:ASAP|requested|issued|timed out|complete)|not responding|node unexpectedly rebooted))*",
    re.IGNORECASE,
)
_JOB_IN_REASON = re.compile(r" \((?:JobId|StepId)=[^()]*\)")  # 25.05 adds it to "Kill task failed"
_UNKILLABLE = re.compile(f"Kill task failed(?:{_JOB_IN_REASON.pattern})?")
# How Slurm's own reasons begin. The user in [user@time] does not help: slurmd drains as root, like an admin.
_SLURM_REASON = re.compile(
    r"Not responding|Node unexpectedly rebooted|ResumeTimeout reached|NO NETWORK ADDRESS FOUND"
    r"|(?:Reboot ASAP : |reboot (?:requested|issued) : )*reboot timed out"
    r"|Kill task failed|(?:Prolog|Epilog|Job env setup) error|Prolog/Epilog failure|batch job complete failure"
    r"|Duplicate jobid|SlurmdSpoolDir is full|switch_g_job_postfini failed|Bad core count|CoreSpec differ"
    r"|Low (?:CPUs|RealMemory|TmpDisk|socket\*core)|gres/\S+ |Could not unpack gres data"
    r"|Reported (?:active|available) features|RestrictedCoresPerGPU"
)
_REBOOTING = frozenset({"REBOOT_REQUESTED", "REBOOT_ISSUED"})
_POWERED_DOWN = frozenset({"POWERING_DOWN", "POWERED_DOWN"})
_NOT_PINGED = _POWERED_DOWN | {"POWERING_UP"}
_UNAVAILABLE = frozenset({"NOT_RESPONDING", "INVALID_REG", "MAINTENANCE"}) | _REBOOTING


@dataclass(frozen=True)
class Node:
    name: str
    state: str = "IDLE"  # or ALLOCATED, MIXED, DOWN, FUTURE, ERROR, UNKNOWN
    flags: frozenset[str] = frozenset()  # DRAIN, RESERVED, NOT_RESPONDING, POWERED_DOWN, ...
    reason: str = ""  # without the [user@time] that scontrol adds
    partitions: tuple[str, ...] = ()
    gres: str = ""  # like gpu:h100:8(S:0-1)
    cpus: int = 0
    booted_at: int = 0  # seconds since 1970; 0 if Slurm does not know
    host_name: str = ""
    idle_since: int = field(default=0, compare=False)  # SuspendTime counts from here

    @property
    def gpus(self) -> int:
        return _gpus_in(self.gres)

    @property
    def full_state(self) -> str:
        return "+".join([self.state, *sorted(self.flags)])

    @property
    def is_drained(self) -> bool:
        """Jobs may still be running on it."""
        return "DRAIN" in self.flags

    @property
    def is_out_of_service(self) -> bool:
        """A person, a program or Slurm has drained it or set it down, and `reason` says why."""
        return self.is_drained or "FAIL" in self.flags or self.state in ("DOWN", "ERROR", "FUTURE")

    @property
    def is_taken_out_by_slurm(self) -> bool:
        """It gets no jobs, and no person or program has asked for that. Sleeping and rebooting do not count."""
        if self.is_out_of_service and self.reason:
            return _SLURM_REASON.match(self.reason) is not None
        if self.is_rebooting or self.state == "FUTURE":
            return False
        return self.state in ("DOWN", "ERROR") or bool(self.flags & {"NOT_RESPONDING", "INVALID_REG"})

    @property
    def has_unkillable_task(self) -> bool:
        """slurmd then drains the node, and overwrites any earlier reason."""
        found = _UNKILLABLE.match(self.reason)
        return bool(found and self.is_out_for(found[0]))

    @property
    def is_rebooting(self) -> bool:
        return bool(self.flags & _REBOOTING)

    @property
    def was_left_down(self) -> bool:
        """It is back from `scontrol reboot nextstate=DOWN`."""
        return self.reason.endswith(" : reboot complete")

    @property
    def is_powered_down(self) -> bool:
        """Also true while it powers down. This is only Slurm's record: Slurm never asks the node."""
        return bool(self.flags & _POWERED_DOWN)

    @property
    def is_waking(self) -> bool:
        return "POWERING_UP" in self.flags

    @property
    def failed_to_wake(self) -> bool:
        return self.state == "DOWN" and "ResumeTimeout reached" in self.reason

    @property
    def is_reserved(self) -> bool:
        return bool(self.flags & {"RESERVED", "MAINTENANCE"})

    @property
    def is_usable(self) -> bool:
        """It accepts jobs, now or after its current jobs."""
        return not (self.is_out_of_service or self.flags & _UNAVAILABLE or self.state == "UNKNOWN")

    @property
    def is_awaited(self) -> bool:
        """slurmctld has just started. The node will be usable when it registers, or else gets NOT_RESPONDING."""
        return self.state == "UNKNOWN" and not (self.is_out_of_service or self.flags & _UNAVAILABLE)

    @property
    def has_registered(self) -> bool:
        """Its slurmd answers, and its hardware matches slurm.conf."""
        return not self.flags & {"NOT_RESPONDING", "INVALID_REG"}

    @property
    def is_idle(self) -> bool:
        """No job is on it. It may also be drained."""
        return self.state == "IDLE" and "COMPLETING" not in self.flags

    def is_out_for(self, reason: str) -> bool:
        """Only Slurm may have added to the reason. If a person has added even one word, the drain is theirs."""
        return (
            self.is_out_of_service
            and self.reason.startswith(reason)
            and _SLURM_REMARKS.fullmatch(self.reason, len(reason)) is not None
        )


def read_nodes(*names: str) -> dict[str, Node]:
    """The named nodes, or all of them, in one call to slurmctld."""
    selection = [",".join(names)] if names else []
    return parse_nodes(run_slurm("scontrol", "--all", "show", "node", *selection, env={"SLURM_TIME_FORMAT": "%s"}))


def parse_nodes(text: str) -> dict[str, Node]:
    return {node.name: node for node in map(_parse_node, f"\n{text}".split("\nNodeName=")[1:])}


@lru_cache(maxsize=256)  # thousands of nodes have the same text
def _gpus_in(gres: str) -> int:
    return sum(map(int, _GPU_COUNT.findall(re.sub(r"\([^)]*\)", "", gres))))


def _parse_node(record: str) -> Node:
    # Reversed, so that the first field with a name wins. A comment of several lines can imitate one, but comes last.
    fields = dict(reversed(_FIELD.findall(_FREE_TEXT.sub("", record))))
    state, *flags = fields.get("State", "UNKNOWN").split("+")
    if _NOT_PINGED.intersection(flags):  # NOT_RESPONDING is then left over from a resume, and means nothing
        flags = [flag for flag in flags if flag != "NOT_RESPONDING"]
    reason = _REASON.search(record)
    return Node(
        name=record.split(maxsplit=1)[0],
        state=state,
        flags=frozenset(flags),
        reason=_STAMP.sub("", reason[1]) + reason[2].replace("\n" + " " * 10, "\n") if reason else "",
        partitions=tuple(filter(None, fields.get("Partitions", "").split(","))),
        gres=fields.get("Gres", "").replace("(null)", ""),
        cpus=number_in(fields.get("CPUTot", "")),
        booted_at=number_in(fields.get("BootTime", "")),
        host_name=fields.get("NodeHostName", ""),
        idle_since=number_in(fields.get("LastBusyTime", "")),
    )


def jobs_on(names: Iterable[str]) -> list[str]:
    return run_slurm("squeue", "--all", "--noheader", f"--nodelist={fold(names)}", "--format=%i").split()


def jobs_waiting_for(names: Iterable[str]) -> list[str]:
    """The pending jobs that request one of the nodes by name. Slurm cancels them when the node leaves slurm.conf."""
    wanted = set(names)
    lines = run_slurm("squeue", "--all", "--noheader", "--states=PENDING", "--format=%i|%n").splitlines()
    return [job for job, _, asked in (line.partition("|") for line in lines) if wanted.intersection(expand(asked))]


def without_job(reason: str) -> str:
    return _JOB_IN_REASON.sub("", reason)


def as_reason(text: str) -> str:
    """Make one line that Slurm stores unchanged, and that is safe for parsers of `sinfo` and `sacctmgr -P`."""
    plain = "".join(character if character.isprintable() and character not in "\"'`\\|" else " " for character in text)
    return " ".join(plain.split())[:MAX_REASON_CHARACTERS].rstrip()


def drain(name: str, reason: str) -> None:
    """Running jobs continue. This replaces any earlier reason, so read the node first."""
    run_slurm("scontrol", "update", f"NodeName={name}", "State=DRAIN", f"Reason={as_reason(reason)}")


def restore_drain(name: str, reason: str) -> None:
    """Put back a reason that Slurm has shown, letter for letter. scontrol removes one pair of quotes."""
    run_slurm("scontrol", "update", f"NodeName={name}", "State=DRAIN", f'Reason="{reason}"')


def reboot(name: str) -> None:
    """Slurm waits until no job is left. With ASAP or nextstate, the node could come back without its drain."""
    run_slurm("scontrol", "reboot", name)


def cancel_reboot(name: str) -> None:
    """Slurm refuses once it has issued the reboot."""
    run_slurm("scontrol", "cancel_reboot", name)


def resume(name: str) -> None:
    """Clears DOWN as well as DRAIN, whoever set them, so read the node first."""
    run_slurm("scontrol", "update", f"NodeName={name}", "State=RESUME")


def power_up(names: Iterable[str]) -> None:
    run_slurm("scontrol", "update", f"NodeName={fold(names)}", "State=POWER_UP")


def power_down(names: Iterable[str]) -> None:
    """Slurm waits until the node has no job, and then clears its drain. See `restore_after_power_down`."""
    run_slurm("scontrol", "update", f"NodeName={fold(names)}", "State=POWER_DOWN")


def restart_idle_time(names: Iterable[str]) -> None:
    """Slurm refuses it for a node that has a job. It would clear a drain, so read the node first."""
    run_slurm("scontrol", "update", f"NodeName={fold(names)}", "State=IDLE")
