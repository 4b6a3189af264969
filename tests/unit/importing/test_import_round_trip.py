"""From an inventory to Slurm's files, and through an import back to the same meaning."""

from ansible.plugins.inventory import detect_range, expand_hostname_range
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from gpufleet.admin.importing.write.hosts_file import ranges
from gpufleet.common.hostlist import natural_key
from gpufleet.slurm.conf.differences import differences


def some_of(**values):
    return st.fixed_dictionaries({}, optional={key: st.sampled_from(choices) for key, choices in values.items()})


NAMES = st.from_regex(r"(n|gpu-|r[12]n)0?[0-9]{1,2}(-ib)?", fullmatch=True)
PROFILES = some_of(gpus=[1, 8], gpu_type=["h100", "2080", "1g.10gb"], threads_per_core=[2]).flatmap(
    lambda own: some_of(sockets=[1], memory_mb=[64100, 512000]).map(
        lambda more: {"sockets": 2, "cores_per_socket": 8, "memory_mb": 64000, **own, **more}
    )
)
NODE_SETTINGS = some_of(Weight=[1, 20], Features=[None, "no", ["ib", "9.10"]], CoreSpecCount=[1], Reason=["a #1 fan"])
HOSTS = st.fixed_dictionaries(
    {"gpufleet_profile": st.sampled_from(["one", "two", "h100x8"]), "slurm_node_settings": NODE_SETTINGS},
    optional={"slurm_gres": st.just([{"Name": "gpu", "File": "/dev/nvidia1", "Cores": "0-3"}, {"AutoDetect": "nvml"}])},
)
PARTITIONS = st.fixed_dictionaries(
    {
        "groups": st.lists(st.sampled_from(["compute", "odd", "first"]), unique=True),
        "settings": some_of(MaxTime=["12:00:00", "30:00", "1-0", 90], Hidden=[True], QOS=["off"], DefMemPerGPU=[8]),
    },
    optional={"node_sets": st.just(["ALL"])},
)
SETTINGS = some_of(
    SlurmctldHost=[["head(192.0.2.1)", "spare"]],
    Prolog=[None, ["/a", "/b"]],
    PrivateData=[None],
    MailDomain=["{{ 1 + 1 }}", "0100", "yes", "2027-01-05", "a: b", "~"],
    StateSaveLocation=[None, "/state"],
    NodeSet=[{"fast": {"Feature": "ib"}}],
)


@st.composite
def inventories(draw):
    nodes = draw(st.dictionaries(NAMES, HOSTS, min_size=1, max_size=8))
    has_switches, has_addresses = draw(st.sampled_from(["", "", "leaf", "top/leaf"])), draw(st.booleans())
    for number, host in enumerate(nodes.values()):
        host.update({"slurm_switch": f"{has_switches}{number % 3}"} if has_switches else {})
        host.update({"slurm_node_address": f"192.0.2.{number + 10}"} if has_addresses else {})
    partitions = draw(st.dictionaries(st.sampled_from(["gpu", "all", "1.10", "no", "a-b"]), PARTITIONS, max_size=3))
    default = draw(st.integers(0, 3))
    variables = {
        "gpufleet_profiles": {"one": draw(PROFILES), "two": draw(PROFILES)},
        "slurm_partitions": {
            name: {**own, "default": i == default} for i, (name, own) in enumerate(partitions.items())
        },
        "slurm_settings": draw(SETTINGS),
        "slurm_cgroup_settings": draw(some_of(ConstrainSwapSpace=[None, False], AllowedRAMSpace=["99.50"])),
        "slurm_accounting": draw(st.booleans()),
        "slurm_gpu_autodetect": draw(st.sampled_from(["none", "nvml"])),
    }
    names = list(nodes)
    groups = {"slurm_controller": ["head"], "compute": names, "odd": names[::2], "first": names[:1]}
    return variables, groups, {"head": {}, **nodes}


@seed(1)
@settings(max_examples=25, deadline=None)
@given(inventories())
def test_an_inventory_survives_the_trip_through_slurms_files(imported, rendered, inventory):
    files = rendered(*inventory)
    found = imported({f"file{number}": text for number, text in enumerate(reversed(files.values()))})
    assert found.code == 0, found.said
    assert "slurm_keep_files" not in found.all
    assert differences(files, found.rendered()) == []
    assert set(found.groups["compute"]) == set(inventory[1]["compute"])


@seed(1)
@example({f"n{number:02}" for number in range(8, 102)})
@given(st.sets(st.from_regex(r"(n|1|a1b)?(0|00|9|09|1)[0189](-x|\.a1\.org)?", fullmatch=True), max_size=30))
def test_ansible_expands_the_ranges_to_the_same_hosts(hosts):
    folded = list(ranges(sorted(hosts, key=natural_key)))
    expanded = [host for each in folded for host in (expand_hostname_range(each) if detect_range(each) else [each])]
    assert sorted(expanded) == sorted(hosts)
    assert not any(each.startswith("[") for each in folded)
