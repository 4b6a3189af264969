"""Cases for promtool, in which a part of the cluster of alert_outages.yml falls silent. A sample is a minute."""

import json
import re
from pathlib import Path

import yaml

from gpufleet.admin.monitoring import dashboards

CLUSTER = yaml.safe_load(Path(__file__).with_suffix(".yml").read_text())
SERVICE_FILES = ("controller.prom", "summary.prom", "slurm.prom", "slurm-jobs.prom", "job-events.prom")
HOST_LABELS = {
    "ctl": {"job": "node", "instance": "ctl", "node": "ctl", "roles": "slurm_controller"},
    "ctl2": {"job": "node", "instance": "ctl2", "node": "ctl2", "roles": "slurm_controller,standby"},
}
FIRING = 'ALERTS{alertstate="firing"}'
CALM_MINUTES = 15  # by then, every alert fires

# What becomes of a series in one minute.
WRITTEN, LEFT_BEHIND, MISSING, HOST_DOWN = "w", "l", "-", "x"


def samples(series, value, minutes):
    """`minutes` has one of those four letters for each minute. `value` may be a list with one for each, too."""
    values, written = [], None
    for minute, state in enumerate(minutes):
        if state == WRITTEN:
            written = minute * 60 if value == "now" else value[minute] if isinstance(value, list) else value
        if state == HOST_DOWN and re.match(r"up\b", series):
            values.append(0)
        else:
            values.append(written if state in (WRITTEN, LEFT_BEHIND) else "stale")
    return " ".join(map(str, values))


def scraped(host, values, minutes):
    for series, value in values.items():
        labels = HOST_LABELS.get(host, {}) | dict(re.findall(r'(\w+)="(.*?)"', series))
        matchers = ",".join(f'{label}="{text}"' for label, text in labels.items())
        yield {"series": f"{series.partition('{')[0]}{{{matchers}}}", "values": samples(series, value, minutes)}


def expect(minute, query, *results):
    found = [{"labels": labels, "value": value} for labels, value in results]
    return {"eval_time": f"{minute}m", "expr": query, "exp_samples": found}


def no_gap_until(minute):
    """Each alert that fired before the outage has fired in every minute since then, with the same labels."""
    later = minute - CALM_MINUTES + 1
    always = f"count_over_time({FIRING}[{later * 60 - 30}s]) == {later}"
    return expect(minute, f"count by (alertname) ({FIRING} offset {later}m unless {always})")


def silence(name, exporter, parts, outage, alerts):
    minutes = WRITTEN * CALM_MINUTES + outage + WRITTEN * 8
    series = [
        each
        for host, its in CLUSTER.items()
        for part, values in its.items()
        for each in scraped(host, values, minutes if host == exporter and part in parts else WRITTEN * len(minutes))
    ]
    all_fire = expect(CALM_MINUTES - 1, f"count(count by (alertname) ({FIRING}))", ("{}", alerts))
    checks = [all_fire, no_gap_until(len(minutes) - 1)]
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": checks}


def silences(alerts):
    """70 minutes are longer than every range in the rules, and so stand for days."""
    files = [(host, part) for host, parts in CLUSTER.items() for part in parts if part.endswith(".prom")]
    restart = LEFT_BEHIND * 12 + MISSING * 2
    return [
        *(
            silence(f"{host} is down", host, parts, HOST_DOWN * (70 if host in ("ctl", "a1") else 12), alerts)
            for host, parts in CLUSTER.items()
        ),
        *(silence(f"{file} is lost", host, [file], MISSING * 12, alerts) for host, file in files),
        silence("gpufleet-controller is stopped", "ctl", SERVICE_FILES, restart, alerts),
        silence("gpufleet-agent is stopped", "a1", ["health.prom"], restart, alerts),
    ]


def takeover():
    """ctl dies in minute 15. It boots in minute 30, with its old files. Its service starts in minute 40."""
    first_host = WRITTEN * 15 + HOST_DOWN * 15 + WRITTEN * 20
    on_first = WRITTEN * 15 + MISSING * 15 + LEFT_BEHIND * 10 + MISSING + WRITTEN * 9
    on_standby = MISSING * 18 + WRITTEN * 22 + MISSING * 10
    always = WRITTEN * 50
    role_time = {"gpufleet_controller_role_timestamp_seconds": "now"}
    series = [
        *scraped("ctl", {"gpufleet_controller_active": 1, **role_time}, on_first),
        *scraped("ctl2", {"up": 1, **role_time}, always),
        *scraped("ctl2", {"gpufleet_controller_active": [int(state == WRITTEN) for state in on_standby]}, always),
        # This ends under the standby. The old file must not bring it back.
        *scraped("ctl", {'gpufleet_node_needs_person{node="released"}': 1}, on_first[:40] + MISSING * 10),
    ]
    for host, parts in CLUSTER.items():
        for part, values in parts.items():
            if part in SERVICE_FILES:
                working = values | ({"gpufleet_controller_ok": 1} if part == "controller.prom" else {})
                series += [*scraped("ctl", working, on_first), *scraped("ctl2", working, on_standby)]
            else:
                series += scraped(host, values, first_host if host == "ctl" else always)
    new = f"group by (alertname, node) (last_over_time({FIRING}[1h]) unless {FIRING} @ {14 * 60})"
    first_down, standby_active = (f'{{alertname="{name}",node="ctl"}}' for name in ("NodeDown", "ControllerOnStandby"))
    gaps = f"{FIRING} offset 35m unless count_over_time({FIRING}[34m30s]) == 35"
    checks = [
        expect(49, f"group by (alertname, node) ({gaps})", ('{alertname="NodeNeedsPerson",node="released"}', 1)),
        expect(49, 'last_over_time(ALERTS{node="released"}[31m])'),
        expect(29, new, (first_down, 1)),
        expect(49, new, (first_down, 1), (standby_active, 1)),
    ]
    for query in panels_of_the_service():
        before = f"scalar(last_over_time(sum({query})[1m:1m] @ {14 * 60}) or vector(0))"
        checks += [expect(minute, f"(sum({query}) or vector(0)) != {before}") for minute in (20, 35, 45)]
    return {"interval": "1m", "input_series": series, "promql_expr_test": checks}


def panels_of_the_service():
    values = {"node": "a1", "job_id": "7", "__range": "6h", "__rate_interval": "5m"}
    for board in dashboards.as_json().values():
        for panel in json.loads(board)["panels"]:
            for target in panel["targets"]:
                if re.search(r"gpufleet_(slurm|week|job)_", target["expr"]):
                    yield re.sub(r"\$(\w+)", lambda name: values[name[1]], target["expr"])
