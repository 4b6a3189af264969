import pytest

OURS = "gpufleet: Xid 79: GPU 3 has fallen off the bus; next: reboot"
DRAIN = frozenset({"DRAIN"})
DAY_S = 86400


def test_a_hard_fault_drains_at_once_and_three_passes_resume(cluster):
    cluster.check("n1", "xid79")
    assert cluster.nodes["n1"].reason == OURS
    cluster.check("n1", times=2)
    assert cluster.drained == {"n1"}
    cluster.check("n1")
    assert cluster.events == ["drain n1", "resume n1"]
    assert cluster.changes == [("drain", "n1"), ("resume", "n1")]


@pytest.mark.parametrize("finding", ["xid13", "hang"])
def test_a_warning_or_an_unknown_never_drains(cluster, finding):
    cluster.check("n1", finding, times=5)
    assert cluster.changes == []


def test_a_soft_fault_drains_only_when_it_repeats_in_a_row(cluster):
    for findings in (["disk"], ["disk"], [], ["disk"], ["disk"]):
        cluster.check("n1", *findings)
    assert cluster.changes == []
    cluster.check("n1", "disk")
    assert cluster.drained == {"n1"}


def test_one_run_of_the_checks_counts_once_however_often_it_is_reported(cluster):
    cluster.check("n1", "disk", times=5, checked_at=1)
    cluster.check("n2", "xid79")
    cluster.check("n2", times=5, checked_at=2)
    assert cluster.drained == {"n2"}


@pytest.mark.parametrize("setback", ["xid79", "disk", "hang", "silence"])
def test_passes_must_be_in_a_row(cluster, setback):
    cluster.check("n1", "xid79")
    cluster.check("n1", times=2)
    cluster.wait(301) if setback == "silence" else cluster.check("n1", setback)
    cluster.check("n1", times=2)
    assert cluster.drained == {"n1"}
    cluster.check("n1", "xid13")
    assert cluster.drained == set()


@pytest.mark.parametrize("faults", [["remap"], ["xid79", "remap"]])
def test_a_repair_holds_the_node_until_it_is_released(cluster, faults):
    for fault in faults:
        cluster.check("n1", fault)
    cluster.check("n1", times=5)
    assert cluster.nodes["n1"].reason == "gpufleet: GPU 1: row remap failed; next: repair, then gpufleet release n1"
    cluster.release("n1")
    assert cluster.drained == set()


def test_a_release_has_the_node_clear_its_log_and_a_lasting_fault_is_held_again(cluster):
    cluster.check("n1", "remap", log_position="boot:7")
    cluster.release("n1")
    clearance = cluster.report("n1", "remap")
    assert clearance["log_position"] == "boot:7"
    assert cluster.status()["nodes"]["n1"]["hold"] is None
    cluster.check("n1", "remap", cleared_at=clearance["at"])
    cluster.check("n1", times=5)
    assert cluster.drained == {"n1"}
    assert cluster.report("n1") is None


def test_a_release_covers_nothing_that_was_not_reported(cluster):
    cluster.check("n1", "remap", log_position="old boot")
    cluster.restart()
    cluster.wait()
    cluster.release("n1")
    cluster.release("n2")
    assert cluster.report("n1", "xid79", log_position="new boot")["log_position"] == "old boot"
    assert cluster.report("n2", "xid79") is None


@pytest.mark.parametrize(("gap_days", "drained"), [(14, {"n1"}), (16, set())])
def test_the_third_drain_in_thirty_days_holds(cluster, gap_days, drained):
    for _ in range(3):
        cluster.wait(gap_days * DAY_S)
        cluster.check("n1", "xid79")
        cluster.check("n1", times=3)
    assert cluster.drained == drained
    assert cluster.events.count("drain n1") == 3


def test_observing_changes_nothing_and_says_once_what_it_would_do(cluster_of):
    cluster = cluster_of(5, drain=False)
    cluster.check("n1", "xid79", times=2)
    cluster.restart()
    cluster.wait()
    cluster.check("n1", "xid79")
    assert (cluster.changes, cluster.events) == ([], ["would-drain n1"])
    cluster.restart(drain=True)
    cluster.check("n1", "xid79")
    cluster.restart(drain=False)
    cluster.check("n1", times=4)
    assert cluster.changes == [("drain", "n1")]


