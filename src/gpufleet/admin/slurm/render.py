"""Write Slurm's configuration files from roles/slurm/files/*.yml and the inventory."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from gpufleet.admin import shipped
from gpufleet.admin.slurm import power
from gpufleet.admin.slurm.cluster import Cluster
from gpufleet.admin.slurm.node import Node
from gpufleet.admin.slurm.partitions import Partition
from gpufleet.admin.slurm.settings import INCLUDE, SlurmSettings, checked_settings, merged
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold, natural_key
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.model import HEADER
from gpufleet.slurm.setup.access import PAM_MARK
from gpufleet.slurm.setup.distributions import System

TOP_SWITCH = "gpufleet-top"
_FIRST_WITH_SEVERAL_SCRIPTS = (24, 5)


@functools.cache
def role_settings(name: str) -> SlurmSettings:
    """gpufleet's own settings, from roles/slurm/files/NAME.yml."""
    path = f"roles/slurm/files/{name}.yml"
    return checked_settings(shipped.load(path), path, {})


def render(cluster: Cluster, system: System, release: Sequence[int] = ()) -> dict[str, str]:
    """Returns the files by name, the same for every host. `system` and Slurm's `release` are the controller's.

    Where `cluster.access` has None, the files get the values for a new cluster.
    """
    _refuse_several_scripts(cluster.settings, release)
    members = {partition.name: [node.name for node in partition.nodes] for partition in cluster.partitions}
    saving, node_sets = power.rendered(cluster.power_saving, members, release) if cluster.power_saving else ({}, [])
    settings, records, includes = _split_by_position(cluster.settings)
    files = {
        "slurm.conf": [
            *([] if cluster.access.pam_adopt is False else [PAM_MARK]),
            *merged({**_settings(cluster, system), **saving}, settings),
            "",
            *_node_lines(cluster.nodes, lambda node: (node.definition,)),
            *records,
            *node_sets,
            "",
            *(_partition_line(partition, cluster) for partition in cluster.partitions),
            *includes,
        ],
        "cgroup.conf": merged(role_settings("cgroup.conf"), cluster.cgroup_settings),
        "gres.conf": [
            f"AutoDetect={'off' if cluster.gpu_autodetect == 'none' else cluster.gpu_autodetect}",
            *_node_lines(cluster.nodes, lambda node: node.devices),
        ],
    }
    if cluster.nodes[0].switches:
        files["topology.conf"] = list(switch_lines({node.name: node.switches for node in cluster.nodes}))
    ours = {name: lines for name, lines in files.items() if name not in cluster.kept_files}
    return {name: HEADER + "".join(f"{line}\n" for line in lines) for name, lines in ours.items()}


def _refuse_several_scripts(settings: SlurmSettings, release: Sequence[int]) -> None:
    for key, value in settings.items():
        is_script = key.lower() in keys.REPEATED - {"slurmctldhost"}
        if is_script and "\n" in (value or "") and () < tuple(release) < _FIRST_WITH_SEVERAL_SCRIPTS:
            raise UserError(
                f"slurm_settings: {key} lists several programs, and Slurm before 24.05 would run only the last. "
                "Name one, or a pattern such as /etc/slurm/scripts/*."
            )


def _split_by_position(settings: SlurmSettings) -> tuple[SlurmSettings, list[str], list[str]]:
    """Returns plain keys, lines about nodes, and Include. Include goes last, so its DEFAULT lines affect nothing."""
    records = {key: value for key, value in settings.items() if key.lower() in keys.RECORDS}
    includes = {key: value for key, value in settings.items() if key.lower() == INCLUDE}
    plain = {key: value for key, value in settings.items() if key not in {**records, **includes}}
    return plain, merged({}, records), merged({}, includes)


def _settings(cluster: Cluster, system: System) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "ClusterName": cluster.name,
        "SlurmctldHost": "\n".join(cluster.controller_hosts),
        "StateSaveLocation": system.state_folder,
        "SlurmdSpoolDir": system.spool_folder,
        **role_settings("slurm.conf"),
        "TopologyPlugin": "topology/tree" if cluster.nodes[0].switches else None,
        "PrologFlags": None if cluster.access.pam_adopt is False else "Contain",
    }
    if cluster.accounting:
        gpus = {"gpu", *(f"gpu:{kind}" for node in cluster.nodes for kind, _ in node.resources.gpus if kind)}
        settings.update(
            role_settings("slurm.conf-accounting"),
            AccountingStorageHost=cluster.controller_hosts[0],
            AccountingStorageTRES=",".join(f"gres/{name}" for name in sorted(gpus)),
            AccountingStorageEnforce=cluster.access.enforcement or None,
        )
    return settings


def _node_lines(nodes: Iterable[Node], describe: Callable[[Node], tuple[str, ...]]) -> list[str]:
    """Nodes with the same description share their lines, in any order of the inventory."""
    alike = grouped((describe(node), node.name) for node in nodes)
    folded = {fold(names): texts for texts, names in alike.items()}
    return [f"NodeName={names} {text}" for names in sorted(folded, key=natural_key) for text in folded[names]]


def _partition_line(partition: Partition, cluster: Cluster) -> str:
    """The default CPUs per GPU and memory per CPU come from the smallest node, so a job fits on every node."""
    cpus_per_gpu = [node.resources.cpus_per_gpu for node in partition.nodes if node.resources.gpus]
    memory_per_cpu = min((node.resources.memory_per_cpu for node in partition.nodes), default=0)
    overridden = [key.lower() for key in (*cluster.settings, *partition.settings)]
    ours = {
        "PartitionName": partition.name,
        "Nodes": partition.listing or None,
        "Default": "YES" if partition.default else "NO",
        "DefCpuPerGPU": None if "defcpupergpu" in overridden else min(cpus_per_gpu, default=0) or None,
        # DefMemPerCPU, DefMemPerGPU and DefMemPerNode exclude each other.
        "DefMemPerCPU": None if any(key.startswith("defmemper") for key in overridden) else memory_per_cpu or None,
    }
    return " ".join(merged(ours, partition.settings))


def switch_lines(paths: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """`paths` has each node's switches. Leaves without a parent get a common one, so that jobs can span them."""
    children: dict[tuple[str, str], set[str]] = defaultdict(set)
    for node, switches in paths.items():
        path = switches if len(switches) > 1 else (TOP_SWITCH, *switches)
        children["Nodes", path[-1]].add(node)
        for parent, child in zip(path, path[1:]):
            children["Switches", parent].add(child)
    for kind, switch in sorted(children):
        yield f"SwitchName={switch} {kind}={fold(children[kind, switch])}"
