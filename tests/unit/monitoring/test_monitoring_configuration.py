import configparser
import json
import re

import pytest
import yaml

from gpufleet.admin.monitoring import alertmanager, dashboards, grafana, node_exporter, prometheus, rules
from gpufleet.admin.monitoring.targets import targets
from gpufleet.common import data
from gpufleet.errors import UserError
from gpufleet.monitoring import alert_keeper
from gpufleet.monitoring.exporters.kinds import EXPORTERS

DEFAULTS = {
    name: value
    for role in ("prometheus", "alertmanager", "grafana", "node_exporter")
    for name, value in data.load(f"roles/{role}/defaults/main.yml").items()
}
GROUPS = {
    "all": ["a1", "a2", "head", "nas"],
    "compute": ["a1", "a2"],
    "slurm_controller": ["head"],
    "monitoring": ["head"],
    "gpus": ["a1", "a2"],
    "rack1": ["a1"],
}
DCGM = {"name": "dcgm", "hosts": "gpus", "port": 9400}


def render(**variables):
    settings = {**DEFAULTS, **variables}
    files = [
        *prometheus.files_read_at_start(settings, "hash"),
        *prometheus.files(settings, GROUPS, targets(GROUPS, {})),
    ]
    files += [*alertmanager.files(settings, "Debian"), *grafana.files_read_at_start(settings)]
    return {file.path.rpartition("/")[2]: file for file in files}


def alert_rules():
    [group] = rules.document(180, 3600, "page")["groups"]
    return {rule["alert"]: rule for rule in group["rules"] if "alert" in rule}


def names_matched_by(matcher):
    negated, pattern = re.fullmatch(r'alertname(!?)[=~]+"(.*)"', matcher).groups()
    return {name for name in alert_rules() if bool(re.fullmatch(pattern, name)) != bool(negated)}


def test_labels_come_from_the_inventory():
    given = {"gpufleet_profile": "h100x8", "slurm_switch": "leaf1", "node_exporter_port": "9101"}
    found = targets(GROUPS, {"a1": given, "a2": {"health_service_node_name": "n2"}})
    assert found["a1"].port == 9101
    assert {host: target.labels for host, target in found.items()} == {
        "a1": {"node": "a1", "group": "rack1", "switch": "leaf1", "profile": "h100x8", "roles": "compute"},
        "a2": {"node": "n2", "group": "gpus", "roles": "compute"},
        "head": {"node": "head", "group": "slurm_controller", "roles": "slurm_controller,monitoring"},
    }


@pytest.mark.parametrize(
    ("host", "given", "address"),
    [
        ("gpu-a", {"ansible_host": "10.0.0.5"}, "10.0.0.5"),
        ("gpu-a", {"ansible_host": "10.0.0.5", "base_address": "10.1.0.5"}, "10.1.0.5"),
        ("gpu-a", {}, "node5"),
        ("node5.example.org", {"ansible_host": "10.0.0.5"}, "node5.example.org"),
        ("gpu-a.example.org", {}, "gpu-a.example.org"),
    ],
)
def test_an_aliased_host_has_slurms_name_and_an_address_that_prometheus_can_find(host, given, address):
    groups = {"all": [host], "compute": [host]}
    found = targets(groups, {host: {**given, "slurm_node_name": "node5"}})
    jobs = prometheus.configuration({**DEFAULTS, "prometheus_exporters": [{**DCGM, "hosts": host}]}, groups, found)
    scraped = [each for job in jobs["scrape_configs"] for each in job["static_configs"] if "labels" in each]
    assert [(*each["targets"], each["labels"]["node"]) for each in scraped] == [
        (f"{address}:9100", "node5"),
        (f"{address}:9400", "node5"),
    ]


def test_a_disk_under_mnt_is_watched():
    ignored = data.load("roles/node_exporter/defaults/main.yml")["node_exporter_ignored_mounts"]
    mounts = ["/", "/mnt/scratch", "/system", "/var/lib/docker", "/var/lib/docker/overlay2/a", "/run/user/1000"]
    assert [mount for mount in mounts if not re.search(ignored, mount)] == mounts[:4]


def test_two_monitoring_hosts_are_refused():
    with pytest.raises(UserError, match=r"m\[1-2\], and each would send every alert"):
        targets({"monitoring": ["m1", "m2"]}, {})


def test_the_second_controller_is_labelled_as_the_standby():
    found = targets({"slurm_controller": ["head2", "head1"], "monitoring": ["head1"]}, {})
    roles = {host: target.labels["roles"] for host, target in found.items()}
    assert roles == {"head2": "slurm_controller", "head1": "slurm_controller,monitoring,standby"}


@pytest.mark.parametrize(("controllers", "warns"), [(["head"], False), (["head", "b"], True), (["b", "head"], False)])
def test_monitoring_that_would_die_with_the_first_controller_gets_a_warning(controllers, warns):
    warnings = alertmanager.warnings(DEFAULTS, {**GROUPS, "slurm_controller": controllers})
    assert any("runs on head" in warning for warning in warnings) == warns


def test_node_exporters_password_goes_to_the_controller_alone():
    jobs = yaml.safe_load(render()["prometheus.yml"].content)["scrape_configs"]
    logs_in = {each["targets"][0]: "basic_auth" in job for job in jobs for each in job["static_configs"]}
    assert {target for target in logs_in if not logs_in[target]} == {"a1:9100", "a2:9100"}
    assert logs_in["head:9100"]


def test_the_sites_own_web_configuration_for_node_exporter_wins():
    [flags] = node_exporter.files({**DEFAULTS, "node_exporter_arguments": ["--web.config.file=/own.yml"]}, "hash")
    assert re.findall(r"--web.config.file=[^ \"]+", flags.content) == ["--web.config.file=/own.yml"]


