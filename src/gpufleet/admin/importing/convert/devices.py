"""Convert gres.conf to slurm_gpu_autodetect and slurm_gres, and find the GPUs that the health check can expect."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping

from gpufleet.admin.importing.inventory import Variables, typed
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.importing.read.sources import GRES
from gpufleet.admin.slurm.node import devices_of
from gpufleet.common.hostlist import expand, fold
from gpufleet.slurm.conf import gres
from gpufleet.slurm.conf.gres import Entry
from gpufleet.slurm.conf.meaning import cores_of
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.conf.resources import gpus_in
from gpufleet.slurm.conf.syntax import lines
from gpufleet.slurm.conf.values import whole_number

_OF_NVIDIA, _OF_OTHERS = ("nvml", "nvidia"), ("rsmi", "oneapi", "nrt")
_NVIDIA_DEVICE = re.compile(r"/dev/nvidia[0-9]+")
_NOT_A_WHOLE_NVIDIA_GPU = re.compile(
    r"[0-9]g\.[0-9]+gb|mig|amd|radeon|instinct|^mi[0-9]|intel|pvc|gaudi", re.IGNORECASE
)


class Devices:
    def __init__(self, original: Original, conf: Conf) -> None:
        self.detection = ""  # for all nodes; empty for none
        rest = []
        for line in original.lines(GRES):
            if line.pairs[0][0].lower() == "autodetect":
                self.detection = line.pairs[0][1].lower().removesuffix("off")
            else:
                rest.append(line)
        self.entries = gres.entries_by_node(rest, conf)

    def detection_on(self, node: str) -> str:
        own = gres.meaning_of(self.entries[node])["autodetect"].lower()
        return (own or self.detection).removesuffix("off")

    def gpu_entries(self, node: str) -> list[dict[str, str]]:
        return [entry for entry in map(dict, self.entries[node]) if entry.get("name", "").lower() == "gpu"]


def why_kept(original: Original, devices: Devices) -> Message | None:
    """Returns the reason why the inventory cannot replace the hosts' gres.conf, if there is one."""
    first = original.lines(GRES)[0]
    if devices.detection not in ("", *_OF_NVIDIA, *_OF_OTHERS):
        return Message(first, f"slurm_gpu_autodetect does not support {devices.detection}")
    if original.conf.has_dynamic_nodes:
        return Message(first, "dynamic nodes use it too (MaxNodeCount)")
    if different := list(miscounted(original.conf, devices)):
        return Message(first, f"it does not match the GPUs of {fold(different)}")
    beginnings = {line.pairs[0][0].lower() for line in original.lines(GRES)}
    if "nodename" not in beginnings and _serves_unlike_nodes(original.conf, devices):
        return Message(first, "it names no node, and the nodes differ in their Gres or their cores")
    if "name" in beginnings and not any(devices.entries.values()):
        return Message(first, "it names no node, and no slurm.conf gives a node its resources")
    return None


def _serves_unlike_nodes(conf: Conf, devices: Devices) -> bool:
    """If so, the file may come from one node, and name types and cores that the others do not have."""
    served = [node for name, node in conf.nodes.items() if devices.entries[name]]
    return len({(node["gres"], cores_of(node)) for node in served}) > 1


def miscounted(conf: Conf, devices: Devices) -> Iterator[str]:
    """Lists the nodes whose number of GPUs differs between gres.conf and slurm.conf."""
    for name, node in conf.nodes.items():
        wanted = sum(count for _, count in gpus_in(node.get("gres", "")))
        if wanted and not devices.detection_on(name) and sum(map(count_in, devices.gpu_entries(name))) != wanted:
            yield name


def count_in(entry: Mapping[str, str]) -> int:
    return len(expand(entry.get("file", ""))) or whole_number(entry.get("count", "")) or 1


def variables(original: Original, entries: tuple[Entry, ...], stated_gres: str) -> Variables:
    """Returns no variable if gpufleet writes the same lines by default."""
    if gres.meaning_of(entries) == gres.meaning_of(_usual_entries(stated_gres)):
        return {}
    written = ({original.spelling(key): typed(value) for key, value in entry if value.strip()} for entry in entries)
    return {"slurm_gres": [entry for entry in written if {"Name", "AutoDetect"} & entry.keys()]}


@functools.cache
def _usual_entries(stated_gres: str) -> tuple[Entry, ...]:
    usual = lines("\n".join(devices_of(gpus_in(stated_gres))))
    return tuple(tuple((key.lower(), value) for key, value in line.pairs) for line in usual)


def are_whole_nvidia_gpus(devices: Devices, node: str, stated_gres: str) -> bool:
    """The health check counts with nvidia-smi, which misses other vendors' GPUs, MIG instances and fake devices."""
    if any(_NOT_A_WHOLE_NVIDIA_GPU.search(kind) for kind, _ in gpus_in(stated_gres)):
        return False
    if detection := devices.detection_on(node):
        return detection in _OF_NVIDIA
    files = (file for entry in devices.gpu_entries(node) for file in expand(entry.get("file", "none")))
    return all(map(_NVIDIA_DEVICE.fullmatch, files))
