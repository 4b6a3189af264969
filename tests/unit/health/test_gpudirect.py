"""GPUDirect RDMA on a node with one GPU, one adapter and the PCIe switch between them."""

import shutil
import struct

import pytest

from gpufleet.agent import metrics
from gpufleet.health.checker import Checker
from gpufleet.health.collect import pci

SWITCH = "sys/devices/pci0000:10/0000:10:01.0/0000:11:00.0"
GPU, ADAPTER = f"{SWITCH}/0000:12:00.0/0000:13:00.0", f"{SWITCH}/0000:12:01.0/0000:14:00.0"
OPEN, PROPRIETARY = "NVIDIA UNIX Open Kernel Module for x86_64  570.1", "NVIDIA UNIX x86_64 Kernel Module  570.1"


def put_on_the_bus(fake, device):
    for folder in (fake.root / device, *list((fake.root / device).parents)[:3]):
        folder.mkdir(parents=True, exist_ok=True)
        link = fake.root / "sys/bus/pci/devices" / folder.name
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(folder)


def set_acs(fake, address, control):
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0xF241_0003)  # a serial number, and the next capability at 0xF24
    struct.pack_into("<IHH", space, 0xF24, 0x0001_000D, 0x005F, control)
    (fake.root / "sys/bus/pci/devices" / address / "config").write_bytes(space)


@pytest.fixture
def node(fake):
    for device in (GPU, ADAPTER):
        put_on_the_bus(fake, device)
    fake.write(f"{GPU}/vendor", "0x10de\n")
    fake.write(f"{GPU}/class", "0x030200\n")
    fake.port("mlx5_0")
    fake.write("sys/class/infiniband/mlx5_0/ports/1/link_layer", "InfiniBand\n")
    (fake.root / "sys/class/infiniband/mlx5_0/device").symlink_to(fake.root / ADAPTER)
    fake.write("proc/driver/nvidia/version", f"NVRM version: {OPEN}\n")
    fake.write("proc/sys/kernel/osrelease", "5.14.0-427.el9.x86_64\n")
    return fake


def look(node):
    """The first word of each warning, and the metric."""
    checkup = Checker(node.settings(skip=("gpus", "clock", "ports"))).run()
    assert {(each.status.value, each.action.value) for each in checkup.findings} <= {("warn", "fix-config")}
    lines = [line for line in metrics.of_node(checkup, 0, 300) if line.startswith("gpufleet_gpudirect_ready")]
    words = [each.summary.removeprefix("The ").split()[0] for each in checkup.findings]
    return words, "".join(lines).removeprefix("gpufleet_gpudirect_ready")


@pytest.mark.parametrize(
    ("driver", "kernel", "module", "through"),
    [
        (OPEN, "5.12.0", "", "DMA-BUF"),
        (OPEN, "6.1.0-18-amd64", "", "DMA-BUF"),
        (OPEN, "5.4.0-216-generic", "", ""),
        (PROPRIETARY, "6.8.0", "", ""),
        (PROPRIETARY, "6.8.0", "module/nvidia_peermem", "nvidia_peermem"),
        (OPEN, "4.18.0", "kernel/mm/memory_peers/nv_mem", "nvidia_peermem"),
    ],
)
def test_either_peermem_or_dma_buf_will_do(node, driver, kernel, module, through):
    node.write("proc/driver/nvidia/version", driver)
    node.write("proc/sys/kernel/osrelease", kernel)
    if module:
        node.write(f"sys/{module}/version", "570.1\n")
    assert look(node) == (([], f'{{through="{through}"}} 1') if through else (["GPUDirect"], '{through="nothing"} 0'))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (f"{GPU}/vendor", "0x1002"),
        (f"{GPU}/class", "0x030000"),
        ("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN"),
        ("sys/class/infiniband/mlx5_0/ports/1/link_layer", "Unknown"),
        ("proc/driver/nvidia/version", ""),
    ],
)
def test_a_node_that_has_no_use_for_it_is_silent(node, file, text):
    node.write("proc/driver/nvidia/version", PROPRIETARY)
    node.write(file, text)
    assert look(node) == ([], "")


@pytest.mark.parametrize(
    ("bridge", "control", "expected"),
    [
        ("0000:12:00.0", 0x1D, ["ACS"]),
        ("0000:12:01.0", 0x0C, ["ACS"]),
        ("0000:12:01.0", 0x01, []),
        ("0000:12:01.0", 0x5D, []),
        ("0000:10:01.0", 0x1D, []),
    ],
)
def test_acs_counts_where_it_redirects_between_the_gpu_and_the_adapter(node, bridge, control, expected):
    set_acs(node, bridge, control)
    assert look(node) == (expected, f'{{through="DMA-BUF"}} {int(not expected)}')


def test_acs_changes_nothing_for_an_adapter_under_another_root_port(node):
    elsewhere = "sys/devices/pci0000:10/0000:10:02.0/0000:21:00.0/0000:22:00.0/0000:23:00.0"
    put_on_the_bus(node, elsewhere)
    shutil.rmtree(node.root / ADAPTER)
    (node.root / ADAPTER).symlink_to(node.root / elsewhere)
    for bridge in ("0000:12:00.0", "0000:22:00.0"):
        set_acs(node, bridge, 0x1D)
    assert look(node) == ([], '{through="DMA-BUF"} 1')


def test_a_virtual_machine_and_an_arm_server_need_both_acs_and_translation(node):
    node.write(f"{ADAPTER}/iommu_group/type", "identity\n")
    assert look(node)[0] == []
    node.write(f"{ADAPTER}/iommu_group/type", "DMA-FQ\n")
    set_acs(node, "0000:12:00.0", 0x1D)
    node.write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu vmx\n")
    assert look(node)[0] == ["ACS", "IOMMU"]
    node.write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu hypervisor\n")
    assert look(node)[0] == []
    node.write("proc/cpuinfo", "")
    node.write("sys/class/iommu/smmu3.0x0000000005000000/uevent", "")
    assert look(node)[0] == []


@pytest.mark.parametrize("space", [bytes(64), bytes(4096), b"\xff" * 4096, struct.pack("<I", 0x1001_0001) * 1024])
def test_a_config_space_that_is_short_empty_dead_or_circular_has_no_acs(tmp_path, space):
    (tmp_path / "config").write_bytes(space)
    assert pci.acs_control(tmp_path) == 0
