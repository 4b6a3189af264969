"""Define the settings of a node's BMC, and the interface of the methods that switch its power."""

from __future__ import annotations

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any, Protocol

from gpufleet.errors import UserError

METHODS = ("redfish", "ipmi", "command")
TIMEOUT_S = 30
MAX_AT_ONCE = 300  # Slurm's ResumeRate for a minute

_ADDRESS = re.compile(
    r"(?P<host>[A-Za-z0-9][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:]+\])(?::(?P<port>[0-9]{1,5}))?(?P<path>/redfish/[!-~]+)?"
)
_LONGEST_IPMI_PASSWORD = 20


class BmcError(UserError):
    """The message never contains the password."""


class PowerRequest(Enum):
    ON = "on"
    OFF = "off"  # like a press of the power button: the system shuts down
    FORCE_OFF = "force-off"


class Switch(Protocol):
    def is_on(self) -> bool:
        """A node that is still shutting down is on."""

    def send(self, request: PowerRequest) -> None: ...

    def system_uuid(self) -> str:
        """The UUID of the machine that this BMC switches. Empty if the BMC does not know it."""


@dataclass(frozen=True)
class Bmc:
    """The role's variable slurm_power_NAME sets NAME."""

    method: str
    bmc: str = ""
    user: str = ""
    password: str = field(default="", repr=False)
    command: str = ""
    redfish_ca: str = ""
    redfish_verify: bool = True
    check_uuid: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("redfish_verify", "check_uuid"):
                if not isinstance(value, bool):
                    raise UserError(f"slurm_power_{name} is {value!r}. Make it true or false.")
            elif not isinstance(value, str) or "\0" in value:
                raise UserError(f"slurm_power_{name} must be one line of text.")
        if self.method not in METHODS:
            raise UserError(f"slurm_power_method is {self.method!r}. Use one of {', '.join(METHODS)}.")
        if self.method != "command":
            self._check_login()
        elif not self.command.startswith("/"):
            raise UserError("slurm_power_command is not an absolute path. Name a program on the controller.")

    @classmethod
    def from_variables(cls, variables: Mapping[str, Any]) -> Bmc:
        return cls(**{"method": "redfish", **{name.removeprefix("slurm_power_"): it for name, it in variables.items()}})

    @property
    def needs_uuid_check(self) -> bool:
        """A site's command finds the node by its name, and may use a PDU, which has no UUID."""
        return self.check_uuid and self.method != "command"

    @property
    def address(self) -> tuple[str, int | None, str]:
        """Host, port, and the path of a Redfish system. The error does not quote it: it may contain a password."""
        match = _ADDRESS.fullmatch(self.bmc)
        port = int(match["port"]) if match and match["port"] else None
        if not match or (port is not None and not 0 < port <= 65535) or (match["path"] and self.method != "redfish"):
            raise UserError(
                "slurm_power_bmc is not an address. Write it as HOST or HOST:PORT. "
                "Redfish also takes HOST/redfish/v1/Systems/ID."
            )
        return match["host"].strip("[]"), port, match["path"] or ""

    @property
    def endpoint(self) -> tuple[str, int | None]:
        """The same for every spelling of a host and port. A BMC's usual ports, HTTPS's and IPMI's, count as none."""
        host, port, _ = self.address
        return host.lower().rstrip("."), None if port in (443, 623) else port

    def error(self, cause: str) -> BmcError:
        """A BMC or a site's command may print anything, so hide the password and make it one short line."""
        hidden = cause.replace(self.password, "***") if self.password else cause
        return BmcError(" ".join("".join(each if each.isprintable() else " " for each in hidden).split())[:300])

    def _check_login(self) -> None:
        for name in ("bmc", "user", "password"):
            if not getattr(self, name):
                raise UserError(f"slurm_power_{name} is not set. Set it, or set slurm_power_always_on: true.")
        _ = self.address
        if self.redfish_ca:
            try:
                ssl.create_default_context(cadata=self.redfish_ca)
            except (ssl.SSLError, TypeError, ValueError) as error:
                raise UserError(
                    "slurm_power_redfish_ca contains no certificate. Give the PEM text, with lookup('file', ...)."
                ) from error
        if self.method == "ipmi" and len(self.password.encode()) > _LONGEST_IPMI_PASSWORD:
            raise UserError(f"slurm_power_password is too long for IPMI. Use up to {_LONGEST_IPMI_PASSWORD} bytes.")


BMC_VARIABLES = tuple(f"slurm_power_{each.name}" for each in fields(Bmc))
