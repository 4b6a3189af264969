"""Changing a cluster that is in use."""

import base64
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml

from labctl.state import INVENTORY, REPOSITORY

CONF = "/etc/slurm/slurm.conf"
LAB_SETTINGS = yaml.safe_load((REPOSITORY / "inventory/lab/group_vars/all/slurm.yml").read_text())["slurm_settings"]


class Slurm:
    def __init__(self, lab, node, folder):
        self._lab, self._node, self._folder = lab, node, folder
        self.ctl = node("ctl")

    def play(self, *arguments, hosts=None, settings=None, playbook="slurm", **variables):
        """`hosts` edits the text of the lab's inventory for this run."""
        if hosts:
            (self._folder / "hosts.ini").write_text(hosts(INVENTORY.read_text()))
            arguments += ("-i", self._folder / "hosts.ini", "-i", REPOSITORY / "inventory/lab")
        if settings:
            variables["slurm_settings"] = {**LAB_SETTINGS, **settings}
        run = self._lab.play(f"playbooks/{playbook}.yml", *arguments, variables=variables)
        # Ansible wraps long messages.
        run.words = " ".join(run.stdout.split())
        print(run.stdout[-6000:])
        return run

    def on_all(self, command):
        return {name: self._node(name).check_output(command) for name in self._lab.nodes}

    def confs(self):
        return self.on_all(f"cat {CONF}")

    def starts(self):
        """Changes when systemd starts a daemon again, but not when Slurm reconfigures."""
        return self.on_all("systemctl show --property=InvocationID munge slurmctld slurmd slurmdbd")

    def runs_a_job_on_every_node(self):
        nodes = self._lab.gpu_nodes
        run = self._lab.as_user("user2", f"timeout 60 srun --nodes={len(nodes)} --gres=gpu:1 hostname")
        print(run.stderr, self.ctl.run("sinfo --format='%N %T %E'").stdout)
        return sorted(run.stdout.split()) == sorted(nodes)

    def has_lost(self, name):
        return "NOT_RESPONDING" in self.ctl.check_output(f"scontrol show node {name}")

    @contextmanager
    def running_job(self):
        """Holds two GPUs of gpu1, and must complete when it is told to end."""
        script = "until [ -e end-$SLURM_JOB_ID ]; do sleep 0.2; done; rm end-$SLURM_JOB_ID"
        submit = f"sbatch --parsable --no-requeue --nodelist=gpu1 --gres=gpu:2 --output=/dev/null --wrap '{script}'"
        job = self._lab.as_user("user1", submit).stdout.strip()
        try:
            self._await(job, "RUNNING")
            yield job
            self._lab.as_user("user1", f"touch end-{job}")
            self._await(job, "COMPLETED")
        finally:
            self.ctl.run(f"scancel {job}")

    def _await(self, job, state):
        is_there = f"scontrol show job {job} | grep -q JobState={state}"
        wait = self.ctl.run("timeout 60 sh -c %s", f"until {is_there}; do sleep 0.2; done")
        assert wait.rc == 0, self.ctl.run(f"scontrol show job {job}").stdout


@pytest.fixture
def slurm(lab, node, tmp_path):
    """Afterwards, the cluster has the configuration of the lab's inventory again."""
    cluster = Slurm(lab, node, tmp_path)
    before = cluster.confs()
    yield cluster
    if cluster.confs() != before:
        assert cluster.play(slurm_replace_foreign_config=True).returncode == 0


def as_login_node(name):
    def edit(inventory):
        line = re.search(rf"^{name} .*\n", inventory, re.MULTILINE)[0]
        return inventory.replace(line, "").replace("[login]\n", f"[login]\n{line}")

    return edit


def unreachable(name):
    return lambda inventory: re.sub(rf"^{name} ", f"{name} ansible_port=1 ", inventory, flags=re.MULTILINE)


def test_a_second_run_changes_nothing_restarts_nothing_and_shows_no_secret(slurm, lab, assert_unchanged):
    starts = slurm.starts()
    key = slurm.ctl.check_output("base64 --wrap=0 /etc/munge/munge.key")
    password = slurm.ctl.check_output("sed -n 's/^StoragePass=//p' /etc/slurm/slurmdbd.conf")
    run = slurm.play("-vvv", "--diff")
    assert_unchanged(run, lab.nodes)
    assert slurm.starts() == starts
    assert [secret for secret in (key[:40], password) if secret in run.stdout] == []


