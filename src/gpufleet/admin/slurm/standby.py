"""Refuse a change after which Slurm's two controllers would not work as a pair."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from gpufleet.admin.slurm.cluster import Cluster
from gpufleet.common.hostlist import short_name
from gpufleet.slurm.conf.model import Conf


def refusals(cluster: Cluster, old: Conf, new: Conf, answering: Collection[str]) -> Iterator[str]:
    """`answering` are the controllers of the `old` file whose slurmctld is up."""
    before, after = ([short_name(name) for name in conf.controller_names] for conf in (old, new))
    if cluster.standby and after[:2] != (pair := list(map(short_name, cluster.controller_hosts))):
        yield (
            f"SlurmctldHost in slurm_settings must begin with {' and '.join(pair)}, in the order of the group "
            "slurm_controller. Correct it, or remove it."
        )
    elif cluster.accounting and _changes_roles(before, after):
        yield (
            f"{before[0]} has Slurm's database, so it must stay the first host of the group slurm_controller. "
            "If it is lost, see docs/rebuild.md."
        )
    for name in sorted({short_name(name) for name in answering}.intersection(before[1:]) - set(after)):
        yield (
            f"{name} leaves SlurmctldHost, but its slurmctld still runs, and could take over. "
            "First run there: systemctl disable --now slurmctld gpufleet-controller"
        )


def split_by_limit(controllers: Collection[str], in_run: Collection[str]) -> Iterator[str]:
    """For a run that changes Slurm's files. A slurmctld ends each job whose partition its own files lack."""
    if len(left_out := [host for host in controllers if host not in in_run]) == len(controllers) - 1 > 0:
        yield f"This run changes Slurm's files, and both controllers must have the same. Add {left_out[0]} to --limit."


def unequal_releases(cluster: Cluster, facts: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """`facts` lack a standby that the run does not reach. A release is empty if it is not known yet."""
    first, second = (facts.get(host or "", {}).get("release") for host in (cluster.controller, cluster.standby))
    if first and second and first != second:
        yield (
            f"Slurm would be {first[0]}.{first[1]:02} on {cluster.controller}, and {second[0]}.{second[1]:02} on "
            f"{cluster.standby}. The older could not read the other's state. Install one release on both: "
            "docs/upgrade.md."
        )


def _changes_roles(before: list[str], after: list[str]) -> bool:
    """Whether a backup becomes the primary, or the primary a backup."""
    return before[:1] != after[:1] and not (set(after[:1]).isdisjoint(before) and set(before[:1]).isdisjoint(after))
