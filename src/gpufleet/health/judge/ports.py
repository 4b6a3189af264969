"""Checks of the InfiniBand and RoCE ports. Their faults are soft, because a switch that restarts looks the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gpufleet.findings import Action, Finding
from gpufleet.hardware import Hardware
from gpufleet.health.adapters import Port
from gpufleet.health.verdicts import fail, unknown, warn
from gpufleet.words import counted

LINK_DOWNED = "link_downed"
ERROR_COUNTERS = (
    "symbol_error",
    "port_rcv_errors",
    "link_error_recovery",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
)

_FLAPS = 3


def states(ports: Sequence[Port], expected: Hardware, named: Sequence[str] = ()) -> Iterator[Finding]:
    """Servers have ports that are not in use, so a profile asks for a number of good ones, or names them."""
    good = [port for port in ports if port.is_up and (port.rate_gbps or 0) >= expected.port_rate_gbps]
    bad = [port for port in ports if port not in good]
    rate = f" at {expected.port_rate_gbps} Gb/s" if expected.port_rate_gbps else ""
    if unreadable := [port.name for port in in_use(ports, named) if _is_unreadable(port, expected)]:
        yield unknown("ports", f"The state or rate of {', '.join(unreadable)} cannot be read")
    elif named:
        for name in named:
            if not in_use(ports, [name]):
                yield fail("ports", f"{name} is missing", Action.REBOOT, *map(str, ports), soft=True)
        for port in in_use(bad, named):
            yield fail("ports", f"{port}, expected up{rate}", Action.REPAIR, str(port), soft=True)
    elif len(good) < expected.ports:
        suspects = [port for port in bad if not port.is_up] or bad
        summary = f"{len(good)} of {counted(expected.ports, 'port')} up{rate}"
        summary += f": {', '.join(map(str, suspects[:3]))}" if suspects else ""
        # With no port at all, the driver is more likely at fault than the cables.
        action = Action.REPAIR if ports else Action.REBOOT
        evidence = [str(port) for port in bad or ports] or ["no port found"]
        yield fail("ports", summary, action, *evidence, soft=True)
    elif not expected.ports:
        for port in ports:
            if not port.is_up:
                yield warn("ports", f"{port}, which is normal only if it is not in use", Action.NONE, str(port))


def _is_unreadable(port: Port, expected: Hardware) -> bool:
    return port.state == "unreadable" or (port.is_up and port.rate_gbps is None and expected.port_rate_gbps > 0)


def in_use(ports: Sequence[Port], named: Sequence[str]) -> list[Port]:
    """A name is an adapter's, like mlx5_0, or a port's, like mlx5_0/1."""
    return [port for port in ports if not named or port.name in named or port.name.partition("/")[0] in named]


def errors(name: str, growth: Mapping[str, int], limit: int) -> Iterator[Finding]:
    """Only growth counts: totals last since the boot, and include every replaced cable."""
    if downs := growth.get(LINK_DOWNED, 0):
        evidence = f"{LINK_DOWNED} grew by {downs} within an hour"
        if downs >= _FLAPS:
            yield fail("link-flap", f"{name} keeps losing its link", Action.REPAIR, evidence, soft=True)
        else:
            yield warn("link-loss", f"{name} lost its link", Action.NONE, evidence)
    grown = {counter: growth[counter] for counter in ERROR_COUNTERS if growth.get(counter)}
    if sum(grown.values()) >= limit:
        lines = (f"{counter} grew by {count} within an hour" for counter, count in grown.items())
        yield fail("port-errors", f"{name} has growing error counters", Action.REPAIR, *lines, soft=True)
