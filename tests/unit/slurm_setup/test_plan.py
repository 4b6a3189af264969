import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.admin.slurm.refusals import PlannedRun, refusals
from gpufleet.errors import UserError
from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRestore
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup.access import PAM_MARK
from gpufleet.slurm.setup.reload_rules import DaemonAction, action_between
from gpufleet.slurm.setup.summary import summary
from gpufleet.slurm.setup.survey import detected

H100 = {"gpufleet_profile": "h100x8"}
RUNNING, WAITING = "7|gpu|a[001-002]|0|", "8|gpu,cpu||0|"
SURVEY = {"foreign_files": [], "memory_mb": 2063000, "cpus": 224, "gpus": 8, "runs_slurmd": False}


@pytest.mark.parametrize(
    ("change", "controller", "node"),
    [
        ({"slurm_settings": {"killwait": 30, "AuthType": None}}, DaemonAction.RECONFIGURE, DaemonAction.RECONFIGURE),
        ({"slurm_settings": {"KillWait": 60}}, DaemonAction.RECONFIGURE, DaemonAction.RECONFIGURE),
        ({"slurm_partitions": {"all": {"groups": ["compute"]}}}, DaemonAction.RECONFIGURE, DaemonAction.RECONFIGURE),
        (
            {"hosts": {"a001": {**H100, "slurm_node_settings": {"Weight": 2}}}},
            DaemonAction.RECONFIGURE,
            DaemonAction.RECONFIGURE,
        ),
        ({"slurm_enforce_accounts": True}, DaemonAction.RESTART, DaemonAction.RECONFIGURE),
        ({"slurm_settings": {"SchedulerType": "sched/builtin"}}, DaemonAction.RESTART, DaemonAction.RECONFIGURE),
        ({"slurm_cgroup_settings": {"ConstrainCores": False}}, DaemonAction.RECONFIGURE, DaemonAction.RESTART),
        ({"slurm_settings": {"TaskPlugin": "task/cgroup"}}, DaemonAction.RESTART, DaemonAction.RESTART),
        ({"slurm_settings": {"JobSubmitPlugins": "lua"}}, DaemonAction.RESTART, DaemonAction.RESTART),
        ({"hosts": {"c3": {"gpufleet_profile": "cpu"}}}, DaemonAction.RESTART, DaemonAction.RESTART),
        ({"hosts": {"c2": None}}, DaemonAction.RESTART, DaemonAction.RESTART),
    ],
)
def test_each_daemon_gets_the_least_that_is_enough(files_for, change, controller, node):
    old, new = files_for(), files_for(**change)
    assert (action_between(old, new, "slurmctld"), action_between(old, new, "slurmd")) == (controller, node)


def test_a_daemon_whose_configuration_is_unknown_is_restarted(files_for):
    assert action_between({}, files_for(), "slurmd") is DaemonAction.RESTART


@pytest.fixture
def refused(files_for):
    def reasons(change, jobs=(), a001=SURVEY, old=None, has_state=True, **flags):
        controller = {**SURVEY, "expanded_files": files_for() if old is None else old, "release": [22, 5]}
        controller |= {"jobs": jobs, "has_state": has_state, "working": ["a001"]}
        run, new = PlannedRun("ctl", {"ctl": controller, "a001": a001}, **flags), files_for(**change)["slurm.conf"]
        return "\n".join(refusals(run, parse(new), PAM_MARK in new))

    return reasons


@pytest.mark.parametrize(
    ("change", "job", "message"),
    [
        ({"hosts": {"a002": None, "a003": None}}, RUNNING, "Removing a002 would end job 7."),
        ({"hosts": {"a003": None}}, "9|gpu||0|a[002-003]", "Removing a003 would end the waiting job 9"),
        ({"gpufleet_profiles": {"h100x8": {"gpus": 4}}}, RUNNING, "CPUs or GPUs of a[001-002] would end job 7."),
        ({"slurm_settings": {"selecttype": "select/linear"}}, WAITING, "to select/linear would end job 8."),
        ({"slurm_settings": {"StateSaveLocation": "/srv"}}, RUNNING, "to /srv would end job 7."),
        ({"slurm_settings": {"SlurmdSpoolDir": "/srv"}}, RUNNING, "to /srv would end job 7."),
        ({"slurm_partitions": {"gpu": {"groups": ["compute"]}}}, WAITING, "the partition cpu would end job 8."),
    ],
)
def test_what_would_end_a_job_waits_for_it(refused, change, job, message):
    assert message in refused(change, [job])
    assert "slurmctld does not answer" in refused(change, None)
    assert refused(change, []) == refused(change, [job], allow_job_loss=True) == ""


