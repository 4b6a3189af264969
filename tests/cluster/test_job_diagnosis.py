"""`gpufleet job` on real jobs. They run side by side, on nodes that sample them every second."""

import json
import shlex

import pytest

from .health_service import restart_agents

FOLDER = "/home/user1/diagnosed"
TRAIN = "simulated-training"
PICKLES = """
import multiprocessing

def main():
    def collate():
        pass

    multiprocessing.get_context("spawn").Process(target=collate).start()

if __name__ == "__main__":
    main()
"""
ONE_GPU = "#SBATCH --gres=gpu:1\n"
SCRIPTS = {
    "four-trainings": (
        "#SBATCH --gres=gpu:4 --nodelist=gpu1\n#SBATCH --cpus-per-task=4 --mem=2G\n"
        f"for seed in 1 2 3 4; do\n    {TRAIN} --seconds 6 &\ndone\nwait"
    ),
    "well-behaved": (
        "#SBATCH --gres=gpu:2 --nodelist=gpu2 --output=%x.%j.log\n"
        f"for gpu in 0 1; do CUDA_VISIBLE_DEVICES=$gpu {TRAIN} --seconds 5 & done\nwait"
    ),
    "well-spread": f"#SBATCH --nodelist=gpu[3-4] --gpus-per-node=1 --ntasks-per-node=1\nsrun {TRAIN} --seconds 4",
    "multiprocessing": (
        "#SBATCH --nodes=2 --nodelist=gpu[3-4]\n"
        "python3 -c 'import multiprocessing, time; multiprocessing.Pool(2).map(time.sleep, [4, 4])'"
    ),
    "environments": (
        f"{ONE_GPU}#SBATCH --nodelist=gpu2\nexport CONDA_PREFIX=/opt/conda TOKEN=hunter$((1 + 1))\n"
        f"python3 -m venv --without-pip env\n. env/bin/activate\n{TRAIN} --seconds 5"
    ),
    "gpu-index": f"{ONE_GPU}{TRAIN} --device cuda:2",
    "gpu-memory": f"{ONE_GPU}{TRAIN} --gib 90",
    "host-memory": "#SBATCH --mem=60\npython3 -c 'b\"x\" * 2**29'",
    "greedy": f"{ONE_GPU}#SBATCH --mem=3G --nodelist=gpu5\ntrue",
    "pickle": "#SBATCH --output=pickle.out --error=pickle.err\npython3 loader.py",
    "cudnn": f"{ONE_GPU}python3 -c 'import ctypes; ctypes.CDLL(\"libcudnn.so.8\")'",
    "unexplained": "python3 -c '{}[\"labels\"]'",
    "second-task": (
        "#SBATCH --nodes=2 --nodelist=gpu[3-4] --ntasks-per-node=1\n"
        "srun --label python3 -c 'import os; [0][int(os.environ[\"SLURM_PROCID\"])]'"
    ),
    "hushed": "python3 -c '{}[\"labels\"]'\necho done",
}


def submit(login, scripts):
    """The jobs' numbers by name."""
    commands = [f"mkdir -p {FOLDER}", f"cd {FOLDER}", f"printf %s {shlex.quote(PICKLES)} >loader.py"]
    for name, body in scripts.items():
        script = shlex.quote(f"#!/bin/bash\n{body}\n")
        commands += [f"printf %s {script} >{name}", f"sbatch --parsable {name}"]
    numbers = login.check_output("runuser --login user1 --command %s", " && ".join(commands))
    return dict(zip(scripts, numbers.split()))


def have_ended(login, *numbers):
    states = login.check_output(f"sacct --noheader --format=State --jobs={','.join(numbers)}")
    is_queued = login.check_output(f"squeue --noheader --user=user1 --jobs={','.join(numbers)},{numbers[0]}")
    return not is_queued and states and not {"RUNNING", "PENDING"} & set(states.split())


def diagnosis(lab, number, options=""):
    run = lab.as_user("user1", f"gpufleet job {number} --json {options}")
    document = json.loads(run.stdout)
    assert run.rc == ["ok", "warn", "fail", "unknown"].index(document["status"])
    return document


def checks(document):
    return sorted(finding["check"] for finding in document["findings"])


@pytest.fixture(scope="module")
def jobs(node, eventually):
    login, quick = node("login"), ["gpu1", "gpu2", "gpu3"]
    try:
        restart_agents(node, quick, interval_s=1)
        numbers = submit(login, SCRIPTS)
        eventually(lambda: have_ended(login, *numbers.values()), timeout_s=120, interval_s=1)
        restart_agents(node, quick)
        yield numbers
    finally:
        login.run(f"scancel --user=user1 --name={','.join([*SCRIPTS, 'victim', 'slow'])}; rm -rf {FOLDER}")
        restart_agents(node, quick)


