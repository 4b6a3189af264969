"""The suspend and resume programs, with the real clients, against both simulators. Only Slurm is a stand-in."""

import time
from dataclasses import replace
from functools import cache
from uuid import UUID

import pytest

from gpufleet.power import identity, programs, switching
from gpufleet.power.bmc import PowerRequest
from gpufleet.power.settings import PowerSettings
from gpufleet.slurm import power_state
from gpufleet.slurm.nodes import parse_nodes

OTHER_UUID = UUID("4c4c4544-0031-5710-804a-b4c04f4e9999")


class Node:
    """The idle node a1. Each method has the BMC to use."""

    def __init__(self):
        self.state = "IDLE"

    def read_nodes(self, *names):
        return parse_nodes(f"NodeName=a1\n   State={self.state}\n")

    def suspend(self, bmc, seconds=300):
        self.state = "IDLE+POWERING_DOWN"
        return programs.suspend(PowerSettings({"a1": bmc}, seconds, 1800), ["a1"])

    def resume(self, bmc):
        self.state = "IDLE+POWERING_UP"
        return programs.resume(PowerSettings({"a1": bmc}, 300, 1800), ["a1"])

    def power(self, bmc):
        return programs.states(PowerSettings({"a1": bmc}, 300, 1800), ["a1"])["a1"]


@pytest.fixture
def node(tmp_path, monkeypatch, system_uuid):
    node = Node()
    monkeypatch.setattr(power_state, "notes_folder", lambda: tmp_path)
    monkeypatch.setattr(identity, "UUIDS_FILE", tmp_path / "power-uuids.json")
    monkeypatch.setattr(programs, "read_nodes", node.read_nodes)
    monkeypatch.setattr(programs, "read_queue", list)
    monkeypatch.setattr(programs, "restore_drains", lambda names: None)
    monkeypatch.setattr(switching, "Ipmi", cache(switching.Ipmi))  # so that only a test's first call is slow
    identity.FORMAT.save(identity.UUIDS_FILE, {"hosts": {"a1": str(system_uuid)}})
    return node


def test_a_node_is_switched_off_and_on_again(node, bmc):
    assert node.power(bmc) is True
    assert node.suspend(bmc) == {}
    assert node.power(bmc) is False
    assert node.resume(bmc) == {}
    for _ in range(30):
        if node.power(bmc):
            break
        time.sleep(1)
    assert node.power(bmc) is True


def test_the_bmc_of_another_node_gets_no_order(node, bmc, system_uuid):
    identity.FORMAT.save(identity.UUIDS_FILE, {"hosts": {"a1": str(OTHER_UUID), "a2": str(system_uuid)}})
    assert "leads to the BMC of a2" in node.suspend(bmc)["a1"]
    assert node.power(replace(bmc, check_uuid=False)) is True


def test_a_wrong_password_names_its_variable_and_is_not_shown(node, bmc):
    problem = node.power(replace(bmc, password="wrong-word"))
    assert "Check slurm_power_user and _password" in problem
    assert "wrong-word" not in problem


def test_ipmi_asks_for_a_shutdown_and_cuts_the_power_only_if_that_is_rejected(node, ipmi_sim, tmp_path):
    assert node.resume(ipmi_sim) == {}
    (tmp_path / "no-shutdown").touch()
    assert node.suspend(ipmi_sim, seconds=1) == {}
    assert (tmp_path / "orders").read_text().splitlines() == ["set shutdown 1", "set power 1", "set power 0"]


def test_redfish_cuts_the_power_and_waits_for_that(node, sushy, monkeypatch):
    send = switching.Redfish.send
    monkeypatch.setattr(
        switching.Redfish, "send", lambda switch, order: order is PowerRequest.OFF or send(switch, order)
    )
    assert node.suspend(sushy, seconds=1) == {}
    assert node.power(sushy) is False


def test_redfish_wants_a_certificate_that_it_can_trust(node, sushy):
    assert "Set slurm_power_redfish_ca" in node.power(replace(sushy, redfish_ca=""))
    assert node.power(replace(sushy, redfish_ca="", redfish_verify=False)) is True


class TestAChassisOfTwoNodes:
    @pytest.fixture
    def sushy_systems(self, system_uuid):
        return [OTHER_UUID, system_uuid]

    def test_only_the_system_that_is_named_is_switched(self, node, sushy, sushy_systems):
        other, own = (replace(sushy, bmc=f"{sushy.bmc}/redfish/v1/Systems/{uuid}") for uuid in sushy_systems)
        assert "has 2 systems. Add the node's path to slurm_power_bmc" in node.power(sushy)
        assert node.suspend(own) == {}
        assert (node.power(own), node.power(replace(other, check_uuid=False))) == (False, True)

    def test_a_system_is_reached_through_the_emulators_own_redirect(self, node, sushy, system_uuid):
        """It redirects a system's name to its UUID."""
        assert node.suspend(replace(sushy, bmc=f"{sushy.bmc}/redfish/v1/Systems/{system_uuid.hex}")) == {}
        assert node.power(replace(sushy, bmc=f"{sushy.bmc}/redfish/v1/Systems/{system_uuid}")) is False
