"""A log is `ok` only if it shows training, and no error after it."""

import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gpufleet.explain import explain
from gpufleet.findings import worst
from gpufleet.hardware import Hardware
from gpufleet.jobs import log
from gpufleet.jobs.log_analysis.line_block import Pattern, Vocabulary

STEPS = "step 10 loss 2.31\nstep 20 loss 2.29\n"
TOP = 'Traceback (most recent call last):\n  File "fit.py", line 9, in <module>\n    main()\n'
CAUGHT = TOP.replace("<module>", "load")
NO_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
BAR = " {0}%|██   | {0}/100 [00:10<00:12,  4.51it/s, loss=0.4]\n"
PREFIXES = ["", " 3: ", "[rank3]: ", "[1,3]<stderr>:", "[default3]:", "a017: ", "(Worker pid=9, ip=10.0.0.7) "]
TRAININGS = {
    "Transformers": "{'loss': 1.9, 'grad_norm': 0.8, 'learning_rate': 1e-05, 'epoch': 0.1}",
    "Transformers 5": "{'loss': '1.9', 'grad_norm': '0.8', 'epoch': '0.1'}",
    "Keras 2": "Epoch 1/3\n469/469 [======] - 2s 4ms/step - loss: 0.35 - accuracy: 0.90",
    "Keras 3": "469/469 ━━━━━━ 2s 4ms/step - accuracy: 0.90 - mean_squared_error: 0.1 - loss: 0.35",
    "Lightning": "Epoch 0:  45%|██  | 45/100 [00:10<00:12,  4.51it/s, v_num=0]",
    "NeMo": "Training epoch 0, iteration 9/99 | lr: 1e-05 | global_step: 9 | reduced_train_loss: 9.1",
    "torchtitan": "[titan] 2026-03-12 04:10:07,120 - root - INFO - step: 10  loss:  8.1  memory: 41.2GiB(52%)",
    "DeepSpeed": "[2026-03-12 04:10:07,120] [INFO] [logging.py:96:log_dist] [Rank 0] step=10, skipped=0, lr=[1e-05]",
    "MaxText": "completed step: 3, seconds: 1.2, TFLOP/s/device: 400.1, total_weights: 8192, loss: 9.1",
    "nanoGPT": "iter 10: loss 3.1, time 91.2ms, mfu 31.0%",
    "fairseq": "epoch 001:    100 / 1563 loss=9.1, ppl=551.2",
    "PyTorch's tutorial": "loss: 2.30  [   64/60000]\nTest Error: \n Accuracy: 40.1%, Avg loss: 2.16",
    "timm": "Train: 0 [  50/1251 (  4%)]  Loss: 6.93 (6.94)  Time: 0.4s, 2400/s  LR: 1.0e-05",
    "CIFAR": "[1,  2000] loss: 2.19",
    "two lines": "Epoch 3/24\ntrain Loss: 0.51 Acc: 0.76",
    "tqdm": BAR.format(44) + BAR.format(45),
}
NOISE = """\
E0000 00:00:1741752607.120 91 cuda_blas.cc:1418] Unable to register cuBLAS factory: Attempting to register factory
[rank0]:[W312 04:21:07.1 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was not called
[W312 04:21:07.1 socket.cpp:759] [c10d] The client socket has failed to connect to [a1]:29500 (errno: 97).
[NeMo W 2026-03-12 04:21:07 nemo_logging:405] Failed to import apex: ImportError: no such module
a1:7:7 [0] transport/net_ib.cc:93 NCCL WARN NET/IB : Got async event : client reregistration
[INFO] [fused_optimizer.py:344] Overflow detected. Skipping step. Attempted loss scale: 65536, reducing to 32768
[2026-03-12 04:21:07,120] [INFO] [launch.py:351:main] Process 91 exits successfully.
export NCCL_ASYNC_ERROR_HANDLING=1 LOGLEVEL=ERROR
validation: mean absolute error: 0.31, 0 failed, failed: 0
Exception ignored in: <function Loader.__del__ at 0x7f00>
Traceback (most recent call last):
  File "/env/site-packages/loader.py", line 9, in __del__
    self.close()
AssertionError: can only test a child process
Done
"""
CRASHES = [
    f"{TOP}KeyError: 'labels'",
    f"{TOP}torch._dynamo.exc.Unsupported: call_function",
    f"{TOP}requests.ConnectionError: WARNING retrying did not help",
    f"{TOP}KeyboardInterrupt",
    "Traceback (most recent call last):",
    "RuntimeError: NCCL error: unhandled cuda error (run with NCCL_DEBUG=INFO for details)",
    "terminate called without an active exception",
    "  what():  std::bad_alloc",
    "ERROR: LoadError: BoundsError: attempt to access 3-element Vector",
    "thread 'main' panicked at src/main.rs:9:5:",
    "forrtl: severe (174): SIGSEGV, segmentation fault occurred",
    "Program received signal SIGFPE: Floating-point exception - erroneous arithmetic operation.",
    "F0312 04:21:07.120 91 stream.cc:9] the stream is gone",
    "2026-03-12 04:21:07.120: F external/xla/xla/pjrt/client.h:80] giving up",
    "Killed",
    "Quit",
    "Hangup",
    "^C",
    "Error",
    "/var/spool/slurmd/job7/slurm_script: Zeile 9:  91 Speicherzugriffsfehler  python fit.py",
    "/var/spool/slurmd/job7/slurm_script : ligne 9 :  91 Erreur de segmentation  python fit.py",
    "/var/spool/slurmd/job7/slurm_script: line 9:  91 Killed                  python fit.py",
    "/var/spool/slurmd/job7/slurm_script: line 9:  91 Bus error               (core dumped) python fit.py",
    " 45%|██   | 45/100 [00:10<00:12,  4.51it/s]Segmentation fault",
    "srun: error: a2: task 1: Exited with exit code 1",
    "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES",
    f"[ERROR] [launch.py:325:sigkill_handler] [{'--option, ' * 900}] exits with return code = -7",
    "subprocess.CalledProcessError: Command '['python', 'fit.py']' died with <Signals.SIGKILL: 9>.",
    "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.",
    "command terminated with exit code 137",
    "W0312 04:21:07.120 91 api.py:719] Received 15 death signal, shutting down workers",
    "2026-03-12 04:21:07 ERROR the checkpoint is damaged",
    "CUDA error at kernel.cu:91 code=700(cudaErrorIllegalAddress)",
    "GPUassert: an illegal memory access was encountered kernel.cu 91",
    "Error in load(file) : cannot open the connection",
]


