import re

import pytest

from gpufleet.common import process
from gpufleet.common.process import Output
from gpufleet.errors import UserError
from gpufleet.node_changes import retirement, selection
from gpufleet.slurm.host_roles import HostRoles

N1 = {"nodes": ["n1"], "check": False}


@pytest.mark.parametrize(
    ("named", "deleted", "message"),
    [
        ("", [], "Name the nodes"),
        ("n[1-", [], "is not a host list"),
        ("n1,m2", ["gpu-a"], "m2: Slurm has no such node"),
        ("gpu", [], "gpu: Slurm has no such node"),
        ("ctl", [], "head is Slurm's controller"),
        ("head", [], "head is Slurm's controller"),
        ("n[1-4]", ["gpu-a", "n2", "n3", "n4"], "all of the partition gpu"),
        ("n1", [], "still has gpu-a in the cluster"),
        ("n1", ["gpu-a", "n2"], "also lacks n2"),
    ],
)
def test_a_wrong_request_is_refused(cluster, named, deleted, message):
    with pytest.raises(UserError, match=re.escape(message)):
        retirement.plan(cluster.order(named, deleted))


def test_a_sites_own_slurm_may_have_nodes_that_the_inventory_lacks(cluster, monkeypatch):
    monkeypatch.setattr(selection, "installed_files", lambda: {"slurm.conf": "ClusterName=theirs"})
    assert retirement.plan(cluster.order("n1", ["gpu-a", "n2"]))["has"]["slurm"] is False
    with pytest.raises(UserError, match="which gpufleet did not write"):
        retirement.confirm(N1)


def test_the_host_is_reached_by_its_line_or_else_by_the_address_that_it_had(cluster):
    def target(request):
        return retirement.plan(request)["machines"][0]["target"]

    assert target(cluster.order("gpu-a", moved=["gpu-a"])) == "gpu-a"
    assert target(cluster.order("n1", deleted=["gpu-a"])) == "10.0.0.1"
    assert target(cluster.order("n2", deleted=["n2"])) == "n2"


def test_it_waits_for_jobs_and_a_second_run_changes_nothing(cluster):
    cluster.running = {"7": "n1", "8": "n2"}
    cluster.drain("n1", "fan is noisy")
    assert retirement.take_out({**N1, "check": True})["is_empty"] is False
    assert (cluster.nodes["n1"].reason, retirement.Machine.retired()) == ("fan is noisy", {})
    assert retirement.take_out(N1)["waiting_for"] == "jobs to end (7)"
    del cluster.running["7"]
    assert retirement.take_out(N1)["waiting_for"] == ""
    assert cluster.nodes["n1"].reason == "maintenance: being retired; before: fan is noisy"

    del cluster.nodes["n1"]
    assert retirement.plan(cluster.order("n1", ["gpu-a"]))["machines"][0]["target"] == "10.0.0.1"
    assert retirement.take_out(N1) == {"is_empty": True}
    assert retirement.confirm(N1) == {"msg": "retired"}


def test_a_waiting_job_that_slurm_would_end_stops_it_before_the_drain(cluster):
    cluster.waiting = "5|\n6|n[1-2]\n7_[1-9]|n1\n8|n10\n"
    with pytest.raises(UserError, match=re.escape("would cancel them: 6, 7_[1-9].")):
        retirement.take_out(N1)
    assert not cluster.nodes["n1"].is_drained


@pytest.mark.parametrize(
    ("member", "runs_jobs", "is_stopped"),
    [
        (HostRoles("rack1", ("n1",)), False, True),
        (HostRoles("rack1.site"), False, True),
        (HostRoles("rack1", ("n1",)), True, False),
        (HostRoles("rack1", ("n1",), is_controller=True), False, False),
        (HostRoles("rack1", ("n9",)), False, False),
        (HostRoles("fileserver"), False, False),
    ],
)
def test_daemons_are_stopped_only_on_the_empty_node_itself(member, runs_jobs, is_stopped, monkeypatch):
    orders = []

    def systemctl(argv, *_, **__):
        orders.extend(argv[3:])
        return Output(0, {"slurmd": "active", "munge": "enabled"}.get(argv[-1], "inactive"), "")

    monkeypatch.setattr(process, "run", systemctl)
    monkeypatch.setattr(HostRoles, "of_this_host", lambda: member)
    monkeypatch.setattr(retirement, "runs_jobs", lambda: runs_jobs)
    request = {"node": "n1", "host_name": "rack1", "units": ["absent", "slurmd", "munge"], "check": False}
    if is_stopped:
        assert retirement.stop_daemons(request)["changed"]
    else:
        with pytest.raises(UserError):
            retirement.stop_daemons(request)
    assert orders == (["slurmd", "munge"] if is_stopped else [])
