"""Which jobs are restarted, and how. A test named test_case_... comes from another system's bug tracker."""

from types import SimpleNamespace

import pytest

from gpufleet.controller.restarts import service
from gpufleet.findings import Action, Finding, Status

from .scheduler import RefusedError
from .site import PORT_DOWN, KilledError

RESTARTED = "job-hit job-requeued job-restarted"


def die():
    raise KilledError


def test_a_job_runs_again_on_good_nodes_ahead_of_a_full_queue(site):
    job = site.start()
    rival = site.slurm.submit(8, uid=2002, comment="", priority=900)
    site.xid79()
    assert site.seconds_until_next_run(job) < 10
    assert (job.hosts, rival.runs) == (["n2", "n3"], [])
    assert (site.story(), site.kept_logs, site.leftovers) == (RESTARTED, [("7", "n1")], [])


def test_a_job_that_has_just_crashed_of_the_fault_is_restarted_and_its_end_is_written_down(site):
    job = site.start()
    site.xid79()
    site.slurm.end(job, "FAILED", 134)
    assert site.seconds_until_next_run(job) < 10
    assert "exit code 134" in site.events()[0].detail


@pytest.mark.parametrize(
    ("dependency", "uid", "crashes", "story"),
    [
        ("singleton(unfulfilled)", 2001, True, "job-hit not-restarted"),
        ("afterok:5(unfulfilled)?afterany:7+10(unfulfilled)", 2001, True, "job-hit not-restarted"),
        ("afternotok:7(unfulfilled)", 2001, True, "job-hit not-restarted"),
        ("singleton(unfulfilled)", 2001, False, RESTARTED),
        ("afterany:7(unfulfilled)", 2002, True, RESTARTED),
        ("afterany:77(unfulfilled),afterok:7(unfulfilled)", 2001, True, RESTARTED),
    ],
)
def test_a_crashed_job_never_runs_beside_the_next_one_of_its_chain(site, dependency, uid, crashes, story):
    job = site.start()
    successor = site.slurm.submit(8, size=9, uid=uid, dependency=dependency)
    site.run(61, 61)
    site.xid79()
    if crashes:
        site.slurm.end(job, "FAILED", 134)
        successor.dependency = ""
    site.run(10)
    assert site.story(job) == story


def test_case_the_job_ignores_sigterm(site):
    job = site.start(exits_in_s=9999)
    site.xid79()
    assert 30 < site.seconds_until_next_run(job) < 40
    assert site.cluster.nodes["n1"].state != "DOWN"


def test_case_one_array_task_fails(site):
    last, first = site.start(7, task="7_2", size=1), site.start(8, task="7_1", size=1)
    site.xid79(last.hosts[0])  # the last task has the array's own number
    site.run(10)
    assert (len(last.runs), first.restarts, first.priority) == (2, 0, 100)


@pytest.mark.parametrize(("fields", "why"), [({"may_requeue": False}, "--no-requeue"), ({"is_batch": False}, "sbatch")])
def test_case_unrepeatable_work_is_not_run_again(site, fields, why):
    site.start(**fields)
    site.xid79()
    site.run(5)
    assert (site.story(), site.slurm.changes) == ("job-hit not-restarted", [])
    assert why in site.events()[-1].detail


def test_case_slurm_reuses_a_job_id(site_of):
    site = site_of(4, restarts_per_job=1)
    old = site.start()
    site.xid79()
    site.seconds_until_next_run(old)
    del site.slurm.jobs[7]
    new = site.start()
    site.xid79("n2")
    site.seconds_until_next_run(new)
    assert site.story() == f"{RESTARTED} {RESTARTED}"


def test_case_a_restarted_service_replays_an_old_fault(site):
    job = site.start()
    site.xid79()
    site.seconds_until_next_run(job)
    site.start_service()
    site.run(60, 10)
    assert (job.restarts, site.story()) == (1, RESTARTED)


@pytest.mark.parametrize("has_crashed", [False, True])
def test_case_the_service_dies_at_any_step(site_of, has_crashed):
    for half_calls in range(200):
        site = site_of(drain=False)  # so that the faulty node must be excluded
        job, rival = site.start(exits_in_s=5), site.slurm.submit(8, uid=2002, comment="", priority=900)
        site.xid79()
        if has_crashed:
            site.slurm.end(job, "FAILED", 1)
        first = site.service
        site.kill_after(half_calls)
        site.run(20, 2)
        assert (job.runs[1:], rival.runs, site.leftovers) == ([["n2", "n3"]], [], []), half_calls
        assert (job.restarts, site.story()) == (1, RESTARTED), half_calls
        if site.service is first:
            break
    assert 30 < half_calls < 199


