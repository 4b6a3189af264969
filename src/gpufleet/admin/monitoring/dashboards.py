"""Build Grafana's dashboards: cluster, node, job, fabric and benchmarks, and queue."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, DashboardLinkType, Panel

from gpufleet.admin.monitoring import exporter_panels
from gpufleet.admin.monitoring.panels import choice, figure, graph, listing, verdict

Panels = Iterator[Builder[Panel]]

_NODE = '{node="$node"}'
_FINDING = ("status", "check", "summary", "action")
_JOB = ("job_id", "user", "account", "name")
_FREE_GPUS = "sum((gpufleet_slurm_node_gpus - gpufleet_slurm_node_gpus_allocated) * gpufleet_slurm_node_usable)"
_ALLOCATION = {
    "allocated": "sum(gpufleet_slurm_node_gpus_allocated)",
    "free": _FREE_GPUS,
    "out of service": "sum((gpufleet_slurm_node_gpus - gpufleet_slurm_node_gpus_allocated)"
    " * (1 - gpufleet_slurm_node_usable))",
}


def _live(series: str) -> str:
    """Hides the old values that remain after gpufleet-agent has stopped."""
    return f"({series} and on (node) node:gpufleet_fresh)"


def _cluster() -> Panels:
    yield figure("Nodes ok", "sum(node:gpufleet_health_status == bool 0)", width=3)
    yield figure("Nodes asleep", "sum(node:gpufleet_health_status == bool -1)", width=3)
    yield figure("Nodes failed", "sum(node:gpufleet_health_status == bool 2)", width=3)
    yield figure("Nodes unknown or stale", "sum(node:gpufleet_health_status == bool 3)")
    yield figure("Nodes out of service", "sum(1 - gpufleet_slurm_node_usable)")
    yield figure("Free GPUs", _FREE_GPUS, width=3)
    yield figure("GPU power", f"sum{_live('gpufleet_gpu_power_watts')}", "watt")
    yield listing("Findings", "node:gpufleet_finding", ("node", *_FINDING), width=24)
    yield listing("Alerts", 'ALERTS{alertstate="firing"}', ("alertname", "node", "severity"))
    yield listing("Out of service", 'gpufleet_slurm_node_info{reason!=""}', ("node", "state", "reason"))
    yield graph("GPUs", "none", _ALLOCATION)
    use = f"avg by (group) {_live('gpufleet_gpu_utilization_ratio')}"
    yield graph("GPU use by group", "percentunit", {"{{group}}": use})
    labels = ("node", "group", "switch", "profile")
    yield listing("Nodes", "sort_desc(node:gpufleet_health_status)", labels, "verdict", "verdict")
    hottest = f"max by (group) {_live('gpufleet_gpu_temperature_celsius')}"
    yield graph("Hottest GPU by group", "celsius", {"{{group}}": hottest})
    week = "sort_desc(gpufleet_week_gpu_hours)"
    yield listing("Where the GPU-hours of the last 7 days went", week, ("part",), "GPU-hours", "locale")
    working = 'sum(gpufleet_week_gpu_hours{part="working"}) / sum(gpufleet_week_gpu_hours)'
    yield figure("GPU-hours that did work, 7 days", working, "percentunit", width=6)
    yield figure("Incidents, 7 days", "gpufleet_week_incidents", width=6)


def _gpu_graphs(legend: str, chosen: Callable[[str], str]) -> Panels:
    for title, unit, name in (
        ("GPU use", "percentunit", "utilization_ratio"),
        ("GPU memory", "bytes", "memory_used_bytes"),
        ("GPU temperature", "celsius", "temperature_celsius"),
        ("GPU power", "watt", "power_watts"),
    ):
        yield graph(title, unit, {legend: _live(chosen(f"gpufleet_gpu_{name}"))})


def _host_graphs(chosen: Callable[[str], str]) -> Panels:
    idle = 'rate(node_cpu_seconds_total{mode="idle"}[$__rate_interval])'
    yield graph("CPU use", "percentunit", {"{{node}}": f"1 - avg by (node) ({chosen(idle)})"})
    yield graph("Memory available", "bytes", {"{{node}}": chosen("node_memory_MemAvailable_bytes")})


def _node(exporters: Collection[str]) -> Panels:
    yield verdict("Health", f"node:gpufleet_health_status{_NODE}")
    yield figure("Age of the verdict", f"time() - gpufleet_health_checked_timestamp_seconds{_NODE}", "s")
    yield figure("Uptime", f"time() - node_boot_time_seconds{_NODE}", "s")
    yield figure("GPUs in Slurm", f"gpufleet_slurm_node_gpus{_NODE}")
    yield figure("GPUs allocated", f"gpufleet_slurm_node_gpus_allocated{_NODE}")
    yield figure("Uncorrectable GPU errors", f"sum(gpufleet_gpu_uncorrectable_errors{_NODE})")
    yield listing("Findings", f"node:gpufleet_finding{_NODE}", _FINDING, width=24)
    yield listing("Jobs on the GPUs", f"gpu:gpufleet_job_id{_NODE}", ("gpu", "user"), "job_id")
    yield listing("In Slurm", f"gpufleet_slurm_node_info{_NODE}", ("state", "reason"))
    yield from _gpu_graphs("GPU {{gpu}}", lambda metric: metric + _NODE)
    yield from _host_graphs(lambda series: f"{series} and on (node) up{_NODE}")
    yield graph("Free disk space", "percentunit", {"{{mountpoint}}": f"disk:gpufleet_free_ratio{_NODE}"})
    yield graph("Port errors", "none", {"{{port}}": f"sum by (port) (gpufleet_port_errors{_NODE})"})
    yield from _roce_graphs("{{port}}", lambda rates: f"{rates} and on (node) up{_NODE}")
    yield from exporter_panels.of_node(exporters)


def _job(exporters: Collection[str]) -> Panels:
    its_gpus = "gpu:gpufleet_job_id == $job_id"
    last_seen = 'last_over_time(gpufleet_slurm_job_gpus{job_id="$job_id"}[$__range])'
    yield listing("Job", f"max by ({', '.join(_JOB)}) ({last_seen})", _JOB, "GPUs")
    yield listing("GPUs of the job", its_gpus, ("node", "gpu", "user"))
    yield from _gpu_graphs("{{node}} GPU {{gpu}}", lambda metric: f"{metric} and on (node, gpu) {its_gpus}")
    yield from _host_graphs(lambda series: f"{series} and on (node) {its_gpus}")
    health = f"node:gpufleet_health_status and on (node) {its_gpus}"
    yield listing("Health of the job's nodes", health, ("node", "switch"), "verdict", "verdict", width=24)
    yield from exporter_panels.of_job(exporters, its_gpus)


def _traffic(infiniband: str, ethernet: str) -> str:
    """RDMA bypasses the kernel's counters, so those count only on a node that has no such port."""
    return (
        f"sum by (node) (rate(node_infiniband_port_data_{infiniband}_bytes_total[$__rate_interval]))"
        f' or sum by (node) (rate(node_network_{ethernet}_bytes_total{{device!="lo"}}[$__rate_interval]))'
    )


