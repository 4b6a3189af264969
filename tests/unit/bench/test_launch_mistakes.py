import pytest

from gpufleet.bench.read import read_job
from gpufleet.bench.runs import FIO, NCCL, CampaignJob, RunOutcome
from speed.tool_output import fio_json, nccl_log

LOG = nccl_log("ab")
HEAD = LOG.partition("#       size")[0]
KILLED = "srun: error: b: task 1: Exited with exit code 2\n"
NO_SLOTS = "There are not enough slots available in the system to satisfy the 16\n"


def cuda(message):
    return f"b: Test CUDA failure common.cu:9 '{message}'\n"


def nccl_warning(message):
    return f"b:7:7 [0] init.cc:9 NCCL WARN {message}\nb: Test NCCL failure common.cu:9 'unhandled system error'\n"


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (cuda("invalid device ordinal"), "more GPUs than"),
        (HEAD + "Invalid number of GPUs: 8 requested but only 4 were found.\n", "more GPUs than"),
        (HEAD + cuda("no CUDA-capable device is detected"), "no GPU"),
        ("Cuda failure common.cu:9 'CUDA driver version is insufficient for CUDA runtime version'\n", "driver"),
        (HEAD + "8 2 float sum" + cuda("no kernel image is available for execution on the device"), "not built for"),
        (HEAD + cuda("CUDA-capable device(s) is/are busy or unavailable"), "in use"),
        (HEAD + nccl_warning("Duplicate GPU detected : rank 0 and rank 1"), "same GPU"),
        (HEAD + nccl_warning("Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"), "ulimit -l"),
        (HEAD + nccl_warning("Cuda failure 'out of memory'"), "Lower -e"),
        ("invalid size specified for 'maxbytes'\n", "flags"),
        (NO_SLOTS, "slots"),
        ('1: The application appears to have been direct launched using "srun",\n', "--mpi=list"),
        ("fio: engine rados not loadable\nfio: failed to load engine\n", "--enghelp"),
        ("No job(s) defined\n", "job file"),
        ("a: you need to specify size=\n", "job file"),
        ("Bad option <sise=1M>\n", "job file"),
        ("Bad option <sise=1M>\nfio: job a dropped\n", "job file"),
        ("fio: pid=0, err=13/file:filesetup.c:174, func=open, error=Permission denied\n", "may write"),
    ],
    ids=lambda value: value if len(value) < 15 else "",
)
def test_a_mistake_is_explained_and_blames_no_node(tmp_path, report, log, words):
    (tmp_path / "log").write_text(log + KILLED)
    result = report(tmp_path)
    assert (result["status"], [run["status"] for run in result["runs"]]) == ("unknown", ["invalid"])
    assert {node["verdict"] for node in result["nodes"].values()} <= {"untested"}
    (finding,) = result["findings"]
    assert (finding["action"], words in finding["summary"]) == ("fix-config", True)


@pytest.mark.parametrize(
    ("log", "outcomes"),
    [
        (HEAD + cuda("out of memory") + cuda("uncorrectable ECC error encountered"), ["fail"]),
        (HEAD + cuda("system not yet initialized"), ["fail"]),
        (HEAD + KILLED + NO_SLOTS, ["fail", "invalid"]),
        ("fio: failed to load engine\n" + fio_json(1e9), ["invalid", "pass"]),
        (NO_SLOTS + LOG, ["invalid", "pass"]),
        (LOG.replace("#       size", "b:7:7 [0] a.cc:9 NCCL WARN Cuda failure 'out of memory'\n#  size"), ["pass"]),
        ("fio: pid=7, err=5/file:io_u.c:9, func=io_u error, error=Input/output error\n", ["fail"]),
    ],
    ids=range(7),
)
def test_a_mistake_hides_no_fault_and_spoils_no_other_run(read, log, outcomes):
    assert [run.outcome.value for run in read(log)] == outcomes


@pytest.mark.parametrize(
    ("error", "outcome"), [("invalid device ordinal", RunOutcome.FAIL), ("out of memory", RunOutcome.INVALID)]
)
def test_in_a_campaign_a_missing_gpu_counts_against_the_node_and_a_leftover_process_does_not(tmp_path, error, outcome):
    (tmp_path / "log").write_text(KILLED + HEAD + cuda(error))
    (run,) = read_job(tmp_path, CampaignJob("log", NCCL, "all_reduce", ("a", "b"), exit_code=2), {})
    assert run.outcome is outcome


FULL = "fio: io_u error on file /d/a: No space left on device: write offset=0, buflen=4096\n"
BROKEN = "fio: io_u error on file /d/b: Input/output error: write offset=0, buflen=4096\n"
FIO_RESULT = "a: (groupid=0, jobs=2): err= 0: pid=7\n  read: IOPS=9k, BW=36MiB/s\nRun status group 0 (all jobs):\n"


@pytest.mark.parametrize(
    ("log", "outcomes"),
    [
        (FULL, ["invalid"]),
        (FULL + BROKEN, ["fail"]),
        ("fio: pid=7, err=5/file:io_u.c:9\nfio: pid=8, err=28/file:io_u.c:9\n", ["fail"]),
        ("fio: pid=8, got signal=7\n" + FIO_RESULT, ["pass", "fail"]),
    ],
    ids=range(4),
)
def test_a_full_disk_is_a_mistake_but_an_io_error_or_a_dead_worker_is_not(read, log, outcomes):
    assert [run.outcome.value for run in read(log)] == outcomes


def test_a_launchers_error_is_not_put_down_to_a_tool_that_may_not_have_run(read, tmp_path):
    logs = (NO_SLOTS, "+ mpirun all_reduce_perf -b 8\n" + NO_SLOTS, "invalid size specified for 'maxbytes'")
    assert [run.tool for log in logs for run in read(log)] == ["launcher", NCCL, NCCL]
    (tmp_path / "log").write_text("srun: error: Unable to create step for job 7: Memory required is not available")
    (run,) = read_job(tmp_path, CampaignJob("log", FIO, "seq-read", ("a",), exit_code=1), {})
    assert (run.tool, run.outcome) == (FIO, RunOutcome.INVALID)
