"""Redfish against the lab's simulated BMC on loopback, and the two kinds of program against scripts."""

import os
import re
import select
import socket
from contextlib import nullcontext, suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.cli.main import main
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.power.bmc import Bmc, BmcError, PowerRequest
from gpufleet.power.redfish import Redfish
from gpufleet.power.settings import PowerSettings
from gpufleet.power.tools import Ipmi, SiteCommand
from labctl import bmc as simulated

PASSWORD = "s3cret $word"
SYSTEMS = "/redfish/v1/Systems"
RESET = f"{SYSTEMS}/1/Actions/ComputerSystem.Reset"
LOGIN = {"slurm_power_bmc": "127.0.0.1", "slurm_power_user": "operator", "slurm_power_password": PASSWORD}


class Machine:
    uuid = "4c4c4544-0031-5710-804a-b4c04f4e3432"

    def __init__(self):
        self.resets = []

    def is_on(self):
        return self.resets[-1:] == ["On"]

    def reset(self, kind):
        self.resets.append(kind)


@pytest.fixture
def redfish(tmp_path):
    certificate = tmp_path / "bmc.pem"
    simulated.make_certificate("127.0.0.1", certificate)
    with simulated.Bmc(("127.0.0.1", 0), Machine(), PASSWORD, certificate).running() as server:
        address = f"127.0.0.1:{server.server_port}"
        yield server, Bmc("redfish", address, simulated.USER, PASSWORD, redfish_ca=certificate.read_text())


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """It is called ipmitool, and notes its arguments in `calls`."""

    def install(body):
        path = tmp_path / "ipmitool"
        path.write_text(f'#!/bin/sh\necho "$*" >>{tmp_path}/calls\n{body}\n')
        path.chmod(0o755)
        return str(path)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return install


def test_redfish_finds_the_system_and_switches_it(redfish):
    server, bmc = redfish
    switch, seen = Redfish(bmc), []
    for order in PowerRequest:
        switch.send(order)
        server.orders.submit(lambda: None).result()
        seen.append(switch.is_on())
    assert server.machine.resets == ["On", "GracefulShutdown", "ForceOff"]
    assert seen == [True, False, False]


def test_redfish_names_the_variable_to_correct(redfish):
    _, bmc = redfish
    for change, cause in (
        ({"password": "wrong"}, "refuses the login. Check slurm_power_user"),
        ({"redfish_ca": ""}, "not trusted .* Set slurm_power_redfish_ca"),
        ({"bmc": f"{bmc.bmc}/redfish/v1/Systems/2"}, "with 404: Not Found"),
        ({"bmc": f"{bmc.bmc}/redfish/v1/Systems"}, "not valid Redfish"),
    ):
        with pytest.raises(BmcError, match=cause):
            Redfish(replace(bmc, **change)).is_on()
    assert Redfish(replace(bmc, redfish_ca="", redfish_verify=False)).is_on() is False


def test_redfish_follows_a_redirect_within_the_bmc_and_gives_the_order_once(redfish):
    server, bmc = redfish
    for status in (301, 302, 307, 308):
        server.redirects = {
            SYSTEMS: (status, f"{SYSTEMS}/"),
            f"{SYSTEMS}/1": (status, "1/"),
            RESET: (status, f"https://{bmc.bmc}{RESET}/"),
        }
        Redfish(bmc).send(PowerRequest.ON)
    server.redirects = {RESET: (303, f"{RESET}/")}  # which says that it is done
    Redfish(bmc).send(PowerRequest.OFF)
    server.orders.submit(lambda: None).result()
    assert server.machine.resets == ["On"] * 4


def test_no_redirect_takes_the_login_to_another_host_or_port_or_to_http(redfish):
    server, bmc = redfish
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with socket.create_server(("127.0.0.2", server.server_port)) as same_port:
            for place in (
                f"https://127.0.0.1:{port}",
                f"http://127.0.0.1:{port}",
                f"http://{bmc.bmc}",
                f"//127.0.0.2:{server.server_port}",
                f"https://{bmc.bmc}@127.0.0.2:{server.server_port}",
            ):
                server.redirects = {SYSTEMS: (308, f"{place}{SYSTEMS}/")}
                with pytest.raises(BmcError, match=r"where the login is not sent\. Set slurm_power_bmc"):
                    Redfish(bmc).is_on()
            assert select.select([other, same_port], [], [], 0)[0] == []


@pytest.mark.parametrize(
    ("location", "cause"), [(SYSTEMS, "in a loop"), ("", "with 308"), ("https://[", "not valid Redfish")]
)
def test_a_redirect_that_leads_nowhere_is_an_error(redfish, location, cause):
    server, bmc = redfish
    server.redirects = {SYSTEMS: (308, location)}
    with pytest.raises(BmcError, match=cause):
        Redfish(bmc).is_on()


def test_ipmitool_gets_the_password_from_its_environment_alone(tool, tmp_path):
    tool(f"[ \"$IPMI_PASSWORD\" = '{PASSWORD}' ] && echo Chassis Power is on")
    switch = Ipmi(Bmc("ipmi", "127.0.0.1:6230", "operator", PASSWORD))
    assert switch.is_on()
    switch.send(PowerRequest.OFF)
    login = "-I lanplus -H 127.0.0.1 -p 6230 -U operator -L OPERATOR -E chassis power"
    assert (tmp_path / "calls").read_text().splitlines() == [f"{login} status", f"{login} soft"]


