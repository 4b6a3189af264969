"""Start and remove the virtual machine."""

from __future__ import annotations

import shutil
import time

from gpufleet.errors import UserError
from labctl import access, machine, packages
from labctl.shell import copy_hardware, only_driver, output_of, step
from labctl.vm import SHARED, STATE, image, login, qemu

_BOOT_LIMIT_S = 600


def up() -> None:
    with only_driver():
        if not qemu.pid():
            _start()
    with step("Waiting for gpu1 and ctl"):
        wait_for_boot()


def down() -> None:
    with only_driver():
        _remove_everything()


def require_running() -> None:
    if not qemu.pid():
        raise UserError("The virtual machine is not running. Start it with: lab/lab vm up")


def wait_for_boot() -> None:
    deadline = time.monotonic() + _BOOT_LIMIT_S
    for node in login.ADDRESSES:
        while not _has_booted(node):
            if not qemu.pid() or time.monotonic() > deadline:
                console = "\n".join(qemu.CONSOLE.read_text(errors="replace").splitlines()[-30:])
                raise UserError(f"{node} did not boot. The machine's console ends:\n{console}")
            time.sleep(1)
    for unit in ("lab-boot.service", "home.mount"):
        output_of(*login.ssh("gpu1", login.ADMIN, f"sudo systemctl status {unit}"))  # fails, with its log, if it did


def _start() -> None:
    machine.prepare_for_vm()
    disk = image.built()
    source = packages.source_for(disk)
    _remove_everything()
    with step("Trying KVM"):
        with_kvm = qemu.kvm_works(disk)
    with step(f"Starting QEMU {'with KVM' if with_kvm else 'with an emulated processor, which is slow'}"):
        ports = login.prepare()
        shutil.copytree(source, SHARED / "packages")
        copy_hardware(SHARED / "hardware")
        qemu.start(disk, ports, with_kvm)


def _has_booted(node: str) -> bool:
    try:
        output_of(*login.ssh(node, login.ADMIN, "systemctl is-active multi-user.target"))
    except UserError:
        return False
    return True


def _remove_everything() -> None:
    access.close_connections(login.SOCKETS)
    qemu.kill()
    if STATE.exists():
        shutil.rmtree(STATE)