def test_a_job_survives_a_change_a_removed_and_an_added_node_and_a_restart(slurm, lab, node, eventually):
    spare = lab.gpu_nodes[-1]
    with slurm.running_job() as job:
        confs, starts = slurm.confs(), slurm.starts()
        preview = slurm.play("--check", "--diff", settings={"KillWait": 45})
        assert preview.returncode == 0
        assert "+KillWait=45" in preview.stdout
        assert slurm.confs() == confs

        change = slurm.play(settings={"KillWait": 45}, hosts=unreachable("gpu2"))
        assert "gpu2: unreachable or failed, so not up to date" in change.stdout
        assert re.search(r"KillWait += 45 sec", slurm.ctl.check_output("scontrol show config"))
        assert [name for name, conf in slurm.confs().items() if "KillWait=45" not in conf] == ["gpu2"]
        assert slurm.play("--limit=gpu2", settings={"KillWait": 45}).returncode == 0
        assert all("KillWait=45" in conf for conf in slurm.confs().values())
        assert slurm.starts() == starts

        assert slurm.play(hosts=as_login_node(spare)).returncode == 0
        assert spare not in slurm.ctl.check_output("sinfo --Node --noheader --format=%N")
        assert not node(spare).service("slurmd").is_running
        assert f"This run adds {spare}" in slurm.play(f"--limit=ctl,{spare}").words
        assert slurm.play().returncode == 0
        assert slurm.starts()["ctl"] != starts["ctl"]
        assert slurm.runs_a_job_on_every_node()
    record = f"sacct --allocations --noheader --parsable2 --jobs={job} --format=State,AllocTRES"
    eventually(lambda: re.match(r"COMPLETED\|.*gres/gpu=2", slurm.ctl.check_output(record)))


def test_what_would_end_a_job_is_refused(slurm):
    with slurm.running_job() as job:
        confs, starts = slurm.confs(), slurm.starts()
        settings = {"SelectType": "select/linear", "StateSaveLocation": "/var/lib/slurm/elsewhere"}
        run = slurm.play(settings=settings, hosts=as_login_node("gpu1"))
        assert run.returncode != 0
        for change in ("to select/linear", "to /var/lib/slurm/elsewhere", "Removing gpu1"):
            assert f"{change} would end job {job}." in run.words
        names = slurm.on_all("cat /etc/hosts")
        removal = slurm.play(playbook="site", hosts=lambda text: re.sub(r"(?m)^gpu1 .*\n", "", text))
        assert f"Removing gpu1 would end job {job}." in removal.words
        assert slurm.on_all("cat /etc/hosts") == names
        rotation = slurm.play(playbook="rotate-munge-key")
        assert rotation.returncode != 0
        assert "would cut off the running jobs" in rotation.words
        assert (slurm.confs(), slurm.starts()) == (confs, starts)


@pytest.mark.parametrize(
    ("broken", "slurms_message"),
    [
        pytest.param({"NoSuchKey": 1}, "NoSuchKey", id="unreadable"),
        pytest.param({"SchedulerType": "sched/nosuch"}, "sched/nosuch", id="slurmctld-restart"),
        pytest.param({"Licenses": "nosuch:x"}, "nosuch:x", id="slurmctld-reconfigure"),
        pytest.param({"TaskPlugin": "task/nosuch"}, "task/nosuch", id="slurmd"),
    ],
)
def test_a_broken_override_leaves_the_cluster_on_its_old_configuration(slurm, broken, slurms_message):
    with slurm.running_job():
        confs = slurm.confs()
        run = slurm.play(settings=broken)
        assert run.returncode != 0
        assert re.search(rf"(error|fatal): [^\n]*{re.escape(slurms_message)}", run.stdout)
        assert slurm.confs() == confs
        assert slurm.runs_a_job_on_every_node()


def test_a_foreign_slurm_conf_needs_a_flag_and_is_kept(slurm, node):
    login = node("login")
    login.check_output(f"sed -i '1c # Ours, since 2019' {CONF}")
    foreign = login.file(CONF).content_string
    assert "login: gpufleet did not write slurm.conf" in slurm.play("--limit=login").words
    assert login.file(CONF).content_string == foreign
    assert slurm.play("--limit=login", slurm_replace_foreign_config=True).returncode == 0
    assert login.run(f"cat {CONF}.before-gpufleet* && rm {CONF}.before-gpufleet*").stdout == foreign
    assert login.file(CONF).content_string == slurm.ctl.file(CONF).content_string


