"""What site.yml leaves on every host."""

import re
import secrets

import pytest


def start_times(node, names):
    units = "munge slurmctld slurmd slurmdbd mariadb chrony 'prometheus*' 'gpufleet*.service'"
    return {name: node(name).check_output(f"systemctl show -p Id -p InvocationID {units} | sort") for name in names}


def test_a_second_run_changes_nothing_and_restarts_nothing(lab, node, assert_unchanged):
    before = start_times(node, lab.nodes)
    assert all(re.search(r"^InvocationID=\w+", shown, re.MULTILINE) for shown in before.values())
    assert_unchanged(lab.play("playbooks/site.yml"), lab.nodes)
    assert start_times(node, lab.nodes) == before


def test_a_dry_run_on_one_host_shows_the_change_and_makes_none(lab, node):
    users = {"base_users": [{"name": "user3", "uid": 2003}]}
    run = lab.play("playbooks/site.yml", "--check", "--diff", "--limit", "gpu2", variables=users)
    assert run.returncode == 0, run.stdout
    assert "useradd --uid 2003" in run.stdout
    assert not node("gpu2").user("user3").exists


def test_an_admin_whose_sudo_asks_for_a_password_can_run_it(lab, node, assert_unchanged):
    hosts, password = [node("ctl"), node("gpu2")], secrets.token_hex()
    add_admin = (
        "useradd --uid 2900 --groups sudo --home-dir /var/lib/admin1 --create-home admin1 && "
        f"echo admin1:{password} | chpasswd && install -D -m 644 /srv/lab/keys/root.pub ~admin1/.ssh/authorized_keys"
    )
    try:
        for host in hosts:
            host.check_output(add_admin)
        login = {"ansible_user": "admin1", "ansible_become_password": password}
        run = lab.play("playbooks/site.yml", "--tags=base,slurm", "--skip-tags=command", "-l", "gpu2", variables=login)
    finally:
        for host in hosts:
            host.run("userdel --force --remove admin1")
    assert_unchanged(run, ["gpu2"])


def test_users_have_the_same_ids_and_share_a_folder(lab, node):
    assert {node(name).check_output("id user1") for name in lab.nodes} == {
        "uid=2001(user1) gid=2001(user1) groups=2001(user1),3000(research)"
    }
    assert node("gpu1").file("/home/shared").mode == 0o1777
    assert lab.as_user("user1", "echo hello >/home/shared/note").succeeded
    assert node("gpu1").file("/home/shared/note").content_string == "hello\n"
    assert lab.as_user("user2", "rm -f /home/shared/note").failed
    assert lab.as_user("user1", "rm /home/shared/note").succeeded


def test_a_host_with_a_home_of_its_own_is_refused(lab, node):
    node("gpu2").check_output("mount -t tmpfs local /home")
    try:
        run = lab.play("playbooks/base.yml", "--limit", "gpu2")
    finally:
        node("gpu2").check_output("umount /home")
    assert run.returncode != 0
    assert "/home is not the file system that the controller has" in " ".join(run.stdout.split())


def test_nodes_take_their_time_from_the_controller(node, eventually):
    eventually(lambda: re.search(r"^\^\* ctl ", node("login").check_output("chronyc sources"), re.MULTILINE))


@pytest.mark.thorough
def test_chrony_uses_its_new_servers_even_if_the_host_fails_later(lab, node):
    change = {"base_time_servers": ["ctl", "gpu1"], "base_users": [{"name": "user1", "uid": 2999}]}
    try:
        assert lab.play("playbooks/base.yml", "--limit", "login", variables=change).returncode != 0
        assert lab.addresses["gpu1"] in node("login").check_output("/usr/bin/chronyc -n sources")
    finally:
        assert lab.play("playbooks/base.yml", "--limit", "login").returncode == 0
