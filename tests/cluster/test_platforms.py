"""What real sites' systems bring, on the lab's own hosts."""

import pytest

SRUN = "timeout 60 srun --time=1 --gres=gpu:1 --nodelist=gpu2"
FIREWALLS = {
    "firewalld": ("systemctl start firewalld", "systemctl stop firewalld; rm -rf /etc/firewalld"),
    "ufw": ("ufw allow 22/tcp && ufw --force enable", "ufw disable"),
}


def said(done):
    return " ".join(done.stdout.split())


def test_a_step_starts_with_pmix(lab):
    done = lab.as_user("user1", f"{SRUN} --mpi=pmix printenv PMIX_RANK")
    assert done.stdout == "0\n", done.stderr


def test_mariadb_has_no_snapshot_isolation(node):
    shown = node("ctl").check_output("mariadb --skip-column-names -e \"SHOW VARIABLES LIKE 'innodb_snapshot_iso%'\"")
    assert shown.split()[1:] in ([], ["OFF"])


@pytest.mark.thorough
@pytest.mark.parametrize("name", FIREWALLS)
def test_each_playbook_opens_its_own_ports(lab, node, assert_unchanged, name):
    login, (start, stop) = node("login"), FIREWALLS[name]
    scrape = "timeout 5 bash -c ': </dev/tcp/login/9100'"
    login.check_output(f"DEBIAN_FRONTEND=noninteractive apt-get install --yes {name}")
    try:
        login.check_output(start)
        assert node("ctl").run(scrape).failed
        for playbook in ("playbooks/slurm.yml", "playbooks/monitoring.yml"):
            done = lab.play(playbook, "--limit=login")
            assert done.returncode == 0, done.stdout
            assert_unchanged(lab.play(playbook, "--limit=login"), ["login"])
        assert lab.as_user("user1", f"{SRUN} hostname").stdout == "gpu2\n"
        assert node("ctl").run(scrape).succeeded
    finally:
        login.check_output(f"{stop}; DEBIAN_FRONTEND=noninteractive apt-get purge --yes {name}; nft flush ruleset")


@pytest.mark.thorough
def test_slurm_is_refused_behind_rules_that_it_cannot_change(lab, node):
    chain = "chain input { type filter hook input priority 0; tcp dport 60001-63000 drop; }"
    node("login").check_output(f"nft 'table inet site {{ {chain}; }}'")
    try:
        done = lab.play("playbooks/slurm.yml", "--limit=login")
    finally:
        node("login").check_output("nft delete table inet site")
    assert done.returncode != 0
    assert "login: nftables (chain inet site input) keeps the cluster's other hosts from 60001-63000/tcp" in said(done)


@pytest.mark.thorough
def test_pam_slurm_adopt_is_refused_under_selinux(lab, node):
    stand_in = "/usr/local/sbin/getenforce"
    node("gpu2").check_output(f"printf '#!/bin/sh\\necho Enforcing\\n' >{stand_in} && chmod 755 {stand_in}")
    try:
        done = lab.play("playbooks/slurm.yml", "--limit=gpu2")
    finally:
        node("gpu2").check_output(f"rm {stand_in}")
    assert done.returncode != 0
    assert "gpu2: SELinux would keep sshd from asking slurmd" in said(done)
