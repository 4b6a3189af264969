"""The inventory can change, add or remove any setting and any flag of the monitoring services."""

import copy
import re
import shlex

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("ansible")

from gpufleet.admin.monitoring import alertmanager, grafana, prometheus
from gpufleet.admin.monitoring.merging import merged
from gpufleet.admin.monitoring.targets import targets
from gpufleet.common import data
from gpufleet.errors import UserError
from gpufleet.monitoring import passwords, storage

DEFAULTS = {
    name: value
    for role in ("prometheus", "alertmanager", "grafana")
    for name, value in data.load(f"roles/{role}/defaults/main.yml").items()
}
GROUPS = {"all": ["a1", "head"], "compute": ["a1"], "slurm_controller": ["head"], "monitoring": ["head"]}
SLACK = {"type": "slack", "url": "http://127.0.0.1/SECRET"}


def prometheus_yml(**variables):
    return prometheus.configuration({**DEFAULTS, **variables}, GROUPS, targets(GROUPS, {}))


def alertmanager_yml(**variables):
    return alertmanager.configuration({**DEFAULTS, "alertmanager_receivers": [SLACK], **variables})


def flags_of(service, **variables):
    """As the host writes them."""
    file = service.files_read_at_start({**DEFAULTS, **variables}, "hash")[-1]
    text = storage.with_kept_flags(file.keeps, file.path, 'ARGS="--storage.tsdb.retention.time=9d"', file.content)
    return shlex.split(shlex.split(text, comments=True)[0].removeprefix("ARGS="))


def test_a_mapping_is_merged_by_key_and_null_removes_a_key():
    own = {"global": {"external_labels": {"cluster": "x"}, "evaluation_interval": None}, "alerting": None}
    found = prometheus_yml(prometheus_settings=own)
    assert found["global"] == {"scrape_interval": "15s", "external_labels": {"cluster": "x"}}
    assert list(found) == ["global", "rule_files", "scrape_configs"]


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        (["/own.yml"], ["/etc/prometheus/rules/*.yml", "/own.yml"]),
        (["/own.yml", "/etc/prometheus/rules/*.yml"], ["/etc/prometheus/rules/*.yml", "/own.yml"]),
        ([], ["/etc/prometheus/rules/*.yml"]),
        ([None, "/own.yml"], ["/own.yml"]),
    ],
)
def test_a_list_is_extended_unless_it_begins_with_null(own, expected):
    assert prometheus_yml(prometheus_settings={"rule_files": own})["rule_files"] == expected


@pytest.mark.parametrize(
    ("own", "written", "for_grafana"),
    [({"scrape_interval": "30s"}, "30s", "30s"), ({"scrape_interval": None}, None, "60s"), (None, None, "60s")],
)
def test_the_scrape_interval_can_be_overridden_and_grafana_follows(own, written, for_grafana):
    variables = {"prometheus_settings": {"global": own}}
    assert prometheus_yml(**variables).get("global", {}).get("scrape_interval") == written
    files = grafana.files_read_at_start({**DEFAULTS, **variables})
    assert any(f"timeInterval: {for_grafana}" in (file.content or "") for file in files)


def test_a_key_or_a_flag_wins_over_its_own_variable():
    assert alertmanager_yml(alertmanager_settings={"route": {"group_wait": "1s"}})["route"]["group_wait"] == "1s"
    own = {"prometheus_retention_time": "5d", "prometheus_flags": {"storage.tsdb.retention.time": "1d"}}
    assert [flag for flag in flags_of(prometheus, **own) if "retention" in flag] == ["--storage.tsdb.retention.time=1d"]


@pytest.mark.parametrize("flag", ["storage.tsdb.retention.size", "--storage.tsdb.retention.size"])
def test_a_size_limit_in_the_flags_is_one_that_the_site_chose(flag):
    files = prometheus.files({**DEFAULTS, "prometheus_flags": {flag: "5GB"}}, GROUPS, targets(GROUPS, {}))
    assert not any("alert: HistoryNearlyFull" in file.content for file in files)