@pytest.mark.parametrize(
    ("name", "expected", "words"),
    [
        ("four-trainings", ["cores", "gpu-memory", "gpu-pile-up"], "script, line 3: #SBATCH --cpus-per-task=4"),
        ("multiprocessing", ["unused-nodes"], "used only gpu3"),
        ("environments", ["environments"], "a process on gpu2 had both"),
        ("gpu-index", ["gpu-index"], f"script, line 3: {TRAIN} --device cuda:2"),
        ("gpu-memory", ["gpu-memory"], "gradient accumulation"),
        ("host-memory", ["host-memory"], "script, line 2: #SBATCH --mem=60"),
        ("greedy", ["memory"], "--mem-per-gpu=972M"),
        ("pickle", ["worker-pickle"], "move main.<locals>.collate to module level"),
        ("cudnn", ["library"], "module avail cudnn/8"),
    ],
)
def test_a_mistake_is_blamed_on_the_job_with_what_to_change(lab, jobs, name, expected, words):
    document = diagnosis(lab, jobs[name])
    assert (document["status"], document["cause"], checks(document)) == ("warn", "job", expected)
    assert words in json.dumps(document)
    assert all(finding["evidence"][-1].startswith("change: ") for finding in document["findings"])


@pytest.mark.parametrize("name", ["well-behaved", "well-spread"])
def test_a_well_behaved_job_gets_no_finding(lab, jobs, name):
    document = diagnosis(lab, jobs[name])
    assert (document["status"], document["findings"], document["missing"]) == ("ok", [], [])
    assert any(usage["gpus"] for usage in document["usage"].values())


@pytest.mark.parametrize("name", ["unexplained", "hushed"])
def test_a_failure_that_no_rule_knows_is_unknown_and_quoted(lab, jobs, name):
    run = lab.as_user("user1", f"gpufleet job {jobs[name]}")
    assert run.rc == 3
    assert run.stdout.startswith("unknown  The cause is not known.")
    assert "KeyError: 'labels'" in run.stdout


def test_the_task_that_failed_is_named_with_its_node(lab, jobs):
    (finding,) = diagnosis(lab, jobs["second-task"])["findings"]
    assert "Task 1 on gpu4 failed" in finding["summary"]
    assert "IndexError" in finding["evidence"][0]


def test_the_environment_is_not_recorded(node, jobs):
    assert node("ctl").file("/var/lib/gpufleet/controller/jobs.sqlite").exists
    assert node("ctl").run("grep -ra -e hunter2 -e /opt/conda /var/lib/gpufleet/controller").rc == 1


def test_another_users_job_is_refused(lab, jobs):
    run = lab.as_user("user2", f"gpufleet job {jobs['four-trainings']}")
    assert (run.rc, run.stdout) == (3, "")
    assert "belongs to another user" in run.stderr


def test_another_user_finds_no_name_script_or_log_of_the_job(lab, node, jobs):
    number = jobs["four-trainings"]
    questions = (
        f"gpufleet status --json; gpufleet status gpu1; squeue --states=all --format=%j; scontrol show job {number}; "
        f"sacct --allusers --jobs={number} --format=JobName%30,SubmitLine%99; sacct --batch-script --jobs={number}; "
        f"scontrol write batch_script {number} -"
    )
    assert "four-trainings" in lab.as_user("user1", questions).stdout
    answers = lab.as_user("user2", questions).stdout
    assert '"nodes"' in answers
    assert "four-trainings" not in answers
    assert TRAIN not in answers
    search = f"grep -rlas -e four-trainings -e '{TRAIN} --seconds 6' /var/lib/gpufleet /var/log /var/*/slurm*"
    for name in ("ctl", "gpu1"):
        found = node(name).run(f"runuser -u user2 -- {search}")
        assert (found.stdout, found.stderr) == ("", ""), name


def test_even_root_reads_the_log_with_the_users_rights(node, jobs):
    login, command = node("login"), f"gpufleet job {jobs['cudnn']}"
    assert "libcudnn.so.8" in login.run(command).stdout
    log = f"{FOLDER}/slurm-{jobs['cudnn']}.out"
    login.check_output(f"cp {log} {log}.kept && chown root: {log} && chmod 660 {log}")
    refused = login.run(command).stdout
    login.check_output(f"mv {log}.kept {log}")
    assert "libcudnn.so.8" not in refused
    assert "Permission denied" in refused


def test_a_fault_is_blamed_on_the_hardware_and_not_shown_for_earlier_jobs(lab, node, jobs, eventually):
    login = node("login")
    (number,) = submit(login, {"victim": f"{ONE_GPU}#SBATCH --nodelist=gpu2\n{TRAIN} --seconds 60"}).values()
    eventually(lambda: login.run(f"grep -q simulated {FOLDER}/slurm-{number}.out").rc == 0)
    assert diagnosis(lab, number)["findings"] == []
    lab.inject("gpu2", "xid119")
    eventually(lambda: diagnosis(lab, number)["cause"] == "hardware")
    login.check_output(f"scancel --signal=KILL --batch {number}")
    eventually(lambda: have_ended(login, number))
    run = lab.as_user("user1", f"gpufleet job {number}")
    assert run.rc == 2
    assert run.stdout.startswith("fail     The cause is the hardware.")
    assert "gpu2: Xid 119" in run.stdout
    assert "pid=4242" not in run.stdout
    assert diagnosis(lab, jobs["well-behaved"])["findings"] == []


@pytest.mark.thorough
def test_the_time_limit_is_told_apart(lab, node, jobs, eventually):
    login = node("login")
    (number,) = submit(login, {"slow": "#SBATCH --time=1\nsleep 600"}).values()
    eventually(lambda: have_ended(login, number), timeout_s=150, interval_s=3)
    document = diagnosis(lab, number)
    assert checks(document) == ["time-limit"]
    assert "DUE TO TIME LIMIT" in document["findings"][0]["evidence"][0]
