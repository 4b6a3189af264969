"""A power cycle, with the real Redfish client against the lab's simulated BMCs."""

import stat
from contextlib import ExitStack
from dataclasses import asdict
from unittest.mock import Mock

import pytest

from gpufleet.errors import UserError
from gpufleet.power import cycle, repair_bmcs, repair_install, switching
from gpufleet.power.bmc import BmcError
from gpufleet.power.redfish import Redfish
from gpufleet.power.settings import bmcs_for_repair
from gpufleet.slurm.nodes import Node
from gpufleet.slurm.queue import QueuedJob
from labctl import bmc as simulated

UUIDS = {"bad": "4c4c4544-0031-5710-804a-b4c04f4e3432", "good": "4c4c4544-0031-5710-804a-b4c04f4e3433"}
PASSWORD = "s3cret-word"
LOGIN = {"slurm_power_user": simulated.USER, "slurm_power_password": PASSWORD}


class Machine:
    def __init__(self, uuid):
        self.uuid, self.on, self.resets, self.ignores = uuid, True, [], ()

    def is_on(self):
        return self.on

    def reset(self, kind):
        self.resets.append(kind)
        self.on = self.on if kind in self.ignores else kind == "On"


class Site:
    def __init__(self, servers, certificate):
        self.servers, self.certificate, self.flags, self.jobs = servers, certificate, {"DRAIN"}, []
        for name, server in servers.items():
            server.machine = Machine(UUIDS[name])
        self.bad, self.good = (server.machine for server in servers.values())

    def swap(self):
        self.servers["bad"].machine, self.servers["good"].machine = self.good, self.bad

    def install(self, uuids=UUIDS, check=False):
        login = {**LOGIN, "slurm_power_redfish_ca": self.certificate}
        nodes = {name: {"slurm_power_bmc": f"127.0.0.1:{it.server_port}", **login} for name, it in self.servers.items()}
        bmcs = {name: asdict(bmc) for name, bmc in bmcs_for_repair(nodes).items()}
        return repair_install.install({"bmcs": bmcs, "hosts": list(UUIDS), "uuids": uuids, "check": check})


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    certificate = tmp_path_factory.mktemp("bmc") / "bmc.pem"
    simulated.make_certificate("127.0.0.1", certificate)
    with ExitStack() as stack:
        bmcs = {name: simulated.Bmc(("127.0.0.1", 0), None, PASSWORD, certificate) for name in UUIDS}
        yield {name: stack.enter_context(bmc.running()) for name, bmc in bmcs.items()}, certificate.read_text()


@pytest.fixture
def site(servers, tmp_path, monkeypatch):
    site = Site(*servers)
    monkeypatch.setattr(repair_bmcs, "FILE", tmp_path / "repair-bmcs.json")
    monkeypatch.setattr(cycle, "read_nodes", lambda name: {name: Node(name, flags=frozenset(site.flags))})
    monkeypatch.setattr(cycle, "read_queue", lambda: site.jobs)
    monkeypatch.setattr(cycle, "_OFF_S", 0)
    monkeypatch.setattr(switching, "_PAUSE_S", 0.01)
    site.install()
    return site


def test_the_power_is_cut_and_comes_back_although_a_job_cannot_be_killed(site):
    site.jobs = [QueuedJob(7, "COMPLETING", "ann", nodes="bad"), QueuedJob(8, "RUNNING", "ann", nodes="good")]
    assert [cycle.has_bmc(name) for name in ("bad", "other")] == [True, False]
    cycle.power_cycle("bad")
    assert (site.bad.resets, site.bad.on, site.good.resets) == (["ForceOff", "On"], True, [])


@pytest.mark.parametrize(("is_on", "resets"), [(False, ["On"]), (True, [])])
def test_an_interrupted_cycle_is_finished_without_a_second_cut(site, monkeypatch, is_on, resets):
    monkeypatch.setattr(cycle, "ACTS_WITHIN_S", 0)
    site.bad.on = is_on
    assert (cycle.finish_power_cycle("bad", lambda node: True), site.bad.resets) == (not is_on, resets)


@pytest.mark.parametrize(("work", "is_on"), [(cycle.power_cycle, True), (cycle.finish_power_cycle, False)])
def test_a_node_that_an_admin_has_taken_is_not_switched(site, work, is_on):
    site.bad.on = is_on
    with pytest.raises(UserError, match="somebody has taken it"):
        work("bad", lambda node: False)
    assert site.bad.resets == []


