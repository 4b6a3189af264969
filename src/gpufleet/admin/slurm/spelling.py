"""Find misspelt variables, which Ansible would silently ignore."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches

from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold

# Sites have variables of their own, so a name without our prefix must be very close to one of ours.
_OUR_PREFIXES = ("gpufleet_", "munge_", "slurm_")
_NEAR_MISS = 0.88


def misspelt(names_by_host: Mapping[str, Iterable[str]], ours: Collection[str], own: Collection[str]) -> Iterator[str]:
    """`ours` are the variables that gpufleet reads, and `own` those that the site has declared as its own."""
    hosts_by_name = grouped((name, host) for host, names in names_by_host.items() for name in names)
    for name, hosts in hosts_by_name.items():
        if name in ours or name in own or name.startswith(("ansible_", "vault_")):
            continue
        prefixed = name.startswith(_OUR_PREFIXES)
        close = get_close_matches(name.lower(), ours, n=1, cutoff=0.7 if prefixed else _NEAR_MISS)
        if close or prefixed:
            where = "" if len(hosts) == len(names_by_host) else f"{fold(hosts)}: "
            advice = f"Did you mean {close[0]}?" if close else "docs/reference.md lists all variables."
            yield f"{where}gpufleet has no variable {name}. {advice} If it is yours, add it to gpufleet_own_variables."
