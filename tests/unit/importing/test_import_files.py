"""Which files are read, and where the inventory is written."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpufleet.slurm.conf.differences import differences

START = "ClusterName=Site\nSlurmctldHost=head\n"
REST = "NodeName=n[1-2]\nPartitionName=p Nodes=ALL Default=YES\n"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("include", "copy", "names"),
    [
        ("nodes.conf", "etc/nodes.conf", ["etc/slurm.conf"]),
        ("%c/nodes.conf", "etc/site/nodes.conf", ["etc/slurm.conf"]),
        ("/nowhere/slurm/conf.d/nodes.conf", "etc/conf.d/nodes.conf", ["etc/slurm.conf"]),
        ("/nowhere/nodes.conf", "else/nodes.conf", ["else/nodes.conf", "etc/slurm.conf"]),
        ("nodes.conf", "etc/nodes.conf", ["etc"]),
    ],
)
def test_an_included_file_is_found_in_a_copy_and_read_once(imported, include, copy, names):
    found = imported({"etc/slurm.conf": f"{START}Include {include}", copy: REST}, *names)
    assert (found.code, found.groups["compute"]) == (0, ["n1", "n2"])
    assert f"etc/slurm.conf, with {copy}\n" in found.said
    assert "no Include names it" not in found.said


def test_files_are_known_by_their_content_and_others_are_ignored(imported):
    others = {"dbd": "AuthType=auth/munge\nSlurmUser=x\nStoragePass=secret", "old": "NodeName=x", "empty": "# nothing"}
    found = imported({"gres.conf": START + REST, "slurm.conf": "ConstrainCores=yes", **others})
    assert (found.all["slurm_cgroup_settings"]["ConstrainCores"], found.groups["compute"]) == ("yes", ["n1", "n2"])
    assert [
        line for line in ("dbd: it is none of", "old: no Include", "empty: it is empty") if line not in found.said
    ] == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": START + REST, "b": START + REST}, "a and b are both a slurm.conf"),
        ({"a": "Dear admin"}, "a: it is none of slurm.conf"),
        ({"a": REST}, "a: the cluster has no SlurmctldHost"),
        ({"a": START}, "a, line 2: the cluster has no NodeName line"),
    ],
)
def test_files_that_make_no_cluster_are_refused(imported, files, message):
    found = imported(files)
    assert (found.code, message in found.said, found.out.exists()) == (3, True, False)


def test_without_slurm_conf_the_nodes_are_those_that_the_others_name(imported):
    gres, nhc = "NodeName=g[1-2] Name=gpu Type=t4 File=/dev/nvidia[0-3]", "{c[1-2]} || check_ps_service sshd"
    found = imported({"a": gres, "b": nhc})
    assert (found.profile("g2"), found.hosts["c2"]["health_services"]) == ({"gpus": 4, "gpu_type": "t4"}, ["sshd"])
    assert "gpufleet.cluster.health_check" in found.said


def test_without_slurm_conf_gpus_are_not_expected_of_every_named_node(imported):
    found = imported({"a": "Name=gpu File=/dev/nvidia0", "b": "{c[1-2]} || check_ps_service sshd"})
    assert (found.profile("c1"), found.all["slurm_keep_files"]) == ({}, ["gres.conf"])


def test_checks_for_every_host_wait_for_the_hosts(imported):
    found = imported({"a": "* || check_fs_mount /data"})
    assert (found.code, found.hosts) == (0, {})
    assert "health_mounts: [/data]" in (found.out / "group_vars/compute.yml").read_text()


@pytest.mark.parametrize("name", ["hosts.ini", "other.yml", "group_vars/all/slurm.yml", "group_vars/all.yml"])
def test_nothing_is_overwritten_hidden_or_mixed_in(imported, name):
    found = imported({"slurm.conf": START + REST, f"out/{name}": "mine: 1\n"}, "slurm.conf")
    assert (found.code, contents(found.out)) == (3, {found.out / name: b"mine: 1\n"})
    assert f"out/{name}: already exists" in found.said


def test_a_new_sites_commented_files_stay_and_a_rerun_changes_nothing(imported):
    first = imported({"slurm.conf": START + REST, "out/hosts.ini": "# Your hosts go here.\n"}, "slurm.conf")
    before = contents(first.out)
    again = imported({}, "slurm.conf", folder=first.folder)
    assert (again.code, again.groups["compute"], contents(again.out)) == (0, ["n1", "n2"], before)
    assert (first.out / "hosts.ini").read_text() == "# Your hosts go here.\n"


@pytest.mark.usefixtures("open_umask")
def test_the_playbook_renders_it_with_text_as_text_and_passwords_unseen(imported, repository):
    text = (
        f'{START}MailDomain="{{{{ 6 * 7 }}}}"\nJobCompPass=0{{{{hush\nKillWait=010\n{REST}PartitionName=no MaxTime=1:30'
    )
    found = imported({"slurm.conf": text})
    assert [path.stat().st_mode & 0o777 for path, content in contents(found.out).items() if b"hush" in content] == [
        0o600
    ]
    playbook = [Path(sys.executable).with_name("ansible-playbook"), "playbooks/render.yml", "--diff"]
    # `false` stands in for ssh, so a task that tried to reach a host would fail before a packet is sent.
    variables = [f"-erender_folder={found.folder / 'rendered'}", "-eansible_ssh_executable=false"]
    run = subprocess.run(
        [*playbook, "--inventory", found.out, *variables],
        cwd=repository,
        env={**os.environ, "ANSIBLE_NOCOLOR": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (run.returncode, "hush" in found.said + run.stdout + run.stderr) == (0, False), run.stdout
    files = {path.name: path.read_text() for path in (found.folder / "rendered/slurm").iterdir()}
    assert differences({"slurm.conf": text}, files) == []


def test_a_file_in_a_folder_that_cannot_be_read_is_ignored_unless_it_is_needed(imported, tmp_path):
    (tmp_path / "slurmdbd.conf").symlink_to("nowhere")
    found = imported({"slurm.conf": START + REST}, ".", folder=tmp_path)
    assert (found.code, "slurmdbd.conf: it cannot be read" in found.said) == (0, True)
    assert imported({}, "slurm.conf", "slurmdbd.conf", folder=tmp_path, into="second").code == 3
    (tmp_path / "gres.conf").symlink_to("lost")
    assert imported({}, ".", folder=tmp_path, into="third").code == 3


def test_nothing_false_is_said_of_slurms_other_files(imported):
    others = {"plugstack.conf": "include plugstack.conf.d/*", "job_container.conf": "NodeName=n1 BasePath=/tmp"}
    said = imported({"slurm.conf": START + REST, **others}).said
    assert "job_container.conf: no Include names it, so it is not part of slurm.conf." in said
    assert "does not accept *" not in said


def test_a_folder_inside_an_inventory_is_refused(imported):
    """Ansible would read its hosts from there, but not their variables."""
    found = imported({"a": START + REST, "inventory/hosts.ini": "# none"}, "a", into="inventory/site")
    assert (found.code, found.out.exists()) == (3, False)
    assert "--into inventory," in found.said
