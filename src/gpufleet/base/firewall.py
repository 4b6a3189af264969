"""Open ports where firewalld runs: now and for good, and without a reload, which would drop runtime rules."""

from __future__ import annotations

from typing import Any

from gpufleet import process
from gpufleet.base.tools import attempt, carry_out, output_of


def open_ports(request: dict[str, Any]) -> dict[str, Any]:
    if not _is_running():
        return {"changes": []}
    port_zone = [f"--zone={request['zone']}"] if request["zone"] else []
    commands = []
    for zone, kind, entries in (
        (port_zone, "port", request["ports"]),
        (["--zone=trusted"], "source", request["trust"]),
    ):
        for scope in ([], ["--permanent"]) if entries else ():
            firewall = ["firewall-cmd", *scope, *zone]
            present = output_of([*firewall, f"--list-{kind}s"]).split()
            # A port inside a range that is already open is not listed by itself.
            missing = [
                entry
                for entry in entries
                if entry not in present and attempt([*firewall, f"--query-{kind}={entry}"]).exit_code
            ]
            if missing:
                commands.append([*firewall, *(f"--add-{kind}={entry}" for entry in missing)])
    return carry_out(commands, request)


def _is_running() -> bool:
    try:
        return attempt(["firewall-cmd", "--state"]).exit_code == 0
    except process.ToolMissingError:
        return False
