"""The alert rules and the receivers, judged by the lab's promtool and amtool."""

import email
import email.policy
import json
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from gpufleet.admin.monitoring import alertmanager, rules
from gpufleet.common import data
from gpufleet.monitoring import alert_keeper
from labctl.state import SSH_CONFIG

from . import alert_outages, monitoring_delivery, prometheus_outage

# All as text, since YAML takes the samples 0x4 for a number.
CASES = yaml.load(Path(__file__).with_name("alert_cases.yml").read_text(), yaml.BaseLoader)
OF_A_STANDBY = ("ControllerOnStandby", "StandbyNotReady")
DEFAULTS = data.load("roles/alertmanager/defaults/main.yml")
RULES = rules.document(alert_after_s=180, idle_s=600, runbook_url="runbook")


@pytest.fixture
def run_with(node):
    """Run a command on ctl, in a folder that holds these documents."""
    ctl = node("ctl")
    folder = ctl.check_output("mktemp -d")

    def run(command, **documents):
        for name, document in documents.items():
            write = ["ssh", "-F", SSH_CONFIG, "ctl", f"cat > {folder}/{name}.yml"]  # too long for a command line
            subprocess.run(write, input=json.dumps(document), text=True, check=True)
        return ctl.run(f"cd {folder} && {command}")

    yield run
    ctl.check_output("rm -r %s", folder)


def for_promtool(alert, case):
    def expected(entry):
        annotations = {"summary": entry["summary"], "runbook_url": f"runbook#{alert.lower()}"}
        return {"exp_labels": entry["labels"], "exp_annotations": annotations}

    moments = {minute: [] for minute in case.get("quiet", [])} | case.get("fires", {})
    return {
        "interval": "1m",
        "input_series": [{"series": series, "values": values} for series, values in case["series"].items()],
        "alert_rule_test": [
            {"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": list(map(expected, alerts))}
            for minute, alerts in moments.items()
        ],
    }


def test_every_alert_has_a_case_that_fires_and_one_that_stays_quiet():
    assert set(CASES) == {rule["alert"] for rule in RULES["groups"][0]["rules"] if "alert" in rule}
    for alert, cases in CASES.items():
        assert {"fires", "quiet"} <= {key for case in cases for key in case}, alert


def test_the_alerts_fire_and_stay_quiet_as_the_cases_say(run_with):
    tests = [for_promtool(alert, case) for alert, cases in CASES.items() for case in cases]
    run = run_with("promtool test rules cases.yml", rules=RULES, cases={"rule_files": ["rules.yml"], "tests": tests})
    assert run.succeeded, run.stdout + run.stderr


def test_every_alert_fires_without_a_gap_while_its_source_is_silent_and_afterwards(run_with):
    cases = {"rule_files": ["rules.yml"], "tests": alert_outages.silences(len(CASES) - len(OF_A_STANDBY))}
    run = run_with("promtool test rules cases.yml", rules=RULES, cases=cases)
    assert run.succeeded, run.stdout + run.stderr


def test_a_takeover_and_the_return_end_no_alert_and_double_no_panel(run_with):
    cases = {"rule_files": ["rules.yml"], "tests": [alert_outages.takeover()]}
    run = run_with("promtool test rules cases.yml", rules=RULES, cases=cases)
    assert run.succeeded, run.stdout + run.stderr


def test_a_health_service_that_is_not_expected_is_missed_only_once_it_has_run(run_with):
    hosts = {
        'up{job="node",node="a1",roles="compute"}': "1x20",
        'up{job="node",node="c",roles="slurm_controller"}': "1x20",
    }
    series = {**hosts, 'gpufleet_health_checked_timestamp_seconds{node="a1"}': "_x10 0x10"}
    count = 'count(ALERTS{alertname=~"VerdictStale|ControllerDown"}) or vector(0)'
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": count, "eval_time": time, "exp_samples": [{"labels": "{}", "value": alerts}]}
            for time, alerts in (("9m", 0), ("20m", 2))
        ],
    }
    lenient = rules.document(alert_after_s=180, idle_s=600, runbook_url="runbook", expects_service=False)
    run = run_with("promtool test rules cases.yml", rules=lenient, cases={"rule_files": ["rules.yml"], "tests": [case]})
    assert run.succeeded, run.stdout + run.stderr


