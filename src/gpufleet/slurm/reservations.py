"""Read reservations, and create gpufleet's own, which keep users' jobs off a node."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gpufleet.common.hostlist import expand
from gpufleet.errors import UserError
from gpufleet.slurm.command import run_slurm

FOR_MAINTENANCE = "MAINT,IGNORE_JOBS,OVERLAP"  # it also keeps away the jobs of other reservations


def nodes_of(name: str) -> list[str]:
    fields = _read_all().get(name)
    if fields is None or fields.get("State") != "ACTIVE":
        raise UserError(f"No reservation {name} is active now. See: scontrol show reservation")
    return _nodes_in(fields)


def starting_with(prefix: str) -> dict[str, list[str]]:
    """The nodes of each reservation whose name starts so."""
    return {name: _nodes_in(fields) for name, fields in _read_all().items() if name.startswith(prefix)}


def exists(name: str) -> bool:
    return name in _read_all()


def create(name: str, hosts: Iterable[str], user: str, minutes: int | str, flags: str = "IGNORE_JOBS") -> None:
    """It starts at once. Jobs that already run on the nodes continue."""
    terms = [f"Nodes={','.join(hosts)}", f"Users={user}", "StartTime=now", f"Duration={minutes}", f"Flags={flags}"]
    run_slurm("scontrol", "create", "reservation", f"ReservationName={name}", *terms)


def create_for_maintenance(name: str, node: str) -> None:
    """It has no end, and may overlap other reservations."""
    if not exists(name):
        create(name, [node], "root", "infinite", FOR_MAINTENANCE)


def prolong(name: str, minutes: int) -> None:
    run_slurm("scontrol", "update", f"ReservationName={name}", f"EndTime=now+{minutes}minutes")


def set_nodes(name: str, hosts: Iterable[str]) -> None:
    run_slurm("scontrol", "update", f"ReservationName={name}", f"Nodes={','.join(hosts)}")


def delete(name: str) -> None:
    """Slurm refuses while a job uses it."""
    if exists(name):
        run_slurm("scontrol", "delete", f"ReservationName={name}")


def _nodes_in(fields: dict[str, str]) -> list[str]:
    return expand(fields.get("Nodes", "").replace("(null)", ""))


def _read_all() -> dict[str, dict[str, str]]:
    lines = run_slurm("scontrol", "--oneliner", "show", "reservation").splitlines()
    records = [dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", line))) for line in lines]
    return {fields["ReservationName"]: fields for fields in records if "ReservationName" in fields}