@pytest.mark.parametrize(
    "change",
    [
        {"hosts": {"a003": None, "a005": H100}},
        {"slurm_settings": {"StateSaveLocation": "/var/lib/slurm/slurmctld/", "CredType": "cred/munge"}},
        {"slurm_memory_headroom_percent": 10},
    ],
)
def test_what_harms_no_job_goes_ahead(refused, change):
    assert refused(change, [RUNNING, WAITING]) == ""


@pytest.mark.parametrize("max_time", ["12:00:00", "720", "720:00", "0-12", "0-12:00", "0-11:59:01"])
def test_a_shorter_max_time_is_refused_for_the_waiting_job_that_it_would_strand(refused, max_time):
    partitions = {"gpu": {"groups": ["compute"], "settings": {"MaxTime": max_time}}}
    jobs = ["7|gpu|a001|2-00:00:00|", "8|gpu||12:00:00|", "9|gpu||12:01:00|"]
    assert "of the waiting job 9, which could never start" in refused({"slurm_partitions": partitions}, jobs)
    assert refused({"slurm_partitions": partitions}, jobs, allow_stopping_users=True) == ""


def test_the_same_node_and_plugins_in_other_words_end_no_job(refused, files_for):
    text = files_for()["slurm.conf"].replace("Sockets=2", "CPUs=224").replace("SelectType=", "selecttype = ")
    old = {"slurm.conf": text.replace("ProctrackType=proctrack/cgroup", "SwitchType=switch/none")}
    assert refused({}, [RUNNING], old=old) == ""


def test_limit_is_refused_for_what_all_hosts_must_agree_on(refused):
    assert "adds a005" in refused({"hosts": {"a005": H100}}, limited=True)
    assert "removes a004" in refused({"hosts": {"a004": None}}, limited=True)
    assert "changes SlurmdPort" in refused({"slurm_settings": {"SlurmdPort": 7000}}, limited=True)
    assert "adds a[001-004],c[1-2]" in refused({}, old={}, limited=True)
    assert refused({"slurm_settings": {"KillWait": 60}}, limited=True) == ""


def test_a_new_or_reinstalled_controller_is_refused_while_nodes_are_in_use(refused):
    in_use = {**SURVEY, "runs_slurmd": True}
    for old in ({}, None):  # it is bare, or it was a login node
        assert "ctl has none of slurmctld's state" in refused({}, a001=in_use, old=old, has_state=False)
        assert refused({}, a001=in_use, old=old, has_state=False, allow_job_loss=True) == ""
    assert refused({}, a001=in_use) == refused({}, old={}, has_state=False) == ""


def test_a_restore_that_was_cut_off_must_be_finished_first():
    """It may have emptied the state's folder, but accepting that loss is not the way out."""
    advice = UnfinishedRestore("/backups/a", ["database"], "/backups/b", None).advice
    controller = {**SURVEY, "jobs": [], "has_state": False, "unfinished_restore": advice}
    run = PlannedRun("ctl", {"ctl": controller, "a001": {**SURVEY, "runs_slurmd": True}})
    assert list(refusals(run, parse(""), False)) == [f"ctl: {advice}"]


def test_foreign_files_need_the_flag(refused):
    foreign = {**SURVEY, "foreign_files": ["slurm.conf"]}
    assert "a001: gpufleet did not write slurm.conf" in refused({}, a001=foreign)
    assert refused({}, a001=foreign, replace_foreign_files=True) == ""


def test_a_profile_that_would_drain_working_nodes_is_refused(refused):
    change = {"gpufleet_profiles": {"h100x8": {"memory_mb": 4_000_000}}}
    assert "a001 has 2063000 MB of memory, not 3800000" in refused(change)
    assert "a001 has 224 CPUs, not 256" in refused({"gpufleet_profiles": {"h100x8": {"cores_per_socket": 64}}})
    assert refused({}, a001={**SURVEY, "memory_mb": 1000}) == "", "a node that has lost a DIMM blocks nobody"


