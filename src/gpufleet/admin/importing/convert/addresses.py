"""Find the hosts, and the address at which Ansible reaches each one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from gpufleet.admin.importing.inventory import Inventory, Variables
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.slurm.cluster import ADDRESS
from gpufleet.admin.slurm.node import ADDRESS_VARIABLES, is_name
from gpufleet.slurm.conf.model import Conf, Pairs

# For Ansible, these addresses mean the admin's machine.
_LOOPBACK = re.compile(r"localhost(\..*)?|127\.[0-9.]+|::1|0\.0\.0\.0", re.IGNORECASE)


def of_nodes(nodes: Mapping[str, Pairs]) -> dict[str, Variables]:
    """The variables for each node's line in hosts.ini."""
    addresses = {name: _address(name, node) for name, node in nodes.items()}
    users = Counter(addresses.values())
    found: dict[str, Variables] = {}
    for name, node in nodes.items():
        address, hostname = addresses[name], node.get("nodehostname") or name
        is_its_own = users[address] == 1 and address not in nodes
        found[name] = {"ansible_host": address} if is_its_own else {}
        for key, default in (("NodeHostname", name), ("NodeAddr", hostname)):
            if (node.get(key.lower()) or default) != default:
                found[name][ADDRESS_VARIABLES[key]] = node[key.lower()]
    return found


def _address(name: str, node: Pairs) -> str:
    stated = (node.get("nodeaddr"), node.get("nodehostname"))
    return next((address for address in stated if address and not _LOOPBACK.fullmatch(address)), name)


def add_controllers(inventory: Inventory, conf: Conf) -> None:
    """A backup controller goes into `login`, whose hosts get Slurm's files but no daemon."""
    hosts = []
    for controller in conf.controllers:
        names, _, address = controller.removesuffix(")").partition("(")
        for name in filter(None, names.split(",")):  # several hosts can share one failover address
            hosts.append(_host_for(inventory, name, name if "," in names else address or name))
    primary, *backups = dict.fromkeys(hosts)
    inventory.groups.update(slurm_controller=[primary], login=backups)


def _host_for(inventory: Inventory, name: str, address: str) -> str:
    """A controller that is also a node gets only one name in the inventory."""
    reached_at = {own.get("ansible_host", host): host for host, own in inventory.hosts.items()}
    same = [host for host in inventory.hosts if _short(host) == _short(name)]
    same += [reached_at[each] for each in (name, address) if each in reached_at]
    aliases = [host for host, own in inventory.hosts.items() if own.get("slurm_node_hostname") == name]
    new = name if is_name(name) and not ADDRESS.fullmatch(name) else inventory.free_name("controller")
    host = [*same, *(aliases if len(aliases) == 1 else ()), new][0]
    own = inventory.hosts.setdefault(host, {})
    if address not in (host, *reached_at) and not _LOOPBACK.fullmatch(address):
        own.setdefault("ansible_host", address)
    return host


def _short(name: str) -> str:
    return name if ADDRESS.fullmatch(name) else name.partition(".")[0].lower()


def unreachable(original: Original, inventory: Inventory) -> Iterator[Message]:
    """Lists the hosts that a playbook will not reach with this inventory."""
    nodes = original.conf.nodes
    users = Counter(node.get("nodehostname") or name for name, node in nodes.items())
    causes = {
        "several nodes share one machine, and gpufleet runs one slurmd on each": [
            name for name, node in nodes.items() if users[node.get("nodehostname") or name] > 1
        ],
        "CLOUD and FUTURE nodes do not always exist, and a playbook then reports them as unreachable": [
            name for name, node in nodes.items() if node.get("state", "").upper() in ("CLOUD", "FUTURE")
        ],
    }
    for cause, names in causes.items():
        yield from (Message(original.place("nodename", name), f"{cause}.") for name in names)
    for host in filter(_LOOPBACK.fullmatch, inventory.hosts):
        places = [*original.places("nodename", host), *original.places("slurmctldhost")]
        text = f"for Ansible, {host} is the admin's machine. If you mean another host, set its ansible_host."
        yield Message([*places, original.place("controlmachine")][0], text)
