"""Prove that a BMC is its node's own: both know the system's UUID. A wrong address would switch off another node."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from uuid import UUID

from gpufleet.common.hostlist import fold
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

UUIDS_FILE = Path("/etc/gpufleet/power-uuids.json")
FORMAT = Format("gpufleet power uuids", 1)

_NO_PROOF = (
    "Set slurm_power_always_on: true for it, or check the address yourself and set slurm_power_check_uuid: false."
)
# What firmware holds when the factory has set nothing.
_PLACEHOLDERS = (UUID(int=0), UUID(int=2**128 - 1), UUID("03000200-0400-0500-0006-000700080009"))


class NotItsBmcError(UserError):
    """Or nothing proves that it is."""


class Uuids:
    """What each host has said of itself, as text. It is empty for a host that has no UUID."""

    def __init__(self, by_host: Mapping[str, str]) -> None:
        self.by_host = dict(by_host)
        self._spellings = {host: _spellings(text) for host, text in by_host.items()}

    @classmethod
    def load(cls) -> Uuids:
        return FORMAT.load(UUIDS_FILE, lambda document: cls(document["hosts"])) if UUIDS_FILE.exists() else cls({})

    def require_unique(self, name: str) -> None:
        if name not in self.by_host:
            raise NotItsBmcError("no run has read its system UUID yet. Run playbooks/slurm.yml while it is on.")
        if not self._spellings[name]:
            raise NotItsBmcError(f"it has no system UUID to recognise its BMC by. {_NO_PROOF}")
        if len(twins := self._hosts_with(self._spellings[name])) > 1:
            raise NotItsBmcError(
                f"{fold(twins)} have the same system UUID, so their BMCs cannot be told apart. {_NO_PROOF}"
            )

    def require_own(self, name: str, reported: str) -> None:
        """`reported` is what the BMC at the node's address says."""
        self.require_unique(name)
        spellings = _spellings(reported)
        if not spellings:
            raise NotItsBmcError(f"its BMC reports no system UUID. {_NO_PROOF}")
        owners = self._hosts_with(spellings)
        if others := [host for host in owners if host != name]:
            raise NotItsBmcError(f"slurm_power_bmc leads to the BMC of {fold(others)}. Correct the address.")
        if not owners:
            raise NotItsBmcError(
                f"its system UUID is {self.by_host[name]}, but its BMC reports {UUID(reported)}. Correct "
                "slurm_power_bmc, and run playbooks/slurm.yml, also after a new mainboard. "
                "If that is its BMC all the same, set slurm_power_check_uuid: false."
            )

    def _hosts_with(self, spellings: frozenset[bytes]) -> list[str]:
        return [host for host, own in self._spellings.items() if own & spellings]


def _spellings(text: str) -> frozenset[bytes]:
    """SMBIOS turns the bytes of the first three fields round, IPMI all sixteen, and firmware mixes the orders up."""
    try:
        uuid = UUID(text)
    except ValueError:
        return frozenset()
    spellings = frozenset(order for each in (uuid.bytes, uuid.bytes_le) for order in (each, each[::-1]))
    return spellings if spellings.isdisjoint(each.bytes for each in _PLACEHOLDERS) else frozenset()