def test_only_the_rotation_playbook_changes_the_key_and_a_missed_host_catches_up(slurm, eventually):
    key = base64.b64encode(os.urandom(96)).decode()
    assert "is not the key that the cluster uses" in slurm.play(munge_key=key).words
    try:
        rotation = slurm.play("-vvv", "--diff", playbook="rotate-munge-key", hosts=unreachable("gpu2"), munge_key=key)
        eventually(lambda: slurm.has_lost("gpu2"))
    finally:
        catching_up = slurm.play("-vvv", "--diff", "--limit=gpu2")
    assert "gpu2: unreachable or failed" in rotation.stdout
    assert set(re.findall(r"(\S+): takes no jobs", rotation.stdout)) <= {"gpu2"}
    assert "gpu2: restart slurmd" in catching_up.stdout
    assert not slurm.has_lost("gpu2")
    assert set(slurm.on_all("base64 --wrap=0 /etc/munge/munge.key").values()) == {key}
    assert key[:40] not in rotation.stdout + catching_up.stdout
    assert slurm.runs_a_job_on_every_node()


def test_a_node_whose_munge_was_down_takes_jobs_again_and_keeps_its_own(slurm, node, eventually):
    with slurm.running_job():
        try:
            node("gpu1").check_output("systemctl stop munge")
            slurm.ctl.check_output("systemctl restart slurmctld")
            eventually(lambda: slurm.has_lost("gpu1"))
        finally:
            repair = slurm.play("--limit=gpu1")
        assert "gpu1: restart slurmd" in repair.stdout
        assert not slurm.has_lost("gpu1")
        assert slurm.runs_a_job_on_every_node()


def test_a_change_that_would_drain_working_nodes_is_refused(slurm):
    """Without config_overrides, Slurm would see that the lab's nodes are smaller than they are said to be."""
    confs = slurm.confs()
    run = slurm.play("--limit=gpu1", settings={"SlurmdParameters": None}, slurm_node_settings={"CoresPerSocket": 4096})
    assert run.returncode != 0
    assert re.search(r"Slurm would drain gpu1: gpu1 has \d+ CPUs, not 4096", run.words)
    assert slurm.confs() == confs


@pytest.mark.thorough
def test_a_run_that_drains_nodes_fails_and_undoing_it_resumes_all_but_a_persons_drain(slurm):
    no_such_disk = {"CoresPerSocket": 1, "RealMemory": 100, "TmpDisk": 4_000_000_000}
    slurm.ctl.check_output("scontrol update NodeName=gpu2 State=DRAIN Reason='Low TmpDisk'")
    try:
        run = slurm.play(settings={"SlurmdParameters": None}, slurm_node_settings=no_such_disk)
        assert run.returncode != 0
        assert re.search(r"has taken nodes out of service:.{1,2}gpu\[1,3-.*INVALID_REG Low TmpDisk", run.words)
        slurm.ctl.check_output("scontrol update NodeName=gpu3 State=DRAIN Reason='Low TmpDisk, mine now'")
        assert slurm.play().returncode == 0
        assert slurm.ctl.check_output("sinfo --noheader --states=drain --Node --format=%N").split() == ["gpu2", "gpu3"]
    finally:
        slurm.ctl.run("scontrol update NodeName=gpu[2-3] State=RESUME")
    assert slurm.runs_a_job_on_every_node()


@pytest.mark.thorough
def test_limits_are_enforced_only_when_they_stop_nobody_or_the_admin_allows_that(slurm, lab):
    assert slurm.play(slurm_enforce_accounts=False, slurm_accounts_qos={}, slurm_accounts_tree={}).returncode == 0
    submit = "sbatch --parsable --qos=urgent --time=9:00:00 --nodelist=gpu2 --output=/dev/null --wrap 'sleep 600'"
    running, waiting = (lab.as_user("user2", f"{submit}{more}").stdout.strip() for more in ("", " --hold"))
    try:
        confs = slurm.confs()
        assert "does not enforce limits yet" in slurm.play("--tags=accounts", "--limit=ctl").words
        run = slurm.play(base_users=[{"name": "user3", "uid": 2003}])
        assert run.returncode != 0
        assert "user3: no account" in run.words
        assert "user2: was not given the QOS urgent" in run.words
        assert f"{running} (running)" in run.words
        assert f"{waiting} (waiting)" in run.words
        assert slurm.confs() == confs
        assert slurm.play(slurm_allow_stopping_users=True).returncode == 0
        assert "Invalid qos" in lab.as_user("user2", submit).stderr
        assert slurm.ctl.check_output(f"squeue --noheader --jobs={running} --format=%T") == "RUNNING"
    finally:
        slurm.ctl.run(f"scancel {running} {waiting}")


