"""The rules, on saved logs."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gpufleet.common import data
from gpufleet.errors import UserError
from gpufleet.explain import explain as explain_lines
from gpufleet.hardware import Hardware
from gpufleet.health.kernel.rules import Rules

XID = "NVRM: Xid (PCI:0000:3b:00): "
OFF_THE_BUS = f"{XID}79, GPU has fallen off the bus."
LINK = "mlx5_core 0000:1a:00.0 ens1np0: Link"
XIDS = {
    "fix-job": [8, 11, 13, 31, 32, 39, 43, 68, 69, 80, 94, 105, 135, 137],
    "fix-config": [78],
    "none": [1, 45, 63, 92, 93, 121, 144, 145, 146, 147, 148, 149, 150, 157, 159, 174, 176, 999],
    "reset-gpu": [46, 48, 62, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158, 167, 171, 173, 175],
    "reboot": [79, 151],
    "repair": [54, 61, 64, 123],
}


def reading(*lines):
    findings = explain_lines(lines, Hardware()).findings
    return [f"{finding.status.value} {finding.check} {finding.action.value}" for finding in findings]


@pytest.mark.parametrize("action", XIDS)
def test_each_xid_has_its_action(action):
    status = "warn" if action in ("fix-job", "fix-config", "none") else "fail"
    lines = [f"{XID}{code}, pid=7, name=python, Ch 00000008" for code in XIDS[action]]
    assert reading(*lines) == [f"{status} xid {action}"] * len(lines)


def test_every_xid_up_to_driver_595_is_listed():
    assert sorted(map(int, data.load("health-check/xid.yml"))) == list(range(1, 177))


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "    ",
        "[  812.004411] ",
        "<4>[  812.004411] ",
        "[  812.004411][ T1234] ",
        "[Tue Mar  4 10:15:02 2025] ",
        "[Di Mär  4 10:15:02 2025] ",
        "[mar. mars  4 10:15:02 2025] ",
        "[火  3月  4 10:15:02 2025] ",
        "[Mar 4 10:15] ",
        "[  +0.000031] ",
        "kern  :err   : [  812.004411] ",
        "2025-03-04T10:15:02,000123+01:00 ",
        "Mar  4 10:15:02 a017 kernel: ",
        "déc. 04 10:15:02 a017 kernel: [  812.004411] ",
        " 3月 04 10:15:02 a017 kernel: ",
        "2025-03-04T10:15:02.000123+00:00 a017 kernel: ",
        "[  812.004411] a017 kernel: ",
        "/var/log/kern.log:Mar  4 10:15:02 a017 kernel: ",
        "<4>Mar  4 10:15:02 a017 kernel: ",
        "Mar  4 10:15:02 a017 kernel[0]: ",
        " kernel:",
        "> [  812.004411] ",
        "31:[  812.004411] ",
        "2025-03-04 10:15:02.123 ",
        "a017: [  812.004411] ",
        "a017: Mar  4 10:15:02 a017 kernel: ",
        "4,1022,812004411,-;",
        "4,1022,812004411,-,caller=T12;",
        "6.4.0,4,1022,812004411,-;",
        "1741083302.123456 a017 kernel: ",
        "Tue 2025-03-04 10:15:02 CET a017 kernel: ",
        "[  812.004411 <    0.000031 >] a017 kernel: ",
        '<4>1 2025-03-04T10:15:02Z a017 kernel - - [timeQuality tzKnown="1"] [  812.004411] ',
        "10.0.0.17: kern: warning: [2025-03-04T10:15:02.291660856Z]: ",
        "Mar  4 10:15:02 10.0.0.17 [  812.004411] ",
        "2025-03-04 10:15:02 [  812.004411] ",
        "[Tue Mar  4 10:15:02 2025] [  812.004411] ",
        "a017 login: [  812.004411] ",
    ],
)
def test_a_fault_is_found_after_any_prefix(prefix):
    assert reading(prefix + OFF_THE_BUS) == ["fail xid reboot"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("NVRM: Xid (0000:3b:00): 48, An uncorrectable double bit error", "fail xid reset-gpu"),
        ("NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 95, pid=1, Uncontained", "fail xid reset-gpu"),
        (f"{XID}45, pid=1, name=a, Ch 00000010 caused by previous Xid 79", "warn xid none"),
        (f"{XID}94, pid=1, name=a, Contained: SM (0x1). RST: No, D-RST: Yes", "fail xid reset-gpu"),
        (f"{XID}94, pid=1, name=D-RST: Yes, Contained: SM (0x1). RST: No, D-RST: No", "warn xid fix-job"),
        (f"{XID}146, TLW_RX Fatal XC0 i0 Link 02", "fail xid reset-gpu"),
        (f"{XID}146, pid=1, name=x, Fatal, y, TLW_RX Nonfatal XC0 i0 Link 02", "warn xid none"),
        (f"{XID}154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)", "fail xid reboot"),
        (f"{XID}154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", ""),
        ("NVRM: GPU at 0000:3b:00.0 has fallen off the bus.", "fail off-the-bus reboot"),
        (
            r"NVRM: The NVIDIA GPU 0000:3b:00.0\x0aNVRM: fallen off the bus and is not responding",
            "fail off-the-bus reboot",
        ),
        ("nvidia-nvswitch0: SXid (PCI:0000:a1:00.0): 23004, Fatal, Link 1 crossbar", "fail sxid reboot"),
        ("nvidia-nvswitch0: SXid (PCI:0000:a1:00.0): 23004, Data {0x1}", "warn sxid none"),
        (
            "pcieport 0000:00:01.0: AER: Uncorrectable (Fatal) error message received from 0000:3b:00.0",
            "fail pcie-aer reboot",
        ),
        ("nvidia 0000:3b:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction", "fail pcie-aer reboot"),
        ("nvme 0000:3b:00.0: PCIe Bus Error: severity=Uncorrected (Non-Fatal), type=Transaction", "warn pcie-aer none"),
        ("nvidia 0000:3b:00.0: PCIe Bus Error: severity=Corrected, type=Physical Layer", ""),
        ("EDAC MC1: 1 UE memory scrubbing error on CPU_SrcID#0_DIMM#0 (channel:0)", "fail memory-error repair"),
        ("EDAC MC1: 1 CE memory scrubbing error on CPU_SrcID#0_DIMM#0 (channel:0)", ""),
        ("mce: Uncorrected hardware memory error in user-access at 3f2a1000", "fail memory-error repair"),
        ("Memory failure: 0x3f2a1: recovery action for dirty LRU page: Recovered", "fail memory-error repair"),
        ("{2}[Hardware Error]: event severity: fatal", "fail machine-check repair"),
        ("mce: [Hardware Error]: Machine check events logged", ""),
        ("r8169 0000:02:00.0 eth0: RTL8168h/8111h, 02:00:00:00:00:01, XID 541, IRQ 130", ""),
        (f"{XID}13, pid=1, name={XID}79, Graphics Exception", "warn xid fix-job"),
        (f"process '/tmp/x kernel: {OFF_THE_BUS}' started with executable stack", ""),
        (r"MCE: Killing \x01\x01[7]: segfault at 0 in a:1 due to hardware memory corruption[7f00+1000]", ""),
        ("MCE: Killing python:77 due to hardware memory corruption fault at 7f00", "fail memory-error repair"),
        (
            "oom-kill:constraint=CONSTRAINT_MEMCG,a=/b 0000:3b:00.0: PCIe Bus Error: severity=Uncorrected (Fatal)",
            "warn out-of-memory fix-job",
        ),
        (f'audit: type=1400 comm="x" name="/tmp/ kernel: {OFF_THE_BUS}"', ""),
    ],
)
def test_a_message_gets_its_verdict(message, expected):
    assert " ".join(reading(f"[  812.004411] {message}")) == expected


def test_a_program_cannot_log_as_the_kernel():
    lines = [f"Mar  4 10:15:02 a017 {tag}{OFF_THE_BUS}" for tag in ("user1: ", "user1: kernel: ", "python[7]: [ 1.0] ")]
    assert reading("Mar  4 10:15:01 a017 kernel: eth0: renamed", *lines) == []


@given(name=st.text(max_size=15).filter(str.isprintable))
@example(name="NVRM: Xid (PCI:")
@example(name="EDAC MC0: 1 UE ")
@example(name="MCE: Killing x ")
@example(name="Linux version 6")
def test_a_process_name_neither_fakes_nor_hides_a_fault(name):
    crash = f"[ 2.0] {name}[77]: segfault at 0 error 4 in on a due to hardware memory corruption[7f00+1000]"
    assert reading(f"[ 1.0] {XID}119, pid=77, name={name}, Timeout", crash) == ["fail xid reset-gpu"]


def test_two_spellings_of_one_fault_are_one_finding():
    assert reading(OFF_THE_BUS, "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.") == ["fail xid reboot"]


def test_a_recovery_withdraws_only_that_gpus_request():
    change = "154, GPU recovery action changed from 0x0 (x) to"
    other_gpu = f"NVRM: Xid (PCI:0000:5d:00): {change} 0x2 (Node Reboot Required)"
    assert reading(f"{XID}{change} 0x3 (Drain P2P)", other_gpu, f"{XID}{change} 0x0 (None)") == ["fail xid reboot"]


@pytest.mark.parametrize(
    ("stamps", "states", "expected"),
    [
        (["[ 900.0]", "[ 960.0]", "[ 1400.0]"], ["down", "up"], "fail link-flap repair"),
        (["[ 900.0]", "[ 960.0]", "[ 1600.0]"], ["down", "up"], "warn link-loss none"),
        (["[ 12.0]", "[ 30.0]", "[ 41.0]"], ["down", "up"], "warn link-loss none"),
        (["[ 900.0]", "[ 901.0]", "[ 902.0]"], ["down"], "warn link-loss none"),
        ([f"Mär {day} 10:00:00 a kernel:" for day in (4, 5, 6)], ["down", "up"], "warn link-loss none"),
        (
            [f"Mär {time} a kernel:" for time in ("4 23:58:00", "4 23:59:00", "5 00:01:00")],
            ["down", "up"],
            "fail link-flap repair",
        ),
    ],
)
def test_a_link_flaps_when_it_is_lost_three_times_in_ten_minutes(stamps, states, expected):
    assert reading(*(f"{stamp} {LINK} {state}" for stamp in stamps for state in states)) == [expected]


def test_a_flood_of_different_faults_is_bounded_and_hides_nothing():
    flood = (f"NVRM: Xid (PCI:0000:{n % 256:02x}:{n // 256:02x}): {13 if n % 2 else 1000 + n}, x" for n in range(3000))
    findings = reading(*flood, OFF_THE_BUS)
    assert len(findings) < 500
    assert "fail xid reboot" in findings


@pytest.mark.parametrize(
    "rule",
    [
        {"pattern": "(", "summary": "x", "action": "none"},
        {"pattern": "x", "summary": "{nobody}", "action": "none"},
        {"pattern": "x", "summary": "x", "action": "pray"},
        {"pattern": "x", "summary": "x", "action": "none", "tims": 3},
        {"pattern": "(?i)x", "summary": "x", "action": "none"},
        {"summary": "x", "action": "none"},
        {"patterns": ["(?P<disk>x)", "y"], "summary": "{disk}", "action": "none"},
        {"pattern": "x", "rearmed_by": "y", "recovered_by": "z", "summary": "x", "action": "none"},
        None,
    ],
)
def test_a_wrong_rule_is_named(monkeypatch, rule):
    monkeypatch.setitem(data.BUNDLED, "health-check/kernel-log.yml", json.dumps({"mine": rule}))
    with pytest.raises(UserError, match=r"kernel-log\.yml: rule mine: "):
        Rules()