def _roce_graphs(legend: str, chosen: Callable[[str], str]) -> Panels:
    """The counters change only once for each health check, so the range is longer than Grafana's default."""
    for title, unit, name, of_port in (
        ("RoCE packet loss indicators", "cps", "losses", "sum"),
        ("Time that RoCE ports are paused", "percentunit", "paused_seconds", "max"),
        ("RoCE congestion control events", "cps", "congestion", "max"),
    ):
        rates = f"{of_port} by (node, port) (rate(gpufleet_port_{name}_total[5m]))"
        yield graph(title, unit, {legend: chosen(rates)}, width=8)


def _fabric(exporters: Collection[str]) -> Panels:
    yield figure("Ports up", f"sum{_live('gpufleet_port_up')}")
    yield figure("Ports down", f"sum(1 - {_live('gpufleet_port_up')})")
    yield figure("Slowest active port", f"8 * min{_live('gpufleet_port_rate_bytes_per_second')}", "bps")
    yield verdict("Last benchmark", "gpufleet_benchmark_status")
    yield figure("Age of the benchmark", "time() - gpufleet_benchmark_finished_timestamp_seconds", "s")
    yield figure("Bad nodes", 'sum(gpufleet_benchmark_node_verdict{verdict="bad"})')
    yield graph("Received", "Bps", {"{{node}}": _traffic("received", "receive")})
    yield graph("Sent", "Bps", {"{{node}}": _traffic("transmitted", "transmit")})
    errors = "topk(20, sum by (node, switch, port) (clamp_min(delta(gpufleet_port_errors[1h]), 0)))"
    yield listing("Ports with the most errors in an hour", errors, ("node", "switch", "port"), "errors")
    addresses = f"sort{_live('gpufleet_port_has_address')}"
    yield listing("RoCE addresses (missing ones first)", addresses, ("node", "switch", "port"), "has address")
    yield from _roce_graphs("{{node}} {{port}}", lambda rates: f"topk(10, {rates})")
    ready = f"sort{_live('gpufleet_gpudirect_ready')}"
    yield listing("GPUDirect RDMA (nodes without it first)", ready, ("node", "through"), "ready")
    typical = "max by (test) (gpufleet_benchmark_typical_bytes_per_second)"
    yield graph("Typical bandwidth of healthy nodes", "Bps", {"{{test}}": typical})
    yield listing("Benchmark verdicts", "gpufleet_benchmark_node_verdict == 1", ("node", "verdict"))
    all_clear = 'label_replace(max(gpufleet_benchmark_status), "verdict", "no faulty link", "", "")'
    yield listing("Faulty links", f"gpufleet_benchmark_link_fault or on () {all_clear}", ("verdict", "node", "peer"))
    yield from exporter_panels.of_fabric(exporters)


