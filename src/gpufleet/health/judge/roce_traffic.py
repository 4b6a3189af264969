"""Judge packet loss and pauses on RoCE. This only warns: the cause may be a job, or anywhere on the path."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpufleet.findings import Action, Finding, warn
from gpufleet.health import counters
from gpufleet.health.adapters import Port
from gpufleet.health.counters import Growth

# A busy fabric, or a job that is killed, stays below these.
_FEWEST_EVENTS = 100
_PACKETS_PER_LOSS = 100_000
_SHORTEST_PAUSE_US = 100_000
_PAUSED_SHARE = 0.1

_FULL_PACKET_BITS = 4096 * 8
_PAUSES = {
    "rx": ("is slowed by pauses from its switch", "Look for a congested link, or for a node that sends pauses."),
    "tx": ("receives more than it can handle, and sends pauses", "Look at the adapter's PCIe link, and at ACS."),
}


def has_high_totals(port: Port) -> bool:
    """Whether any total is large enough to be worth watching."""
    totals = [total for source in port.all_counters for total in source.items()]
    events = sum(count for name, count in totals if name in (*counters.ALL_LOSS, counters.NOTICES_IGNORED))
    paused_us = sum(count for name, count in totals if name in counters.PAUSES)
    return events >= _FEWEST_EVENTS or paused_us >= _SHORTEST_PAUSE_US


def loss(port: Port, growth: Growth, of_cables: Sequence[Growth]) -> Iterator[Finding]:
    packets = _packets(port, growth)
    sources = (growth, *of_cables) if packets else (growth,)  # a cable's discards include those of TCP
    if sum(each.total(*counters.ALL_LOSS) for each in sources) >= max(_FEWEST_EVENTS, packets / _PACKETS_PER_LOSS):
        evidence = [line for each in sources for line in each.lines(*counters.ALL_LOSS, *counters.PACKETS)]
        advice = "Compare PFC and ECN here and on the switches, and look for drops in the switches' counters."
        yield warn("roce-loss", f"{port.name} loses RoCE packets", Action.NONE, *evidence, advice)


def _packets(port: Port, growth: Growth) -> float:
    """A port that does not count them is assumed to have been busy."""
    if any(name in growth.counts for name in counters.PACKETS):
        return growth.total(*counters.PACKETS)
    return (port.rate_gbps or 0) * 1e9 * growth.seconds / _FULL_PACKET_BITS


def pauses(name: str, growth: Growth) -> Iterator[Finding]:
    for way, (summary, advice) in _PAUSES.items():
        paused_us, counter = max((growth.counts[each], each) for each in counters.PAUSES if each.startswith(way))
        if paused_us >= max(_SHORTEST_PAUSE_US, _PAUSED_SHARE * growth.seconds * 1e6):
            evidence = f"{counter}: paused for {paused_us / 1e6:,.1f} s of the last {growth.seconds:,.0f} s"
            yield warn("roce-pause", f"{name} {summary}", Action.NONE, evidence, advice)


def congestion_control(port: Port, growth: Growth) -> Iterator[Finding]:
    if growth.total(counters.NOTICES_IGNORED) >= _FEWEST_EVENTS:
        summary = f"{port.name} ignores congestion notices, so ECN is probably off"
        yield warn("roce-config", summary, Action.FIX_CONFIG, *growth.lines(counters.NOTICES_IGNORED))
