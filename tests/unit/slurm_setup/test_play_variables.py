"""Variables of a play or a role count as those of the inventory do. The playbooks contact no host."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gpufleet.slurm.conf.model import parse

pytest.importorskip("ansible")

HOSTS = """
[compute]
n1 gpufleet_profile=cpu
n2 gpufleet_profile=h100x8
[slurm_controller]
head
[monitoring]
head
[all:vars]
ansible_connection=local
slurm_cluster_name=inventory
"""
PLAYBOOK = """
- hosts: n1
  gather_facts: false
  vars:
    wait: 45
    slurm_settings: {KillWait: "{{ wait }}", PrivateData: null}
    slurm_accounting: false
    node_exporter_port: 9101
    prometheus_settings: {global: {external_labels: {site: no}}}
  roles:
    - {role: own, slurm_cgroup_settings: {AllowedSwapSpace: 10}}
  tasks:
    - gpufleet.cluster.render: {program: prometheus, folder: out}
    - gpufleet.cluster.render: {program: prometheus, folder: secret}
      vars: {prometheus_settings: {remote_write: [{url: "{{ vault_url }}"}]}}
    - gpufleet.cluster.render: {program: prometheus, folder: secret}
    - gpufleet.cluster.render: {program: prometheus, folder: secret}
      vars: {alertmanager_settings: {global: {smtp_auth_password: "{{ vault_mistyped }}"}}}
      ignore_errors: true

    # With the slurm_accounting of the play, the plan must refuse this before it surveys any host.
    - gpufleet.cluster.slurm_plan:
        {replace_foreign_files: false, allow_job_loss: false, allow_stopping_users: false, adopt_database: false,
         pmix: false, hosts_get_renamed: false, pam_admin_groups: [], uid: 1, packages: {}}
      vars: {slurm_enforce_accounts: true}
      ignore_errors: true
    - gpufleet.cluster.check_inventory:
      vars: {slurm_power_saving: true, slurm_power_bmc: "{{ inventory_hostname }}-bmc", slurm_power_user: admin,
             slurm_power_password: "{{ vault_url }}"}
"""


@pytest.fixture(scope="module")
def run(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    files = {
        "hosts.ini": HOSTS,
        "group_vars/all.yml": "vault_url: http://127.0.0.1/hush\nvault_mistyped: a{%hush",
        "play.yml": PLAYBOOK,
        "roles/own/vars/main.yml": "slurm_cluster_name: role",
        "roles/own/tasks/main.yml": "- gpufleet.cluster.render: {program: slurm, folder: out}",
        "ansible.cfg": f"[defaults]\ncollections_path = {repository / 'collections'}\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    argv = [Path(sys.executable).with_name("ansible-playbook"), "--inventory=hosts.ini", "--diff", "-vv", "play.yml"]
    done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    return folder, done


def test_slurm_gets_the_variables_of_the_play_and_the_role_and_each_node_its_own(run):
    folder, _ = run
    conf = parse((folder / "out/slurm/slurm.conf").read_text())
    assert (conf.settings["killwait"], conf.settings["clustername"]) == ("45", "role")
    assert not {"privatedata", "accountingstoragetype"} & conf.settings.keys()
    assert {name: node["features"] for name, node in conf.nodes.items()} == {"n1": "cpu", "n2": "h100x8"}
    assert "AllowedSwapSpace=10" in (folder / "out/slurm/cgroup.conf").read_text()


def test_the_plan_gets_them(run):
    assert "slurm_enforce_accounts needs slurm_accounting" in run[1].stdout


def test_the_bmcs_get_them(run):
    assert run[1].returncode == 0, run[1].stdout


def test_prometheus_gets_them(run):
    found = yaml.safe_load((run[0] / "out/prometheus/prometheus.yml").read_text())
    assert found["global"]["external_labels"] == {"site": "no"}
    assert [each["targets"] for each in found["scrape_configs"][0]["static_configs"]] == [["n1:9101"], ["n2:9101"]]


def test_no_secret_is_shown_when_it_is_added_removed_or_mistyped(run):
    _, done = run
    assert "+    site: 'no'" in done.stdout
    assert "n1: Ansible cannot evaluate alertmanager_settings" in done.stdout
    assert "hush" not in done.stdout + done.stderr