@pytest.mark.parametrize("command", ["scontrol requeue", "Priority=", "StartTime=now", "--format=%A %Q"])
def test_case_a_persons_hold_is_never_released(site_of, command):
    site = site_of(2, restart_keep_place_s=30)
    job = site.start()
    site.slurm.submit(8, comment="", priority=900)
    site.xid79()
    site.before(command, lambda: setattr(job, "priority", 0))
    site.run(60, 3)
    assert (job.state, job.priority, site.leftovers) == ("PENDING", 0, [])


def test_the_job_is_not_lost_if_the_service_is_away_for_long_just_before_the_requeue(site):
    job = site.start()
    site.xid79()
    site.before("scontrol requeue", die)
    site.tick()
    site.tick(200)
    assert site.seconds_until_next_run(job) < 10
    assert (site.story(), len(site.cluster.controller.state.restarts.restarted_at)) == (RESTARTED, 1)


def test_a_hang_that_ended_while_the_service_was_away_restarts_nothing(site):
    job = site.start()
    site.hang(job)
    site.before("scontrol requeue", die)
    site.tick()
    site.run(400, 200)
    assert (job.restarts, site.leftovers) == (0, [])


@pytest.mark.parametrize("command", ["create reservation", "scontrol requeue", "%x", "JobId=7 StartTime=now"])
def test_a_cancel_at_any_moment_is_final(site, command):
    job = site.start()
    site.xid79()
    site.before(command, lambda: site.slurm.cancel(job))
    site.run(10)
    assert (job.state, site.leftovers, site.events()[-1].detail) == ("CANCELLED", [], "it was cancelled")


def test_a_cancel_while_the_requeued_job_ends_is_not_told_as_a_restart(site):
    job = site.start(exits_in_s=10)
    site.xid79()
    site.run(3)
    site.slurm.cancel(job)
    site.run(12)
    assert site.story() == "job-hit job-requeued not-restarted"


def test_a_failed_job_that_its_owner_requeues_and_cancels_is_not_revived(site):
    job = site.start(exits_in_s=0)
    site.xid79()
    site.slurm.end(job, "FAILED", 1)
    site.before("create reservation", lambda: site.slurm.requeue(job) or site.slurm.cancel(job))
    site.run(10)
    assert (job.state, site.leftovers) == ("CANCELLED", [])


@pytest.mark.parametrize(("state", "code"), [("CANCELLED", 143), ("COMPLETED", 0), ("TIMEOUT", 143), ("FAILED", 93)])
def test_these_ends_are_final_even_after_a_fault(site, state, code):
    job = site.start(exits_in_s=3)
    site.xid79()
    site.slurm.end(job, state, code)
    site.run(8)
    assert (job.state, site.story(), site.leftovers) == (state, "job-hit not-restarted", [])
    assert site.cluster.controller.state.restarts.restarted_at == []


def test_a_job_that_did_not_ask_is_only_named(site):
    job = site.start(comment="restart me")
    site.xid79()
    site.hang(job)
    site.run(5)
    assert (site.story(), site.slurm.changes) == ("job-hit", [])


@pytest.mark.parametrize("fails", [False, True])
def test_a_job_on_other_gpus_is_left_alone(site, fails):
    hit, other = site.start(7, size=1, gpus=(0, 1)), site.start(8, size=1, gpus=(2, 3))
    site.xid79(gpu=1)
    if fails:
        site.slurm.end(other, "FAILED", 1)
    site.run(10)
    assert (hit.runs, other.runs, site.story(other)) == ([["n1"], ["n2"]], [["n1"]], "")


def test_a_job_that_failed_before_the_fault_failed_by_its_own_error(site):
    job = site.start()
    site.slurm.end(job, "FAILED", 1)
    site.run(10)
    site.xid79()
    site.run(5)
    assert (job.state, site.story()) == ("FAILED", "")


@pytest.mark.parametrize(("fails_after_s", "restarts"), [(600, 1), (3600, 0)])
def test_a_fault_that_a_job_may_survive_restarts_it_only_if_it_fails_soon(site, fails_after_s, restarts):
    job = site.start()
    site.find("n1", PORT_DOWN)
    site.run(60, 20)
    site.run(fails_after_s, 200)
    assert job.restarts == 0
    site.slurm.end(job, "FAILED", 1)
    site.run(5)
    assert job.restarts == restarts


