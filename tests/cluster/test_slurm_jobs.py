"""What a job gets on a node, and what surrounds it."""

import re
import shlex

import pytest

LOOK_AT_GPUS = (
    "echo visible=$CUDA_VISIBLE_DEVICES own=$SLURM_STEP_GPUS; "
    "for n in 0 1 2 3; do cat /dev/nvidia$n 2>&1 | grep -q 'not permitted' && echo denied=$n; done"
)


def test_two_jobs_share_a_node_and_the_kernel_denies_each_the_others_gpus(lab):
    # Each waits for the other, so they hold their GPUs at the same time.
    meet = "touch $meeting/$SLURM_JOB_ID; until [ $(ls $meeting | wc -l) = 2 ]; do sleep 0.1; done"
    job = f"srun --nodelist=gpu1 --time=1 --gres=gpu:h100:2 sh -c {shlex.quote(f'{meet}; {LOOK_AT_GPUS}')}"
    run = lab.as_user(
        "user1",
        f"export meeting=$(mktemp -d -p ~); ({job} | xargs) & ({job} | xargs); wait; rm -r $meeting",
    )
    assert sorted(run.stdout.splitlines()) == [
        "visible=0,1 own=0,1 denied=2 denied=3",
        "visible=0,1 own=2,3 denied=0 denied=1",
    ], run.stderr


@pytest.mark.parametrize(("gpus", "share"), [(1, "cpu=4,mem=972M"), (4, "cpu=16,mem=3888M")])
def test_cpus_and_memory_follow_the_gpus(lab, gpus, share):
    run = lab.as_user("user1", f"srun --gres=gpu:{gpus} sh -c 'scontrol show job $SLURM_JOB_ID'")
    assert f"TRES={share}," in run.stdout, run.stderr


def test_a_job_cannot_take_more_memory_than_it_asked_for(lab):
    allocate = "srun --mem=100 python3 -c 'len(b\"x\" * {} * 2**20)'"
    assert lab.as_user("user1", allocate.format(20)).rc == 0
    assert re.search(r"(?i)oom.kill|out of memory|killed", lab.as_user("user1", allocate.format(400)).stderr)


def test_a_job_gets_slurmds_memlock_limit_and_not_the_shells(lab, node):
    # A container cannot raise the limit above its host's, so slurmd's own may be less than the unit asks for.
    gpu1 = node("gpu1")
    assert gpu1.check_output("systemctl show --value --property=LimitMEMLOCK slurmd") == "infinity"
    limit = "prlimit --memlock --output=HARD --noheadings"
    slurmds = gpu1.check_output(f"{limit} --pid=$(systemctl show --value --property=MainPID slurmd)")
    job = lab.as_user("user1", f"ulimit -l 64; srun --nodelist=gpu1 {limit.replace('HARD', 'SOFT')}")
    assert job.stdout.split() == slurmds.split()


def test_hooks_that_fail_hang_or_are_unsafe_cost_neither_the_job_nor_the_node(lab, node, eventually):
    gpu2 = node("gpu2")
    hooks = {
        "prolog.d/test-1-fails": (755, "exit 7"),
        "prolog.d/test-2-unsafe": (777, "touch /run/unsafe-hook-ran"),
        "epilog.d/test-3-hangs": (755, "sleep 987"),
    }
    try:
        for name, (mode, script) in hooks.items():
            gpu2.check_output(f"printf '#!/bin/sh\\n{script}\\n' >/etc/slurm/{name} && chmod {mode} /etc/slurm/{name}")
        job = lab.as_user("user1", "srun --nodelist=gpu2 printenv SLURM_JOB_ID").stdout.strip()
        eventually(lambda: gpu2.check_output("sinfo --noheader --nodes=gpu2 --format=%T") == "idle")
        journal = gpu2.check_output("journalctl --identifier=slurm-prolog --identifier=slurm-epilog --output=cat")
    finally:
        gpu2.run("rm -f /etc/slurm/*.d/test-*")
    assert f"job {job}: /etc/slurm/prolog.d/test-1-fails exited with 7" in journal
    assert f"job {job}: /etc/slurm/prolog.d/test-2-unsafe was not run" in journal
    assert f"job {job}: hooks killed after 10 s" in journal
    assert not gpu2.file("/run/unsafe-hook-ran").exists
    assert "sleep\x00987" not in gpu2.run("cat /proc/[0-9]*/cmdline").stdout


@pytest.mark.parametrize("name", ["ctl", "login", "gpu1"])
def test_nothing_that_root_runs_is_writable_by_others(node, name):
    folders = "/etc/slurm /etc/systemd/system /etc/logrotate.d /usr/local/bin /usr/local/sbin"
    unsafe = r"! -type l \( -perm /022 -o ! -user root ! -name slurmdbd.conf \)"
    assert node(name).check_output(f"find {folders} {unsafe}") == ""
    key = node(name).file("/etc/munge/munge.key")
    assert (key.user, key.mode) == ("munge", 0o400)


def test_slurms_packages_are_held(node):
    assert {"slurmctld", "slurmdbd", "slurm-client"} <= set(node("ctl").check_output("apt-mark showhold").split())
    assert "slurmd" in node("gpu1").check_output("apt-mark showhold").split()


def test_slurmd_writes_a_new_log_after_rotation(lab, node, eventually):
    gpu1 = node("gpu1")
    assert "duplicate log entry" not in gpu1.run("logrotate --debug /etc/logrotate.conf").stderr
    gpu1.check_output("logrotate --force /etc/logrotate.d/slurm")
    log = gpu1.file("/var/log/slurm/slurmd.log")
    eventually(lambda: log.exists)
    job = lab.as_user("user1", "srun --nodelist=gpu1 printenv SLURM_JOB_ID").stdout.strip()
    assert f"StepId={job}.0" in log.content_string
    assert gpu1.file("/var/log/slurm/slurmd.log.1").exists
