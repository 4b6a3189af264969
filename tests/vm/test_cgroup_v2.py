"""What a job may use under cgroup v2, and what the sampler sees of it."""

import json
import shlex

import pytest

from .hosts import LIST_OPEN_GPUS, ctl, eventually, gpu1, health

SMALL = "--cpus-per-task=1 --mem=300"


def srun(options, script):
    return ctl.run(f"srun --nodelist=gpu1 --time=5 {options} sh -c {shlex.quote(script)}", user="user1")


def test_the_kernel_has_only_cgroup_v2():
    assert gpu1.output("findmnt --noheadings --types cgroup,cgroup2 --output FSTYPE") == "cgroup2"


def test_a_job_gets_its_own_gpus_and_core_beside_another_job(start_job):
    report = f"{LIST_OPEN_GPUS} echo core=$(cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cpuset.cpus.effective)"
    first = start_job("user2", f"--gres=gpu:1 {SMALL}", f"{report}\nsleep 600")
    second = srun(f"--gres=gpu:2 {SMALL}", report)
    assert second.stdout.split() == ["1", "2", "core=1"], second.stderr
    written = eventually(lambda: ctl.output(f"cat slurm-{first}.out", user="user2"), lambda text: "core" in text)
    assert written.split() == ["0", "core=0"]


def test_a_job_that_asks_for_no_gpu_gets_none():
    done = srun(SMALL, f"{LIST_OPEN_GPUS} echo looked")
    assert done.stdout.split() == ["looked"], done.stderr


@pytest.mark.usefixtures("clear_the_log")
def test_a_job_that_outgrows_its_memory_is_killed_and_the_node_is_not_blamed():
    done = srun("--mem=60", "echo $SLURM_JOB_ID; exec python3 -c 'b\"x\" * 200 * 2**20'")
    assert done.returncode != 0
    document = eventually(lambda: diagnosis(done.stdout.strip()), lambda seen: seen["findings"])
    assert (document["cause"], [finding["check"] for finding in document["findings"]]) == ("job", ["host-memory"])
    (logged,) = eventually(lambda: health()["findings"])
    assert (logged["check"], logged["status"], logged["action"]) == ("out-of-memory", "warn", "fix-job")


def test_a_jobs_real_usage_shows_in_its_diagnosis(start_job):
    start_job("user2", f"--gres=gpu:1 {SMALL}")
    hold_memory = "python3 -c 'import time; held = b\"x\" * 150 * 2**20; time.sleep(600)'"
    number = start_job("user1", f"--gres=gpu:1 {SMALL}", f"{hold_memory} &\nsimulated-training --gib 20 --seconds 600")

    def usage():
        return diagnosis(number).get("usage", {}).get("gpu1")

    seen = eventually(usage, lambda seen: seen and seen["gpus"] and seen["most_memory_mb"] >= 150)
    assert seen["most_memory_mb"] < 200
    assert seen["most_gpu_processes"] == 1
    assert {gpu: used["most_memory_mib"] for gpu, used in seen["gpus"].items()} == {"1": 20 * 1024}


def diagnosis(number):
    return json.loads(ctl.run(f"gpufleet job {number} --json", user="user1").stdout)
