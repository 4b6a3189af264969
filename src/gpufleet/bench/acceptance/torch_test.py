"""Test one GPU, or the CPUs, with PyTorch alone, and print the result as a line of JSON.

The Python that has PyTorch runs this file's text as a script, once for each GPU, so it imports nothing of gpufleet.
All numbers are small whole numbers. Their products and sums need no rounding, so each answer is known to the last bit.
"""

from __future__ import annotations

import json
import os
import sys
import time
from datetime import timedelta
from typing import Any, NamedTuple

FORMAT, VERSION = "gpufleet-acceptance-step", 1

_GPU_ROWS, _CPU_ROWS = 4096, 256
_CHUNK_BYTES = 2**26
_SHARE_OF_MEMORY = 0.8
_LONGEST_TURN_S = 10
_PRODUCTS_AT_ONCE = 16
_PATTERNS = (0x55555555, ~0x55555555, 0, -1)


class Precision(NamedTuple):
    name: str
    dtype: str
    largest: int  # of a matrix's entries, so that every sum of 4096 products fits the mantissa
    least_capability: int = 0  # of the GPU
    on_cpus: bool = True


_PRECISIONS = (
    Precision("float64", "float64", 2**14),
    Precision("float32", "float32", 63),
    Precision("tf32", "float32", 31, 8, on_cpus=False),
    Precision("float16", "float16", 3, on_cpus=False),
    Precision("bfloat16", "bfloat16", 1, 8),
)


def result_line(found: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, "version": VERSION, **found})


def load(torch: Any, device: Any, seconds: float, found: dict[str, Any]) -> None:
    """Take turns among the precisions and the memory, until the time is over or an answer is wrong."""
    if device.type == "cuda":
        capability = torch.cuda.get_device_capability(device)[0]
        precisions = [each for each in _PRECISIONS if capability >= each.least_capability]
    else:
        precisions = [each for each in _PRECISIONS if each.on_cpus]
    deadline, wrong = time.monotonic() + seconds, found["wrong"]
    while True:
        for precision in precisions:
            turn_s = min(_LONGEST_TURN_S, seconds / len(precisions))
            wrong[precision.name], gflops = _multiply(torch, device, precision, turn_s)
            found["figures"][f"{precision.name} Gflop/s"] = round(gflops, 1)
        wrong["memory"], found["figures"]["memory tested, MiB"] = _test_memory(torch, device)
        if any(wrong.values()) or time.monotonic() >= deadline:
            return


def _multiply(torch: Any, device: Any, precision: Precision, seconds: float) -> tuple[int, float]:
    """Return the number of wrong products, and the speed."""
    rows = _GPU_ROWS if device.type == "cuda" else _CPU_ROWS
    torch.set_float32_matmul_precision("high" if precision.name == "tf32" else "highest")
    whole = torch.randint(-precision.largest, precision.largest + 1, (2, rows, rows))
    if precision.largest == 1:  # without zeros all sums are even, so that twice as large a sum is still exact
        whole = torch.randint(0, 2, (2, rows, rows)) * 2 - 1
    left, right = whole.to(device, getattr(torch, precision.dtype))
    answer = torch.mm(left, right)
    if not _is_product(torch, answer.cpu().double(), whole[0], whole[1]):
        return 1, 0
    started, products, wrong = time.monotonic(), 0, 0
    while not products or time.monotonic() < started + seconds:
        differing = [torch.mm(left, right).ne(answer).any() for _ in range(_PRODUCTS_AT_ONCE)]
        wrong += int(torch.stack(differing).sum())
        products += _PRODUCTS_AT_ONCE
    return wrong, 2 * rows**3 * products / (time.monotonic() - started) / 1e9


def _is_product(torch: Any, answer: Any, left: Any, right: Any) -> bool:
    """Freivalds' check, in integers on the host, so that a GPU which always makes the same mistake fails too."""
    weights = torch.randint(1, 2**10, (len(right),))
    is_whole = bool(answer.abs().max() <= 2**40) and torch.equal(answer, answer.round())
    return is_whole and bool(torch.equal(answer.long().mv(weights), left.mv(right.mv(weights))))


