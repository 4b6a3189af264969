"""An inventory's aliases, on their way to Slurm, power saving and the benchmark."""

import importlib
import re
import sys
from types import ModuleType, SimpleNamespace

import pytest

from gpufleet.errors import UserError

pytest.importorskip("ansible")


class HostVars(dict):
    raw_get = dict.get


class OneHost(dict):
    _vars = property(dict)


@pytest.fixture
def plugins(repository, monkeypatch):
    package = ModuleType("our_plugin_utils")
    package.__path__ = [str(repository / "plugins/plugin_utils")]
    monkeypatch.setitem(sys.modules, package.__name__, package)
    modules = ("node_names", "slurm_inventory", "benchmark_variables")
    return SimpleNamespace(**{name: importlib.import_module(f"{package.__name__}.{name}") for name in modules})


def task_with(variables):
    """A task in a play that has no variables of its own."""
    manager = SimpleNamespace(
        get_vars=lambda host, **_: host, _inventory=SimpleNamespace(get_host=variables["hostvars"].get)
    )
    return SimpleNamespace(get_variable_manager=lambda: manager, get_play=lambda: None, get_loader=lambda: None)


def inventory(shared=None, **second):
    own = {"head": {"slurm_node_name": "ctl"}, "gpu-a": {"slurm_node_name": "node5"}, "gpu-b": second}
    groups = {"all": list(own), "slurm_controller": ["head"], "compute": ["gpu-a", "gpu-b"], "rack": ["gpu-a"]}
    hostvars = HostVars()
    for host, its in own.items():
        group_names = [group for group in groups if host in groups[group]]
        magic = {"inventory_hostname": host, "group_names": group_names}
        hostvars[host] = OneHost({**magic, "gpufleet_profile": "h100x8", **(shared or {}), **its})
    return {**hostvars["head"], "groups": groups, "hostvars": hostvars}


def test_slurm_the_bmcs_and_the_benchmark_get_slurms_names(plugins):
    shared = {
        "slurm_partitions": {"first": {"groups": ["rack"]}},
        "slurm_power_saving": True,
        "slurm_power_user": "admin",
        "slurm_power_password": "secret",
    }
    variables = inventory(shared, health_service_node_name="node6", slurm_power_bmc="b-bmc")
    variables["hostvars"]["gpu-a"]["slurm_power_bmc"] = "a-bmc"
    task = task_with(variables)
    cluster = plugins.slurm_inventory.read_cluster(task, variables)
    assert (cluster.controller, [node.name for node in cluster.nodes]) == ("ctl", ["node5", "node6"])
    assert [node.name for node in cluster.partitions[0].nodes] == ["node5"]
    bmcs = plugins.slurm_inventory.read_power_settings(task, variables).bmcs
    assert {node: bmc.address[0] for node, bmc in bmcs.items()} == {"node5": "a-bmc", "node6": "b-bmc"}
    assert plugins.slurm_inventory.read_accounts(task, variables, cluster)["cluster"] == cluster.name
    _, settings = plugins.benchmark_variables.read_variables(variables, lambda value: value)
    assert list(settings.machines) == ["node5", "node6"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"slurm_node_name": "node5"}, "gpu-a and gpu-b are both node5"),
        ({"slurm_node_name": "x", "health_service_node_name": "y"}, "gpu-b: slurm_node_name is x, but"),
        ({"slurm_node_name": "x", "ansible_host": "gpu-a"}, "node5 and x share the address gpu-a"),
        ({"slurm_node_name": "a b"}, "cannot take 'a b' as a node's name"),
    ],
)
def test_a_name_that_cannot_be_right_is_refused(plugins, second, message):
    variables = inventory(**second)
    with pytest.raises(UserError, match=message):
        plugins.slurm_inventory.read_cluster(task_with(variables), variables)


def test_a_tasks_variables_give_the_name_and_not_its_template(plugins):
    assert plugins.node_names.node_name({**inventory(), "slurm_node_name": "{{ later }}"}) == "ctl"


def test_every_task_can_be_skipped(repository):
    """Retiring and replacing skip whole playbooks, and Ansible works out delegate_to even for a task that it skips."""
    text = "".join(path.read_text() for path in repository.glob("roles/*/tasks/*.yml"))
    results = re.findall(r"register: (\w+)", text)
    delegates = re.findall(r'delegate_to: "\{\{ (.*) \}\}"', text)
    assert [each for each in delegates if each.partition(".")[0] in results and "default(" not in each] == []
