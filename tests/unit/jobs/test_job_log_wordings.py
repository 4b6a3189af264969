"""The same ending, in the words of other shells, launchers, loggers and versions."""

import pytest

from gpufleet.explain import explain
from gpufleet.findings import Status
from gpufleet.hardware import Hardware

STEPS = "step 10 loss 2.31\nstep 20 loss 2.29\n"
TIMEOUT = "[rank0]:[E312 04:21:07.1 a.cpp:6] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=A)"


def problems_in(*parts):
    findings = explain("\n".join(parts).splitlines(), Hardware()).findings
    return [finding for finding in findings if finding.status is not Status.OK]


def checks_in(*parts):
    return [finding.check for finding in problems_in(*parts)]


def traceback(error, function="<module>"):
    return f'Traceback (most recent call last):\n  File "fit.py", line 9, in {function}\n    f()\n{error}'


@pytest.mark.parametrize(
    "ending",
    [
        "/var/spool/slurmd/job7/slurm_script: line 9: 1234 Hangup                  python fit.py",
        "CPU time limit exceeded",
        "已杀死",
        "WARNING Caught signal SIGUSR2: this job is timed-out",
        "zsh: killed     python fit.py",
        "=>> PBS: job killed: walltime 3620 exceeded limit 3600",
        "State: OUT_OF_MEMORY (exit code 0)",
        "make: *** [Makefile:3: train] Error 137",
        "wandb: Waiting for W&B process to finish... (failed 1).",
        "Detected KeyboardInterrupt, attempting graceful shutdown ...",
        "malloc(): corrupted top size",
        "ORTE has lost communication with a remote daemon.",
        "Abort(1) on node 3 (rank 3 in comm 0): Fatal",
        "Command exited with non-zero status 1",
        "[INFO] Training stopped: RuntimeError('no data')",
        "WARNING Received SIGTERM, exiting",
        "WARNING Stopping: CUDA error: an illegal memory access was encountered",
        '{"level":"error","msg":"no data"}',
        "An error occurred: no data",
        "cp: cannot stat 'last.pt': Stale file handle",
        traceback("KeyError: 1") + "\nFinal loss: 2.29 at step 20",
        traceback("KeyError: 1", "_run_module_as_main") + "\nstep 30 loss 2.28",
    ],
)
def test_a_training_that_ends_so_is_not_ok(ending):
    assert checks_in(STEPS, ending) == ["unexplained"]


@pytest.mark.parametrize(
    "line",
    [
        "df: /home/ada/.triton/autotune: No such file or directory",
        "Registered handler for SIGTERM",
        "Standard error: /home/ada/fit.err",
        "min_loss: inf",
        '    raise ValueError("quoted")',
    ],
)
def test_a_training_that_ends_so_is_ok(line):
    assert checks_in(STEPS, line) == []


@pytest.mark.parametrize(
    "step",
    [
        "Iters: 10/900 || Loss: 3.28",
        "Epoch num 8 | val loss 0.35",
        "Round 4, average loss 0.3",
        "I0312 04:21:07.1 7 writer.py:48] [200] train_loss=6.1",
        "Step 50/900; acc: 10.2; ppl: 500",
    ],
)
def test_a_step_in_other_words_shows_training(step):
    assert checks_in(step) == []


def test_settings_do_not_show_training():
    assert checks_in("Namespace(epochs=10, eps=1e-08, aux_loss=0.01)") != []


@pytest.mark.parametrize(
    ("error", "check"),
    [
        ("RuntimeError: Triton Error [CUDA]: uncorrectable ECC error encountered", "hardware"),
        ("CUDA error at fit.cu:10 code=214(cudaErrorECCUncorrectable)", "hardware"),
        ("RuntimeError: cuda runtime error (2) : out of memory at a.cpp:50", "gpu-memory"),
        ("RuntimeError: cuda runtime error (101) : invalid device ordinal at a.cpp:59", "gpu-index"),
        ("failed call to cuInit: CUDA_ERROR_INSUFFICIENT_DRIVER", "driver"),
        (
            "RuntimeError: The server socket has failed to listen on any\n(errno: 98 - Address\nalready in use)",
            "rendezvous",
        ),
        (
            "Tried to launch distributed communication on port `29500`, but another process is utilizing it",
            "rendezvous",
        ),
    ],
)
def test_a_known_error_in_other_words(error, check):
    assert checks_in(STEPS, error) == [check]


def test_a_rank_whose_watchdog_met_an_error_is_the_cause_of_the_timeouts():
    died = "[rank6]:[E312 04:11:07.1 a.cpp:9] watchdog thread terminated with exception: CUDA error: invalid argument"
    (finding,) = problems_in(STEPS, died, TIMEOUT)
    assert finding.summary.startswith("Rank 6 failed first")


def test_nccls_remote_error_in_jax_does_not_hide_the_network():
    completion = "a2:5:6 [0] NCCL WARN NET/IB : Got completion from peer 10.0.0.1<4000> with status=12 len=0"
    error = "XlaRuntimeError: INTERNAL: ncclGroupEnd() failed: remote process exited or there was a network error"
    assert checks_in(STEPS, completion, traceback(error)) == ["network"]


def test_a_warning_about_the_port_does_not_explain_a_crash():
    warning = (
        "[W socket.cpp:4] The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use)."
    )
    assert "unexplained" in checks_in(warning, traceback("RuntimeError: CUDA error: invalid argument"))


def test_a_worker_that_windows_left_without_its_parent_is_no_second_error():
    parent = "AttributeError: Can't pickle local object 'main.<locals>.collate'"
    worker = "    return _winapi.DuplicateHandle(\nOSError: [WinError 6] The handle is invalid"
    assert checks_in(parent, traceback(worker)) == ["worker-pickle"]


def test_a_small_gpu_can_be_held_too():
    sizes = "GPU 0; 7.79 GiB total capacity; 10.00 MiB already allocated; 5.31 MiB free; 22.00 MiB reserved"
    (finding,) = problems_in(f"RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB ({sizes})")
    assert finding.summary.startswith("Another process uses")
