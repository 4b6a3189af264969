"""The states and the error counters of the ports, on a node that is made of files."""

import json
import time

import pytest

from gpufleet.hardware import Hardware
from gpufleet.health.checker import Checker
from gpufleet.health.collect import figures, ports
from gpufleet.health.collect.live_host import Host

UP, DOWN, INIT = "4: ACTIVE", "1: DOWN", "2: INIT"
IB, ETH = "InfiniBand", "Ethernet"
FOUR = Hardware(ports=4, port_rate_gbps=400)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(ports, "_SECOND_LOOK_S", 0)


def brief(checkup):
    return [f"{finding.status.value} {finding.check} {finding.action.value}" for finding in checkup.findings]


def once(fake, **settings):
    return brief(Checker(fake.settings(**settings)).run())


def plug(fake, *kinds):
    for number, (layer, state, *rate) in enumerate(kinds):
        fake.port(f"mlx5_{number}", state, *rate)
        fake.write(f"sys/class/infiniband/mlx5_{number}/ports/1/link_layer", f"{layer}\n")


def test_named_ports_cannot_be_stood_in_for(fake):
    fake.port("mlx5_0", state="1: DOWN")
    fake.port("mlx5_1")
    assert once(fake, hardware=Hardware(ports=1)) == []
    assert once(fake, ports=("mlx5_0", "mlx5_1/1", "mlx5_9")) == ["fail ports repair", "fail ports reboot"]


def test_only_growth_of_port_errors_counts_for_an_hour_or_until_it_is_cleared(fake, monkeypatch):
    service = Checker(fake.settings(), service=True)
    fake.port("mlx5_0", symbol_error=9000, link_downed=200)
    assert brief(service.run()) == []
    fake.port("mlx5_0", symbol_error=9119, link_downed=201)
    assert brief(service.run()) == ["warn link-loss none"]
    fake.port("mlx5_0", symbol_error=9120, link_downed=203)
    assert brief(service.run()) == once(fake) == ["fail link-flap repair", "fail port-errors repair"]
    service.log.clear()
    assert brief(service.run()) == []
    fake.port("mlx5_0", symbol_error=9500)
    assert brief(service.run()) == ["fail port-errors repair"]
    in_an_hour = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: in_an_hour)
    assert brief(service.run()) == []


@pytest.mark.parametrize("samples", ["[", "[5]", '[[NOW, {"mlx5_0/1": {"symbol_error": "x"}}]]'])
def test_a_damaged_cache_of_counters_is_started_afresh(fake, samples):
    stored = f'{{"version": 1, "boot_id": "first-boot", "value": {samples.replace("NOW", str(time.time() - 5))}}}'
    fake.write("state/port-counters.json", stored)
    service = Checker(fake.settings(), service=True)
    for errors, expected in ((0, []), (500, ["fail port-errors repair"])):
        fake.port("mlx5_0", symbol_error=errors)
        assert brief(service.run()) == expected


def test_a_rate_that_cannot_be_read_is_not_a_slow_one(fake):
    fake.port("mlx5_0")
    (fake.root / "sys/class/infiniband/mlx5_0/ports/1/rate").unlink()
    assert once(fake, hardware=Hardware(ports=1, port_rate_gbps=400)) == ["unknown ports none"]


@pytest.mark.parametrize(
    ("kinds", "layer", "expected"),
    [
        ([(IB, UP)] * 4 + [(ETH, UP), (ETH, DOWN)], "", []),
        ([(ETH, UP)] * 4 + [(IB, DOWN)] * 4, "", []),
        ([(ETH, UP)] * 4 + [(IB, INIT)] * 5, "", []),
        # A rail is dead, or the profile has counted the storage port on purpose.
        ([(IB, UP)] * 3 + [(IB, DOWN), (ETH, UP)], "", ["warn port-lost fix-config"]),
        ([(IB, UP)] * 3 + [(IB, UP, 200), (ETH, UP)], "", ["warn port-lost fix-config"]),
        ([(ETH, UP)] * 3 + [(ETH, DOWN), (IB, UP)], "", ["warn port-lost fix-config"]),
        ([(IB, UP)] * 3 + [(ETH, UP)], "", ["warn port-lost fix-config"]),
        ([(IB, UP)] * 3 + [(ETH, UP)], IB, ["fail ports repair"]),
        ([(IB, DOWN)] * 4 + [(ETH, UP)] * 4, IB, ["fail ports repair"]),
        ([(IB, UP)] * 4, "infiniband", ["unknown ports none"]),
        ([(IB, INIT, 10)] * 4 + [(ETH, UP)], "", ["fail ports fix-config"]),
        ([(IB, UP)] * 3 + [(IB, "3: ARMED"), (IB, DOWN)], "", ["fail ports fix-config"]),
        ([(IB, INIT)] * 3 + [(IB, DOWN)], "", ["fail ports repair"]),
        ([(IB, UP)] * 4 + [(IB, INIT)], "", []),
    ],
)
def test_a_profile_counts_the_ports_of_one_link_layer_and_a_missing_manager_is_no_repair(fake, kinds, layer, expected):
    plug(fake, *kinds)
    assert once(fake, hardware=Hardware(ports=4, port_rate_gbps=400, link_layer=layer)) == expected


