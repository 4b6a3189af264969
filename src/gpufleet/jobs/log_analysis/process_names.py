"""Describe a job's processes in words, such as "Ranks 8-15 on a017"."""

from __future__ import annotations

from collections.abc import Sequence

from gpufleet.common.hostlist import fold
from gpufleet.jobs.log_analysis.line_origin import LineOrigin

UNNAMED_PROCESS = "A process"


def distinct(origins: Sequence[LineOrigin]) -> list[LineOrigin]:
    """Leave out each origin that only repeats a part of another."""
    ranked = {origin.rank: origin for origin in sorted(origins, key=lambda origin: origin.host) if origin.rank}
    hosts, tasks = {each.host for each in ranked.values()} - {""}, {each.task for each in ranked.values()} - {""}
    unranked = {origin._replace(pid="") for origin in origins if not origin.rank}
    rest = [origin for origin in unranked if origin.host not in hosts and origin.task not in tasks]
    hosts_with_tasks = {origin.host for origin in rest if origin.task}
    return [*ranked.values(), *sorted(origin for origin in rest if origin.task or origin.host not in hosts_with_tasks)]


def describe_processes(origins: Sequence[LineOrigin]) -> str:
    hosts = fold(origin.host for origin in origins if origin.host)
    if all(origin.rank for origin in origins):
        processes = numbered("Rank", {origin.rank for origin in origins})
    elif all(origin.task for origin in origins):
        processes = numbered("Task", {origin.task for origin in origins})
    else:
        processes = UNNAMED_PROCESS if len(origins) == 1 else "Processes"
    return f"{processes} on {hosts}" if all(origin.host for origin in origins) else processes


def numbered(noun: str, numbers: set[str]) -> str:
    spans = fold(numbers).strip("[]") if all(map(str.isdecimal, numbers)) else ",".join(sorted(numbers))
    return f"{noun}{'' if spans.isdecimal() else 's'} {spans if len(spans) < 100 else spans[:100] + '...'}"
