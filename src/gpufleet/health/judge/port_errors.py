"""Judge the error counters of ports and cables. Only growth counts, since a total may include a replaced cable."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpufleet.findings import Action, Finding, fail, warn
from gpufleet.health import counters
from gpufleet.health.adapters import Port
from gpufleet.health.counters import Growth

_FLAPS = 3
_FAILURE_FACTOR = 10  # times the limit: at one bad bit in 10**12, a healthy link of 100 Gb/s has 360 an hour


def has_errors(port: Port) -> bool:
    return any(source.get(name) for source in port.all_counters for name in counters.ALL_ERRORS)


def full(ports: Iterable[Port]) -> Iterator[Finding]:
    """A full counter may be from long ago. But it no longer grows, so the worst cable would look the best."""
    for port in ports:
        read = {name: (port.counters[name], most) for name, most in counters.FULL_AT.items() if name in port.counters}
        are_wider = any(count > most for count, most in read.values())
        stuck = [f"{name} has stopped at {count:,}" for name, (count, most) in read.items() if count == most]
        if stuck and port.is_up and not port.is_roce and not are_wider:
            number = port.name.partition("/")[2]
            advice = f"Run perfquery -R -C {port.adapter} -P {number}. If the errors come back, replace the cable."
            summary = f"{port.name} has a full error counter, so new errors cannot be seen"
            yield warn("counter-full", summary, Action.FIX_CONFIG, *stuck, advice)


def of_port(port: Port, growth: Growth, limit: int) -> Iterator[Finding]:
    yield from _lost_links(port.name, growth, counters.LINK_DOWNED, may_fail=True)
    if growth.total(*counters.ERRORS) >= limit:
        evidence = growth.lines(*counters.ERRORS)
        yield fail("port-errors", f"{port.name} has growing error counters", Action.REPAIR, *evidence, soft=True)


def of_cable(name: str, growth: Growth, limit: int, may_fail: bool) -> Iterator[Finding]:
    """A cut-through switch passes on frames that another cable has damaged. Bad symbols come from this cable."""
    # `ip link set down` takes the physical link down too, so a restart of the network counts like a bad cable.
    yield from _lost_links(name, growth, counters.CABLE_DOWNED, may_fail=False)
    evidence = growth.lines(counters.BAD_SYMBOLS, counters.BAD_FRAMES)
    if growth.total(counters.BAD_SYMBOLS) >= _FAILURE_FACTOR * limit and may_fail:
        yield fail("port-errors", f"{name} has growing error counters", Action.REPAIR, *evidence, soft=True)
    elif max(growth.total(counters.BAD_SYMBOLS), growth.total(counters.BAD_FRAMES)) >= limit:
        advice = "If no other node has them, clean or replace the cable and the transceiver."
        yield warn("port-errors", f"{name} receives damaged frames", Action.REPAIR, *evidence, advice)


def corruption(port: Port, growth: Growth, limit: int) -> Iterator[Finding]:
    """This only warns: RoCE's checksum covers the whole path, and any user can send a packet with a wrong one."""
    if growth.total(counters.CORRUPT) >= limit:
        advice = "If no other node has them, suspect this adapter. Otherwise a switch or the sender."
        summary = f"{port.name} receives corrupt RoCE packets"
        yield warn("port-errors", summary, Action.NONE, *growth.lines(counters.CORRUPT), advice)


def _lost_links(name: str, growth: Growth, counter: str, may_fail: bool) -> Iterator[Finding]:
    flaps, summary = growth.total(counter) >= _FLAPS, f"{name} keeps losing its link"
    if flaps and may_fail:
        yield fail("link-flap", summary, Action.REPAIR, *growth.lines(counter), soft=True)
    elif flaps:
        advice = "Unless the network or the switch was restarted, clean or replace the cable and the transceiver."
        yield warn("link-flap", summary, Action.REPAIR, *growth.lines(counter), advice)
    elif growth.total(counter):
        yield warn("link-loss", f"{name} lost its link", Action.NONE, *growth.lines(counter))