def test_so_are_gpus_that_are_not_there_and_the_end_of_config_overrides(refused, files_for):
    overrides = {"slurm_settings": {"SlurmdParameters": "config_overrides"}}
    small = {**SURVEY, "cpus": 2}
    assert "a001 has 2 CPUs, not 224" in refused({}, a001=small, old=files_for(**overrides))
    assert refused(overrides, a001=small) == ""
    assert "a001 has 8 GPUs, not 9" in refused({**overrides, "gpufleet_profiles": {"h100x8": {"gpus": 9}}})


def test_a_working_node_is_spared_also_if_the_old_file_does_not_describe_it(refused):
    old = {"slurm.conf": "Include nodes.conf\n"}
    assert "a001 has 2 CPUs, not 224" in refused({}, a001={**SURVEY, "cpus": 2}, old=old)


def test_what_slurmd_finds_is_read():
    line = "NodeName=a1 CPUs=224 Boards=1 SocketsPerBoard=2 CoresPerSocket=56 ThreadsPerCore=2 RealMemory=2063000"
    assert detected(f"{line}\nUpTime=3-01:02:03\n") == {"cpus": 224, "memory_mb": 2063000}
    assert detected("") == {}


def test_ssh_is_not_guarded_in_a_way_that_would_admit_nobody(refused, files_for):
    assert "PrologFlags in slurm_settings lacks Contain" in refused({"slurm_settings": {"PrologFlags": "Alloc"}})
    assert refused({"slurm_settings": {"PrologFlags": "Alloc"}, "slurm_pam_adopt": False}) == ""
    assert "turns slurm_pam_adopt on" in refused({}, old=files_for(slurm_pam_adopt=False), limited=True)


def test_ssh_is_not_guarded_under_a_job_that_has_no_extern_step(refused, files_for):
    old = files_for(slurm_pam_adopt=False)
    assert "could end job 7," in refused({}, [RUNNING, WAITING], old=old)
    assert refused({}, [WAITING], old=old) == refused({}, [RUNNING], old=old, allow_job_loss=True) == ""
    assert refused({"slurm_pam_adopt": False}, [RUNNING]) == ""


def test_a_sites_own_pam_slurm_adopt_keeps_the_step_that_it_needs(refused):
    own, old = {**SURVEY, "has_own_pam_adopt": True}, {"slurm.conf": "PrologFlags=X11\n"}
    assert "a001: /etc/pam.d has a pam_slurm_adopt" in refused({"slurm_pam_adopt": False}, a001=own, old=old)
    assert refused({"slurm_pam_adopt": False, "slurm_settings": {"PrologFlags": "X11"}}, a001=own, old=old) == ""
    assert refused({"slurm_pam_adopt": False}, old=old) == ""


def test_a_hand_written_file_is_read():
    conf = parse(
        "selecttype = select/linear # old\nNodeName=DEFAULT Sockets=2\nNodeName=n[1-2] \\\n Gres=gpu:4\n"
        'PartitionName=main Nodes=ALL\n#NodeName=n3\nRebootProgram="/bin/x Y=1"\n'
    )
    assert conf.settings == {"selecttype": "select/linear", "rebootprogram": "/bin/x Y=1"}
    assert conf.nodes == {name: {"sockets": "2", "gres": "gpu:4"} for name in ("n1", "n2")}
    assert list(conf.partitions) == ["main"]


@given(st.lists(st.sampled_from(["NodeName", "PartitionName", "=", "DEFAULT", "a", "[1-2]", "[", '"', "#", " ", "\n"])))
def test_any_text_is_read_or_refused_clearly(words):
    try:
        conf = parse("".join(words))
    except UserError:
        return
    assert all(key == key.lower() for key in conf.settings)


def test_the_summary_folds_hosts_and_names_those_missed():
    changes = {"ctl": ["write /etc/slurm/slurm.conf", "restart slurmctld"]}
    changes |= {node: ["reconfigure slurmd"] for node in ("a1", "a2")}
    assert list(summary(changes, ["a3", "a4"], {"a3": "DOWN Not responding"})) == [
        "ctl: restart slurmctld",
        "a[1-2]: reconfigure slurmd",
        "a3: takes no jobs: DOWN Not responding",
        "a[3-4]: unreachable or failed, so not up to date. The next run catches up.",
    ]
