"""Runs that would do nothing must not pass for success. None of them contacts a host."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml


@pytest.fixture
def play(repository):
    def run(*arguments):
        argv = [Path(sys.executable).with_name("ansible-playbook"), *arguments]
        done = subprocess.run(argv, cwd=repository, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return done.returncode, " ".join(done.stdout.split())

    return run


@pytest.mark.parametrize("playbook", ["update-modulefile.yml", "playbooks/site.yml"])
def test_an_empty_inventory_is_told_how_to_start(play, playbook, tmp_path):
    (tmp_path / "hosts.ini").touch()
    exit_code, output = play(playbook, "--inventory", tmp_path / "hosts.ini")
    assert exit_code == 2
    assert "The inventory has no hosts. Copy inventory/example" in output


@pytest.mark.parametrize(("playbook", "group"), [("maintenance", "compute"), ("restore", "slurm_controller")])
def test_a_limit_that_misses_the_playbooks_group_is_refused(play, playbook, group, tmp_path):
    hosts = tmp_path / "hosts.ini"
    hosts.write_text("[slurm_controller]\nhead\n[login]\nfront\n[compute]\nnode1 gpufleet_profile=cpu\n")
    exit_code, output = play(f"playbooks/{playbook}.yml", "--inventory", hosts, "--limit=front", "--connection=local")
    assert exit_code == 2
    assert f"--limit names no host of the group {group}" in output


def test_an_inventory_read_in_part_is_refused_even_under_a_limit(play, tmp_path):
    (tmp_path / "a.ini").write_text("node1\n")
    (tmp_path / "b.ini").write_text("node2\n[compute\nnode3\n")
    exit_code, output = play("playbooks/require-hosts.yml", "--inventory", tmp_path, "--limit=node1")
    assert exit_code == 2
    assert "b.ini: Ansible's warning above says why it skipped this file" in output
    assert "a.ini" not in output


def test_every_condition_converts_a_switch_since_ini_and_extra_variables_give_text(repository):
    switches = {
        name
        for path in repository.glob("roles/*/meta/argument_specs.yml")
        for entry in yaml.safe_load(path.read_text())["argument_specs"].values()
        for name, option in (entry.get("options") or {}).items()
        if option.get("type") == "bool"
    }
    bare = re.compile(rf"when: .*\b(?:{'|'.join(switches)})\b(?!(?: \| default\(\w+\))? \| bool).*")
    files = (*repository.glob("roles/*/tasks/*.yml"), *repository.glob("playbooks/*.yml"))
    assert "base_set_host_names" in switches
    assert [line for path in files for line in bare.findall(path.read_text())] == []


@pytest.mark.parametrize(
    ("playbook", "typed", "meant"),
    [
        ("playbooks/health-check.yml", "GPUFLEET_PROFILE", "gpufleet_profile"),
        ("update-modulefile.yml", "modulefile_prune", "modulefiles_prune"),
        ("playbooks/monitoring.yml", "alertmanager_recievers", "alertmanager_receivers"),
    ],
)
def test_a_playbook_for_any_inventory_refuses_only_its_own_misspellings(play, playbook, typed, meant, tmp_path):
    (tmp_path / "hosts.ini").write_text("[gpu]\nnode1 slurm_version=23 health_mount=a\n")
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/gpu.yml").write_text(f"{typed}: a\ngpufleet_own_variables: [health_mount]\n")
    exit_code, output = play(playbook, "--inventory", tmp_path, "--connection=local", "--check")
    assert exit_code == 2
    assert set(re.findall(r"has no variable (\w+)", output)) == {typed}
    assert f"Did you mean {meant}?" in output


def test_only_a_variable_with_a_spec_is_known_and_a_registered_result_is_not_checked(play, repository, tmp_path):
    node = "node1 gpufleet_profile=cpu render_folder=a render_famly=b slurm_plan=c"
    (tmp_path / "hosts.ini").write_text(f"[slurm_controller]\nhead\n[compute]\n{node}\n")
    earlier = {"hosts": "head", "gather_facts": False, "tasks": [{"debug": {}, "register": "slurm_result"}]}
    check = {"import_playbook": str(repository / "playbooks/check-inventory.yml")}
    (tmp_path / "own.yml").write_text(yaml.safe_dump([earlier, check]))
    exit_code, output = play(tmp_path / "own.yml", "--inventory", tmp_path / "hosts.ini", "--connection=local")
    assert exit_code == 2
    assert set(re.findall(r"has no variable (\w+)", output)) == {"render_famly", "slurm_plan"}
    assert "Did you mean render_family?" in output


def test_site_checks_the_hosts_once_for_all_the_playbooks_that_it_imports(repository):
    def imports(playbook):
        plays = yaml.safe_load((repository / "playbooks" / playbook).read_text())
        return {play[key]: play.get("vars", {}) for play in plays if (key := "ansible.builtin.import_playbook") in play}

    site = imports("site.yml")
    parts = {name: imports(name).get("check-hosts.yml", {}).get("_parts", []) for name in site}
    assert {name for name in site if parts[name]} == {name for name in site if site[name].get("_hosts_are_checked")}
    assert [part for name in site for part in parts[name]] == site["check-hosts.yml"]["_parts"]


def test_the_health_service_needs_its_groups_even_under_a_limit(play):
    exit_code, output = play("playbooks/health-service.yml", "--inventory=node1,", "--limit=node1", "--check")
    assert exit_code == 2
    assert "Put the host that runs slurmctld in the group slurm_controller" in output


def test_health_json_is_written_through_a_link(play, tmp_path):
    """As /dev/stdout is one, which root could otherwise replace."""
    (tmp_path / "hosts.ini").write_text("node1 ansible_connection=local ansible_python_interpreter=/bin/false\n")
    (tmp_path / "link").symlink_to(tmp_path / "target")
    options = ["-e", f"health_json={tmp_path}/link", "-e", "ansible_become=false"]
    play("playbooks/health-check.yml", "--inventory", tmp_path / "hosts.ini", *options)
    assert (tmp_path / "link").is_symlink()
    assert '"node1"' in (tmp_path / "target").read_text()


def test_no_task_that_may_be_unreachable_runs_once_since_ansible_would_end_the_play_and_say_nothing(repository):
    files = (*repository.glob("roles/*/tasks/*.yml"), *repository.glob("playbooks/*.yml"))
    tasks = [task for path in files for task in path.read_text().split("- name: ") if "ignore_unreachable:" in task]
    assert tasks
    assert [task for task in tasks if "run_once:" in task] == []
