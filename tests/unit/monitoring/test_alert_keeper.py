import json
import shlex
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest

from gpufleet.common import data
from gpufleet.monitoring.alert_keeper import Keeper

FAULT = {"labels": {"alertname": "HealthFailed", "node": "a1"}, "annotations": {"summary": "Xid 79"}, "endsAt": "soon"}


class FakeServer:
    address = "127.0.0.1:1"

    def __init__(self, answer):
        self.answer, self.posted = answer, []

    def ask(self, _path, document=None):
        self.posted += document or []
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def posted_after(answer, alert_after_s, alerts=(FAULT,)):
    alertmanager = FakeServer((200, json.dumps(alerts)))
    Keeper(FakeServer(answer), alertmanager, alert_after_s, "book").look()
    return alertmanager.posted


@pytest.mark.parametrize("status", [200, 401, 404])
def test_nothing_is_sent_while_prometheus_runs(status):
    assert posted_after((status, b""), 0) == []


@pytest.mark.parametrize("answer", [ConnectionRefusedError(), TimeoutError(), (503, b"")])
def test_alerts_are_kept_at_once_as_they_are(answer):
    [kept] = posted_after(answer, 180)
    assert {**kept, "endsAt": "soon"} == FAULT
    assert datetime.fromisoformat(kept["endsAt"]) > datetime.now(timezone.utc) + timedelta(minutes=14)


def test_its_own_alert_is_not_kept_for_long():
    [own] = posted_after(TimeoutError(), 0, posted_after(TimeoutError(), 0, []))
    assert (own["labels"]["severity"], own["annotations"]["runbook_url"]) == ("critical", "book#prometheusdown")
    assert datetime.fromisoformat(own["endsAt"]) < datetime.now(timezone.utc) + timedelta(minutes=2)


def test_the_installed_program_runs_alone_and_the_unit_keeps_a_url_whole(tmp_path):
    pytest.importorskip("ansible")
    from gpufleet.admin.monitoring import alert_keeper as installation

    own = {"prometheus_port": 9999, "prometheus_runbook_url": "http://git/my book%20$1"}
    defaults = data.load("roles/prometheus/defaults/main.yml") | data.load("roles/alertmanager/defaults/main.yml")
    program, unit = installation.files(defaults | own)
    words = shlex.split(unit.content.partition("ExecStart=")[2].partition("\n")[0])
    assert {program.path, "127.0.0.1:9999", "--runbook-url=http://git/my book%%20$$1"} <= set(words)
    (tmp_path / "keeper.py").write_text(program.content)
    assert b"--alert-after" in subprocess.check_output([sys.executable, "-IS", tmp_path / "keeper.py", "--help"])