@pytest.mark.thorough
def test_a_moved_user_keeps_their_job_and_cannot_escape_the_new_limit_which_spares_root(slurm, lab, assert_unchanged):
    def play(**variables):
        run = slurm.play("--tags=accounts", "--limit=ctl", **variables)
        assert run.returncode == 0
        return run

    def runs(options):
        return lab.as_user("user1", f"srun --immediate=3 {options} true").rc == 0

    moved = {
        "slurm_accounts_tree": {"small": {"max_gpus": 3, "users": ["user1"]}},
        "slurm_accounts_qos": {"normal": {"max_gpus_per_job": 6}},
    }
    try:
        with slurm.running_job():
            play(**moved)
            assert_unchanged(play(**moved), ["ctl"])
            assert [runs(options) for options in ("-G3", "-G4", "-G4 --account=research")] == [True, False, False]
            held = lab.as_user("user1", "sbatch --parsable --hold -G4 --wrap true").stdout.strip()
            lab.as_user("user1", f"scontrol update JobId={held} Account=research")
            assert slurm.ctl.check_output(f"squeue --noheader --jobs={held} --format=%a; scancel {held}") == "small"
            slurm.ctl.check_output("srun --immediate=10 --nodes=2 --gres=gpu:4 true")
    finally:
        play(slurm_accounts_qos={"normal": {"max_gpus_per_job": None}})
        slurm.ctl.run("sacctmgr -i modify user root set DefaultQOS=-1 QOS=; sacctmgr -i delete qos gpufleet")
        slurm.ctl.run("sacctmgr -i delete account small")
    assert runs("-G4")


@pytest.mark.thorough
def test_a_job_that_is_due_while_slurmctld_restarts_is_charged_its_gpus(slurm, lab, node, eventually):
    """Its node is made to register late, and the job to become due before that."""
    job = lab.as_user("user1", "sbatch --parsable --hold -w gpu1 -G2 --output=/dev/null --wrap true").stdout.strip()
    started = "systemctl show --value --property=InvocationID slurmctld"
    before = slurm.ctl.check_output(started)
    with ThreadPoolExecutor() as pool:
        node("gpu1").check_output("systemctl kill --kill-who=main --signal=STOP slurmd")
        try:
            run = pool.submit(slurm.play, "--limit=ctl", settings={"MaxJobCount": 9000})
            eventually(lambda: slurm.ctl.check_output(started) not in ("", before), timeout_s=120, interval_s=0.2)
            slurm.ctl.check_output(f"scontrol release {job} && sleep 4")
        finally:
            node("gpu1").check_output("systemctl kill --kill-who=main --signal=CONT slurmd")
    assert run.result().returncode == 0
    eventually(lambda: "COMPLETED" in slurm.ctl.check_output(f"sacct -nX -j {job} -o State"))
    assert "gres/gpu=2" in slurm.ctl.check_output(f"sacct -nPX -j {job} -o AllocTRES")
    assert "gpufleet" not in slurm.ctl.check_output("scontrol show reservation")


@pytest.mark.thorough
def test_a_cluster_keeps_its_ssh_setting_until_the_inventory_states_one(slurm, node, assert_unchanged):
    def is_guarded():
        return node("gpu2").file("/etc/pam.d/sshd").contains("pam_slurm_adopt")

    try:
        assert slurm.play(slurm_pam_adopt=False).returncode == 0
        assert_unchanged(slurm.play("--limit=gpu2"), ["gpu2"])
        assert not is_guarded()
    finally:
        assert slurm.play(slurm_pam_adopt=True).returncode == 0
    assert_unchanged(slurm.play("--limit=gpu2"), ["gpu2"])
    assert is_guarded()


@pytest.mark.thorough
def test_a_new_state_folder_keeps_a_persons_drain(slurm):
    slurm.ctl.check_output("scontrol update NodeName=gpu3 State=DRAIN Reason=mine")
    try:
        assert slurm.play(settings={"StateSaveLocation": "/var/lib/slurm/moved/state"}).returncode == 0
        assert slurm.ctl.check_output("sinfo --noheader --nodes=gpu3 --format=%E") == "mine"
    finally:
        slurm.ctl.run("rm -r /var/lib/slurm/slurmctld/*")
        slurm.play()
        slurm.ctl.run("rm -r /var/lib/slurm/moved; scontrol update NodeName=gpu3 State=RESUME")


@pytest.mark.thorough
def test_slurm_accepts_the_topology(slurm):
    def with_switches(inventory):
        return re.sub(r"^gpu(\d+) ", lambda m: f"{m[0]}slurm_switch=leaf{int(m[1]) % 2} ", inventory, flags=re.M)

    assert slurm.play(hosts=with_switches).returncode == 0
    assert re.search(r"SwitchName=leaf0 .*Nodes=gpu\[2,4", slurm.ctl.check_output("scontrol show topology"))
    assert slurm.runs_a_job_on_every_node()
    assert slurm.play().returncode == 0
    assert not slurm.ctl.file("/etc/slurm/topology.conf").exists
