"""The one way into the lab: the network namespace of an idle container on its bridge.

Podman may give this machine no address on an internal network. A connection from here to a node would then
leave by the default route, so ssh and Ansible run in a namespace that has none.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gpufleet.errors import UserError
from labctl.shell import PODMAN, output_of, podman
from labctl.state import INVENTORY, KEYS, NAME, REPOSITORY, SOCKETS, SSH_CONFIG, Lab, container_name

ADMIN = "admin"


def make_keys(folder: Path, *users: str) -> None:
    folder.mkdir(parents=True)
    for name in ("host", *users):
        output_of("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", NAME, "-f", folder / name)
    (folder / "known_hosts").write_text(f"{NAME} {(folder / 'host.pub').read_text()}")


def login_settings(keys: Path, user: str) -> str:
    """The end of a block in ssh's configuration."""
    return f"""\
  User {user}
  IdentityFile {keys / user}
  IdentitiesOnly yes
  HostKeyAlias {NAME}
  UserKnownHostsFile {keys / "known_hosts"}
  StrictHostKeyChecking yes
"""


def describe(lab: Lab) -> None:
    """Write the ssh configuration and the inventory's hosts."""
    SOCKETS.mkdir(mode=0o700)
    SSH_CONFIG.write_text(
        "".join(f"Host {node}\n  HostName {address}\n" for node, address in lab.addresses.items())
        + f"""Host *
  # Only the lab's namespace has this address, so anywhere else ssh fails before it sends a packet.
  BindAddress {lab.admin_address}
  ConnectTimeout 10
"""
        + login_settings(KEYS, "root")
    )
    groups = "".join(
        f"[{group}]\n" + "".join(f"{node} ansible_host={lab.addresses[node]}\n" for node in nodes) + "\n"
        for group, nodes in lab.shape.groups.items()
    )
    INVENTORY.write_text(f"{groups}[all:vars]\nansible_user=root\nansible_ssh_common_args='-F {SSH_CONFIG}'\n")


def inside(argv: Sequence[str]) -> list[str]:
    """The command line that runs `argv` in the lab's namespace."""
    pid = podman("inspect", "--format", "{{.State.Pid}}", container_name(ADMIN))
    if pid == "0":
        raise UserError("The lab's containers have stopped, as after a reboot. Run: lab/lab down && lab/lab up")
    enter = ["nsenter", "--target", pid, "--net"]
    for family in ("-4", "-6"):
        routes = json.loads(output_of(*enter, "ip", family, "-json", "route"))
        if any(route["dst"] == "default" or "gateway" in route for route in routes):
            raise UserError("The lab's network has a route out, so nothing was run. Run: lab/lab down && lab/lab up")
    return [*enter, *argv]


def podman_outside(*arguments: str) -> str:
    """To start or stop a node. From within the lab's namespace, Podman would wire it to a bridge of that namespace."""
    outside = podman("inspect", "--format", "{{.State.ConmonPid}}", container_name(ADMIN))
    return output_of("nsenter", "--target", outside, "--net", *PODMAN, *arguments)


def environment(lab: Lab) -> dict[str, str]:
    settings = [] if lab.shape.crowd else [REPOSITORY / "inventory/lab"]
    settings += [REPOSITORY / "inventory/lab-standby"] if lab.shape.standby else []
    return environment_for([INVENTORY, *settings], SOCKETS)


def environment_for(inventories: Sequence[Path], sockets: Path) -> dict[str, str]:
    return {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_CONFIG": str(REPOSITORY / "ansible.cfg"),
        "ANSIBLE_INVENTORY": ",".join(map(str, inventories)),
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(sockets),
    }


def close_connections(sockets: Path) -> None:
    """Shared ssh connections outlive the run that opened them."""
    for socket in sockets.glob("*"):
        subprocess.run(["ssh", "-F", "none", "-S", socket, "-O", "exit", NAME], capture_output=True, check=False)
