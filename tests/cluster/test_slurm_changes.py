"""Changing a cluster that is in use."""

import base64
import os
import re
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from labctl.state import INVENTORY, REPOSITORY, SSH_CONFIG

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
        """Changes when systemd starts a daemon anew, but not when Slurm reconfigures."""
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


def changed_nothing(run):
    return run.returncode == 0 and set(re.findall(r" changed=(\d+) ", run.stdout)) == {"0"}


def test_a_second_run_changes_nothing_restarts_nothing_and_shows_no_secret(slurm):
    starts = slurm.starts()
    key = slurm.ctl.check_output("base64 --wrap=0 /etc/munge/munge.key")
    password = slurm.ctl.check_output("sed -n 's/^StoragePass=//p' /etc/slurm/slurmdbd.conf")
    run = slurm.play("-vvv", "--diff")
    assert changed_nothing(run)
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
    assert login.run(f"cat {CONF}.before-gpufleet-* && rm {CONF}.before-gpufleet-*").stdout == foreign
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


def test_pam_admits_a_user_with_a_job_and_root_always(slurm, lab, node):
    def can_log_in(user, name):
        ssh = ["ssh", "-F", SSH_CONFIG, "-o", "ControlPath=none", "-o", "BatchMode=yes", "-l", user, name, "true"]
        return subprocess.run(ssh, stdin=subprocess.DEVNULL, check=False, timeout=120).returncode == 0

    lab.as_user("user1", "mkdir -p .ssh && cp /srv/lab/keys/root.pub .ssh/authorized_keys")
    try:
        assert slurm.play(slurm_pam_adopt=True).returncode == 0
        with slurm.running_job():
            assert [name for name in ("gpu1", "gpu2", "login") if can_log_in("user1", name)] == ["gpu1", "login"]
        node("gpu2").check_output("systemctl stop slurmd")
        assert can_log_in("root", "gpu2")
        assert slurm.play().returncode == 0
        assert can_log_in("user1", "gpu2")
    finally:
        lab.as_user("user1", "rm .ssh/authorized_keys")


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
