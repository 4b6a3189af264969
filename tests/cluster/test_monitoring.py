"""From a fault on a node to a notification, and from a job to a dashboard, through the real services."""

import configparser
import json
import re
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import yaml

from labctl.state import REPOSITORY

from .health_service import restart_agents
from .notifications import FETCH, Monitor, receiving

AWKWARD = 'a "b" \\c\n日本語 } 1'


@pytest.fixture(scope="module")
def monitor(node):
    return Monitor(node("ctl"))


@pytest.fixture(scope="module")
def _receiver(node):
    with receiving(node("ctl")):
        yield


@contextmanager
def stopped(host, units):
    host.check_output(f"systemctl stop {units}")
    try:
        yield
    finally:
        host.check_output(f"systemctl start {units}")


@contextmanager
def drained(ctl, name, reason):
    ctl.check_output("scontrol update NodeName=%s State=DRAIN Reason=%s", name, reason)
    try:
        yield
    finally:
        ctl.check_output("scontrol update NodeName=%s State=RESUME", name)


def in_short(notifications):
    return [[(alert["status"], alert["labels"]["alertname"]) for alert in alerts] for alerts in notifications]


def test_every_target_is_up_with_the_labels_of_the_inventory(lab, monitor, eventually):
    def targets():
        return json.loads(monitor.fetch("http://127.0.0.1:9090/api/v1/targets")[0])["data"]["activeTargets"]

    eventually(lambda: {target["health"] for target in targets()} == {"up"}, timeout_s=30)
    labels = {each["labels"].get("node", each["labels"]["job"]): each["labels"] for each in targets()}
    assert set(labels) == {*lab.nodes, "prometheus", "alertmanager"}
    assert (labels["gpu1"]["group"], labels["gpu1"]["profile"]) == ("compute", "lab-gpu")


def test_nothing_is_open_to_the_network_or_to_remote_control(node, monitor):
    listening = node("ctl").check_output("ss -Hlntue | grep -w uid:$(id -u prometheus) | awk '{print $5}'").split()
    assert sorted(listening) == ["*:9100", "127.0.0.1:9090", "127.0.0.1:9093"]
    flags = json.loads(monitor.fetch("http://127.0.0.1:9090/api/v1/status/flags")[0])["data"]
    assert (flags["web.enable-admin-api"], flags["web.enable-lifecycle"]) == ("false", "false")


def test_root_can_silence_an_alert_and_a_user_cannot(node):
    ctl, silence = node("ctl"), "silence add node=nowhere --duration=1m --comment=test"
    without_password = "--http.config.file=/dev/null"
    assert "permission denied" in ctl.run(f"runuser -u user1 -- amtool {silence}").stderr
    assert "401" in ctl.run(f"runuser -u user1 -- amtool {without_password} {silence}").stderr
    assert ctl.check_output("amtool silence query --quiet node=nowhere") == ""
    ctl.check_output("amtool silence expire %s", ctl.check_output(f"amtool {silence}"))


def test_a_user_gets_no_names_from_a_port_or_a_file(node):
    for host, url in (
        ("login", "http://ctl:9100/metrics"),
        ("ctl", "http://127.0.0.1:9100/metrics"),
        ("ctl", "http://127.0.0.1:9090/api/v1/label/user/values"),
        ("ctl", "http://127.0.0.1:9093/api/v2/alerts"),
    ):
        get = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"
        assert "401: Unauthorized" in node(host).run("runuser -u user1 -- python3 -c %s %s", get, url).stderr
    private = node("ctl").check_output(
        "ls -d /etc/prometheus/*-password /etc/grafana/*-password /etc/prometheus/alertmanager.yml "
        "/var/lib/prometheus/metrics2 /var/lib/prometheus/alertmanager /var/lib/gpufleet/metrics-private"
    )
    assert node("ctl").run(f"runuser -u user1 -- find {' '.join(private.split())} -prune -readable").stdout == ""


