import json
import socket
import subprocess
import sys
from pathlib import Path

import jinja2
import pytest
import yaml

from gpufleet.controller import port
from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings


@pytest.fixture(autouse=True)
def settings_file(tmp_path, monkeypatch):
    monkeypatch.setattr(port, "SETTINGS_FILE", tmp_path / "service.json")
    return port.SETTINGS_FILE


@pytest.fixture
def nothing_listens(tmp_path, monkeypatch):
    monkeypatch.setattr(port, "_PROC", tmp_path)


def test_a_new_cluster_avoids_slurms_ports(nothing_listens):
    assert port.choose({"port": None}) == {"port": ServiceSettings.port}
    assert ServiceSettings.port not in range(6800, 6900)


def test_a_cluster_keeps_its_port_until_the_inventory_states_another(nothing_listens, settings_file):
    settings_file.write_text(json.dumps({"port": 6820}))
    assert [port.choose({"port": stated})["port"] for stated in (None, 7000)] == [6820, 7000]


def test_damaged_settings_do_not_move_the_port(nothing_listens, settings_file):
    settings_file.write_text("{")
    with pytest.raises(UserError, match="Set health_service_port"):
        port.choose({"port": None})
    assert port.choose({"port": 6820}) == {"port": 6820}


@pytest.mark.parametrize("stated", [0, 70000, "http"])
def test_what_is_no_port_is_refused(stated):
    with pytest.raises(UserError, match="health_service_port is"):
        port.choose({"port": stated})


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_port_that_is_taken_is_refused_with_the_programs_name(settings_file, is_stated):
    name = Path("/proc/self/comm").read_text().strip()
    with socket.create_server(("127.0.0.1", 0)) as slurmrestd:
        taken = slurmrestd.getsockname()[1]
        settings_file.write_text(json.dumps({"port": taken}))
        with pytest.raises(UserError, match=rf"port {taken} .* because {name} listens there\. Set health_service_port"):
            port.choose({"port": taken if is_stated else None})


def test_the_controller_itself_may_hold_it():
    with socket.create_server(("127.0.0.1", 0)) as server:
        number = server.getsockname()[1]
        argv = [sys.executable, "-IS", "-c", "input()", "/usr/local/bin/gpufleet", "controller"]
        controller = subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=[server.fileno()])
    try:
        assert port.choose({"port": number}) == {"port": number}
    finally:
        controller.communicate(b"\n")


@pytest.mark.parametrize(("variables", "name"), [({}, "alias"), ({"slurm_node_name": "a001"}, "a001")])
def test_a_node_reports_under_its_name_in_slurm(repository, variables, name):
    defaults = yaml.safe_load((repository / "roles/health_service/defaults/main.yml").read_text())
    assert jinja2.Template(defaults["health_service_node_name"]).render(variables, inventory_hostname="alias") == name
