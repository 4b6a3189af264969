"""Start and stop the containers. Everything made here carries the lab's label, and only that is removed."""

from __future__ import annotations

import ipaddress
import json
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from labctl import access, images, libraries, machine, packages
from labctl.shell import copy_hardware, only_driver, output_of, podman, step
from labctl.state import CACHE, HARDWARE, KEYS, NAME, SOCKETS, STATE, Lab, Shape, container_name

GPUS_PER_NODE = 4
MAX_NODES = 200

_LABEL = f"--label={NAME}=1"
_OURS = f"--filter=label={NAME}=1"
_HOME_VOLUME = f"{NAME}-home"
_FIRST_ADDRESS = 10
_BOOT_LIMIT_S = 120


def up(shape: Shape) -> Lab:
    with only_driver():
        if Lab.is_up():
            return _running_as(shape)
        machine.prepare()
        image = images.image_for(shape)
        mounts = _mounts(shape, image)
        _remove_everything()
        images.load(image)
        with step(f"Starting {fold(shape.nodes)}"):
            access.make_keys(KEYS, "root")
            copy_hardware(HARDWARE)
            lab = _make_network(shape, image)
            access.describe(lab)
            _start_containers(lab, image, mounts)
        if shape.standby:  # as an admin does, for gpufleet_state_root
            podman("exec", lab.container("ctl"), "install", "-d", "-m", "755", "/home/.gpufleet")
        lab.save()
        return lab


def down() -> None:
    with only_driver():
        _remove_everything()


def purge() -> None:
    with only_driver():
        _remove_everything()
        if CACHE.exists():
            shutil.rmtree(CACHE)


def sync(lab: Lab) -> None:
    """Bring edits of the simulated hardware and the package list into the running lab."""
    copy_hardware(HARDWARE)
    packages.source_for(images.Image(Path(lab.image_folder)))


def reinstall(lab: Lab, node: str) -> None:
    """The host dies with its disk, and a bare one takes its name and address. /home survives."""
    image = images.Image(Path(lab.image_folder))
    access.podman_outside("rm", "--force", "--time=0", "--ignore", lab.container(node))
    access.close_connections(SOCKETS)
    _start(lab, image, _mounts(lab.shape, image), node)


def _running_as(shape: Shape) -> Lab:
    lab = Lab.load()
    if lab.shape != shape:
        running = f"{fold(lab.addresses)} on {lab.shape.release}"
        raise UserError(f"Another lab is running ({running}). Stop it first: lab/lab down")
    access.inside([])  # fails if the containers are gone
    return lab


def _mounts(shape: Shape, image: images.Image) -> list[str]:
    read_only = {KEYS: "/srv/lab/keys", HARDWARE: "/opt/lab", libraries.WHEELS: "/srv/lab/wheels"}
    for library in libraries.libraries_for(shape):
        read_only[library.folder] = f"/usr/local/{library.name}/{library.version}"
    if not shape.crowd:
        read_only[packages.source_for(image)] = "/srv/lab/packages"
    return [f"--volume={_HOME_VOLUME}:/home", *(f"--volume={here}:{there}:ro" for here, there in read_only.items())]


def _make_network(shape: Shape, image: images.Image) -> Lab:
    podman("network", "create", "--internal", "--disable-dns", _LABEL, NAME)
    subnet = ipaddress.ip_network(json.loads(podman("network", "inspect", NAME))[0]["subnets"][0]["subnet"])
    addresses = {node: str(subnet[_FIRST_ADDRESS + index]) for index, node in enumerate(shape.nodes)}
    return Lab(shape, addresses, str(subnet[_FIRST_ADDRESS - 1]), str(image.folder))


def _start_containers(lab: Lab, image: images.Image, mounts: list[str]) -> None:
    podman("volume", "create", _LABEL, _HOME_VOLUME)
    _run(access.ADMIN, lab.admin_address, image.tag, "sleep", "infinity")

    pool = ThreadPoolExecutor(4)
    try:
        list(pool.map(partial(_start, lab, image, mounts), lab.addresses))
    finally:
        pool.shutdown(cancel_futures=True)


