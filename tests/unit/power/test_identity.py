"""A wrong BMC address switches no node off. The BMCs are the lab's simulated ones, on loopback."""

import json
import os
import socket
from contextlib import ExitStack
from uuid import UUID

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gpufleet.errors import UserError
from gpufleet.power import identity, programs, switching
from gpufleet.power.bmc import Bmc
from gpufleet.power.identity import UnverifiedBmcError, Uuids
from gpufleet.power.settings import PowerSettings
from gpufleet.power.tools import Ipmi
from gpufleet.power.uuid_check import match_bmcs, remember_uuids
from gpufleet.slurm.nodes import Node
from gpufleet.slurm.power_state import PowerNote
from labctl import bmc as simulated

UUIDS = {"idle": "4c4c4544-0031-5710-804a-b4c04f4e3432", "busy": "4c4c4544-0031-5710-804a-b4c04f4e3433"}
ZEROS = str(UUID(int=0))


class Machine:
    def __init__(self, uuid):
        self.uuid, self.on, self.resets = uuid, True, []

    def is_on(self):
        return self.on

    def reset(self, kind):
        self.resets.append(kind)
        self.on = kind == "On"


class Site:
    def __init__(self, servers, certificate):
        self.servers, self.certificate = servers, certificate
        self.ports = {name: server.server_port for name, server in servers.items()}
        self.idle, self.busy = servers["idle"].machine, servers["busy"].machine
        self.flag, self.variables = "POWERING_DOWN", {}

    def swap(self):
        self.ports = {"idle": self.ports["busy"], "busy": self.ports["idle"]}

    @property
    def settings(self):
        login = {"user": simulated.USER, "password": "secret", "redfish_ca": self.certificate, **self.variables}
        return PowerSettings(
            {name: Bmc("redfish", f"127.0.0.1:{port}", **login) for name, port in self.ports.items()}, 4, 60
        )

    def install(self, uuids=UUIDS, check=False):
        request = {"settings": self.settings.to_json(), "hosts": list(UUIDS), "uuids": uuids, "check": check}
        match_bmcs(request)
        return remember_uuids(request)


@pytest.fixture
def site(tmp_path, monkeypatch):
    certificate = tmp_path / "bmc.pem"
    simulated.make_certificate("127.0.0.1", certificate)
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(simulated.Bmc(("127.0.0.1", 0), Machine(uuid), "secret", certificate).running())
            for name, uuid in UUIDS.items()
        }
        site = Site(servers, certificate.read_text())
        monkeypatch.setattr(programs, "read_nodes", lambda *_: {"idle": Node("idle", flags=frozenset({site.flag}))})
        monkeypatch.setattr(programs, "read_queue", list)
        monkeypatch.setattr(switching, "_PAUSE_S", 0.01)
        monkeypatch.setattr("gpufleet.power.uuid_check.slurm_user", lambda: "")  # there is no user slurm here
        yield site


def test_a_node_is_switched_off_through_its_own_bmc(site):
    assert site.install(check=True)["changed"]
    assert [site.install()["changed"] for _ in range(2)] == [True, False]
    assert programs.suspend(site.settings, ["idle"]) == {}
    assert (site.idle.on, site.busy.on) == (False, True)


def test_swapped_addresses_are_refused_before_anything_is_written(site):
    site.swap()
    with pytest.raises(UserError, match=r"idle: slurm_power_bmc leads to the BMC of busy.*\nbusy: .* of idle"):
        site.install()
    assert not identity.UUIDS_FILE.exists()


@pytest.mark.parametrize(("program", "flag"), [(programs.suspend, "POWERING_DOWN"), (programs.resume, "POWERING_UP")])
def test_addresses_that_are_swapped_later_switch_nothing_off(site, program, flag):
    site.install()
    site.swap()
    site.flag = flag
    assert "the BMC of busy" in program(site.settings, ["idle"])["idle"]
    assert site.idle.resets == site.busy.resets == []
    assert "the BMC of busy" in programs.states(site.settings, ["idle"])["idle"]


def test_another_node_that_is_off_does_not_make_this_one_pass_for_asleep(site):
    site.install()
    site.swap()
    site.busy.on = False
    programs.suspend(site.settings, ["idle"])
    assert not PowerNote.load("idle").switched_off


def test_the_power_is_not_cut_if_the_address_has_moved_during_the_shutdown(site):
    site.install()
    site.idle.reset = lambda kind: setattr(site.servers["idle"], "machine", site.busy)
    assert "the BMC of busy" in programs.suspend(PowerSettings(site.settings.bmcs, 0.4, 60), ["idle"])["idle"]
    assert site.busy.on


