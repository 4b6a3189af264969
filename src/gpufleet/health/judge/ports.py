"""Judge whether the InfiniBand and RoCE ports are up. The faults are soft: a switch that restarts looks the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, fail, unknown, warn
from gpufleet.hardware import Hardware
from gpufleet.health.adapters import LINK_LAYERS, Port
from gpufleet.health.judge.rails import in_use, is_good, is_layer_certain, of_the_fabric

_START_A_MANAGER = "The cable works. Run sminfo, and start opensm or the switch's subnet manager."


def states(
    ports: Sequence[Port], expected: Hardware, named: Sequence[str] = (), were_good: Collection[str] | None = None
) -> Iterator[Finding]:
    """Servers have ports that are not in use, so a profile asks for a number of good ones, or names them.

    `were_good` are the ports that were good earlier in this boot. Saved output has no such history.
    """
    if expected.link_layer not in ("", *LINK_LAYERS):
        yield unknown("ports", f"The profile's link_layer is {expected.link_layer!r}. Make it InfiniBand or Ethernet")
        return
    unreadable = [port for port in in_use(ports, named) if _is_unreadable(port, expected)]
    if unreadable:
        yield unknown("ports", f"The state or rate of {_names(unreadable)} cannot be read")
    if not all(port.is_up for port in unreadable):
        return
    if named:
        yield from _of_named(ports, expected, named)
    elif expected.ports:
        yield from _of_counted(ports, expected, were_good)
    else:
        yield from _of_any(ports)


def _is_unreadable(port: Port, expected: Hardware) -> bool:
    return port.state == "unreadable" or (port.is_up and port.rate_gbps is None and expected.port_rate_gbps > 0)


def _of_named(ports: Sequence[Port], expected: Hardware, named: Sequence[str]) -> Iterator[Finding]:
    for name in named:
        if not in_use(ports, [name]):
            yield fail("ports", f"{name} is missing", Action.REBOOT, *map(str, ports), soft=True)
    used = in_use(ports, named)
    for port in used:
        if not is_good(port, expected) and not port.waits_for_subnet_manager:
            yield fail("ports", f"{port}, expected up{_at_rate(expected)}", Action.REPAIR, str(port), soft=True)
    if waiting := [port for port in used if port.waits_for_subnet_manager]:
        yield fail(
            "ports", _no_subnet_manager(waiting), Action.FIX_CONFIG, *map(str, waiting), _START_A_MANAGER, soft=True
        )


def _of_counted(ports: Sequence[Port], expected: Hardware, were_good: Collection[str] | None) -> Iterator[Finding]:
    """A live node does not fail if the result depends on a guess about which link layer the profile means."""
    has_enough = sum(is_good(port, expected) for port in ports) >= expected.ports
    may_fail = were_good is None or not has_enough or is_layer_certain(ports, expected, were_good)
    if may_fail and (failures := list(_too_few(ports, expected))):
        yield from failures
    else:
        yield from _hidden_by_other_ports(ports, expected, were_good or ())


def _too_few(ports: Sequence[Port], expected: Hardware) -> Iterator[Finding]:
    fabric = of_the_fabric(ports, expected)
    bad = [port for port in fabric if not is_good(port, expected)]
    good = len(fabric) - len(bad)
    if good >= expected.ports:
        return
    summary = f"{good} of {counted(expected.ports, 'port')} up{_at_rate(expected)}"
    evidence = [str(port) for port in bad or fabric] or ["no port found"]
    evidence += [f"{port}, but is {port.link_layer}" for port in ports if port.is_up and port not in fabric]
    waiting = [port for port in bad if port.waits_for_subnet_manager]
    if good + len(waiting) >= expected.ports:
        summary += f". {_no_subnet_manager(waiting)}"
        yield fail("ports", summary, Action.FIX_CONFIG, *evidence, _START_A_MANAGER, soft=True)
        return
    broken = [port for port in bad if not port.waits_for_subnet_manager]
    suspects = [port for port in broken if not port.is_up] or broken
    summary += f": {', '.join(map(str, suspects[:3]))}" if suspects else ""
    # With no port at all, the driver is more likely at fault than the cables.
    yield fail("ports", summary, Action.REPAIR if fabric else Action.REBOOT, *evidence, soft=True)


def _hidden_by_other_ports(ports: Sequence[Port], expected: Hardware, were_good: Collection[str]) -> Iterator[Finding]:
    """There are enough good ports, but one of them may be a storage port that hides a lost one."""
    good = [port for port in ports if is_good(port, expected)]
    layers = Counter(port.link_layer for port in good)
    if max(layers.values()) < expected.ports:
        mixture = " and ".join(f"{count} {layer}" for layer, count in layers.most_common())
        summary = f"{mixture} ports are up, expected {expected.ports} of one link layer"
        advice = "Give the profile a link_layer, or name the ports in health_ports."
        yield warn("port-lost", summary, Action.FIX_CONFIG, *(str(port) for port in ports if port not in good), advice)
    now = {port.name: str(port) for port in ports}
    for name in were_good:
        if all(port.name != name for port in good):
            summary = f"{now.get(name, f'{name} is missing')}, but was up{_at_rate(expected)} earlier in this boot"
            advice = "If no job needs it, run gpufleet check --clear."
            yield warn("port-lost", summary, Action.NONE, f"{counted(len(good), 'other port')} still up", advice)


def _of_any(ports: Sequence[Port]) -> Iterator[Finding]:
    if waiting := [port for port in ports if port.waits_for_subnet_manager]:
        yield warn("ports", _no_subnet_manager(waiting), Action.FIX_CONFIG, *map(str, waiting), _START_A_MANAGER)
    for port in ports:
        if not port.is_up and not port.waits_for_subnet_manager:
            yield warn("ports", f"{port}, which is normal only if it is not in use", Action.NONE, str(port))


def _no_subnet_manager(ports: Sequence[Port]) -> str:
    return f"No subnet manager has configured {_names(ports)}"


def _at_rate(expected: Hardware) -> str:
    return f" at {expected.port_rate_gbps} Gb/s" if expected.port_rate_gbps else ""


def _names(ports: Sequence[Port]) -> str:
    return ", ".join(port.name for port in ports)
