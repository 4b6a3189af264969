"""Files that older versions wrote. version_1/make.py made them with those versions' own code."""

import json
import shutil
from pathlib import Path

import pytest

from gpufleet.common.convert import to_json
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

FILES = Path(__file__).with_name("version_1")
PHASES = {
    "in-service": ["n1", "n9"],
    "drained": ["n2", "n7"],
    "held": ["n3", "n8"],
    "testing": ["n4"],
    "draining": ["n5"],
    "external": ["n6", "n11"],
    "waiting": ["n10"],
}


@pytest.fixture(params=["e7440a0", "5451751"])
def commit(request):
    return request.param


@pytest.fixture
def upgrade(cluster_of, commit):
    """A cluster whose service has just been started on the old files, and has not read Slurm yet."""

    def start(story="draining", before_start=lambda cluster: None):
        folder = FILES / f"{commit}-{story}"
        saved = json.loads((folder / "cluster.json").read_text())
        cluster = cluster_of(len(saved["slurm"]), **saved["settings"])
        cluster.now, cluster.old_files, cluster.old_result = saved["now"], folder, saved["after_a_restart"]
        for name, (state, flags, reason) in saved["slurm"].items():
            cluster.set(name, state=state, flags=frozenset(flags), reason=reason)
        for name in ("state.json", "audit.jsonl"):
            shutil.copy(folder / name, cluster.folder)
        before_start(cluster)
        cluster.restart()
        return cluster

    return start


def by_phase(cluster):
    phases = {}
    for name, node in cluster.status()["nodes"].items():
        phases.setdefault(node["phase"], []).append(name)
    return phases


@pytest.mark.parametrize("story", ["draining", "observing"])
def test_status_and_the_audit_log_are_what_the_old_version_would_give(upgrade, story):
    cluster = upgrade(story)
    old, new = cluster.old_result["status"], cluster.status()
    for name, node in old["nodes"].items():
        keys = node.keys() - {"findings"}  # their wording has changed
        assert {key: new["nodes"][name][key] for key in keys} == {key: node[key] for key in keys}
    assert (new["status"], new["cap_reached"]) == (old["status"], old["cap_reached"])
    assert (cluster.events, cluster.changes) == (cluster.old_result["events"], [])
    assert (cluster.folder / "audit.jsonl").read_bytes().startswith((cluster.old_files / "audit.jsonl").read_bytes())
    assert json.loads((cluster.folder / "state.json").read_text())["version"] == 3


def test_every_value_of_the_old_file_is_kept(upgrade):
    cluster = upgrade()
    cluster.controller.save()
    cluster.restart()
    for name, old in json.loads((cluster.old_files / "state.json").read_text())["nodes"].items():
        record = cluster.controller.state.records[name]
        drain = record.drain and {key: value for key, value in to_json(record.drain).items() if key != "kind"}
        lease = record.retest and {"borrower": record.retest.campaign, "until": record.retest.until}
        new = {**to_json(record), "drain": drain, "lease": lease, "waiting": to_json(record.waiting)}
        assert {key: new[key] for key in old} == old


def cut_the_last_event(characters):
    def cut(cluster):
        log = cluster.folder / "audit.jsonl"
        *lines, last = log.read_text().splitlines(keepends=True)
        log.write_text("".join(lines) + last[:characters])

    return cut


def move_the_state_into_memory(cluster):
    (cluster.folder / "state.json").rename(cluster.memory_folder / "state.json")


def start_once_without_slurm(cluster):
    cluster.restart()
    cluster.slurm_is_up = False
    cluster.wait()
    cluster.slurm_is_up = True


@pytest.mark.parametrize(
    "before_start",
    [
        lambda _: None,
        cut_the_last_event(0),
        cut_the_last_event(30),
        move_the_state_into_memory,
        start_once_without_slurm,
    ],
)
def test_each_node_gets_its_phase_and_no_event_is_repeated_or_dropped(upgrade, before_start):
    cluster = upgrade(before_start=before_start)
    for _ in range(2):
        assert by_phase(cluster) == PHASES
        assert cluster.events == cluster.old_result["events"]
        assert [event.number for event in cluster.audit_log] == list(range(1, len(cluster.events) + 1))
        cluster.restart()


def test_each_node_goes_on_from_where_it_was(upgrade):
    cluster = upgrade()
    cluster.wait()
    known = len(cluster.events)
    cluster.drain("n9", cluster.nodes["n2"].reason)  # Slurm carries out the request that had timed out
    cluster.set("n5", state="IDLE")
    cluster.resume("n6")
    cluster.wait(200)
    for name in ("n10", "n2", "n3"):
        cluster.check(name, times=3)
    cluster.check("n7", times=3, cleared_at=cluster.report("n7", "remap")["at"])
    cluster.check("n1", "xid79")
    assert [(event.node, event.event, to_json(event.phase)) for event in cluster.audit_log[known:]] == [
        ("n5", "drained", "drained"),
        ("n6", "back-in-service", "in-service"),
        ("n9", "drain", "drained"),
        ("n4", "take-back", "drained"),
        ("n10", "drain-cancelled", "in-service"),
        ("", "cap-cleared", None),
        ("n2", "resume", "in-service"),
        ("n7", "resume", "in-service"),
        ("n1", "drain", "drained"),
        ("n1", "hold", "held"),  # its third drain
    ]


def test_a_drained_node_that_slurm_lacks_at_the_upgrade_is_not_logged_as_drained_again(upgrade):
    cluster = upgrade(before_start=lambda cluster: cluster.nodes.pop("n2"))
    cluster.wait()
    cluster.benchmark(bad=["n2"])
    assert cluster.events == [*cluster.old_result["events"], "benchmark-failed n2"]


@pytest.mark.parametrize("commit", ["5451751"])
def test_a_sleeping_nodes_drain_is_put_back_if_slurm_dropped_it_during_the_upgrade(upgrade):
    cluster = upgrade()
    cluster.set("n11", state="DOWN", flags=frozenset({"POWERED_DOWN"}), reason="ResumeTimeout reached")
    cluster.wait()
    assert (cluster.nodes["n11"].reason, cluster.events[-1]) == ("new fan", "restore n11")


def test_a_damaged_old_file_is_refused(upgrade):
    cluster = upgrade()
    path = cluster.folder / "state.json"
    path.write_text(path.read_text().replace('"borrower"', '"x"'))
    with pytest.raises(UserError, match=r"state\.json: damaged.*'borrower' is missing"):
        cluster.controller.store.load(cluster.settings, 0)


@pytest.mark.parametrize(("version", "steps"), [(1, [1, 2]), (2, [2]), (3, [])])
def test_a_file_goes_through_each_later_migration_in_order(tmp_path, version, steps):
    migrations = {old: lambda document, old=old: {"steps": [*document["steps"], old]} for old in (2, 1)}
    Format("example", version).save(tmp_path / "file", {"steps": []})
    assert Format("example", 3, migrations).load(tmp_path / "file", lambda document: document["steps"]) == steps
