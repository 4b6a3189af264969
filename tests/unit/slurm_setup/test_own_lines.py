"""Settings that need lines of their own, and what a site says about nodes and partitions beyond a profile."""

import re

import pytest

from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import parse

H100 = {"gpufleet_profile": "h100x8"}


@pytest.mark.parametrize("key", ["SlurmctldHost", "Prolog", "Epilog", "PrologSlurmctld", "epilogslurmctld"])
def test_each_item_gets_a_line_of_its_own_where_lines_add_up(files_for, key):
    lines = files_for(slurm_settings={key: ["ctl", "two(192.0.2.2)"]})["slurm.conf"].splitlines()
    assert [line for line in lines if line.startswith(f"{key}=")] == [f"{key}=ctl", f"{key}=two(192.0.2.2)"]


def test_include_has_no_equals_sign_and_comes_last(files_for):
    files = files_for(slurm_settings={"Include": ["/a.conf", "b.conf"]}, slurm_cgroup_settings={"include": "c.conf"})
    assert files["slurm.conf"].splitlines()[-2:] == ["Include /a.conf", "Include b.conf"]
    assert files["cgroup.conf"].endswith("\nInclude c.conf\n")


def test_several_prologs_are_refused_where_slurm_would_run_only_the_last(files_for):
    assert "Prolog=/a\n" in files_for(release=(24, 5), slurm_settings={"Prolog": ["/a", "/b"]})["slurm.conf"]
    with pytest.raises(UserError, match="Prolog lists several programs"):
        files_for(release=(23, 11), slurm_settings={"Prolog": ["/a", "/b"]})


def test_partitions_may_name_node_sets_be_empty_and_have_no_default(files_for):
    settings = {"NodeSet": {"small": {"Feature": "cpu"}}, "DownNodes": {"a001": {"Reason": "bad fan"}}}
    partitions = {"p": {"node_sets": ["small"], "groups": ["first"]}, "q": {"groups": []}, "r": {"node_sets": ["ALL"]}}
    partitions = {name: {**entry, "default": False} for name, entry in partitions.items()}
    files = files_for(groups={"first": ["a002"]}, slurm_settings=settings, slurm_partitions=partitions)
    assert files["slurm.conf"].splitlines()[-6:] == [
        "NodeSet=small Feature=cpu",
        'DownNodes=a001 Reason="bad fan"',
        "",
        "PartitionName=p Nodes=small,a002 Default=NO DefCpuPerGPU=28 DefMemPerCPU=3822",
        "PartitionName=q Default=NO",
        "PartitionName=r Nodes=ALL Default=NO DefCpuPerGPU=28 DefMemPerCPU=3822",
    ]


def test_a_nodes_own_devices_keep_their_order(files_for):
    own = [{"Name": "gpu", "Type": "z", "File": "/dev/nvidia0"}, {"Name": "gpu", "Type": "a", "Cores": "0-7"}]
    files = files_for({"a001": {**H100, "slurm_gres": own}, "a002": {**H100, "slurm_gres": []}})
    assert files["gres.conf"].splitlines()[2:] == [
        "NodeName=a001 Name=gpu Type=z File=/dev/nvidia0",
        "NodeName=a001 Name=gpu Type=a Cores=0-7",
        "NodeName=a[003-004] Name=gpu Type=h100 File=/dev/nvidia[0-7]",
    ]


def test_a_node_may_have_an_address_and_no_more_than_its_cpus(files_for):
    settings = {"CPUs": 6, "RealMemory": None}
    host = {"gpufleet_profile": "bare", "slurm_node_settings": settings, "slurm_node_address": "192.0.2.1"}
    conf = parse(files_for({"x": host}, gpufleet_profiles={"bare": {}})["slurm.conf"])
    assert conf.nodes["x"] == {"cpus": "6", "features": "bare", "nodeaddr": "192.0.2.1"}


@pytest.mark.parametrize(
    ("inventory", "message"),
    [
        ({"slurm_settings": {"Include": "conf.d/*"}}, "neither a space nor a *"),
        ({"slurm_settings": {"JobCompPass": 'se"cret'}}, "JobCompPass is (hidden)"),
        ({"slurm_partitions": {"p": {"node_sets": ["big"]}}}, "there is no node set 'big'"),
        ({"slurm_partitions": {"p": {"groups": ["cpu"], "settings": {"Include": "a"}}}}, "needs a line of its own"),
        ({"hosts": {"a001": {**H100, "slurm_gres": [{"File": "/a"}]}}}, "a001: an entry of slurm_gres has neither"),
        ({"hosts": {"a001": {**H100, "slurm_gres": "gpu:8"}}}, "a001: slurm_gres is 'gpu:8'"),
        (
            {"hosts": {"a001": {**H100, "slurm_node_address": "x", "slurm_node_settings": {"NodeAddr": "y"}}}},
            "NodeAddr comes from slurm_node_address",
        ),
    ],
)
def test_a_mistake_in_them_is_named(files_for, inventory, message):
    with pytest.raises(UserError, match=re.escape(message)):
        files_for(**inventory)


def test_a_controller_that_is_a_node_goes_by_its_host_name(files_for):
    hosts = {"c1": {"gpufleet_profile": "cpu", "slurm_node_hostname": "srv7"}}
    assert "\nSlurmctldHost=srv7\n" in files_for(hosts, {"slurm_controller": ["c1"]})["slurm.conf"]