def _start(lab: Lab, image: images.Image, mounts: list[str], node: str) -> None:
    if lab.shape.crowd:
        sshd = "mkdir -p /run/sshd && exec /usr/sbin/sshd -D"
        _run(node, lab.addresses[node], *mounts, "--init", image.tag, "sh", "-c", sshd)
    else:
        gpus = GPUS_PER_NODE if node in lab.shape.groups["compute"] else 0
        _run(node, lab.addresses[node], *mounts, *_machine_options(gpus), image.tag, "lab-init")
        _wait_for_boot(node)


def _machine_options(gpus: int) -> list[str]:
    return [
        "--systemd=always",
        "--cgroupns=private",
        "--restart=unless-stopped",  # so that a node can reboot
        "--cap-add=SYS_ADMIN,MKNOD,SYS_NICE,SYS_PTRACE,NET_ADMIN,AUDIT_WRITE",
        "--security-opt=apparmor=unconfined",  # the default profile forbids remounting cgroups
        f"--env=LAB_GPUS={gpus}",
        "--device-cgroup-rule=c 10:229 rwm",  # /dev/fuse, through which Apptainer mounts an image
        # One rule for each GPU: under a wildcard, Slurm's denials do nothing.
        *(f"--device-cgroup-rule=c 195:{minor} rwm" for minor in range(gpus)),
    ]


def _run(node: str, address: str, *options_and_command: str) -> None:
    run = podman if node == access.ADMIN else access.podman_outside
    run(
        "run",
        "--detach",
        _LABEL,
        f"--name={container_name(node)}",
        f"--hostname={node}",
        f"--network={NAME}",
        f"--ip={address}",
        # With a new one at each boot, the neighbours would call the old one for a minute.
        f"--mac-address=02:00:{ipaddress.ip_address(address).packed.hex(':')}",
        "--no-hosts",
        "--dns=none",
        "--http-proxy=false",
        "--pull=never",
        _ulimit("nofile", resource.RLIMIT_NOFILE),
        _ulimit("nproc", resource.RLIMIT_NPROC),
        *options_and_command,
    )


def _ulimit(name: str, kind: int) -> str:
    """Podman's defaults can lie above this machine's hard limits."""
    hard = resource.getrlimit(kind)[1]
    limit = 16384 if hard == resource.RLIM_INFINITY else min(hard, 16384)
    return f"--ulimit={name}={limit}:{limit}"


def _wait_for_boot(node: str) -> None:
    container = container_name(node)
    deadline = time.monotonic() + _BOOT_LIMIT_S
    while True:
        try:
            podman("exec", container, "systemctl", "is-active", "ssh.service")
            break
        except UserError:
            if podman("inspect", "--format", "{{.RestartCount}}", container) != "0":
                log = output_of("sh", "-c", f"podman logs --tail=20 {container} 2>&1")
                raise UserError(f"{node} stopped as it booted. Its output ends:\n{log}") from None
            if time.monotonic() > deadline:
                log = podman("exec", container, "journalctl", "--priority=warning", "--lines=20")
                raise UserError(f"{node} did not boot in {_BOOT_LIMIT_S} s. Its log ends:\n{log}") from None
            time.sleep(0.5)
    podman("exec", container, "systemctl", "status", "lab-boot.service")  # fails, with its log, if the unit did


def _remove_everything() -> None:
    Lab.forget()
    access.close_connections(SOCKETS)
    if shutil.which("podman"):
        for listing, removal in (
            (("ps", "--all"), ("rm", "--force", "--time=0")),
            (("volume", "ls"), ("volume", "rm")),
            (("network", "ls"), ("network", "rm")),
            (("images",), ("rmi",)),
        ):
            if ours := podman(*listing, "--quiet", _OURS).split():
                podman(*removal, *ours)
    if STATE.exists():
        shutil.rmtree(STATE)
