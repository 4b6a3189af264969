"""The simulated nvidia-smi's commands that change the GPUs: --gpu-reset, and -pm."""

from __future__ import annotations

import argparse
import os

from simulator import answers, contexts, cures, faults
from simulator.machine import ROOT, Gpu, Machine

_RESETS = ROOT / "gpu-resets"  # a line for each, for the tests
_NO_PERMISSION = 4
_REFUSED = 255


def main() -> int:
    parser = argparse.ArgumentParser(prog="nvidia-smi", description="This nvidia-smi is simulated.")
    parser.add_argument("-r", "--gpu-reset", action="store_true")
    parser.add_argument("-pm", choices=("0", "1"))
    parser.add_argument("-i", type=int, help="with -pm only")
    arguments, machine = parser.parse_args(), Machine.load()
    if not os.access(ROOT, os.W_OK):
        exit_code, text = _NO_PERMISSION, "Insufficient Permissions\n"
    elif error := answers.error(machine):
        exit_code, text = error
    elif arguments.gpu_reset:
        exit_code, text = _reset(machine)
    else:
        exit_code, text = _set_persistence(machine, arguments.i, "Enabled" if arguments.pm == "1" else "Disabled")
    print(text, end="")
    return exit_code


def _set_persistence(machine: Machine, index: int | None, mode: str) -> tuple[int, str]:
    chosen = machine.gpus if index is None else [machine.gpus[index]]
    for gpu in chosen:
        gpu.persistence_mode = mode
    machine.save()
    answers.publish(machine)
    return 0, "".join(f"{mode} persistence mode for {_named(gpu)}.\n" for gpu in chosen) + "All done.\n"


def _reset(machine: Machine) -> tuple[int, str]:
    """The kernel log keeps its lines, as a real one does."""
    used = {context.minor for context in contexts.living()}
    if held := [gpu for minor, gpu in enumerate(machine.gpus) if minor in used or gpu.persistence_mode == "Enabled"]:
        lines = "".join(f"  {_named(gpu)}: In use by another client\n" for gpu in held)
        return _REFUSED, f"The following GPUs could not be reset:\n{lines}"
    for name in cures.apply(cures.Cure.RESET):
        faults.FAULTS[name].undo_on_gpu(machine)
    faults.publish(machine)
    with _RESETS.open("a") as file:
        file.write("all\n")
    return 0, "".join(f"{_named(gpu)} was successfully reset.\n" for gpu in machine.gpus) + "All done.\n"


def _named(gpu: Gpu) -> str:
    return f"GPU 00000000:{gpu.bus.upper()}:00.0"
