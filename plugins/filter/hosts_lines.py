"""`hosts | gpufleet.cluster.hosts_lines(hostvars, departed)`: the cluster's lines for /etc/hosts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def hosts_lines(hosts: Sequence[str], hostvars: Mapping[str, Any], departed: Mapping[str, str]) -> str:
    # Ansible loads all our filters for any of them, again for each host and task.
    from gpufleet.base import names

    from ..plugin_utils.node_names import names_of

    kept = [names.Names(name, name, address=address) for name, address in departed.items()]
    return names.hosts_lines([*kept, *(names_of(hostvars[host]) for host in hosts)])


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"hosts_lines": hosts_lines}
