"""Real tools' output, each with its right verdict."""

import pytest

from gpufleet.explain import explain as explain_lines
from gpufleet.hardware import Hardware
from gpufleet.health.parse import gpu_xml

PERSISTENCE_OFF = ["warn dcgm fix-config"]
NOT_PERSISTENT = ["warn persistence fix-config"]
READINGS = {
    "nvidia-smi/a100x8_535.xml": ("8 GPUs, driver 535.183.01", NOT_PERSISTENT),
    "nvidia-smi/a100x16_590_uncorrectable_remapped.xml": ("16 GPUs, driver 590.48.01", []),
    "nvidia-smi/h100x2_pcie_replays.xml": ("2 GPUs", []),
    "nvidia-smi/gb200x4_580.xml": ("4 GPUs", []),
    "nvidia-smi/a100_mig_535.xml": ("1 GPU", ["unknown gpu-count none", *NOT_PERSISTENT]),
    "nvidia-smi/t4_515.xml": ("1 GPU", NOT_PERSISTENT),
    "nvidia-smi/quadro_p400_418.xml": ("1 GPU, driver 418.43", []),
    "nvidia-smi/no_devices_found.txt": ("an error", ["fail nvidia-smi reboot"]),
    "nvidia-smi/query_gpu_h100_mig_590.csv": ("1 GPU", []),
    "nvidia-smi/query_gpu_rtx4080_595_load.csv": ("1 GPU", []),
    "nvidia-smi/nvlink_s_a100x8.txt": ("8 GPUs, 96 active links", []),
    "nvidia-smi/nvlink_s_h100.txt": ("18 active links", []),
    "nvidia-smi/nvlink_s_inactive.txt": ("0 active links", ["warn nvlink none"]),
    "nvidia-smi/table_err_fan_525.txt": ("1 GPU", ["warn gpu-state none"]),
    "nvidia-smi/topo_m_8gpu_nv18.txt": ("8 GPUs", []),
    "nvidia-smi/topo_m_h100_ansi.txt": ("1 GPU", []),
    "infiniband/ibstat_h100_healthy_with_roce_bond.txt": ("9 ports, 9 up", []),
    "infiniband/ibstat_ib_healthy_unused_ethernet_down.txt": ("12 ports, 9 up", ["warn ports none"] * 3),
    "infiniband/ibstat_roce_down_polling.txt": ("12 ports, 10 up", ["warn ports none"] * 2),
    "infiniband/ibstat_ibpanic.txt": ("8 ports, 8 up", ["unknown ports none"]),
    "infiniband/ibstatus_a100_healthy.txt": ("9 ports, 9 up", []),
    "infiniband/sysfs_h100": ("3 ports, 3 up", ["warn counter-full fix-config"] * 2),
    "dcgm/diag_4.2.3_level1_fail.json": ("1 result", PERSISTENCE_OFF),
    "dcgm/diag_4.5.2_software_fail_others_pass.json": ("3 results", PERSISTENCE_OFF),
    "dcgm/diag_4.5.2_software_fail_others_skip.json": ("3 results", PERSISTENCE_OFF),
    "kernel/xid119_full_sequence.log": ("kernel log", ["fail xid reset-gpu"]),
}
LINES_OF_THE_LOG = {
    "fix-job": [1, 2, 3, 4, 23, 30, 38],
    "none": [14, 15, 19, 20, 21, 25, 26, 27, 29, 32, 35, 36, 37],
    "reset-gpu": [6, 7, 13, 16, 17, 18, 22, 28, 31],
    "reboot": [11, 12],
    "repair": [24],
    "no finding": [5, 8, 9, 10, 33, 34, 39],
}


@pytest.mark.parametrize("name", READINGS)
def test_a_sample_gets_its_verdict(samples, explain, name):
    document = explain(samples / name)
    contents, findings = READINGS[name]
    assert contents in document["files"][str(samples / name)]["contents"][0]
    assert [f"{f['status']} {f['check']} {f['action']}" for f in document["findings"]] == findings


def test_each_kernel_line_alone_gets_its_action(samples):
    actions = {}
    for number, line in enumerate((samples / "kernel/lines.log").read_text().splitlines(), 1):
        reading = " ".join(finding.action.value for finding in explain_lines([line], Hardware()).findings)
        actions.setdefault(reading or "no finding", []).append(number)
    assert actions == LINES_OF_THE_LOG


def test_five_events_among_their_traces_are_one_finding(samples, explain):
    [finding] = explain(samples / "kernel/xid119_full_sequence.log")["findings"]
    assert finding["summary"] == "Xid 119: GPU 0000:9b:00 timed out waiting for its GSP firmware (5 times)"


@pytest.mark.parametrize(
    ("name", "profile", "status"),
    [
        ("nvidia-smi/a100x8_535.xml", "a100x8", "warn"),
        ("nvidia-smi/h100x2_pcie_replays.xml", "h100x8", "fail"),
        ("nvidia-smi/nvlink_s_a100x8.txt", "a100x8", "ok"),
        ("nvidia-smi/nvlink_s_a100x8.txt", "h100x8", "fail"),
        ("infiniband/ibstat_ib_healthy_unused_ethernet_down.txt", "h100x8", "ok"),
        ("infiniband/ibstat_roce_down_polling.txt", "h100x8", "fail"),
        ("infiniband/ibstatus_a100_healthy.txt", "h100x8", "fail"),
    ],
)
def test_a_sample_is_compared_with_a_profile(samples, explain, name, profile, status):
    assert explain(samples / name, "--profile", profile)["status"] == status


def test_the_figures_of_a_gpu_are_read(samples):
    xml, _ = gpu_xml.split((samples / "nvidia-smi/h100x2_pcie_replays.xml").read_text())
    gpu = gpu_xml.parse(xml).gpus[0]
    assert (gpu.address, gpu.temperature_c, gpu.power_w, gpu.memory_total_mib) == ("0000:04:00", 29, 66.97, 81559)
    assert (gpu.minor, gpu.pcie_width, gpu.uncorrectable_errors, gpu.fabric_state) == (0, 16, 0, "Completed")
