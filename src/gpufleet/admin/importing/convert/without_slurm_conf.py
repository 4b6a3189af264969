"""Find the nodes without a slurm.conf, from the names in the other files."""

from __future__ import annotations

from gpufleet.admin.importing.convert import devices
from gpufleet.admin.importing.read.file_kinds import GRES, TOPOLOGY
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.slurm.node import is_name
from gpufleet.common.hostlist import expand
from gpufleet.slurm.conf.model import Conf

# If no file names a node, this placeholder represents the nodes that the admin will add.
UNNAMED = ""


def conf(original: Original) -> Conf:
    pairs = [pair for kind in (GRES, TOPOLOGY) for line in original.lines(kind) for pair in line.pairs]
    names = [name for key, value in pairs if key.lower() in ("nodename", "nodes") for name in expand(value)]
    names += [name for check in original.checks for name in check.named_hosts()]
    names = list(filter(is_name, names))
    # If the files name nodes, we cannot know which of them a line without NodeName is for.
    resources = "" if names else ",".join(value for key, value in pairs if key.lower() == "name")
    found = Conf(nodes={name: {"gres": resources} for name in names or [UNNAMED]})
    for name, entries in devices.read(original, found).entries.items():
        found.nodes[name]["gres"] = ",".join(_gres_of(entry) for entry in map(dict, entries) if "name" in entry)
    return found


def _gres_of(entry: dict[str, str]) -> str:
    return ":".join(filter(None, (entry["name"], entry.get("type"), str(devices.count_in(entry)))))
