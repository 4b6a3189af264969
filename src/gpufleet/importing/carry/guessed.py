"""Without slurm.conf, the nodes are those that the other files name."""

from __future__ import annotations

from gpufleet.hostlist import expand
from gpufleet.importing.carry import devices
from gpufleet.importing.read.original import Original
from gpufleet.importing.read.recognition import GRES, TOPOLOGY
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.setup.node import is_name

# Stands for the nodes that the admin will add, where no file names any.
UNNAMED = ""


def conf(original: Original) -> Conf:
    pairs = [pair for kind in (GRES, TOPOLOGY) for line in original.lines(kind) for pair in line.pairs]
    names = [name for key, value in pairs if key.lower() in ("nodename", "nodes") for name in expand(value)]
    names += [name for check in original.checks for name in check.named_hosts()]
    resources = ",".join(value for key, value in pairs if key.lower() == "name")
    found = Conf(nodes={name: {"gres": resources} for name in [*filter(is_name, names)] or [UNNAMED]})
    listed = devices.read(original, found)
    for name, node in found.nodes.items():
        gpus = (("gpu", entry.get("type"), str(devices.count_in(entry))) for entry in listed.gpu_entries(name))
        others = (resource for resource in resources.split(",") if resource.lower() != "gpu")
        node["gres"] = ",".join([*(":".join(filter(None, gpu)) for gpu in gpus), *others])
    return found
