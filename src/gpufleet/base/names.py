"""A host's own name, and the cluster's lines for /etc/hosts."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError
from gpufleet.hostlist import natural_key
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup.host import installed_files, text_of
from gpufleet.slurm.setup.survey import runs_jobs

HOSTS_FILE = Path("/etc/hosts")


def refuse_renaming_under_jobs(request: Mapping[str, Any]) -> dict[str, Any]:
    """slurmd is the node that its host name says, so after its next start the jobs would be nobody's."""
    if runs_jobs():
        raise UserError(
            f"The host is called {socket.gethostname()}, not {request['name']}, and runs jobs that a new name would "
            "end. Correct its name or address in the inventory, wait for the jobs, or set base_set_host_names to false."
        )
    return {}


def departed_nodes(request: Mapping[str, Any]) -> dict[str, str]:
    """Addresses to keep. While slurm.conf has a node, it runs jobs or may get one, and the others must find it."""
    in_slurm = parse(installed_files().get("slurm.conf", "")).nodes
    block = text_of(HOSTS_FILE).partition("# BEGIN gpufleet\n")[2].partition("# END gpufleet")[0]
    staying = {name for host in request["hosts"] for name in (host, host.partition(".")[0])}
    return {
        names[0]: address
        for address, *names in filter(None, map(str.split, block.splitlines()))
        if staying.isdisjoint(names) and any(name in in_slurm for name in names)
    }


def hosts_lines(addresses: Mapping[str, str]) -> str:
    """A host that the inventory gives no IP address is left to DNS."""
    return "\n".join(
        " ".join(dict.fromkeys([addresses[host], host, host.partition(".")[0]]))
        for host in sorted(addresses, key=natural_key)
        if _is_reachable_address(addresses[host]) and host != addresses[host]
    )


def _is_reachable_address(text: str) -> bool:
    try:
        return not ipaddress.ip_address(text).is_loopback
    except ValueError:
        return False
