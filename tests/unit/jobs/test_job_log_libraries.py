"""A module that hides a program's own cuDNN or NCCL, mixes with it, or does not load."""

import shutil
import subprocess
import textwrap

import pytest

from gpufleet.explain import explain
from gpufleet.findings import Action, Status
from gpufleet.hardware import Hardware

PACKAGES = "/home/ann/env/lib/python3.12/site-packages"
NOT_FOUND = "cannot open shared object file: No such file or directory"
NO_SYMBOL = "undefined symbol: _ZN5cudnn3ops4PoolEv, version libcudnn_ops_infer.so.8"
NO_PART = "Unable to load any of {libcudnn_graph.so.9.2.0, libcudnn_graph.so.9, libcudnn_graph.so}"
NO_TRAIN = "Could not load library libcudnn_cnn_train.so.8. Error:"
OLD_RUNTIME = "E cuda_dnn.cc:9] Loaded runtime CuDNN library: 9.2.0 but source was compiled with: 9.8.0."
GONE = (
    "cudnn/9.2.0 cannot be loaded: /opt/site libs/cudnn/9.2.0/lib/libcudnn.so.9 is missing or unreadable "
    "on a017.example.org. Tell the admins."
)
NO_DEFAULT = "cudnn has no default version. Name one: see module avail cudnn."
CONSEQUENCES = [
    f"ImportError: libcudnn.so.9: {NOT_FOUND}",
    f"ImportError: libnccl.so.2: {NOT_FOUND}",
    f"dlerror: libcudnn.so.9: {NOT_FOUND}\nCannot dlopen some GPU libraries.",
    "x.cu:3:10: fatal error: cudnn.h: No such file or directory",
    NO_PART,
]
# What the summary says, the module to unload, and the log.
CLASHES = [
    ("older NCCL", "nccl", f"ImportError: {PACKAGES}/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommSplit"),
    ("older NCCL", "nccl", f"[rank2]: OSError: {PACKAGES}/libtransformer_engine.so: undefined symbol: ncclMemAlloc"),
    (
        "older NCCL",
        "nccl",
        "3: ./all_reduce_perf: symbol lookup error: ./all_reduce_perf: undefined symbol: ncclGather",
    ),
    ("older NCCL", "nccl", f"AttributeError: {PACKAGES}/nvidia/nccl/lib/libnccl.so.2: undefined symbol: ncclGather"),
    ("older NCCL", "nccl/2.18.3", "AttributeError: /sw/nccl/2.18.3/lib/libnccl.so.2: undefined symbol: ncclMemAlloc"),
    ("older NCCL", "nccl", "RuntimeError: NCCL EP requires NCCL >= 2.30.4 at runtime; found 2.22.3."),
    ("older NCCL", "nccl", "Assertion failed: NCCL EP requires NCCL >= 2.30.4, found 2.22.3 at runtime."),
    ("needs cuDNN 9.8", "cudnn", OLD_RUNTIME),
    ("needs cuDNN 9.8", "cudnn", f"{OLD_RUNTIME}\nOutdated cuDNN installation found.\nCUDNN_STATUS_VERSION_MISMATCH"),
    ("needs cuDNN 9.10", "cudnn", "cuDNN version incompatibility: PyTorch was compiled  against (9, 10, 2) but found"),
    ("different cuDNN", "cudnn", "RuntimeError: cuDNN version mismatch: PyTorch was compiled against 7102 but linked"),
    ("different cuDNN", "cudnn", "Outdated cuDNN installation found.\nVersion JAX was built against: 90800"),
    (
        "different cuDNN",
        "cudnn",
        "failed to initialize: Found cuDNN version 8700, but JAX was built against version 8906",
    ),
    ("different cuDNN", "cudnn", "ImportError: libtorch_cuda.so: undefined symbol: cudnnNew, version libcudnn.so.9"),
    ("are mixed", "cudnn/8.9.7", f"{NO_TRAIN} /usr/local/cudnn/8.9.7/lib/libcudnn_cnn_train.so.8: {NO_SYMBOL}"),
    ("are mixed", "cudnn/8.9.7-cuda12", f"/sw/cudnn/8.9.7-cuda12/lib64/libcudnn_adv_infer.so.8: {NO_SYMBOL}"),
    ("are mixed", "cudnn", f"{NO_TRAIN} {PACKAGES}/nvidia/cudnn/lib/libcudnn_cnn_train.so.8: {NO_SYMBOL}"),
    (
        "are mixed",
        "cudnn",
        f"{NO_TRAIN} /lib/libcudnn_ops_train.so.8: symbol _Z1fv, version libcudnn_ops_infer.so.8 not",
    ),
    ("are mixed", "cudnn/9.2.0", "Error: /sw/cudnn/9.2.0/lib/libcudnn_graph.so.9: undefined symbol: cudnnGetLibConfig"),
    ("are mixed", "cudnn", "RuntimeError: cuDNN error: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"),
    ("are mixed", "cudnn", "E cuda_dnn.cc:9] Could not create cudnn handle: CUDNN_STATUS_VERSION_MISMATCH"),
    ("are mixed", "cudnn", f"{NO_PART}\nCUDNN failure 1002: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ; GPU=0"),
    ("one of its parts", "cudnn", "e!   Error: CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED; Reason: finalize()"),
    ("one of its parts", "cudnn", f"{NO_PART}\nInvalid handle. Cannot load symbol cudnnCreate"),
    ("built for CUDA 11", "cudnn", f"{NO_TRAIN} libcublas.so.11: {NOT_FOUND}"),
    ("built for CUDA 12", "cudnn", f"Could not load library libcublasLt.so.12. Error: libcublasLt.so.12: {NOT_FOUND}"),
]
HARMLESS = [
    "a1:7:7 [0] NCCL INFO NET/Plugin: Failed to find ncclCollNetPlugin_v8 symbol.",
    "a1:7:7 [0] NCCL INFO NET/Plugin: /opt/lib/libnccl-net.so: undefined symbol: ncclParamIbTc",
    "dlsym: /opt/lib/libnccl-net.so: undefined symbol: ncclNetPlugin_v10",
    "WARNING 03-04 Cannot import deep_ep, falling back: _C.so: undefined symbol: ncclMemAlloc",
    "UserWarning: Failed to load image Python extension: image.so: undefined symbol: _ZN3c104cuda4nccl4sendEv",
    "ld.lld: error: undefined symbol: ncclAllReduce",
    "ld.lld: error: undefined symbol: cudnnCreate",
    "NCCL EP requires NCCL >= 2.30.4; could not load libnccl.so.2 or query its version.",
    "w!   Warning: CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED; Reason: an optional engine",
    "   41 |     case CUDNN_STATUS_VERSION_MISMATCH:",
    "   90 |     CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED = 1008,",
    "hint: unload the module if you see CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
    "I cuda_dnn.cc:9] Loaded cuDNN version 90800",
    "Package: cuDNN\nVersion JAX was built against: 90800\nInstalled version: 91000",
    "libcudnn_ops.so.9 => /usr/local/cudnn/9.2.0/lib/libcudnn_ops.so.9 (0x00007f0000000000)",
    "The checkpoint cannot be loaded: /scratch/last.pt is missing or unreadable on a001. Starting anew.",
    "The tokenizer has no default version.",
]


