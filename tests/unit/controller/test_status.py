import json
from types import SimpleNamespace

import pytest

from gpufleet.cli.main import main
from gpufleet.controller import slurmdbd
from gpufleet.controller.status_text import cluster_text, node_text
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client
from gpufleet.slurm import running_config
from gpufleet.slurm.command import SlurmError


def test_the_text_for_a_whole_cluster(cluster_of):
    cluster = cluster_of(9, cap="2")
    cluster.drain("n6", "new\x1b[2J\ncables")
    for name in ("n1", "n2", "n3", "n6"):
        cluster.report(name)
    cluster.check("n4", "remap")
    cluster.check("n5", "remap")
    cluster.check("n7", "xid79", "xid13")
    lines = [" ".join(line.split()) for line in cluster_text(cluster.status()).splitlines()]
    assert lines == [
        "ok n[1-3] 3 nodes",
        "ok n6 1 node external, not by gpufleet: new [2J cables",
        "unknown n[8-9] no report since gpufleet-controller started"
        " next: check the node and its gpufleet-agent service",
        "fail n[4-5] GPU 1: row remap failed drained, held next: repair, then gpufleet release n[4-5]",
        "fail n7 Xid 79: GPU 3 has fallen off the bus (and 1 more) waiting, not drained: cap reached"
        " next: drain it by hand, then reboot",
        "The drain cap is reached, so faulty nodes are in service. Look for a cause that they share.",
    ]


def test_a_node_shows_its_evidence_to_root_alone_and_its_history_to_all(cluster):
    cluster.check("n1", "xid79")
    for_root, for_user = (node_text(cluster.status("n1", uid)) for uid in (0, 1000))
    assert "name=secret" in for_root
    assert "secret" not in for_user + json.dumps(cluster.status(uid=1000))
    assert "drain   drained   gpufleet: Xid 79" in for_user


@pytest.mark.parametrize(
    ("state", "flags", "reason", "advice"),
    [
        ("DOWN", {"NOT_RESPONDING"}, "Not responding", "its slurmd service"),
        ("IDLE", {"NOT_RESPONDING"}, "", "its slurmd service"),
        ("IDLE", {"DRAIN", "INVALID_REG"}, "Low CPUs", "slurmd -C"),
        ("IDLE", {"DRAIN"}, "Kill task failed", "reboot"),
        ("IDLE", {"DRAIN"}, "Prolog error", "scontrol update NodeName=n[1-2] State=RESUME"),
    ],
)
def test_a_node_that_slurm_took_out_warns_with_the_next_step(cluster_of, state, flags, reason, advice):
    cluster = cluster_of(2)
    for name in cluster.nodes:
        cluster.set(name, state=state, flags=frozenset(flags), reason=reason)
        cluster.check(name)
    (line,) = cluster_text(cluster.status()).splitlines()
    assert line.startswith("warn")
    assert reason in line
    assert advice in line.partition("next: ")[2]
    assert cluster.changes == []


def test_a_jobs_error_does_not_hide_how_to_get_the_node_back(cluster):
    cluster.set("n1", flags=frozenset({"DRAIN"}), reason="Epilog error")
    cluster.check("n1", "xid13")
    assert cluster.status()["nodes"]["n1"]["next"].endswith("State=RESUME")


def test_a_stale_report_is_unknown(cluster):
    cluster.check("n1")
    assert cluster.status("n1")["status"] == "ok"
    cluster.wait(301)
    assert cluster.status("n1")["status"] == "unknown"
    assert cluster.metrics['gpufleet_node_status{slurm_node="n1"}'] == 3


def test_no_nodes_or_no_slurm_is_not_ok(cluster_of):
    assert cluster_of(0).status()["status"] == "unknown"
    cluster = cluster_of(1)
    cluster.check("n1")
    cluster.slurm_is_up = False
    assert cluster.status()["status"] == "unknown"


