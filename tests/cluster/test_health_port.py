"""The controller's port. No test here moves it."""

import json

import pytest

pytestmark = pytest.mark.thorough

SETTINGS = "/etc/gpufleet/service.json"


def test_a_port_that_is_taken_is_refused_before_anything_changes(lab, node):
    before = node("ctl").file(SETTINGS).content_string
    done = lab.play("playbooks/health-service.yml", "--limit=gpu1", variables={"health_service_port": 6817})
    assert done.returncode != 0
    assert "listens there. Set health_service_port" in " ".join(done.stdout.split())
    assert "changed=0" in done.stdout
    assert json.loads(node("gpu1").file(SETTINGS).content_string)["port"] == json.loads(before)["port"]


def test_a_new_cluster_leaves_slurmrestd_its_port(node):
    bind = "import socket; socket.create_server(('127.0.0.1', 6820))"
    assert node("ctl").run("python3 -c %s", bind).succeeded
