"""How fast a simulated node's links and disks are, and the faults that only a benchmark finds.

Jobs that share a few cores would measure each other. So the kernel caps every healthy link and disk far below
what the machine can do, and a fault lowers the cap.
"""

from __future__ import annotations

import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

RAILS = ("mlx5_0", "mlx5_1")
PORTS_PER_RAIL = 256
HANG = Path("/run/lab-nccl-hang")
WRONG_VALUES = Path("/run/lab-nccl-wrong-values")
ON_SOCKETS = Path("/run/lab-nccl-on-sockets")

_RAIL_BYTES_S = 5_000_000
_NVLINK_BYTES_S = 10_000_000  # per rail's ports, on the loopback device
_DISK_BYTES_S = 30_000_000
_FIREWALL_TABLE = "inet lab_cut_links"
_BLKIO = Path("/run/lab-blkio")


def first_port(rail: int) -> int:
    """A rail is a block of TCP ports. Only these are shaped, so ssh, apt and Slurm run at full speed."""
    return 0x7000 + rail * PORTS_PER_RAIL


def reset() -> None:
    for device, bytes_s in (("eth0", _RAIL_BYTES_S), ("lo", _NVLINK_BYTES_S)):
        _shape(device, bytes_s)
    _run("nft", "-f", "-", stdin=f"add table {_FIREWALL_TABLE}\ndelete table {_FIREWALL_TABLE}\n")
    for fault in (HANG, WRONG_VALUES, ON_SOCKETS):
        fault.unlink(missing_ok=True)
    try:
        _cap_disks(_DISK_BYTES_S)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"This machine cannot cap a node's disk, so fio's figures will vary: {error}", file=sys.stderr)


def _slow_link(_: str) -> None:
    """Every rail sends at a third of its rate."""
    _run("tc", "-batch", "-", stdin="".join(_slow_class(rail) for rail in range(len(RAILS))))


def _slow_rail(name: str) -> None:
    """One rail sends at a third of its rate: slow-rail:mlx5_0 (default: mlx5_1)."""
    if name and name not in RAILS:
        sys.exit(f"There is no rail {name}. Use one of {', '.join(RAILS)}.")
    _run("tc", "-batch", "-", stdin=_slow_class(RAILS.index(name or RAILS[-1])))


def _slow_disk(_: str) -> None:
    """The disk reads and writes at a quarter of its rate."""
    _cap_disks(_DISK_BYTES_S // 4)


def _cut_link(peer: str) -> None:
    """Collectives cannot reach one other node, while Slurm still can: cut-link:gpu4."""
    try:
        address = socket.gethostbyname(peer) if peer else sys.exit("Name the other node, as in cut-link:gpu4.")
    except OSError:
        sys.exit(f"This node knows no host {peer}. Name another GPU node, and run site.yml first.")
    ports = f"{first_port(0)}-{first_port(len(RAILS)) - 1}"
    rules = (
        f"add table {_FIREWALL_TABLE}",
        f"add chain {_FIREWALL_TABLE} input {{ type filter hook input priority -10; }}",
        f"add rule {_FIREWALL_TABLE} input ip saddr {address} tcp dport {ports} drop",
        f"add rule {_FIREWALL_TABLE} input ip saddr {address} tcp sport {ports} drop",
    )
    _run("nft", "-f", "-", stdin="\n".join(rules) + "\n")


def _hang(_: str) -> None:
    """Every collective that the node takes part in waits for ever."""
    HANG.touch()


def _wrong_values(_: str) -> None:
    """The node flips a bit in every message of a collective."""
    WRONG_VALUES.touch()


def _on_sockets(_: str) -> None:
    """NCCL finds no RDMA device and falls back to TCP, which works only with nodes that did the same."""
    ON_SOCKETS.touch()


FAULTS: dict[str, Callable[[str], None]] = {
    "slow-link": _slow_link,
    "slow-rail": _slow_rail,
    "slow-disk": _slow_disk,
    "cut-link": _cut_link,
    "nccl-hang": _hang,
    "nccl-on-sockets": _on_sockets,
    "wrong-values": _wrong_values,
}


def _shape(device: str, bytes_s: int) -> None:
    """What no filter matches passes the queue unshaped."""
    is_new = "htb 1:" not in _run("tc", "qdisc", "show", "dev", device)
    commands = [f"qdisc add dev {device} root handle 1: htb\n"] if is_new else []
    for rail in range(len(RAILS)):
        commands.append(_rate_class(device, rail, bytes_s))
        if is_new:
            ports = f"match ip dport {first_port(rail)} {0x10000 - PORTS_PER_RAIL:#x}"
            commands.append(f"filter add dev {device} parent 1: protocol ip u32 {ports} flowid 1:{rail + 1}\n")
    _run("tc", "-batch", "-", stdin="".join(commands))


def _rate_class(device: str, rail: int, bytes_s: int) -> str:
    rate = f"rate {bytes_s}bps burst 32k cburst 32k quantum 60000"
    return f"class replace dev {device} parent 1: classid 1:{rail + 1} htb {rate}\n"


def _slow_class(rail: int) -> str:
    return _rate_class("eth0", rail, _RAIL_BYTES_S // 3)


def _cap_disks(bytes_s: int) -> None:
    """A container cannot tell which disk lies under its root, so it caps its own use of them all."""
    disks = [
        (disk / "dev").read_text().strip()
        for disk in Path("/sys/block").iterdir()
        if (disk / "dev").exists() and not disk.name.startswith(("loop", "ram", "zram"))
    ]
    if Path("/sys/fs/cgroup/cgroup.controllers").exists():
        limits = [f"IO{way}BandwidthMax=/dev/block/{disk} {bytes_s}" for disk in disks for way in ("Read", "Write")]
        _run("systemctl", "set-property", "--runtime", "system.slice", *limits)
        return
    if not _BLKIO.is_mount():
        _BLKIO.mkdir(exist_ok=True)
        _run("mount", "-t", "cgroup", "-o", "blkio", "blkio", str(_BLKIO))
    for limit in _BLKIO.rglob("blkio.throttle.*_bps_device"):  # in cgroup v1, no group inherits a limit
        for disk in disks:
            limit.write_text(f"{disk} {bytes_s}")


def _run(*argv: str, stdin: str = "") -> str:
    return subprocess.run(argv, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout
