"""The lab itself. The routing tables are asked, so no packet is sent towards the outside."""

import json
import subprocess

import pytest

from labctl.shell import podman
from labctl.state import NAME, REPOSITORY

OUTSIDE = ["203.0.113.1", "2001:db8::1"]  # reserved for documentation


@pytest.mark.parametrize("address", OUTSIDE)
def test_no_node_has_a_route_out(lab, node, address):
    for name in lab.nodes:
        assert "Network is unreachable" in node(name).run(f"ip route get {address}").stderr


@pytest.mark.parametrize("address", OUTSIDE)
def test_ansible_and_the_tests_have_no_route_out(address):
    asked = subprocess.run(["ip", "route", "get", address], capture_output=True, text=True, check=False)
    assert "Network is unreachable" in asked.stderr


def test_the_network_is_internal_and_has_no_name_server():
    (network,) = json.loads(podman("network", "inspect", NAME))
    assert (network["internal"], network["dns_enabled"]) == (True, False)


def lab_command(*arguments):
    argv = [REPOSITORY / "lab/lab", *arguments]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def test_exec_runs_as_the_user_and_passes_on_the_exit_code():
    done = lab_command("exec", "--user", "user1", "login", "sh", "-c", "echo $USER in $PWD; exit 7")
    assert (done.returncode, done.stdout) == (7, "user1 in /home/user1\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["exec", "gpu999", "true"], "The lab has no node 'gpu999'"),
        (["inject", "ctl", "xid79"], "ctl has no simulated hardware"),
        (["inject", "gpu1", "no-such-fault"], "no-such-fault"),
        (["up", "--gpu-nodes", "199"], "Another lab is running"),
    ],
)
def test_a_mistake_gets_a_message(arguments, message):
    done = lab_command(*arguments)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
