"""The one way into the virtual machine: a port on this machine's loopback for each host's sshd."""

from __future__ import annotations

import shutil
import socket
from contextlib import ExitStack

from labctl import access
from labctl.state import REPOSITORY
from labctl.vm import SHARED, STATE

ADDRESSES = {"gpu1": "10.0.1.1", "ctl": "10.0.1.2"}  # as in lab/vm-image
ADMIN = "admin"
USERS = (ADMIN, "user1", "user2")  # root has no key
SOCKETS = STATE / "sockets"
SSH_CONFIG = STATE / "ssh_config"
INVENTORY = STATE / "hosts.ini"

_KEYS = SHARED / "keys"


def prepare() -> list[int]:
    """Write the keys, the ssh configuration and the inventory's hosts. Gives each host's port."""
    access.make_keys(_KEYS, ADMIN)
    for user in USERS[1:]:
        shutil.copyfile(_KEYS / f"{ADMIN}.pub", _KEYS / f"{user}.pub")
    SOCKETS.mkdir(mode=0o700)
    ports = _free_ports()
    SSH_CONFIG.write_text(
        "".join(f"Host {node}\n  Port {port}\n" for node, port in ports.items())
        + "Host *\n  HostName 127.0.0.1\n  ConnectTimeout 60\n"
        + "  KexAlgorithms curve25519-sha256\n"  # the default takes an emulated processor seconds
        + access.login_settings(_KEYS, ADMIN)
    )
    hosts = "".join(f"{node} base_address={address}\n" for node, address in ADDRESSES.items())
    INVENTORY.write_text(
        f"[compute]\n{hosts}\n[slurm_controller]\nctl\n\n[login]\nctl\n\n"
        f"[all:vars]\nansible_user={ADMIN}\nansible_ssh_common_args='-F {SSH_CONFIG}'\nansible_timeout=60\n"
    )
    return list(ports.values())


def ssh(node: str, user: str, *command: str) -> list[str]:
    return ["ssh", "-F", str(SSH_CONFIG), "-l", user, node, *command]


def environment() -> dict[str, str]:
    return access.environment_for([INVENTORY, REPOSITORY / "inventory/vm"], SOCKETS)


def _free_ports() -> dict[str, int]:
    with ExitStack() as held:
        return {node: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for node in ADDRESSES}
