"""Judge the NVLink fabric, and Fabric Manager, which configures its switches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpufleet.common.patterns import on_first_use
from gpufleet.findings import Action, Finding, Status, fail, make_finding, warn
from gpufleet.health.devices import Gpu
from gpufleet.health.judge.tools import MessageRule, message_rules

SERVICE = "nvidia-fabricmanager"
HOW_TO_RESTART = (
    "If Fabric Manager has run since the boot, a start alone can break NVLink multicast. "
    "Reboot, or: stop it, reset all GPUs, start it, and run gpufleet check --clear"
)

_RULES_FILE = "health-check/fabric-manager.yml"
_SUCCESS = ("Success", "NVML_SUCCESS", "")
_GOOD_HEALTH = ("", "Healthy", "Full", "False")
_SYSLOG_HOST = on_first_use(r"\d\d:\d\d:\d\d\S* ([\w.-]+) [\w.-]+\[\d+\]: ")
_OWN_TIME = on_first_use(r"\[(?P<month>\w{3}) +(?P<day>\d\d?) (?P<year>\d{4}) (?P<clock>[\d:]{8})\]")
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_IS_RUNNING = on_first_use(r"\[INFO\] \[tid \d|Active: active")
_MAX_LINE = 1000
_MAX_FINDINGS = 20  # of one host's log


def registration(gpu: Gpu) -> Iterator[Finding]:
    """CUDA does not start on a GPU that has not registered with Fabric Manager."""
    if gpu.fabric_state and (gpu.fabric_state != "Completed" or gpu.fabric_status not in _SUCCESS):
        summary = f"{gpu} has not joined the NVLink fabric; check Fabric Manager"
        evidence = f"fabric state: {gpu.fabric_state}, status: {gpu.fabric_status or 'N/A'}"
        yield fail("fabric", summary, Action.FIX_CONFIG, evidence, HOW_TO_RESTART, soft=True)


def routes(gpu: Gpu) -> Iterator[Finding]:
    """Only the driver's own summary fails a GPU. With less bandwidth, or during a recovery, the GPU still works."""
    health = {name: value for name, value in gpu.fabric_health.items() if name != "partition_assigned"}
    causes = [f"{name}: {value}" for name, value in health.items() if value not in _GOOD_HEALTH]
    if health.get("summary") == "Unhealthy":
        is_misconfigured = health.get("incorrect_configuration", "") not in _GOOD_HEALTH
        action = Action.FIX_CONFIG if is_misconfigured else Action.RESET_GPU
        yield fail("fabric", f"{gpu} has an unhealthy NVLink fabric", action, *causes, soft=True)
    elif causes:
        yield warn("fabric", f"{gpu} has a degraded NVLink fabric", Action.NONE, *causes)


def manager_rules() -> list[MessageRule]:
    return message_rules(_RULES_FILE)


def manager_log(text: str) -> list[Finding] | None:
    """None if no line shows Fabric Manager's state. A successful start ends the earlier faults of that host."""
    hosts: dict[str, dict[str, Finding]] = defaultdict(dict)
    earlier: dict[str, Finding] = {}
    for line in _oldest_first(text.splitlines()):
        if found := _judge_line(line):
            host = _SYSLOG_HOST.search(line)
            current = hosts[host[1] if host else ""]
            if found.status is Status.OK:
                earlier |= current
                current.clear()
            elif len(current) < _MAX_FINDINGS or found.status is Status.FAIL:
                current.setdefault(found.summary, found)
    if not hosts and not _IS_RUNNING.search(text):
        return None
    findings = [
        replace(found, summary=f"{host}: {summary}") if host and len(hosts) > 1 else found
        for host, current in hosts.items()
        for summary, found in current.items()
    ]
    if earlier:
        summary = "Faults from before Fabric Manager's last good start are not counted"
        findings.append(make_finding("fabric", Status.OK, summary, Action.NONE, *list(earlier)[:_MAX_FINDINGS]))
    return findings


def _judge_line(line: str) -> Finding | None:
    for rule in manager_rules():
        if match := rule.pattern.search(line, 0, _MAX_LINE):
            return rule.finding("fabric", match, line)
    return None


def _oldest_first(lines: list[str]) -> list[str]:
    """Rotated logs come in any order, and systemctl prints the current state above the journal's lines."""
    times = {
        line: (time["year"], _MONTHS.find(time["month"]), int(time["day"]), time["clock"])
        for line in lines
        if (time := _OWN_TIME.match(line))
    }
    by_time = iter(sorted((line for line in lines if line in times), key=times.__getitem__))
    ordered = [next(by_time) if line in times else line for line in lines]
    return sorted(ordered, key=lambda line: line.startswith("Active:"))