@pytest.mark.parametrize(("fault", "fails_after_s", "restarts"), [("xid", 0, 1), ("xid", 3600, 0), ("port", 0, 0)])
def test_an_older_fault_counts_only_if_the_job_could_not_work_with_it(site_of, fault, fails_after_s, restarts):
    site = site_of(drain=False)
    site.xid79() if fault == "xid" else site.find("n1", PORT_DOWN)
    site.run(80, 20)
    job = site.start()
    site.run(fails_after_s, 200)
    site.slurm.end(job, "FAILED", 1)
    site.run(5)
    assert job.restarts == restarts


def test_a_fault_that_needs_no_reset_restarts_nothing(site):
    site.start()
    site.find("n1", Finding("disk", Status.FAIL, "/ is full", Action.FIX_CONFIG))
    site.run(5)
    assert (site.cluster.drained, site.story()) == ({"n1"}, "")


def test_a_suspended_job_is_restarted_only_once_it_is_resumed(site):
    job = site.start()
    job.state = "SUSPENDED"
    site.xid79()
    site.run(5)
    assert (site.story(), site.slurm.changes) == ("job-hit", [])
    job.state = "RUNNING"
    assert site.seconds_until_next_run(job) < 10


def test_while_off_it_says_once_what_it_would_do(site_of):
    site = site_of(restart_jobs=False)
    site.start()
    site.xid79()
    site.run(3)
    site.start_service()
    site.run(30, 10)
    assert (site.story(), site.slurm.changes) == ("job-hit would-restart", [])


@pytest.mark.parametrize("first", ["hang", "fault"])
def test_an_earlier_no_does_not_decide_about_the_runs_next_fault(site_of, first):
    site = site_of(4, restart_jobs=False)
    job = site.start()
    site.hang(job) if first == "hang" else site.xid79()
    site.run(2)
    site.start_service(restart_jobs=True)
    site.run(5)
    assert job.restarts == 0
    site.xid79("n2")
    assert site.seconds_until_next_run(job) < 10


def test_a_hang_restarts_the_job_drains_nothing_and_is_capped(site_of):
    site = site_of(restarts_per_job=2)
    job = site.start()
    for _ in range(3):
        site.start_service()
        site.hang(job, "n2")
        site.run(8)
    assert (job.runs, site.cluster.drained) == ([["n1", "n2"]] * 3, set())
    assert "health_service_restarts_per_job" in site.events()[-1].detail


def test_the_clusters_cap_goes_to_the_largest_job_and_ends_after_an_hour(site_of):
    site = site_of(5, restarts_per_hour=1)
    small, large = site.start(7, size=1), site.start(8)
    site.xid79("n1")
    site.xid79("n2")
    site.run(8)
    assert (small.restarts, large.restarts) == (0, 1)
    assert "health_service_restarts_per_hour" in site.events(small)[-1].detail
    site.tick(3600)
    site.hang(large)
    site.seconds_until_next_run(large)


def test_one_users_hangs_leave_half_of_the_clusters_cap_to_the_others(site_of):
    site = site_of(8, restarts_per_hour=4)
    tasks = [site.start(number, size=1) for number in range(1, 5)]
    hung, hit = site.start(7, size=1, uid=2002), site.start(8, size=1)
    for task in tasks:
        site.hang(task)
    site.run(8)
    assert [task.restarts for task in tasks] == [1, 1, 0, 0]
    assert "half of health_service_restarts_per_hour" in site.events(tasks[-1])[-1].detail
    site.hang(hung)
    site.xid79(hit.hosts[0])
    site.run(8)
    assert (hung.restarts, hit.restarts) == (1, 1)


def test_the_reservation_ends_while_the_jobs_spare_node_is_still_powering_up(site):
    job = site.start()
    site.xid79()
    site.seconds_until(lambda: job.reservation)
    site.slurm.work()
    job.state = "CONFIGURING"
    site.run(2)
    assert (job.restarts, site.slurm.reservations, site.problem) == (1, {}, "")


def test_a_node_that_is_not_drained_is_excluded_beside_the_owners_list(site_of):
    site = site_of(4, drain=False)
    job = site.start(excluded=["n3"])
    site.xid79()
    site.seconds_until_next_run(job)
    assert (job.hosts, job.excluded) == (["n2", "n4"], ["n1", "n3"])
    site.findings.clear()
    site.slurm.requeue(job)
    site.run(40, 10)
    assert job.excluded == ["n3"]