@pytest.mark.usefixtures("_receiver")
def test_an_xid_79_is_one_notification_with_the_gpu_and_the_next_step_and_resolves(lab, node, monitor, eventually):
    eventually(lambda: not monitor.series('ALERTS{node="gpu2",alertname!="BenchmarkRegression"}'))
    monitor.forget_notifications()
    lab.inject("gpu2", "xid79")
    [[alert]] = eventually(lambda: monitor.notifications("gpu2"))
    assert re.search(r"^gpu2: .*Xid 79: GPU .*0000:5d:00.*\(next: reboot\)", alert["annotations"]["summary"])
    page, _, entry = alert["annotations"]["runbook_url"].partition("#")
    assert f'<h2 id="{entry}">HealthFailed</h2>' in monitor.fetch(page)[0]
    lab.clear("gpu2")
    restart_agents(node, ["gpu2"])  # as the reboot would
    eventually(lambda: len(monitor.notifications("gpu2")) > 1)
    assert in_short(monitor.notifications("gpu2")) == [[("firing", "HealthFailed")], [("resolved", "HealthFailed")]]


@pytest.mark.usefixtures("_receiver")
def test_a_stopped_node_is_one_notification_a_stopped_service_is_stale_and_maintenance_is_quiet(
    node, monitor, eventually
):
    """All three at once, since each is mostly waiting. Their verdicts go stale in seconds."""
    dead, stale, resting = names = ["gpu3", "gpu4", "gpu5"]
    everything = "gpufleet-agent prometheus-node-exporter"
    restart_agents(node, names, interval_s=2, stale_after_s=15)
    try:
        with drained(node("ctl"), resting, "maintenance: new disks"):
            eventually(lambda: monitor.series(f'node:gpufleet_excused{{node="{resting}"}}'))
            eventually(lambda: len(monitor.series("gpufleet_health_stale_after_seconds == 15")) == len(names))
            monitor.forget_notifications()
            with (
                stopped(node(dead), everything),
                stopped(node(resting), everything),
                stopped(node(stale), "gpufleet-agent"),
            ):
                eventually(lambda: monitor.notifications(dead))
                eventually(lambda: [("firing", "VerdictStale")] in in_short(monitor.notifications(stale)))
                assert monitor.series(f'gpufleet_health_status{{node="{stale}"}}')[0]["value"] == "0"
                assert monitor.series(f'node:gpufleet_health_status{{node="{stale}"}}')[0]["value"] == "3"
                assert in_short(monitor.notifications(dead)) == [[("firing", "NodeDown")]]
                assert monitor.notifications(resting) == []
    finally:
        restart_agents(node, names)


def test_roce_loss_and_missing_gpudirect_reach_their_metrics_and_alerts(lab, node, monitor, eventually):
    def firing():
        return {each["alertname"] for each in monitor.series('ALERTS{node="gpu3",alertstate="firing"}')}

    restart_agents(node, ["gpu3"], interval_s=2)
    try:
        lab.inject("gpu3", "gpudirect-missing")
        lab.inject("gpu3", "roce-loss")
        eventually(lambda: firing() >= {"RoceCongested", "GpuDirectUnavailable"})
        assert [each["node"] for each in monitor.series("gpufleet_gpudirect_ready == 0")] == ["gpu3"]
        [lossy] = monitor.series("gpufleet_port_losses_total > 1000")
        assert (lossy["node"], lossy["port"], lossy["counter"]) == ("gpu3", "mlx5_1/1", "packet_seq_err")
    finally:
        lab.clear("gpu3")
        restart_agents(node, ["gpu3"])


@pytest.mark.thorough
def test_no_alert_ends_when_the_controllers_exporter_stops(node, monitor, eventually):
    ctl = node("ctl")
    firing = 'ALERTS{alertname="ControllerDown",alertstate="firing"}'
    with stopped(ctl, "slurmctld"):
        eventually(lambda: monitor.series(firing))
        with stopped(ctl, "prometheus-node-exporter"):
            eventually(lambda: monitor.series('ALERTS{alertname="NodeDown",node="ctl",alertstate="firing"}'))
            assert monitor.series(firing)
    eventually(lambda: not monitor.series(firing))


