"""Import a cluster that was set up by hand, and take it over under a running job. The tests run in this order."""

import json
import re
import subprocess

import pytest

from labctl.state import SSH_CONFIG

from .conftest import LabDriver
from .hand_made import PROLOG, HandMade

pytestmark = pytest.mark.takeover

TAKE_OVER = "--extra-vars=slurm_replace_foreign_config=true"
UNCHANGED = "No setting of Slurm's changes in meaning."


@pytest.fixture(scope="module")
def cluster(node):
    cluster = HandMade(LabDriver(node), node)
    assert not node("ctl").exists("slurmdbd"), "These tests begin on a bare lab. Run: make takeover-test"
    if not node("ctl").exists("munge"):
        cluster.install_packages()
    return cluster


class Imported:
    def __init__(self, cluster, folder):
        self._lab, self.inventory, self._ours = cluster.lab, folder / "inventory", folder / "ours.ini"
        subprocess.run(["gpufleet", "import", *cluster.copy_files(folder), "--into", self.inventory], check=True)
        self._ours.write_text(f"[login]\nlogin\n[all:vars]\nansible_ssh_common_args='-F {SSH_CONFIG}'\n")

    def variable(self, name):
        listing = subprocess.check_output(["ansible-inventory", "-i", self.inventory, "--host=ctl"], text=True)
        return json.loads(listing)[name]

    def play(self, *arguments, playbook="slurm", status=0, **variables):
        sources = (f"--inventory={self.inventory}", f"--inventory={self._ours}")
        done = self._lab.play(f"playbooks/{playbook}.yml", *sources, *arguments, variables=variables)
        print(done.stdout[-8000:])
        assert done.returncode == status
        return done


def announced(output):
    """The places in `scontrol show` that --check says will change."""
    return set(re.findall(r"^  (?:(?:Node|Partition)Name=(\S+) )?(\w+): .* -> ", output, re.MULTILINE))


def touched(output):
    return re.findall(r"^\S+: (?:start|restart|reconfigure) slurm\w+$", output, re.MULTILINE)


def changed(before, after):
    places = {place for place in before.keys() | after.keys() if before.get(place) != after.get(place)}
    print({place: (before.get(place), after.get(place)) for place in places})
    return places


def test_local_files_are_taken_over_as_they_are(cluster, tmp_path, assert_unchanged):
    cluster.start()
    site = Imported(cluster, tmp_path)
    with cluster.running_job():
        before, starts, files = cluster.shown(), cluster.starts(), cluster.on_all("md5sum /etc/slurm/*")
        check = site.play("--check").stdout
        assert UNCHANGED in check
        assert touched(check) == ["ctl: reconfigure slurmctld", "gpu[1-2]: reconfigure slurmd"]
        assert "slurm_replace_foreign_config=true" in check
        assert "gpufleet did not write" in site.play(status=2).stdout
        assert cluster.on_all("md5sum /etc/slurm/*") == files

        site.play(TAKE_OVER)
        assert changed(before, cluster.shown()) == set()
        assert cluster.starts() == starts
        assert set(cluster.on_all("head -c 21 /etc/slurm/slurm.conf").values()) == {"# Written by gpufleet"}
        assert_unchanged(site.play())
    job = cluster.lab.as_user("user1", "srun --nodelist=gpu2 printenv SLURM_JOB_ID").stdout.strip()
    assert cluster.node("gpu2").file("/etc/slurm/prolog").content_string == PROLOG
    assert job in cluster.node("gpu2").file("/var/tmp/prolog-ran").content_string.split()


