import time

import pytest

from gpufleet.common import systemd
from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup import pmix, requirements

FIT = {
    "parts": ["client", "node"],
    "release": [22, 5],
    "package_trouble": "",
    "pam_package_trouble": "",
    "selinux_blocks_adoption": False,
    "closed_ports": {},
}
ALL_BUT_SSH = [[0, 21], [23, 65535]]


def refusals(conf="SrunPortRange=60001-63000", guarded=(), **facts):
    hosts = {"a1": {**FIT, **facts}, "a2": {**FIT, **facts}, "b1": FIT}
    return "\n".join(requirements.refusals(hosts, parse(conf), guarded))


def test_fit_hosts_pass_also_while_their_release_is_not_known():
    assert refusals() == refusals(release=[]) == refusals(release=[25, 5]) == ""


def test_the_slurm_of_ubuntu_22_04_is_refused():
    assert refusals(release=[21, 8]).startswith("a[1-2]: Slurm is 21.08 here, and gpufleet's configuration needs 22.05")


def test_a_missing_package_counts_where_it_would_be_installed():
    assert refusals(package_trouble="No EPEL.") == "a[1-2]: No EPEL."
    assert refusals(pam_package_trouble="No EPEL.", guarded=["a2"]) == "a2: No EPEL."


def test_selinux_is_refused_only_with_pam_slurm_adopt():
    assert refusals(selinux_blocks_adoption=True) == ""
    assert refusals(selinux_blocks_adoption=True, guarded=["a1"]).startswith("a1: SELinux would keep sshd")


@pytest.mark.parametrize(
    ("mode", "at_boot", "module", "blocks"),
    [
        ("Enforcing", "enforcing", "ssh", True),
        ("Enforcing", "enforcing", "pam_slurm_adopt", False),
        ("Permissive", "enforcing", "ssh", True),
        ("Permissive", "permissive", "ssh", False),
        ("Disabled", "enforcing", "ssh", False),
    ],
)
def test_selinux_blocks_now_or_after_a_reboot_unless_it_has_a_policy(
    tmp_path, monkeypatch, mode, at_boot, module, blocks
):
    for name, answer in (("getenforce", mode), ("semodule", module)):
        (tmp_path / name).write_text(f"#!/bin/sh\necho {answer}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "config").write_text(f"# SELINUX=enforcing\nSELINUX={at_boot}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(requirements, "_SELINUX_CONFIG", tmp_path / "config")
    assert requirements._selinux_blocks_adoption() == blocks


def test_the_ports_are_those_of_slurm_conf():
    conf = parse("SlurmctldPort=7000-7003\nSlurmdPort=7010\nNodeName=a1 Port=7011\nAccountingStoragePort=7020\n")
    assert requirements.ports_of("ctl", ["client", "controller", "database"], conf) == ["7000-7003/tcp", "7020/tcp"]
    assert [requirements.ports_of(name, ["node"], conf) for name in ("a1", "a2")] == [["7011/tcp"], ["7010/tcp"]]
    assert requirements.ports_of("login", ["client"], parse("SrunPortRange=50000-50100")) == ["50000-50100/tcp"]


def test_a_firewall_is_refused_only_if_it_closes_a_port_and_cannot_be_opened():
    assert refusals(closed_ports={"ufw": ALL_BUT_SSH, "iptables": [[3306, 3306]]}) == ""
    assert "iptables keeps the cluster's other hosts from 6818/tcp, 60001-63000/tcp" in refusals(
        closed_ports={"iptables": ALL_BUT_SSH}
    )


def test_without_a_range_for_srun_a_closed_firewall_is_refused():
    assert "Without SrunPortRange" in refusals("", closed_ports={"firewalld": ALL_BUT_SSH})
    assert refusals("", closed_ports={"iptables": [[50000, 50010]]}) == ""


@pytest.mark.parametrize(("version", "library"), [("22.05.8-4+deb12u3", "libpmix-dev"), ("23.11.4-1.2", "libpmix2")])
def test_debians_slurm_gets_the_pmix_that_its_release_opens(version, library):
    assert pmix.packages_for({"slurm-wlm-basic-plugins": version}) == [library]
    assert pmix.packages_for({"slurm": version}) == []


@pytest.mark.parametrize(
    ("started_s", "loaded", "restarts"), [(-5, "/libc.so", True), (-5, "/libpmix.so", False), (5, "/libc.so", False)]
)
def test_slurmd_is_restarted_once_for_a_library_that_came_after_it(tmp_path, monkeypatch, started_s, loaded, restarts):
    (tmp_path / "x86_64-linux-gnu/pmix2/lib/libpmix.so").mkdir(parents=True)
    started = int((time.monotonic() + started_s) * 1e6)
    monkeypatch.setattr(pmix, "_LIBRARIES", tmp_path)
    monkeypatch.setattr(systemd, "property_of", lambda *_: str(started))
    monkeypatch.setattr(pmix, "text_of", lambda _: loaded)
    assert pmix.slurmd_needs_restart() == restarts


def test_benchmarks_are_refused_where_slurmd_runs_without_pmix(monkeypatch):
    monkeypatch.setattr(systemd, "property_of", lambda *_: "4711")
    monkeypatch.setattr(pmix, "text_of", lambda _: "7f00-7f01 r-xp /usr/lib/libpmix.so.2.6.2\n")
    assert pmix.require({}) == {}
    monkeypatch.setattr(pmix, "text_of", lambda _: "7f00-7f01 r-xp /usr/lib/libc.so.6\n")
    with pytest.raises(UserError, match="slurmd has not loaded PMIx"):
        pmix.require({})
