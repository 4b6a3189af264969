"""The port checks on the sysfs of a real RDMA driver, which has hw_counters/ and no counters/."""

import json

import pytest

from .hosts import eventually, gpu1, health, verdicts

ADDRESS = "10.0.3.15/24 dev roce0"


@pytest.fixture
def after():
    """What the checks find after a command. The agent is stopped meanwhile, so that no fault drains the node."""

    def check(command):
        gpu1.output(f"sudo sh -ec '{command}'")
        return json.loads(gpu1.run("sudo gpufleet check --json").stdout)

    gpu1.output("sudo systemctl stop gpufleet-agent")
    yield check
    gpu1.output(
        f"sudo sh -ec 'ip link set roce0 up; ip address replace {ADDRESS}; "
        "rm /var/lib/gpufleet/health/port-counters.json; systemctl start gpufleet-agent'"
    )
    eventually(lambda: gpu1.run("test -e /var/lib/gpufleet/health/port-counters.json").returncode == 0)
    eventually(health, lambda node: node["status"] == "ok")


def test_a_port_without_the_usual_counters_is_healthy():
    folders = gpu1.output("ls /sys/class/infiniband/rxe0/ports/1").split()
    assert "hw_counters" in folders
    assert "counters" not in folders
    document = json.loads(gpu1.output("sudo gpufleet check --json"))
    assert (document["findings"], document["ports_up"]) == ([], 1)


def test_a_port_that_loses_its_address_fails(after):
    assert verdicts(after(f"ip address delete {ADDRESS}")) == {("roce-address", "fail")}


def test_a_port_that_is_down_fails_and_its_lost_links_are_counted(after):
    assert verdicts(after("ip link set roce0 down")) == {("ports", "fail")}
    assert verdicts(after("ip link set roce0 up")) == {("link-loss", "warn")}
    flap = "ip link set roce0 down; ip link set roce0 up"
    assert verdicts(after(f"{flap}; {flap}")) == {("link-flap", "fail")}
