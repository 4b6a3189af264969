"""A simulated training: it takes memory on a simulated GPU, where nvidia-smi then shows it, and waits.

It numbers the GPUs as CUDA does, from those that the kernel lets it open, and fails in the words of PyTorch.
With --checkpoint, a job's tasks take steps together, save their step, and resume from it.
"""

from __future__ import annotations

import argparse
import errno
import os
import socket
import time
from itertools import takewhile
from pathlib import Path

from simulator import contexts, steps


class OutOfMemoryError(RuntimeError):
    __module__ = "torch"


def main() -> None:
    parser = argparse.ArgumentParser(prog="simulated-training", description=__doc__)
    parser.add_argument("--device", default=f"cuda:{os.environ.get('LOCAL_RANK', 0)}", help="default: %(default)s")
    parser.add_argument("--gib", type=int, default=30, help="GPU memory to take, of 79; default: %(default)s")
    parser.add_argument("--seconds", type=float, default=5, help="default: %(default)s")
    parser.add_argument("--checkpoint", type=Path, metavar="FOLDER", help="one that all the job's nodes share")
    arguments = parser.parse_args()
    minor = _take(int(arguments.device.rpartition(":")[2]), arguments.gib)
    print(f"simulated training on /dev/nvidia{minor} of {socket.gethostname()}", flush=True)
    if arguments.checkpoint:
        steps.train(arguments.checkpoint, minor, round(arguments.seconds / steps.STEP_S))
    else:
        time.sleep(arguments.seconds)


def _take(index: int, gib: int) -> int:
    visible = _visible_minors()
    if not visible:
        raise RuntimeError("No CUDA GPUs are available (simulated)")
    if index >= len(visible):
        raise RuntimeError("CUDA error: invalid device ordinal (simulated)")
    try:
        contexts.create(visible[index], gib * 1024)
    except MemoryError as error:
        holders = "".join(
            f" Process {each.pid} has {each.memory_mib / 1024:.2f} GiB memory in use." for each in error.args[0]
        )
        capacity = f"GPU {index} has a total capacity of {contexts.MEMORY_MIB / 1024:.2f} GiB"
        message = f"CUDA out of memory. Tried to allocate {gib:.2f} GiB. {capacity}.{holders} (simulated)"
        raise OutOfMemoryError(message) from None
    return visible[index]


def _visible_minors() -> list[int]:
    """CUDA reads CUDA_VISIBLE_DEVICES up to the first entry that names no GPU."""
    allowed = [minor for minor in range(len(list(Path("/dev").glob("nvidia[0-9]*")))) if _may_open(minor)]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return allowed
    valid = takewhile(lambda entry: entry.isdecimal() and int(entry) < len(allowed), chosen.split(","))
    return [allowed[int(entry)] for entry in valid]


def _may_open(minor: int) -> bool:
    """No driver is behind the file, so the kernel says ENXIO of a job's own GPU, and EPERM of another's."""
    try:
        os.close(os.open(f"/dev/nvidia{minor}", os.O_RDONLY))
    except OSError as error:
        return error.errno != errno.EPERM
    return True