def findings_in(text):
    return explain(f"Epoch 1/3: loss 0.52\n{text}".splitlines(), Hardware()).findings


@pytest.mark.parametrize(("words", "module", "log"), CLASHES)
def test_a_clash_gets_one_finding_that_says_what_to_unload(words, module, log):
    (finding,) = findings_in(log)
    assert (finding.check, finding.action) == ("library", Action.FIX_JOB)
    assert words in finding.summary
    assert f"`module unload {module}`" in finding.evidence[-1]


@pytest.mark.parametrize("log", HARMLESS)
def test_a_line_that_only_looks_like_a_clash_gets_none(log):
    assert findings_in(log) == []


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_real_loaders_words_when_an_older_nccl_comes_first(tmp_path):
    def build(output, source, *options):
        (tmp_path / output).parent.mkdir(exist_ok=True)
        subprocess.run(["gcc", "-xc", "-", "-o", output, *options], input=source, text=True, cwd=tmp_path, check=True)

    build("own/libnccl.so", "void ncclCommSplit(void) {}", "-shared", "-fPIC")
    build("module/libnccl.so", "void ncclAllReduce(void) {}", "-shared", "-fPIC")
    build("train", "void ncclCommSplit(void); int main(void) { ncclCommSplit(); }", "-Lown", "-lnccl")
    run = subprocess.run("./train", cwd=tmp_path, env={"LD_LIBRARY_PATH": "module:own"}, capture_output=True, text=True)
    (finding,) = findings_in(run.stderr)
    assert "`module unload nccl`" in finding.evidence[-1]


@pytest.mark.parametrize("log", [*CONSEQUENCES, OLD_RUNTIME, f"Error: libcudnn.so: {NOT_FOUND}"])
def test_advice_to_load_asks_for_the_programs_cuda_release(log):
    """`module load cudnn/9` takes the last of 9.12.0-cuda11, -cuda12 and -cuda13."""
    (finding,) = findings_in(log)
    name = "nccl" if "libnccl" in log else "cudnn"
    assert f"`module load {name}/VERSION`" in finding.evidence[-1]
    assert f"`module whatis {name}/VERSION`" in finding.evidence[-1]


@pytest.mark.parametrize("width", [30, 45, 60, 80, 200])  # both module tools wrap an error to the terminal's width
def test_a_module_that_refuses_to_load(width):
    (gone,) = findings_in(textwrap.fill(f"ERROR: {GONE}", width, break_long_words=False))
    assert (gone.check, gone.status, gone.action) == ("module", Status.WARN, Action.FIX_CONFIG)
    assert gone.summary.endswith(
        "/opt/site libs/cudnn/9.2.0/lib/libcudnn.so.9 is missing or unreadable on a017.example.org"
    )
    assert "admin" in gone.evidence[-1]
    (unnamed,) = findings_in(textwrap.fill(f"ERROR: {NO_DEFAULT}", width))
    assert (unnamed.check, unnamed.action) == ("module", Action.FIX_JOB)
    assert "`module load cudnn/VERSION`" in unnamed.evidence[-1]


@pytest.mark.parametrize("refusal", [GONE, NO_DEFAULT])
@pytest.mark.parametrize("error", CONSEQUENCES)
def test_what_follows_from_a_refusal_is_no_second_finding(refusal, error):
    assert [finding.check for finding in findings_in(f"{refusal}\n{error}")] == ["module"]
