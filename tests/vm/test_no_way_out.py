"""Read from the settings, so that no packet has to try."""

import re

import pytest

from labctl.vm import qemu

from .hosts import ctl, gpu1


def test_qemu_lets_nothing_out_and_listens_only_on_the_loopback():
    assert re.findall(r"restrict=(\w+)", qemu.monitor("info network")) == ["on", "on"]
    assert re.findall(r"HOST_FORWARD\]\s+\d+\s+(\S+)", qemu.monitor("info usernet")) == ["127.0.0.1", "127.0.0.1"]


@pytest.mark.parametrize("host", [gpu1, ctl], ids=lambda host: host.name)
def test_a_host_has_no_gateway(host):
    routes = host.output("ip -4 route; ip -6 route")
    assert "10.0.1.0/24" in routes
    assert not re.search(r"default|via", routes)
