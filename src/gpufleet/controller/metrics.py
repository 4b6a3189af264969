"""What the controller knows about the nodes, as metrics."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.common.metrics import STATUS_CODES, gauge
from gpufleet.controller.status import ClusterStatus


def of_cluster(overview: ClusterStatus, now: float) -> Iterator[str]:
    for name, meaning, value in (
        ("controller_timestamp_seconds", "When the controller last compared Slurm with its policy", now),
        ("controller_ok", "0 if the controller could not read Slurm, change it or save", not overview.problem),
        ("drain_enabled", "0 if gpufleet only observes", overview.drain_enabled),
        ("drain_cap_reached", "1 while the cap keeps a faulty node in service", overview.cap_reached),
    ):
        yield from gauge(name, meaning, [({}, value)])
    views = [({"slurm_node": name}, view) for name, view in overview.nodes.items()]  # "node" is the scraped host
    yield from gauge(
        "node_status",
        f"The node's verdict, unknown if its report is stale: {STATUS_CODES}, -1 asleep",
        [(labels, -1 if view.is_asleep else view.status.exit_code) for labels, view in views],
    )
    yield from gauge(
        "node_report_timestamp_seconds",
        "When the node last reported",
        [(labels, view.reported_at) for labels, view in views],
    )
    for name, meaning, attribute in (
        ("drained", "1 if gpufleet has drained the node", "drain"),
        ("held", "1 if the node stays out until an admin releases it", "hold"),
        ("awaiting_drain", "1 if the node is faulty, and the cap or observing keeps it in service", "waiting"),
        ("benchmark_failed", "1 until the node passes the benchmark again", "benchmark"),
    ):
        flags = [(labels, bool(getattr(view.record, attribute))) for labels, view in views]
        yield from gauge(f"node_{name}", meaning, flags)