def _queue() -> Panels:
    yield figure("Running jobs", 'sum(gpufleet_slurm_jobs{state="running"})', width=6)
    yield figure("Pending jobs", 'sum(gpufleet_slurm_jobs{state="pending"})', width=6)
    yield figure("Longest wait", "max(gpufleet_slurm_longest_wait_seconds)", "s", width=6)
    yield figure("Free GPUs", _FREE_GPUS, width=6)
    yield graph("Jobs", "none", {"{{partition}} {{state}}": "max by (partition, state) (gpufleet_slurm_jobs)"})
    yield graph("GPUs by user", "none", {"{{user}}": "sum by (user) (gpufleet_slurm_job_gpus)"})
    yield listing("Pending jobs by reason", "gpufleet_slurm_pending_jobs_by_reason", ("reason",), "jobs")
    yield listing("Pending jobs by user", "gpufleet_slurm_pending_jobs_by_user", ("user",), "jobs")
    yield listing("Running GPU jobs", "sort_desc(gpufleet_slurm_job_gpus)", _JOB, "GPUs")
    use = "avg by (user) (gpufleet_gpu_utilization_ratio * on (node, gpu) group_left (user) sgn(gpu:gpufleet_job_id))"
    yield graph("Use of allocated GPUs", "percentunit", {"{{user}}": use})
    events = "max by (event) (gpufleet_job_events_last_day)"
    yield graph("Restarts and hangs in the last 24 hours", "none", {"{{event}}": events}, 24)
    for title, series, columns in (
        ("Hangs, stragglers and refused restarts", "gpufleet_job_trouble_info", ("detail", "outcome")),
        ("Jobs that a fault has hit", "gpufleet_job_hit_info", ("node", "outcome")),
    ):
        all_clear = 'label_replace(max(gpufleet_job_events_last_day), "outcome", "no such job", "", "")'
        yield listing(title, f"{series} or on () {all_clear}", ("job_id", "user", *columns), width=24)


def as_json(exporters: Collection[str] = ()) -> dict[str, str]:
    """Returns each dashboard's JSON by its uid. `exporters` are those that are turned on."""
    boards = {
        "gpufleet-cluster": _board("Cluster overview", _cluster()),
        "gpufleet-node": _board("Node", _node(exporters)).with_variable(choice("node", 'up{job="node"}')),
        "gpufleet-job": _board("Job", _job(exporters)).with_variable(choice("job_id", "gpufleet_slurm_job_gpus")),
        "gpufleet-fabric": _board("Fabric and benchmarks", _fabric(exporters)),
        "gpufleet-queue": _board("Queue", _queue()),
    }
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {uid: encoder.encode(board.uid(uid).build()) + "\n" for uid, board in boards.items()}


def _board(title: str, panels: Panels) -> Dashboard:
    others = DashboardLink("Dashboards").type(DashboardLinkType.DASHBOARDS).tags(["gpufleet"]).keep_time(True)
    board = Dashboard(title).tags(["gpufleet"]).readonly().link(others).tooltip(DashboardCursorSync.CROSSHAIR)
    for number, panel in enumerate(panels, 1):
        panel.build().id_val = number
        board.with_panel(panel)
    return board.time("now-6h", "now").refresh("1m")
