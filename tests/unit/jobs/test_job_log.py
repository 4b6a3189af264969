"""The rules for a job's log, through `gpufleet explain`."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.cli.main import main
from gpufleet.common import data
from gpufleet.explain import explain
from gpufleet.findings import Action, Status, make_finding
from gpufleet.hardware import Hardware
from gpufleet.jobs.log_rules import load_log_rules, load_signs

OUT_OF_MEMORY = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. "
    "GPU 0 has a total capacity of 79.11 GiB of which 1.20 GiB is free. "
)
OWN = "Including non-PyTorch memory, this process has 7.00 GiB memory in use."
CANCELLED = "slurmstepd: error: *** JOB 7 ON a001 CANCELLED AT 2025-03-04T10:15:02"
NOT_FOUND = "cannot open shared object file: No such file or directory"
ERRORS = [
    ("gpu-memory", "gradient accumulation", OUT_OF_MEMORY + OWN),
    ("gpu-memory", "not host", f"[rank3]: {OUT_OF_MEMORY}Process 12 has 77.00 GiB memory in use."),
    ("gpu-memory", "not host", f"{OUT_OF_MEMORY}Process 12 has 520.00 MiB memory in use. {OWN}"),
    ("gpu-memory", "not host", "OOM when allocating tensor with shape[9,9] on /device:GPU:0 by allocator GPU_0_bfc"),
    ("gpu-memory", "several processes", f"{OUT_OF_MEMORY}Process 12 has 70.00 GiB memory in use. {OWN}"),
    ("gpu-index", "0 to N-1", "RuntimeError: CUDA error: invalid device ordinal"),
    ("gpu-index", "saw no GPU", "RuntimeError: No CUDA GPUs are available"),
    ("host-memory", "--mem", "slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch."),
    ("host-memory", "--mem", "[2025-03-04T10:15:02.123] error: Detected 2 oom_kill events in StepId=7.0."),
    ("time-limit", "--time", f"{CANCELLED} DUE TO TIME LIMIT ***"),
    (
        "shared-memory",
        "prefetch_factor",
        "RuntimeError: unable to write to file </torch_18_2>: No space left on device",
    ),
    (
        "shared-memory",
        "num_workers",
        "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).",
    ),
    ("library", "module avail cudnn/8`", f"ImportError: libcudnn_ops_infer.so.8: {NOT_FOUND}"),
    ("library", "module avail nccl/2`", f"train: error while loading shared libraries: libnccl.so.2: {NOT_FOUND}"),
    ("library", "module avail nccl`", "x.cu:3:10: fatal error: nccl.h: No such file or directory"),
    ("nccl-timeout", "another rank", "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)"),
    (
        "gpu-memory",
        "not host",
        "InternalError: CUDA runtime implicit initialization on GPU:0 failed. Status: out of memory",
    ),
    ("gpu-memory", "not host", "INTERNAL: failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_OUT_OF_MEMORY"),
    ("gpu-memory", "not host", "ResourceExhaustedError: {{function_node /device:GPU:0}} failed to allocate memory"),
    ("gpu-memory", "not host", "failed to allocate memory\n\t [[{{node model/mul}}]]"),
    ("gpu-memory", "not host", "Out of memory while trying to allocate 4096 bytes.\n\t [[{{node Call}}]]"),
    (
        "gpu-memory",
        "not host",
        "InternalError: Failed copying input tensor from /device:CPU:0 to /device:GPU:0 "
        "in order to run _EagerConst: Dst tensor is not initialized.",
    ),
    (
        "gpu-memory",
        "not host",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    ),
    ("gpu-memory", "not host", "a001:7:7 [0] include/alloc.h:178 NCCL WARN Cuda failure 2 'out of memory'"),
    ("gpu-pile-up", "Ranks 1 and 0", "Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000"),
    ("gpu-index", "0 to N-1", "NCCL WARN Cuda failure 101 'invalid device ordinal'"),
    ("gpu-index", "0 to N-1", "RuntimeError: device >= 0 && device < num_gpus INTERNAL ASSERT FAILED at"),
    ("gpu-index", "0 to N-1", "'visible_device_list' listed an invalid Device id '4' but visible device count is 4"),
    ("gpu-index", "saw no GPU", "ValueError: ProcessGroupNCCL is only supported with GPUs, no GPUs found!"),
    ("host-memory", "not GPU", "OOM when allocating tensor with shape[9,9] on /device:CPU:0 by allocator cpu"),
    ("host-memory", "not GPU", "slurmstepd: error: Job 7 exceeded memory limit (2048 > 1024), being killed"),
    ("host-memory", "probably because", "RuntimeError: DataLoader worker (pid 12) is killed by signal: Killed."),
    ("time-limit", "--time", f"{CANCELLED.replace('JOB 7', 'STEP 7.0')} DUE TO TIME LIMIT ***"),
    ("library", "module avail cudnn`", "W gpu_device.cc:2251] Cannot dlopen some GPU libraries."),
    ("library", "module avail cudnn/8`", f"dlerror: libcudnn.so.8: {NOT_FOUND}\nCannot dlopen some GPU libraries."),
    ("library", "built for CUDA", "AssertionError: Torch not compiled with CUDA enabled"),
    ("gpu-index", "saw no GPU", "RuntimeError: Found no NVIDIA driver on your system."),
    ("library", "needs cuDNN 9.3", "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0."),
    ("library", "needs cuDNN 9.1", "cuDNN version incompatibility: PyTorch was compiled  against (9, 1, 0) but found"),
    ("nccl-timeout", "another rank", "[Rank 7] ProcessGroupNCCL's watchdog got stuck for 480 seconds without"),
    ("nccl-timeout", "another rank", "retrieving ncclUniqueId from [0], but store->get('0') got error: Socket Timeout"),
    ("hardware", "nothing in the job", "CUDA_ERROR_ECC_UNCORRECTABLE: uncorrectable ECC error encountered"),
    ("hardware", "nothing in the job", "RuntimeError: CUDA error: uncorrectable ECC error encountered"),
    ("gpu-memory", "leftover", f"{OUT_OF_MEMORY.replace('1.20 GiB', '9.00 MiB')}{OWN.replace('7.00 GiB', '414 MiB')}"),
    (
        "gpu-memory",
        "leftover",
        "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 31.75 GiB total capacity; "
        "90.00 MiB already allocated; 3.50 MiB free; 96.00 MiB reserved in total by PyTorch)",
    ),
    ("gpu-busy", "leftover", "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
    ("gpu-busy", "leftover", "RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable"),
    ("gpu-code", "out of range", "RuntimeError: CUDA error: device-side assert triggered"),
    ("driver", "newer CUDA", "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found"),
    ("driver", "newer CUDA", "CUDA driver version is insufficient for CUDA runtime version"),
    ("driver", "compat", "Error 803: system has unsupported display driver / cuda driver combination"),
    ("fabric-manager", "on a7", "a7:9:9 [0] misc/cudawrap.cc:33 NCCL WARN Cuda failure 'system not yet initialized'"),
    ("fabric-manager", "alone is not", "a7:9:9 [0] transport/nvls.cc:158 NCCL WARN Cuda failure 1 'invalid argument'"),
    ("shared-memory", "--shm-size", "NCCL WARN Call to posix_fallocate failed : No space left on device"),
    ("shared-memory", "NCCL", "failed to extend /dev/shm/nccl-Ab to 99 bytes, error: No space left on device (28)"),
    ("disk", "is full", "OSError: [Errno 28] No space left on device: 'last.pt'"),
    ("disk", "quota", "cp: error writing 'last.pt': Disk quota exceeded"),
    ("rendezvous", "MASTER_PORT", "RuntimeError: Address already in use"),
    (
        "rendezvous",
        "MASTER_PORT",
        "torch.distributed.DistNetworkError: The server socket has failed to listen on any local network address. "
        "port: 29500, useIpv6: false, code: -98, name: EADDRINUSE, message: address already in use",
    ),
    ("nan", "NaN", "{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 1e-05, 'epoch': 0.4}"),
    ("nan", "NaN", "iteration 9/ 50 | consumed samples: 72 | lm loss: NAN | loss scale: 1.0 |"),
    ("nan", "Rank 11 failed", "AssertionError: Rank 11: found NaN in local grad norm in backward pass"),
    ("stopped", "cancelled", f"{CANCELLED} ***"),
    ("stopped", "cancelled", f"{CANCELLED} DUE to SIGNAL Terminated ***"),
    ("worker-pickle", "move f.<locals>.g", "AttributeError: Can't get local object 'f.<locals>.g'"),
    ("node-failure", "nothing in the job", f"{CANCELLED} DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***"),
]
HEALTHY = f"""Epoch 1/3: loss 0.52
a001:7:7 [0] NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2 : libnccl-net.so: {NOT_FOUND}
E cuda_dnn.cc:9261] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN
W bfc_allocator.cc:296] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.3GiB. This is not a failure
WARNING: OutOfMemoryError: CUDA out of memory. Retrying with batch size 16
I cuda_driver.cc:739] failed to allocate 70.00G from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory
hint: lower --batch if you see CUDA out of memory
ProcessGroupNCCL initialization options: TIMEOUT(ms): 600000, TORCH_NCCL_ENABLE_MONITORING: 1
"""
LOADER = """
import multiprocessing, pickle, sys