def test_every_panel_has_data_and_a_job_shows_on_its_gpus_whatever_its_name(lab, node, monitor, eventually):
    ctl = node("ctl")
    if not monitor.series("gpufleet_benchmark_typical_bytes_per_second"):
        ctl.run("gpufleet benchmark")

    def submit(user, options):
        return lab.as_user(user, f"sbatch --parsable -o /dev/null -w gpu1 {options} --wrap 'sleep 200'").stdout.strip()

    jobs = []
    try:
        for user, options in (("user2", "--gres=gpu:1"), ("user1", f"--gres=gpu:2 -J {shlex.quote(AWKWARD)}")):
            jobs.append(submit(user, options))  # one at a time, or fair share would decide who gets GPU 0
            eventually(lambda: ctl.check_output("squeue -h -t running -o %%A -j %s", jobs[-1]))
        jobs.append(submit("user2", "--gres=gpu:4"))
        lab.inject("gpu1", "xid13")
        with drained(ctl, "gpu5", f"maintenance: {AWKWARD}"):
            on_gpus = f"gpu:gpufleet_job_id == {jobs[1]}"
            seats = eventually(lambda: monitor.series(on_gpus))
            assert {(each["node"], each["gpu"], each["user"]) for each in seats} == {
                ("gpu1", "1", "user1"),
                ("gpu1", "2", "user1"),
            }
            assert monitor.series(f'gpufleet_slurm_job_gpus{{job_id="{jobs[1]}"}}')[0]["name"] == AWKWARD
            [out] = eventually(lambda: monitor.series('gpufleet_slurm_node_info{node="gpu5",state="drained"}'))
            assert out["reason"] == f"maintenance: {AWKWARD}"
            assert monitor.series("node_textfile_scrape_error == 1") == []

            values = {"node": "gpu1", "job_id": jobs[1], "__rate_interval": "1m", "__range": "6h"}
            queries = [re.sub(r"\$(\w+)", lambda name: values[name[1]], each) for each in panel_queries(ctl)]
            assert len(queries) > 50
            deadline = time.monotonic() + 30
            while empty := [query for query, data in zip(queries, monitor.queries(queries)) if not data]:
                assert time.monotonic() < deadline, empty
                queries = empty
    finally:
        ctl.run(f"scancel {' '.join(jobs)}")
    eventually(lambda: not monitor.series(f'{on_gpus} or gpufleet_slurm_job_gpus{{job_id="{jobs[1]}"}}'))


def provisioned(ctl, kind):
    return yaml.safe_load(ctl.file(f"/etc/grafana/provisioning/{kind}/gpufleet.yml").content_string)


def panel_queries(ctl):
    """Found as Grafana finds them."""
    [provider], [source] = provisioned(ctl, "dashboards")["providers"], provisioned(ctl, "datasources")["datasources"]
    script = "import json, sys; print(json.dumps([json.load(open(name)) for name in sys.argv[1:]]))"
    boards = json.loads(ctl.check_output(f"python3 -c %s {provider['options']['path']}/*.json", script))
    assert len(boards) == 5
    targets = [target for board in boards for panel in board["panels"] for target in panel["targets"]]
    assert {target["datasource"]["uid"] for target in targets} == {source["uid"]}
    return [target["expr"] for target in targets]


def test_grafanas_files_name_things_that_exist_and_keep_its_secrets(node, monitor):
    ctl, ini = node("ctl"), configparser.ConfigParser(interpolation=None)
    ini.read_string(ctl.file("/etc/grafana/grafana.ini").content_string)
    paths = [re.fullmatch(r"\$__file\{(.*)\}", ini["security"][key])[1] for key in ("admin_password", "secret_key")]
    assert [(ctl.file(path).mode, ctl.file(path).size) for path in paths] == [(0o640, 32)] * 2
    assert ctl.file(paths[0]).content != ctl.file(paths[1]).content
    assert ctl.file(ini["dashboards"]["default_home_dashboard_path"]).is_file
    [source] = provisioned(ctl, "datasources")["datasources"]
    login = re.fullmatch(r"\$__file\{(.*)\}", source["secureJsonData"]["basicAuthPassword"])[1]
    assert source["basicAuthUser"] == "gpufleet"
    assert "Ready" in monitor.fetch(f"{source['url']}/-/ready", password_file=login)[0]


