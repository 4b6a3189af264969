"""QEMU's process and its monitor."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from labctl.shell import output_of
from labctl.vm import SHARED, STATE
from labctl.vm.image import Image

CONSOLE = STATE / "console.log"
SPARE_CARD = "spare"  # a PCIe device that nothing uses, to inject errors into

_QEMU = ("qemu-system-x86_64", "-nodefaults", "-display", "none", "-machine", "q35")
_KVM = ("-accel", "kvm", "-cpu", "host")
_EMULATION = ("-accel", "tcg,thread=multi", "-cpu", "qemu64")
_KVM_TRIAL_S = 10
_PID_FILE = STATE / "qemu.pid"
_MONITOR = STATE / "monitor"
# Both hosts have the same files, but only gpu1 reads the kernel's command line.
_UNITS_OF_GPU1 = ("srv-lab.mount", "nfs-server.service", "home.mount", "lab-ctl.service")
_KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off",
    "systemd.hostname=gpu1 systemd.setenv=LAB_GPUS=4",
    *(f"systemd.wants={unit}" for unit in _UNITS_OF_GPU1),
)


def kvm_works(image: Image) -> bool:
    """/dev/kvm may open and yet boot no ordinary kernel. Without a disk, a kernel that does boot ends in a panic."""
    trial = [*_QEMU, *_KVM, "-no-reboot", "-serial", "stdio", "-kernel", str(image.kernel)]
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            [*trial, "-append", "console=ttyS0 panic=-1"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_KVM_TRIAL_S,
            check=False,
        )
        return b"Unable to mount root fs" in done.stdout
    return False


def start(image: Image, ssh_ports: Sequence[int], with_kvm: bool) -> None:
    """`ssh_ports` has a port on this machine's loopback for each host, gpu1's first."""
    options: list[tuple[str, str | Path]] = [
        ("-smp", "2,sockets=1,cores=2"),
        ("-m", "2G"),
        ("-kernel", image.kernel),
        ("-initrd", image.initramfs),
        ("-append", " ".join(_KERNEL_OPTIONS)),
        *(option for number, port in enumerate(ssh_ports) for option in _disk_and_network_card(image, number, port)),
        ("-virtfs", f"local,path={SHARED},mount_tag=lab,security_model=none,readonly=on"),
        ("-device", "virtio-rng-pci"),
        ("-device", "pcie-root-port,id=root-port,chassis=1"),
        ("-device", f"virtio-serial-pci,id={SPARE_CARD},bus=root-port,aer=on"),
        ("-serial", f"file:{CONSOLE}"),
        ("-qmp", f"unix:{_MONITOR},server=on,wait=off"),
        ("-pidfile", _PID_FILE),
    ]
    output_of(*_QEMU, *(_KVM if with_kvm else _EMULATION), *(word for pair in options for word in pair), "-daemonize")


def _disk_and_network_card(image: Image, number: int, ssh_port: int) -> Iterator[tuple[str, str]]:
    disk = STATE / f"disk{number}.qcow2"
    output_of("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", image.disk, disk)
    yield "-drive", f"file={disk},format=qcow2,if=virtio,cache=unsafe"
    # restrict=on leaves no way out.
    yield "-netdev", f"user,id=net{number},restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{ssh_port}-:22"
    yield "-device", f"virtio-net-pci,netdev=net{number},romfile="


def pid() -> int | None:
    """After a crash or a reboot, the file may name another process."""
    with suppress(OSError, ValueError):
        found = int(_PID_FILE.read_text())
        if bytes(_PID_FILE) in Path(f"/proc/{found}/cmdline").read_bytes().split(b"\0"):
            return found
    return None


def kill() -> None:
    while found := pid():
        with suppress(ProcessLookupError):
            os.kill(found, signal.SIGKILL)
        time.sleep(0.05)


def monitor(command: str) -> str:
    """What QEMU's monitor answers."""
    requests = (
        {"execute": "qmp_capabilities"},
        {"execute": "human-monitor-command", "arguments": {"command-line": command}, "id": "ours"},
    )
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(str(_MONITOR))
        connection.sendall("".join(map(json.dumps, requests)).encode())
        with connection.makefile() as lines:
            return next(str(answer["return"]) for answer in map(json.loads, lines) if "id" in answer)