def test_a_size_limit_is_an_alert_only_if_nobody_chose_it():
    assert "retention" not in render()["prometheus"].content
    for size, is_watched in (("", True), ("50GB", False)):
        settings = {**DEFAULTS, "prometheus_retention_size": size}
        files = prometheus.files(settings, GROUPS, targets(GROUPS, {}))
        assert any("alert: HistoryNearlyFull" in file.content for file in files) == is_watched


def test_another_exporter_is_one_entry():
    ipmi = {"name": "ipmi", "hosts": "nas", "port": 9290, "settings": {"scrape_interval": "1m"}}
    settings = {**DEFAULTS, "prometheus_exporters": [DCGM, ipmi]}
    *_, dcgm, ipmi = prometheus.configuration(settings, GROUPS, targets(GROUPS, {}))["scrape_configs"]
    assert [(each["targets"], each["labels"]["group"]) for each in dcgm["static_configs"]] == [
        (["a1:9400"], "rack1"),
        (["a2:9400"], "gpus"),
    ]
    assert ipmi["static_configs"] == [{"targets": ["nas:9290"], "labels": {"node": "nas"}}]
    assert ipmi["scrape_interval"] == "1m"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("prometheus_retention_size", "0", "size above 0"),
        ("prometheus_retention_time", "90 days", "one unit"),
        ("prometheus_scrape_interval", "10m", "2m at most"),
        ("prometheus_port", 70000, "TCP port"),
        ("prometheus_exporters", [{**DCGM, "hosts": "gpu"}], "no such group or host"),
        ("prometheus_exporters", [{**DCGM, "name": "node"}], "node is already in use"),
        ("alertmanager_receivers", [{"type": "email", "to": "a@b"}], "lacks from, smarthost"),
        ("alertmanager_receivers", [{"type": "slack", "url": "hooks/SECRET"}], "must begin with http"),
        ("alertmanager_receivers", [{"type": "slack", "url": "http://x", "token": "SECRET"}], "unknown keys: token"),
        ("grafana_address", "everywhere", "IP address"),
        ("grafana_settings", {"smtp": "on"}, "must map keys"),
        ("grafana_settings", {"smtp": {"password": "SECRET\n[x]"}}, "line break"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_quoted(name, value, message):
    with pytest.raises(UserError, match=f"{name}.*{message}") as refusal:
        render(**{name: value})
    assert "SECRET" not in str(refusal.value)


def test_grafana_lets_nobody_in_and_calls_nobody_unless_the_site_says_so():
    ini = configparser.ConfigParser(interpolation=None)
    ini.read_string(render(grafana_settings={"users": {"login_hint": "a#b"}})["grafana.ini"].content)
    assert ini["server"]["http_addr"] == "127.0.0.1"
    assert ini["users"]["login_hint"] == '"""a#b"""'
    off = [*ini["analytics"].values(), *ini["news"].values(), *ini["auth.anonymous"].values()]
    assert {*off, ini["users"]["allow_sign_up"]} == {"false"}


def test_grafanas_keys_are_those_that_its_makers_name():
    repositories = data.load("roles/grafana/vars/main.yml")["_grafana_repositories"]
    assert (repositories["Debian"]["key_name"], repositories["RedHat"]["key_name"]) == ("gpg-full.key", "gpg.key")
    assert repositories["Debian"]["key"].endswith(".asc")  # apt reads an armoured key under no other name


def test_every_alert_has_its_entry_in_the_runbook_and_the_reverse():
    links = {rule["annotations"]["runbook_url"] for rule in alert_rules().values()}
    links.add(f"page#{alert_keeper.ALERT.lower()}")
    assert links == {f"page#{entry}" for entry in re.findall(r'<h2 id="(\w+)"', prometheus.runbook_page())}


def test_no_warning_holds_back_what_a_pager_must_get():
    severity = {name: rule["labels"]["severity"] for name, rule in alert_rules().items()}
    for rule in alertmanager.configuration(DEFAULTS)["inhibit_rules"]:
        [cause] = names_matched_by(rule["source_matchers"][0])
        effects = {severity[name] for name in names_matched_by(rule["target_matchers"][0])}
        assert severity[cause] != "warning" or effects == {"warning"}, cause


def test_a_cause_that_many_nodes_share_is_not_sent_node_by_node():
    receivers = [{"type": "webhook", "url": "http://127.0.0.1/"}]
    root = alertmanager.configuration({**DEFAULTS, "alertmanager_receivers": receivers})["route"]
    [by_node] = root["routes"][0]["routes"]
    assert (root["group_by"], by_node["group_by"]) == (["alertname"], ["node"])
    assert not names_matched_by(by_node["matchers"][0]) & {"NodeDown", "HostCheckFailed", "GpuBraked", "LinkDown"}


def test_every_check_that_healthfailed_leaves_out_has_one_other_alert():
    [left_out] = set(re.findall(r'check!~"(.*?)"', alert_rules()["HealthFailed"]["expr"]))
    others = " ".join(rule["expr"] for rule in alert_rules().values())
    assert sorted("|".join(re.findall(r'"fail",check=~?"(.*?)"', others)).split("|")) == sorted(left_out.split("|"))


def test_panels_have_ids_of_their_own_and_do_not_overlap():
    for text in (*dashboards.as_json().values(), *dashboards.as_json(EXPORTERS).values()):
        panels = json.loads(text)["panels"]
        assert len({panel["id"] for panel in panels}) == len(panels)
        places = [panel["gridPos"] for panel in panels]
        cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
        assert len(set(cells)) == len(cells)
        assert max(x for x, _ in cells) == 23
