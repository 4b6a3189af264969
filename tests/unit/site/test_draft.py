"""From the nodes' figures to a profile, and to the list of those that differ."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.admin.site.draft import Draft, as_inventory, as_text, groups_to_draft
from gpufleet.errors import UserError
from gpufleet.hardware import known_profiles
from gpufleet.health.collect.figures import gpu_type

CPU_NODE = {"cpus": 96, "sockets": 2, "cores_per_socket": 24, "threads_per_core": 2, "memory_mb": 1000, "gpus": 0}
GPU_NODE = {**CPU_NODE, "gpus": 8, "gpu_model": "NVIDIA H100 80GB HBM3", "nvlinks": 18, "ports": 8}
NESTED = {"all": "a1 a2 b1 l1", "compute": "a1 a2 b1", "a": "a1 a2", "b": "b1", "login": "l1", "slurm_controller": "l1"}


def draft_of(*changes, usual=GPU_NODE):
    return Draft("a", {f"a{number}": {**usual, **change} for number, change in enumerate(changes, 1)})


def groups(members):
    return {name: hosts.split() for name, hosts in members.items()}


@given(st.permutations([{}, {}, {"gpus": 7}, {"ports": 7}, {"nvlinks": 16}, {"memory_mb": 900}, {"memory_mb": 2000}]))
def test_each_figure_follows_its_majority_although_most_nodes_have_a_fault(changes):
    draft = draft_of(*changes)
    assert draft.usual == GPU_NODE
    odd = {node for nodes in draft.differences().values() for node in nodes}
    assert odd == {f"a{number}" for number, change in enumerate(changes, 1) if change}
    assert not list(draft.warnings())


def test_memory_is_the_least_among_like_nodes():
    draft = draft_of({"memory_mb": 1003}, {"memory_mb": 1003}, {"memory_mb": 999}, {"memory_mb": 969})
    assert draft.differences() == {"memory_mb 969, not 999": ["a4"]}


def test_a_tie_goes_to_the_higher_figure_and_is_doubted():
    draft = draft_of({"gpus": 4}, {"gpus": 4}, {}, {})
    assert draft.profile()["gpus"] == 8
    assert "a: No majority agrees on gpus." in as_text([draft], {}, [])
    assert "With 1 node, a fault may look normal" in as_text([draft_of({})], {}, [])


def test_one_gpu_node_gives_a_cpu_group_no_gpu_figures():
    draft = draft_of({}, {}, GPU_NODE, usual=CPU_NODE)
    assert not {"gpus", "gpu_type", "nvlinks"} & draft.profile().keys()


def test_the_draft_is_an_inventory_with_valid_profiles():
    inventory = yaml.safe_load(as_inventory([draft_of({}, {}, {})]))["all"]
    hardware = known_profiles(inventory["vars"]["gpufleet_profiles"])
    profile = hardware[inventory["children"]["a"]["vars"]["gpufleet_profile"]]
    assert (profile.cpus, profile.gpus, profile.gpu_type) == (96, 8, "h100")


def test_a_node_that_was_not_measured_is_unknown():
    lines = as_text([draft_of({}, {}, {"gpus": 7})], {"a4": "timed out", "a5": "timed out"}, []).splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "alike a[1-2] 2 of 3 measured in a",
        "differs a3 gpus 7, not 8",
        "unknown a[4-5] timed out",
    ]


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (NESTED, ["a", "b", "slurm_controller"]),
        ({"all": "a1 a2", "ungrouped": "a1 a2"}, ["ungrouped"]),
        ({"all": "a1 a2", "gpu": "a1 a2", "canary": "a1"}, ["gpu"]),
    ],
)
def test_the_groups_are_the_sites_own_and_share_no_host(members, expected):
    assert groups_to_draft(groups(members), []) == expected


@pytest.mark.parametrize(("named", "cause"), [(["c"], "no group 'c'"), (["a", "compute"], "a and compute share hosts")])
def test_wrong_groups_are_refused(named, cause):
    with pytest.raises(UserError, match=cause):
        groups_to_draft(groups(NESTED), named)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("NVIDIA A100-SXM4-80GB", "a100"),
        ("Tesla V100-SXM2-32GB", "v100"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA RTX 6000 Ada Generation", "rtx_6000"),
        ("NVIDIA GH200 480GB", "gh200"),
        ("", ""),
    ],
)
def test_a_gpus_type_is_its_model_number(model, expected):
    assert gpu_type(model) == expected
