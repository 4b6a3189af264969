from dataclasses import asdict

import pytest

from gpufleet.base import names
from gpufleet.base.names import Names
from gpufleet.common.process import Output
from gpufleet.errors import UserError
from gpufleet.slurm import host_roles
from gpufleet.slurm.host_roles import HostRoles


def plain(name, address):
    return Names(name, name, address=address)


def test_only_hosts_with_an_address_of_their_own_are_listed():
    addresses = {
        "n10": "10.0.0.10",
        "n2.site": "10.0.0.2",
        "dns": "dns.site",
        "here": "127.0.0.1",
        "10.0.0.3": "10.0.0.3",
    }
    assert names.hosts_lines([plain(*entry) for entry in addresses.items()]) == "10.0.0.2 n2.site n2\n10.0.0.10 n10"


def test_a_hosts_own_name_comes_first_and_no_alias_hides_anothers():
    hosts = [
        Names("gpu-a", "n1", address="10.0.0.1"),
        Names("n2.site", "n2", address="10.0.0.2"),
        Names("n1", "n3", address="10.0.0.3"),
        Names("10.0.0.4", "n4", address="10.0.0.4"),
        Names("n5", "n5", "rack5", "10.0.0.5"),
    ]
    assert names.hosts_lines(hosts).splitlines() == [
        *("10.0.0.1 n1 gpu-a", "10.0.0.2 n2.site n2", "10.0.0.3 n3", "10.0.0.4 n4", "10.0.0.5 rack5 n5"),
    ]


def test_a_node_that_left_the_inventory_keeps_its_address_until_it_leaves_slurm(tmp_path, monkeypatch):
    hosts = tmp_path / "hosts"
    before = [Names("alias", "stays", address="10.0.0.1"), plain("busy.site", "10.0.0.2"), plain("gone", "10.0.0.3")]
    hosts.write_text(f"# BEGIN gpufleet\n{names.hosts_lines(before)}\n# END gpufleet\n10.0.0.4 other\n")
    monkeypatch.setattr(names, "HOSTS_FILE", hosts)
    monkeypatch.setattr(names, "installed_files", lambda: {"slurm.conf": "NodeName=stays,busy,other CPUs=1\n"})
    assert names.departed_nodes({"names": ["stays"]}) == {"busy.site": "10.0.0.2"}
    monkeypatch.setattr(names, "installed_files", dict)
    assert names.departed_nodes({"names": ["stays"]}) == {}


@pytest.fixture
def new_name(monkeypatch):
    def ask(wanted, member, runs_jobs=False):
        monkeypatch.setattr(HostRoles, "of_this_host", lambda: member)
        monkeypatch.setattr(names, "runs_jobs", lambda: runs_jobs)
        return names.new_host_name(asdict(wanted))["name"]

    return ask


@pytest.mark.parametrize(
    ("wanted", "member", "name"),
    [
        (Names("a1", "a1"), HostRoles("localhost"), "a1"),
        (Names("gpu-a", "node5"), HostRoles("localhost"), "node5"),
        (Names("node5.site", "node5"), HostRoles("localhost"), "node5.site"),
        (Names("gpu-a", "node5", "rack5"), HostRoles("localhost"), "rack5"),
        (Names("gpu-a", "node5"), HostRoles("node5.site", ("node5",)), ""),
        pytest.param(Names("node5", "node5"), HostRoles("rack5", ("node5",)), "", id="NodeHostname in slurm.conf"),
    ],
)
def test_a_host_is_named_as_slurm_will_look_for_it(new_name, wanted, member, name):
    assert new_name(wanted, member) == name


@pytest.mark.parametrize(
    ("wanted", "member", "runs_jobs", "line"),
    [
        (Names("gpu-a", "gpu-a"), HostRoles("node5", ("node5",)), False, "slurm_node_name=node5$"),
        (Names("gpu-a", "gpu-a"), HostRoles("rack5", ("node5",)), False, "slurm_node_name=node5$"),
        (Names("head", "head"), HostRoles("ctl.site", is_controller=True), False, "slurm_node_name=ctl$"),
        (Names("gpu-a", "gpu-a"), HostRoles("node5", runs_slurmd=True), False, "slurm_node_name=node5$"),
        (Names("gpu-a", "gpu-a"), HostRoles("node5"), True, "slurm_node_name=node5$"),
        (Names("node5", "node5", "rack6"), HostRoles("rack5", ("node5",)), False, "NodeHostname: rack5"),
    ],
)
def test_a_member_of_a_cluster_is_never_renamed(new_name, wanted, member, runs_jobs, line):
    with pytest.raises(UserError, match=line):
        new_name(wanted, member, runs_jobs)


def test_full_domain_names_get_one_line_for_all_hosts():
    with pytest.raises(UserError, match=r'slurm_node_name: "{{ inventory_hostname_short }}"'):
        names.refuse_another_name(Names("node5.site", "node5.site"), HostRoles("node5", ("node5",)))


@pytest.mark.parametrize(
    ("process", "enabled", "aliases", "nodes"),
    [
        ("/usr/sbin/slurmd -D -s", "disabled", "n5\n", ("n5",)),
        ("slurmd -D -N stated", "enabled", "n5\n", ("stated",)),
        ("slurmd -DNstated", "enabled", "n5\n", ("stated",)),
        pytest.param("less slurmd", "enabled", "n5\n", ("n5",), id="down for the moment"),
        pytest.param("less slurmd", "enabled", "", (), id="only installed"),
        pytest.param("less slurmd", "disabled", "n5\n", (), id="retired, with its old slurm.conf"),
    ],
)
def test_a_host_is_the_node_that_its_slurmd_stands_for(process, enabled, aliases, nodes, tmp_path, monkeypatch):
    (tmp_path / "7").mkdir()
    (tmp_path / "7/cmdline").write_text(process.replace(" ", "\0") + "\0")
    answers = {"is-enabled": enabled, "show": aliases}
    monkeypatch.setattr(host_roles, "PROCESSES", tmp_path)
    monkeypatch.setattr(host_roles, "attempt_slurm", lambda *argv, timeout_s: Output(0, answers[argv[1]], ""))
    member = HostRoles.from_json(host_roles.ask({}))
    assert (member.nodes, member.is_member) == (nodes, bool(nodes))