def test_a_file_that_promtool_refuses_replaces_nothing(lab, node):
    before = node("ctl").check_output("cat /etc/prometheus/prometheus.yml /etc/prometheus/rules/*")
    exporter = {"name": "dcgm", "hosts": "compute", "port": 9400, "settings": {"scrape_intervall": "1m"}}
    variables = {"prometheus_exporters": [exporter], "prometheus_alert_after": "1h"}
    run = lab.play("playbooks/monitoring.yml", "--tags=prometheus", "--limit=ctl", variables=variables)
    assert run.returncode != 0
    assert re.search(r"promtool refuses .*scrape_intervall", " ".join(run.stdout.split()))
    assert node("ctl").check_output("cat /etc/prometheus/prometheus.yml /etc/prometheus/rules/*") == before


def test_a_flag_that_node_exporter_refuses_replaces_nothing(lab, node):
    variables = {"node_exporter_arguments": ["--collector.infinibandd"]}
    run = lab.play("playbooks/monitoring.yml", "--tags=node_exporter", "--limit=login", variables=variables)
    assert run.returncode != 0
    assert "unknown long flag" in " ".join(run.stdout.split())
    assert "infinibandd" not in node("login").file("/etc/default/prometheus-node-exporter").content_string


def test_a_dry_run_by_the_roles_own_tags_shows_no_secret(lab):
    mail = {"type": "email", "to": "a@lab", "from": "b@lab", "smarthost": "127.0.0.1:25", "password": "hush-1"}
    login = {"basic_auth": {"username": "u", "password": "hush-2"}}
    variables = {
        "alertmanager_receivers": [mail, {"type": "webhook", "url": "http://127.0.0.1/hush-3", "token": "hush-4"}],
        "prometheus_exporters": [{"name": "other", "hosts": "gpu1", "port": 9100, "settings": login}],
        "grafana_settings": {"smtp": {"password": "hush-5"}},
        "prometheus_settings": {"remote_write": [{"url": "http://127.0.0.1/hush-6"}]},
        "alertmanager_settings": {"global": {"smtp_auth_password": "hush-7"}},
        "prometheus_flags": {"query.timeout": "5m"},
    }
    options = ["--tags=alertmanager,prometheus,grafana", "--limit=ctl", "--check", "--diff", "-vvv"]
    run = lab.play("playbooks/monitoring.yml", *options, variables=variables)
    assert run.returncode == 0, run.stdout
    assert run.stdout.count("since it holds secrets") >= 3
    assert "--query.timeout=5m" in run.stdout
    assert "hush" not in run.stdout


def test_the_lab_offers_both_on_this_loopback():
    command = [sys.executable, "-m", "labctl", "browse", "--prometheus-port=0", "--alertmanager-port=0"]
    with subprocess.Popen(command, cwd=REPOSITORY / "lab", stdout=subprocess.PIPE, text=True) as browse:
        try:
            urls, passwords = ([browse.stdout.readline().split()[-1] for _ in range(2)] for _ in range(2))
            prometheus, alertmanager = (
                subprocess.check_output([sys.executable, "-c", FETCH, f"{url}metrics"], input=password, text=True)
                for url, password in zip(urls, passwords)
            )
        finally:
            browse.terminate()
    assert all(url.startswith("http://127.0.0.1:") for url in urls)
    assert "prometheus_build_info" in prometheus
    assert "alertmanager_build_info" in alertmanager


@pytest.mark.thorough
def test_another_exporter_is_one_entry_and_a_restart_keeps_the_data(lab, monitor, eventually):
    def play(**variables):
        run = lab.play("playbooks/monitoring.yml", "--tags=prometheus", "--limit=ctl", variables=variables)
        assert run.returncode == 0, run.stdout

    past = f'up{{job="node"}} @ {time.time() - 10:.0f}'
    try:
        play(prometheus_exporters=[{"name": "other", "hosts": "compute", "port": 9100}], prometheus_retention_time="9d")
        assert monitor.host.run("pgrep -f 'retention.time=[9]d'").succeeded
        eventually(lambda: len(monitor.series('up{job="other",profile="lab-gpu"} == 1')) == len(lab.gpu_nodes))
        assert len(monitor.series(past)) == len(lab.nodes)
    finally:
        play(prometheus_retention_time="90d")
