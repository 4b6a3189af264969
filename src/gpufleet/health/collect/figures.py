"""Measure the values of a hardware profile, for a draft of the inventory. The checks never use these."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpufleet.common.grouping import grouped
from gpufleet.common.process import ToolError
from gpufleet.errors import UserError
from gpufleet.findings import Status
from gpufleet.health.adapters import LINK_LAYERS
from gpufleet.health.collect.adapters import read_states
from gpufleet.health.collect.gpus import GpuProbe
from gpufleet.health.collect.host import memory_mb
from gpufleet.health.collect.live_host import Host
from gpufleet.health.judge import nvswitch
from gpufleet.health.parse import gpu_text
from gpufleet.health.settings import HealthSettings


def measure(request: Mapping[str, Any]) -> dict[str, Any]:
    """A profile's keys, and `cpus` and `gpu_model`. A key that does not apply to this node is left out."""
    host = Host(replace(HealthSettings.from_json(request), hardware=None, skip=("nvlink",), dcgm_level=0))
    try:
        return {**_cpus(host), "memory_mb": memory_mb(host.procfs), **_gpus(host), **_ports(host)}
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}") from error
    except ToolError as error:
        raise UserError(str(error)) from error


def gpu_type(model: str) -> str:
    """h100 for NVIDIA H100 80GB HBM3, and rtx_6000 for NVIDIA RTX 6000 Ada Generation."""
    found = re.search(r"\b(?:[a-z]+ (?=\d))?[a-z]*\d[a-z\d]*", model.lower().removeprefix("nvidia "))
    return found[0].replace(" ", "_") if found else ""


def _cpus(host: Host) -> dict[str, int]:
    """An offline CPU has no topology. It lowers `cpus`, but not the sockets, cores or threads."""
    folder = host.sysfs / "devices/system/cpu"
    threads = Counter(
        ((siblings.parent / "physical_package_id").read_text(), siblings.read_text())
        for siblings in folder.glob("cpu[0-9]*/topology/thread_siblings_list")
    )
    if not threads:
        raise UserError(f"{folder} shows no CPU's topology")
    cores = Counter(socket for socket, _ in threads)
    return {
        "cpus": sum(threads.values()),
        "sockets": len(cores),
        "cores_per_socket": max(cores.values()),
        "threads_per_core": max(threads.values()),
    }


def _gpus(host: Host) -> dict[str, Any]:
    """The worst GPU gives the values, so that a node with one bad link differs from the others."""
    probe = GpuProbe(host)
    problems = [finding.summary for finding in probe.findings() if finding.status in (Status.FAIL, Status.UNKNOWN)]
    if not probe.listing or not probe.listing.gpus:
        if problems:
            raise UserError(problems[0])
        return {"gpus": 0}
    gpus = probe.listing.gpus
    model = " and ".join(sorted({gpu.name for gpu in gpus if gpu.name}))
    listed = gpu_text.nvlinks(host.run("nvidia-smi", "nvlink", "-s").stdout)
    links = {each.gpu: each.active for each in listed}
    figures = {
        "gpus": len(gpus),
        "gpu_model": model or None,
        "pcie_width": min(filter(None, (gpu.pcie_max_width for gpu in gpus)), default=None),
        "nvlinks": min((links.get(gpu.index, 0) for gpu in gpus if not gpu.uses_mig), default=None),
        "fabric_manager": not host.run("systemctl", "is-active", nvswitch.SERVICE).exit_code,
    }
    return {key: value for key, value in figures.items() if value is not None}


def _ports(host: Host) -> dict[str, Any]:
    """Take the link layer with the most bandwidth, and count its ports at the most common rate or above."""
    ports = read_states(host.sysfs / "class/infiniband")
    by_layer = grouped((port.link_layer, int(port.rate_gbps or 0)) for port in ports if port.is_up)
    if not by_layer:
        return {"ports": 0}
    layer = max(by_layer, key=lambda layer: (sum(by_layer[layer]), layer))
    rates = by_layer[layer]
    usual = max(rates, key=lambda rate: (rates.count(rate), rate))
    figures = {"ports": sum(rate >= usual for rate in rates), "port_rate_gbps": usual}
    return {**figures, "link_layer": layer} if len(by_layer) > 1 and layer in LINK_LAYERS else figures
