"""Compare a node's system UUID with its BMC's, so that a wrong address switches no other node off."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from uuid import UUID

from gpufleet.common.hostlist import fold
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

UUIDS_FILE = Path("/etc/gpufleet/power-uuids.json")
FORMAT = Format("gpufleet power uuids", 1)

_ADVICE = "Set slurm_power_always_on: true for it, or check the address yourself and set slurm_power_check_uuid: false."
# What firmware reports if the factory has set no UUID.
_PLACEHOLDERS = (UUID(int=0), UUID(int=2**128 - 1), UUID("03000200-0400-0500-0006-000700080009"))


class UnverifiedBmcError(UserError):
    """The BMC belongs to another node, or cannot be verified."""


class Uuids:
    """The system UUID of each host, as text. It is empty for a host that has no UUID. `playbook` reads them."""

    def __init__(self, by_host: Mapping[str, str], playbook: str = "playbooks/slurm.yml") -> None:
        self.by_host, self._playbook = dict(by_host), playbook
        self._byte_orders = {host: _byte_orders(text) for host, text in by_host.items()}

    @classmethod
    def load(cls) -> Uuids:
        return FORMAT.load(UUIDS_FILE, lambda document: cls(document["hosts"])) if UUIDS_FILE.exists() else cls({})

    def updated(self, read: Mapping[str, str], hosts: Iterable[str]) -> Uuids:
        """A host that a run did not reach keeps its UUID, unless its mainboard has moved to one that it did reach."""
        not_kept = {"", *read.values()}
        kept = {host: self.by_host[host] for host in hosts if self.by_host.get(host, "") not in not_kept}
        return Uuids({**kept, **read}, self._playbook)

    def require_unique(self, name: str) -> None:
        if name not in self.by_host:
            raise UnverifiedBmcError(f"no run has read its system UUID yet. Run {self._playbook} while it is on.")
        if not self._byte_orders[name]:
            raise UnverifiedBmcError(f"it has no system UUID to recognise its BMC by. {_ADVICE}")
        if len(sharing := self._hosts_with(self._byte_orders[name])) > 1:
            raise UnverifiedBmcError(
                f"{fold(sharing)} have the same system UUID, so their BMCs cannot be verified. {_ADVICE}"
            )

    def require_own(self, name: str, reported: str) -> None:
        """`reported` is what the BMC at the node's address says."""
        self.require_unique(name)
        byte_orders = _byte_orders(reported)
        if not byte_orders:
            raise UnverifiedBmcError(f"its BMC reports no system UUID. {_ADVICE}")
        owners = self._hosts_with(byte_orders)
        if others := [host for host in owners if host != name]:
            raise UnverifiedBmcError(f"slurm_power_bmc leads to the BMC of {fold(others)}. Correct the address.")
        if not owners:
            raise UnverifiedBmcError(
                f"its system UUID is {self.by_host[name]}, but its BMC reports {UUID(reported)}. Correct "
                f"slurm_power_bmc. After that, or after a change of mainboard, run {self._playbook}. "
                "If the address is right, set slurm_power_check_uuid: false."
            )

    def _hosts_with(self, byte_orders: frozenset[bytes]) -> list[str]:
        return [host for host, own in self._byte_orders.items() if own & byte_orders]


def _byte_orders(text: str) -> frozenset[bytes]:
    """SMBIOS reverses the bytes of the first three fields, IPMI reverses all sixteen, and firmware confuses the two."""
    try:
        uuid = UUID(text)
    except ValueError:
        return frozenset()
    byte_orders = frozenset(order for each in (uuid.bytes, uuid.bytes_le) for order in (each, each[::-1]))
    return byte_orders if byte_orders.isdisjoint(each.bytes for each in _PLACEHOLDERS) else frozenset()