def test_the_bad_node_leaves_the_jobs_nodelist(site):
    job = site.start(required=["n1", "n2"])
    site.xid79()
    site.seconds_until_next_run(job)
    assert (job.hosts, job.required) == (["n2", "n3"], ["n2"])


def test_a_heterogeneous_job_is_restarted_whole_and_keeps_each_parts_exclude(site_of):
    site = site_of(4, drain=False)
    leader = site.slurm.submit(7, leader=7, size=1, excluded=["n2"])
    second = site.start(8, leader=7, size=1, comment="")
    site.xid79("n2")
    site.before("JobId=7+0 StartTime", lambda: setattr(leader, "priority", 0))  # so that it waits for some rounds
    site.run(8)
    assert [line for line in site.slurm.changes if "requeue" in line] == ["requeue Incomplete 7"]
    assert (leader.restarts, second.restarts, leader.excluded) == (1, 1, ["n2"])
    assert "n2" not in second.runs[-1]
    site.findings.clear()
    site.run(40, 10)
    assert leader.excluded == ["n2"]


def test_without_a_spare_the_good_node_and_the_priority_are_given_back(site_of):
    site = site_of(2)
    job, small = site.start(), site.slurm.submit(8, size=1, comment="", priority=900)
    site.xid79()
    assert 120 <= site.seconds_until(lambda: small.runs, 5) <= 135
    site.slurm.submit(9, comment="", priority=900)
    site.tick()
    assert site.leftovers == [job]
    site.run(1800, 200)
    assert (job.state, site.leftovers, site.pause_s) == ("PENDING", [], 60)


def test_the_priority_is_given_back_also_if_the_job_is_requeued_again_at_once(site):
    job = site.start()
    site.slurm.submit(8, comment="", priority=900, size=3)
    site.xid79()
    site.seconds_until(lambda: job.priority > 1000)
    site.slurm.work()
    job.reservation, job.exits_in_s = "", 5
    site.slurm.requeue(job)
    site.run(10)
    assert site.leftovers == []


def test_a_refusal_by_slurm_is_told_and_delays_no_other_job(site_of):
    site = site_of(4)
    refused, other = site.start(7, size=1), site.start(8, size=1)

    def refuse(line):
        if line.endswith("requeue Incomplete 7"):
            raise RefusedError("Access denied")

    site.around_call = refuse
    site.xid79("n1")
    site.xid79("n2")
    assert site.seconds_until_next_run(other) < 10
    assert "job 7" in site.problem
    site.run(10)
    assert (site.story(refused), site.leftovers) == ("job-hit not-restarted", [])


@pytest.mark.parametrize("version", ["23.11.11", "24.05.6", "24.11.1", "25.05.0"])
def test_our_drained_node_is_set_down_if_a_process_cannot_be_killed(site, version):
    site.slurm.version = version
    job = site.start()
    site.slurm.unkillable.add("n1")
    site.xid79()
    assert site.seconds_until_next_run(job) < 50
    assert site.cluster.nodes["n1"].full_state == "DOWN+DRAIN"
    assert site.cluster.controller.state.record_of("n1").drain


@pytest.mark.parametrize("version", ["22.05.8", "23.02.7", "23.11.10", "24.05.5", "24.11.0"])
def test_an_older_slurm_is_left_to_give_up_on_the_process_because_it_would_lose_count_of_gpus(site, version):
    site.slurm.version = version
    job = site.start()
    site.slurm.unkillable.add("n1")
    site.xid79()
    site.run(340, 20)
    assert site.seconds_until_next_run(job) < 30
    assert site.cluster.nodes["n1"].state != "DOWN"


def test_an_older_slurms_node_is_not_set_down_for_a_crashed_job_while_a_requeued_one_waits_for_it(site):
    site.slurm.version = "22.05.8"
    requeued, crashed = site.start(7, gpus=(0, 1)), site.start(8, gpus=(2, 3))
    site.slurm.unkillable.add("n1")
    site.xid79(gpu=0)
    site.xid79(gpu=2)
    site.slurm.end(crashed, "FAILED", 1)
    site.run(360, 10)
    assert (len(requeued.runs), site.cluster.nodes["n1"].state) == (2, "IDLE")