def _test_memory(torch: Any, device: Any) -> tuple[int, int]:
    """Each word gets a pattern mixed with its address. Return the number of wrong words, and the MiB tested."""
    free = torch.cuda.mem_get_info(device)[0] * _SHARE_OF_MEMORY if device.type == "cuda" else 0
    addresses = torch.arange(_CHUNK_BYTES // 4, dtype=torch.int32, device=device)
    chunks = [torch.empty_like(addresses) for _ in range(max(1, int(free // _CHUNK_BYTES)))]
    wrong, tested_mib = 0, len(chunks) * _CHUNK_BYTES // 2**20
    for pattern in _PATTERNS:
        for number, chunk in enumerate(chunks):
            torch.bitwise_xor(addresses, pattern ^ (number << 16), out=chunk)
        for number, chunk in enumerate(chunks):
            wrong += int((chunk ^ addresses).ne(pattern ^ (number << 16)).sum())
    del chunks, chunk
    torch.cuda.empty_cache()
    return wrong, tested_mib


def all_reduce(torch: Any, device: Any, request: dict[str, Any], found: dict[str, Any]) -> None:
    """Each task of the job step is a rank. The bus bandwidth is defined as in nccl-tests."""
    rank, ranks, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"]), request["bytes"]
    if device.type == "cuda":
        size = min(size, torch.cuda.get_device_properties(device).total_memory // 2**32 * 2**30 or 2**28)
    distributed, timeout = torch.distributed, timedelta(seconds=request["timeout_s"])
    is_server = os.environ["SLURMD_NODENAME"] == request["server"] and os.environ["SLURM_LOCALID"] == "0"
    port = 20000 + int(os.environ["SLURM_JOB_ID"]) % 10000
    store = distributed.TCPStore(request["address"], port, ranks, is_server, timeout)
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=ranks, timeout=timeout)
    pattern = torch.arange(1024, dtype=torch.float32, device=device)
    values, times = torch.empty(max(1, size // 4096), 1024, device=device), []
    for turn in range(request["iterations"] + 1):
        values.copy_(pattern * (rank + 1) + turn)
        _wait_for_all(torch, device)
        started = time.monotonic()
        distributed.all_reduce(values)
        float(values[0, 0])  # reading a value waits for the GPU
        times.append(time.monotonic() - started)
        is_wrong = bool(values.ne(pattern * (ranks * (ranks + 1) // 2) + turn * ranks).any())
        found["wrong"]["all_reduce"] = found["wrong"].get("all_reduce", 0) + is_wrong
    median_s = sorted(times[1:])[request["iterations"] // 2]  # the first turn opens the connections
    found["figures"] = {"bytes": size, "bytes_s": values.numel() * 4 / median_s * 2 * (ranks - 1) / ranks}
    _wait_for_all(torch, device)
    distributed.destroy_process_group()


def _wait_for_all(torch: Any, device: Any) -> None:
    """PyTorch's barrier would guess its GPU from the global rank, and hangs if that is not this rank's."""
    token = torch.zeros(1, device=device)
    torch.distributed.all_reduce(token)
    float(token)


def main(request: dict[str, Any]) -> int:
    index = int(os.environ.get("SLURM_LOCALID", "0"))
    found: dict[str, Any] = {"device": index, "wrong": {}, "figures": {}, "error": ""}
    try:
        import torch
        import torch.distributed

        found["tool"] = f"PyTorch {torch.__version__}"
        device = torch.device("cuda", index) if request["on_gpus"] else torch.device("cpu")
        if request["on_gpus"]:
            torch.cuda.set_device(device)
        if request["test"] == "load":
            load(torch, device, request["seconds"], found)
        else:
            all_reduce(torch, device, request, found)
    except Exception as error:
        found["error"] = f"{type(error).__name__}: {error}"[:1000]
    sys.stdout.write(f"\n{result_line(found)}\n")  # in one piece, because all tasks write into one file
    # An exit code makes srun end the other tasks. In a load test they must continue; in a collective they cannot.
    return int(bool(found["error"]) and request["test"] != "load")


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