@pytest.mark.parametrize(
    "theirs",
    [
        {"flags": DRAIN, "reason": "cables"},
        {"flags": DRAIN, "reason": OURS},
        {"state": "DOWN", "reason": "Not responding"},
        {"flags": frozenset({"FAIL"}), "reason": "psu"},
    ],
)
def test_a_drain_that_we_did_not_make_is_never_touched(cluster, theirs):
    cluster.set("n1", **theirs)
    cluster.check("n1", "remap", times=2)
    assert "not gpufleet's" in cluster.release("n1")
    cluster.check("n1", times=5, cleared_at=cluster.now)
    assert cluster.changes == []


@pytest.mark.parametrize("reason", ["mine now", f"{OURS} KEEP IT OUT", "Kill task failed, mine now"])
def test_a_person_who_rewrites_our_reason_takes_the_drain_over(cluster, reason):
    cluster.check("n1", "xid79")
    cluster.check("n1", times=2)
    cluster.set("n1", reason=reason)
    cluster.check("n1", times=2)
    cluster.check("n1", "remap")
    assert cluster.nodes["n1"].reason == reason
    assert cluster.events == ["drain n1", "taken-over n1"]


def test_our_drain_stays_ours_through_a_reboot_and_waits_for_its_end(cluster):
    cluster.check("n1", "xid79")
    cluster.set("n1", state="DOWN", flags=DRAIN | {"REBOOT_ISSUED"}, reason=f"{OURS} : reboot issued")
    cluster.check("n1", times=4)
    assert cluster.drained == {"n1"}
    cluster.set("n1", flags=DRAIN)
    cluster.wait()
    assert cluster.nodes["n1"].is_usable


def test_a_persons_resume_is_a_release_of_what_was_logged_before_it(cluster):
    cluster.check("n1", "remap", log_position="before")
    cluster.set("n1", flags=frozenset(), reason="")
    cluster.check("n1", "remap", times=2, log_position="after")
    clearance = cluster.report("n1", "remap")
    assert (cluster.drained, clearance["log_position"]) == (set(), "before")
    cluster.check("n1", "xid79", cleared_at=clearance["at"])
    assert cluster.events == ["drain n1", "hold n1", "resumed-by-other n1", "drain n1"]


def test_a_reboot_that_resumes_discards_older_reports_and_clears_no_new_fault(cluster):
    cluster.check("n1", "xid79")
    cluster.set("n1", flags=frozenset(), reason="", booted_at=int(cluster.now) + 5)
    cluster.wait(10)
    assert cluster.drained == set()
    cluster.check("n1", "xid79")
    assert cluster.drained == {"n1"}


def test_a_verdict_waits_for_slurm_unless_it_goes_stale(cluster_of):
    cluster = cluster_of(20)
    cluster.slurm_is_up = False
    cluster.check("n1", "xid79")
    cluster.wait(300)
    cluster.check("n2", "xid79")
    assert cluster.metrics["gpufleet_controller_ok"] == 0
    cluster.slurm_is_up = True
    cluster.wait()
    assert cluster.drained == {"n2"}


def test_a_report_that_arrives_after_a_newer_one_is_ignored(cluster):
    cluster.report("n1")
    cluster.report("n1", "xid79", sent_at=cluster.now - 60)
    cluster.wait()
    assert cluster.changes == []


@pytest.mark.parametrize(("findings", "drained"), [((), set()), (("disk",), {"n1"})])
def test_a_soft_fault_from_a_persons_work_on_the_node_must_be_seen_again(cluster, findings, drained):
    cluster.drain("n1", "rolling maintenance: slurmd")
    cluster.check("n1", "disk", times=5)
    cluster.resume("n1")
    cluster.wait()
    assert cluster.drained == set()
    cluster.check("n1", *findings)
    assert cluster.drained == drained
