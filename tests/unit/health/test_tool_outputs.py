"""Each tool's output as people paste it. The inputs are written for these tests."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.explain import explain as explain_lines
from gpufleet.findings import Status, worst
from gpufleet.hardware import Hardware
from gpufleet.health.judge.diagnostic import load_meanings

GPU = """\
GPU 00000000:{bus}:00.0
    Product Name                          : NVIDIA H100 80GB HBM3
    Persistence Mode                      : Enabled
    MIG Mode
        Current                           : Disabled
        Pending                           : Disabled
    GPU Recovery Action                   : None
    PCI
        GPU Link Info
            PCIe Generation
                Max                       : 5
                Current                   : 5
            Link Width
                Max                       : 16x
                Current                   : 16x
        Replays Since Reset               : 120
    Performance State                     : P0
    Clocks Event Reasons
        HW Slowdown                       : Not Active
            HW Power Brake Slowdown       : Not Active
    Compute Mode                          : Default
    Utilization
        GPU                               : 98 %
    ECC Mode
        Current                           : Enabled
    ECC Errors
        Volatile
            DRAM Uncorrectable            : 0
        Aggregate
            DRAM Uncorrectable            : 41
            SRAM Threshold Exceeded       : No
    Remapped Rows
        Uncorrectable Error               : 2
        Pending                           : No
        Remapping Failure Occurred        : No
    Temperature
        GPU Current Temp                  : 61 C
    GPU Power Readings
        Current Power Limit               : 700.00 W
        Default Power Limit               : 700.00 W
    Module Power Readings
        Current Power Limit               : N/A
    Fabric
        State                             : Completed
        Status                            : Success
        Health
            Summary                       : Healthy
            Bandwidth                     : Full
    Processes                             : None