def findings_in(text, prefix=""):
    reading = explain([prefix + line for line in text.splitlines()], Hardware())
    assert reading.contents[-1].startswith("job log")
    return reading.findings


def checks_in(text):
    return [finding.check for finding in findings_in(text)]


@pytest.mark.parametrize("name", TRAININGS)
def test_a_healthy_training_is_ok(name):
    for prefix in PREFIXES:
        assert findings_in(f"{TRAININGS[name]}\n{NOISE}", prefix) == [], prefix


@pytest.mark.parametrize("crash", CRASHES, ids=lambda crash: crash[-30:])
def test_a_crash_that_no_rule_knows_is_unknown_and_quoted(crash):
    for prefix in PREFIXES:
        (finding,) = findings_in(STEPS + crash, prefix)
        assert (finding.check, finding.status.value) == ("unexplained", "unknown"), prefix
        assert crash[-12:] in finding.evidence[0], prefix


@pytest.mark.parametrize(
    "error",
    [
        f"{CAUGHT}OSError: image file is truncated\n",
        f"{TOP}ImportError: no module named apex\n",
        CAUGHT + NO_MEMORY,
        "ERROR: the upload failed\n",
        "step 15 loss nan\n",
        "[W socket.cpp:426] The server socket has failed to bind to [::]:29400 (errno: 98 - Address already in use).\n",
    ],
)
@pytest.mark.parametrize("more", [STEPS, BAR.format(44) + BAR.format(45)])
def test_an_error_that_the_job_trained_past_is_ok(error, more):
    for prefix in PREFIXES:
        assert findings_in(STEPS + error + more, prefix) == [], prefix
    assert findings_in(STEPS + error)


@pytest.mark.parametrize(
    "text",
    [
        f"{BAR.format(43)}{BAR.format(44)}{TOP}KeyError: 1\n{BAR.format(45)}",
        f"{STEPS}{TOP}KeyError: 1\nwandb: epoch 3\nwandb: train/loss 0.2\nSaving the model of step 30, loss 0.2",
        STEPS + re.sub("(?m)^", "[rank3]: ", f"{TOP}KeyError: 1") + f"\n{STEPS}",
        f"{STEPS}Segmentation fault (core dumped)\n{STEPS}",
    ],
    ids=["a bar's last drawing", "a summary", "another rank's steps", "output that was flushed late"],
)
def test_what_only_looks_like_more_training_excuses_no_crash(text):
    assert checks_in(text) == ["unexplained"]


def test_a_programs_last_error_is_quoted_before_its_launchers_report():
    (finding,) = findings_in(f"{STEPS}ERROR: no mesh\nsrun: error: a2: task 1: Exited with exit code 1")
    assert finding.summary == "Task 1 on a2 failed, with an error that gpufleet does not recognise"
    assert finding.evidence[0] == "ERROR: no mesh"