def test_the_connection_to_alertmanager_is_changed_by_its_name():
    [ours] = prometheus_yml()["alerting"]["alertmanagers"]
    own = {"alerting": {"alertmanagers": [{"name": "gpufleet", "timeout": "5s"}]}}
    assert prometheus_yml(prometheus_settings=own)["alerting"]["alertmanagers"] == [{**ours, "timeout": "5s"}]
    assert "name" not in ours


def test_a_job_is_changed_added_or_removed_by_its_name():
    drop = {"action": "drop", "source_labels": ["__name__"], "regex": "go_.*"}
    own = [
        {"job_name": "node", "sample_limit": 9, "metric_relabel_configs": [drop]},
        {"job_name": "alertmanager", "state": "absent"},
        {"job_name": "own", "static_configs": [{"targets": ["127.0.0.1:1"]}]},
    ]
    node, controller, itself, _ = prometheus_yml()["scrape_configs"]
    changed = {**node, "sample_limit": 9, "metric_relabel_configs": [*node["metric_relabel_configs"], drop]}
    found = prometheus_yml(prometheus_settings={"scrape_configs": own})["scrape_configs"]
    assert found == [changed, controller, itself, own[2]]


def test_a_sites_route_and_receiver_take_no_alert_away_from_alertmanager_receivers():
    route, receiver = {"receiver": "own", "matchers": ['node="a1"']}, {"name": "own"}
    own = {"route": {"routes": [route]}, "receivers": [receiver]}
    before, after = alertmanager_yml(), alertmanager_yml(alertmanager_settings=own)
    assert after["route"]["routes"] == [*before["route"]["routes"], route]
    assert after["route"]["routes"][0]["continue"] is True
    assert after["receivers"] == [*before["receivers"], receiver]
    assert not list(alertmanager.warnings({**DEFAULTS, "alertmanager_settings": own}, GROUPS))


def test_a_receivers_own_settings_change_its_message():
    found = alertmanager_yml(alertmanager_receivers=[{**SLACK, "settings": {"title": "GPUs", "text": None}}])
    assert found["receivers"][1]["slack_configs"] == [{"api_url": SLACK["url"], "title": "GPUs", "send_resolved": True}]


def test_null_removes_a_key_of_grafana_ini():
    own = {"news": {"news_feed_enabled": None}}
    [ini] = [file for file in grafana.files_read_at_start({**DEFAULTS, "grafana_settings": own}) if file.keeps]
    assert "[news]\n\n[plugins]" in ini.content


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("prometheus_settings", {"global": {"scrape_interval": "10m"}}, "Give 2m at most"),
        ("prometheus_settings", {"rule_files": None}, "would turn off all of gpufleet's alerts"),
        ("prometheus_settings", {"scrape_configs": {"node": "SECRET"}}, ".scrape_configs must be a list"),
        ("prometheus_settings", {"alerting": ["SECRET"]}, ".alerting must be a mapping"),
        ("prometheus_settings", {"rule_files": ["SECRET", None]}, ".rule_files has an empty entry"),
        ("prometheus_settings", {"scrape_configs": [{"job_name": "nod", "state": "absent"}]}, "no entry nod"),
        ("alertmanager_settings", {"route": ["SECRET"]}, ".route must be a mapping"),
        ("prometheus_flags", {"storage.tsdb.retention.time": None}, "affects the stored data"),
        ("prometheus_flags", {"storage.tsdb.path": None}, "affects the stored data"),
        ("prometheus_flags", {"web.listen-address": "0.0.0.0:9091"}, "set prometheus_port"),
        ("prometheus_flags", {"log.level=debug": None}, "is not the name of a flag"),
        ("alertmanager_flags", {"web.listen-address": None}, "set alertmanager_port"),
        ("alertmanager_flags", {"config.file": "/own.yml"}, "comes from the role"),
        ("alertmanager_flags", {"log.level": 'a" SECRET'}, "without quotes"),
    ],
)
def test_a_wrong_override_is_explained_without_its_value(variable, value, message):
    write = {
        "prometheus_settings": prometheus_yml,
        "alertmanager_settings": alertmanager_yml,
        "prometheus_flags": lambda **own: flags_of(prometheus, **own),
        "alertmanager_flags": lambda **own: flags_of(alertmanager, **own),
    }
    with pytest.raises(UserError, match=f"^{variable}.*{re.escape(message)}") as error:
        write[variable](**{variable: value})
    assert "SECRET" not in str(error.value)


