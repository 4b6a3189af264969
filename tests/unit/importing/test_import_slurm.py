"""What becomes of Slurm's files."""

import pytest

from gpufleet.slurm.conf.differences import differences
from gpufleet.slurm.conf.model import parse

START = "ClusterName=Site\nSlurmctldHost=head\nGresTypes=gpu\n"
ONE_PARTITION = "PartitionName=p Nodes=ALL Default=YES\n"
SMALL = f"{START}NodeName=n[1-2] CPUs=4\n{ONE_PARTITION}"
WITH_GPUS = f"{START}NodeName=n[1-2] Sockets=2 CoresPerSocket=4 RealMemory=900 Gres=gpu:2\n{ONE_PARTITION}"
SITE = f"""{START}Prolog=/site/prolog
JobSubmitPlugins=lua
ReturnToService=2
AccountingStorageType=accounting_storage/slurmdbd
NodeName=DEFAULT Sockets=2 CoresPerSocket=32 ThreadsPerCore=2 State=UNKNOWN
NodeName=g[01-08] RealMemory=515000 Gres=gpu:a100:4
NodeName=g09 RealMemory=515020 Gres=gpu:a100:4
NodeName=c[1-4] RealMemory=257000
PartitionName=DEFAULT MaxTime=12:00:00
PartitionName=gpu Nodes=g[01-09] Default=YES
PartitionName=debug Nodes=g01,c1
"""


def test_the_inventory_has_ranges_groups_and_a_profile_for_each_kind(imported):
    found = imported({"slurm.conf": SITE})
    assert "[gpu_a100x4_64c_503g]\ng[01:09]\n" in (found.out / "hosts.ini").read_text()
    layout = {"sockets": 2, "cores_per_socket": 32, "threads_per_core": 2}
    assert found.all["gpufleet_profiles"] == {
        "gpu_a100x4_64c_503g": {**layout, "memory_mb": 515000, "gpus": 4, "gpu_type": "a100"},
        "cpu_64c_251g": {**layout, "memory_mb": 257000},
    }
    assert found.all["slurm_partitions"] == {
        "gpu": {"groups": ["gpu_a100x4_64c_503g"], "default": True, "settings": {"MaxTime": "12:00:00"}},
        "debug": {"groups": ["partition_debug"], "settings": {"MaxTime": "12:00:00"}},
    }
    assert [path.name for path in (found.out / "host_vars").iterdir()] == ["g09.yml"]
    assert found.hosts["g09"]["slurm_node_settings"] == {"RealMemory": 515020, "Features": None}


def test_the_cluster_behaves_as_it_did_and_what_is_less_safe_is_listed(imported):
    found = imported({"slurm.conf": SITE})
    files = found.rendered()
    assert (found.code, list(files), differences({"slurm.conf": SITE}, files)) == (0, ["slurm.conf"], [])
    assert {"prolog": "/site/prolog", "jobsubmitplugins": "lua"}.items() < parse(files["slurm.conf"]).settings.items()
    assert (found.all["slurm_accounting"], found.all["base_set_host_names"]) == (False, False)
    assert "slurm.conf, line 6: ReturnToService is 2. With ReturnToService=1" in found.said
    assert "ansible-playbook -i out gpufleet.cluster.slurm --check" in found.said


def test_addresses_and_controllers(imported):
    text = "ClusterName=c\nControlMachine=ctl.example.org\nControlAddr=192.0.2.9\nBackupController=192.0.2.8\n"
    nodes = "NodeName=ctl\nNodeName=n[1-2] NodeAddr=192.0.2.[1-2]\nNodeName=v[1-2] NodeHostname=localhost Port=[1-2]\n"
    found = imported({"slurm.conf": text + nodes + ONE_PARTITION})
    reached_at = {host: own.get("ansible_host") for host, own in found.hosts.items()}
    assert reached_at == {
        "ctl": "192.0.2.9",
        "controller": "192.0.2.8",
        "n1": "192.0.2.1",
        "n2": "192.0.2.2",
        "v1": None,
        "v2": None,
    }
    assert (found.code, found.groups["slurm_controller"], found.groups["login"]) == (0, ["ctl"], ["controller"])
    assert "line 7: several nodes share one machine" in found.said


