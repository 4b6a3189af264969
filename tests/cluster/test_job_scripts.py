"""The job scripts that site.yml installs, submitted by a user to the lab's Slurm."""

import re

import pytest

from .user_session import SCRIPTS, session

TRAIN_UNTIL_CANCELLED = "simulated-training --gib 60 --seconds 300"  # two of them do not fit on one GPU
FINISHED = "=== This training has finished ==="
SUM_OF_RANKS = """\
import os, socket, torch, torch.distributed as group
group.init_process_group("gloo")
total = torch.tensor(group.get_rank())
group.all_reduce(total)
os.write(1, f"sum {int(total)} of {group.get_world_size()} on {socket.gethostname()}\\n".encode())
os.system("simulated-training --gib 60 --seconds 0")
group.destroy_process_group()
"""

thorough = pytest.mark.thorough


@pytest.fixture
def user(lab, eventually):
    with session(lab, eventually) as user:
        yield user


def gpus_in(log):
    return re.findall(r"on /dev/nvidia(\d+) of (\w+)", log)


def test_one_gpu_comes_with_its_share_of_cores_and_passes_the_exit_code_on(user, eventually):
    user.write(
        "train",
        '#!/bin/sh\nsimulated-training --seconds 0\necho "$CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE $1"\nexit 3',
    )
    job = user.submit("", "one-gpu", "train 'two words'")
    assert eventually(lambda: user.ending(job)) == "FAILED 3:0"
    assert len(gpus_in(user.log(job))) == 1
    assert user.log(job).endswith("\n0 4 two words\n")


@pytest.mark.parametrize(
    ("options", "trainings", "cores"),
    [
        ("--nodes=1", 4, 4),
        ("--nodes=1 --mem=2G --cpus-per-task=3", 4, 3),
        ("--ntasks=6", 6, 4),
        pytest.param("", 4, 4, marks=thorough),
        pytest.param("--cpus-per-gpu=3", 4, 3, marks=thorough),
        pytest.param("--gpus=4", 4, 4, marks=thorough),
        pytest.param("--nodes=1 --gpus-per-node=4", 4, 4, marks=thorough),
        pytest.param("--nodes=1 --gres=gpu:4", 4, 4, marks=thorough),
        pytest.param("--mem-per-gpu=500M", 4, 4, marks=thorough),
        pytest.param("--nodes=2 --ntasks-per-node=2", 4, 4, marks=thorough),
        pytest.param("--ntasks=2 --exclusive", 2, 4, marks=thorough),
    ],
)
def test_independent_trainings_run_at_once_each_on_its_own_gpu_and_cores(user, eventually, options, trainings, cores):
    job = user.submit(options, "independent-trainings", TRAIN_UNTIL_CANCELLED)
    eventually(lambda: len(gpus_in(user.log(f"{job}-*"))) == trainings or user.ending(job), timeout_s=40)
    assert len(set(gpus_in(user.log(f"{job}-*")))) == trainings, user.log(f"{job}*")
    running = user.run(f"scontrol -o show step {job}").stdout
    assert re.findall(r"StepId=\d+\.\d+ .* CPUs=(\d+) ", running) == [str(cores)] * trainings
    assert user.log(job) == ""  # where srun says that a step had to wait
    assert (diagnosis := user.run(f"gpufleet job {job}")).rc == 0, diagnosis.stdout + diagnosis.stderr


def test_one_training_that_fails_stops_no_other_and_fails_the_job(user, eventually):
    user.write("train", '#!/bin/sh\n[ $TRAINING = 1 ] && { echo diverged; exit 5; }\nsleep 1; echo "$1"')
    job = user.submit("--ntasks=3", "independent-trainings", "train 'seed {}'")
    assert eventually(lambda: user.ending(job)) == "FAILED 5:0"
    assert user.log(f"{job}-[02]") == f"seed 0\n{FINISHED}\nseed 2\n{FINISHED}\n"
    assert f"Training 1 failed with exit code 5. The end of slurm-{job}-1.out:\ndiverged\n" in user.log(job)


def test_each_node_starts_one_torchrun_that_has_all_its_gpus(user, eventually):
    user.write(
        "torchrun", '#!/bin/sh\necho "$(hostname) $CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE $OMP_NUM_THREADS $*"'
    )
    job = user.submit("--nodelist=gpu[2-3]", "torchrun", "train.py --epochs 1")
    assert eventually(lambda: user.ending(job)) == "COMPLETED 0:0"
    meeting = f"--rdzv_backend=c10d --rdzv_endpoint=gpu2:{20000 + int(job) % 10000} --rdzv_id={job}"
    assert sorted(user.log(job).splitlines()) == [
        f"{host} 0,1,2,3 16 4 --nnodes=2 --nproc_per_node=4 {meeting} train.py --epochs 1" for host in ("gpu2", "gpu3")
    ]
    assert (diagnosis := user.run(f"gpufleet job {job}")).rc == 0, diagnosis.stdout + diagnosis.stderr


@thorough
def test_real_pytorch_joins_a_process_for_each_gpu_of_two_nodes(user, eventually, frameworks):
    user.write("torchrun", f'#!/bin/sh\nPYTHONPATH={frameworks} exec python3 -m torch.distributed.run "$@"')
    user.write("train.py", SUM_OF_RANKS)
    job = user.submit("--nodelist=gpu[2-3] --gpus-per-node=2", "torchrun", "train.py")
    assert eventually(lambda: user.ending(job), timeout_s=240) == "COMPLETED 0:0", user.log(job)
    assert sorted(re.findall(r"sum 6 of 4 on (\w+)", user.log(job))) == ["gpu2", "gpu2", "gpu3", "gpu3"]
    assert len(set(gpus_in(user.log(job)))) == 4


def test_a_torchrun_that_dies_ends_the_job_on_the_other_node(user, eventually):
    user.write("torchrun", "#!/bin/sh\n[ $SLURM_NODEID = 1 ] && exit 1\nexec sleep 300")
    job = user.submit("", "torchrun", "train.py")
    assert eventually(lambda: user.ending(job)).startswith("FAILED")


@pytest.mark.parametrize("script", ["one-gpu", "independent-trainings", "torchrun", "resumable"])
def test_a_script_that_is_run_on_the_login_node_starts_nothing(user, script):
    refused = user.run(f"bash {SCRIPTS}/{script}.sbatch touch started")
    assert (refused.rc, "Submit this script with sbatch" in refused.stderr) == (1, True)
    assert user.run("ls").stdout == ""
