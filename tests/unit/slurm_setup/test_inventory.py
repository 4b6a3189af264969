import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gpufleet.admin.slurm.spelling import misspelt
from gpufleet.errors import UserError

H100 = {"gpufleet_profile": "h100x8"}
EVERYWHERE = {"groups": ["compute"]}
DEFAULT = {**EVERYWHERE, "default": True}


@pytest.mark.parametrize(
    ("inventory", "message"),
    [
        ({"groups": {"slurm_controller": []}}, "slurm_controller has no host"),
        ({"groups": {"slurm_controller": ["m1", "m2", "m3"]}}, "slurm_controller has m[1-3]"),
        ({"groups": {"compute": []}}, "compute has no host"),
        ({"hosts": {"a005": {**H100, "ansible_host": "a001"}}}, "a001 and a005 share the address a001"),
        ({"hosts": {"A001.example.org": H100}}, "a001 and A001.example.org share the short name a001"),
        ({"hosts": {"b1": {}, "b2": {}}}, "b[1-2]: gpufleet_profile is not set"),
        (
            {"hosts": {name: {"gpufleet_profile": "h100"} for name in ("b1", "b2")}},
            "b[1-2]: gpufleet_profile is 'h100'",
        ),
        ({"hosts": {"192.0.2.7": H100}}, "192.0.2.7: Slurm needs a host's name"),
        ({"hosts": {"b,1": H100}}, "cannot take 'b,1' as a node's name"),
        ({"hosts": {"a001": {**H100, "slurm_switch": "s1"}}}, "a[002-004],c[1-2]: slurm_switch is not set"),
        ({"gpufleet_profiles": {"cpu": {"memory_mb": 0}}}, "c[1-2]: Slurm needs sockets"),
        ({"slurm_partitions": {"a": DEFAULT, "b": DEFAULT}}, "a and b are each marked as the default"),
        ({"slurm_partitions": {"a": EVERYWHERE, "b": EVERYWHERE}}, "none is the default"),
        ({"slurm_partitions": {"a": {"groups": ["gpus"]}}}, "no group 'gpus'"),
        ({"slurm_partitions": {"a": {"groups": ["slurm_controller"]}}}, "ctl must be in the group compute"),
        ({"slurm_partitions": {"a": {**EVERYWHERE, "MaxTime": 1}}}, "unknown key 'MaxTime'"),
        (
            {"slurm_partitions": {"a": {**EVERYWHERE, "settings": {"default": "YES"}}}},
            "from slurm_partitions.a.default",
        ),
        ({"slurm_partitions": {"a": None}}, "slurm_partitions.a names no groups"),
        ({"slurm_settings": {"NodeName": "x"}}, "NodeName comes from the group compute"),
        ({"slurm_settings": {"MailDomain": "a\nSlurmUser=root"}}, "MailDomain is 'a\\nSlurmUser=root'"),
        ({"slurm_settings": {"KillWait": 1, "killwait": 2}}, "killwait is there twice"),
        ({"slurm_cluster_name": "My Cluster"}, "slurm_cluster_name is 'My Cluster'"),
        ({"slurm_memory_headroom_percent": 100}, "Make it 0 to 50"),
        ({"slurm_accounting": False, "slurm_enforce_accounts": True}, "needs slurm_accounting"),
    ],
)
def test_a_mistake_is_named(files_for, inventory, message):
    with pytest.raises(UserError, match=re.escape(message)):
        files_for(**inventory)


@pytest.mark.parametrize("other", ["spine", "other/leaf", "leaf", "leaf/spine"])
def test_switches_must_form_a_tree(files_for, other):
    hosts = {name: {**H100, "slurm_switch": "spine/leaf"} for name in ("a001", "a002", "a003", "a004", "c1")}
    with pytest.raises(UserError, match="two places of the tree"):
        files_for({**hosts, "c2": {**H100, "slurm_switch": other}})


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("slurm_partition", "Did you mean slurm_partitions?"),
        ("slrum_partitions", "Did you mean slurm_partitions?"),
        ("base_user", "Did you mean base_users?"),
        ("gpufleet_colour", "reference.md"),
        ("base_dir", None),
        ("rack", None),
        ("slurm_mine", None),
        ("vault_base_users", None),
    ],
)
def test_misspellings_are_told_from_a_sites_own_variables(name, advice):
    found = list(misspelt({"a1": [name], "a2": []}, {"slurm_partitions", "base_users"}, {"slurm_mine"}))
    assert [line.startswith("a1: ") and advice in line for line in found] == ([True] if advice else [])


def test_the_spec_and_the_defaults_agree(repository):
    role = repository / "roles/slurm"
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    defaults = yaml.safe_load((role / "defaults/main.yml").read_text())
    assert defaults == {
        name: o["default"] for name, o in options.items() if "default" in o and name.startswith("slurm_")
    }


@pytest.mark.parametrize("name", ["site", "base", "slurm", "rotate-munge-key", "restore", "maintenance"])
def test_the_inventory_is_checked_first(repository, name):
    plays = yaml.safe_load((repository / f"playbooks/{name}.yml").read_text())
    assert plays[0]["ansible.builtin.import_playbook"] == "check-inventory.yml"


def check_inventory(repository, inventory, *options):
    pytest.importorskip("ansible")
    playbook = [Path(sys.executable).with_name("ansible-playbook"), "playbooks/check-inventory.yml"]
    return subprocess.run(
        [*playbook, "--inventory", inventory, "--connection=local", *options],
        cwd=repository,
        env={**os.environ, "ANSIBLE_NOCOLOR": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


def test_no_part_of_a_password_that_looks_like_a_template_is_shown(repository, tmp_path):
    variables = {**H100, "slurm_power_saving": True, "slurm_power_password": "Tr0u{%b4dor"}
    groups = {"slurm_controller": {"hosts": {"ctl": {}}}, "compute": {"hosts": {"n1": {}}}}
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump({"all": {"vars": variables, "children": groups}}))
    run = check_inventory(repository, tmp_path / "hosts.yml")
    assert "n1: Ansible cannot evaluate slurm_power_password" in run.stdout
    assert "b4dor" not in run.stdout + run.stderr


def test_a_variable_of_the_whole_cluster_must_not_differ_between_hosts(repository, tmp_path):
    nodes = "n1 gpufleet_profile=cpu\nn2 gpufleet_profile=cpu slurm_accounting=false"
    (tmp_path / "hosts.ini").write_text(f"[slurm_controller]\nctl\n[compute]\n{nodes}\n")
    assert "slurm_accounting differs between ctl and n2," in check_inventory(repository, tmp_path / "hosts.ini").stdout


def test_the_playbook_reports_every_mistake_also_outside_the_limit(repository, tmp_path):
    shutil.copytree(repository / "inventory/example", tmp_path / "site")
    with (tmp_path / "site/hosts.ini").open("a") as hosts:
        hosts.write("\n[cpu]\na007\nc005 slurm_swich=leaf1\nc006 gpufleet_profile=epyc\n")
    run = check_inventory(repository, tmp_path / "site", "--limit=b001")
    assert run.returncode == 2, run.stderr
    assert "c005: gpufleet has no variable slurm_swich. Did you mean slurm_switch?" in run.stdout
    assert "a007: listed in both cpu and gpu_cluster_a" in run.stdout
    assert "c006: gpufleet_profile is 'epyc'" in run.stdout
    assert run.stdout.partition("fatal:")[2].count("has no variable") == 1