def test_a_node_that_is_off_is_switched_on(site):
    site.bad.on = False
    cycle.power_cycle("bad")
    assert site.bad.resets == ["On"]


@pytest.mark.parametrize("is_on", [True, False])
def test_the_bmc_of_another_node_gets_no_request(site, is_on):
    site.swap()
    site.good.on = is_on
    with pytest.raises(UserError, match="leads to the BMC of good"):
        cycle.power_cycle("bad")
    assert site.good.resets == []


def test_a_node_with_a_job_keeps_its_power(site):
    site.jobs = [QueuedJob(7, "SUSPENDED", "ann", nodes="bad,good")]
    with pytest.raises(UserError, match="job 7 is on it"):
        cycle.power_cycle("bad")
    assert site.bad.resets == []


def test_a_node_that_is_resumed_while_its_bmc_answers_keeps_its_power(site, monkeypatch):
    monkeypatch.setattr(Redfish, "is_on", lambda switch: site.flags.clear() or True)
    with pytest.raises(UserError, match="because it is IDLE"):
        cycle.power_cycle("bad")
    assert site.bad.resets == []


def test_the_power_comes_back_although_the_bmcs_answers_are_lost(site, monkeypatch):
    def send_and_fail(switch, request, final_check=None):
        switch.send(request)
        raise BmcError("no answer")

    monkeypatch.setattr(cycle, "send", send_and_fail)
    cycle.power_cycle("bad")
    assert site.bad.resets == ["ForceOff", "On"]


@pytest.mark.parametrize(("ignored", "why"), [("ForceOff", "it is still on"), ("On", "was cut, and has not come back")])
def test_a_bmc_that_does_not_act_is_reported(site, monkeypatch, ignored, why):
    monkeypatch.setattr(cycle, "ACTS_WITHIN_S", 0.1)
    site.bad.ignores = [ignored]
    with pytest.raises(UserError, match=why):
        cycle.power_cycle("bad")


def test_a_damaged_file_is_named_and_not_taken_for_a_node_without_a_bmc(site):
    repair_bmcs.FILE.unlink()
    repair_bmcs.FILE.write_text("{}")
    assert cycle.has_bmc("bad")
    with pytest.raises(UserError, match=r"repair-bmcs\.json: damaged"):
        cycle.power_cycle("bad")


def test_the_passwords_are_for_root_only_and_go_when_repairs_are_turned_off(site):
    assert not site.install()["changed"]
    assert not site.install({"good": UUIDS["good"]})["changed"], "a node that is down keeps its UUID"
    assert stat.S_IMODE(repair_bmcs.FILE.stat().st_mode) == 0o400
    assert PASSWORD not in str(repair_install.install({"bmcs": {}, "check": False}))
    assert not cycle.has_bmc("bad")
    assert PASSWORD not in str(site.install(check=True))
    assert not repair_bmcs.FILE.exists()


def test_wrong_addresses_are_refused_at_the_installation(site):
    site.swap()
    with pytest.raises(UserError, match="bad: slurm_power_bmc leads to the BMC of good"):
        site.install()


def test_a_node_that_no_run_has_reached_is_not_switched(site):
    repair_bmcs.FILE.unlink()
    assert site.install({"good": UUIDS["good"]})["unread"] == ["bad"]
    with pytest.raises(UserError, match=r"Run playbooks/health-service\.yml"):
        cycle.power_cycle("bad")


def test_ipmitool_is_installed_for_a_bmc_that_needs_it(site, monkeypatch):
    monkeypatch.setattr(repair_install, "Packages", packages := Mock())
    bmc = {"method": "ipmi", "bmc": "127.0.0.1", "user": "operator", "password": PASSWORD}
    repair_install.install({"bmcs": {"bad": bmc}, "hosts": ["bad"], "uuids": {}, "check": True})
    packages().install.assert_called_once_with(["ipmitool"])


def test_only_the_nodes_that_have_a_bmc_and_may_be_switched_are_stored():
    nodes = {
        "with": {"slurm_power_bmc": "bmc1", **LOGIN},
        "without": LOGIN,
        "always-on": {"slurm_power_bmc": "bmc2", "slurm_power_always_on": True, **LOGIN},
        "pdu": {"slurm_power_method": "command", "slurm_power_command": "/usr/local/bin/pdu"},
    }
    assert list(bmcs_for_repair(nodes)) == ["with", "pdu"]
    with pytest.raises(UserError, match="the same as another node's"):
        bmcs_for_repair({**nodes, "typo": {"slurm_power_bmc": "bmc2", **LOGIN}})