@pytest.mark.parametrize("why", ["a person's drain", "another job"])
def test_a_stuck_node_is_not_set_down_under(site, why):
    site.start(gpus=(0, 1))
    if why == "another job":
        site.start(8, size=1, gpus=(2, 3))
    else:
        site.before("show config", lambda: site.cluster.drain("n1", "mine"))
    site.slurm.unkillable.add("n1")
    site.xid79()
    site.run(100, 5)
    assert (site.story(), site.cluster.nodes["n1"].state) == ("job-hit job-requeued", "ALLOCATED")


@pytest.mark.parametrize("version", ["22.05.8", "24.11.5"])
def test_a_lost_node_is_found_long_before_slurm_finds_it(site, version):
    site.slurm.version = version
    job = site.start()
    for nodes in (site.silent, site.unreachable, site.slurm.unkillable):
        nodes.add("n1")
    assert site.seconds_until_next_run(job, 2) < 110
    assert (job.hosts, site.cluster.nodes["n1"].reason) == (["n2", "n3"], "Not responding")
    assert (job.restarts, site.story()) == (1, RESTARTED)


def test_a_lost_node_with_another_job_is_left_to_slurm_and_its_jobs_are_not_requeued_before(site):
    site.slurm.version = "22.05.8"
    job = site.start(gpus=(0, 1))
    site.start(8, size=1, gpus=(2, 3), comment="")
    for nodes in (site.silent, site.unreachable, site.slurm.unkillable):
        nodes.add("n1")
    site.run(300, 10)
    assert (job.state, job.restarts) == ("RUNNING", 0)
    site.slurm.set_down("n1", "Not responding")
    assert site.seconds_until_next_run(job) < 10
    assert site.story(job) == RESTARTED


@pytest.mark.parametrize(
    ("silent", "unreachable"),
    [("n1", ""), ("n1", "n1 n2 n3"), ("n1 n2", "n1 n2")],
    ids=["only the agent", "the controller's network", "more than the cap"],
)
def test_silence_is_no_lost_node_if_it_is(site, silent, unreachable):
    site.start()
    site.silent.update(silent.split())
    site.unreachable.update(unreachable.split())
    site.run(200, 10)
    assert site.story() == ""


def test_a_job_that_slurm_requeues_for_a_down_node_does_not_wait(site):
    job = site.start()
    site.slurm.set_down("n1", "Node unexpectedly rebooted")
    assert site.seconds_until_next_run(job) < 10
    assert (job.restarts, site.story()) == (1, RESTARTED)


def test_a_requeue_without_a_fault_is_not_hurried(site):
    job = site.start()
    site.slurm.requeue(job)
    assert site.seconds_until_next_run(job, 10) > 120
    assert site.slurm.changes == []


def test_a_fault_wakes_the_thread_which_then_hurries(site):
    job, wake = site.start(), site.cluster.controller.jobs_need_round
    site.run(60, 20)
    wake.clear()
    site.run(40, 20)
    assert (wake.is_set(), site.pause_s) == (False, 60)
    site.xid79()
    site.tick()
    assert (wake.is_set(), site.pause_s, job.restarts) == (True, 1, 1)


@pytest.mark.parametrize(
    ("news", "jobs", "restart_jobs", "pause_s"),
    [
        ("none", 1, True, 60),
        ("a fault", 1, True, 5),
        ("a node is down", 1, True, 5),
        ("a fault", 1, False, 5),
        ("a fault", 20_000, True, 5),
        ("a fault", 20_000, False, 30),
    ],
)
def test_a_resting_thread_begins_its_next_round_when_there_is_news(
    site_of, monkeypatch, news, jobs, restart_jobs, pause_s
):
    site = site_of(restart_jobs=restart_jobs)
    cluster, rounds = site.cluster, []
    wake = cluster.controller.jobs_need_round
    site.tick()
    site.service._runs = dict.fromkeys(range(jobs))

    def wait(seconds):
        cluster.now += 0 if wake.is_set() else seconds
        if cluster.now >= rounds[0] + 5 and news == "a fault":
            wake.set()
        if cluster.now == rounds[0] + 5 and news == "a node is down":
            site.slurm.set_down("n1", "Not responding")
            cluster.controller.run_round()
        return wake.is_set()

    def run_round():
        rounds.append(cluster.now)
        return 60 if len(rounds) == 1 else die()

    monkeypatch.setattr(
        service, "time", SimpleNamespace(time=service.time.time, monotonic=service.time.time, sleep=wait)
    )
    wake.wait, site.service.run_round = wait, run_round
    with pytest.raises(KilledError):
        site.service.run()
    assert rounds[1] - rounds[0] == pause_s