def test_an_exceptions_own_words_do_not_make_it_harmless():
    assert checks_in(f"{STEPS}[rank3]: RuntimeError: skipping is not allowed") == ["unexplained"]


def test_loading_is_not_training():
    bars = "".join(f"Loading checkpoint shards: {BAR.format(count)}" for count in (44, 45)).replace(", loss=0.4", "")
    assert [finding.check for finding in explain(bars.splitlines(), Hardware()).findings] == ["input"]


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        (f"Cannot dlopen some GPU libraries\n{STEPS}Killed", ["library", "unexplained"]),
        (f"{STEPS}step 30 loss nan\n{TOP}KeyError: 1", ["nan", "unexplained"]),
        (f"{TOP}{NO_MEMORY}{TOP}KeyError: 1", ["gpu-memory", "unexplained"]),
        (f"{TOP}{NO_MEMORY}{STEPS}Segmentation fault", ["gpu-memory", "unexplained"]),
        (f"{CAUGHT}{NO_MEMORY}{STEPS}{TOP}KeyError: 1", ["unexplained"]),
        (f"{TOP}{NO_MEMORY}{STEPS}srun: error: a1: task 0: Exited with exit code 1", ["gpu-memory"]),
        (f"{TOP}{NO_MEMORY}During handling, another exception occurred:\n{TOP}KeyError: 1", ["gpu-memory"]),
        (f"{CAUGHT}OSError: no such image\n{TOP}{NO_MEMORY}", ["gpu-memory"]),
        (
            f"{STEPS}*** JOB 7 ON a1 CANCELLED AT 04:21 DUE TO JOB REQUEUE ***\n{TOP}KeyError: 1",
            ["stopped", "unexplained"],
        ),
        (f"{STEPS}Killed\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.", ["host-memory"]),
    ],
)
def test_a_known_error_explains_its_results_and_hides_nothing_else(text, checks):
    assert checks_in(text) == checks


def test_only_the_last_run_is_judged_and_the_earlier_ones_are_shown():
    earlier = f"{STEPS}{TOP}{NO_MEMORY}=== Job 7 starts at 2026-03-12T04:21:07+00:00 ===\n"
    (note,) = findings_in(earlier + STEPS)
    assert (note.status.value, "CUDA out of memory" in note.evidence[0]) == ("ok", True)
    assert checks_in(f"{earlier}{STEPS}Killed") == ["unexplained", "earlier-runs"]
    assert worst(finding.status for finding in findings_in(earlier + "loading")).value == "unknown"


def test_a_daemons_trouble_in_a_syslog_is_no_jobs():
    lines = f"{TOP}OSError: [Errno 28] No space left on device\nKeyError: 1".splitlines()
    syslog = ["Mar 12 04:21:07 a1 kernel: usb 1-1: new device", *(f"Mar 12 04:21:07 a1 tuned[9]: {x}" for x in lines)]
    assert explain(syslog, Hardware()).findings == []


@given(st.integers(1, 400))
def test_the_answer_does_not_depend_on_where_blocks_end(size):
    text = f"{CAUGHT}OSError: 1\n{STEPS}{NOISE}{TOP}torch._dynamo.exc.Unsupported: f\n{TOP}{NO_MEMORY}"
    whole = findings_in(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "_BLOCK_CHARACTERS", size)
        assert findings_in(text) == whole


PARTS = ["a", "b", "B", " ", "1", ".", "?", "*", "+", "|", "(", "(?:", "(?=", ")", "[a ]", r"\b", r"\s", r"\w", "{0,2}"]
PARTS += ["(?P<name>ab)", "(?P<name>", "(?#)"]


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=6), st.lists(st.text("abB 1\n", max_size=6), min_size=20))
def test_a_pattern_is_never_skipped_where_it_would_match(parts, texts):
    try:
        pattern = Pattern("".join(parts))
    except (re.error, ValueError):
        assume(False)
    assert all(pattern.may_match(Vocabulary(text)) for text in texts if pattern.regex.search(text))


def test_a_pattern_is_skipped_where_a_word_is_missing():
    assert not Pattern(r"Error: CUDA out of \w+").may_match(Vocabulary("KeyError: CUDA is outside of it"))
    assert not Pattern(r"(?P<how>Killed) *$").may_match(Vocabulary("step 1"))
    assert Pattern(r"(?P<how>Killed)? *step").may_match(Vocabulary("step 1"))


@pytest.mark.parametrize(
    ("line", "check"),
    [
        ("RuntimeError: CUDA error: an illegal memory access was encountered", "gpu-crash"),
        ("ModuleNotFoundError: No module named 'apex'", "unexplained"),  # programs print those that they catch
    ],
)
def test_an_error_without_its_traceback_gets_advice_that_blames_nobody(line, check):
    assert [finding.check for finding in explain([line], Hardware()).findings] == [check]
