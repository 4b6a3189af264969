"""A repair's power cycle, with the real clients, against both simulators. Only Slurm is a stand-in."""

from functools import cache

import pytest

from gpufleet.errors import UserError
from gpufleet.power import cycle, repair_bmcs, switching
from gpufleet.power.identity import Uuids
from gpufleet.power.repair_bmcs import RepairBmcs
from gpufleet.slurm.nodes import Node

OTHER_UUID = "4c4c4544-0031-5710-804a-b4c04f4e9999"


@pytest.fixture(autouse=True)
def _drained(tmp_path, monkeypatch):
    monkeypatch.setattr(repair_bmcs, "FILE", tmp_path / "repair-bmcs.json")
    monkeypatch.setattr(cycle, "read_nodes", lambda name: {name: Node(name, flags=frozenset({"DRAIN"}))})
    monkeypatch.setattr(cycle, "read_queue", list)
    monkeypatch.setattr(switching, "Ipmi", cache(switching.Ipmi))  # so that only a test's first call is slow


def test_the_node_is_really_off_in_the_middle_and_on_at_the_end(bmc, system_uuid, monkeypatch):
    repair_bmcs.FILE.write_text(RepairBmcs({"a1": bmc}, Uuids({"a1": str(system_uuid)})).as_text())
    switch, seen = switching.switch_of(bmc, "a1"), []

    class Pause:
        sleep = staticmethod(lambda seconds: seen.append(switch.is_on()))

    monkeypatch.setattr(cycle, "time", Pause)
    cycle.power_cycle("a1")
    assert [*seen, switch.is_on()] == [False, True]


def test_the_bmc_of_another_node_cuts_no_power(bmc, system_uuid):
    repair_bmcs.FILE.write_text(RepairBmcs({"a1": bmc}, Uuids({"a1": OTHER_UUID, "a2": str(system_uuid)})).as_text())
    with pytest.raises(UserError, match="leads to the BMC of a2"):
        cycle.power_cycle("a1")
    assert switching.switch_of(bmc, "a1").is_on()