def test_a_configless_cluster_changes_only_as_check_said_and_stays_configless(cluster, tmp_path, assert_unchanged):
    cluster.start(configless=True)
    site = Imported(cluster, tmp_path)
    settings = {key: value for key, value in site.variable("slurm_settings").items() if key != "SlurmctldParameters"}
    partitions = site.variable("slurm_partitions")
    partitions["short"]["settings"]["MaxTime"] = 45
    edits = {
        "slurm_settings": settings | {"KillWait": 45, "SchedulerType": "sched/builtin"},
        "slurm_partitions": partitions,
    }
    with cluster.running_job():
        before = cluster.shown()
        check = site.play("--check", **edits).stdout
        assert announced(check) == {("", "KillWait"), ("", "SchedulerType"), ("short", "MaxTime")}
        assert "-> sched/builtin   (restarts slurmctld)" in check

        assert "Add that to --limit" in site.play(TAKE_OVER, "--limit=gpu1", status=2, **edits).stdout
        assert touched(site.play(TAKE_OVER, **edits).stdout) == touched(check)
        assert changed(before, cluster.shown()) == announced(check)
        for name in cluster.lab.gpu_nodes:
            assert not cluster.node(name).file("/etc/slurm/slurm.conf").exists
            assert cluster.node(name).file("/run/slurm/conf/slurm.conf").contains("KillWait=45")
        assert_unchanged(site.play(**edits))

        refused = site.play(**edits, slurm_cgroup_settings={"CgroupPlugin": "cgroup/v9"}, status=2)
        assert "because slurmd refused the new" in " ".join(refused.stdout.split())
        assert changed(before, cluster.shown()) == announced(check)


def test_an_alias_is_refused_until_it_has_its_name_in_slurm(cluster, tmp_path):
    cluster.start()
    site = Imported(cluster, tmp_path)
    hosts = (site.inventory / "hosts.ini").read_text()
    address = cluster.lab.addresses["ctl"]
    (site.inventory / "hosts.ini").write_text(re.sub(r"(?m)^ctl$", f"head ansible_host={address}", hosts))
    assert "Add slurm_node_name=ctl to its line" in " ".join(site.play("--check", status=2).stdout.split())
    aliased = re.sub(r"(?m)^ctl$", f"head ansible_host={address} slurm_node_name=ctl", hosts)
    (site.inventory / "hosts.ini").write_text(aliased)
    assert UNCHANGED in site.play("--check").stdout


def test_a_node_that_only_health_service_node_name_names_keeps_its_slurmd(cluster, tmp_path):
    cluster.start()
    site = Imported(cluster, tmp_path)
    hosts = site.inventory / "hosts.ini"
    line = f"second ansible_host={cluster.lab.addresses['gpu2']} health_service_node_name=gpu2"
    hosts.write_text(re.sub(r"(?m)^gpu2$", line, hosts.read_text()))
    assert touched(site.play("--check").stdout) == ["ctl: reconfigure slurmctld", "gpu1,second: reconfigure slurmd"]


def test_a_daemon_that_was_started_by_hand_is_refused(cluster, tmp_path):
    cluster.start()
    cluster.node("gpu2").check_output("systemctl stop slurmd && slurmd")
    try:
        output = Imported(cluster, tmp_path).play(TAKE_OVER, status=2).stdout
    finally:
        cluster.node("gpu2").check_output("kill $(cat /run/slurmd.pid)")
    assert "gpu2: slurmd runs, but not as slurmd.service" in output


def test_a_slurm_under_opt_that_runs_as_root_is_used_where_it_is(cluster, tmp_path, assert_unchanged, eventually):
    cluster.move_under_opt()
    cluster.start(user="root")
    site = Imported(cluster, tmp_path)
    with cluster.running_job():
        before = cluster.shown()
        assert "slurmdbd is missing" in site.play(TAKE_OVER, slurm_accounting=True, status=2).stdout
        site.play(TAKE_OVER)
        assert changed(before, cluster.shown()) == set()
        assert set(cluster.on_all("head -c 21 /opt/slurm/etc/slurm.conf").values()) == {"# Written by gpufleet"}
        assert set(cluster.on_all("ls /etc/slurm/slurm.conf /usr/bin/scontrol || true").values()) == {""}
        assert_unchanged(site.play())

        site.play(playbook="health-service")
        eventually(
            lambda: (
                '"ALLOCATED"' in (seen := cluster.node("login").run("gpufleet status --json").stdout) or "MIXED" in seen
            )
        )