def main():
    def collate():
        pass

    if sys.argv[1] == "save":
        pickle.dumps(collate)
    multiprocessing.get_context(sys.argv[1]).Process(target=collate).start()

if __name__ == "__main__":
    main()
"""


def findings_in(text):
    return explain(text.splitlines(), Hardware()).findings


def traceback_of(tmp_path, method):
    (tmp_path / "loader.py").write_text(LOADER)
    return subprocess.run([sys.executable, tmp_path / "loader.py", method], capture_output=True, text=True).stderr


@pytest.mark.parametrize(("check", "words", "line"), ERRORS)
def test_an_error_gets_one_finding_with_its_line_and_the_change(check, words, line):
    (finding,) = findings_in(f"{HEALTHY}{line}\n{line}\n")
    assert finding.check == check
    assert words in finding.summary + finding.evidence[-1]
    assert finding.evidence[0] in line
    assert finding.status.value == ("fail" if "nothing" in words else "warn")


def test_a_healthy_log_full_of_alarming_words_gets_none():
    reading = explain(HEALTHY.splitlines(), Hardware())
    assert (reading.contents, reading.findings) == (["job log, 8 lines"], [])


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_real_worker_that_cannot_be_pickled(tmp_path, method):
    (finding,) = findings_in(traceback_of(tmp_path, method))
    assert finding.check == "worker-pickle"
    assert "loader.py, line 10: multiprocessing.get_context" in finding.evidence[1]
    assert "move main.<locals>.collate to module level" in finding.evidence[2]
    assert "num_workers=0" in finding.evidence[2]


def test_a_worker_that_cannot_be_pickled_on_windows():
    library = r"C:\Users\ann\env\lib"
    (finding,) = findings_in(
        'File "D:\\fit.py", line 9, in train\n  for batch in loader:\n'
        f'File "{library}\\multiprocessing\\reduction.py", line 60, in dump\n'
        "  ForkingPickler(file, protocol).dump(obj)\nAttributeError: Can't pickle local object 'f.<locals>.g'\n"
        'Traceback (most recent call last):\nFile "<string>", line 1, in <module>\nEOFError: Ran out of input'
    )
    assert (finding.check, finding.evidence[1]) == (
        "worker-pickle",
        r"raised from D:\fit.py, line 9: for batch in loader:",
    )


@pytest.mark.parametrize("library", ["/env/lib/python3.11/site-packages/x.py", "/shared/torch/nn/modules/module.py"])
def test_the_line_to_change_is_the_users_own(library):
    frames = "".join(f'  File "{file}", line 3, in f\n    g()\n' for file in ("/home/ann/torch/train.py", library))
    (finding,) = findings_in(f"Traceback (most recent call last):\n{frames}{OUT_OF_MEMORY}")
    assert finding.evidence[1] == "raised from /home/ann/torch/train.py, line 3: g()"


def test_the_same_words_from_saving_a_model_blame_no_worker(tmp_path):
    (finding,) = findings_in(traceback_of(tmp_path, "save"))
    assert (finding.check, finding.status.value) == ("unexplained", "unknown")
    assert "local object" in finding.evidence[0]


def test_no_rules_advice_is_cut_off():
    for rule in load_log_rules().values():
        advice = "change: " + " ".join(rule.change.split())
        assert make_finding("", Status.OK, "", Action.NONE, advice).evidence == (advice,), rule.name


@given(st.lists(st.sampled_from([line for *_, line in ERRORS]) | st.text()), st.text())
def test_no_log_breaks_the_rules_or_reaches_the_terminal_raw(lines, noise):
    for finding in explain([noise + line + noise for line in lines], Hardware()).findings:
        assert not {"\x1b", "\n"} & set("".join([finding.summary, *finding.evidence]))


def test_a_kernel_logs_stray_traceback_is_not_a_job():
    assert findings_in("[    1.000000] usb 1-1: new device\nTraceback (most recent call last):\nKeyError: 1") == []


@pytest.fixture
def explain_at_site(tmp_path, monkeypatch, capsys):
    def run(rules, log, file="job-log.yml"):
        (tmp_path / "ansible.cfg").touch()
        (tmp_path / "health-check").mkdir()
        (tmp_path / "health-check" / file).write_text(rules)
        (tmp_path / "saved").write_text(log)
        monkeypatch.setenv("ANSIBLE_CONFIG", str(tmp_path / "ansible.cfg"))
        monkeypatch.setattr(data, "BUNDLED", {})
        load_log_rules.cache_clear()
        load_signs.cache_clear()
        return main(["explain", "--json", str(tmp_path / "saved")]), json.loads(capsys.readouterr().out)["findings"]

    yield run
    load_signs.cache_clear()
    load_log_rules.cache_clear()


def test_a_site_adds_signs(explain_at_site):
    signs = """
    ours: {summary: Our solver, kind: progress, patterns: ['residual \\d']}
    banner: {summary: Our prolog, kind: harmless, patterns: [no licence server]}
    """
    assert explain_at_site(signs, "residual 3\nERROR: no licence server", "job-signs.yml") == (0, [])


def test_a_site_adds_changes_and_drops_rules(explain_at_site):
    rules = """
    quota: {patterns: ['quota exceeded: (?P<path>\\S+)'], summary: '{path} is full', change: use /scratch}
    time-limit: {change: ask for the long queue}
    gpu-memory: null
    """
    code, findings = explain_at_site(rules, f"quota exceeded: /home\n{CANCELLED} DUE TO TIME LIMIT\n{OUT_OF_MEMORY}")
    assert code == 1
    assert {finding["summary"]: finding["evidence"][-1] for finding in findings} == {
        "/home is full": "change: use /scratch",
        "The job reached its time limit": "change: ask for the long queue",
    }


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{pattern: x}", "'pattern' is not a key"),
        ("{patterns: x}", "must be a list"),
        ("{patterns: ['(']}", "missing )"),
        ("{patterns: ['x|']}", "matches any line"),
        ("{summary: '{who}'}", "'who' is missing"),
        ("{symptom: sometimes}", "true or false"),
        ("{kind: progress}", "must be one of echo, error, stop, warning"),
        ("{until: later}", "must be one of loss, progress"),
        ("{instead_of: {a: b}}", "a name or a list of names"),
    ],
)
def test_a_bad_rule_is_named(explain_at_site, entry, cause):
    code, (finding,) = explain_at_site(f"time-limit: {entry}", "any log")
    assert code == 3
    assert "job-log.yml: rule time-limit: " in finding["summary"]
    assert cause in finding["summary"]