def test_ipmitool_asks_only_once_for_ciphers_that_the_bmc_does_not_list(tool, tmp_path):
    switch = Ipmi(Bmc("ipmi", "127.0.0.1", "operator", PASSWORD))
    tool("echo Unable to Get Channel Cipher Suites >&2; echo Chassis Power is on")
    assert [switch.is_on(), switch.is_on()] == [True, True]
    tool("echo Error: Unable to establish IPMI v2 / RMCP+ session >&2; exit 1")
    for _ in range(2):
        with pytest.raises(BmcError, match=r"no IPMI session\. Check slurm_power_user"):
            switch.is_on()
    assert ["-C 3" in call for call in (tmp_path / "calls").read_text().splitlines()] == [False, True, True, False]


@pytest.mark.parametrize("ending", ["exit 1", "exit 0"])
def test_a_sites_command_cannot_get_the_password_into_a_log(tool, tmp_path, ending):
    command = tool(f'echo "cannot log in with $GPUFLEET_BMC_PASSWORD"; {ending}')
    with pytest.raises(BmcError, match=r"cannot log in with \*\*\*$"):
        SiteCommand(Bmc("command", password=PASSWORD, command=command), "a1").is_on()
    assert (tmp_path / "calls").read_text() == "status a1\n"


def test_the_state_of_each_node_is_shown_and_one_that_is_unknown_counts(tool, tmp_path, capsys):
    bmc = Bmc("command", command=tool('case $2 in a3) echo off;; a4) echo "no route" >&2; exit 1;; *) echo on;; esac'))
    settings = PowerSettings({f"a{number}": bmc for number in range(1, 5)}, 1, 1)
    Format("gpufleet power settings", 1).save(tmp_path / "power.json", settings.to_json())
    assert main(["switch", "state", "--settings", str(tmp_path / "power.json")]) == 3
    lines = capsys.readouterr().out.splitlines()
    assert lines == ["a[1-2]: on", "a3: off", f"a4: unknown: {bmc.command} exited with 1: no route"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"slurm_power_bmc": ""}, "a1: slurm_power_bmc is not set"),
        ({"slurm_power_bmc": f"https://operator:{PASSWORD}@127.0.0.1"}, "is not an address"),
        ({"slurm_power_bmc": "-oProxy"}, "is not an address"),
        ({"slurm_power_bmc": "127.0.0.2"}, r"a\[1-2\]: slurm_power_bmc is the same as another node's"),
        ({"slurm_power_password": ["a", "b"]}, "slurm_power_password must be one line of text"),
        ({"slurm_power_method": "ipmi", "slurm_power_password": PASSWORD * 2}, "too long for IPMI"),
        ({"slurm_power_method": "pdu"}, "Use one of redfish, ipmi, command"),
        ({"slurm_power_method": "command"}, "not an absolute path"),
        ({"slurm_power_redfish_ca": "/etc/ca.pem"}, "contains no certificate"),
    ],
)
def test_a_mistake_in_the_inventory_names_the_node_and_not_the_password(change, cause):
    with pytest.raises(UserError, match=cause) as caught:
        PowerSettings.from_variables({"a1": LOGIN | change, "a2": LOGIN | {"slurm_power_bmc": "127.0.0.2"}}, 1, 1)
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize(
    ("first", "second", "is_shared"),
    [
        ("bmc.invalid", "BMC.invalid.:443", True),
        ("bmc.invalid", "bmc.invalid/redfish/v1/Systems/1", True),
        ("bmc.invalid/redfish/v1/Systems/1/", "bmc.invalid/redfish/v1/Systems/1", True),
        ("bmc.invalid/redfish/v1/Systems/1", "bmc.invalid/redfish/v1/Systems/2", False),
        ("bmc.invalid:8001", "bmc.invalid:8002", False),
    ],
)
def test_two_spellings_of_one_bmc_are_refused(first, second, is_shared):
    nodes = {"a1": LOGIN | {"slurm_power_bmc": first}, "a2": LOGIN | {"slurm_power_bmc": second}}
    with pytest.raises(UserError, match=r"a\[1-2\]: .* same as another") if is_shared else nullcontext():
        assert list(PowerSettings.from_variables(nodes, 1, 1).bmcs) == ["a1", "a2"]


def test_so_is_the_bmc_of_a_node_that_is_always_on():
    nodes = {"a1": LOGIN | {"slurm_power_bmc": "127.0.0.2"}}
    assert list(PowerSettings.from_variables(nodes, 1, 1, {"a2": "", "a3": "127.0.0.3", "a4": "127.0.0.3"}).bmcs) == [
        "a1"
    ]
    with pytest.raises(UserError, match=r"a\[1-2\]: .* same as another"):
        PowerSettings.from_variables(nodes, 1, 1, {"a2": "127.0.0.2"})


@given(st.text("ab1:[]/-. @", max_size=8))
def test_an_address_is_refused_or_safe_on_a_command_line(address):
    with suppress(UserError):
        host, port, path = Bmc("ipmi", address, "operator", PASSWORD).address
        assert re.fullmatch(r"[\w:][\w:.-]*", host)
        assert not path
        assert port is None or 0 < port < 2**16
