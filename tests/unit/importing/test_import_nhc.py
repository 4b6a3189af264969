"""What becomes of nhc.conf."""

import pytest

from gpufleet.common.hostlist import fold
from gpufleet.hardware import Hardware
from gpufleet.slurm.conf.differences import differences

SLURM = """ClusterName=c
SlurmctldHost=head
NodeName=gpu[08-10],cpu1 CPUs=8 RealMemory=1000
NodeName=alias NodeHostname=cpu2 CPUs=8 RealMemory=1000
PartitionName=p Nodes=ALL Default=YES
"""


@pytest.mark.parametrize(
    ("target", "nodes"),
    [
        ("*", "alias,cpu1,gpu[08-10]"),
        ("cpu?", "alias,cpu1"),
        ("gpu[^0]*", "gpu10"),
        ("!gpu*", "alias,cpu1"),
        ("/u0[[:digit:]]|2$/", "alias,gpu[08-09]"),
        ("{gpu[09-12],cpu1}", "cpu1,gpu[09-10]"),
        ("!{gpu[08-09]}", "alias,cpu1,gpu10"),
        ("alias", ""),
        ("pu*", ""),
    ],
)
def test_a_target_is_compared_with_each_nodes_host_name(imported, target, nodes):
    found = imported({"a": SLURM, "b": f" {target} || check_fs_mount -f /data"})
    assert fold(name for name, own in found.hosts.items() if own.get("health_mounts") == ["/data"]) == nodes


def test_checks_become_figures_and_variables_and_leave_slurm_as_it_was(imported):
    checks = """
    gpu* || check_hw_cpuinfo 2 12 24
    gpu* || check_hw_physmem 32gb 32gb 5%
    gpu* || check_hw_ib 200 mlx5_0:1  # the first rail
    gpu* || check_hw_ib 100 mlx5_2:1
    gpu* || check_gpu_count 4
    * || check_fs_mount_rw -t nfs -o '/(^|,)hard(,|$)/' -f /home \\
         -f /apps
    * || check_fs_mount_rw /scratch
    * || check_fs_used / 95%
    * || check_fs_free /tmp 3%
    * || check_ps_service -u root -S sshd
    * || check_ps_service munged
    """
    found = imported({"a": SLURM, "b": checks})
    layout = {"sockets": 2, "cores_per_socket": 6, "threads_per_core": 2}
    assert found.profile("gpu08") == {**layout, "memory_mb": 31207, "gpus": 4, "ports": 2, "port_rate_gbps": 100}
    assert found.profile("cpu1") == {"memory_mb": 1000}
    assert {name: value for name, value in found.hosts["gpu08"].items() if name.startswith("health_")} == {
        "health_ports": ["mlx5_0/1", "mlx5_2/1"],
        "health_mounts": ["/home", "/apps", "/scratch"],
        "health_disks": ["/", "/tmp"],
        "health_disk_fail_percent": 98,
        "health_services": ["sshd", "munge"],
    }
    assert differences({"slurm.conf": SLURM}, found.rendered()) == []
    assert "b, line 7: health_mounts only checks that it is mounted" in found.said
    least_that_nhc_passes = 32 * 1024 * 100 // 105
    assert least_that_nhc_passes >= Hardware(**found.profile("gpu08")).least_memory_mb


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("* || check_hw_eth eth0", "check_hw_eth has no equivalent"),
        ("* || check_fs_mount -f /a || touch ran", "this is shell code"),
        ("* || check_fs_mount -f $(touch ran)", "this is shell code"),
        ("* || check_fs_mount -f '/{{ 1 }}'", "check_fs_mount has no equivalent with these arguments"),
        ("* || check_fs_mount -0 -f /a", "check_fs_mount has no equivalent with these arguments"),
        ("* || check_ps_service -k cron", "check_ps_service has no equivalent with these arguments"),
        ("* || check_ps_service rpc.statd", "this names a process"),
        ("* || check_hw_cpuinfo 0 8 8", "check_hw_cpuinfo has no equivalent with these arguments"),
        ("* || export TIMEOUT=9", "this sets an NHC variable"),
        ("*.example.org || check_fs_mount /a", "*.example.org matches no node"),
        ("@(a|b)* || check_fs_mount /a", "gpufleet cannot tell which hosts"),
        ("!*.gpu.example.org || check_fs_mount /a", "gpufleet cannot tell which hosts"),
        ("check_fs_mount /a", "the line has no ||"),
    ],
)
def test_the_rest_is_listed_and_never_run(imported, line, cause):
    found = imported({"a": SLURM, "b": f"* || check_nvsmi_healthmon\n{line}"})
    assert f"b, line 2: {cause}" in found.said
    assert "health_site_checks" in found.said
    assert not [name for name in found.hosts["cpu1"] if name.startswith("health_")]
    assert not (found.folder / "ran").exists()


@pytest.mark.parametrize(
    ("other", "check"),
    [
        ("Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 RealMemory=500000 Gres=gpu:8", "check_hw_cpuinfo 2 64 128"),
        ("CPUs=128 RealMemory=250000 Gres=gpu:8", "check_hw_physmem 512gb 512gb 3%"),
        ("CPUs=128 RealMemory=500000", "check_nv_gpu_count 8"),
    ],
)
def test_one_nodes_own_file_is_not_asked_of_other_kinds(imported, other, check):
    nodes = f"NodeName=big CPUs=128 RealMemory=500000 Gres=gpu:8\nNodeName=other {other}"
    slurm = f"SlurmctldHost=head\n{nodes}\nPartitionName=p Nodes=ALL"
    found = imported({"a": slurm, "b": f"* || check_hw_ib 200 mlx5_0:1\n* || {check}"})
    assert (found.profile("big")["ports"], found.hosts["big"]["health_ports"]) == (1, ["mlx5_0/1"])
    assert found.profile("other") == imported({"a": slurm}).profile("other")
    assert "health_ports" not in found.hosts["other"]
    assert "b, line 2: slurm.conf gives other different hardware" in found.said