def test_no_group_or_profile_takes_a_name_that_is_in_use(imported):
    found = imported({"slurm.conf": f"{START}NodeName=nodes,partition_p,x\nPartitionName=p Nodes=x Default=YES"})
    assert (found.groups["nodes_2"], found.groups["partition_p_2"]) == (["nodes", "partition_p", "x"], ["x"])


@pytest.mark.parametrize(
    ("gres", "own_lines", "gpus"),
    [
        ("Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia1", None, 2),
        ("AutoDetect=nvml", [], 2),
        ("AutoDetect=rsmi", [], None),
        ("NodeName=n[1-2] Name=gpu File=/dev/dri/a[0-1]", [{"Name": "gpu", "File": "/dev/dri/a[0-1]"}], None),
        ("Name=gpu File=/dev/nvidia[0-1] Cores=0", [{"Name": "gpu", "File": "/dev/nvidia[0-1]", "Cores": 0}], 2),
    ],
)
def test_gres_conf_is_imported_and_only_nvidias_gpus_are_expected_of_a_node(imported, gres, own_lines, gpus):
    found = imported({"slurm.conf": WITH_GPUS, "gres.conf": gres})
    assert (found.hosts["n1"].get("slurm_gres"), found.profile("n1").get("gpus")) == (own_lines, gpus)
    assert differences({"slurm.conf": WITH_GPUS, "gres.conf": gres}, found.rendered()) == []


def test_values_that_slurm_does_not_check_cannot_fail_a_node(imported):
    found = imported({"slurm.conf": WITH_GPUS.replace("gpu:2", "gpu:1g.10gb:7") + "SlurmdParameters=config_overrides"})
    assert (found.hosts["n1"]["health_skip"], found.profile("n1").get("gpus")) == (["cpus", "memory"], None)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("gres.conf", "Name=gpu File=/dev/nvidia0", "line 1: it does not match the GPUs of n[1-2]"),
        ("topology.conf", "SwitchName=a Nodes=n[1-2] LinkSpeed=9", "line 1: slurm_switch cannot express LinkSpeed"),
        (
            "topology.conf",
            "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n2",
            "line 2: n2 would be connected to two switches",
        ),
        ("topology.conf", "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2", "line 1: a has no switch above it"),
        ("topology.conf", "SwitchName=a Nodes=n[1-2] Switches=a", "line 1: the switches above a form a loop"),
    ],
)
def test_a_file_that_cannot_be_expressed_stays_on_the_hosts(imported, name, text, cause):
    found = imported({"slurm.conf": f"{WITH_GPUS}TopologyPlugin=topology/tree", name: text})
    assert (found.code, name in found.all["slurm_keep_files"]) == (0, True)
    assert f"{name}, {cause}" in found.said


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        (
            "PartitionName=q Default=YES",
            "lines 5, 6: p and q are each marked as the default partition. Slurm uses the last, q",
        ),
        ("GresTypes=mps", "line 3: GresTypes is set again in slurm.conf, line 6"),
        ("KilWait=1", "line 6: Slurm 22.05 to 26.05 have no key KilWait for slurm.conf. Did you mean KillWait?"),
        ("FastSchedule=1", "line 6: newer releases of Slurm no longer have FastSchedule"),
        ("NodeName=x Sockets=2 CPUs=5", "line 6: CPUs=5 is not the number of sockets, cores or threads"),
        ("NodeName=x Gres=mps:1", "line 6: GresTypes lacks mps"),
        ("NodeName=n2 CPUs=4", "line 6: this repeats slurm.conf, line 4, so Slurm"),
        ("PartitionName=q MaxTime=2h", "line 6: MaxTime=2h is not a valid time"),
        ("PartitionName=q MaxTime=1 DefaultTime=2", "line 6: DefaultTime is longer than MaxTime"),
        ("PartitionName=DEFAULT ExclusiveUser=YES", "line 6: Slurm ignores ExclusiveUser on a DEFAULT line"),
    ],
)
def test_what_looks_wrong_is_imported_as_slurm_reads_it_and_named(imported, line, warning):
    found = imported({"slurm.conf": SMALL + line})
    assert f"slurm.conf, {warning}" in found.said.partition("Looks wrong")[2]
    assert differences({"slurm.conf": SMALL + line}, found.rendered()) == []


