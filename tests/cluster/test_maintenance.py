"""Rolling maintenance, on the real Slurm."""

import json

import pytest

REASON = "rolling maintenance: test"
WORKED = "/run/maintained"


@pytest.fixture
def ctl(node):
    return node("ctl")


@pytest.fixture
def maintain(lab, node, ctl, tmp_path):
    """Run a rolling maintenance whose work is to note, on the node, what Slurm says of it at that moment."""
    note = "sinfo -hN -n {{ inventory_hostname }} -o '%T %E' >> " + WORKED
    tasks = tmp_path / "tasks.yml"
    touched = set()

    def run(*names, arguments=(), then="true", **settings):
        touched.update(names)
        tasks.write_text(json.dumps([{"name": "Work", "ansible.builtin.shell": f"{note}; {then}"}]))
        settings = {"name": "test", "tasks": str(tasks), "recovery_minutes": 0.2, **settings}
        variables = {f"maintenance_{key}": value for key, value in settings.items()}
        return lab.play("playbooks/maintenance.yml", "--limit", ",".join(names), *arguments, variables=variables)

    yield run
    for name in touched:
        node(name).run(f"rm -f {WORKED}")
        ctl.run(f"scontrol delete reservation=maintenance-{name}; scontrol update node={name} state=resume")
    ctl.run("rm -rf /var/lib/gpufleet/maintenance/test")


def state(ctl, name):
    return ctl.check_output(f"sinfo -hN -n {name} -o '%T %E'")


def worked(node, name):
    return node(name).run(f"cat {WORKED}").stdout.replace("$", "").splitlines()  # 24.11 marks a reserved node with $


def test_a_maintenance_waits_for_jobs_and_keeps_a_persons_drain(lab, node, ctl, maintain, eventually):
    job = lab.as_user("user1", "sbatch --parsable -w gpu1 -o /dev/null --wrap 'sleep 600'").stdout.strip()
    try:
        eventually(lambda: ctl.check_output(f"squeue -h -j {job} -o %T") == "RUNNING")
        assert "would be drained" in maintain("gpu1", arguments=["--check"]).stdout
        assert state(ctl, "gpu1") == "mixed none"
        waited = maintain("gpu1", "gpu2", wait_minutes=0.01)
        assert waited.returncode != 0
        assert f"jobs to end ({job})" in waited.stdout
        assert state(ctl, "gpu1") == f"draining {REASON}"
        assert worked(node, "gpu1") == worked(node, "gpu2") == []
    finally:
        ctl.run(f"scancel {job}")

    ctl.check_output("scontrol update node=gpu2 state=drain reason='fan is noisy'")
    note_reservation = "scontrol show reservations | grep -o 'maintenance-{{ inventory_hostname }}' | cat >> " + WORKED
    done = maintain("gpu1", "gpu2", batch_size=2, then=note_reservation)
    assert done.returncode == 0, done.stdout
    assert worked(node, "gpu1") == [f"drained {REASON}"]
    assert worked(node, "gpu2") == ["drained fan is noisy", "maintenance-gpu2"]
    assert state(ctl, "gpu1") == "idle none"
    assert state(ctl, "gpu2") == "drained fan is noisy"
    assert "maintenance-" not in ctl.check_output("scontrol show reservations")


def test_a_failed_check_stops_the_maintenance_and_a_rerun_goes_on(lab, node, ctl, maintain):
    names = ("gpu1", "gpu2", "gpu3")
    lab.inject("gpu2", "xid79")
    stopped = maintain(*names, batch_size=2, recovery_minutes=0.05)
    assert stopped.returncode != 0
    assert state(ctl, "gpu1") == state(ctl, "gpu3") == "idle none", stopped.stdout
    assert state(ctl, "gpu2").startswith(f"drained {REASON}: stopped: Check health: ")
    assert [len(worked(node, name)) for name in names] == [1, 1, 0]

    lab.clear("gpu2")
    done = maintain(*names, batch_size=3)
    assert done.returncode == 0, done.stdout
    assert [len(worked(node, name)) for name in names] == [1, 2, 1]
    assert {state(ctl, name) for name in names} == {"idle none"}


def test_a_rebooted_node_runs_jobs_again(lab, node, maintain):
    done = maintain("gpu3", reboot=True, reboot_minutes=2, recovery_minutes=1)
    assert done.returncode == 0, done.stdout
    assert worked(node, "gpu3") == []  # /run is new
    assert lab.as_user("user1", "timeout 60 srun -w gpu3 --gres=gpu:1 true").rc == 0


@pytest.mark.thorough
def test_a_failed_task_stops_the_maintenance(node, ctl, maintain):
    assert maintain("gpu1", "gpu2", then="false").returncode != 0
    assert state(ctl, "gpu1").startswith(f"drained {REASON}: stopped: Work: ")
    assert worked(node, "gpu2") == []