def test_the_alert_about_a_service_that_never_ran_ends_when_it_is_no_longer_expected(run_with):
    fired = 'ALERTS{alertname="ControllerDown",alertstate="firing",node="c",severity="critical"}'
    series = {'up{job="node",node="c",roles="slurm_controller"}': "1x20", fired: "1"}
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": fired, "eval_time": "20m", "exp_samples": []}],
    }
    lenient = rules.document(alert_after_s=1, idle_s=600, runbook_url="runbook", expects_service=False)
    run = run_with("promtool test rules cases.yml", rules=lenient, cases={"rule_files": ["rules.yml"], "tests": [case]})
    assert run.succeeded, run.stdout + run.stderr


def test_each_receiver_gets_the_alerts_that_it_asked_for(run_with):
    receivers = [
        {"type": "slack", "url": "http://127.0.0.1:9099/slack", "channel": "#gpus"},
        {
            "type": "email",
            "to": "a@lab",
            "from": "b@lab",
            "smarthost": "127.0.0.1:25",
            "username": "u",
            "password": "p",
        },
        {"type": "webhook", "url": "http://127.0.0.1:9099/pager", "token": "t", "only_critical": True},
    ]
    configuration = alertmanager.configuration({**DEFAULTS, "alertmanager_receivers": receivers})
    script = """amtool check-config am.yml >&2 && for severity in critical warning none; do
        amtool config routes test --config.file=am.yml alertname=HealthFailed severity=$severity; done"""
    run = run_with(script, am=configuration)
    assert run.stdout.split() == ["slack-1,email-2,webhook-3", "slack-1,email-2", "nobody"], run.stderr


def test_slack_and_mail_give_the_cause_as_text_and_link_to_the_runbook(run_with):
    mail_server = {"smarthost": f"127.0.0.1:{monitoring_delivery.MAIL_PORT}", "require_tls": False}
    receivers = [
        {"type": "slack", "url": f"http://127.0.0.1:{monitoring_delivery.SLACK_PORT}/"},
        {"type": "email", "to": "a@lab", "from": "b@lab", **mail_server},
    ]
    settings = {**DEFAULTS, "alertmanager_receivers": receivers, "alertmanager_group_wait": "1s"}
    alert = ["alertname=HealthFailed", "node=a1", "severity=critical"]
    alert += ['--annotation=summary="a1: <!channel> 故障"', '--annotation=runbook_url="http://book#entry"']
    script = Path(monitoring_delivery.__file__).read_text()
    run = run_with(shlex.join(["python3", "-c", script, "am.yml", *alert]), am=alertmanager.configuration(settings))
    assert run.succeeded, run.stderr
    received = json.loads(run.stdout)
    [slack] = json.loads(received["slack"])["attachments"]
    mail = email.message_from_string(received["mail"], policy=email.policy.default)
    assert slack["title"] == mail["Subject"] == "[firing] a1"
    assert slack["text"] == "a1: &lt;!channel&gt; 故障 <http://book#entry|runbook>\n"
    assert mail.get_body().get_content().split() == ["[firing]", "a1:", "<!channel>", "故障", "http://book#entry"]


@pytest.mark.thorough
def test_a_restart_or_the_death_of_prometheus_ends_no_alert_and_a_repair_does(run_with):
    flags = data.load("roles/prometheus/files/flags.yml")
    for_alerts = [f"--{name}={value}" for name, value in flags.items() if name.startswith("rules.")]
    sources = (Path(module.__file__).read_text() for module in (prometheus_outage, alert_keeper))
    run = run_with(shlex.join(["python3", "-c", *sources, *for_alerts]))
    assert run.succeeded, run.stderr
    assert json.loads(run.stdout) == {
        "fault": ["firing Fault"],
        "restart": [],
        "death": ["firing PrometheusDown"],
        "return": [],
        "repair": ["resolved Fault"],
    }
