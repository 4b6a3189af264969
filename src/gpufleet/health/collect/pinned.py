"""Compare the host with what gpufleet's roles have pinned. This only warns, since such a node still runs jobs."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.findings import Action, Finding, warn
from gpufleet.health.collect.live_host import Host
from gpufleet.system import pins


def drift(host: Host) -> Iterator[Finding]:
    records = {path.stem: pins.Pins.load(path) for path in sorted(pins.FOLDER.glob("*.json"))}
    if not records:
        return
    from gpufleet.system.packages import Packages, is_version

    installed = Packages().installed([name for record in records.values() for name in record.packages])
    for role, record in records.items():
        advice = f"Run playbooks/{record.playbook}."
        if moved := [
            f"{name} is {installed.get(name, 'not installed')}, pinned at {version}"
            for name, version in record.packages.items()
            if not is_version(installed.get(name, ""), version)
        ]:
            more = f", and {len(moved) - 1} more of {role}" if moved[1:] else ""
            yield warn("pinned", f"Package {moved[0]}{more}", Action.FIX_CONFIG, *moved, advice)
        services = [name for name in record.services if name not in host.services]  # the services check has those
        states = host.run("systemctl", "is-active", "--", *services).stdout.split() if services else []
        for name, state in zip(services, states):
            if state not in ("active", "reloading"):
                evidence = f"The role {role} has installed it. See `journalctl -u {name}`."
                yield warn("pinned", f"Service {name} is {state}", Action.FIX_CONFIG, evidence)
