"""The lines of NCCL 2.22's own log that tell its settings and its network, as NCCL_DEBUG asks for them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from simulator.machine import ROOT, Machine
from simulator.throughput import RAILS

from nccl_tests.table import Device

_PEER_MEMORY = ROOT / "sys/module/nvidia_peermem/version"
_DEFAULT_SUBSYSTEMS = "INIT,ENV"


def start_up(rank: int, devices: Sequence[Device], rails: Sequence[int], on_sockets: bool) -> str:
    if os.environ.get("NCCL_DEBUG", "").upper() not in ("INFO", "TRACE"):
        return ""
    wanted, own = set(os.environ.get("NCCL_DEBUG_SUBSYS", _DEFAULT_SUBSYSTEMS).upper().split(",")), devices[rank]
    return "".join(
        f"{own.host}:{own.pid}:{own.pid} [{own.number}] NCCL INFO {message}\n"
        for subsystems, message in _messages(rank, devices, rails, on_sockets)
        if wanted & {"ALL", *subsystems.split()}
    )


def _messages(
    rank: int, devices: Sequence[Device], rails: Sequence[int], on_sockets: bool
) -> Iterator[tuple[str, str]]:
    network = "Socket" if on_sockets else "IB"
    is_direct = not on_sockets and (_PEER_MEMORY.exists() or Machine.load().has_open_driver)
    if "NCCL_IB_HCA" in os.environ:
        yield "NET ENV", f"NCCL_IB_HCA set to {os.environ['NCCL_IB_HCA']}"
    if on_sockets:
        yield "INIT NET", "NET/IB : No device found."
        yield "INIT NET", "NET/Socket : Using [0]eth0:192.0.2.1<0>"
    else:
        ports = " ".join(f"[{number}]{RAILS[rail]}:1/IB" for number, rail in enumerate(rails))
        yield "INIT NET", f"NET/IB : Using {ports} [RO]; OOB eth0:192.0.2.1<0>"
    yield "INIT", f"Using network {network}"
    nodes = len({device.host for device in devices})
    yield "INIT", f"comm 0x5500 rank {rank} nRanks {len(devices)} nNodes {nodes} localRanks {len(devices) // nodes}"
    if "NCCL_ALGO" in os.environ:
        yield "ENV", f"NCCL_ALGO set by environment to {os.environ['NCCL_ALGO']}"
    via = f"via NET/{network}/0{'/GDRDMA' if is_direct else ''}"
    own = f"{rank}[{devices[rank].number}]"
    before, after = (rank - 1) % len(devices), (rank + 1) % len(devices)
    if devices[before].host != devices[rank].host:
        yield "INIT NET", f"Channel 00/0 : {before}[{devices[before].number}] -> {own} [receive] {via}"
    way = "via P2P/CUMEM" if devices[after].host == devices[rank].host else f"[send] {via}"
    yield "INIT NET", f"Channel 00/0 : {own} -> {after}[{devices[after].number}] {way}"
    yield "INIT", "Connected all rings"