"""
HEAD = "==============NVSMI LOG==============\n\nDriver Version    : 570.1\nAttached GPUs     : {}\n"
BORDER = "+---------------------------+------------------------------------------------+\n"
BURN = "100.0%  proc'd: {} (9 Gflop/s) - {} (9 Gflop/s)   errors: {}- {}  temps: 60 C - 61 C \n"
BURNT = "Killing processes.. done\n\nTested 2 GPUs:\n\tGPU 0: OK\n\tGPU 1: {}\n"
LINK = "\tCapabilities: [60] Express\n\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16\n\t\tLnkSta:\tSpeed {}, Width {}\n"
H100 = "2a:00.0 3D controller: NVIDIA Corporation GH100 (rev a1)\n"
ADAPTER = "0000:3c:00.0 Infiniband controller [0207]: Mellanox Technologies MT2910 [15b3:1021]\n"
MANAGER = "Mar 12 04:11:07 wren-3 nv-fabricmanager[77]: {}\n"
MISMATCH = "fabric manager NVIDIA GPU driver interface version 550.1 don't match with driver version 570.2. Please"
STARTED = "Successfully configured all the available NVSwitches to route GPU NVLink traffic."


def query(old=None, new=None):
    """Two GPUs. In the second, the first match of `old` ends in the value `new`."""
    second = GPU.format(bus="3B")
    if old:
        second, changes = re.subn(rf"({old} +: ).*", rf"\g<1>{new}", second, count=1)
        assert changes
    return HEAD.format(2) + GPU.format(bus="2A") + second


def table(*rows):
    return BORDER + "".join(f"| {a:25} | {b:46} |\n" for a, b in [("Diagnostic", "Result"), *rows]) + BORDER


def wrapped(label, message):
    return [("" if start else label, message[start : start + 45]) for start in range(0, len(message), 45)]


def failed_test(**warning):
    result = {"entity_id": 3, "status": "Fail", "warnings": [{"warning": "x", **warning}]}
    return json.dumps({"DCGM Diagnostic": {"test_categories": [{"tests": [{"name": "t", "results": [result]}]}]}})


def brief(text, **expected):
    findings = explain_lines(text.splitlines(), Hardware(**expected)).findings
    return ", ".join(f"{each.status.value} {each.check} {each.action.value}" for each in findings)


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        (None, None, ""),
        ("DRAM Uncorrectable", 3, "fail ecc reset-gpu"),
        (r": 2\s+Pending", "Yes", "fail row-remap reset-gpu"),
        ("Failure Occurred", "Yes", "fail row-remap repair"),
        ("Threshold Exceeded", "Yes", "fail ecc repair"),
        ("Recovery Action", "Reboot", "fail gpu-state reboot"),
        ("Brake Slowdown", "Active", "fail power-brake repair"),
        ("Current Temp", "Unknown Error", "fail gpu-state reset-gpu"),
        (r"Fabric\s+State", "In Progress", "fail fabric fix-config"),
        ("Summary", "Unhealthy", "fail fabric reset-gpu"),
        ("Bandwidth", "Degraded", "warn fabric none"),
        (r": 5\s+Current", 3, "warn pcie-speed none"),
        (r": 16x\s+Current", "8x", "warn pcie-width none"),
        ("Since Reset", 52000, "warn pcie-replays none"),
        ("Persistence Mode", "Disabled", "warn persistence fix-config"),
        (r"ECC Mode\s+Current", "Disabled", "warn ecc-mode fix-config"),
        (r"MIG Mode\s+Current", "Enabled", ""),
        ("Compute Mode", "Prohibited", "warn compute-mode fix-config"),
        ("Compute Mode", "Exclusive_Process", ""),
        ("Current Power Limit", "500.00 W", "warn power-limit fix-config"),
    ],
)
def test_a_field_of_the_plain_query_gets_its_verdict_with_or_without_indentation(field, value, expected):
    text = query(field, value)
    assert brief(text) == brief(re.sub(r"(?m)^ +| +(?= :)", "", text)) == expected


def test_a_cap_on_every_gpu_is_the_sites_choice_unless_it_is_very_low():
    def capped(watts):
        return re.sub(r"(Current Power Limit +: )700", rf"\g<1>{watts}", query())

    assert brief(capped(500)) == brief(capped(300), gpu_power_limit_w=300) == ""
    assert brief(capped(300)) == "warn power-limit fix-config, warn power-limit fix-config"


def test_an_idle_link_counts_only_while_the_gpu_does_not_save_power():
    idle = query(r": 16x\s+Current", "8x").replace("98 %", "0 %")
    assert brief(idle) == brief(idle, pcie_width=16) == "warn pcie-width none"
    assert brief(idle.replace("P0", "P8")) == brief(idle, pcie_width=8) == ""
    assert brief(query(r": 5\s+Current", 1).replace("98 %", "0 %")) == ""


def test_ecc_may_be_off_on_a_desktop_card():
    assert brief(query(r"ECC Mode\s+Current", "Disabled").replace("H100", "RTX A6000")) == ""


@pytest.mark.parametrize(("volatile", "expected"), [(0, ""), (2, "fail ecc reset-gpu")])
def test_older_gpus_count_double_bits_under_two_headings(volatile, expected):
    counts = "{}\n Single Bit\n  Total : 9\n Double Bit\n  Total : {}\n"
    text = HEAD.format(1) + "GPU 0000:06:00.0\nECC Errors\n" + counts.format("Volatile", volatile)
    assert brief(text + counts.format("Aggregate", 7)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Remapped Rows\n  Pending : No\n--\nRemapped Rows\n  Pending : Yes\n",
            "unknown input none, fail row-remap reset-gpu",
        ),
        (HEAD.format(1) + "GPU 0000:06:00.0\n    Clocks\n        SM   : 210 MHz\n", "unknown input none"),
        (
            "$ nvidia-smi --query-gpu=index,gpu_recovery_action --format=csv,noheader\n0, None\n1, Reset\n",
            "fail gpu-state reset-gpu",
        ),
        ("gpu_bus_id, remapped_rows.pending\n00000000:2A:00.0, 0\nThanks, Ada\n", ""),
        ("index, gpu_recovery_action\n0, None\n1, Reset  <= stuck, since Monday\n", "fail gpu-state reset-gpu"),
        ("index, gpu_recovery_action\n0, Reset\n1\n", "unknown input none, fail gpu-state reset-gpu"),
        ("00:01.5 loss: 0.52\n", "unknown input none"),
        ("Results are 9 bytes each\n".join(["Burning for 9 seconds.\n", BURNT.format("OK")]), "unknown gpu-burn none"),
        ("index, gpu_recovery_action\n0, \n1, \n", "unknown input none"),
        ("index, gpu_recovery_action\n0, None\n[snip]: x\n7, Reset\n", "unknown input none"),
        ("Epoch 1/3: loss 0.52\nfabric.launch()\n", ""),
        (
            "|   5  ERR!     On  | 00000000:91:00.0 Off |   ERR! |\n"
            "|ERR!  ERR! ERR!  N/A /  N/A | 0MiB / 81MiB | ERR! Default |\n",
            "unknown input none, fail gpu-state reset-gpu",
        ),
        ("GPU 0: H100 (UUID: a)\n\t Link 0: Replay Errors: 0\n\t Link 0: CRC Errors: 0\n", ""),
        ("GPU 0: H100 (UUID: a)\n\t Link 0: Replay Errors: 0\n\t Link 0: CRC Errors: 310\n", "warn nvlink none"),
        ("GPU 0: H100 (UUID: a)\n", "unknown input none"),
        (
            "The following GPUs could not be reset:\n  GPU 00000000:1A:00.0: In use by another client\n",
            "warn nvidia-smi reset-gpu",
        ),
        (H100 + ADAPTER, ""),
        (H100.replace("a1", "ff"), "fail pci reboot"),
        ("2a:00.0 0302: 10de:2330 (rev ff)\n", "fail pci reboot"),
        (ADAPTER + "\t!!! Unknown header type 7f\n", "fail pci reboot"),
        ("7f:08.0 System peripheral: Intel Corporation Device 2f80 (rev ff)\n", "warn pci none"),
        (H100 + LINK.format("2.5GT/s (downgraded)", "x16"), ""),
        (H100 + LINK.format("32GT/s", "x8"), "warn pcie-width none"),
        (H100 + "\t\tLnkSta:\tSpeed 32GT/s (ok), Width x8 (downgraded)\n", "warn pcie-width none"),
        (ADAPTER + LINK.format("8GT/s (downgraded)", "x16 (ok)"), "warn pcie-speed none"),
        ("05:00.0 Bridge: NVIDIA Corporation GH100 [NVSwitch]\n" + LINK.format("8GT/s", "x2 (downgraded)"), ""),
        ("GPU 0: H100 (UUID: a)\nGPU 1: H100 (UUID: b)\n" + BURN.format(5, 5, "0 ", "0 ") + BURNT.format("OK"), ""),
        (BURNT.format("FAULTY"), "fail gpu-burn repair"),
        (
            BURN.format(5, 5, "7  (WARNING!)", "0 ") + BURN.format(9, 9, "0 ", "0 "),
            "fail gpu-burn repair, unknown gpu-burn none",
        ),
        (BURN.format(5, -1, "0 ", "0  (DIED!)") + BURNT.format("OK"), "fail gpu-burn reset-gpu"),
        (BURN.format(5, 0, "0 ", "0 ") + BURNT.format("OK"), "unknown gpu-burn none"),
        (
            "Couldn't init a GPU test: Error in load module\n" + BURN.format(-1, -1, "9  (DIED!)", "9  (DIED!)"),
            "unknown gpu-burn none",
        ),
        ("".join(f"GPU {n}: H100 (UUID: a)\n" for n in range(3)) + BURNT.format("OK"), "warn gpu-burn none"),
        (MANAGER.format(MISMATCH), "fail fabric fix-config"),
        (MANAGER.format(MISMATCH) + MANAGER.format(STARTED), "ok fabric none"),
        (MANAGER.format(MISMATCH) + MANAGER.format(STARTED).replace("-3", "-4"), "fail fabric fix-config"),
        (
            "x nvidia-fabricmanager.service - NVIDIA fabric manager\n Active: failed\n" + MANAGER.format(STARTED),
            "warn fabric fix-config",
        ),
        ("[Mar 12 2026 04:11:07] [INFO] [tid 7] multicast group 0 is freed.\n", ""),
        ("[Mar 12 2026 04:11:07] [ERROR] [tid 7] detected NVSwitch fatal error 20034 on fid 0\n", "fail fabric reboot"),
    ],
)
def test_an_output_gets_its_verdict(text, expected):
    assert brief(text) == expected


def test_the_gpus_of_any_list_are_counted():
    for text in (query(), BURNT.format("OK"), H100 + H100.replace("2a", "3b") + ADAPTER):
        assert (brief(text, gpus=2), brief(text, gpus=3)) == ("", "fail gpu-count reboot")


def test_dcgm_has_a_meaning_for_every_id():
    assert sorted(load_meanings()) == list(range(1, 133))


@pytest.mark.parametrize(
    ("warning", "expected"),
    [
        ({"error_id": 4, "error_severity": 2}, "fail dcgm reset-gpu"),
        ({"error_id": 80, "error_severity": 6}, "fail dcgm repair"),
        ({"error_id": 126}, "fail dcgm reboot"),
        ({"error_id": 20}, "fail dcgm fix-config"),
        ({"error_id": 72}, "warn dcgm fix-config"),
        ({"error_id": 25, "error_severity": 6}, "warn dcgm fix-config"),
        ({"error_id": 56}, "unknown dcgm none"),
        ({"error_id": 19, "warning": "Error calling NVML API x: GPU is lost. Check the libraries"}, "fail dcgm reboot"),
        ({"error_id": 19, "warning": "Error calling NVML API x: Timeout"}, "unknown dcgm none"),
        ({"error_id": 999, "error_severity": 1}, "warn dcgm none"),
        ({"error_id": 999, "error_severity": 6}, "fail dcgm reset-gpu"),
    ],
    ids=str,
)
def test_dcgm_is_judged_by_id_and_then_by_severity(warning, expected):
    text = failed_test(**warning)
    assert brief(text) == brief(text.replace('"warning":', '"warnings":')) == expected


REMAP = "GPU 1 had uncorrectable memory errors and row remapping failed. Drain the GPU."


@pytest.mark.parametrize(
    "rows",
    [
        [("Memory", "Pass - GPUs: 0, 2"), ("", "Fail - GPU: 1"), ("", "Skip - GPU: 3"), *wrapped("Warning", REMAP)],
        [
            ("Memory", "Fail"),
            ("", "GPU0: Pass"),
            ("", "GPU1: Fail"),
            *wrapped("Warning: GPU1", REMAP),
            ("", "GPU2: Pass"),
        ],
    ],
    ids=["dcgm 2 and 3", "dcgm 4"],
)
def test_a_message_of_the_table_is_put_together_again(explain, rows):
    [finding] = explain(table(("PCIe", "Pass"), *wrapped("Info", "GPU is lost " * 6), *rows))["findings"]
    assert finding["summary"] == "DCGM's Memory test on GPU 1 failed: a row remap has failed"
    assert (finding["action"], finding["evidence"]) == ("repair", [REMAP])


@pytest.mark.parametrize(("health", "expected"), [("Failure", "fail dcgm reset-gpu"), ("Warning", "warn dcgm none")])
def test_the_health_watch_is_read(health, expected):
    rows = [("Overall Health", health), ("-> GPU ID: 2", health), ("-> Memory system", health)]
    rows += [("", "Detected 1 volatile double-bit"), ("", "ECC error(s) in GPU 2.")]
    assert brief(table(*rows).replace("| Diagnostic                | Result", "| Health Monitor Report")) == expected
    watched = {"Overall Health": {"value": health}, "GPU": {"children": {"2": {"overflow": [rows[3][1], rows[4][1]]}}}}
    assert brief(json.dumps({"body": watched}, indent=1)) == expected


WHOLE = [query(), table(("PCIe", "Pass"), ("Memory", "Pass")), BURN.format(5, 5, "0 ", "0 ") + BURNT.format("OK")]


@settings(max_examples=40)
@given(st.data())
def test_an_output_without_its_last_lines_is_never_ok(data):
    lines = data.draw(st.sampled_from(WHOLE)).splitlines()
    findings = explain_lines(lines[: data.draw(st.integers(0, len(lines) - 1))], Hardware()).findings
    assert worst(finding.status for finding in findings) is Status.UNKNOWN


@settings(max_examples=40)
@given(st.data())
def test_damage_never_crashes_a_reader(data):
    whole = data.draw(st.sampled_from([*WHOLE, H100 + LINK, MANAGER.format(MISMATCH), failed_test(error_id=4)]))
    start = data.draw(st.integers(0, len(whole)))
    damaged = whole[:start] + data.draw(st.text(max_size=5)) + whole[start + data.draw(st.integers(0, 40)) :]
    reading = explain_lines(damaged.split("\n"), Hardware(gpus=2))
    assert reading.contents or reading.findings


def test_an_error_of_dcgm_counts_without_the_row_of_its_test():
    text = table(("Error", REMAP[:45]), ("", REMAP[45:]))
    [finding] = explain_lines(text.splitlines(), Hardware()).findings
    assert (finding.status.value, finding.action.value) == ("fail", "repair")


@pytest.mark.parametrize(
    "line",
    [
        "Mar 12 05:00:00 wren-3 systemd[1]: nvidia-fabricmanager.service: Failed with result 'signal'.",
        "Mar 12 05:00:00 wren-3 systemd[1]: Stopped NVIDIA fabric manager service.",
        "Active: activating (auto-restart) (Result: exit-code) since Thu 2026-03-12 05:00:00 UTC",
    ],
)
def test_fabric_manager_is_not_ok_once_it_has_ended(verdicts, line):
    assert [verdict.split()[:2] for verdict in verdicts(f"{MANAGER.format(STARTED)}{line}\n")] == [["warn", "fabric"]]


@pytest.mark.parametrize(("start", "expected"), [("Dec 30 2025", "fail"), ("Feb 01 2026", "ok")])
@pytest.mark.parametrize("order", [1, -1])
def test_fabric_managers_rotated_logs_may_come_in_any_order(explain, start, expected, order):
    lines = [
        f"[{start} 04:11:07] [INFO] [tid 7] {STARTED}\n",
        "[Jan 12 2026 04:11:07] [ERROR] [tid 7] detected NVSwitch fatal error 20034 on fid 0\n",
    ]
    assert explain("".join(lines[::order]))["status"] == expected


@pytest.mark.parametrize(
    ("used", "below", "expected"),
    [
        ("79000", "|  No running processes found  |", ["warn gpu-busy none"]),
        ("  900", "|  No running processes found  |", []),  # older drivers count what they reserve
        ("79000", "|  0  N/A  N/A  4242  C  python  78990MiB |", []),
        ("79000", "|  No running processes found  |\nstep 10 loss 2.3", []),  # a job's container hides its own
    ],
)
def test_memory_that_no_listed_process_holds(verdicts, repository, used, below, expected):
    healthy = (repository / "tests/unit/cases/table-power-err.txt").read_text().replace("ERR!", " 70W")
    assert verdicts(f"{healthy.replace('    1MiB', f'{used}MiB')}\n| Processes: |\n{below}\n") == expected
