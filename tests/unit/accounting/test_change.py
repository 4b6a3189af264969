"""The run as the controller sees it, with Slurm's answers as 22.05 and 24.11 print them."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.errors import UserError
from gpufleet.slurm.accounting import blocked_users, sacctmgr, sync
from gpufleet.slurm.accounting.enforcement import EVERYTHING
from gpufleet.slurm.command import SlurmError

QOS = {"urgent": {"max_hours": 4, "max_gpus_per_user": 8}}
TREE = {"research": {"qos": ["normal", "urgent"], "users": ["ann"]}, "students": {"max_gpus": 4, "users": ["bob"]}}
MOVED = {"research": {}, "students": {"users": ["ann", "bob"]}}
CLOSE = "modify user where name=ann account=research cluster=c set GrpSubmitJobs=0 MaxSubmitJobs=0"


def job(user, account, *, number=7, state="PENDING", qos="normal", time="1:00:00", gpus=1):
    return f"{number}|{state}|{user}|{qos}|{time}|cpu=4,mem=972M,node=1,gres/gpu={gpus},gres/gpu:h100=1|{account}|\n"


@pytest.fixture
def slurm(monkeypatch):
    state = SimpleNamespace(
        enforcement="",
        done=[],
        squeue="",
        sacct="",
        qos="normal|0|||||||1.000000|||\nurgent|0|04:00:00|||gres/gpu=8|||1.000000|||\n",
        associations=(
            "root||||1||normal||||||\nroot|root|||1||||||||\n"
            "research|||root|1||normal,urgent||||||\nresearch|ann|||1||||||||\n"
            "students|||root|1|gres/gpu=4|||||||\nstudents|bob|||1||||||||\nstudents|eve|debug||1||||||||\n"
        ),
        users="root|root\nann|research\nbob|students\neve|students\n",
    )

    def run_slurm(*argv, **_):
        if "--immediate" in argv:
            return state.done.append(" ".join(argv[2:]))
        answer = getattr(state, argv[4] if argv[0] == "sacctmgr" else argv[0])
        if answer is None:
            raise SlurmError(f"{argv[0]} failed: Connection refused")
        return answer

    def request(**more):
        flags = {"prune": False, "check": False, "allow_stopping_users": False, "has_database": True}
        return {"cluster": "c", "qos": QOS, "tree": TREE, "user_defaults": {}, "users": [], **flags, **more}

    for module in (sacctmgr, blocked_users):
        monkeypatch.setattr(module, "run_slurm", run_slurm)
    monkeypatch.setattr(blocked_users, "uid_of", lambda user: None if user == "gone" else 2001)
    monkeypatch.setattr(
        sync, "installed_files", lambda: {"slurm.conf": f"AccountingStorageEnforce={state.enforcement}"}
    )
    state.objections = lambda **more: "\n".join(
        sync.objections_to_enforcing(request(**{"enforcement": EVERYTHING, **more}))
    )
    state.synchronise = lambda **more: sync.synchronise(request(**more))
    return state


@pytest.fixture
def enforced(slurm):
    slurm.enforcement = EVERYTHING
    return slurm


def test_enforcement_begins_at_once_where_it_stops_nobody(slurm):
    slurm.sacct = "ann|research\nroot|root\ngone|\n"
    slurm.squeue = (
        job("ann", "research", qos="urgent", time="4:00:00", gpus=8)
        + job("bob", "students", state="RUNNING", time="UNLIMITED", gpus=4)
        + job("eve", "students")
        + job("root", "root", qos="urgent")
    )
    assert slurm.objections(users=["Ann", "bob", "eve"]) == ""


def test_users_without_an_account_are_listed_until_they_get_one(slurm):
    slurm.sacct, slurm.squeue = "dan|\n", job("dan", "(null)")
    assert "cat, dan: no account" in slurm.objections(users=["cat"])
    assert "dan: no account: job 7 (waiting)" in slurm.objections()
    assert slurm.objections(users=["cat"], tree={**TREE, "guests": {"users": ["cat", "dan"]}}) == ""
    assert slurm.objections(allow_stopping_users=True) == ""
    assert slurm.done == []


@pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
@pytest.mark.parametrize(
    ("user", "account", "asks", "obstacle"),
    [
        ("bob", "students", {"qos": "urgent"}, "was not given the QOS urgent"),
        ("bob", "students", {"gpus": 5}, "more GPUs than max_gpus (4)"),
        ("bob", "a|b", {}, "not in the account a|b"),
        ("ann", "research", {"qos": "urgent", "gpus": 12}, "more GPUs than max_gpus_per_user (8)"),
        ("ann", "research", {"qos": "urgent", "time": "28-00:00:00"}, "a time limit above max_hours"),
        ("ann", "research", {"qos": "urgent", "time": "UNLIMITED"}, "a time limit above max_hours"),
    ],
)
def test_jobs_that_could_not_start_are_listed(slurm, state, user, account, asks, obstacle):
    slurm.squeue = job(user, account, state=state, **asks)
    assert re.search(rf"^{user}: {re.escape(obstacle)}.*: job 7 ", slurm.objections(), re.MULTILINE)


def test_a_budget_that_would_end_a_running_job_is_refused_whatever_the_flag(slurm):
    slurm.qos += "grant|0|||||||1.000000|gres/gpu=6000||\n"
    assert slurm.objections() == ""
    slurm.squeue = job("ann", "research", state="RUNNING")
    assert "GrpTRESMins of grant would begin to apply" in slurm.objections(allow_stopping_users=True)
    assert slurm.objections(enforcement=f"{EVERYTHING},safe") == ""


def test_enforcement_does_not_begin_blindly(slurm):
    slurm.squeue = None
    assert "cannot say whom they would stop: squeue failed" in slurm.objections()


def test_limits_are_not_stored_where_they_would_not_be_enforced(slurm):
    with pytest.raises(UserError, match=r"urgent\.max_hours and 3 more would not be enforced.*without --tags"):
        slurm.synchronise()
    assert slurm.synchronise(enforcement=EVERYTHING)["changes"] == []


def test_a_lower_limit_is_refused_for_the_waiting_job_that_it_would_stop(enforced):
    lower = {"tree": {**TREE, "students": {"max_gpus": 2, "users": ["bob"]}}}
    running, stuck_already = job("bob", "students", state="RUNNING", gpus=4), job("bob", "students", gpus=8)
    enforced.squeue = running + stuck_already + job("bob", "students", number="9_[1-3]", gpus=4)
    with pytest.raises(UserError, match=re.escape("bob: more GPUs than max_gpus (2): job 9_[1-3] (waiting)\n")):
        enforced.synchronise(**lower)
    assert enforced.done == []
    enforced.squeue = running + stuck_already
    enforced.synchronise(**lower)
    assert enforced.done == ["modify account where name=students cluster=c set GrpTRES=gres/gpu=2"]


def test_a_moved_user_gets_the_new_account_and_can_submit_nothing_more_to_the_old(enforced):
    enforced.sacct, enforced.squeue = "ann|research\n", job("ann", "research", gpus=8)
    enforced.synchronise(tree=MOVED)
    assert enforced.done == [
        "add user name=ann account=students cluster=c",
        "modify user where name=ann cluster=c set DefaultAccount=students",
        CLOSE,
    ]


def test_a_closed_account_stays_closed_and_opens_when_the_user_is_listed_again(enforced):
    enforced.associations = enforced.associations.replace("research|ann|||1||||||||", "research|ann|||1||||0|0|||")
    enforced.associations += "students|ann|||1||||||||\n"
    enforced.users = "ann|students\n"
    assert enforced.synchronise(tree=MOVED)["changes"] == []
    enforced.synchronise(tree={**MOVED, "research": {"users": ["ann"]}})
    assert enforced.done == [CLOSE.replace("=0", "=-1")]


def test_a_user_whom_an_admin_has_barred_stays_barred(enforced):
    enforced.associations = enforced.associations.replace("research|ann|||1||||||||", "research|ann|||1||||0||||")
    assert enforced.synchronise()["changes"] == []


def test_an_unlisted_account_that_is_in_use_is_not_closed_unasked(enforced):
    enforced.associations += "students|ann|||1||||||||\n"
    enforced.sacct = "ann|research\n"
    with pytest.raises(UserError, match="ann: used the account research in the last 30 days"):
        enforced.synchronise(tree=MOVED)
    enforced.synchronise(tree=MOVED, allow_stopping_users=True)
    assert enforced.done[-1] == CLOSE


def test_root_gets_a_qos_of_its_own_when_normal_has_a_limit(enforced):
    enforced.synchronise(qos={**QOS, "normal": {"max_gpus_per_job": 8, "priority": 5}})
    assert enforced.done[1:] == [
        "add qos name=gpufleet Priority=5",
        "modify user where name=root account=root cluster=c set QOS=gpufleet,normal DefaultQOS=gpufleet",
    ]


def test_users_get_an_account_for_sacct_only_while_none_is_asked_for(slurm):
    slurm.sacct = "dan|\nroot|root\n"
    slurm.synchronise(qos={}, tree={}, users=["ann", "cat"])
    assert slurm.done == [
        "add account name=unlisted cluster=c",
        "add user name=cat account=unlisted cluster=c",
        "add user name=dan account=unlisted cluster=c",
    ]
    slurm.enforcement = EVERYTHING
    result = slurm.synchronise(users=["cat"])
    assert (result["changes"], result["remarks"]) == ([], ["cat: no account, so Slurm refuses their jobs"])


def test_check_mode_lists_the_commands_and_runs_none(enforced, monkeypatch):
    monkeypatch.setattr(sync.dbd_conf, "path", lambda: Path(__file__))
    assert enforced.synchronise(tree=MOVED, check=True)["changes"][-1] == f"sacctmgr {CLOSE}"
    assert enforced.done == []


@given(st.text(max_size=30))
def test_no_account_name_hides_a_job(account):
    jobs = blocked_users.parse_jobs(job("ann", account) + job("bob", "students", number=8))
    assert (jobs[0].id, jobs[0].user, jobs[-1].id, jobs[-1].gpus) == ("7", "ann", "8", 1)
