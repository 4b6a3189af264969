"""A node's own kernel log, /proc and /sys. The real ones belong to the machine that runs the lab."""

from __future__ import annotations

import time
import uuid

from simulator.machine import ROOT, Machine, write

_LOG = ROOT / "kmsg"
_WARNING = 4
_COUNTERS = ("symbol_error", "port_rcv_errors", "link_downed", "link_error_recovery", "port_xmit_data")
_BOOT_MESSAGES = (
    "Linux version 6.1.0-simulated (lab@gpufleet) #1 SMP PREEMPT_DYNAMIC",
    "mce: CPU supports 20 MCE banks",
    "r8169 0000:02:00.0 eth9: RTL8168h/8111h, 02:00:00:00:00:09, XID 541, IRQ 130",
    "mlx5_core 0000:1a:00.0 ens1np0: Link down",
    "mlx5_core 0000:1a:00.0 ens1np0: Link up",
    "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64",
)


def boot() -> None:
    """The log goes first, so that the old boot's faults are never seen under the new boot's id."""
    write(_LOG, "".join(f"6,{number},{number * 900_000},-;{text}\n" for number, text in enumerate(_BOOT_MESSAGES)))
    write(ROOT / "proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")


def log(*messages: str) -> None:
    """Append records as /dev/kmsg gives them."""
    first, microseconds = _LOG.read_text().count("\n"), time.monotonic_ns() // 1000
    with _LOG.open("a") as file:
        file.writelines(f"{_WARNING},{number},{microseconds},-;{text}\n" for number, text in enumerate(messages, first))


def publish(machine: Machine) -> None:
    files = {
        "proc/meminfo": f"MemTotal:       {machine.memory_mb * 1024} kB",
        "sys/devices/system/cpu/online": f"0-{machine.cpus - 1}",
    }
    for cpu in range(machine.cpus):
        topology = f"sys/devices/system/cpu/cpu{cpu}/topology"
        files |= {f"{topology}/physical_package_id": "0", f"{topology}/thread_siblings_list": str(cpu)}
    for gpu in machine.gpus:
        device = f"sys/bus/pci/devices/0000:{gpu.bus}:00.0"
        files |= {f"{device}/vendor": "0x10de", f"{device}/class": "0x030200"}
    for number, port in enumerate(machine.ports):
        folder = f"sys/class/infiniband/mlx5_{number}/ports/1"
        files |= {
            f"{folder}/state": "4: ACTIVE" if port.is_up else "1: DOWN",
            f"{folder}/phys_state": "5: LinkUp" if port.is_up else "2: Polling",
            f"{folder}/rate": f"{port.rate_gbps} Gb/sec ({port.rate_gbps // 100}X NDR)",
            f"{folder}/link_layer": "InfiniBand",
            **{f"{folder}/counters/{counter}": "0" for counter in _COUNTERS},
        }
    for name, text in files.items():
        write(ROOT / name, f"{text}\n")