def test_what_would_change_is_named_and_shows_in_the_exit_code(imported):
    found = imported({"slurm.conf": f"{SMALL}PartitionName=q Nodes=n[2-3]"})
    assert found.code == 1
    assert "slurm.conf, line 6: a takeover would change PartitionName=q Nodes: n[2-3] -> n2" in found.said


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("NodeName={{ node }}", "Slurm cannot read 'node }}'"),
        ("KillWait=", "Slurm cannot read 'KillWait='"),
        ("JobCompPass=two words", "Slurm cannot read this line"),
        ("NodeName=x[3-1]", "'x[3-1]' is not a host list"),
        ("NodeName=x RealMemory=64G", "RealMemory is '64G'"),
        ("NodeName=x[1-3] NodeAddr=y[1-2]", "NodeAddr has 2 values for 3 nodes"),
        ("NodeName=../x", "'../x' in NodeName is not a host name"),
        ("NodeName=192.0.2.1", "gpufleet needs a name for each node"),
        ("NodeName=n2 CPUs=8", "NodeName=n2 is already defined in slurm.conf, line 4"),
        ("NodeName=N1.b", "N1.b and n1 have the same short name"),
        ("NodeName=x CoreSpecCount=1", "keeping 1 cores for the system leaves no core"),
        ("NodeName=x PartitionName=q", "PartitionName must begin its line"),
        ("NodeSet=s Nodes=y", "no NodeName line defines y"),
        ("PartitionName=q Default=Y", "Default is 'Y'"),
        ("Include=more.conf", "Include takes no ="),
        ("Include more.conf", "more.conf is missing"),
        ("Include slurm.conf", "the files include each other"),
    ],
)
def test_a_line_whose_meaning_is_unknown_stops_the_import(imported, line, cause):
    found = imported({"slurm.conf": SMALL + line})
    assert (found.code, found.out.exists()) == (3, False)
    assert f"slurm.conf, line 6: {cause}" in found.said


TWO_NODES = """ClusterName=c
SlurmctldHost=head
GresTypes=gpu
NodeName=n1 Sockets=2 CoresPerSocket=64 Gres=gpu:a100:2
NodeName=n2 Sockets=2 {}
PartitionName=p Nodes=ALL
"""


@pytest.mark.parametrize(
    ("second", "gres", "is_kept"),
    [
        ("CoresPerSocket=64 Gres=gpu:v100:2", "Name=gpu Type=a100 File=/dev/nvidia[0-1]", True),
        ("CoresPerSocket=20 Gres=gpu:a100:2", "Name=gpu Type=a100 File=/dev/nvidia[0-1] Cores=64-127", True),
        ("CoresPerSocket=64 Gres=gpu:a100:2", "NodeName=n1 Name=gpu Type=a100 File=/dev/nvidia[0-1]", True),
        ("CoresPerSocket=64 Gres=gpu:a100:2", "Name=gpu Type=a100 File=/dev/nvidia[0-1] Cores=64-127", False),
        ("CoresPerSocket=20 Gres=gpu:v100:8", "AutoDetect=nvml", False),
        ("CoresPerSocket=20", "Name=gpu Type=a100 File=/dev/nvidia[0-1] Cores=64-127", False),
    ],
)
def test_one_nodes_own_gres_conf_is_not_given_to_the_others(imported, second, gres, is_kept):
    found = imported({"a": TWO_NODES.format(second), "b": gres})
    assert (found.code, "gres.conf" not in found.rendered()) == (0, is_kept)


def test_gpus_with_their_sockets_are_counted(imported):
    found = imported({"a": TWO_NODES.format("Gres=gpu:h100:4(S:0,1),gpu:h100:4(S:1)")})
    assert (found.code, found.profile("n2")["gpus"]) == (0, 8)


def test_nodes_with_mig_are_not_called_cpu_nodes(imported):
    found = imported({"a": TWO_NODES.format("Gres=gpu:a100:1,gpu:1g.10gb:7")})
    assert found.hosts["n2"]["gpufleet_profile"] == "gpu_2c"
