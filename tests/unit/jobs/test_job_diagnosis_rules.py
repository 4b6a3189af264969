"""Each finding, and beside it the healthy jobs that look most like it."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.cli.job import as_text
from gpufleet.cli.main import main
from gpufleet.common.convert import from_json, to_json
from gpufleet.findings import Action, Finding, Status
from gpufleet.jobs.diagnosis import diagnose
from gpufleet.jobs.facts import Fault, JobFacts, NodeFacts
from gpufleet.jobs.log import JobLog
from gpufleet.jobs.log_files import Logs
from gpufleet.jobs.usage import GpuUsage, Usage
from gpufleet.protocol.client import Client
from gpufleet.slurm.runs import JobRun, ResourcesPerGpu, StepRecord

START, END = 1_700_000_000, 1_700_003_600
BATCH = StepRecord("batch", "batch", "COMPLETED", START, END, "a1", 48, 4)
RUN = JobRun("7", 7, 2001, "train", started_at=START, ended_at=END, nodes="a1", cpus=48, gpus=4, memory_mb=800_000)
BUSY, CROWDED, HELD = GpuUsage(60, 58, 0, 1, 70_000), GpuUsage(60, 58, 60, 4, 80_000), GpuUsage(60, 0, 60, 4, 500)
XID = Finding("xid", Status.FAIL, "Xid 79: GPU 3 has fallen off the bus", Action.REBOOT, logged_at=END - 5)
ECC = Finding("ecc", Status.FAIL, "GPU 3 has uncorrectable errors", Action.RESET_GPU)
DISK = Finding("disk", Status.FAIL, "/scratch is full", Action.FIX_CONFIG)
TIMEOUT = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)"
UNSAMPLED = NodeFacts()
NO_CUDNN = "dlerror: libcudnn.so.8: cannot open shared object file\nCannot dlopen some GPU libraries."
CRASH = 'Traceback (most recent call last):\n  File "t.py", line 9, in <module>\n    main()\nKeyError: 1\n'


def using(*gpus, processes=None, **fields):
    most = len(gpus) if processes is None else processes
    usage = Usage(60, 60, 60, 0, most, 100_000, {str(index): gpu for index, gpu in enumerate(gpus)})
    return NodeFacts(replace(usage, **fields))


HEALTHY_NODE = using(BUSY, BUSY, BUSY, BUSY)


def job(
    script="python train.py",
    node=HEALTHY_NODE,
    second=None,
    log="",
    share=ResourcesPerGpu(12, 250_000),  # noqa: B008
    earlier=(),
    **run,
):
    nodes = {"a1": node, **({"a2": second} if second else {})}
    size = {"nodes": "a[1-2]", "gpus": 8, "cpus": 96} if second else {}
    run = replace(RUN, **{"is_batch": True, "steps": [BATCH], **size, **run})
    facts = JobFacts(run, END + 60, 60, f"#!/bin/bash\n{script}\n", share, nodes, earlier)
    job_log = JobLog()
    for line in log.splitlines():
        job_log.take(line)
    logs = Logs()
    logs.add("slurm-7.out", job_log)
    return diagnose(from_json(JobFacts, json.loads(json.dumps(to_json(facts)))), logs)


def faulty(finding, noticed_at):
    return replace(HEALTHY_NODE, faults=[Fault(finding, noticed_at)])


def step(name="python", nodes="a1", cpus=12, state="COMPLETED", ended_at=END):
    return [BATCH, StepRecord("0", name, state, START, ended_at, nodes, cpus, 1)]


RUNNING = {"state": "RUNNING", "ended_at": 0}
REQUEUED = replace(RUN, state="REQUEUED")
BRIEF = {"node": UNSAMPLED, "started_at": END - 20}
MISTAKES = {
    "piled up": ("gpu-pile-up", "4 processes shared one GPU, while 3 of", {"node": using(CROWDED, processes=4)}),
    "piled up, holding memory on all": ("gpu-pile-up", "N from 0 to 3", {"node": using(CROWDED, HELD, HELD, HELD)}),
    "one GPU of four": ("idle-gpus", "ask for 1 GPU", {"node": using(BUSY)}),
    "one GPU of four, after a requeue": ("idle-gpus", "ask for 1 GPU", {"node": using(BUSY), "earlier": [REQUEUED]}),
    "no GPU of four": ("idle-gpus", "4 GPUs, and used none in 60 min", {"node": using()}),
    "TensorFlow on the CPU": ("library", "module avail cudnn/8", {"log": NO_CUDNN, **BRIEF}),
    "a module hides its NCCL, even with no GPU": (
        "library",
        "module unload nccl",
        {"state": "FAILED", "gpus": 0, "node": using(), "log": "libtorch_cuda.so: undefined symbol: ncclMemAlloc"},
    ),
    "a warning about the driver, and then no GPU": (
        "driver",
        "newer CUDA",
        {
            "state": "FAILED",
            "log": "Warning: The NVIDIA driver on your system is too old\nError: No CUDA GPUs are available",
        },
    ),
    "index in the script": ("gpu-index", "line 2: CUDA_VIS", {"script": "CUDA_VISIBLE_DEVICES=4 python t.py", **BRIEF}),
    "index in the log": ("gpu-index", "has 4 GPUs", {"log": "RuntimeError: CUDA error: invalid device ordinal"}),
    "one node": ("unused-nodes", "line 2: #SBATCH -N2", {"script": "#SBATCH -N2\npython t.py", "second": UNSAMPLED}),
    "one node so far": ("unused-nodes", "multiprocessing", {"second": UNSAMPLED, **RUNNING}),
    "cores": ("cores", "line 2: #SBATCH -c 11", {"script": "#SBATCH -c 11", "cpus": 11}),
    "cores by option": ("cores", "with: sbatch -c4 x", {"command": "sbatch -c4 x", "cpus": 4}),
    "cores of a step": ("cores", "--cpus-per-task=12", {"steps": step(cpus=1)}),
    "little memory": ("memory", "--mem-per-gpu=244G", {"memory_mb": 4000}),
    "much memory": ("memory", "other jobs", {"gpus": 1, "cpus": 12, "node": using(BUSY)}),
    "environments": ("environments", "on a1", {"node": using(*[BUSY] * 4, mixed_environments=1)}),
    "environments in the script": (
        "environments",
        "line 3: source ~/venv",
        {"script": "conda activate x\nsource ~/venv/bin/activate", **BRIEF},
    ),
    "host memory": ("host-memory", "not GPU memory", {"state": "OUT_OF_MEMORY"}),
    "host memory of a step": ("host-memory", "step 7.0", {"steps": step(state="OUT_OF_MEMORY")}),
    "time": ("time-limit", "limit of 01:00:00", {"state": "TIMEOUT", "time_limit": "01:00:00"}),
    "NCCL": ("nccl-timeout", "probably the job", {"state": "FAILED", "log": TIMEOUT}),
}
HEALTHY = {
    "plain": {},
    "running": RUNNING,
    "too brief to sample": BRIEF,
    "cancelled": {"state": "CANCELLED"},
    "cancelled, in Slurm's words": {
        "state": "CANCELLED",
        "log": "step 9 loss 0.3\n*** JOB 7 ON a1 CANCELLED AT 10:15 ***\nsrun: error: a1: task 0: Killed",
    },
    "a monitor that the script stopped": {"log": "step 9 loss 0.3\nsrun: error: a1: task 0: Terminated"},
    "the samples may be an earlier run's": {
        "node": replace(using(CROWDED, processes=4), may_hold_earlier_runs=True),
        "earlier": [REQUEUED],
    },
    "every rank also touches GPU 0": {"node": using(CROWDED, BUSY, BUSY, BUSY)},
    "two trainings on each GPU": {"node": using(*[CROWDED] * 4, processes=8)},
    "sharing its only GPU": {"node": using(CROWDED, processes=4), "gpus": 1, "cpus": 12, "memory_mb": 200_000},
    "caught once as it starts": {"node": using(GpuUsage(1, 0, 1, 4, 900), processes=4)},
    "GPUs not yet seen computing": {"node": using(*[GpuUsage(3, busy, 3, 4, 900) for busy in (3, 0, 0, 0)])},
    "the rest runs in Docker": {"node": replace(using(CROWDED, processes=4), had_strays=True)},
    "a list that is too long": {"script": "export CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7", **BRIEF},
    "index in a comment or echo": {"script": "# python t.py cuda:7\necho not cuda:7", **BRIEF},
    "an image's tag": {"script": "apptainer exec docker://nvidia/cuda:12.4.1-base python t.py", **BRIEF},
    "still copying its data": {"node": using(gpus_seen=20), **RUNNING},
    "all its work in Docker": {"node": replace(using(), had_strays=True)},
    "PyTorch with TensorFlow's TensorBoard": {"log": NO_CUDNN},
    "a step with its own time limit": {"log": "*** STEP 7.0 ON a1 CANCELLED AT 10:15 DUE TO TIME LIMIT ***"},
    "an error that it trained on after": {"log": CRASH + "epoch 2: loss 0.3"},
    "an error long before its end": {"log": CRASH + "working\n" * 41},
    "an error in a finalizer": {"log": CRASH.replace("<module>", "__del__")},
    "index in a branch": {"script": "if [ $N = 8 ]; then\nCUDA_VISIBLE_DEVICES=7 python t.py\nfi", **BRIEF},
    "both nodes by srun": {"second": HEALTHY_NODE, "steps": step(nodes="a[1-2]")},
    "both nodes by ssh": {"second": UNSAMPLED, "script": "deepspeed --hostfile hosts t.py"},
    "second node outside Slurm": {"second": NodeFacts(had_strays=True)},
    "preparing before srun": {"second": UNSAMPLED, "script": "python prepare.py\nsrun python t.py", **RUNNING},
    "preparing in another script": {"second": UNSAMPLED, "script": "bash launch.sh", **RUNNING},
    "three cores each": {"cpus": 12},
    "all the cores there are": {"cpus": 8, "share": ResourcesPerGpu(2, 250_000)},
    "a monitor with one core": {"steps": step("nvidia-smi", cpus=1)},
    "a short step with one core": {"steps": step(cpus=1, ended_at=START + 9)},
    "modest memory": {"memory_mb": 32_000},
    "much memory, and used": {"gpus": 1, "cpus": 12, "node": using(BUSY, most_memory_mb=600_000)},
    "memory that came with its cores": {"gpus": 1, "node": using(BUSY)},
    "no GPU, so no need of cuDNN": {"gpus": 0, "node": using(), "log": "libcudnn.so.8: cannot open shared object file"},
    "conda's own activate": {"script": "source ~/miniconda3/bin/activate\nconda activate x", **BRIEF},
    "one environment after another": {"script": "conda activate x\nconda deactivate\n. venv/bin/activate", **BRIEF},
    "a fault logged after its end": {"node": faulty(replace(XID, logged_at=END + 9), END + 9)},
    "a fault found after it completed": {"node": faulty(ECC, END + 30)},
    "a full disk that did not stop it": {"node": faulty(DISK, START + 9)},
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gets_its_finding_and_no_other(name):
    check, words, case = MISTAKES[name]
    diagnosis = job(**case)
    (finding,) = diagnosis.findings
    assert (finding.check, finding.action, diagnosis.cause.value) == (check, Action.FIX_JOB, "job")
    assert diagnosis.status is Status.WARN
    assert finding.evidence[-1].startswith("change: ")
    assert words in " ".join(as_text(diagnosis).split())


def test_a_module_whose_library_is_gone_is_not_blamed_on_the_job():
    refusal = "nccl/2.22.3 cannot be loaded: /sw/libnccl.so.2 is missing or unreadable on a1. Tell the admins."
    diagnosis = job(state="FAILED", log=f"{refusal}\nImportError: libnccl.so.2: cannot open shared object file")
    assert [finding.action for finding in diagnosis.findings] == [Action.FIX_CONFIG]
    assert diagnosis.cause.value == "cluster"
    assert "needs a change" not in diagnosis.verdict
    assert "also needs a change" in job(state="FAILED", log=refusal, cpus=4).verdict


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_gets_no_finding(name):
    diagnosis = job(**HEALTHY[name])
    assert (diagnosis.findings, diagnosis.status, diagnosis.cause.value) == ([], Status.OK, "none")


@pytest.mark.parametrize(
    "case",
    [
        {"node": faulty(XID, END + 3), "state": "FAILED"},
        {"node": faulty(ECC, END + 30), "state": "FAILED"},
        {"node": faulty(DISK, START), "state": "FAILED"},
        {"node": faulty(XID, END), "state": "FAILED", "log": TIMEOUT},
        {"node": faulty(XID, END), "state": "TIMEOUT"},
        {"state": "NODE_FAIL", "log": "*** JOB 7 ON a1 CANCELLED AT 10:15 DUE TO NODE FAILURE"},
        {"earlier": [replace(RUN, state="NODE_FAIL")], **RUNNING},
    ],
)
def test_a_fault_comes_first_and_its_symptoms_are_not_blamed_on_the_job(case):
    diagnosis = job(**case)
    assert (diagnosis.status, diagnosis.cause.value) == (Status.FAIL, "hardware")
    assert "hardware" in as_text(diagnosis).partition("\n")[0]
    assert [finding.status for finding in diagnosis.findings].count(Status.FAIL) == 1
    assert Action.FIX_JOB not in [finding.action for finding in diagnosis.findings]


@pytest.mark.parametrize(
    ("case", "status", "words"),
    [
        ({"node": UNSAMPLED}, "unknown", "the nodes sent 0 in 60 min"),
        ({"node": replace(HEALTHY_NODE, unwatched_s=1800)}, "unknown", "health of a1 for 30 min"),
        (
            {"node": replace(HEALTHY_NODE, unwatched_s=1800), "state": "FAILED", "log": TIMEOUT},
            "warn",
            "hardware or the job",
        ),
        ({"state": "FAILED", "exit_code": "0:11"}, "unknown", "FAILED on signal 11"),
        ({"state": "FAILED", "exit_code": "1:0", "cpus": 4}, "unknown", "does not recognise"),
        ({"log": CRASH + "done"}, "unknown", "COMPLETED. The log has an error"),
        ({"log": "x\n" * 1990 + CRASH + "x\n" * 40, **RUNNING}, "unknown", "KeyError: 1"),
        ({"log": "step 9 loss 0.3\nSegmentation fault\n" + "x\n" * 99}, "unknown", "Segmentation fault"),
        ({"log": CRASH, "state": "CANCELLED"}, "unknown", "KeyError: 1"),
        ({"log": f"OSError: Disk quota exceeded\n{CRASH}", "state": "FAILED"}, "unknown", "KeyError: 1"),
        ({"log": "step 9 loss nan", "state": "FAILED"}, "unknown", "does not recognise"),
        ({"state": "PENDING", "started_at": 0}, "unknown", "has not started"),
    ],
)
def test_what_is_not_known_is_said_and_not_guessed(case, status, words):
    diagnosis = job(**case)
    assert (diagnosis.status.value, diagnosis.cause.value) == (status, "unknown")
    assert words in as_text(diagnosis)


def test_the_first_rank_to_fail_is_named_and_the_timeouts_blame_nobody():
    log = f"[rank0]: {TIMEOUT}\n[rank9]: KeyError: 1\n[rank9]: a2:5:5 [1] NCCL WARN giving up"
    (finding,) = job(state="FAILED", log=log).findings
    assert "Rank 9 on a2 failed first" in finding.summary


def test_the_log_adds_who_ran_out_of_memory_to_slurms_record():
    (finding,) = job(state="OUT_OF_MEMORY", log="srun: error: a1: task 3: Out Of Memory").findings
    assert finding.summary.endswith("Task 3 on a1 failed")


def test_a_fabric_error_is_the_clusters_even_if_the_job_then_hangs_until_its_limit():
    diagnosis = job(state="TIMEOUT", log=f"a1:5:6 [0] NCCL WARN NET/IB : Got async event : port error\n{TIMEOUT}")
    assert diagnosis.cause.value == "cluster"
    assert diagnosis.verdict == "The cause is the cluster's network. Tell an admin."
    assert {finding.action for finding in diagnosis.findings} == {Action.NONE}


def test_the_samples_tell_a_leftover_process_from_the_jobs_own():
    log = "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    assert job(state="FAILED", log=log).cause.value == "unknown"
    assert job(state="FAILED", log=log, node=replace(HEALTHY_NODE, had_strays=True)).cause.value == "cluster"


def test_a_pile_up_has_the_words_that_the_upgrade_test_compares():
    (finding,) = job(node=using(CROWDED, processes=4)).findings
    assert finding.summary == "4 processes shared one GPU, while 3 of its 4 GPUs did nothing"


def test_a_controller_of_another_version_is_named(monkeypatch, capsys):
    answer = to_json(job().facts)
    del answer["nodes"]["a1"]["may_hold_earlier_runs"]
    monkeypatch.setattr(Client, "of_this_cluster", lambda: Client("", 0))
    monkeypatch.setattr(Client, "ask", lambda *_, **__: answer)
    assert main(["job", "7"]) == 3
    assert "gpufleet-controller has another version" in capsys.readouterr().err


@given(st.lists(st.sampled_from(["#SBATCH ", "-c", "--mem=", "'", "cuda:9", "\n", "\x1b[2J", "srun "]) | st.text()))
def test_any_script_or_name_is_only_text(parts):
    text = "".join(parts)
    log = "RuntimeError: CUDA error: invalid device ordinal"
    assert "\x1b" not in as_text(job(text, UNSAMPLED, name=text, command=text, cpus=1, memory_mb=9, log=log))