def test_flags_are_set_repeated_negated_and_removed():
    own = {"--web.page-title": "Our GPUs", "enable-feature": ["a", "b"], "web.user-assets": None}
    own |= {"web.enable-lifecycle": True, "storage.tsdb.no-lockfile": False, "web.listen-address": "0.0.0.0:9090"}
    assert flags_of(prometheus, prometheus_flags=own) == [
        "--enable-feature=a",
        "--enable-feature=b",
        "--no-storage.tsdb.no-lockfile",
        "--rules.alert.for-grace-period=1s",
        "--rules.alert.for-outage-tolerance=7d",
        "--storage.tsdb.retention.time=9d",
        "--web.config.file=/etc/prometheus/gpufleet-prometheus-web.yml",
        "--web.enable-lifecycle",
        "--web.external-url=http://127.0.0.1:9090/",
        "--web.listen-address=0.0.0.0:9090",
        "--web.page-title=Our GPUs",
    ]


def test_a_storage_flag_that_is_turned_off_is_not_kept_from_the_old_file():
    old, new = (
        'ARGS="--storage.tsdb.no-lockfile --storage.tsdb.retention.time=9d"',
        'ARGS="--no-storage.tsdb.no-lockfile"',
    )
    assert " --storage.tsdb.no-lockfile" not in storage.with_kept_flags("prometheus", "file", old, new)


@pytest.mark.parametrize(
    ("own", "is_secret"),
    [({}, False), ({"global": {"scrape_timeout": "5s"}}, False), ({"remote_write": [{"url": "http://a/b"}]}, True)],
)
def test_prometheus_yml_is_secret_if_the_inventory_can_have_put_a_secret_in_it(own, is_secret):
    *_, main = prometheus.files({**DEFAULTS, "prometheus_settings": own}, GROUPS, targets(GROUPS, {}))
    assert (main.path, main.is_secret) == ("/etc/prometheus/prometheus.yml", is_secret)


def test_the_roles_files_name_the_files_that_gpufleet_makes():
    found = prometheus_yml()
    logins = [{"basic_auth": job["basic_auth"]} for job in found["scrape_configs"][1:]]
    assert logins == [passwords.login_to(name) for name in ("node-exporter", "prometheus", "alertmanager")]
    assert found["alerting"]["alertmanagers"][0]["basic_auth"] == logins[-1]["basic_auth"]
    for service, name in ((prometheus, "prometheus"), (alertmanager, "alertmanager")):
        assert f"--web.config.file={passwords.web_config_of(name)}" in flags_of(service)


def test_the_examples_in_the_manual_change_the_files(repository):
    section = (repository / "docs/monitoring.md").read_text().partition("## Change a setting")[2].partition("\n## ")[0]
    own = yaml.safe_load("\n".join(re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)))
    assert prometheus_yml(**own) != prometheus_yml()
    assert alertmanager_yml(**own) != alertmanager_yml()
    assert flags_of(prometheus, **own) != flags_of(prometheus)


KEYS = st.sampled_from(["a", "b", "name"])
VALUES = st.recursive(
    st.sampled_from([1, "x", False]), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6
)


@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_merging_changes_neither_side_and_keeps_the_keys_that_the_site_does_not_name(ours, theirs):
    before = copy.deepcopy((ours, theirs))
    assert merged(ours, {}, "x") == ours
    assert merged({}, theirs, "x") == theirs
    try:
        result = merged(ours, theirs, "x")
    except UserError:
        return
    assert (ours, theirs) == before
    assert all(result[key] == ours[key] for key in ours.keys() - theirs.keys())
