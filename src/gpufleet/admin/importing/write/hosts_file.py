"""Write hosts.ini, with the hosts folded into Ansible's ranges."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpufleet.admin.importing.inventory import OUR_GROUPS, Inventory
from gpufleet.common.hostlist import natural_key

# The last number of the short name. Something must come before it, or Ansible reads the range as a section.
_NUMBERED = re.compile(r"([^.]*[^.0-9])([0-9]{1,18})([^.0-9]*(?:\..*)?)")
_COMMENTS = {
    "slurm_controller": "It runs slurmctld. A second host would be the standby: see docs/standby.md.",
    "login": "Add the hosts where users submit jobs. A backup controller belongs here too.",
    "monitoring": "Add one host for Prometheus, Alertmanager and Grafana, if you want them.",
}


def text(inventory: Inventory) -> str:
    described: set[str] = set()  # a host's variables go on its first line only
    sections = []
    for group in (*(name for name in inventory.groups if name not in OUR_GROUPS), *OUR_GROUPS):
        hosts, children = inventory.groups.get(group, []), inventory.children.get(group, [])
        comment = [f"# {_COMMENTS[group]}"] if group in _COMMENTS else []
        if hosts or not children:
            sections.append([*comment, f"[{group}]", *_lines(inventory, hosts, described)])
        if children:
            sections.append([f"[{group}:children]", *children])
        described.update(hosts)
    return "\n".join("".join(f"{line}\n" for line in section) for section in sections)


def _lines(inventory: Inventory, hosts: Iterable[str], described: set[str]) -> Iterator[str]:
    alike = defaultdict(list)
    for host in sorted(hosts, key=natural_key):
        variables = {} if host in described else inventory.hosts[host]
        alike["".join(f" {name}={value}" for name, value in variables.items())].append(host)
    for written, names in alike.items():
        yield from (f"{each}{written}" for each in ranges(names))


def ranges(hosts: Iterable[str]) -> Iterator[str]:
    """`hosts` are in their natural order."""
    runs: dict[tuple[str, str], list[list[str]]] = defaultdict(list)
    for host in hosts:
        found = _NUMBERED.fullmatch(host)
        stem, number, ending = found.groups() if found else (host, "", "")
        family = runs[stem, ending]
        if family and _follows(number, *family[-1]):
            family[-1][1] = number
        else:
            family.append([number, number])
    for (stem, ending), family in runs.items():
        yield from (f"{stem}{first if first == last else f'[{first}:{last}]'}{ending}" for first, last in family)


def _follows(number: str, first: str, last: str) -> bool:
    """Ansible wants both ends of a padded range to be equally long."""
    is_padded = len(first) > 1 and first.startswith("0")
    is_next = bool(last) and number == str(int(last) + 1).zfill(len(first))
    return is_next and not (is_padded and len(number) > len(first))
