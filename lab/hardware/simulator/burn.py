"""A stand-in for gpu-burn. It only waits, and prints in gpu-burn's format what the GPUs are set to."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from simulator.machine import Gpu, Machine

_REPORTS = 4
_PRODUCTS = 100  # of each GPU, between two reports
_GFLOPS = 1000
_NO_DEVICE = 19


def main(argv: Sequence[str]) -> int:
    seconds = int(argv[-1]) if argv and argv[-1].isdecimal() else 10
    print(f"# SIMULATED: no GPU has calculated anything\nBurning for {seconds} seconds.")
    for report in range(1, _REPORTS + 1):
        if not (gpus := _visible_gpus()):
            print("No CUDA devices")
            return _NO_DEVICE
        time.sleep(seconds / _REPORTS)
        products = " - ".join(f"{-1 if gpu.lost else report * _PRODUCTS} ({_GFLOPS} Gflop/s)" for gpu in gpus)
        errors = " - ".join(map(_errors, gpus))
        temperatures = " - ".join(f"{gpu.temperature_c} C" for gpu in gpus)
        progress = f"{100 * report / _REPORTS:.1f}%  proc'd: {products}   errors: {errors}   temps: {temperatures} "
        print(f"\r{progress}", end="", flush=True)
    print(f"\nKilling processes with SIGTERM (soft kill)\ndone\n\nTested {len(gpus)} GPUs:")
    for index, gpu in enumerate(gpus):
        print(f"\tGPU {index}: {'FAULTY' if gpu.miscalculates else 'OK'}")
    return 0  # whatever it has found, as the real one does


def _errors(gpu: Gpu) -> str:
    if gpu.lost:
        return "0  (DIED!)"
    return "7  (WARNING!)" if gpu.miscalculates else "0"


def _visible_gpus() -> list[Gpu]:
    gpus = Machine.load().gpus
    if "SLURM_JOB_ID" not in os.environ:
        return gpus
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [gpu for index, gpu in enumerate(gpus) if str(index) in visible]
