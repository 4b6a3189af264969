"""Refuse a change after which Slurm's two controllers would not work as a pair."""

from __future__ import annotations

from collections.abc import Collection, Iterator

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
    elif cluster.standby and cluster.accounting and before[:1] == after[1:2]:
        yield f"{before[0]} has Slurm's database, so it must stay the first host of the group slurm_controller."
    for name in sorted({short_name(name) for name in answering}.intersection(before[1:]) - set(after)):
        yield (
            f"{name} leaves SlurmctldHost, but its slurmctld still runs, and could take over. "
            "First run there: systemctl disable --now slurmctld gpufleet-controller"
        )
