import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup.distributions import SYSTEMS
from gpufleet.system.distribution import family_of

H100 = {"gpufleet_profile": "h100x8"}


def lines(text, start):
    return [line for line in text.splitlines() if line.startswith(start)]


def test_nodes_that_are_alike_share_a_line_with_memory_headroom_and_typed_gpus(files_for):
    files = files_for()
    assert lines(files["slurm.conf"], "NodeName") == [
        "NodeName=a[001-004] Sockets=2 CoresPerSocket=56 ThreadsPerCore=2 RealMemory=1959850 Gres=gpu:h100:8"
        " Features=h100x8",
        "NodeName=c[1-2] Sockets=2 CoresPerSocket=32 ThreadsPerCore=2 RealMemory=489250 Features=cpu",
    ]
    assert lines(files["gres.conf"], "NodeName") == ["NodeName=a[001-004] Name=gpu Type=h100 File=/dev/nvidia[0-7]"]
    assert "topology.conf" not in files


def test_one_gpu_brings_its_share_of_cpus_and_memory(files_for):
    assert lines(files_for()["slurm.conf"], "PartitionName") == [
        "PartitionName=gpu Nodes=a[001-004] Default=YES DefCpuPerGPU=28 DefMemPerCPU=8749",
        "PartitionName=cpu Nodes=c[1-2] Default=NO DefMemPerCPU=3822",
    ]


@given(st.integers(1, 2), st.integers(8, 96), st.integers(1, 2), st.integers(1, 8), st.integers(4096, 4_000_000))
def test_a_default_request_for_all_gpus_fits_every_node(files_for, sockets, cores, threads, gpus, memory):
    odd = {"sockets": sockets, "cores_per_socket": cores, "threads_per_core": threads, "gpus": gpus}
    files = files_for({"x1": {"gpufleet_profile": "odd"}}, gpufleet_profiles={"odd": {**odd, "memory_mb": memory}})
    conf = parse(files["slurm.conf"])
    cpus = gpus * int(conf.partitions["gpu"]["defcpupergpu"])
    assert 0 < cpus <= sockets * cores * threads
    assert cpus * int(conf.partitions["gpu"]["defmempercpu"]) <= int(conf.nodes["x1"]["realmemory"])


def test_another_memory_default_replaces_ours(files_for):
    assert "DefMemPerCPU" not in files_for(slurm_settings={"DefMemPerGPU": 1000})["slurm.conf"]


def test_overrides_ignore_case_remove_keys_and_take_yaml_types(files_for):
    overrides = {"returntoservice": 2, "Prolog": None, "UsePAM": True, "DebugFlags": ["Gres", "Steps"]}
    text = files_for(slurm_settings={**overrides, "RebootProgram": "/bin/x now #1"})["slurm.conf"]
    assert {"returntoservice=2", "UsePAM=YES", "DebugFlags=Gres,Steps"} < set(text.splitlines())
    assert lines(text, ("ReturnToService", "Prolog=")) == []
    assert lines(text, "RebootProgram") == [r'RebootProgram="/bin/x now \#1"']


@given(st.text(max_size=20))
def test_a_value_can_never_add_or_hide_a_key(files_for, value):
    try:
        files = files_for(slurm_settings={"MailDomain": value})
    except UserError:
        return
    assert (
        parse(files["slurm.conf"]).settings.keys() - {"maildomain"} == parse(files_for()["slurm.conf"]).settings.keys()
    )


@given(st.lists(st.from_regex(r"[bn][0-9]{1,3}x?", fullmatch=True), unique=True, max_size=20))
def test_every_node_is_read_back_and_the_order_of_the_inventory_does_not_matter(files_for, names):
    files = files_for(dict.fromkeys(names, H100))
    assert parse(files["slurm.conf"]).nodes.keys() == {*names, "a001", "a002", "a003", "a004", "c1", "c2"}
    assert files == files_for(dict.fromkeys(reversed(names), H100))


def test_accounting_tracks_gpus_and_can_be_left_out(files_for):
    settings = parse(files_for(slurm_enforce_accounts=True)["slurm.conf"]).settings
    assert settings["accountingstoragetres"] == "gres/gpu,gres/gpu:h100"
    assert settings["accountingstorageenforce"] == "associations,limits,qos"
    assert "job_script" in settings["accountingstoreflags"]
    assert lines(files_for(slurm_accounting=False)["slurm.conf"], ("Accounting", "Priority")) == []


def test_topology_joins_bare_leaves_and_keeps_named_trees_apart(files_for):
    switches = {
        "a001": "spine/leaf1",
        "a002": "spine/leaf1",
        "a003": "spine/leaf2",
        "a004": "s1",
        "c1": "s2",
        "c2": "s2",
    }
    files = files_for({name: {**H100, "slurm_switch": switch} for name, switch in switches.items()})
    assert "TopologyPlugin=topology/tree" in files["slurm.conf"]
    assert lines(files["topology.conf"], "Switch") == [
        "SwitchName=leaf1 Nodes=a[001-002]",
        "SwitchName=leaf2 Nodes=a003",
        "SwitchName=s1 Nodes=a004",
        "SwitchName=s2 Nodes=c[1-2]",
        "SwitchName=gpufleet-top Switches=s[1-2]",
        "SwitchName=spine Switches=leaf[1-2]",
    ]


def test_no_key_that_a_release_up_to_25_11_has_dropped(files_for):
    text = "".join(files_for(slurm_pam_adopt=True, slurm_enforce_accounts=True).values())
    dropped = "cons_res Kmem CgroupAutomount JobCredential CoreSpecPlugin PowerPlugin GetEnvTimeout TaskAffinity"
    assert [key for key in (*dropped.split(), "AccountingStorageUser", "job_container") if key in text] == []


@pytest.mark.parametrize(
    ("os_release", "node_packages", "state"),
    [
        (
            'ID=debian\nVERSION_ID="13"',
            ["slurm-client", "slurm-wlm-basic-plugins", "slurmd"],
            "/var/lib/slurm/slurmctld",
        ),
        (
            "ID=ubuntu\nID_LIKE=debian",
            ["slurm-client", "slurm-wlm-basic-plugins", "slurmd"],
            "/var/lib/slurm/slurmctld",
        ),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"', ["slurm", "slurm-slurmd"], "/var/spool/slurm/ctld"),
    ],
)
def test_each_distribution_gets_its_packages_and_folders(files_for, os_release, node_packages, state):
    system = SYSTEMS[family_of(os_release)]
    assert system.packages_for(["client", "node"], {}) == node_packages
    assert system.packages_for(["node"], {"node": ["slurm-smd-slurmd"]}) == ["slurm-smd-slurmd"]
    assert parse(files_for(system=system)["slurm.conf"]).settings["statesavelocation"] == state


def test_an_unknown_distribution_is_named():
    with pytest.raises(UserError, match="Arch Linux is not supported"):
        family_of('ID=arch\nPRETTY_NAME="Arch Linux"')


def test_a_rerun_keeps_the_log_and_jobs_are_private_unless_the_site_says_otherwise(files_for):
    settings = parse(files_for()["slurm.conf"]).settings
    assert (settings["jobfileappend"], settings["privatedata"]) == ("1", "jobs")
    assert "PrivateData" not in files_for(slurm_settings={"PrivateData": None})["slurm.conf"]
