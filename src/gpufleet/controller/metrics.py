"""Turn the cluster's status into the metrics of controller.prom."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.common.metrics import STATUS_CODES, gauge
from gpufleet.controller.status import ClusterStatus


def metrics_of(cluster: ClusterStatus, now: float) -> Iterator[str]:
    for name, meaning, value in (
        ("controller_timestamp_seconds", "When gpufleet-controller last compared Slurm with its policy", now),
        ("controller_ok", "0 if gpufleet-controller could not read Slurm, change it or save", not cluster.problem),
        ("drain_enabled", "0 if gpufleet only observes", cluster.drain_enabled),
        ("repair_enabled", "1 if gpufleet repairs and tests the nodes that it has drained", cluster.repair_enabled),
        ("drain_cap_reached", "1 while the cap keeps a faulty node in service", cluster.cap_reached),
    ):
        yield from gauge(name, meaning, [({}, value)])
    nodes = [({"slurm_node": name}, node) for name, node in cluster.nodes.items()]  # "node" is the scraped host
    yield from gauge(
        "node_status",
        f"The node's verdict, unknown if its report is stale: {STATUS_CODES}, -1 asleep",
        [(labels, -1 if node.is_asleep else node.status.exit_code) for labels, node in nodes],
    )
    yield from gauge(
        "node_report_timestamp_seconds",
        "When the node last reported",
        [(labels, node.reported_at) for labels, node in nodes],
    )
    for name, meaning, attribute in (
        ("drained", "1 if gpufleet has drained the node", "drain"),
        ("held", "1 if the node stays out until an admin releases it", "hold"),
        ("awaiting_drain", "1 if the node is faulty, but the cap is reached or gpufleet only observes", "waiting"),
        ("benchmark_failed", "1 until the node passes the benchmark again", "benchmark"),
    ):
        flags = [(labels, bool(getattr(node.record, attribute))) for labels, node in nodes]
        yield from gauge(f"node_{name}", meaning, flags)
    yield from gauge(
        "node_repair_step",
        "1 for the step of the node's repair that is running",
        [({**labels, "step": step.value}, 1) for labels, node in nodes if (step := node.record.repair.step)],
    )
    yield from gauge(
        "node_needs_person",
        "1 for a node that gpufleet has held, with the cause",
        [({**labels, "why": node.record.hold[:200]}, 1) for labels, node in nodes if node.needs_person],
    )
