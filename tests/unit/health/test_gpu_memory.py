"""What a node remembers of its GPUs: their serial numbers, and Fabric Manager's starts."""

import time

import pytest

from gpufleet.hardware import Hardware
from gpufleet.health import evidence
from gpufleet.health.checker import Checker

LOST = "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus."
JOINED = "<fabric><state>Completed</state><status>Success</status></fabric>"


def board(number):
    return f"<serial>16500{number}</serial><uuid>GPU-a{number}</uuid>"


@pytest.fixture
def sees(fake, gpu_xml):
    """One pass of the agent over these GPUs."""

    def run(*gpus):
        fake.tool("nvidia-smi", f"echo '{gpu_xml(*gpus)}'")
        return Checker(fake.settings(hardware=Hardware(gpus=2)), service=True).run().findings

    return run


def failed(fake):
    readme = evidence.gather(fake.settings(hardware=Hardware(gpus=2)), "wren-3")["README.txt"]
    return [line for line in readme.splitlines() if line.startswith("FAILED")]


def test_the_bundle_has_the_serial_number_of_a_gpu_that_is_off_the_bus(fake, sees):
    sees(board(1), board(2))
    fake.log(LOST)
    fake.tool("nvidia-smi", "echo Unable to determine the device handle for GPU0000:01:00.0: Unknown Error; exit 255")
    expected = "FAILED: GPU 0000:01:00: H100, GPU-a2, serial number 165002, from gpufleet's record of this boot"
    assert failed(fake) == [expected]


def test_the_record_follows_a_new_board_and_survives_a_boot_without_it(fake, sees):
    sees(board(1), board(2))
    sees(board(1), board(3))
    sees(board(1), "<serial>Unknown Error</serial><uuid>GPU-a3</uuid>")
    fake.reboot("second-boot")
    sees(board(1))
    [line] = failed(fake)
    assert "0000:01:00: H100, GPU-a3, serial number 165003, from gpufleet's record of an earlier boot" in line


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["GPU at PCI:0000:01:00: GPU-a9", "GPU Board Serial Number: 165009"], "165009, from the kernel log"),
        (["GPU 0000:01:00.0: GPU serial number is 165009."], "165009, from the kernel log"),
        (["GPU at PCI:0000:01:00: GPU-a9"], "unknown"),
    ],
)
def test_the_drivers_log_comes_before_the_record_of_another_board(fake, sees, lines, expected):
    sees(board(1), board(2))
    fake.log(*(f"NVRM: {line}" for line in lines), LOST)
    sees(board(1))
    [line] = failed(fake)
    assert line.endswith(f"serial number {expected}")


def test_a_failed_gpu_that_still_answers_is_marked(fake, sees):
    sees(board(1), board(2) + "<gpu_recovery_action>Reset</gpu_recovery_action>")
    assert failed(fake) == ["FAILED: GPU 1 (0000:01:00): H100, GPU-a2, serial number 165002, from nvidia-smi"]


def test_a_failure_of_gpu_12_does_not_mark_gpu_1(fake, sees):
    sees(*map(board, range(12)), board(12) + "<gpu_recovery_action>Reset</gpu_recovery_action>")
    assert [line.partition(" (")[0] for line in failed(fake)] == ["FAILED: GPU 12"]


@pytest.mark.parametrize("stored", ["{", '{"format": "gpufleet GPU serial numbers", "version": 2}'])
def test_a_record_that_cannot_be_read_is_left_as_it_is_and_only_warns(fake, sees, stored):
    path = fake.write("state/serials.json", stored)
    assert [(each.status.value, each.check) for each in sees(board(1), board(2))] == [("warn", "serials")]
    assert path.read_text() == stored


@pytest.fixture
def manager(fake, gpu_xml):
    """One pass of a new agent, while Fabric Manager is in this state since so many seconds ago."""
    now = time.monotonic()

    def run(state, age_s, fields=JOINED):
        shown = f"ActiveState={state} ActiveEnterTimestampMonotonic={int((now - age_s) * 1e6)}"
        fake.tool("systemctl", f"[ $1 = show ] && printf '%s\\n' {shown} || echo {state}")
        fake.tool("nvidia-smi", f"echo '{gpu_xml(fields)}'")
        checkup = Checker(fake.settings(hardware=Hardware(gpus=1, fabric_manager=True)), service=True).run()
        return [f"{finding.status.value} {finding.check} {finding.action.value}" for finding in checkup.findings]

    return run


def test_a_late_first_start_of_fabric_manager_is_harmless(manager):
    assert manager("failed", 900) == ["fail services fix-config"]
    assert manager("active", 5) == manager("active", 5) == []


@pytest.mark.parametrize("cure", ["reboot", "clear"])
def test_a_node_does_not_pass_just_because_fabric_manager_runs_again(fake, manager, cure):
    manager("active", 900)
    for _ in range(3):
        manager("inactive", 900)
    assert manager("active", 5) == ["fail fabric reboot"]
    fake.reboot("second-boot") if cure == "reboot" else Checker(fake.settings()).log.clear()
    assert manager("active", 5) == []


def test_a_stop_too_short_to_drain_the_node_does_not_drain_it_afterwards(manager):
    """An admin may have reset the GPUs in between, which nothing shows."""
    manager("active", 900)
    for age_s in (600, 300):
        manager("inactive", 900)
        manager("inactive", 900)
        assert manager("active", age_s) == ["warn fabric reboot"]


@pytest.mark.parametrize(("fields", "expected"), [(JOINED, ["warn fabric reboot"]), ("", [])])
def test_a_quick_restart_only_warns_and_only_where_gpus_have_multicast(manager, fields, expected):
    manager("active", 900, fields)
    assert manager("active", 5, fields) == expected