@pytest.mark.parametrize(("state", "action"), [(DOWN, "repair"), (INIT, "fix-config")])
def test_once_one_link_layer_has_met_the_profile_the_other_does_not_count(fake, verdicts, state, action):
    service = Checker(fake.settings(hardware=FOUR), service=True)
    plug(fake, *[(IB, UP)] * 4, (ETH, UP))
    assert brief(service.run()) == []
    fake.port("mlx5_2", state)
    saved = verdicts(fake.root / "sys/class/infiniband", "--expect-ports", 4)
    assert brief(service.run()) == once(fake, hardware=FOUR) == saved == [f"fail ports {action}"]


def test_a_storage_fabric_that_loses_its_manager_does_not_fail_the_roce_rails(fake, verdicts):
    service = Checker(fake.settings(hardware=FOUR), service=True)
    for state in (UP, INIT):
        plug(fake, *[(ETH, UP)] * 4, *[(IB, state)] * 5)
        assert service.run().status.value != "fail"
    assert verdicts(fake.root / "sys/class/infiniband", "--expect-ports", 4) == []


def test_a_missing_manager_is_named_with_or_without_an_inventory(fake):
    plug(fake, (IB, INIT), (IB, INIT))
    for named, status in ((("mlx5_0", "mlx5_1"), "fail"), ((), "warn")):
        [finding] = Checker(fake.settings(ports=named)).run().findings
        assert (finding.status.value, finding.action.value) == (status, "fix-config")
        assert finding.summary == "No subnet manager has configured mlx5_0/1, mlx5_1/1"


@pytest.mark.parametrize("end", ["clear", "reboot"])
def test_a_storage_port_does_not_hide_a_port_that_was_up_in_this_boot(fake, end):
    service = Checker(fake.settings(hardware=FOUR), service=True)
    plug(fake, *[(IB, UP)] * 5, (IB, DOWN))
    assert brief(service.run()) == []
    fake.port("mlx5_2", DOWN)
    assert brief(service.run()) == once(fake, hardware=FOUR) == ["warn port-lost none"]
    assert service.run().findings[0].summary.startswith("mlx5_2/1 is down")
    service.log.clear() if end == "clear" else fake.reboot("second-boot")
    assert brief(service.run()) == []


def test_a_storage_port_that_comes_up_before_the_fabric_is_not_missed_later(fake):
    service = Checker(fake.settings(hardware=FOUR), service=True)
    for state, expected in ((DOWN, ["fail ports repair"]), (UP, [])):
        plug(fake, (ETH, UP), *[(IB, state)] * 4)
        assert brief(service.run()) == expected


@pytest.mark.parametrize(
    ("counters", "is_full"),
    [
        ({"symbol_error": 65535}, True),
        ({"port_rcv_errors": 65535}, True),
        ({"link_downed": 255}, True),
        ({"link_error_recovery": 255}, True),
        ({"local_link_integrity_errors": 15}, True),
        ({"excessive_buffer_overrun_errors": 15}, True),
        ({"symbol_error": 255, "link_downed": 15, "port_rcv_errors": 65534}, False),
        ({"symbol_error": 65536}, False),
        ({"symbol_error": 70000, "link_downed": 255}, False),
    ],
    ids=str,
)
def test_a_full_counter_warns_on_a_node_and_in_a_copy_of_sysfs(fake, verdicts, counters, is_full):
    fake.port("mlx5_0", **counters)
    expected = ["warn counter-full fix-config"] * is_full
    assert once(fake) == verdicts(fake.root / "sys/class/infiniband") == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(9000, 0, []), (9000, 8990, []), (9000, 500, ["fail port-errors repair"]), (2**32 - 5, 7, [])],
)
def test_a_counter_that_falls_has_grown_by_no_more_than_it_shows(fake, before, after, expected):
    service = Checker(fake.settings(), service=True)
    fake.port("mlx5_0", symbol_error=before)
    service.run()
    fake.port("mlx5_0", symbol_error=after)
    assert brief(service.run()) == expected


def test_the_samples_of_the_first_release_still_count(fake):
    samples = [[time.time() - 900, {"mlx5_0/1": {"link_downed": 0, "symbol_error": 10}}]]
    fake.write("state/port-counters.json", json.dumps({"version": 1, "boot_id": "first-boot", "value": samples}))
    fake.port("mlx5_0", symbol_error=130, link_downed=0, port_rcv_errors=9000)
    [finding] = Checker(fake.settings()).run().findings
    assert finding.evidence == ("symbol_error grew by 120 within an hour",)


@pytest.mark.parametrize(
    ("others", "layer"), [([(ETH, UP)], {"link_layer": IB}), ([(ETH, UP, 100)] * 3, {"link_layer": IB}), ([], {})]
)
def test_a_draft_counts_one_link_layer_and_names_it_where_there_are_two(fake, others, layer):
    plug(fake, (IB, UP), (IB, UP), *others)
    assert figures._ports(Host(fake.settings())) == {"ports": 2, "port_rate_gbps": 400, **layer}
