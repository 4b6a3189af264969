"""The only controller is lost with its disk, and one playbook builds it again from the backup on the share."""

import json

import pytest

from labctl import cluster as containers
from labctl.state import Lab

from .recovery import Cluster

pytestmark = pytest.mark.thorough

DRAINING = {"health_service_drain": True}
ROOT = "/var/lib/gpufleet"
RECORDS = f"cd {ROOT} && find benchmark maintenance retired -type f ! -name lock | sort | xargs sha256sum"
HISTORY = "sacct --allusers --noheader --allocations --state=COMPLETED --starttime=now-1days --endtime=now -o JobID"
ACCOUNTS = "sacctmgr --noheader --parsable2 show associations format=id,account,user"


def test_every_record_comes_back_and_a_job_from_before_the_backup_goes_on(lab, node, eventually, assert_unchanged):
    cluster, ctl = Cluster(lab, node, eventually), node("ctl")

    def play(name, *arguments, **variables):
        return lab.play(f"playbooks/{name}.yml", *arguments, variables={**DRAINING, **variables})

    def hold():
        return json.loads(ctl.run("gpufleet status --json").stdout or "{}").get("nodes", {}).get("gpu1", {}).get("hold")

    def summary():
        return json.loads(ctl.check_output("gpufleet summary --json"))

    assert play("health-service").returncode == 0
    assert "already set up" in play("rebuild-controller").stdout
    old = cluster.start("--nodelist=gpu2 --gres=gpu:1", "sleep 900")
    waiting = cluster.submit("--begin=now+1hour", "true")
    lab.as_user("user2", "srun --gres=gpu:1 true")
    ctl.run("gpufleet benchmark --suite lab-storage --nodes gpu3")
    ctl.check_output(f"cd {ROOT} && mkdir -p maintenance/x retired && echo 1 > maintenance/x/a && echo 2 > retired/a")
    ctl.check_output("scontrol update NodeName=gpu4 State=DRAIN Reason='a new fan'")
    lab.inject("gpu1", "row-remap-failed")
    node("gpu1").check_output("systemctl restart gpufleet-agent")
    eventually(hold)
    lab.clear("gpu1")  # from now on, only the saved state knows of the hold
    eventually(lambda: cluster.now() - float(cluster.field(old, "StartTime")) > 20 and summary()["incidents"], 90, 2)
    audit_log, held = cluster.audit_log(), hold()
    before = [ctl.check_output(command) for command in (RECORDS, HISTORY, ACCOUNTS)]
    assert "benchmark/" in before[0]
    assert before[1]
    backup = ctl.check_output("gpufleet backup").rpartition("/")[2]
    newer = cluster.start("--nodelist=gpu3", "sleep 900")

    containers.reinstall(Lab.load(), "ctl")
    assert f"after the backup {backup}: {newer}." in " ".join(play("rebuild-controller").stdout.split())
    assert play("rebuild-controller", "--check", restore_discard_jobs=True).returncode == 0
    assert ctl.run(f"ls -d {ROOT} /etc/slurm").stdout == ""
    try:
        done = play("rebuild-controller", restore_discard_jobs=True)
        assert done.returncode == 0, done.stdout
        assert [ctl.check_output(command) for command in (RECORDS, HISTORY, ACCOUNTS)] == before
        assert cluster.audit_log()[: len(audit_log)] == audit_log
        assert eventually(hold) == held
        assert cluster.node("gpu4").reason == "a new fan"
        assert summary()["incidents"][0]["node"] == "gpu1"
        assert (cluster.field(old, "State"), cluster.field(old, "RestartCnt")) == ("RUNNING", "0")
        assert old in ctl.check_output("sacct --allusers --noheader --allocations --state=RUNNING -o JobID").split()
        assert node("gpu2").run("pgrep -f '^sleep 900'").succeeded
        assert cluster.field(waiting, "Reason") == "JobHeldAdmin"
        assert int(cluster.submit("", "true")) > int(newer)
        assert_unchanged(play("site"), lab.nodes)
    finally:
        ctl.run(f"scancel --user=user1; rm -r {ROOT}/maintenance/x {ROOT}/retired/a; gpufleet release gpu1")
        ctl.run("scontrol update NodeName=gpu1,gpu4 State=RESUME")
        lab.play("playbooks/health-service.yml")
