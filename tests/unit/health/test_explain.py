"""The checks of GPUs, ports and DCGM, on saved output."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.cli.main import main
from gpufleet.explain import explain as explain_lines
from gpufleet.findings import Status, worst
from gpufleet.hardware import Hardware

IBSTAT = (
    "CA 'mlx5_{}'\n\tPort 1:\n\t\tState: {}\n\t\tPhysical state: LinkUp\n\t\tRate: {}\n\t\tLink layer: InfiniBand\n"
)
TABLE = """\
| NVIDIA-SMI 570.1      Driver Version: 570.1      CUDA Version: 12.8     |
|   0  NVIDIA H100 80GB HBM3    On  |   00000000:19:00.0 Off |         {ecc} |
| N/A   {heat}    P0     70W /  700W |       0MiB /  81559MiB |  0%  Default |
+-----------------------------------+------------------------+--------------+
"""


def nested(**paths):
    """nested(a__b=1) is <a><b>1</b></a>."""
    xml = ""
    for path, value in paths.items():
        tags = path.split("__")
        xml += "".join(f"<{tag}>" for tag in tags) + str(value) + "".join(f"</{tag}>" for tag in reversed(tags))
    return xml


def link(width, utilization):
    widths = nested(max_link_width="16x", current_link_width=f"{width}x")
    return nested(pci__pci_gpu_link_info__link_widths=widths, utilization__gpu_util=f"{utilization} %")


def slowed(*reasons, spelling="event"):
    active = {f"clocks_{spelling}_reason_{reason}": "Active" for reason in reasons}
    return nested(**{f"clocks_{spelling}_reasons": nested(**active)})


def nvlinks(*gpus):
    return "".join(
        f"GPU {index}: H100 (UUID: GPU-{index})\n" + "".join(f"\t Link {n}: {state}\n" for n, state in enumerate(links))
        for index, links in enumerate(gpus)
    )


def diagnostic(status, *warnings, title="DCGM Diagnostic"):
    result = {"entity_id": 3, "status": status, "warnings": [{"warning": text} for text in warnings]}
    return json.dumps({title: {"test_categories": [{"tests": [{"name": "memory", "results": [result]}]}]}}, indent=1)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (nested(ecc_errors__volatile__dram_uncorrectable=1), "fail ecc reset-gpu"),
        (nested(ecc_errors__volatile__sram_uncorrectable_parity=1), "fail ecc reset-gpu"),
        (nested(ecc_errors__volatile__double_bit__total=2), "fail ecc reset-gpu"),
        (nested(ecc_errors__volatile__dram_correctable=900), ""),
        (nested(ecc_errors__aggregate__dram_uncorrectable=478), ""),
        (nested(ecc_errors__aggregate__sram_threshold_exceeded="Yes"), "fail ecc repair"),
        (nested(remapped_rows__remapped_row_pending="Yes"), "fail row-remap reset-gpu"),
        (nested(remapped_rows__remapped_row_failure="Yes"), "fail row-remap repair"),
        (
            nested(retired_pages=nested(pending_blacklist="Yes", pending_retirement="Yes")),
            "fail retired-pages reset-gpu",
        ),
        (nested(retired_pages__double_bit_retirement__retired_count=59), ""),
        (nested(retired_pages__double_bit_retirement__retired_count=60), "fail retired-pages repair"),
        (slowed("hw_slowdown", "hw_thermal_slowdown"), "fail thermal repair"),
        (slowed("hw_power_brake_slowdown", spelling="throttle"), "fail power-brake repair"),
        (slowed("hw_slowdown"), "fail slowdown repair"),
        (slowed("sw_thermal_slowdown"), "warn thermal none"),
        (slowed("sw_power_cap", "gpu_idle"), ""),
        (link(8, utilization=0), ""),
        (link(8, utilization=97), "warn pcie-width none"),
        (nested(fabric__state="In Progress"), "fail fabric fix-config"),
        (nested(fabric=nested(state="Completed", status="Insufficient Resources")), "fail fabric fix-config"),
        (nested(fabric=nested(state="Completed", status="NVML_SUCCESS")), ""),
        (nested(pci__tx_util="Unknown Error"), "warn gpu-state none"),
        (nested(utilization__gpu_util="Unknown Error"), "fail gpu-state reset-gpu"),
        (nested(gpu_recovery_action="Reboot"), "fail gpu-state reboot"),
        (nested(gpu_reset_status__reset_required="Yes"), "fail gpu-state reset-gpu"),
        (nested(performance_state="[GPU requires reset]"), "fail gpu-state reset-gpu"),
        (nested(temperature__gpu_temp="Unknown Error"), "fail gpu-state reset-gpu"),
        (nested(fan_speed="Unknown Error"), "warn gpu-state none"),
        (nested(processes__process_info__process_name="a<b &\nNo devices were found\n</nvidia_smi_log>"), ""),
    ],
)
def test_a_field_of_a_gpu_gets_its_verdict(verdicts, gpu_xml, fields, expected):
    assert " ".join(verdicts(gpu_xml("", fields))) == expected


def test_gpus_are_compared_with_what_is_expected(verdicts, gpu_xml):
    assert verdicts(gpu_xml(*[""] * 7), "--expect-gpus", 8) == ["fail gpu-count reboot"]
    assert verdicts(gpu_xml("", ""), "--expect-gpus", 1) == ["warn gpu-count fix-config"]
    assert verdicts(gpu_xml("", attached=2), "--expect-gpus", 2) == ["unknown gpu-count none"]
    assert verdicts(gpu_xml()) == ["fail gpu-count reboot"]
    assert verdicts(gpu_xml(*[link(8, utilization=97)] * 8), "--profile", "h100x8") == ["fail pcie-width repair"] * 8
    assert verdicts("[ 1.0] eth0: renamed", "--expect-gpus", 8) == ["unknown gpu-count none"]


UP, DOWN = "25 GB/s", "<inactive>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "unknown input none"),
        ("[2025-03-04 10:15:02] loading shard 3\n", "unknown input none"),
        ("Failed to initialize NVML: Driver/library version mismatch\n", "fail nvidia-smi reboot"),
        ("Unable to determine the device handle for GPU3: 0000:5D:00.0: Unknown Error\n", "fail nvidia-smi reboot"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the driver.\n", "fail nvidia-smi fix-config"),
        (TABLE.format(ecc=0, heat="30C"), ""),
        (TABLE.format(ecc=2, heat="30C"), "fail ecc reset-gpu"),
        (TABLE.format(ecc=0, heat="ERR!"), "fail gpu-state reset-gpu"),
        ("index, remapped_rows.failure\n0, No\n1, Yes\n", "fail row-remap repair"),
        ("Index, Remapped Rows.Failure\n0, Yes\n", "fail row-remap repair"),
        ("index, temperature.gpu\n0, 31\n", "unknown input none"),
        ("[ 1.0] eth0: renamed\n[\xa02.0]\xa0NVRM:\xa0Xid (PCI:0000:3b:00): 79, x\n", "fail xid reboot"),
        ("index;clocks_throttle_reasons.active\n0;0x0000000000000048\n", "fail thermal repair"),
        ("index, ecc.errors.uncorrected.volatile.total\n0, 0\n1\n", "unknown input none"),
        (nvlinks([UP, UP], [UP, DOWN]), "fail nvlink reset-gpu"),
        (nvlinks([UP, DOWN], [UP, DOWN]), "warn nvlink none warn nvlink none"),
        (nvlinks([], [UP], [UP]), "fail nvlink reset-gpu"),
        (nvlinks([], [UP], [UP]).replace("H100", "Display", 1), ""),
        (nvlinks([UP, UP], [UP]), "unknown input none"),
        (IBSTAT.format(0, "Initializing", 400), "warn ports fix-config"),
        (IBSTAT.format(0, "Active", 400) + "CA 'mlx5_1'\n", "unknown ports none"),
        (diagnostic("Pass"), ""),
        (diagnostic("Skip"), "unknown dcgm none"),
        (diagnostic("Fail", "Persistence mode is off", "A memory mismatch was found"), "fail dcgm repair"),
        (diagnostic("Fail", "Pending page retirements", title="DCGM GPU Diagnostic"), "fail dcgm reset-gpu"),
        ('{"DCGM Diagnostic": {"runtime_error": "no host engine"}}', "unknown input none"),
    ],
)
def test_a_text_gets_its_verdict(verdicts, text, expected):
    assert " ".join(verdicts(text)) == expected


def test_ports_are_counted_at_the_profiles_rate(explain):
    states = [("Active", 400)] * 7 + [("Active", 200)]
    text = "".join(IBSTAT.format(number, *state) for number, state in enumerate(states))
    [finding] = explain(text, "--profile", "h100x8")["findings"]
    assert finding["summary"] == "7 of 8 ports up at 400 Gb/s: mlx5_7/1 runs at 200 Gb/s"
    assert explain(text, "--expect-ports", 8)["status"] == "ok"
    assert explain("[ 1.0] eth0: renamed", "--expect-ports", 8)["status"] == "unknown"


def test_a_pasted_ticket_is_judged_in_all_its_parts(verdicts, gpu_xml, tmp_path):
    pending = gpu_xml(nested(remapped_rows__remapped_row_pending="Yes"))
    ticket = f"Hello,\n$ dmesg\n[ 5.0] NVRM: Xid (PCI:0000:3b:00): 79, x\n$ nvidia-smi\n{pending}"
    ticket += IBSTAT.format(0, "Down", 40)
    path = tmp_path / "ticket"
    path.write_bytes(gzip.compress(ticket.replace("\n", "\r\n").encode("utf-16")))
    assert verdicts(path) == ["fail xid reboot", "fail row-remap reset-gpu", "warn ports none"]


@given(st.data())
def test_output_that_is_cut_off_is_never_ok(gpu_xml, data):
    whole = data.draw(st.sampled_from([gpu_xml(link(16, 0), "").strip(), diagnostic("Pass")]))
    cut = whole[: data.draw(st.integers(0, len(whole) - 1))]
    assert worst(finding.status for finding in explain_lines(cut.splitlines(), Hardware()).findings) is Status.UNKNOWN


@given(st.data())
def test_damaged_output_never_crashes(gpu_xml, data):
    wholes = [
        gpu_xml(link(8, 50)),
        diagnostic("Fail", "x"),
        nvlinks([UP], [UP]),
        TABLE,
        "index, pcie.link.width.max\n0, 3\n",
    ]
    whole = data.draw(st.sampled_from([*wholes, IBSTAT]))
    start = data.draw(st.integers(0, len(whole)))
    damaged = whole[:start] + data.draw(st.text(max_size=5)) + whole[start + data.draw(st.integers(0, 40)) :]
    reading = explain_lines(damaged.split("\n"), Hardware(gpus=2))
    assert reading.contents or reading.findings


def test_an_unreadable_file_hides_no_fault_and_logs_cannot_drive_the_terminal(tmp_path, capsys):
    log = tmp_path / "kern.log"
    log.write_text("NVRM: Xid (PCI:0000:3b:00): 79, \x1b]0;title\x07\n")
    assert main(["explain", str(tmp_path / "missing"), str(log)]) == 2
    output = capsys.readouterr().out
    assert "missing: cannot be read" in output
    assert "Xid 79: GPU 0000:3b:00 has fallen off the bus   next: reboot" in output
    assert "\x1b" not in output


def test_a_process_cannot_fake_a_field_of_its_gpu(verdicts, gpu_xml):
    name = f"</processes>{nested(remapped_rows__remapped_row_failure='Yes')}<processes>"
    assert verdicts(gpu_xml(nested(processes__process_info__process_name=name))) == ["unknown input none"]
    processes = "| Processes: |\n|  0  N/A  77  C  GPU is lost. Reboot  4MiB |\n"
    assert verdicts(TABLE.format(ecc=0, heat="30C") + processes) == []


@pytest.mark.parametrize("lost", [0, 1])
def test_a_port_that_has_lost_its_heading_is_not_ignored(explain, lost):
    ports = [IBSTAT.format(number, "Down" if number == lost else "Active", 400) for number in range(2)]
    ports[lost] = ports[lost].partition("Port 1:")[2]
    [finding] = explain("".join(ports))["findings"]
    assert (finding["status"], finding["evidence"]) == ("unknown", ["the line that names a port is missing or damaged"])


def test_a_remark_after_a_ports_heading_does_not_hide_it(explain):
    heading = "Infiniband device 'mlx5_0' port 1 status: 要確認"
    text = f"{heading}\nstate: 1: DOWN\nphys state: 2: Polling\nlink_layer: InfiniBand\n"
    assert "mlx5_0/1" in explain(text)["findings"][0]["summary"]


def test_a_query_pasted_with_its_prompts(explain):
    query = "index, pci.bus_id, remapped_rows.failure\n0, 00000000:19:00.0, Yes\n"
    pasted = explain(f"[root@a1 ~]# nvidia-smi --query-gpu=index,pci.bus_id --format=csv\n{query}[root@a1 ~]# ")
    assert pasted["status"] == "fail"
    assert pasted["findings"] == explain(query)["findings"]