def test_a_held_node_that_passes_asks_for_its_release(cluster):
    cluster.check("n1", "remap")
    cluster.check("n1")
    node = cluster.status()["nodes"]["n1"]
    assert (node["status"], node["drain"], node["next"]) == ("warn", "gpufleet", "gpufleet release n1")


@pytest.mark.parametrize(
    ("faults", "why", "cause"),
    [
        (["remap"], "the fault needs a repair", "row remap failed"),
        (["xid79"] * 3, "drained 3 times in 30 days", "Xid 79"),
    ],
)
def test_any_user_sees_why_a_node_is_held_and_what_ends_the_hold(cluster, faults, why, cause):
    for fault in faults:
        cluster.check("n1", fault)
        cluster.check("n1", times=3)
    lines = [" ".join(line.split()) for line in node_text(cluster.status("n1", uid=1000)).splitlines()]
    assert lines[1].startswith("phase held. gpufleet has drained it, and does not resume it until an admin runs")
    assert lines[2] == f"held because {why}"
    assert cause in next(line for line in lines if line.startswith("reason"))
    assert "next gpufleet release n1" in lines
    assert lines[-1].endswith(f"hold held {why}")
    assert f"held: {why}" in cluster_text(cluster.status())


@pytest.mark.parametrize(
    ("storage", "is_down", "status"), [("slurmdbd", True, "warn"), ("slurmdbd", False, "ok"), ("none", True, "ok")]
)
def test_a_cluster_whose_slurmdbd_is_down_is_not_ok(cluster_of, monkeypatch, storage, is_down, status):
    def sacctmgr(*_):
        if is_down:
            raise SlurmError("Connection refused")

    monkeypatch.setattr(
        running_config, "run_slurm", lambda *_: f"AccountingStorageType   = accounting_storage/{storage}\n"
    )
    monkeypatch.setattr(slurmdbd, "run_slurm", sacctmgr)
    cluster = cluster_of(1)
    cluster.check("n1")
    cluster.controller.slurmdbd.warning = "from an earlier outage"
    cluster.controller.slurmdbd.check()
    shown = cluster.status()
    assert (shown["status"], shown["problem"], cluster.status("n1")["status"]) == (status, None, "ok")
    assert ("systemctl status slurmdbd" in cluster_text(shown)) == (status == "warn")


def test_a_service_that_is_older_than_the_command_is_named(monkeypatch, capsys, repository):
    saved = json.loads((repository / "tests/unit/controller/version_1/e7440a0-draining/cluster.json").read_text())
    old_service = SimpleNamespace(status=lambda node: saved["after_a_restart"]["status"])
    monkeypatch.setattr(Client, "of_this_cluster", lambda: old_service)
    assert main(["status"]) == 3
    assert "older than this command" in capsys.readouterr().err


def test_a_name_that_slurm_does_not_know_is_shown_and_breaks_no_metric(cluster):
    cluster.check('n"1\n\\')
    assert cluster.metrics['gpufleet_node_status{slurm_node="n\\"1\\n\\\\"}'] == 3


def test_a_release_with_one_wrong_name_releases_nothing(cluster):
    cluster.check("n1", "remap")
    with pytest.raises(UserError, match="n99: no such node"):
        cluster.ask("release", nodes=["n1", "n99"], by="admin", skip_benchmark=False)
    assert cluster.status()["nodes"]["n1"]["hold"]


@pytest.mark.parametrize("request_name", ["report", "release", "benchmark", "borrow", "give-back"])
def test_an_ordinary_user_may_only_look(cluster, request_name):
    with pytest.raises(UserError, match="only root"):
        cluster.ask(request_name, uid=1000)


@pytest.mark.parametrize(
    ("request_name", "arguments"),
    [("dance", {}), ("report", {"node": "n1"}), ("benchmark", {"bad": [], "passed": []}), ("status", {"node": []})],
)
def test_a_malformed_request_gets_an_error(cluster, request_name, arguments):
    with pytest.raises(UserError, match="not understood"):
        cluster.ask(request_name, **arguments)