@pytest.mark.parametrize(
    ("own", "reported", "cause"),
    [
        ("", UUIDS["idle"], "it has no system UUID"),
        (ZEROS, ZEROS, "it has no system UUID"),
        ("03000200-0400-0500-0006-000700080009", "00020003-0004-0005-0006-000700080009", "it has no system UUID"),
        (UUIDS["idle"], ZEROS, "its BMC reports no system UUID"),
        (UUIDS["idle"], None, "its BMC reports no system UUID"),
        (UUIDS["busy"], UUIDS["busy"], "have the same system UUID"),
        (UUIDS["idle"], str(UUID(int=5)), "but its BMC reports 00000000-0000-0000-0000-000000000005"),
    ],
)
def test_what_proves_nothing_is_refused_unless_the_inventory_turns_the_check_off(site, own, reported, cause):
    site.idle.uuid, uuids = reported, UUIDS | {"idle": own}
    with pytest.raises(UserError, match=f"idle: .*{cause}.*slurm_power_check_uuid: false"):
        site.install(uuids)
    site.variables = {"check_uuid": False}
    site.install(uuids)
    assert programs.suspend(site.settings, ["idle"]) == {}
    assert not site.idle.on


def test_a_silent_bmc_stops_no_run(site):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        site.ports["busy"] = unused.getsockname()[1]
        assert site.install()["unread"] == []


def test_a_node_that_a_run_does_not_reach_keeps_its_uuid_unless_its_mainboard_has_moved(site):
    assert site.install({"busy": UUIDS["busy"]})["unread"] == ["idle"]
    site.install({"idle": UUIDS["idle"]})
    assert Uuids.load().by_host == UUIDS
    site.busy.uuid = UUIDS["idle"]
    assert site.install({"busy": UUIDS["idle"]})["unread"] == ["idle"]


def test_with_the_settings_of_version_1_a_node_wakes_and_then_stays_on_until_it_is_checked(site, tmp_path):
    document = site.settings.to_json() | {"version": 1}
    for bmc in document["bmcs"].values():
        del bmc["check_uuid"]
    (tmp_path / "power.json").write_text(json.dumps(document))
    settings, site.idle.on, site.flag = PowerSettings.load(tmp_path / "power.json"), False, "POWERING_UP"
    assert programs.resume(settings, ["idle"]) == {}
    site.servers["idle"].orders.submit(lambda: None).result()
    site.flag = "POWERING_DOWN"
    assert "Run playbooks/slurm.yml" in programs.suspend(settings, ["idle"])["idle"]
    assert site.idle.resets == ["On"]


@pytest.mark.parametrize(
    ("script", "is_own"),
    [
        ("echo ' 44 45 4c 4c 31 00 10 57 80 4a b4 c0 4f 4e 34 32'", True),  # as in SMBIOS
        ("echo ' 32 34 4e 4f c0 b4 4a 80 10 57 31 00 44 45 4c 4c'", True),  # as IPMI specifies
        ("echo ' 44 45 4c 4c 31 00 10 57 80 4a b4 c0 4f 4e 34 33'", False),
        ("echo 'Unable to send RAW command (netfn=0x6 lun=0x0 cmd=0x37 rsp=0xc1): Invalid command' >&2; exit 1", False),
    ],
)
def test_ipmi_gives_the_uuid_in_either_order(tmp_path, monkeypatch, script, is_own):
    (tmp_path / "ipmitool").write_text(f'#!/bin/sh\ncase "$*" in *"raw 0x06 0x37") {script};; esac\n')
    (tmp_path / "ipmitool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert accepts(UUIDS, "idle", Ipmi(Bmc("ipmi", "127.0.0.1", "operator", "secret")).system_uuid()) is is_own


def accepts(by_host, name, reported):
    try:
        Uuids(by_host).require_own(name, reported)
    except UnverifiedBmcError:
        return False
    return True


@given(st.uuids(version=4), st.uuids(version=4), st.sampled_from(["bytes", "bytes_le"]), st.sampled_from([1, -1]))
def test_in_any_order_of_bytes_a_bmc_is_taken_for_its_own_node_alone(one, other, fields, direction):
    assume(one != other)
    by_host, reported = {"a": str(one), "b": str(other)}, getattr(one, fields)[::direction].hex().upper()
    assert (accepts(by_host, "a", reported), accepts(by_host, "b", reported)) == (True, False)
